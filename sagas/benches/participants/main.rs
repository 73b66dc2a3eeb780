//! What the barrier, the undo log and the outbox cost. Prints a JSON line for each measurement.
//!
//! ```text
//! eval "$(tests/servers.sh start)"
//! cargo bench --bench participants -- barrier|undo|relay [COUNT]
//! ```

mod barrier;
mod relay;
mod undo;

use std::error::Error;
use std::time::Instant;

use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode};
use sqlx::{AssertSqlSafe, PgPool, SqlitePool};
use tempfile::TempDir;

type Fallible<T = ()> = Result<T, Box<dyn Error>>;

#[tokio::main]
async fn main() -> Fallible {
    let args: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    let count = args.get(1).map(|count| count.parse()).transpose()?;
    match args.first().map(String::as_str) {
        Some("barrier") => barrier::run(count.unwrap_or(2000)).await,
        Some("undo") => undo::run(count.unwrap_or(10_000)).await,
        Some("relay") => relay::run(count.unwrap_or(50_000)).await,
        _ => {
            eprintln!("usage: cargo bench --bench participants -- barrier|undo|relay [COUNT]");
            Ok(())
        }
    }
}

fn server(variable: &str) -> Fallible<String> {
    Ok(std::env::var(variable).map_err(|_| format!("set {variable}; see tests/servers.sh"))?)
}

fn unique() -> String {
    format!("bench_{}", ulid::Ulid::new()).to_lowercase()
}

async fn postgres() -> Fallible<PgPool> {
    let schema = unique();
    let options: sqlx::postgres::PgConnectOptions = server("SAGAFOLD_TEST_POSTGRES")?.parse()?;
    let pool = PgPool::connect_with(options.options([("search_path", &schema)])).await?;
    sqlx::raw_sql(AssertSqlSafe(format!("CREATE SCHEMA {schema}"))).execute(&pool).await?;
    Ok(pool)
}

async fn sqlite(folder: &TempDir) -> Fallible<SqlitePool> {
    let options = SqliteConnectOptions::new()
        .filename(folder.path().join(unique()))
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal);
    Ok(SqlitePool::connect_with(options).await?)
}

fn per_second(count: u32, began: Instant) -> u64 {
    (f64::from(count) / began.elapsed().as_secs_f64()) as u64
}
