//! The barrier's table: one marker an action, and the statements that move it along.
//!
//! ```text
//! none ─ action ─► done ─ compensation ─► undone
//!   ├─── action ─► rejected
//!   └─── compensation ─► barred
//! ```
//!
//! An action and its compensation write the same row first, so the database makes them take turns.

use std::time::Duration;

use crate::Call;
use crate::db::{Arg, Database, Sql};

pub const SCHEMA: Sql = Sql {
    postgres: include_str!("../../sql/postgres/barrier.sql"),
    sqlite: include_str!("../../sql/sqlite/barrier.sql"),
};

/// What became of an action. Results and reasons are JSON.
pub enum Marker {
    Done(String),
    Rejected(String),
    /// Its compensation has been here, whether or not there was anything to undo.
    Compensated,
}

fn parse<DB: Database>(row: &DB::Row) -> sqlx::Result<Marker> {
    let answer = DB::text(row, "answer")?.unwrap_or_else(|| "null".to_owned());
    Ok(match DB::text(row, "state")?.as_deref() {
        Some("done") => Marker::Done(answer),
        Some("rejected") => Marker::Rejected(answer),
        _ => Marker::Compensated,
    })
}

/// Writes the action's marker and returns `true`, unless it has one.
pub async fn insert<DB: Database>(
    db: &mut DB::Connection,
    call: &Call,
    rejection: Option<&str>,
) -> sqlx::Result<bool> {
    const INSERT: Sql = Sql::same(
        "INSERT INTO sagafold_barrier (key, saga_id, state, answer) VALUES ($1, $2, $3, $4)
         ON CONFLICT (key) DO NOTHING",
    );
    let state = if rejection.is_some() { "rejected" } else { "done" };
    let args =
        [call.action_key().into(), Arg::Text(call.saga_id()), state.into(), Arg::Text(rejection)];
    Ok(DB::execute(db, INSERT, &args).await? == 1)
}

pub async fn keep_result<DB: Database>(
    db: &mut DB::Connection,
    call: &Call,
    result: &str,
) -> sqlx::Result<()> {
    const KEEP: Sql = Sql::same("UPDATE sagafold_barrier SET answer = $2 WHERE key = $1");
    DB::execute(db, KEEP, &[call.action_key().into(), result.into()]).await.map(drop)
}

pub async fn read<DB: Database>(
    db: &mut DB::Connection,
    call: &Call,
) -> sqlx::Result<Option<Marker>> {
    const READ: Sql = Sql::same("SELECT state, answer FROM sagafold_barrier WHERE key = $1");
    DB::fetch(db, READ, &[call.action_key().into()]).await?.first().map(parse::<DB>).transpose()
}

/// Shuts the action out from now on, and returns its result if it is done and not yet undone.
pub async fn bar<DB: Database>(
    db: &mut DB::Connection,
    call: &Call,
) -> sqlx::Result<Option<String>> {
    const BAR: Sql = Sql::same(
        "INSERT INTO sagafold_barrier AS m (key, saga_id, state) VALUES ($1, $2, 'barred')
         ON CONFLICT (key) DO UPDATE SET state = 'undone', at = current_timestamp
             WHERE m.state = 'done'
         RETURNING CASE state WHEN 'undone' THEN coalesce(answer, 'null') END AS result",
    );
    let rows = DB::fetch(db, BAR, &[call.action_key().into(), Arg::Text(call.saga_id())]).await?;
    rows.first().map_or(Ok(None), |row| DB::text(row, "result"))
}

/// Deletes a batch of old markers, small enough not to hold up the service, and counts them.
pub async fn prune_some<DB: Database>(
    db: &mut DB::Connection,
    age: Duration,
    open_sagas: &[&str],
) -> sqlx::Result<u64> {
    // PostgreSQL tests the outer condition again on a row that a compensation has just renewed.
    const PRUNE: Sql = Sql {
        postgres: "DELETE FROM sagafold_barrier
            WHERE extract(epoch FROM now() - at) * 1000 >= $1 AND key = ANY (ARRAY(
                SELECT key FROM sagafold_barrier
                WHERE extract(epoch FROM now() - at) * 1000 >= $1
                  AND (saga_id IS NULL OR saga_id NOT IN (SELECT unnest($2::text[])))
                LIMIT 10000))",
        sqlite: "DELETE FROM sagafold_barrier WHERE rowid IN (
            SELECT rowid FROM sagafold_barrier
            WHERE (unixepoch() - unixepoch(at)) * 1000 >= $1
              AND (saga_id IS NULL OR saga_id NOT IN (SELECT value FROM json_each($2)))
            LIMIT 10000)",
    };
    DB::execute(db, PRUNE, &[age.into(), Arg::Texts(open_sagas)]).await
}
