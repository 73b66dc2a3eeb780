//! Gives records to a handler, and commits its rows with their checkpoint.

use std::ops::ControlFlow::{self, Break, Continue};

use sagafold::store::{Cursor, Record};

use super::checkpoint::Checkpoint;
use super::generation::{Generation, contain};
use super::skips::EventAt;
use super::{Fact, Pause, Projection, Reader, Rows, ViewError};
use crate::replay::Seen;

/// sled's memory swells with larger batches, and readers of all views wait while one is written.
const MOST_ROWS: usize = 500;

/// Why a batch went no further. Whatever it had not committed is void.
pub(super) enum Halt {
    /// The first uncommitted event failed.
    Pause(Pause),
    /// A later one did. Go again, and stop when this many events are accounted for.
    RedoUntil(u64),
    Error(ViewError),
}

pub(super) struct Batch<'a> {
    projection: &'a Projection,
    generation: &'a Generation,
    skips: &'a [EventAt],
    rows: Rows<'a>,
    pub next: Checkpoint,
    /// The first uncommitted record, and how many there are.
    pending: Option<(Record, u64)>,
}

impl<'a> Batch<'a> {
    pub fn new(projection: &'a Projection, stored: Reader<'a>, skips: &'a [EventAt]) -> Self {
        let (generation, rows) = (stored.generation, Rows::over(stored));
        let next = generation.checkpoint();
        Self { projection, generation, skips, rows, next, pending: None }
    }

    pub fn take(&mut self, record: &Record, seen: Seen<'_>) -> ControlFlow<Halt> {
        let (_, count) = self.pending.get_or_insert_with(|| (record.clone(), 0));
        let before = std::mem::replace(count, *count + 1);
        let handled = self.handle(record, seen);
        self.next.last = Some((self.next.place, record.id));
        self.next.place.beyond += 1;
        self.next.events += 1;
        match handled {
            Err(problem) => Break(self.failure(before, problem)),
            Ok(()) if self.rows.held() >= MOST_ROWS => self.commit(),
            Ok(()) => Continue(()),
        }
    }

    fn handle(&mut self, record: &Record, seen: Seen<'_>) -> Result<(), String> {
        if self.skips.iter().any(|skip| skip.is(record)) {
            self.next.skipped.push(EventAt::of(record));
            return Ok(());
        }
        match seen {
            Seen::Saga { event, state } => contain(|| {
                let handled =
                    (self.projection.handler)(Fact { record, event, state }, &mut self.rows);
                handled.map_err(|error| error.to_string())
            }),
            Seen::Fault(fault) => Err(fault.to_string()),
            Seen::Other => {
                let skip = EventAt::skipped_by(record, &self.projection.name);
                self.next.disobeyed |= skip.is_some_and(|skip| !self.next.skipped.contains(&skip));
                Ok(())
            }
            // To have come this far, the view must have been told to skip the fault.
            Seen::AfterFault(_) | Seen::Joined(_) => Ok(()),
        }
    }

    /// Notes that a page of so many records, all accounted for, ended at `cursor`.
    pub fn turn_page(&mut self, records: usize, cursor: Cursor) {
        self.next.place.beyond -= records;
        self.next.place.cursor = cursor;
    }

    pub fn commit(&mut self) -> ControlFlow<Halt> {
        if self.next == self.generation.checkpoint() {
            return Continue(());
        }
        let changes = match contain(|| self.rows.take_changes().map_err(|it| it.to_string())) {
            Ok(changes) => changes,
            // Any of the events may have spoilt the row, so halve them until one is left.
            Err(problem) => {
                let half = self.pending.as_ref().map_or(0, |(_, count)| count / 2);
                return Break(self.failure(half, problem));
            }
        };
        self.pending = None;
        let committed = self.generation.commit(changes, &self.next);
        committed.map_or_else(|error| Break(Halt::Error(error)), Continue)
    }

    /// What follows from a failure after `good` of the uncommitted events.
    fn failure(&self, good: u64, problem: String) -> Halt {
        match (self.generation.soundness(), &self.pending) {
            (Err(damage), _) => Halt::Error(damage),
            (_, Some((first, _))) if good == 0 => Halt::Pause(Pause::at(first, problem)),
            _ => Halt::RedoUntil(self.generation.checkpoint().events + good),
        }
    }
}
