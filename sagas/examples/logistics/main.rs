//! A parcel carrier: an order service, a work service and an orchestrator, in three processes.
//!
//! ```text
//! cargo run --example logistics
//! cargo run --example logistics -- --kill-every 200
//! ```
//!
//! The program starts the three, plays customers, couriers and drivers against them, and ends by
//! auditing both services' databases. It exits non-zero if the books are wrong.
//!
//! | File | Shows |
//! |---|---|
//! | `sagas.rs` | The five sagas, which hold no business logic |
//! | `services/` | The participants: barrier, undo log, TCC and outbox |
//! | `drill/` | The requests, the kills and the audit |

mod api;
mod drill;
mod orchestrator;
mod sagas;
mod services;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;

type Fallible<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Runs a parcel carrier's sagas across three processes, and audits the books.
#[derive(Parser)]
struct Options {
    /// How many customers place an order, and how many lorries arrive
    #[arg(long, default_value_t = 20, value_name = "N")]
    customers: u32,
    /// Kill a random process with SIGKILL about this often, and start it again
    #[arg(long, value_name = "MILLISECONDS")]
    kill_every: Option<u64>,
    /// Seeds the choice of victims and moments
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Keep the saga log and SQLite files here, not in a temporary folder
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The order service's PostgreSQL database, in place of SQLite
    #[arg(long, value_name = "URL")]
    orders_db: Option<String>,
    /// The work service's PostgreSQL database, in place of SQLite
    #[arg(long, value_name = "URL")]
    work_db: Option<String>,
    /// Carry messages over this RabbitMQ, in place of HTTP
    #[arg(long, value_name = "URL")]
    rabbitmq: Option<String>,
    /// Be one of the three processes
    #[arg(long, hide = true)]
    serve: Option<Role>,
}

/// In the order of starting. A new store needs an empty folder, so the orchestrator is first.
#[derive(Clone, Copy, Debug, ValueEnum)]
enum Role {
    Orchestrator,
    Work,
    Orders,
}

/// What the processes know of each other. It holds passwords, so it travels in the environment.
#[derive(Clone, Serialize, Deserialize)]
struct Setup {
    /// Sets this run's rows and queue apart from those of others on the same servers.
    run: String,
    data: PathBuf,
    orders_db: Option<String>,
    work_db: Option<String>,
    rabbitmq: Option<String>,
    ports: [u16; 3],
}

impl Setup {
    const VARIABLE: &str = "LOGISTICS_SETUP";

    fn url(&self, role: Role) -> String {
        format!("http://127.0.0.1:{}", self.ports[role as usize])
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    let options = Options::parse();
    let result = match options.serve {
        Some(role) => serve(role).await,
        None => drill::run(options).await,
    };
    result.inspect_err(|error| eprintln!("logistics: {error}")).map_or(1, |()| 0).into()
}

async fn serve(role: Role) -> Fallible {
    let setup: Setup = serde_json::from_str(&std::env::var(Setup::VARIABLE)?)?;
    let routes = match role {
        Role::Work => services::work::start(&setup).await?,
        Role::Orders => services::orders::start(&setup).await?,
        Role::Orchestrator => orchestrator::start(setup.clone()).await?,
    };
    let listener = TcpListener::bind(("127.0.0.1", setup.ports[role as usize])).await?;
    println!("ready");
    let mut parent = tokio::io::stdin();
    tokio::select! {
        served = axum::serve(listener, routes) => Ok(served?),
        // The pipe closes when the parent ends, however it ends.
        _ = parent.read_u8() => Ok(()),
    }
}
