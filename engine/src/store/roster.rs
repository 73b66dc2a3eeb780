//! How the workers on a shared store learn of each other.

use async_trait::async_trait;
use bytes::Bytes;

use super::StoreError;
use crate::Name;

/// One note for each worker, kept outside the global log and in bounded space.
///
/// A roster has no clock. A worker changes its note regularly, and the others judge by their own
/// monotonic clocks whether it still does.
#[async_trait]
pub trait Roster: Send + Sync {
    /// Lists `worker` with this note, a small JSON object, in place of any earlier one.
    ///
    /// A crash of the store may bring back an earlier note.
    async fn announce(&self, worker: &str, note: Bytes) -> Result<(), StoreError>;

    /// Unlists `worker` until it announces again. Anyone may do so, and more than once.
    async fn withdraw(&self, worker: &str) -> Result<(), StoreError>;

    /// The listed workers and their notes, in order of name.
    async fn workers(&self) -> Result<Vec<(Name, Bytes)>, StoreError>;
}
