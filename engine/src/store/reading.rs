//! What every caller of a store needs, written once for all stores.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};

use super::{Append, Record, Store, StoreError};

/// Reads a stream a page at a time, and refuses one with a gap.
pub struct StreamReader<'a> {
    store: &'a dyn Store,
    stream: &'a str,
    next: u64,
    more: bool,
}

impl<'a> StreamReader<'a> {
    /// A reader that begins at version `from`.
    pub fn new(store: &'a dyn Store, stream: &'a str, from: u64) -> Self {
        Self { store, stream, next: from, more: true }
    }

    /// The next events, or `None` at the end.
    pub async fn next_page(&mut self) -> Result<Option<Vec<Record>>, StoreError> {
        if !self.more {
            return Ok(None);
        }
        let page = self.store.read_stream(self.stream, self.next).await?;
        if page.more && page.records.is_empty() {
            return Err(self.gap("an empty page".into()));
        }
        for record in &page.records {
            if record.version != self.next {
                return Err(self.gap(format!("version {}", record.version)));
            }
            self.next += 1;
        }
        self.more = page.more;
        Ok(Some(page.records))
    }

    fn gap(&self, found: String) -> StoreError {
        StoreError::Damaged {
            place: format!("stream {:?}, version {}", self.stream, self.next),
            problem: format!("that event is missing, and the store gave {found} in its place"),
        }
    }
}

/// Reads a stream from version `from` to its end, and refuses one with a gap.
pub async fn read_stream(
    store: &dyn Store,
    stream: &str,
    from: u64,
) -> Result<Vec<Record>, StoreError> {
    let mut reader = StreamReader::new(store, stream, from);
    let mut records = Vec::new();
    while let Some(page) = reader.next_page().await? {
        records.extend(page);
    }
    Ok(records)
}

/// Appends, and for a few seconds repeats an append whose outcome is unknown.
///
/// A [`StoreError::Conflict`] from here is always another writer's doing, never an earlier try's.
pub async fn append_once(store: &dyn Store, append: &Append) -> Result<(), StoreError> {
    match store.append(append).await {
        Err(error) if error.is_transient() => {
            let pauses = ExponentialBuilder::new()
                .with_min_delay(Duration::from_millis(20))
                .with_max_times(7);
            // Boxed, so that the rare path does not enlarge every caller's future.
            Box::pin((|| repeat(store, append)).retry(pauses).when(StoreError::is_transient)).await
        }
        settled => settled,
    }
}

async fn repeat(store: &dyn Store, append: &Append) -> Result<(), StoreError> {
    match store.append(append).await {
        Err(conflict @ StoreError::Conflict { .. }) => {
            let found = store.read_stream(&append.stream, append.version).await?.records;
            let ours = found.first().map(|r| r.id) == append.events.first().map(|e| e.id);
            if ours { Ok(()) } else { Err(conflict) }
        }
        other => other,
    }
}
