//! Lets the services run on either database. A real one would pick one, and use sqlx directly.

use std::future::pending;
use std::path::Path;
use std::time::Duration;

use sagafold::{Data, StepError, StepResult};
use sagafold_sagas::outbox::{self, Destination, Message, Relay};
use sagafold_sagas::{Answer, Call, barrier, undo};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions};
use sqlx::{PgConnection, PgPool, SqliteConnection, SqlitePool};

use crate::Fallible;

#[derive(Clone)]
pub enum Db {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

pub enum Tx<'a> {
    Sqlite(&'a mut SqliteConnection),
    Postgres(&'a mut PgConnection),
}

/// Runs the same code on whichever variant a [`Db`] or a [`Tx`] is.
macro_rules! either {
    ($enum:ident, $value:expr, |$inner:ident| $body:expr) => {
        match $value {
            $enum::Sqlite($inner) => $body,
            $enum::Postgres($inner) => $body,
        }
    };
}

/// The first column of a statement's rows. Every value here goes in and out as text.
macro_rules! column {
    ($db:expr, $sql:expr, $args:expr) => {
        $args.iter().fold(sqlx::query_scalar($sql), |query, arg| query.bind(arg)).fetch_all($db)
    };
}

impl Db {
    /// Opens PostgreSQL at `url` or else SQLite in `file`, and makes the tables. Sagas' changes to
    /// `undoable` ones are undone by the undo log, where there is one.
    pub async fn open(
        url: Option<&str>,
        file: &Path,
        schema: &'static str,
        undoable: &[&str],
    ) -> Fallible<Self> {
        let db = match url {
            Some(url) => Self::Postgres(PgPool::connect(url).await?),
            None => {
                let file = SqliteConnectOptions::new().filename(file).create_if_missing(true);
                let options = file.journal_mode(SqliteJournalMode::Wal);
                // SQLite has one writer, and a queue for it is fairer than its own polling.
                let pool = SqlitePoolOptions::new().max_connections(1);
                Self::Sqlite(pool.connect_with(options).await?)
            }
        };
        either!(Db, &db, |pool| {
            sqlx::raw_sql(schema).execute(pool).await?;
            barrier::install(pool).await?;
            outbox::install(pool).await?;
        });
        if let Self::Postgres(pool) = &db {
            undo::install(pool, undoable).await?;
        }
        Ok(db)
    }

    /// Runs one statement, outside any saga.
    pub async fn query(&self, sql: &'static str, args: &[&str]) -> sqlx::Result<Vec<String>> {
        either!(Db, self, |pool| column!(pool, sql, args).await)
    }

    /// Does a call's work once.
    pub async fn once<T: Data>(
        &self,
        call: &Call,
        work: impl AsyncFnOnce(Tx<'_>) -> StepResult<T>,
    ) -> Answer<T> {
        Answer(either!(Db, self, |pool| {
            barrier::action(pool, call, async |tx| work(tx.into()).await).await
        }))
    }

    /// Takes back what [`once`](Self::once) did, if it did anything.
    pub async fn cancel<T: Data>(
        &self,
        call: &Call,
        undo: impl AsyncFnOnce(Tx<'_>, T) -> StepResult<()>,
    ) -> Answer<()> {
        Answer(either!(Db, self, |pool| {
            barrier::compensation(pool, call, async |tx, done| undo(tx.into(), done).await).await
        }))
    }

    /// Does a call's work once, in the undo log if there is one.
    pub async fn change<T: Data>(
        &self,
        call: &Call,
        work: impl AsyncFnOnce(Tx<'_>) -> StepResult<T>,
    ) -> Answer<T> {
        let Self::Postgres(pool) = self else { return self.once(call, work).await };
        Answer(undo::action(pool, call, async |tx| work(tx.into()).await).await)
    }

    /// Undoes a [`change`](Self::change). With the undo log, `by_hand` is not needed.
    pub async fn undo<T: Data>(
        &self,
        call: &Call,
        by_hand: impl AsyncFnOnce(Tx<'_>, T) -> StepResult<()>,
    ) -> Answer<()> {
        let Self::Postgres(pool) = self else { return self.cancel(call, by_hand).await };
        Answer(undo::compensation(pool, call).await)
    }

    /// Frees a committed saga's rows and sends its message, in one transaction.
    pub async fn commit(&self, call: &Call, message: Option<Message>) -> StepResult<()> {
        let send = async |mut tx: Tx<'_>| match message {
            Some(message) => tx.send(message).await,
            None => Ok(()),
        };
        let Self::Postgres(pool) = self else { return self.once(call, send).await.0 };
        let mut tx = pool.begin().await?;
        undo::commit(&mut tx, call).await?;
        barrier::action(&mut tx, call, async |tx| send(tx.into()).await).await?;
        Ok(tx.commit().await?)
    }

    /// Starts a relay that is quick to retry, and quick to follow one that was killed.
    pub fn relay(&self, name: &str, destination: impl Destination) {
        let second = Duration::from_secs(1);
        either!(Db, self, |pool| {
            let relay = Relay::new(pool.clone(), name, destination).timeout(second);
            tokio::spawn(relay.backoff(second / 20, second).attempts(100).run(pending::<()>()));
        });
    }
}

impl Tx<'_> {
    /// Runs a statement, and gives the first value that it returns.
    pub async fn run(&mut self, sql: &'static str, args: &[&str]) -> StepResult<Option<String>> {
        let values = either!(Tx, self, |tx| column!(&mut **tx, sql, args).await?);
        Ok(values.into_iter().next())
    }

    /// Runs a conditional statement, and rejects the call if it returns nothing.
    pub async fn must(&mut self, sql: &'static str, args: &[&str], or: &str) -> StepResult<String> {
        self.run(sql, args).await?.ok_or_else(|| StepError::reject(or))
    }

    async fn send(&mut self, message: Message) -> StepResult<()> {
        either!(Tx, self, |tx| outbox::send(&mut **tx, message).await?);
        Ok(())
    }
}

impl<'a> From<&'a mut SqliteConnection> for Tx<'a> {
    fn from(tx: &'a mut SqliteConnection) -> Self {
        Self::Sqlite(tx)
    }
}

impl<'a> From<&'a mut PgConnection> for Tx<'a> {
    fn from(tx: &'a mut PgConnection) -> Self {
        Self::Postgres(tx)
    }
}
