//! Recording and restoring many rows in one step, and one row in each of many.

use std::time::Instant;

use sagafold::StepResult;
use sagafold_sagas::{Call, undo};
use serde_json::json;
use sqlx::PgPool;

use crate::{Fallible, per_second, postgres};

pub async fn run(rows: u32) -> Fallible {
    let pool = postgres().await?;
    sqlx::raw_sql("CREATE TABLE accounts (id int PRIMARY KEY, owner text, cents bigint)")
        .execute(&pool)
        .await?;
    let fill = "INSERT INTO accounts SELECT n, 'owner ' || n, 0 FROM generate_series(1, $1) n";
    sqlx::query(fill).bind(i64::from(rows)).execute(&pool).await?;
    undo::install(&pool, &["accounts"]).await?;

    for (steps, rows_each) in [(rows.min(500), 1), (1, rows / 10), (1, rows)] {
        let (recorded, restored) =
            measure(&pool, steps, rows_each).await.map_err(|e| e.to_string())?;
        let changed = "SELECT count(*) FROM accounts WHERE cents <> 0";
        assert_eq!(sqlx::query_scalar::<_, i64>(changed).fetch_one(&pool).await?, 0);
        println!(
            "{}",
            json!({"rows_a_step": rows_each, "recorded_per_s": recorded, "restored_per_s": restored})
        );
    }
    Ok(())
}

async fn measure(pool: &PgPool, steps: u32, rows_each: u32) -> StepResult<(u64, u64)> {
    let began = Instant::now();
    let key = |step| format!("{rows_each}/{step}");
    for step in 0..steps {
        undo::action(pool, &Call::action(&key(step)).in_saga(&key(step)), async |tx| {
            let add = "UPDATE accounts SET cents = cents + 1 WHERE id > $1 AND id <= $1 + $2";
            sqlx::query(add).bind(i64::from(step)).bind(i64::from(rows_each)).execute(tx).await?;
            Ok(())
        })
        .await?;
    }
    let (recorded, began) = (per_second(steps * rows_each, began), Instant::now());
    for step in 0..steps {
        undo::compensation(pool, &Call::compensation(&key(step)).in_saga(&key(step))).await?;
    }
    Ok((recorded, per_second(steps * rows_each, began)))
}
