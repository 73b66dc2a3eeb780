//! Empty databases, and a way to run one test on both kinds.

use std::future::Future;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use sagafold::store::MemoryStore;
use sagafold::{Engine, Saga};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode};
use sqlx::{AssertSqlSafe, Connection, PgConnection, PgPool, Pool, Postgres, Sqlite, SqlitePool};
use tempfile::TempDir;

/// What the tests ask of a database, without the bounds that generic sqlx code needs.
pub trait TestDb: sagafold_sagas::Database {
    fn empty() -> impl Future<Output = Scratch<Self>>;

    /// Runs `sql`, and returns the first column of its first row, or 0.
    fn run(db: &mut Self::Connection, sql: &str) -> impl Future<Output = i64> + Send;
}

/// An empty database.
pub struct Scratch<DB: sqlx::Database> {
    pub pool: Pool<DB>,
    _files: Option<TempDir>,
}

impl<DB: TestDb> Scratch<DB> {
    pub async fn run(&self, sql: &str) -> i64 {
        DB::run(&mut self.pool.acquire().await.unwrap(), sql).await
    }
}

impl<DB: sqlx::Database> Deref for Scratch<DB> {
    type Target = Pool<DB>;

    fn deref(&self) -> &Pool<DB> {
        &self.pool
    }
}

macro_rules! run {
    () => {
        fn run(db: &mut Self::Connection, sql: &str) -> impl Future<Output = i64> + Send {
            let rows = sqlx::Executor::fetch_all(db, sqlx::raw_sql(AssertSqlSafe(sql)));
            async { rows.await.unwrap().first().map_or(0, |row| sqlx::Row::get(row, 0)) }
        }
    };
}

impl TestDb for Sqlite {
    async fn empty() -> Scratch<Self> {
        let files = TempDir::new().unwrap();
        let options = SqliteConnectOptions::new()
            .filename(files.path().join("test.db"))
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .busy_timeout(PATIENCE);
        Scratch { pool: SqlitePool::connect_with(options).await.unwrap(), _files: Some(files) }
    }

    run!();
}

impl TestDb for Postgres {
    async fn empty() -> Scratch<Self> {
        Scratch { pool: PgPool::connect(&postgres_url().await).await.unwrap(), _files: None }
    }

    run!();
}

pub fn server(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("set {variable}; see tests/servers.sh"))
}

/// The URL of a new schema on the test server.
pub async fn postgres_url() -> String {
    let url = server("SAGAFOLD_TEST_POSTGRES");
    let schema = unique("test");
    let mut db = PgConnection::connect(&url).await.unwrap();
    Postgres::run(&mut db, &format!("CREATE SCHEMA {schema}")).await;
    format!("{url}{}options[search_path]={schema}", if url.contains('?') { '&' } else { '?' })
}

pub fn unique(prefix: &str) -> String {
    format!("{prefix}_{}", ulid::Ulid::new()).to_lowercase()
}

/// How long a test waits for something that should happen at once.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Makes a SQLite test and a PostgreSQL test of each generic function.
macro_rules! on_both_databases {
    ($($test:ident),* $(,)?) => {
        mod sqlite {$(
            #[tokio::test]
            async fn $test() {
                super::$test::<sqlx::Sqlite>().await;
            }
        )*}
        mod postgres {$(
            #[tokio::test]
            #[ignore = "needs PostgreSQL"]
            async fn $test() {
                super::$test::<sqlx::Postgres>().await;
            }
        )*}
    };
}
pub(crate) use on_both_databases;

/// Waits until `condition` holds.
pub async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(PATIENCE, wait).await.unwrap_or_else(|_| panic!("waited for {what}"));
}

/// An engine on a memory store.
pub async fn engine<App: Send + Sync + 'static, I, O>(
    app: impl Into<Arc<App>>,
    saga: &Saga<App, I, O>,
) -> Engine {
    Engine::builder(app).saga(saga).open_store(Arc::new(MemoryStore::new())).await.unwrap()
}
