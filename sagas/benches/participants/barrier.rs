//! One update in a transaction, bare and behind the barrier, one call at a time.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Instant;

use sagafold::StepResult;
use sagafold_sagas::{Call, Database, barrier};
use serde_json::json;
use sqlx::{Executor, Pool};
use tracing::subscriber::Interest;
use tracing::{Event, Metadata, Subscriber, span};

use crate::{Fallible, per_second, postgres, sqlite};

const WORK: &str = "UPDATE account SET cents = cents + 1 WHERE id = 1";

pub async fn run(count: u32) -> Fallible {
    tracing::subscriber::set_global_default(Statements)?;
    measure(&postgres().await?, count).await?;
    measure(&sqlite(&tempfile::tempdir()?).await?, count).await
}

async fn measure<DB: Database>(pool: &Pool<DB>, count: u32) -> Fallible
where
    for<'c> &'c mut DB::Connection: Executor<'c, Database = DB>,
    DB::Arguments: sqlx::IntoArguments<DB>,
{
    barrier::install(pool).await?;
    let schema = "CREATE TABLE account (id int PRIMARY KEY, cents int);
        INSERT INTO account VALUES (1, 0)";
    sqlx::raw_sql(schema).execute(pool).await?;

    let mut bare = None;
    for (case, result) in [("bare", None), ("barrier", None), ("barrier with result", Some(7))] {
        let once = async |n: u32| -> StepResult<Option<u32>> {
            let work = async |tx: &mut DB::Connection| {
                sqlx::query(WORK).execute(tx).await?;
                Ok(result)
            };
            if case != "bare" {
                return barrier::action(pool, &Call::action(&format!("{case} {n}")), work).await;
            }
            let mut tx = pool.begin().await?;
            let done = work(&mut tx).await?;
            tx.commit().await?;
            Ok(done)
        };
        let began = Instant::now();
        for n in 0..count {
            once(n).await.map_err(|error| error.to_string())?;
        }
        let calls_per_s = per_second(count, began);

        COUNTING.store(true, Relaxed);
        once(count).await.map_err(|error| error.to_string())?;
        COUNTING.store(false, Relaxed);
        let statements = COUNTED.swap(0, Relaxed);
        let added = statements - *bare.get_or_insert(statements);
        let database = DB::NAME;
        println!(
            "{}",
            json!({"database": database, "case": case, "calls_per_s": calls_per_s, "statements_added": added})
        );
    }
    Ok(())
}

static COUNTING: AtomicBool = AtomicBool::new(false);
static COUNTED: AtomicU32 = AtomicU32::new(0);

/// Counts the statements that sqlx logs.
struct Statements;

impl Subscriber for Statements {
    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        Interest::sometimes()
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        COUNTING.load(Relaxed) && metadata.target() == "sqlx::query"
    }

    fn event(&self, _: &Event<'_>) {
        COUNTED.fetch_add(1, Relaxed);
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}
