//! Reading and decoding the log ahead of the fold.

use std::sync::Arc;

use sagafold::history::{HistoryError, decode, saga_id};
use sagafold::model::Event;
use sagafold::store::{Cursor, LogPage, Store, StoreError};
use tokio::sync::mpsc;

const PAGES_AHEAD: usize = 4;

/// A page, and for each record of a saga's stream its event.
type Decoded = (LogPage, Vec<Option<Result<Event, HistoryError>>>);

pub(super) struct Pages {
    store: Arc<dyn Store>,
    /// Fed by a task that lasts until it reaches the end of the log, or this is dropped.
    ahead: Option<mpsc::Receiver<Result<Decoded, StoreError>>>,
}

impl Pages {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store, ahead: None }
    }

    /// The page after `cursor`, which is where the previous one ended.
    pub async fn after(&mut self, cursor: Cursor) -> Result<Decoded, StoreError> {
        if let Some(ahead) = &mut self.ahead
            && let Some(page) = ahead.recv().await
        {
            return page;
        }
        let (page, events) = read(&*self.store, cursor).await?;
        self.ahead = page.more.then(|| {
            let (sender, receiver) = mpsc::channel(PAGES_AHEAD);
            tokio::spawn(read_ahead(Arc::clone(&self.store), page.cursor, sender));
            receiver
        });
        Ok((page, events))
    }
}

async fn read_ahead(
    store: Arc<dyn Store>,
    after: Cursor,
    pages: mpsc::Sender<Result<Decoded, StoreError>>,
) {
    let mut next = Some(after);
    while let Some(after) = next
        && let Ok(room) = pages.reserve().await
    {
        let page = read(&*store, after).await;
        next = page.as_ref().ok().and_then(|(page, _)| page.more.then_some(page.cursor));
        room.send(page);
    }
}

async fn read(store: &dyn Store, after: Cursor) -> Result<Decoded, StoreError> {
    let page = store.read_log(after).await?;
    let events = page.records.iter().map(|record| saga_id(&record.stream).map(|_| decode(record)));
    let events = events.collect();
    Ok((page, events))
}
