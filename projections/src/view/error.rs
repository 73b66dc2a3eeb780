//! Why a view cannot answer.

use std::path::{Path, PathBuf};

use sagafold::Name;
use sagafold::history::HistoryError;
use sagafold::store::StoreError;

use super::Pause;

/// Why a view could not be opened, read or operated.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ViewError {
    /// It has not been through the log yet, so an answer would leave things out.
    #[error("view {view:?} is still catching up with the log; try again soon")]
    CatchingUp {
        /// The view.
        view: Name,
    },
    /// It stopped at an event.
    #[error("view {view:?} is paused at {pause}; mend the cause and retry, or skip the event")]
    Paused {
        /// The view.
        view: Name,
        /// Where and why.
        pause: Box<Pause>,
    },
    /// Its files are damaged, and it is being rebuilt.
    #[error("the view in {} is damaged, and will be rebuilt: {problem}", place.display())]
    Damaged {
        /// The directory.
        place: PathBuf,
        /// What was found.
        problem: String,
    },
    /// A row does not fit its type.
    #[error("a row of table {table:?} cannot be stored or read as its type: {problem}")]
    Row {
        /// The table.
        table: Name,
        /// What is wrong.
        problem: String,
    },
    /// Another process has it open.
    #[error("another process has the view in {} open; give each its own directory", place.display())]
    InUse {
        /// The directory.
        place: PathBuf,
    },
    /// Its directory cannot be written.
    #[error("cannot keep a view in {}: {problem}; mend that, or choose another directory", place.display())]
    Files {
        /// The directory or file.
        place: PathBuf,
        /// What went wrong.
        problem: String,
    },
    /// The request makes no sense. The text gives the cause and the remedy.
    #[error("{0}")]
    Invalid(String),
    /// The log could not be read or written.
    #[error(transparent)]
    Log(#[from] HistoryError),
    /// The views were closed.
    #[error("the views are closed; open them again")]
    Closed,
}

impl ViewError {
    pub(super) fn files<E: ToString>(place: &Path) -> impl FnOnce(E) -> Self {
        move |error| Self::Files { place: place.into(), problem: error.to_string() }
    }

    /// Whether the view is likely to get over it unaided.
    pub(super) fn is_passing(&self) -> bool {
        match self {
            Self::Log(HistoryError::Store(error)) => {
                error.is_transient() || matches!(error, StoreError::BadCursor)
            }
            other => matches!(other, Self::Damaged { .. }),
        }
    }
}

impl From<StoreError> for ViewError {
    fn from(error: StoreError) -> Self {
        Self::Log(error.into())
    }
}

pub(crate) type Result<T, E = ViewError> = std::result::Result<T, E>;
