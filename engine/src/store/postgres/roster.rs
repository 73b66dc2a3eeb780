//! The roster: one row for each worker.

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::FutureExt;

use super::{PostgresStore, row};
use crate::{
    Name,
    store::{Roster, StoreError},
};

#[async_trait]
impl Roster for PostgresStore {
    async fn announce(&self, worker: &str, note: Bytes) -> Result<(), StoreError> {
        self.access.check_write()?;
        let note = String::from_utf8_lossy(&note);
        let query = || sqlx::query(self.sql.announce.clone()).bind(row::escape(worker)).bind(&note);
        self.roster.repeatable(|c| query().execute(c).boxed()).await.map(drop)
    }

    async fn withdraw(&self, worker: &str) -> Result<(), StoreError> {
        self.access.check_write()?;
        let query = || sqlx::query(self.sql.withdraw.clone()).bind(row::escape(worker));
        self.roster.repeatable(|c| query().execute(c).boxed()).await.map(drop)
    }

    async fn workers(&self) -> Result<Vec<(Name, Bytes)>, StoreError> {
        let query = || sqlx::query_as::<_, (String, String)>(self.sql.workers.clone());
        let rows = self.roster.repeatable(|c| query().fetch_all(c).boxed()).await?;
        let mut workers = Vec::new();
        for (name, note) in rows {
            workers.push((self.name(&name)?, note.into()));
        }
        workers.sort();
        Ok(workers)
    }
}
