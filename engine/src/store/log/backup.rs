//! Copies a log, which may be live, into a new store.

use std::sync::Arc;

use super::{
    Result, Sizes, StoreError,
    directory::{self, LOG},
    folder::Folder,
    frame::Place,
    head::Lock,
    recovery::{self, Recovered},
    segments::Segments,
    tail::Tail,
};

/// Until it is whole the copy has this name, under which nothing takes it for a store.
const UNFINISHED: &str = "unfinished-backup";

/// Makes the copy, which is no store until it is [published](publish).
pub fn copy(source: &Segments, end: Place, store: &Folder, sizes: Sizes) -> Result<Recovered> {
    if let Some(name) = directory::entries(store)?.into_iter().min() {
        let problem = format!("it already holds {name:?}; back up into a new or empty directory");
        return Err(directory::unusable(store, problem));
    }
    let folder = store.child(UNFINISHED);
    folder.create()?;
    let lock = Lock::take(&folder)?.ok_or_else(|| StoreError::InUse { place: store.place() })?;
    let segments = Arc::new(Segments::create(folder, source.log, source.size)?);
    let mut tail = Tail::new(segments.clone(), lock, end)?;
    tail.copy(source, 0)?;
    tail.settle()?;

    // Opening the copy checks every frame and builds its index.
    recovery::recover(segments, tail.into_lock(), sizes).map_err(|error| match error {
        StoreError::Damaged { place, problem } => {
            let place = place.replace(&store.child(UNFINISHED).place(), &source.folder.place());
            StoreError::Damaged { place, problem }
        }
        other => other,
    })
}

pub fn publish(store: &Folder) -> Result<()> {
    store.rename(UNFINISHED, LOG)
}
