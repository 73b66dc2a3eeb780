//! What the engine's calls can fail with. A saga that rolls back is an outcome, not an error.

use crate::Name;
use crate::define::ValueError;
use crate::history::HistoryError;
use crate::limits::InvalidInput;
use crate::store::StoreError;

/// Why the engine did not do what was asked.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An id, key, reason or value is malformed or past a limit. Nothing was recorded.
    #[error(transparent)]
    Invalid(#[from] InvalidInput),

    /// The id already belongs to a different request, which is untouched.
    #[error("the id {id:?} is taken: {problem}; use a new id for a new request")]
    Conflict {
        /// The id.
        id: Name,
        /// How the two differ.
        problem: String,
    },

    /// No saga has that id.
    #[error("no saga has the id {id:?}; check the id and the store")]
    NotFound {
        /// The id.
        id: Name,
    },

    /// The engine was not built with that saga, or was built with two of that name.
    #[error("saga {saga:?} {problem}; pass each saga once to `EngineBuilder::saga`")]
    Registration {
        /// The saga's name.
        saga: Name,
        /// What is wrong.
        problem: &'static str,
    },

    /// A signal or an operator's action would break a rule. Nothing was recorded.
    #[error("saga {id:?} refuses this: {why}")]
    Refused {
        /// The saga's id.
        id: Name,
        /// The rule.
        why: String,
    },

    /// The saga's output does not read as this build's type.
    #[error(transparent)]
    Value(#[from] ValueError),

    /// The store failed. A write may have landed: repeat the request with the same id.
    #[error(transparent)]
    Store(#[from] StoreError),

    /// A saga's stream makes no sense. Nothing more is called for it; other sagas go on.
    #[error("{0}; run `sagafold verify`")]
    History(HistoryError),

    /// The store is a backup or an import that has not been released.
    #[error("the store is a held copy; look over its open sagas, then run `sagafold release`")]
    Held,

    /// An import into the store has not finished.
    #[error("an import into this store is unfinished; run `sagafold import` again to finish it")]
    Importing,

    /// The engine stayed at its limit of running sagas for longer than the start would wait.
    #[error("the engine is running as many sagas as it may; nothing was started, so try again")]
    Busy,

    /// The engine has stopped. A saga that was started goes on under the next one.
    #[error("the engine has shut down; repeat the request, with the same id, on its successor")]
    ShutDown,
}

impl Error {
    pub(super) fn invalid(what: impl std::fmt::Display, why: impl std::fmt::Display) -> Self {
        Self::Invalid(InvalidInput(format!("{what}: {why}")))
    }

    pub(super) fn is_transient(&self) -> bool {
        matches!(self, Self::Store(error) if error.is_transient())
    }
}

impl From<HistoryError> for Error {
    fn from(error: HistoryError) -> Self {
        match error {
            HistoryError::Store(error) => Self::Store(error),
            other => Self::History(other),
        }
    }
}
