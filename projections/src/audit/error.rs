//! What can stop an audit or a copy.

use sagafold::Name;
use sagafold::history::HistoryError;
use sagafold::store::StoreError;

use super::Finding;

/// Why an audit or a copy could not be made. What an audit finds is a [`Finding`] instead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AuditError {
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// What was asked for is unreadable, or breaks the rules.
    #[error(transparent)]
    History(HistoryError),
    /// The export could not be written.
    #[error("cannot write the export")]
    Output(#[source] std::io::Error),
    /// No saga has this id.
    #[error("no saga has the id {0:?}; check the id and the store")]
    NotFound(Name),
    /// The saga has no state at the time or version asked for.
    #[error("saga {id:?} has no state at that point: {why}")]
    NoSuchPoint {
        /// The saga's id.
        id: Name,
        /// Where its history begins or ends.
        why: String,
    },
    /// The store holds part of an import.
    #[error("the store holds an unfinished import; run the same import again to finish it")]
    Unfinished,
    /// There is nothing to import.
    #[error("the export holds no events; if it came through a pipe, see why its writer failed")]
    EmptyExport,
    /// What was to be imported does not verify.
    #[error("the export does not verify, so nothing was imported")]
    Unsound(Vec<Finding>),
    /// An import was given a store that is in use, or that holds another log.
    #[error(
        "the store is not empty; import into a new directory, schema or prefix, before any engine opens it"
    )]
    NotEmpty,
    /// An import was given a store that holds part of another.
    #[error("the store holds an unfinished import of another log; finish that, or use a new store")]
    OtherImport,
    /// What an import wrote is not what it had checked.
    #[error(
        "the copy differs from the export, so one of them changed during the import; \
         import again into a new store"
    )]
    CopyDiffers,
}

impl From<HistoryError> for AuditError {
    fn from(error: HistoryError) -> Self {
        match error {
            HistoryError::Store(error) => Self::Store(error),
            other => Self::History(other),
        }
    }
}
