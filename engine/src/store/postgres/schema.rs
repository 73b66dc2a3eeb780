//! The tables, and the statements that use them.

use std::sync::Arc;

use futures_util::FutureExt;
use sqlx::{AssertSqlSafe, Executor, SqlSafeStr, SqlStr};

use super::connections::Connections;
use crate::store::{StoreError, server::Access};

const FORMAT: i32 = 1;

/// A page ends with the append that takes it past either of these.
const PAGE_APPENDS: usize = 1024;
const PAGE_BYTES: usize = 4 << 20;

/// Every statement, with the schema's name filled in.
pub struct Statements {
    pub append: SqlStr,
    pub read_stream: SqlStr,
    pub read_log: SqlStr,
    pub head: SqlStr,
    pub open_streams: SqlStr,
    pub announce: SqlStr,
    pub withdraw: SqlStr,
    pub workers: SqlStr,
}

impl Statements {
    pub fn new(schema: &str) -> Self {
        let sql = |text: &str| in_schema(schema, text);
        // Rows past the end of the page have null events, which shows that there is more.
        let page = |filter: &str, order: &str| {
            sql(&format!(
                r#"SELECT position, stream, version, CASE
                       WHEN count(*) OVER so_far <= {PAGE_APPENDS}
                       AND sum(octet_length(events)) OVER so_far - octet_length(events) < {PAGE_BYTES}
                       THEN events END
                   FROM "$schema".appends WHERE {filter}
                   WINDOW so_far AS (ORDER BY {order} ROWS UNBOUNDED PRECEDING)
                   ORDER BY {order} LIMIT {PAGE_APPENDS} + 1"#
            ))
        };
        // Not max(), which the planner may answer by reading the whole index.
        let head = r#"SELECT coalesce(
            (SELECT position FROM "$schema".appends ORDER BY position DESC LIMIT 1), 0) AS head"#;
        Self {
            append: sql(r#"CALL "$schema".append($1, $2, $3, $4, $5, NULL)"#),
            read_stream: page("stream = $1 AND length > $2", "length"),
            read_log: page("position > $1", "position"),
            head: sql(head),
            // One statement, and so one snapshot.
            open_streams: sql(&format!(
                r#"SELECT head, stream, queued_at,
                       (SELECT length FROM "$schema".appends
                        WHERE stream = open.stream ORDER BY length DESC LIMIT 1)
                   FROM ({head}) AS log LEFT JOIN "$schema".open_streams AS open ON true
                   ORDER BY position"#
            )),
            announce: sql(r#"INSERT INTO "$schema".workers VALUES ($1, $2)
                             ON CONFLICT (name) DO UPDATE SET note = excluded.note"#),
            withdraw: sql(r#"DELETE FROM "$schema".workers WHERE name = $1"#),
            workers: sql(r#"SELECT name, note FROM "$schema".workers"#),
        }
    }
}

/// The channel on which the `append` procedure announces the log's head.
pub fn channel(schema: &str) -> String {
    format!("sagafold:{schema}")
}

fn in_schema(schema: &str, text: &str) -> SqlStr {
    // Safe, since `Address` lets only letters, digits and underscores into a schema's name.
    AssertSqlSafe(Arc::<str>::from(text.replace("$schema", schema))).into_sql_str()
}

/// Checks the server and the store's format. A writer creates the store if there is none.
pub async fn prepare(db: &Connections, schema: &str, access: Access) -> Result<(), StoreError> {
    let place = db.place();
    check_server(db, access).await?;
    let format = match look(db, schema).await? {
        Found::Store { format } => format,
        _ if access == Access::Read => {
            return Err(place.unusable(format!("there is no store in schema {schema}")));
        }
        found => create(db, schema, found).await?,
    };
    if format != FORMAT {
        return Err(place.unusable(format!(
            "schema {schema} has format {format}, and this build knows {FORMAT}; upgrade Sagafold"
        )));
    }
    Ok(())
}

async fn check_server(db: &Connections, access: Access) -> Result<(), StoreError> {
    let sql = "SELECT current_setting('server_version_num')::integer,
                      current_setting('server_encoding'), current_setting('fsync')::boolean";
    let (version, encoding, fsync): (i32, String, bool) =
        db.repeatable(|c| sqlx::query_as(sql).fetch_one(c).boxed()).await?;
    if version < 14_00_00 {
        return Err(db.place().unusable("it needs PostgreSQL 14 or later"));
    }
    if encoding != "UTF8" {
        let problem = format!("its encoding is {encoding}; use a database with encoding UTF8");
        return Err(db.place().unusable(problem));
    }
    if !fsync && access == Access::Write {
        tracing::warn!("PostgreSQL runs with fsync off, so a power cut can lose or repeat steps");
    }
    Ok(())
}

enum Found {
    Nothing,
    Schema,
    Store { format: i32 },
}

async fn look(db: &Connections, schema: &str) -> Result<Found, StoreError> {
    let sql = "SELECT EXISTS (SELECT FROM pg_class
                              WHERE relnamespace = schema.oid AND relname = 'sagafold_format')
               FROM pg_namespace AS schema WHERE nspname = $1";
    let name = || schema.to_owned();
    let format = in_schema(schema, r#"SELECT max(version) FROM "$schema".sagafold_format"#);
    Ok(
        match db
            .repeatable(|c| sqlx::query_scalar(sql).bind(name()).fetch_optional(c).boxed())
            .await?
        {
            None => Found::Nothing,
            Some(false) => Found::Schema,
            Some(true) => Found::Store {
                format: db
                    .repeatable(|c| sqlx::query_scalar(format.clone()).fetch_one(c).boxed())
                    .await?,
            },
        },
    )
}

/// Creates the store, unless another worker does so first, and returns its format.
async fn create(db: &Connections, schema: &str, found: Found) -> Result<i32, StoreError> {
    // Even with IF NOT EXISTS, this would need a right that a schema's owner may lack.
    let new_schema = if let Found::Nothing = found { r#"CREATE SCHEMA "$schema";"# } else { "" };
    // One message is one transaction. A rival's waits for it, then fails on the first name.
    let script = in_schema(schema, &[new_schema, include_str!("schema.sql")].concat());
    match db.once(|c| c.execute(script).boxed()).await {
        Ok(_) => Ok(FORMAT),
        Err(error) => match look(db, schema).await? {
            Found::Store { format } => Ok(format),
            _ => Err(error),
        },
    }
}
