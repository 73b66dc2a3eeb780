//! A stand-in for a remote service: a database of its own, a barrier, a journal and faults.

use sagafold::{CallInfo, Data, StepResult};
use sagafold_sagas::{Call, barrier};
use serde::Serialize;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{SqliteConnection, SqlitePool};

use crate::{Fallible, Faults, Site};

/// One service. The barrier makes each call safe to repeat, and refuses an action after its undo.
#[derive(Clone)]
pub struct Service {
    /// Its database.
    pub db: SqlitePool,
    faults: Faults,
}

impl Service {
    /// Opens `<name>.sqlite` beside the store, and creates what is missing of `schema`.
    pub async fn open(site: &Site, name: &str, schema: &'static str) -> Fallible<Self> {
        let path = site.data.join(format!("{name}.sqlite"));
        // This survives a kill. A real service would use `Full`, to survive a power cut too.
        let options = SqliteConnectOptions::new()
            .filename(&path)
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Normal);
        // SQLite has one writer, and a queue for one connection is fairer than its busy handler.
        let pool = SqlitePoolOptions::new().max_connections(1).test_before_acquire(false);
        let open = async {
            let db = pool.connect_with(options).await?;
            barrier::install(&db).await?;
            sqlx::raw_sql(include_str!("service.sql")).execute(&db).await?;
            sqlx::raw_sql(schema).execute(&db).await?;
            Fallible::Ok(Self { db, faults: site.faults })
        };
        let explain = |error| format!("{}: {error}; mend it, or use a new --data", path.display());
        Ok(open.await.map_err(explain)?)
    }

    /// Sets up whichever of these named scenes are new: all of them, or none.
    pub async fn stage(
        &self,
        scenes: impl IntoIterator<Item = (&String, impl Serialize)>,
    ) -> Fallible {
        const STAGE: &str = "INSERT INTO scenes VALUES ($1, $2)
            ON CONFLICT DO UPDATE SET scene = scene WHERE scene = $2";
        let mut tx = self.db.begin().await?;
        for (name, scene) in scenes {
            let stage = sqlx::query(STAGE).bind(name).bind(serde_json::to_string(&scene)?);
            if stage.execute(&mut *tx).await?.rows_affected() == 0 {
                let remedy = "leave this one out, or use another name or a new --data";
                return Err(format!("{name:?} already has a different scene; {remedy}").into());
            }
        }
        Ok(tx.commit().await?)
    }

    /// Does `work` in a transaction, once for each key.
    pub async fn action<T: Data>(
        &self,
        call: &CallInfo,
        work: impl AsyncFnOnce(&mut SqliteConnection) -> StepResult<T>,
    ) -> StepResult<T> {
        self.serve(call, barrier::action(&self.db, &Call::from(call), work)).await
    }

    /// Gives `undo` the action's result, once, if the action was done.
    pub async fn compensation<T: Data>(
        &self,
        call: &CallInfo,
        undo: impl AsyncFnOnce(&mut SqliteConnection, T) -> StepResult<()>,
    ) -> StepResult<()> {
        self.serve(call, barrier::compensation(&self.db, &Call::from(call), undo)).await
    }

    /// The action's result, if it was done.
    pub async fn lookup<T: Data>(&self, call: &CallInfo) -> StepResult<Option<T>> {
        self.serve(call, barrier::lookup(&self.db, &Call::from(call))).await
    }

    /// Journals a call, then does `work` if the faults allow.
    pub async fn serve<T>(
        &self,
        call: &CallInfo,
        work: impl Future<Output = StepResult<T>>,
    ) -> StepResult<T> {
        sqlx::query("INSERT INTO calls VALUES ($1, $2, $3, $4, $5, $6)")
            .bind(call.saga_id())
            .bind(call.step())
            .bind(call.item())
            .bind(call.op().as_str())
            .bind(call.attempt())
            .bind(call.key())
            .execute(&self.db)
            .await?;
        self.faults.carry(call, work).await
    }
}
