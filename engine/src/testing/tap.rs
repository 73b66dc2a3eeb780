//! A store with something in the way.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use crate::Name;
use crate::store::{
    Append, Cursor, LogPage, MemoryStore, OpenStreams, Roster, Store, StoreError, StreamPage,
};

/// What lies between one engine and its store.
#[async_trait]
pub(super) trait Wire: Send + Sync + 'static {
    /// Comes before every request, and may delay or fail it.
    async fn reach(&self) -> Result<(), StoreError>;

    /// Passes an append on, or does not.
    async fn append(&self, store: &MemoryStore, append: &Append) -> Result<(), StoreError>;
}

pub(super) struct Tap<W> {
    pub store: Arc<MemoryStore>,
    pub wire: Arc<W>,
}

impl<W: Wire> Tap<W> {
    async fn reach(&self) -> Result<&MemoryStore, StoreError> {
        self.wire.reach().await.map(|()| &*self.store)
    }

    async fn reach_roster(&self) -> Result<&dyn Roster, StoreError> {
        self.reach().await?.roster().ok_or(StoreError::Closed)
    }
}

#[async_trait]
impl<W: Wire> Store for Tap<W> {
    async fn append(&self, append: &Append) -> Result<(), StoreError> {
        self.wire.append(self.reach().await?, append).await
    }

    async fn read_stream(&self, stream: &str, from: u64) -> Result<StreamPage, StoreError> {
        self.reach().await?.read_stream(stream, from).await
    }

    async fn read_log(&self, after: Cursor) -> Result<LogPage, StoreError> {
        self.reach().await?.read_log(after).await
    }

    async fn wait_for_log(&self, after: Cursor) -> Result<(), StoreError> {
        self.reach().await?.wait_for_log(after).await
    }

    async fn head(&self) -> Result<Cursor, StoreError> {
        self.reach().await?.head().await
    }

    async fn open_streams(&self) -> Result<OpenStreams, StoreError> {
        self.reach().await?.open_streams().await
    }

    fn roster(&self) -> Option<&dyn Roster> {
        self.store.roster().map(|_| self as _)
    }

    async fn close(&self) -> Result<(), StoreError> {
        Ok(())
    }
}

#[async_trait]
impl<W: Wire> Roster for Tap<W> {
    async fn announce(&self, worker: &str, note: Bytes) -> Result<(), StoreError> {
        self.reach_roster().await?.announce(worker, note).await
    }

    async fn withdraw(&self, worker: &str) -> Result<(), StoreError> {
        self.reach_roster().await?.withdraw(worker).await
    }

    async fn workers(&self) -> Result<Vec<(Name, Bytes)>, StoreError> {
        self.reach_roster().await?.workers().await
    }
}
