//! The checks that are made as each record goes by.

use foldhash::HashSet;
use sagafold::Name;
use sagafold::history::{
    CUSTODY_STREAM, NAMESPACE_STREAM, PLAN_PREFIX, WINDOW_PREFIX, decode, saga_id, saga_stream,
};
use sagafold::model::Event;
use sagafold::store::{ExportedEvent, Record};
use serde::Deserialize;

use super::family::Families;
use super::index::Samples;
use super::ledger::Ledger;
use super::{Check, Finding, Locks, Verification};
use crate::SKIPS_PREFIX;
use crate::audit::is_covered;
use crate::replay::Seen;

#[derive(Default)]
pub struct Verifier {
    pub report: Verification,
    pub ledger: Ledger,
    pub locks: Locks,
    families: Families,
    pub samples: Samples,
    /// Streams with a wrong version or event, whose consequences need not be reported too.
    pub broken: HashSet<Name>,
}

impl Verifier {
    pub fn add(&mut self, record: &Record, seen: Seen<'_>) {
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

    pub fn finish(mut self) -> Verification {
        self.report.findings.sort();
        Verification { open: self.ledger.open_streams().len() as u64, ..self.report }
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
