//! A store that forgets everything when it is dropped.

use std::collections::BTreeMap;
use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use chrono::{DateTime, Utc};
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::sync::Notify;
use ulid::Ulid;

use super::{
    Append, Cursor, Listing, LogPage, NewEvent, OpenStream, OpenStreams, Record, Roster, Store,
    StoreError, StreamPage,
};
use crate::Name;

const PAGE_EVENTS: usize = 1024;
const PAGE_BYTES: usize = 4 << 20;

/// A store in memory, for tests. Closing it keeps its events, so another engine can take it over.
#[derive(Debug, Default)]
pub struct MemoryStore {
    log: Mutex<Log>,
    grown: Notify,
    roster: Option<Notes>,
}

#[derive(Debug, Default)]
struct Notes(Mutex<BTreeMap<Name, Bytes>>);

/// Every append waits for its lock, so little is done under it: one lookup, and plain copies.
#[derive(Debug, Default)]
struct Log {
    events: Vec<Kept>,
    /// The data of all events, end to end.
    data: Vec<u8>,
    streams: IndexMap<Name, Stream, RandomState>,
    /// The open streams by number, each with the version at which it joined the queue.
    open: HashMap<usize, Option<u64>>,
}

/// A stream's events, as indices into the log's.
type Stream = SmallVec<[usize; 12]>;

#[derive(Debug)]
struct Kept {
    stream: usize,
    version: u64,
    id: Ulid,
    time: DateTime<Utc>,
    kind: Name,
    data: Range<usize>,
}

impl Log {
    fn head(&self) -> Cursor {
        Cursor(self.events.len() as u128)
    }

    fn append(&mut self, append: &Append) -> Result<(), StoreError> {
        let Append { stream: name, version, events, listing } = append;
        let known = self.streams.get_index_of(name);
        let length = known.map_or(0, |stream| self.streams[stream].len() as u64);
        if length != *version {
            return Err(StoreError::Conflict { stream: name.clone(), expected: *version, length });
        }
        let stream =
            known.unwrap_or_else(|| self.streams.insert_full(name.clone(), Stream::new()).0);
        for (version, NewEvent { id, time, kind, data }) in (*version..).zip(events) {
            let start = self.data.len();
            self.data.extend_from_slice(data);
            let (kind, data) = (kind.clone(), start..self.data.len());
            self.streams[stream].push(self.events.len());
            self.events.push(Kept { stream, version, id: *id, time: *time, kind, data });
        }
        match listing {
            Listing::Open => _ = self.open.entry(stream).or_default(),
            Listing::Queued => _ = self.open.insert(stream, Some(*version)),
            Listing::Closed => _ = self.open.remove(&stream),
        }
        Ok(())
    }

    fn name(&self, stream: usize) -> Name {
        self.streams.keys()[stream].clone()
    }

    fn page<'a>(&self, events: impl Iterator<Item = &'a Kept>) -> Vec<Record> {
        let mut bytes = 0;
        let fits = |event: &&Kept| {
            bytes += event.data.len();
            bytes <= PAGE_BYTES
        };
        let record = |&Kept { stream, version, id, time, ref kind, ref data }| {
            let data = Bytes::copy_from_slice(&self.data[data.clone()]);
            Record { stream: self.name(stream), version, id, time, kind: kind.clone(), data }
        };
        events.take(PAGE_EVENTS).take_while(fits).map(record).collect()
    }
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty store with a [`Roster`], which several engines can work on at once.
    pub fn shared() -> Self {
        Self { roster: Some(Notes::default()), ..Self::default() }
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn append(&self, append: &Append) -> Result<(), StoreError> {
        append.check()?;
        // Nothing below ever waits, so without this a busy saga would keep its thread.
        tokio::task::coop::consume_budget().await;
        self.log.lock().append(append)?;
        self.grown.notify_waiters();
        Ok(())
    }

    async fn read_stream(&self, stream: &str, from: u64) -> Result<StreamPage, StoreError> {
        let log = self.log.lock();
        let rest = log.streams.get(stream).and_then(|all| all.get(from as usize..)).unwrap_or(&[]);
        let records = log.page(rest.iter().map(|&at| &log.events[at]));
        Ok(StreamPage { more: rest.len() > records.len(), records })
    }

    async fn read_log(&self, after: Cursor) -> Result<LogPage, StoreError> {
        let log = self.log.lock();
        let from = usize::try_from(after.0).ok();
        let rest = from.and_then(|from| log.events.get(from..)).ok_or(StoreError::BadCursor)?;
        let records = log.page(rest.iter());
        let cursor = Cursor(after.0 + records.len() as u128);
        Ok(LogPage { more: rest.len() > records.len(), records, cursor })
    }

    async fn wait_for_log(&self, after: Cursor) -> Result<(), StoreError> {
        let grown = self.grown.notified();
        if self.log.lock().head() <= after {
            grown.await;
        }
        Ok(())
    }

    async fn head(&self) -> Result<Cursor, StoreError> {
        Ok(self.log.lock().head())
    }

    async fn open_streams(&self) -> Result<OpenStreams, StoreError> {
        let log = self.log.lock();
        let mut open = Vec::from_iter(&log.open);
        open.sort_by_cached_key(|&(&stream, queued_at)| {
            log.streams[stream][queued_at.unwrap_or(0) as usize]
        });
        let describe = |(&stream, &queued_at): (&usize, &Option<u64>)| {
            let length = log.streams[stream].len() as u64;
            OpenStream { name: log.name(stream), length, queued_at }
        };
        Ok(OpenStreams { cursor: log.head(), streams: open.into_iter().map(describe).collect() })
    }

    fn roster(&self) -> Option<&dyn Roster> {
        self.roster.as_ref().map(|notes| notes as _)
    }

    async fn close(&self) -> Result<(), StoreError> {
        Ok(())
    }
}

#[async_trait]
impl Roster for Notes {
    async fn announce(&self, worker: &str, note: Bytes) -> Result<(), StoreError> {
        self.0.lock().insert(worker.into(), note);
        Ok(())
    }

    async fn withdraw(&self, worker: &str) -> Result<(), StoreError> {
        self.0.lock().remove(worker);
        Ok(())
    }

    async fn workers(&self) -> Result<Vec<(Name, Bytes)>, StoreError> {
        Ok(self.0.lock().clone().into_iter().collect())
    }
}
