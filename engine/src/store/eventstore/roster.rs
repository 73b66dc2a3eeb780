//! The roster: a journal of changes, folded by each reader and compacted now and then.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::{cluster::Cluster, journal::Journal};
use crate::{
    Name,
    store::{Roster, StoreError, server::Access},
};

/// Whoever writes a change whose version is a multiple of this compacts the journal.
const COMPACT_EVERY: u64 = 128;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Change {
    Announced {
        worker: Name,
        note: String,
    },
    Withdrawn {
        worker: Name,
    },
    /// Stands for every change before it.
    Everyone(BTreeMap<Name, String>),
}

pub struct Workers {
    access: Access,
    journal: Journal<Change>,
    /// How many changes were folded, and the notes that they leave.
    folded: Mutex<(u64, BTreeMap<Name, String>)>,
}

impl Workers {
    pub fn new(cluster: &Arc<Cluster>, prefix: &str, access: Access) -> Self {
        let journal = Journal::new(cluster, prefix, "roster", "RosterChanged");
        Self { access, journal, folded: Mutex::default() }
    }

    async fn record(&self, change: Change) -> Result<(), StoreError> {
        self.access.check_write()?;
        let version = self.journal.append(None, &change).await?;
        if version.is_some_and(|version| version > 0 && version % COMPACT_EVERY == 0)
            && let Err(error) = self.compact().await
        {
            tracing::debug!(%error, "the roster will be compacted later");
        }
        Ok(())
    }

    async fn compact(&self) -> Result<(), StoreError> {
        // A conflict means that someone announced meanwhile.
        for _ in 0..3 {
            let (length, notes) = self.fold().await?;
            if self.journal.append(Some(length), &Change::Everyone(notes)).await?.is_some() {
                return self.journal.truncate(length).await;
            }
        }
        Ok(())
    }

    async fn fold(&self) -> Result<(u64, BTreeMap<Name, String>), StoreError> {
        let mut folded = self.folded.lock().await;
        let (next, notes) = &mut *folded;
        let apply = |change| match change {
            Change::Announced { worker, note } => _ = notes.insert(worker, note),
            Change::Withdrawn { worker } => _ = notes.remove(&worker),
            Change::Everyone(everyone) => *notes = everyone,
        };
        self.journal.read(next, apply).await?;
        Ok(folded.clone())
    }
}

#[async_trait]
impl Roster for Workers {
    async fn announce(&self, worker: &str, note: Bytes) -> Result<(), StoreError> {
        let note = String::from_utf8_lossy(&note).into();
        self.record(Change::Announced { worker: worker.into(), note }).await
    }

    async fn withdraw(&self, worker: &str) -> Result<(), StoreError> {
        self.record(Change::Withdrawn { worker: worker.into() }).await
    }

    async fn workers(&self) -> Result<Vec<(Name, Bytes)>, StoreError> {
        let (_, notes) = self.fold().await?;
        Ok(notes.into_iter().map(|(worker, note)| (worker, note.into())).collect())
    }
}
