//! The event that marks a prefix as a store.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    atom::{Position, in_stream},
    cluster::Cluster,
    journal::Journal,
};
use crate::store::{Cursor, StoreError, server::Access};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Marker {
    format: u32,
    /// Where `$all` ended when the store was created. Nothing before that is ours.
    #[serde(default)]
    origin: Position,
}

/// Checks the store's format and returns its origin. A writer creates the store if there is none.
pub async fn prepare(
    cluster: &Arc<Cluster>,
    prefix: &str,
    access: Access,
) -> Result<Cursor, StoreError> {
    let place = &cluster.place;
    let journal = Journal::new(cluster, prefix, "format", "FormatSet");
    let mut marker = None;
    journal.read(&mut 0, |found| marker = Some(found)).await?;
    if marker.is_none() && access == Access::Write {
        let origin = cluster.head().await?.into();
        journal.append(Some(0), &Marker { format: FORMAT, origin }).await?;
        // Another worker's may have come first, and not be committed yet.
        let created = cluster.await_entry(&in_stream(&journal.stream, 0)).await?;
        created.ok_or_else(|| place.unavailable("the store is still being created"))?;
        journal.read(&mut 0, |found| marker = Some(found)).await?;
    }
    match marker {
        Some(Marker { format: FORMAT, origin }) => Ok(origin.into()),
        Some(Marker { format, .. }) => Err(place.unusable(format!(
            "prefix {prefix} has format {format}, and this build knows {FORMAT}; upgrade Sagafold"
        ))),
        None => Err(place.unusable(format!("there is no store with prefix {prefix}"))),
    }
}
