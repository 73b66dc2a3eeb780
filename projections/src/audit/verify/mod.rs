//! Replaying the whole log, and checking everything that can be checked without the application.

mod family;
mod finding;
mod index;
mod ledger;
mod locks;

use std::sync::Arc;

use foldhash::HashSet;
use sagafold::Name;
use sagafold::history::{
    CUSTODY_STREAM, NAMESPACE_STREAM, PLAN_PREFIX, WINDOW_PREFIX, decode, saga_id, saga_stream,
};
use sagafold::model::Event;
use sagafold::store::{Cursor, ExportedEvent, Record, StoreError};
use serde::Deserialize;

pub use finding::{Check, Finding};
pub(super) use locks::Locks;

use super::seal::SealCheck;
use super::{Audit, AuditError, Seal, is_covered};
use crate::SKIPS_PREFIX;
use crate::replay::{Replay, Seen};
use family::Families;
use index::Samples;
use ledger::Ledger;

/// The result of verifying a log.
#[derive(Clone, Debug, Default)]
#[must_use = "there may be findings"]
#[non_exhaustive]
pub struct Verification {
    /// How many events were checked.
    pub events: u64,
    /// How many sagas they belong to.
    pub sagas: u64,
    /// How many of those have not ended.
    pub open: u64,
    /// Everything that is wrong, by stream and version.
    ///
    /// Once a saga breaks a rule its state is unknown, so its later events are checked only for
    /// their versions, their data and their locks.
    pub findings: Vec<Finding>,
}

impl Verification {
    /// What is found of a store that is too damaged to open. Any other error comes back.
    pub fn of_unopened(error: AuditError) -> Result<Self, AuditError> {
        let AuditError::Store(error) = error else { return Err(error) };
        let findings = unless_damaged::<()>(Err(error))?.err().into_iter().collect();
        Ok(Self { findings, ..Self::default() })
    }
}

impl Audit {
    /// Replays the log and makes every [`Check`]. With a seal, it also proves that what was sealed
    /// is unchanged; later events are accepted.
    pub async fn verify(&self, seal: Option<&Seal>) -> Result<Verification, AuditError> {
        self.verify_showing(seal, |_| ()).await
    }

    /// Also shows each record that exports and seals cover.
    pub(super) async fn verify_showing(
        &self,
        seal: Option<&Seal>,
        mut see: impl FnMut(&Record),
    ) -> Result<Verification, AuditError> {
        let listing = unless_damaged(self.store.open_streams().await)?;
        let end = match &listing {
            Ok(listing) => listing.cursor,
            Err(_) => self.store.head().await?,
        };
        let (mut verifier, mut seal) = (Verifier::default(), seal.map(SealCheck::new));
        let mut replay = Replay::new(Arc::clone(&self.store), Cursor::START);
        let (mut read, mut last_page) = (Ok(true), Cursor::START);
        while replay.cursor() < end && read.is_ok() {
            last_page = replay.cursor();
            let page = replay.next_page(|record, seen| {
                verifier.add(record, seen);
                if is_covered(record) {
                    seal.iter_mut().for_each(|seal| seal.add(record));
                    see(record);
                }
            });
            read = unless_damaged(page.await)?;
            self.report("Verifying", replay.cursor(), end);
        }

        let Verifier { mut report, ledger, locks, samples, mut broken, .. } = verifier;
        match read.and(listing) {
            Ok(listing) => {
                // A page that ran past the listing may hold events that were written after it.
                while replay.cursor() > end && last_page < replay.cursor() {
                    let page = self.store.read_log(last_page).await?;
                    broken.extend(page.records.into_iter().map(|record| record.stream));
                    last_page = page.cursor;
                }
                let exempt = broken;
                let listed = index::check_listing(&listing, &ledger, &locks.queue, &exempt);
                let read = index::check_reads(&*self.store, &ledger, samples, &exempt).await?;
                report.findings.extend(listed.into_iter().chain(read));
            }
            Err(damage) => report.findings.push(damage),
        }
        report.findings.extend(seal.and_then(SealCheck::finish));
        report.findings.sort();
        Ok(Verification { open: ledger.open_streams().len() as u64, ..report })
    }
}

/// Damage is a finding. Any other failure of the store says nothing about its log.
fn unless_damaged<T>(result: Result<T, StoreError>) -> Result<Result<T, Finding>, StoreError> {
    match result {
        Err(StoreError::Damaged { place, problem }) => {
            let problem = format_args!("{place}: {problem}; what follows could not be checked");
            Ok(Err(Finding::general(Check::Damage, problem)))
        }
        other => other.map(Ok),
    }
}

#[derive(Default)]
struct Verifier {
    report: Verification,
    ledger: Ledger,
    locks: Locks,
    families: Families,
    samples: Samples,
    /// Streams with a wrong version or event, whose consequences need not be reported too.
    broken: HashSet<Name>,
}

impl Verifier {
    fn add(&mut self, record: &Record, seen: Seen<'_>) {
        let (before, open) = self.ledger.add(record);
        let in_order = record.version == { before.length };
        if !in_order {
            let problem = out_of_order(before.length, record.version);
            self.flag_broken(Finding::at(record, Check::Versions, problem));
        }
        self.report.events += u64::from(is_covered(record));
        if record.version == 0 && record.kind == "SagaStarted" {
            self.count_saga(record);
        }
        match seen {
            Seen::Saga { event, state } => {
                self.check_alone(record, event);
                let agreed = self.families.add(event, state, &self.ledger);
                self.flag(record, Check::Family, agreed);
            }
            Seen::Joined(join) if self.ledger.get(&saga_stream(&join.into)).length == 0 => {
                let missing = format!("it joins saga {:?}, which had not started", join.into);
                self.flag(record, Check::Family, Err(missing));
            }
            Seen::Joined(_) => {}
            Seen::Other => self.flag(record, Check::Data, check_other(record)),
            Seen::Fault(fault) if in_order && !self.broken.contains(&record.stream) => {
                self.flag_broken(Finding::of_fault(record, fault));
                decode(record).iter().for_each(|event| self.check_alone(record, event));
            }
            Seen::Fault(_) | Seen::AfterFault(_) => match decode(record) {
                Ok(event) => self.check_alone(record, &event),
                Err(_) if saga_id(&record.stream).is_none() => {}
                Err(fault) => self.flag_broken(Finding::of_fault(record, &fault)),
            },
        }
        if !open {
            self.samples.offer(record);
            // A broken saga may end without letting go. Those who come later are not to blame.
            if let Some(id) = saga_id(&record.stream).filter(|_| !self.broken.is_empty()) {
                self.locks.release(id);
            }
        }
    }

    fn count_saga(&mut self, first: &Record) {
        self.report.sagas += 1;
        if self.report.sagas == 1 && self.ledger.get(NAMESPACE_STREAM).length == 0 {
            let problem = "it should come before every saga, whose idempotency keys derive from it";
            let stream = NAMESPACE_STREAM.into();
            let problem = format_args!("{problem}, and does not come before {:?}", first.stream);
            self.report.findings.push(Finding::of_stream(&stream, Check::Data, problem));
        }
    }

    /// The checks that need no state of the event's own saga.
    fn check_alone(&mut self, record: &Record, event: &Event) {
        let Some(id) = saga_id(&record.stream) else { return };
        let fair = self.locks.add(id, record.version, event);
        self.flag(record, Check::Locks, fair);
        // Decoding takes a list of fields for an object too, and an export does not.
        if !record.data.starts_with(b"{") {
            self.flag(record, Check::Data, Err(NOT_AN_OBJECT.into()));
        }
    }

    fn flag(&mut self, record: &Record, check: Check, result: Result<(), String>) {
        if let Err(problem) = result {
            self.report.findings.push(Finding::at(record, check, problem));
        }
    }

    fn flag_broken(&mut self, finding: Finding) {
        self.broken.extend(finding.stream.clone());
        self.report.findings.push(finding);
    }
}

const NOT_AN_OBJECT: &str = "its data is not a JSON object";

fn out_of_order(expected: u64, found: u64) -> String {
    match found.checked_sub(expected) {
        Some(1) => format!("version {expected} should have come before it"),
        Some(_) => format!("versions {expected} to {} should have come before it", found - 1),
        None => format!("it comes after version {}, so is repeated or out of order", expected - 1),
    }
}

/// Checks a record that is no saga's. The replay has checked a plan's data.
fn check_other(record: &Record) -> Result<(), String> {
    #[derive(Deserialize)]
    struct Namespace {
        #[serde(rename = "namespace")]
        _namespace: ulid::Ulid,
    }
    let Record { stream, version, kind, data, .. } = record;
    ExportedEvent::new(record).map_err(|_| NOT_AN_OBJECT)?;
    let belongs = match stream.as_str() {
        NAMESPACE_STREAM => {
            serde_json::from_slice::<Namespace>(data).map_err(|error| error.to_string())?;
            kind == "NamespaceCreated" && *version == 0
        }
        plan if plan.starts_with(PLAN_PREFIX) => kind == "PlanStored" && *version == 0,
        window if window.starts_with(WINDOW_PREFIX) => kind == "WindowClaimed",
        other => other == CUSTODY_STREAM || other.starts_with(SKIPS_PREFIX),
    };
    let foreign = || format!("Sagafold writes no {kind} here; if a newer release did, upgrade");
    belongs.then_some(()).ok_or_else(foreign)
}
