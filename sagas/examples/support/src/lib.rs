//! What the examples share, so that each can be about its saga. An application needs none of it.

mod batch;
mod books;
mod faults;
mod report;
mod requests;
mod service;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use sagafold::store::{Location, Store};

pub use batch::{run_all, settle, with_callbacks};
pub use books::Books;
pub use faults::Faults;
pub use report::report;
pub use requests::{Request, Source, check_ids};
pub use service::Service;

/// A result whose error is only ever printed.
pub type Fallible<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// How long calls in flight get to return when an engine is shut down.
pub const GRACE: Duration = Duration::from_secs(10);

/// Runs a saga for each request, then reconciles the services' books with the outcomes.
#[derive(clap::Parser)]
#[expect(missing_docs, reason = "the fields' own fields are the flags")]
pub struct Options {
    #[command(flatten)]
    pub source: Source,
    #[command(flatten)]
    pub site: Site,
}

/// Where the store and the services are, and how reliable the services are.
#[derive(clap::Args)]
pub struct Site {
    /// The saga store, with the services' databases beside it
    #[arg(long, value_name = "DIR", default_value = "./sagafold-data")]
    pub data: PathBuf,
    #[command(flatten)]
    #[expect(missing_docs, reason = "its fields are the flags")]
    pub faults: Faults,
}

impl Site {
    /// Opens the store. Do so before any [`Service`]: a store is only made in an empty directory.
    pub async fn open_store(&self) -> Fallible<Arc<dyn Store>> {
        // A process that was just killed may need a moment to let go.
        let patience = Duration::from_secs(2);
        Ok(Location::Directory(self.data.clone()).open(patience).await?)
    }
}

/// Prints the error, if any, and gives the exit code.
pub fn exit(result: Fallible) -> ExitCode {
    let Err(error) = result else { return ExitCode::SUCCESS };
    eprintln!("error: {}", printable(error));
    ExitCode::FAILURE
}

/// Text that may quote a request, made harmless to a terminal.
fn printable(text: impl ToString) -> String {
    text.to_string().replace(char::is_control, "\u{fffd}")
}
