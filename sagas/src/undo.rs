//! Compensation for steps that are plain SQL, with none to write. PostgreSQL 14 or later.
//!
//! Triggers record an image of each row before and after an [`action`] writes it. A
//! [`compensation`] puts the rows back, and [`commit`] drops the images. Until one or the other,
//! the saga claims those rows, and another saga that writes one is told "not yet".
//!
//! A writer outside any saga is not held up, and its work is never overwritten: the compensation is
//! rejected with a list of [`Conflict`]s, and the saga is stuck until an operator has chosen to
//! [`force`] or to [`keep`] each row, and retries it.
//!
//! The work is done by SQL functions, which a service in any language can call.

use std::collections::BTreeMap;

use sagafold::limits::VALUE_BYTES;
use sagafold::{Op, StepError, StepResult};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use sqlx::postgres::PgDatabaseError;
use sqlx::{PgConnection, PgPool, Postgres};

use crate::db::{self, Sql};
use crate::{Call, Handle, barrier};

// What the SQL puts around the message for a claimed row, and its SQLSTATE for conflicts.
const CLAIMED: &str = "sagafold_undo: ";
const CLAIMED_END: &str = "; try again later";
const CONFLICTS: &str = "SF002";

/// Columns, each as PostgreSQL writes its value in text. `None` is SQL's null.
pub type Image = BTreeMap<String, Option<String>>;

/// A row that cannot be put back without an operator. An image is `None` when there is no row.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Conflict {
    /// The saga that is being undone.
    pub saga_id: String,
    /// The row's table.
    pub table: String,
    /// Its primary key.
    pub key: Image,
    /// What stops the undo.
    pub problem: String,
    /// The row as the undo would leave it.
    pub before: Option<Image>,
    /// The row as the saga left it.
    pub after: Option<Image>,
    /// The row as it is.
    pub current: Option<Image>,
}

/// Creates the undo log and the [barrier], and lets sagas write to `tables`.
///
/// Names are as in SQL, such as `orders` or `billing."Line Items"`. A table is refused if it has no
/// primary key, or if its changes cascade into one that is not covered.
pub async fn install(pool: &PgPool, tables: &[&str]) -> sqlx::Result<()> {
    const SCHEMA: &str = concat!(
        include_str!("../sql/postgres/undo_rows.sql"),
        include_str!("../sql/postgres/undo_record.sql"),
        include_str!("../sql/postgres/undo_restore.sql"),
    );
    barrier::install(pool).await?;
    db::install(pool, Sql::same(SCHEMA)).await?;
    let mut tx = pool.begin_with(<Postgres as db::Dialect>::BEGIN_ALONE).await?;
    let cover = "SELECT sagafold_undo_cover(VARIADIC $1::regclass[])";
    sqlx::query(cover).bind(tables).execute(&mut *tx).await?;
    tx.commit().await
}

/// A [`barrier::action`] whose writes are recorded, so that [`compensation`] can undo them.
///
/// It fails if its transaction has written to a table that is not covered.
pub async fn action<T: Serialize + DeserializeOwned>(
    db: impl Handle<Db = Postgres>,
    call: &Call,
    work: impl AsyncFnOnce(&mut PgConnection) -> StepResult<T>,
) -> StepResult<T> {
    call.expect(&[Op::Action])?;
    let recorded = async |tx: &mut PgConnection| {
        let begin = sqlx::query("SELECT sagafold_undo_begin($1, $2)");
        begin.bind(saga_id(call)?).bind(call.action_key()).execute(&mut *tx).await?;
        let result = work(tx).await?;
        sqlx::query("SELECT sagafold_undo_end()").execute(tx).await?;
        Ok(result)
    };
    barrier::action(db, call, recorded).await.map_err(wait_if_claimed)
}

/// Puts back the rows that the call's action wrote, or is rejected with a `Vec<Conflict>`.
pub async fn compensation(db: impl Handle<Db = Postgres>, call: &Call) -> StepResult<()> {
    let apply = async |tx: &mut PgConnection, _: IgnoredAny| {
        let apply = sqlx::query("SELECT sagafold_undo_apply($1, $2)");
        let Err(error) = apply.bind(saga_id(call)?).bind(call.action_key()).execute(tx).await
        else {
            return Ok(());
        };
        let raised =
            error.as_database_error().and_then(|e| e.try_downcast_ref::<PgDatabaseError>());
        match raised.map(|raised| (raised.code(), raised.detail())) {
            Some((CONFLICTS, Some(conflicts))) => refusal(conflicts),
            _ => Err(wait_if_claimed(error.into())),
        }
    };
    barrier::compensation(db, call, apply).await
}

/// Drops the images of the call's saga, and frees its rows. Call it from an `on_commit` step.
///
/// Messages that the saga must send only if it commits belong in the same transaction.
pub async fn commit(mut db: impl Handle<Db = Postgres>, call: &Call) -> StepResult<()> {
    call.expect(&[Op::Commit])?;
    let mut tx = db.enter().await?;
    sqlx::query("SELECT sagafold_undo_commit($1)").bind(saga_id(call)?).execute(&mut *tx).await?;
    Ok(tx.commit().await?)
}

/// Lets the undo overwrite what someone else wrote to a row.
///
/// Returns `false`, and does nothing, if the row has changed again or is no longer claimed.
pub async fn force(pool: &PgPool, row: &Conflict) -> sqlx::Result<bool> {
    settle(pool, "SELECT sagafold_undo_force($1, $2::regclass, $3::jsonb, $4::jsonb)", row).await
}

/// Leaves a row as it is, and lets the undo go on with the others.
///
/// Returns `false` if the saga no longer claims the row.
pub async fn keep(pool: &PgPool, row: &Conflict) -> sqlx::Result<bool> {
    settle(pool, "SELECT sagafold_undo_keep($1, $2::regclass, $3::jsonb)", row).await
}

async fn settle(pool: &PgPool, sql: &'static str, row: &Conflict) -> sqlx::Result<bool> {
    sqlx::query_scalar(sql)
        .bind(&row.saga_id)
        .bind(&row.table)
        .bind(serde_json::json!(row.key).to_string())
        .bind(serde_json::json!(row.current).to_string())
        .fetch_one(pool)
        .await
}

fn saga_id(call: &Call) -> Result<&str, &'static str> {
    call.saga_id().ok_or("the undo log needs the call's saga; send Saga-Id, or use Call::in_saga")
}

/// Turns a wait for another saga's row into "not yet". By the time that the error has come through
/// the caller's `?`, only its text is left.
fn wait_if_claimed(error: StepError) -> StepError {
    let message = error.failure().message.split_once(CLAIMED).map(|(_, rest)| rest);
    match message.and_then(|rest| rest.split_once(CLAIMED_END)) {
        Some((which, _)) => StepError::not_yet(which),
        None => error,
    }
}

/// A rejection with as many of the conflicts as a reason can hold.
fn refusal(conflicts: &str) -> StepResult<()> {
    let mut conflicts: Vec<Conflict> = serde_json::from_str(conflicts)?;
    while serde_json::to_string(&conflicts)?.len() > VALUE_BYTES {
        let last = conflicts.pop();
        if let Some(Conflict { table, key, problem, .. }) = last.filter(|_| conflicts.is_empty()) {
            let reason = format!("row {key:?} of {table} is too large to show: {problem}");
            return Err(StepError::reject(reason));
        }
    }
    Err(StepError::reject(conflicts))
}
