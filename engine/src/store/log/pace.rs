//! Decides whether a kind of disk work is quick enough to do on an async thread.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use super::{Result, StoreError};

/// Handing work to another thread and back takes tens of microseconds. Below this, that is a large
/// part of the whole, and other tasks hardly notice the work.
const QUICK: Duration = Duration::from_micros(300);

/// A moving average of how long some work takes. It starts out as not quick.
pub struct Pace {
    nanos: AtomicU64,
}

impl Default for Pace {
    fn default() -> Self {
        Self { nanos: AtomicU64::new(QUICK.as_nanos() as u64) }
    }
}

impl Pace {
    pub fn usual(&self) -> Duration {
        Duration::from_nanos(self.nanos.load(Relaxed))
    }

    pub fn is_quick(&self) -> bool {
        self.usual() < QUICK
    }

    pub fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        let began = Instant::now();
        let outcome = work();
        let average = (self.usual() * 7 + began.elapsed()) / 8;
        self.nanos.store(average.as_nanos() as u64, Relaxed);
        outcome
    }

    /// Does the work here if such work has been quick of late, and otherwise on another thread.
    pub async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if self.is_quick() {
            tokio::task::coop::consume_budget().await;
            return self.time(work);
        }
        let pace = self.clone();
        offload(move || pace.time(work)).await
    }
}

/// Does blocking work on another thread.
pub async fn offload<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(outcome) => outcome,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(_runtime_shut_down)) => Err(StoreError::Closed),
    }
}
