//! Group commit: whatever arrives during one commit goes into the next.

use std::collections::{HashSet, VecDeque};

use futures_util::FutureExt;
use parking_lot::RwLock;
use sqlx::{Row as _, SqlStr, postgres::PgBindIterExt};
use tokio::sync::{mpsc, oneshot, watch};

use super::{connections::Connections, row::Row};
use crate::store::{Append, StoreError};

/// Bounds on one commit, which keep a worker's turn short.
const BATCH_APPENDS: usize = 512;
const BATCH_BYTES: usize = 4 << 20;

struct Pending {
    row: Row,
    /// Gets the length that the stream had.
    reply: oneshot::Sender<Result<u64, StoreError>>,
}

/// A handle on the task that commits appends. The task ends when this is closed or dropped.
pub struct Writer {
    queue: RwLock<Option<mpsc::UnboundedSender<Pending>>>,
    /// The task holds the receiver for as long as it runs.
    running: watch::Sender<()>,
}

impl Writer {
    pub fn start(db: Connections, statement: SqlStr) -> Self {
        let (queue, arrivals) = mpsc::unbounded_channel();
        let (running, still_running) = watch::channel(());
        tokio::spawn(async move {
            commit_arrivals(&db, statement, arrivals).await;
            db.close().await;
            drop(still_running);
        });
        Self { queue: RwLock::new(Some(queue)), running }
    }

    pub async fn append(&self, append: &Append) -> Result<(), StoreError> {
        let (reply, replied) = oneshot::channel();
        let pending = Pending { row: Row::new(append)?, reply };
        if let Some(queue) = &*self.queue.read() {
            _ = queue.send(pending);
        } else {
            return Err(StoreError::Closed);
        }
        landed(append, replied.await.unwrap_or(Err(StoreError::Closed))?)
    }

    pub async fn close(&self) {
        self.queue.write().take();
        self.running.closed().await;
    }
}

/// Whether an append was stored, given the length that its stream had.
fn landed(append: &Append, length: u64) -> Result<(), StoreError> {
    if length == append.version {
        return Ok(());
    }
    Err(StoreError::Conflict { stream: append.stream.clone(), expected: append.version, length })
}

/// Commits the appends in their order, and stops at the first commit that fails.
pub async fn commit_in_order(
    db: &Connections,
    statement: &SqlStr,
    mut appends: &[Append],
) -> Result<(), StoreError> {
    while !appends.is_empty() {
        let (mut rows, mut streams, mut bytes) = (Vec::new(), HashSet::new(), 0);
        for append in appends.iter().take(BATCH_APPENDS) {
            if bytes >= BATCH_BYTES || !streams.insert(&append.stream) {
                break;
            }
            append.check()?;
            let row = Row::new(append)?;
            bytes += row.events.len();
            rows.push(row);
        }
        let lengths = commit(db, statement.clone(), &rows.iter().collect::<Vec<_>>()).await?;
        appends.iter().zip(lengths).try_for_each(|(it, length)| landed(it, length as u64))?;
        appends = &appends[rows.len()..];
    }
    Ok(())
}

async fn commit_arrivals(
    db: &Connections,
    statement: SqlStr,
    mut arrivals: mpsc::UnboundedReceiver<Pending>,
) {
    let mut waiting = VecDeque::new();
    loop {
        if waiting.is_empty() {
            let Some(first) = arrivals.recv().await else { return };
            waiting.push_back(first);
        }
        waiting.extend(std::iter::from_fn(|| arrivals.try_recv().ok()));
        let batch = take_batch(&mut waiting);
        let rows: Vec<_> = batch.iter().map(|pending| &pending.row).collect();
        match commit(db, statement.clone(), &rows).await {
            Ok(lengths) => {
                for (pending, length) in batch.into_iter().zip(lengths) {
                    _ = pending.reply.send(Ok(length as u64));
                }
            }
            // Those behind fail too, rather than each wait out a timeout of its own.
            Err(error) => {
                for pending in batch.into_iter().chain(waiting.drain(..)) {
                    _ = pending.reply.send(Err(error.clone()));
                }
            }
        }
    }
}

/// The oldest appends that fit in one commit. A second one to the same stream waits for the next.
fn take_batch(waiting: &mut VecDeque<Pending>) -> Vec<Pending> {
    let most = waiting.len().min(BATCH_APPENDS);
    let (mut batch, mut streams) = (Vec::with_capacity(most), HashSet::with_capacity(most));
    let (mut rivals, mut bytes) = (Vec::new(), 0);
    while batch.len() < most
        && bytes < BATCH_BYTES
        && let Some(pending) = waiting.pop_front()
    {
        if streams.insert(pending.row.stream.clone()) {
            bytes += pending.row.events.len();
            batch.push(pending);
        } else {
            rivals.push(pending);
        }
    }
    rivals.into_iter().rev().for_each(|rival| waiting.push_front(rival));
    batch
}

async fn commit(
    db: &Connections,
    statement: SqlStr,
    batch: &[&Row],
) -> Result<Vec<i64>, StoreError> {
    let rows = || batch.iter().copied();
    let call = sqlx::query(statement)
        .bind(rows().map(|row| row.stream.as_str()).bind_iter())
        .bind(rows().map(|row| row.version).bind_iter())
        .bind(rows().map(|row| row.count).bind_iter())
        .bind(rows().map(|row| row.listing).bind_iter())
        .bind(rows().map(|row| row.events.as_str()).bind_iter());
    let reply = db.once(|connection| call.fetch_one(connection).boxed()).await?;
    reply.try_get(0).map_err(|error| db.place().unavailable(error))
}
