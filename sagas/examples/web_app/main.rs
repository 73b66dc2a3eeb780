//! The engine inside an axum service, running the saga of `cancel_activity`.
//!
//! ```text
//! cargo run --example web_app
//! curl -i -X PUT localhost:3000/cancellations/first --json '{"activity":"picnic","reason":"Rain"}'
//! ```
//!
//! The `picnic` answers 200, and 409 under a second id. The `regatta` is short of funds for a
//! moment, so it answers 202; `GET` the same address for its outcome. `routes.rs` is the part to copy.

#[path = "../cancel_activity/adapters/mod.rs"]
mod adapters;
#[path = "../cancel_activity/ports.rs"]
mod ports;
mod routes;
#[path = "../cancel_activity/saga.rs"]
mod saga;

use std::net::Ipv4Addr;
use std::process::ExitCode;

use clap::Parser;
use example_support::{Fallible, GRACE, Site, exit};
use sagafold::Engine;
use tokio::net::TcpListener;
use tokio::sync::oneshot;

use adapters::{Payment, Scene, Services, Trouble};
use ports::App;

/// Serves activity cancellations over HTTP, on this machine only.
#[derive(Parser)]
struct Options {
    /// The port to listen on; 0 picks a free one
    #[arg(long, default_value_t = 3000)]
    port: u16,
    #[command(flatten)]
    site: Site,
}

#[tokio::main]
async fn main() -> ExitCode {
    exit(run(Options::parse()).await)
}

async fn run(Options { port, site }: Options) -> Fallible {
    #[cfg(unix)]
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    #[cfg(windows)]
    let mut terminate = tokio::signal::windows::ctrl_shutdown()?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .await
        .map_err(|error| format!("cannot listen on port {port}: {error}; choose another --port"))?;

    let saga = saga::cancel_activity()?;
    let store = site.open_store().await?;
    let engine = Engine::builder::<App>(app(&site).await?).saga(&saga).open_store(store).await?;

    println!("Listening on http://{}", listener.local_addr()?);
    let (stop, stopped) = oneshot::channel::<()>();
    let server = axum::serve(listener, routes::router(engine.clone(), saga))
        .with_graceful_shutdown(async { _ = stopped.await });
    let server = tokio::spawn(server.into_future());
    tokio::select! {
        _ = terminate.recv() => {}
        _ = tokio::signal::ctrl_c() => {}
    }

    // Requests first, since they need the engine. Sagas still open go on in the next process.
    drop(stop);
    _ = tokio::time::timeout(routes::LONGEST_WAIT + GRACE, server).await;
    engine.shutdown(GRACE).await?;
    println!("Drained");
    Ok(())
}

/// The services, with three activities to cancel.
async fn app(site: &Site) -> Fallible<App> {
    let scene = |trouble| {
        let pay = |n| Payment { member: format!("member-{n}"), cents: 1500 };
        Scene { paid: (1..=3).map(pay).collect(), trouble }
    };
    let scenes = [
        (&"picnic".to_owned(), &scene(None)),
        (&"regatta".to_owned(), &scene(Some(Trouble::LateFunds))),
        (&"gala".to_owned(), &scene(Some(Trouble::NoFunds))),
    ];
    Services::open(site, &scenes).await?.app().await
}
