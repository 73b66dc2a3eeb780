//! What verification can find.

use std::fmt;

use sagafold::Name;
use sagafold::history::HistoryError;
use sagafold::store::Record;
use serde::Serialize;

/// The checks that [`verify`](crate::audit::Audit::verify) makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Check {
    /// Checksums hold, and every line of an export is an event.
    Damage,
    /// Each stream's versions count up from 0.
    Versions,
    /// Each event is one that Sagafold writes there, and each plan matches its fingerprint.
    Data,
    /// Each event was allowed by its saga's plan and history, so no ending left anything owing.
    Rules,
    /// No two sagas held one lock, and none went before its turn.
    Locks,
    /// Parents and children agree about each other, and a joined start has a saga to join.
    Family,
    /// The store's list of open streams, and its reads of single streams, agree with its log.
    Index,
    /// What was sealed is unchanged.
    Seal,
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Something wrong with a log. Findings sort by stream and version.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The stream, unless it is about the log as a whole.
    pub stream: Option<Name>,
    /// The event's version, unless it is about the stream as a whole.
    pub version: Option<u64>,
    /// Which check failed.
    pub check: Check,
    /// What is wrong, for people.
    pub problem: String,
}

impl Finding {
    pub(in crate::audit) fn general(check: Check, problem: impl ToString) -> Self {
        Self { stream: None, version: None, check, problem: problem.to_string() }
    }

    pub(super) fn of_stream(stream: &Name, check: Check, problem: impl ToString) -> Self {
        Self { stream: Some(stream.clone()), ..Self::general(check, problem) }
    }

    pub(in crate::audit) fn at(record: &Record, check: Check, problem: impl ToString) -> Self {
        Self { version: Some(record.version), ..Self::of_stream(&record.stream, check, problem) }
    }

    pub(super) fn of_fault(record: &Record, fault: &HistoryError) -> Self {
        match fault {
            HistoryError::Illegal(illegal) => {
                let step = illegal.step.as_ref().map(|step| format!(" of step {step:?}"));
                let (kind, step, why) = (illegal.kind, step.unwrap_or_default(), illegal.why);
                Self::at(record, Check::Rules, format_args!("{kind}{step} is not allowed: {why}"))
            }
            HistoryError::Unreadable { problem, .. } => Self::at(record, Check::Data, problem),
            other => Self::at(record, Check::Data, other),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.stream, self.version) {
            (Some(stream), Some(version)) => write!(f, "stream {stream:?}, version {version}: ")?,
            (Some(stream), None) => write!(f, "stream {stream:?}: ")?,
            (None, _) => {}
        }
        f.write_str(&self.problem)
    }
}
