//! Tests on a real server, which `tests/servers.sh start` provides.

mod faults;
mod opening;
mod relay;

use std::sync::Arc;

use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};
use ulid::Ulid;

use crate::store::{
    Cursor, Location, Store, StoreError,
    contract::{batch, log_after, write},
};

/// A schema that no other test uses.
struct Schema {
    server: String,
    name: String,
}

impl Schema {
    fn new() -> Self {
        let server = std::env::var("SAGAFOLD_TEST_POSTGRES");
        Self::on(server.expect("run: eval \"$(tests/servers.sh start postgres)\""))
    }

    fn on(server: String) -> Self {
        Self { server, name: format!("test_{}", Ulid::new()).to_lowercase() }
    }

    /// The store's location, with more `settings` in the form `&name=value`.
    fn location(&self, settings: &str) -> Location {
        format!("{}?schema={}{settings}", self.server, self.name).into()
    }

    async fn try_open(&self, settings: &str) -> Result<Arc<dyn Store>, StoreError> {
        self.location(settings).open(Default::default()).await
    }

    async fn open(&self) -> Arc<dyn Store> {
        self.try_open("").await.unwrap()
    }

    /// Runs SQL in a new session that sees the schema, and returns the session.
    async fn run(&self, sql: &str) -> PgConnection {
        let mut session = PgConnection::connect(&self.server).await.unwrap();
        session.execute(AssertSqlSafe(format!("SET search_path = {}", self.name))).await.unwrap();
        session.execute(AssertSqlSafe(sql)).await.unwrap();
        session
    }

    /// The answer to a query for one value, as text.
    async fn ask(&self, sql: &str) -> String {
        let query = sqlx::query_scalar(AssertSqlSafe(format!("SELECT ({sql})::text")));
        query.fetch_one(&mut self.run("").await).await.unwrap()
    }

    /// Runs a PL/pgSQL statement in the midst of each append to a stream.
    async fn on_append(&self, stream: &str, statement: &str) {
        self.run(&format!(
            "CREATE FUNCTION hook() RETURNS trigger LANGUAGE plpgsql
             AS $$ BEGIN {statement}; RETURN NULL; END $$;
             CREATE TRIGGER hook AFTER INSERT ON appends
             FOR EACH ROW WHEN (NEW.stream = '{stream}') EXECUTE FUNCTION hook()"
        ))
        .await;
    }
}

async fn empty_store() -> (Arc<dyn Store>, ()) {
    (Schema::new().open().await, ())
}

crate::store_contract!(shared: #[ignore = "needs PostgreSQL"] empty_store);

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn appends_share_a_commit_and_conflict_alone() {
    let schema = Schema::new();
    let store = schema.open().await;
    // Every tenth is ahead of its stream.
    let appends: Vec<_> =
        (0..100).map(|n| batch(&format!("s{n}"), u64::from(n % 10 == 0), 2)).collect();
    let outcomes = futures_util::future::join_all(appends.iter().map(|a| store.append(a))).await;
    for (append, outcome) in appends.iter().zip(outcomes) {
        match append.version {
            0 => outcome.unwrap(),
            _ => assert!(matches!(outcome, Err(StoreError::Conflict { length: 0, .. }))),
        }
    }
    assert_eq!(log_after(&*store, Cursor::START).await.len(), 180);
    assert_eq!(schema.ask("SELECT count(DISTINCT xmin::text) FROM appends").await, "1");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn data_that_is_not_text_fails_only_its_own_append() {
    let store = Schema::new().open().await;
    for (n, data) in [&b"{\0}"[..], b"{\x1e}", b"{\xff}"].into_iter().enumerate() {
        let (good, mut bad) = (batch("good", n as u64, 1), batch("bad", 0, 1));
        bad.events[0].data = data.into();
        let outcomes = tokio::join!(store.append(&good), store.append(&bad));
        assert!(matches!(outcomes, (Ok(()), Err(StoreError::BadAppend { .. }))), "{outcomes:?}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn events_are_readable_in_sql() {
    let schema = Schema::new();
    let mut append = batch("saga-é", 0, 2);
    append.events[1].data = r#"{"price": 1.10}"#.into();
    append.events[1].time = "2027-01-02T03:04:05.000006Z".parse().unwrap();
    schema.open().await.append(&append).await.unwrap();
    let sql = "SELECT concat_ws('|', id, time, type, data) FROM events
               WHERE stream = 'saga-é' AND version = 1 AND data->>'price' = '1.10'";
    let id = append.events[1].id;
    let expected = format!(r#"{id}|2027-01-02 03:04:05.000006+00|Noted|{{"price": 1.10}}"#);
    assert_eq!(schema.ask(sql).await, expected);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn commit_is_synchronous_whatever_the_defaults() {
    let schema = Schema::new();
    let lax = "&options=-c synchronous_commit=off -c default_transaction_isolation=serializable";
    let store = schema.try_open(lax).await.unwrap();
    let check = "ASSERT current_setting('synchronous_commit') = 'on'
                 AND current_setting('transaction_isolation') = 'read committed'";
    schema.on_append("a", check).await;
    write(&*store, [batch("a", 0, 1)]).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn another_workers_commit_is_heard_without_polling() {
    let schema = Schema::new();
    let (follower, writer) = (schema.open().await, schema.open().await);
    write(&*writer, [batch("a", 0, 1)]).await;
    let listening = format!(
        "SELECT count(*) FROM pg_stat_activity
         WHERE state = 'idle' AND query LIKE 'SELECT coalesce%{}%'",
        schema.name
    );
    while schema.ask(&listening).await == "0" {
        follower.wait_for_log(Cursor::START).await.unwrap();
    }
    write(&*writer, [batch("a", 1, 1)]).await;
    // With the clock held, only a notification can end the wait.
    tokio::time::pause();
    let mut waiting = follower.wait_for_log(Cursor(1));
    let began = std::time::Instant::now();
    while futures_util::FutureExt::now_or_never(&mut waiting).is_none() {
        assert!(began.elapsed().as_secs() < 60, "no notification came");
        tokio::task::yield_now().await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn lost_rows_are_noticed() {
    let schema = Schema::new();
    let store = schema.open().await;
    write(&*store, (0..4).map(|n| batch("a", n, 1))).await;
    let head = store.head().await.unwrap();
    schema.run("DELETE FROM appends WHERE position IN (2, 4)").await;
    let gap = store.read_log(Cursor::START).await.unwrap_err();
    assert!(gap.to_string().contains("position 2: that append is missing"), "{gap}");
    assert!(matches!(store.read_log(head).await, Err(StoreError::BadCursor)));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn nothing_scans_a_log_that_has_outgrown_its_statistics() {
    let schema = Schema::new();
    let store = schema.try_open(&format!("&application_name={}", schema.name)).await.unwrap();
    let use_every_statement = async |version| {
        write(&*store, [batch("a", version, 1)]).await;
        store.read_stream("a", 0).await.unwrap();
        store.read_log(store.head().await.unwrap()).await.unwrap();
        store.open_streams().await.unwrap();
    };
    schema.run("VACUUM ANALYZE appends, open_streams").await;
    use_every_statement(0).await;
    schema
        .run("INSERT INTO appends SELECT n, 0, 1, 'c', n, '' FROM generate_series(2, 9000) n")
        .await;
    use_every_statement(1).await;
    schema.run("ANALYZE appends, open_streams").await;
    use_every_statement(2).await;

    // A session reports its counts as it ends.
    store.close().await.unwrap();
    let sessions = "SELECT count(*) FROM pg_stat_activity WHERE application_name = current_schema";
    while schema.ask(sessions).await != "0" {}
    let rows_read = "SELECT max(seq_tup_read) + sum(idx_tup_read)
                     FROM pg_stat_user_tables JOIN pg_stat_user_indexes USING (relid)
                     WHERE relid = 'appends'::regclass";
    let rows_read: u32 = schema.ask(rows_read).await.parse().unwrap();
    assert!(rows_read < 100, "{rows_read} rows were read");
}
