//! How a piece of work can fail.

use serde::Serialize;
use serde_json::value::RawValue;

/// The outcome of a piece of work.
pub type StepResult<T> = Result<T, StepError>;

/// Why a piece of work is not done.
#[derive(Debug)]
pub enum StepError {
    /// Nothing happened and nothing will, for this reason.
    Rejected(Box<RawValue>),
    /// Nothing happened; try later.
    NotYet(String),
    /// It may have happened.
    Unknown(Box<dyn std::error::Error + Send + Sync>),
}

impl StepError {
    /// Nothing happened and nothing will.
    pub fn reject(reason: impl Serialize) -> Self {
        serde_json::value::to_raw_value(&reason).map_or_else(Self::from, Self::Rejected)
    }

    /// Nothing happened; try later.
    pub fn not_yet(message: impl ToString) -> Self {
        Self::NotYet(message.to_string())
    }

    /// The reason, if this is a rejection.
    pub fn reason(&self) -> Option<&RawValue> {
        match self {
            Self::Rejected(reason) => Some(reason),
            _ => None,
        }
    }
}

impl<E: std::error::Error + Send + Sync + 'static> From<E> for StepError {
    fn from(error: E) -> Self {
        Self::Unknown(error.into())
    }
}

impl std::fmt::Display for StepError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Rejected(reason) => write!(f, "rejected: {reason}"),
            Self::NotYet(message) => write!(f, "not yet: {message}"),
            Self::Unknown(cause) => cause.fmt(f),
        }
    }
}
