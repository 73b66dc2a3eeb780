//! Whether an engine can do its work.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::core::Mode;
use super::{Engine, Error, meters};
use crate::store::StoreError;

/// How long a failure counts. A store that answers reads may still be refusing writes, and those
/// are tried again more often than this.
const FAILURE_COUNTS_FOR: Duration = Duration::from_secs(5);

const PING_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Outage {
    /// The latest failure of the store as a whole.
    latest: Mutex<Option<(Instant, StoreError)>>,
    logged_at: Mutex<Option<Instant>>,
}

fn is_of_the_whole_store(error: &StoreError) -> bool {
    !matches!(error, StoreError::Damaged { .. } | StoreError::BadAppend { .. })
}

impl Outage {
    pub fn note(&self, error: &StoreError) {
        meters::store_failed();
        if is_of_the_whole_store(error) {
            *self.latest.lock() = Some((Instant::now(), error.clone()));
        }
    }

    /// Whether a saga should log this. An outage fails them all, and one can speak for the rest.
    pub fn is_news(&self, error: &StoreError) -> bool {
        if !is_of_the_whole_store(error) {
            return true;
        }
        let mut logged_at = self.logged_at.lock();
        let is_news = logged_at.is_none_or(|at| at.elapsed() >= FAILURE_COUNTS_FOR);
        if is_news {
            *logged_at = Some(Instant::now());
        }
        is_news
    }

    fn check(&self) -> Result<(), StoreError> {
        match &*self.latest.lock() {
            Some((at, error)) if at.elapsed() < FAILURE_COUNTS_FOR => Err(error.clone()),
            _ => Ok(()),
        }
    }
}

impl Engine {
    /// Says why the engine cannot take on work, if it cannot: it is shutting down, or its store is
    /// held, fails, failed in the last five seconds, or takes over two to answer.
    ///
    /// A stuck saga does not make an engine unhealthy.
    pub async fn health(&self) -> Result<(), Error> {
        let core = self.core();
        if core.mode() != Mode::Running {
            return Err(Error::ShutDown);
        }
        let silent = |_| StoreError::unavailable("its address", "it gave no answer in time");
        timeout(PING_PATIENCE, core.store.ping()).await.map_err(silent)??;
        core.outage.check()?;
        if core.is_held() { Err(Error::Held) } else { Ok(()) }
    }
}
