//! Reading and decoding the log ahead of the fold.

use std::borrow::Cow;
use std::sync::Arc;
use std::thread;

use sagafold::history::{HistoryError, decode, saga_id};
use sagafold::model::Event;
use sagafold::store::{Cursor, LogPage, Store, StoreError};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

const PAGES_AHEAD: usize = 8;

/// For a record of a saga's stream, its event.
type Decoded = Option<Result<Event, HistoryError>>;

pub(super) struct Page {
    pub log: LogPage,
    decoded: Option<Vec<Decoded>>,
}

impl Page {
    /// What each record holds, decoded now unless that was done ahead.
    pub fn events(&self) -> Cow<'_, [Decoded]> {
        self.decoded.as_deref().map_or_else(|| decode_all(&self.log).into(), Cow::Borrowed)
    }
}

pub(super) struct Pages {
    store: Arc<dyn Store>,
    /// Fed by a thread that lasts until it reaches the end of the log, or this is dropped. A task
    /// would queue behind the engine's, and take their time.
    ahead: Option<mpsc::Receiver<Result<Arc<Page>, StoreError>>>,
}

impl Pages {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store, ahead: None }
    }

    /// The page after `cursor`, which is where the previous one ended.
    pub async fn after(&mut self, cursor: Cursor) -> Result<Arc<Page>, StoreError> {
        if let Some(ahead) = &mut self.ahead
            && let Some(page) = ahead.recv().await
        {
            return page;
        }
        let log = self.store.read_log(cursor).await?;
        self.ahead = log.more.then_some(log.cursor).and_then(|after| {
            let (sender, receiver) = mpsc::channel(PAGES_AHEAD);
            let (runtime, work) =
                (Handle::current(), read_ahead(self.store.clone(), after, sender));
            let thread = thread::Builder::new().name("sagafold-replay".into());
            thread.spawn(move || runtime.block_on(work)).ok().map(|_| receiver)
        });
        Ok(Arc::new(Page { log, decoded: None }))
    }
}

async fn read_ahead(
    store: Arc<dyn Store>,
    after: Cursor,
    pages: mpsc::Sender<Result<Arc<Page>, StoreError>>,
) {
    // Each page is kept until the fold is done with it, so that the thread that allocated it frees
    // it. Otherwise the two threads spend much of their time on the allocator's lock.
    let mut lent = Vec::new();
    let mut next = Some(after);
    while let Some(after) = next
        && let Ok(room) = pages.reserve().await
    {
        lent.retain(|page| Arc::strong_count(page) > 1);
        let page = store.read_log(after).await.map(|log| {
            // Whichever of the two threads is ahead does the decoding.
            let is_ahead = pages.capacity() < PAGES_AHEAD / 2;
            Arc::new(Page { decoded: is_ahead.then(|| decode_all(&log)), log })
        });
        next = page.as_ref().ok().and_then(|page| page.log.more.then_some(page.log.cursor));
        lent.extend(page.clone());
        room.send(page);
    }
}

fn decode_all(page: &LogPage) -> Vec<Decoded> {
    page.records.iter().map(|record| saga_id(&record.stream).map(|_| decode(record))).collect()
}
