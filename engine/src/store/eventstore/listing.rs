//! The open streams, as a fold over the global log, and checkpoints of that fold.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use ulid::Ulid;

use super::{atom::Position, journal::Journal, log::Scanned};
use crate::{
    Name,
    store::{Cursor, Listing, OpenStream, OpenStreams, StoreError},
};

/// A checkpoint is due after this many entries of `$all`, or two for each open stream if more.
const CHECKPOINT_EVERY: usize = 5000;

/// Streams in one event. Even with the longest names, fully escaped, they fit the server's 4 MiB.
const PART_STREAMS: usize = 1000;

/// One event of a checkpoint.
#[derive(Serialize, Deserialize)]
pub struct CheckpointPart {
    position: Position,
    part: usize,
    parts: usize,
    /// Each one's name, length and `queued_at`.
    streams: Vec<(Name, u64, Option<u64>)>,
}

/// The streams that are open at `cursor`, counting only whole appends.
pub struct Listed {
    pub cursor: Cursor,
    /// Each with its rank, which rises as streams are opened or queued.
    streams: HashMap<Name, (u64, OpenStream)>,
    next_rank: u64,
    /// Entries of `$all` since the last checkpoint, which is what a recovery would have to read.
    uncovered: usize,
    /// Differs between workers, so that one writes a checkpoint and the rest see it in time.
    patience: usize,
}

impl Listed {
    /// The latest whole checkpoint, or else the start of the log.
    pub async fn load(journal: &Journal<CheckpointPart>) -> Result<Self, StoreError> {
        let (mut whole, mut parts) = (Vec::new(), Vec::new());
        let collect = |part: CheckpointPart| {
            // Its writer may have died midway, or its start been truncated.
            if part.part != parts.len() {
                parts.clear();
            }
            if part.part == parts.len() {
                parts.push(part);
                if parts.len() == parts[0].parts {
                    whole = std::mem::take(&mut parts);
                }
            }
        };
        journal.read(&mut 0, collect).await?;

        let cursor = whole.first().map_or(Cursor::START, |part| part.position.into());
        let open = (0..).zip(whole.into_iter().flat_map(|part| part.streams));
        let streams: HashMap<_, _> = open
            .map(|(rank, (name, length, queued_at))| {
                (name.clone(), (rank, OpenStream { name, length, queued_at }))
            })
            .collect();
        let patience = Ulid::new().random() as usize % CHECKPOINT_EVERY;
        Ok(Self { cursor, next_rank: streams.len() as u64, streams, uncovered: 0, patience })
    }

    /// Folds in a page that began at `start`, if it carries on from `cursor`.
    ///
    /// It may overlap what is folded already: doing a run of appends again ends in the same state.
    pub fn apply(&mut self, start: Cursor, scanned: &Scanned) {
        if !(start..scanned.page.cursor).contains(&self.cursor) {
            return;
        }
        for (record, part) in scanned.page.records.iter().zip(&scanned.parts) {
            if part.left > 0 {
                continue;
            }
            let (name, length) = (record.stream.clone(), record.version + 1);
            let queued_at = (part.listing == Listing::Queued).then_some(part.first);
            match (part.listing, self.streams.get_mut(&name)) {
                (Listing::Closed, _) => _ = self.streams.remove(&name),
                (Listing::Open, Some((_, open))) => open.length = length,
                _ => {
                    let open = OpenStream { name: name.clone(), length, queued_at };
                    self.streams.insert(name, (self.next_rank, open));
                    self.next_rank += 1;
                }
            }
        }
        self.cursor = scanned.page.cursor;
        self.uncovered = if scanned.checkpointed { 0 } else { self.uncovered + scanned.entries };
    }

    /// What to write, if a checkpoint is due.
    pub fn take_due(&mut self) -> Option<OpenStreams> {
        let due = self.uncovered >= CHECKPOINT_EVERY.max(2 * self.streams.len()) + self.patience;
        due.then(|| {
            self.uncovered = 0;
            self.snapshot()
        })
    }

    pub fn snapshot(&self) -> OpenStreams {
        let mut ranked: Vec<_> = self.streams.values().collect();
        ranked.sort_unstable_by_key(|(rank, _)| rank);
        let streams = ranked.into_iter().map(|(_, open)| open.clone()).collect();
        OpenStreams { cursor: self.cursor, streams }
    }
}

/// Writes a checkpoint in consecutive events, then truncates the older ones.
pub async fn save(journal: &Journal<CheckpointPart>, open: OpenStreams) -> Result<(), StoreError> {
    let position = open.cursor.into();
    let parts = open.streams.len().div_ceil(PART_STREAMS).max(1);
    let mut streams = open.streams.into_iter().map(|s| (s.name, s.length, s.queued_at));
    let mut first = None;
    for part in 0..parts {
        let streams = streams.by_ref().take(PART_STREAMS).collect();
        let entry = CheckpointPart { position, part, parts, streams };
        match journal.append(first.map(|first| first + part as u64), &entry).await? {
            Some(version) => first = first.or(Some(version)),
            // Another worker has begun one.
            None => return Ok(()),
        }
    }
    journal.truncate(first.unwrap_or(0)).await
}
