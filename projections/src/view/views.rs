//! Opening an application's views.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use sagafold::history::Custody;
use sagafold::limits;
use sagafold::store::Store;

use super::home::Home;
use super::shared::{Shared, offload};
use super::worker::Worker;
use super::{Projection, Result, View, ViewError};
use crate::{sagas, steps};

const LOCK_POLL: Duration = Duration::from_millis(5);

/// An application's read models, each following the log on its own. Clones share them.
#[derive(Clone, Debug)]
pub struct Views(Arc<[View]>);

/// The projections and settings of [`Views`].
#[derive(Debug)]
#[must_use]
pub struct ViewsBuilder {
    projections: Vec<Projection>,
    directory: Option<PathBuf>,
    predecessor: Duration,
}

impl Views {
    /// Begins to set views up.
    pub fn builder() -> ViewsBuilder {
        let predecessor = Duration::from_secs(10);
        ViewsBuilder { projections: Vec::new(), directory: None, predecessor }
    }

    /// Where the views of the embedded store in `store` are kept by default.
    pub fn default_directory(store: &Path) -> PathBuf {
        store.join("views")
    }

    /// The view of this name.
    pub fn get(&self, name: &str) -> Result<&View> {
        self.iter().find(|view| view.name() == name).ok_or_else(|| {
            let names: Vec<_> = self.iter().map(View::name).collect();
            ViewError::Invalid(format!("there is no view {name:?}; there are {names:?}"))
        })
    }

    /// All the views.
    pub fn iter(&self) -> impl Iterator<Item = &View> {
        self.0.iter()
    }

    /// Stops the views and lets go of their files. Merely dropping them loses nothing either: the
    /// next opening goes on from their checkpoints.
    pub async fn close(&self) {
        self.iter().for_each(|view| view.shared().stop());
        for view in self.iter() {
            _ = view.shared().state.subscribe().wait_for(|state| state.closed).await;
        }
    }
}

impl ViewsBuilder {
    /// Adds a view.
    pub fn view(mut self, projection: Projection) -> Self {
        self.projections.push(projection);
        self
    }

    /// Adds the views [`sagas`] and [`steps`].
    pub fn built_ins(self) -> Self {
        self.view(sagas::projection()).view(steps::projection())
    }

    /// Where to keep the views. For an embedded store the default is `views` in its directory. For
    /// any other it is a temporary directory, so that each start reads the whole log.
    pub fn directory(self, directory: impl Into<PathBuf>) -> Self {
        Self { directory: Some(directory.into()), ..self }
    }

    /// How long [`open`](Self::open) waits for another process to let go of a view; 10 seconds by
    /// default.
    pub fn wait_for_predecessor(self, patience: Duration) -> Self {
        Self { predecessor: patience, ..self }
    }

    /// Opens the views on a store, such as `engine.store()`. They catch up in the background.
    pub async fn open(self, store: &Arc<dyn Store>) -> Result<Views> {
        self.check_names()?;
        if Custody::of(&**store).await? == Custody::Importing {
            let remedy = "an import into this store has not finished; run it again";
            return Err(ViewError::Invalid(remedy.into()));
        }
        let mut temporary = None;
        let directory = match self.directory.or(store.directory().map(Views::default_directory)) {
            Some(given) => std::path::absolute(&given).map_err(ViewError::files(&given))?,
            None => {
                let made = tempfile::tempdir().map_err(ViewError::files(&std::env::temp_dir()))?;
                temporary.insert(Arc::new(made)).path().into()
            }
        };
        let mut views = Vec::new();
        for projection in self.projections {
            let home = directory.join(&*projection.name);
            let shared = Arc::new(Shared::new(Arc::clone(store), projection, home));
            views.push(View::new(Arc::clone(&shared)));
            let worker = offload(async move || {
                let home = claim(&shared.home, self.predecessor)?;
                Worker::open(shared, home).await
            });
            let (worker, temporary) = (worker.await??, temporary.clone());
            tokio::spawn(async move {
                worker.run().await;
                drop(temporary);
            });
        }
        Ok(Views(views.into()))
    }

    fn check_names(&self) -> Result<()> {
        let most = limits::NAME_BYTES;
        let is_plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_');
        for (index, Projection { name, .. }) in self.projections.iter().enumerate() {
            let remedy = if !(1..=most).contains(&name.len()) || !name.bytes().all(is_plain) {
                format!("use 1 to {most} lower-case letters, digits, '-' and '_'")
            } else if self.projections[..index].iter().any(|other| other.name == *name) {
                "another has that name".into()
            } else {
                continue;
            };
            return Err(ViewError::Invalid(format!("a view cannot be named {name:?}: {remedy}")));
        }
        Ok(())
    }
}

fn claim(home: &Path, patience: Duration) -> Result<Home> {
    let began = Instant::now();
    loop {
        match Home::claim(home) {
            Err(ViewError::InUse { .. }) if began.elapsed() < patience => {
                std::thread::sleep(LOCK_POLL);
            }
            claimed => return claimed,
        }
    }
}
