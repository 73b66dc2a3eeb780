//! How far a generation has come, and in which log.

use sagafold::history::CUSTODY_STREAM;
use sagafold::store::{Cursor, Record, Store, StoreError};
use serde::{Deserialize, Serialize};
use ulid::Ulid;

use super::skips::EventAt;

/// Written in the same batch as the rows that it accounts for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    /// The projection's.
    pub version: u32,
    /// Whether it has caught up once, and so may be read.
    pub complete: bool,
    pub place: Place,
    /// How many records of the log come before that place.
    pub events: u64,
    /// Where the last of them is, and its id.
    pub last: Option<(Place, Ulid)>,
    /// See [`origin`].
    pub origin: Option<Ulid>,
    /// The events that were left out, on an operator's word.
    pub skipped: Vec<EventAt>,
    /// Whether it applied an event that another worker was later told to skip. It is then rebuilt.
    pub disobeyed: bool,
}

/// A place between any two records. Stores give cursors only between pages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Place {
    pub cursor: Cursor,
    /// Records past the cursor.
    pub beyond: usize,
}

impl Place {
    /// The record that follows.
    pub async fn record(mut self, store: &dyn Store) -> Result<Option<Record>, StoreError> {
        loop {
            let mut page = store.read_log(self.cursor).await?;
            match self.beyond.checked_sub(page.records.len()) {
                None => return Ok(Some(page.records.swap_remove(self.beyond))),
                Some(beyond) if page.more => self = Self { cursor: page.cursor, beyond },
                Some(_) => return Ok(None),
            }
        }
    }
}

/// What tells a log from its imports, which have the same events at other cursors.
pub(super) async fn origin(store: &dyn Store) -> Result<Option<Ulid>, StoreError> {
    Ok(store.read_stream(CUSTODY_STREAM, 0).await?.records.first().map(|record| record.id))
}

impl Checkpoint {
    /// Whether this log begins with the events accounted for. A cursor cannot tell: a restored log
    /// may have grown past it again with other events.
    pub async fn fits(&self, store: &dyn Store) -> Result<bool, StoreError> {
        let is_unknown =
            matches!(store.read_log(self.place.cursor).await, Err(StoreError::BadCursor));
        if is_unknown || self.origin != origin(store).await? {
            return Ok(false);
        }
        let Some((place, id)) = self.last else { return Ok(self.place == Place::default()) };
        match place.record(store).await {
            // In another log, our cursor may point into the middle of something. If the log really
            // is damaged, the rebuild will say so.
            Err(StoreError::BadCursor | StoreError::Damaged { .. }) => Ok(false),
            found => Ok(found?.is_some_and(|record| record.id == id)),
        }
    }
}
