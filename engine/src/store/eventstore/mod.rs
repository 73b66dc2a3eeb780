//! A store on EventStoreDB or KurrentDB, through its HTTP API, which many workers can share.

mod atom;
mod cluster;
mod event;
mod format;
mod journal;
mod listing;
mod log;
mod roster;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::{Semaphore, SemaphorePermit};

use self::{
    atom::{Appended, PageSize, in_stream},
    cluster::Cluster,
    log::Log,
    roster::Workers,
};
use super::{
    Append, Cursor, LogPage, OpenStreams, Roster, ServerUrl, Store, StoreError, StreamPage,
    server::{Access, Address},
};

/// Appends and stream reads in flight. More would only queue in the server until they timed out.
/// The log and the roster take no turn, so that a busy worker does not pass for a dead one.
const TURNS: u32 = 64;

struct EventStore {
    cluster: Arc<Cluster>,
    prefix: String,
    access: Access,
    turns: Semaphore,
    page_size: PageSize,
    log: Log,
    workers: Workers,
}

pub(super) async fn open(url: &ServerUrl, access: Access) -> Result<Arc<dyn Store>, StoreError> {
    let mut address = Address::parse(url, &["prefix", "nodes", "ca"])?;
    let prefix = address.take_namespace("prefix")?;
    let cluster = Arc::new(Cluster::new(address)?);
    cluster.check().await?;
    let origin = format::prepare(&cluster, &prefix, access).await?;
    Ok(Arc::new(EventStore {
        turns: Semaphore::new(TURNS as usize),
        page_size: PageSize::new(128),
        log: Log::new(&cluster, &prefix, origin, access),
        workers: Workers::new(&cluster, &prefix, access),
        cluster,
        prefix,
        access,
    }))
}

impl EventStore {
    async fn turn(&self) -> Result<SemaphorePermit<'_>, StoreError> {
        self.turns.acquire().await.map_err(|_| StoreError::Closed)
    }

    fn log(&self) -> Result<&Log, StoreError> {
        if self.turns.is_closed() { Err(StoreError::Closed) } else { Ok(&self.log) }
    }

    fn truncated(&self, stream: &str) -> StoreError {
        let problem = "someone has deleted or truncated it";
        self.cluster.place.damaged(format!("stream {stream}"), problem)
    }
}

#[async_trait]
impl Store for EventStore {
    async fn append(&self, append: &Append) -> Result<(), StoreError> {
        self.access.check_write()?;
        append.check()?;
        let _turn = self.turn().await?;
        let (stream, expected) = (event::stored_name(&self.prefix, &append.stream), append.version);
        let (events, first_id) = event::encode(append)?;
        let conflict =
            |length| StoreError::Conflict { stream: append.stream.clone(), expected, length };
        let shown = async |version, otherwise: &str| {
            let entry = self.cluster.await_entry(&in_stream(&stream, version)).await?;
            entry.ok_or_else(|| self.cluster.place.unavailable(format!("{stream} {otherwise}")))
        };
        match self.cluster.append(&stream, Some(expected), events).await? {
            Appended::At(version) if version == expected => Ok(()),
            // A deleted stream counts as new, but goes on with its old numbering.
            Appended::At(_) => Err(self.truncated(&stream)),
            Appended::Conflict { length } => {
                // The server counts events that are not yet committed, and the caller will read them.
                if length > expected {
                    shown(length - 1, "has events that are uncommitted or deleted").await?;
                }
                Err(conflict(length))
            }
            Appended::TooLarge => {
                let problem = "was refused an event as too large; raise MaxAppendEventSize";
                match shown(expected, problem).await?.event_id.parse() {
                    id if id == Ok(first_id) => Ok(()),
                    _ => {
                        let last = self.cluster.last(&stream, "rich").await?;
                        Err(conflict(last.map_or(0, |last| last.version as u64 + 1)))
                    }
                }
            }
        }
    }

    async fn read_stream(&self, stream: &str, from: u64) -> Result<StreamPage, StoreError> {
        let _turn = self.turn().await?;
        let stored = event::stored_name(&self.prefix, stream);
        let start = in_stream(&stored, from);
        let Some(feed) = self.cluster.page(&start, &self.page_size, usize::MAX).await? else {
            return Ok(StreamPage::default());
        };
        let more = !feed.head_of_stream;
        if feed.entries.first().map_or(more, |first| first.version as u64 != from) {
            return Err(self.truncated(&stored));
        }
        let decode = |entry| Ok(self.log.decode(stream.into(), entry)?.0);
        Ok(StreamPage { records: feed.entries.iter().map(decode).collect::<Result<_, _>>()?, more })
    }

    async fn read_log(&self, after: Cursor) -> Result<LogPage, StoreError> {
        self.log()?.read(after).await
    }

    async fn wait_for_log(&self, after: Cursor) -> Result<(), StoreError> {
        self.log()?.wait(after).await
    }

    async fn head(&self) -> Result<Cursor, StoreError> {
        self.log()?;
        self.cluster.head().await
    }

    async fn open_streams(&self) -> Result<OpenStreams, StoreError> {
        self.log()?.open_streams().await
    }

    fn roster(&self) -> Option<&dyn Roster> {
        Some(&self.workers)
    }

    async fn close(&self) -> Result<(), StoreError> {
        // Turns are given in order, so this waits for every append that came before.
        let _all = self.turns.acquire_many(TURNS).await;
        self.turns.close();
        self.log.finish_checkpoint().await;
        Ok(())
    }
}
