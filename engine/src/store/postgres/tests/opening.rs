//! Creating a store, and being refused one.

use futures_util::future::join_all;

use super::*;

fn assert_unusable(opened: Result<Arc<dyn Store>, StoreError>, expected: &str) {
    match opened.err() {
        Some(StoreError::Unusable { problem, .. }) if problem.contains(expected) => {}
        other => panic!("{other:?} does not say {expected:?}"),
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn workers_that_start_together_share_one_store() {
    let schema = Schema::new();
    let stores = join_all((0..8).map(|_| schema.open())).await;
    for (version, store) in (0..).zip(&stores) {
        write(&**store, [batch("a", version, 1)]).await;
    }
    assert_eq!(schema.ask("SELECT count(*) FROM sagafold_format").await, "1");
    assert_eq!(Schema::new().open().await.head().await.unwrap(), Cursor::START);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn newer_format_is_refused() {
    let schema = Schema::new();
    schema.open().await;
    schema.run("UPDATE sagafold_format SET version = 2").await;
    assert_unusable(schema.try_open("").await, "has format 2");
    assert_unusable(schema.location("").open_read_only().await, "has format 2");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn reader_creates_and_changes_nothing() {
    let schema = Schema::new();
    assert_unusable(schema.location("").open_read_only().await, "there is no store");
    assert_eq!(schema.ask("SELECT current_schema() IS NULL").await, "true");

    let written = write(&*schema.open().await, [batch("a", 0, 1)]).await;
    let reader = schema.location("").open_read_only().await.unwrap();
    assert_eq!(log_after(&*reader, Cursor::START).await, written);
    assert!(matches!(reader.append(&batch("a", 1, 1)).await, Err(StoreError::ReadOnly)));
    assert!(matches!(reader.roster().unwrap().withdraw("w").await, Err(StoreError::ReadOnly)));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn owning_a_schema_is_enough() {
    let schema = Schema::new();
    let name = &schema.name;
    schema.run(&format!("CREATE USER {name} PASSWORD 'p'")).await;
    let login = format!("&user={name}&password=p");
    assert_unusable(schema.try_open(&login).await, "permission denied");
    schema.run(&format!("CREATE SCHEMA AUTHORIZATION {name}")).await;
    write(&*schema.try_open(&login).await.unwrap(), [batch("a", 0, 1)]).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn someone_elses_tables_are_left_alone() {
    let schema = Schema::new();
    schema.run(&format!("CREATE SCHEMA {}; CREATE TABLE events ()", schema.name)).await;
    assert_unusable(schema.try_open("").await, "already exists");
    assert_eq!(schema.ask("SELECT to_regclass('appends') IS NULL").await, "true");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn wrong_password_is_refused_and_not_shown() {
    let error = Schema::new().try_open("&password=secret").await.err().unwrap();
    let shown = format!("{error} {error:?}");
    assert!(shown.contains("authentication failed") && !shown.contains("secret"), "{shown}");
    assert!(!error.is_transient());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn tls_checks_the_certificate() {
    let schema = Schema::new();
    let ca = std::env::var("SAGAFOLD_TEST_POSTGRES_CA").unwrap();
    let store = schema.try_open(&format!("&sslrootcert={ca}")).await.unwrap();
    schema
        .on_append("a", "ASSERT (SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid())")
        .await;
    write(&*store, [batch("a", 0, 1)]).await;

    assert_unusable(schema.try_open("&sslmode=verify-full").await, "certificate");
    assert_unusable(schema.try_open("&sslrootcert=missing.crt").await, "cannot read");
    let not_the_ca = ca.replace("ca.crt", "server.crt");
    for mode in ["", "&sslmode=require"] {
        let settings = format!("&sslrootcert={not_the_ca}{mode}");
        assert_unusable(schema.try_open(&settings).await, "certificate");
    }
}
