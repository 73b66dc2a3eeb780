//! A summary of the whole log.

use std::collections::BTreeMap;

use foldhash::HashMap;
use sagafold::history::Custody;
use sagafold::model::{Event, State, Time};
use sagafold::store::Record;
use sagafold::{Name, Status};
use serde::Serialize;
use sketches_ddsketch::DDSketch;

use super::{Audit, AuditError};
use crate::replay::Seen;

/// What a log holds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// Whether the store may act.
    pub custody: Custody,
    /// How many events there are.
    pub events: u64,
    /// How many bytes of JSON they carry.
    pub data_bytes: u64,
    /// The earliest of their times.
    pub first: Option<Time>,
    /// The latest.
    pub last: Option<Time>,
    /// How many there are of each type.
    pub types: BTreeMap<Name, u64>,
    /// The sagas, by name.
    pub sagas: BTreeMap<Name, SagaStats>,
    /// The id and start of the saga that has been open longest.
    pub oldest_open: Option<(Name, Time)>,
    /// How many sagas or plans are unreadable or break the rules. Such a saga counts as it was
    /// before that.
    pub faults: u64,
}

/// The sagas of one name.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct SagaStats {
    /// How many have each status.
    pub statuses: BTreeMap<Status, u64>,
    /// How many attempts at a step, lookup or compensation failed.
    pub failed_attempts: u64,
    /// From start to ending, if any has ended.
    pub durations: Option<Durations>,
}

/// How long sagas took, in seconds. The percentiles are right to 1%.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Durations {
    /// The median.
    pub p50: f64,
    /// The 99th percentile.
    pub p99: f64,
    /// The longest.
    pub max: f64,
}

impl Audit {
    /// Summarises the log.
    pub async fn stats(&self) -> Result<Stats, AuditError> {
        let mut counter = Counter::default();
        let events = self.replay("Counting", |record, seen| counter.add(record, seen)).await?;

        let Counter { data_bytes, times, types, mut sagas, open, faults } = counter;
        let oldest_open = open.iter().map(|(id, (_, _, began))| (*began, id.clone())).min();
        for (saga, status, _) in open.into_values() {
            *sagas.entry(saga).or_default().0.statuses.entry(status).or_default() += 1;
        }
        let finish = |(name, (stats, seconds))| {
            (name, SagaStats { durations: Durations::of(&seconds), ..stats })
        };
        Ok(Stats {
            custody: self.custody,
            events,
            data_bytes,
            first: times.map(|(first, _)| first),
            last: times.map(|(_, last)| last),
            types: types.into_iter().collect(),
            sagas: sagas.into_iter().map(finish).collect(),
            oldest_open: oldest_open.map(|(began, id)| (id, began)),
            faults,
        })
    }
}

impl Durations {
    fn of(seconds: &DDSketch) -> Option<Self> {
        let max = seconds.max()?;
        // The sketch rounds a rank down, which would hide the slowest of a few.
        let count = seconds.count() as f64;
        let nearest_rank = |share: f64| (((share * count).ceil() - 0.5) / (count - 1.0)).min(1.0);
        let quantile = |share| Some(seconds.quantile(nearest_rank(share)).ok()??.min(max));
        Some(Self { p50: quantile(0.5)?, p99: quantile(0.99)?, max })
    }
}

#[derive(Default)]
struct Counter {
    data_bytes: u64,
    times: Option<(Time, Time)>,
    types: HashMap<Name, u64>,
    sagas: HashMap<Name, (SagaStats, DDSketch)>,
    /// Each open saga's name, status and start.
    open: HashMap<Name, (Name, Status, Time)>,
    faults: u64,
}

impl Counter {
    fn add(&mut self, record: &Record, seen: Seen<'_>) {
        let (first, last) = self.times.unwrap_or((record.time, record.time));
        self.times = Some((first.min(record.time), last.max(record.time)));
        self.data_bytes += record.data.len() as u64;
        *self.types.entry(record.kind.clone()).or_default() += 1;
        match seen {
            Seen::Saga { event, state } => self.add_to_saga(event, state),
            Seen::Fault(_) => self.faults += 1,
            _ => {}
        }
    }

    fn add_to_saga(&mut self, event: &Event, state: &State) {
        use Event::{CompensationFailed, LookupFailed, StepFailed};
        let (saga, status) = (state.saga().clone(), state.status());
        if status.is_ended() {
            self.open.remove(state.id());
            let (stats, seconds) = self.sagas.entry(saga).or_default();
            *stats.statuses.entry(status).or_default() += 1;
            seconds.add((state.updated_at() - state.started_at()).as_seconds_f64().max(0.0));
            return;
        }
        if matches!(event, StepFailed(_) | LookupFailed(_) | CompensationFailed(_)) {
            self.sagas.entry(saga.clone()).or_default().0.failed_attempts += 1;
        }
        self.open.insert(state.id().clone(), (saga, status, state.started_at()));
    }
}
