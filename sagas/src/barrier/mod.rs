//! Makes a participant safe against repeats, early undos and late arrivals.
//!
//! The barrier writes a marker in the same transaction as your work, so that:
//!
//! - a repeated action returns the first result or rejection, and does nothing;
//! - the compensation of an action that never ran succeeds, and does nothing;
//! - an action that arrives after its compensation is rejected.
//!
//! ```
//! use sagafold::{StepError, StepResult};
//! use sagafold_sagas::{Call, barrier};
//! use sqlx::SqlitePool;
//!
//! async fn debit(db: &SqlitePool, call: &Call, account: &str, cents: i64) -> StepResult<()> {
//!     barrier::action(db, call, async |tx| {
//!         let sql = "UPDATE accounts SET cents = cents - $2 WHERE id = $1 AND cents >= $2";
//!         match sqlx::query(sql).bind(account).bind(cents).execute(tx).await?.rows_affected() {
//!             0 => Err(StepError::reject("insufficient funds")),
//!             _ => Ok(()),
//!         }
//!     })
//!     .await
//! }
//!
//! async fn refund(db: &SqlitePool, call: &Call, account: &str, cents: i64) -> StepResult<()> {
//!     barrier::compensation(db, call, async |tx, ()| {
//!         let sql = "UPDATE accounts SET cents = cents + $2 WHERE id = $1";
//!         sqlx::query(sql).bind(account).bind(cents).execute(tx).await?;
//!         Ok(())
//!     })
//!     .await
//! }
//! ```

mod marker;

use std::time::Duration;

use sagafold::{FailureKind, Op, Payload, StepError, StepResult};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::Pool;

use crate::{Call, Database, Handle, db};
use marker::Marker;

/// The reason given to an action that arrives after its compensation.
pub const TOO_LATE: &str = "already compensated";

type Connection<H> = <<H as Handle>::Db as sqlx::Database>::Connection;

/// Creates the table `sagafold_barrier`, unless it exists.
pub async fn install<DB: Database>(pool: &Pool<DB>) -> sqlx::Result<()> {
    db::install(pool, marker::SCHEMA).await
}

/// Does an action's work at most once, and gives every repeat the same answer.
///
/// Any error undoes what `work` wrote. A rejection is remembered; after any other error, the next
/// attempt runs `work` again.
///
/// This also takes work that follows a commit: an `on_commit` step, or a [message](Call::message).
/// That has to succeed in the end, so its rejections are not remembered, and an operator can mend
/// the cause and retry.
pub async fn action<H: Handle, T: Serialize + DeserializeOwned>(
    mut db: H,
    call: &Call,
    work: impl AsyncFnOnce(&mut Connection<H>) -> StepResult<T>,
) -> StepResult<T> {
    call.expect(&[Op::Action, Op::Commit])?;
    let mut tx = db.enter().await?;
    if !marker::insert::<H::Db>(&mut tx, call, None).await? {
        return first_answer::<H::Db, T>(&mut tx, call).await;
    }
    let error = match work(&mut tx).await {
        Ok(result) => {
            // A result that no repeat or compensation could read must not take effect.
            let json =
                Payload::new(&result).map_err(|why| format!("the action's result: {why}"))?;
            if json != Payload::null() {
                marker::keep_result::<H::Db>(&mut tx, call, json.as_str()).await?;
            }
            tx.commit().await?;
            return Ok(result);
        }
        Err(error) => error,
    };
    tx.rollback().await?;
    let failure = error.failure();
    if failure.kind != FailureKind::Rejected || call.op == Op::Commit {
        return Err(error);
    }
    let reason = failure.reason.as_ref().map_or("null", Payload::as_str);

    // Rolling back let go of the key, which spares every action a savepoint. If a repeat has
    // taken the key since, its answer is the first one, and ours is dropped.
    let mut tx = db.enter().await?;
    if !marker::insert::<H::Db>(&mut tx, call, Some(reason)).await? {
        return first_answer::<H::Db, T>(&mut tx, call).await;
    }
    tx.commit().await?;
    Err(error)
}

/// Undoes an action once if it was done, and shuts it out either way.
///
/// `undo` is given the action's result, even when the orchestrator never received it. Its errors
/// are not remembered, so a rejected compensation can be retried.
pub async fn compensation<H: Handle, T: DeserializeOwned>(
    mut db: H,
    call: &Call,
    undo: impl AsyncFnOnce(&mut Connection<H>, T) -> StepResult<()>,
) -> StepResult<()> {
    call.expect(&[Op::Compensate])?;
    let mut tx = db.enter().await?;
    if let Some(result) = marker::bar::<H::Db>(&mut tx, call).await? {
        undo(&mut tx, serde_json::from_str(&result)?).await?;
    }
    Ok(tx.commit().await?)
}

/// The result of the call's action, if that is done and has not been undone.
pub async fn lookup<H: Handle, T: DeserializeOwned>(
    mut db: H,
    call: &Call,
) -> StepResult<Option<T>> {
    let mut tx = db.enter().await?;
    match marker::read::<H::Db>(&mut tx, call).await? {
        Some(Marker::Done(result)) => Ok(Some(serde_json::from_str(&result)?)),
        _ => Ok(None),
    }
}

/// Deletes the markers that are older than `age` and whose sagas have ended, and counts them.
///
/// Age alone is not safe: a saga can be stuck for weeks, and without the marker its compensation
/// would undo nothing. So `open_sagas` must hold the id of every open saga that calls this
/// service. Choose an `age` longer than any call can be in flight or any message redelivered.
pub async fn prune<DB: Database>(
    pool: &Pool<DB>,
    age: Duration,
    open_sagas: &[impl AsRef<str> + Sync],
) -> sqlx::Result<u64> {
    let open_sagas: Vec<&str> = open_sagas.iter().map(AsRef::as_ref).collect();
    let mut total = 0;
    loop {
        match marker::prune_some::<DB>(&mut *pool.acquire().await?, age, &open_sagas).await? {
            0 => return Ok(total),
            pruned => total += pruned,
        }
    }
}

async fn first_answer<DB: Database, T: DeserializeOwned>(
    db: &mut DB::Connection,
    call: &Call,
) -> StepResult<T> {
    let pruned = "the marker of a call in flight was pruned; prune with a greater age";
    match marker::read::<DB>(db, call).await?.ok_or(pruned)? {
        Marker::Done(result) => Ok(serde_json::from_str(&result)?),
        Marker::Rejected(reason) => Err(StepError::reject(reason.parse::<Payload>()?)),
        Marker::Compensated => Err(StepError::reject(TOO_LATE)),
    }
}
