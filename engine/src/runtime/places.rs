//! Back-pressure: a count of the sagas that are running, against the most that may.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tokio::sync::Semaphore;

use super::Error;

pub(super) struct Places {
    free: Semaphore,
    /// Places taken beyond the limit. They are paid back before anyone else gets one.
    overdrawn: AtomicUsize,
}

/// One running saga's place, given back when dropped.
pub(super) struct Place(Arc<Places>);

impl Places {
    pub fn new(most: usize) -> Arc<Self> {
        let free = Semaphore::new(most.clamp(1, Semaphore::MAX_PERMITS));
        Arc::new(Self { free, overdrawn: AtomicUsize::new(0) })
    }

    /// Waits in line for a place.
    pub async fn wait(self: &Arc<Self>) -> Result<Place, Error> {
        self.free.acquire().await.map_err(|_| Error::ShutDown)?.forget();
        Ok(Place(Arc::clone(self)))
    }

    /// Takes a place even if none is free, for a saga that others are waiting on: a child, or one
    /// that was given a lock or a signal. New work then waits all the longer.
    pub fn take(self: &Arc<Self>) -> Place {
        match self.free.try_acquire() {
            Ok(permit) => permit.forget(),
            Err(_) => _ = self.overdrawn.fetch_add(1, SeqCst),
        }
        Place(Arc::clone(self))
    }

    pub fn close(&self) {
        self.free.close();
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if self.0.overdrawn.fetch_update(SeqCst, SeqCst, |owed| owed.checked_sub(1)).is_err() {
            self.0.free.add_permits(1);
        }
    }
}
