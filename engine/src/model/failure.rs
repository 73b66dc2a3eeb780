//! Why a step, or a whole saga, did not succeed.

use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Op, Payload};
use crate::{Name, limits};

/// Why a step, or a whole saga, did not succeed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    /// The step that failed. A cancel or a deadline has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<Name>,
    /// The fan-out item that failed, counting from 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item: Option<u32>,
    /// What kind of failure it was.
    pub kind: FailureKind,
    /// The cause, for people. A rejection has a `reason` instead.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// A rejection's reason. [`reason`](Self::reason()) decodes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Payload>,
}

/// The ways to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FailureKind {
    /// Nothing happened, and nothing will.
    Rejected,
    /// Nothing happened; a later attempt may succeed.
    NotYet,
    /// The call failed, timed out or panicked, and may have taken effect.
    Unknown,
    /// The engine stopped during the call, which may have taken effect.
    Interrupted,
    /// The call took effect, but its output cannot be stored.
    Unusable,
    /// No signal came in time.
    TimedOut,
    /// The lock was not free in time.
    LockBusy,
    /// An operator established that the step was not done.
    NotDone,
    /// An operator abandoned the child saga.
    ChildAbandoned,
    /// The saga was cancelled.
    Cancelled,
    /// The saga's deadline passed.
    DeadlinePassed,
}

impl FailureKind {
    /// Whether the step may have taken effect all the same.
    pub fn leaves_doubt(self) -> bool {
        matches!(self, Self::Unknown | Self::Interrupted | Self::Unusable | Self::ChildAbandoned)
    }

    /// What this failure of a call says of the step's action. A lookup that is refused says nothing.
    pub(super) fn for_action(self, op: Op) -> Self {
        if (op, self) == (Op::Lookup, Self::Rejected) { Self::Unknown } else { self }
    }

    /// Whether another attempt could end differently.
    pub fn is_retryable(self) -> bool {
        matches!(self, Self::NotYet | Self::Unknown | Self::Interrupted)
    }
}

impl fmt::Display for FailureKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Rejected => "rejected",
            Self::NotYet => "not possible yet",
            Self::Unknown => "outcome unknown",
            Self::Interrupted => "interrupted by a restart",
            Self::Unusable => "done, but the output cannot be stored",
            Self::TimedOut => "timed out",
            Self::LockBusy => "lock busy",
            Self::NotDone => "resolved as not done",
            Self::ChildAbandoned => "child abandoned",
            Self::Cancelled => "cancelled",
            Self::DeadlinePassed => "deadline passed",
        })
    }
}

impl Failure {
    pub(crate) fn new(kind: FailureKind, message: impl ToString) -> Self {
        let mut message = message.to_string();
        message.truncate(message.floor_char_boundary(limits::MESSAGE_BYTES));
        Self { step: None, item: None, kind, message, reason: None }
    }

    /// The reason given to [`StepError::reject`](crate::StepError::reject), if it was an `R`.
    pub fn reason<R: DeserializeOwned>(&self) -> Option<R> {
        self.reason.as_ref()?.read().ok()
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(step) = &self.step {
            write!(f, "{}: ", Label(step, self.item))?;
        }
        write!(f, "{}", self.kind)?;
        if !self.message.is_empty() {
            write!(f, ": {}", self.message)?;
        }
        self.reason.iter().try_for_each(|reason| write!(f, ": {reason}"))
    }
}

impl std::error::Error for Failure {}

/// A step or fan-out item as people read it: `refund`, `refund[3]`.
pub(crate) struct Label<'a>(pub &'a str, pub Option<u32>);

impl fmt::Display for Label<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)?;
        self.1.iter().try_for_each(|item| write!(f, "[{item}]"))
    }
}
