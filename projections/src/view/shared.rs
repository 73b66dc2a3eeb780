//! What a view's handles and its worker have in common.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use sagafold::Name;
use sagafold::store::Store;
use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};

use super::checkpoint::{Checkpoint, origin};
use super::generation::Generation;
use super::status::{Reach, Standing};
use super::{Projection, Result, ViewError};

pub(super) struct Shared {
    pub store: Arc<dyn Store>,
    pub projection: Projection,
    pub home: PathBuf,
    /// Sent again after each of the worker's rounds.
    pub state: watch::Sender<State>,
    /// Cuts the worker's rest short.
    pub wake: Notify,
    /// Held for each round, and by a check to keep the live generation still.
    pub turn: async_lock::Mutex<()>,
    stopping: AtomicBool,
}

#[derive(Default)]
pub(super) struct State {
    pub live: Option<Arc<Generation>>,
    pub building: Option<Arc<Generation>>,
    pub trouble: Option<ViewError>,
    pub rebuild_wanted: bool,
    pub closed: bool,
}

impl State {
    pub fn generations(&self) -> impl Iterator<Item = &Arc<Generation>> {
        self.live.iter().chain(&self.building)
    }
}

impl Shared {
    pub fn new(store: Arc<dyn Store>, projection: Projection, home: PathBuf) -> Self {
        let (state, wake, turn, stopping) = Default::default();
        Self { store, projection, home, state, wake, turn, stopping }
    }

    pub fn name(&self) -> &Name {
        &self.projection.name
    }

    pub fn stop(&self) {
        self.stopping.store(true, Relaxed);
        self.wake.notify_one();
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Relaxed)
    }

    /// An empty generation.
    pub async fn begin(&self, path: PathBuf) -> Result<Arc<Generation>> {
        let (version, origin) = (self.projection.version, origin(&*self.store).await?);
        let fresh = Checkpoint { version, origin, ..Checkpoint::default() };
        Generation::open(path, Some(fresh)).map(Arc::new)
    }

    pub fn standing(&self) -> Standing {
        let state = self.state.borrow();
        Standing {
            name: self.name().clone(),
            version: self.projection.version,
            live: state.live.as_deref().map(Reach::of),
            building: state.building.as_deref().map(Reach::of),
            trouble: state.trouble.as_ref().map(ViewError::to_string),
        }
    }

    /// The error for a generation that is paused.
    pub fn unpaused(&self, generation: &Generation) -> Result<()> {
        let paused =
            |pause| ViewError::Paused { view: self.name().clone(), pause: Box::new(pause) };
        generation.pause().map(paused).map_or(Ok(()), Err)
    }
}

/// Does work that blocks between its awaits, as sled and handlers do, on a thread that may block.
pub(super) async fn offload<T: Send + 'static>(
    work: impl AsyncFnOnce() -> T + Send + 'static,
) -> Result<T> {
    let done = tokio::task::spawn_blocking(move || Handle::current().block_on(work()));
    done.await.map_err(|_| ViewError::Closed)
}
