//! The logistics example, which checks its own books: after a failure that follows each service's
//! update, and at the end.

use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::process::{Site, assert_says};

const LOGISTICS: &str = env!("CARGO_BIN_EXE_logistics");

fn server(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("set {variable}; see tests/servers.sh"))
}

/// The options for two new PostgreSQL databases and RabbitMQ.
async fn servers() -> String {
    let url = server("SAGAFOLD_TEST_POSTGRES");
    let mut postgres = PgConnection::connect(&url).await.unwrap();
    let mut options = format!("--rabbitmq {}", server("SAGAFOLD_TEST_RABBITMQ"));
    for service in ["orders", "work"] {
        let name = format!("{service}_{}", fastrand::u64(..));
        let create = AssertSqlSafe(format!("CREATE DATABASE {name}"));
        sqlx::raw_sql(create).execute(&mut postgres).await.unwrap();
        let mut url: url::Url = url.parse().unwrap();
        url.set_path(&name);
        options += &format!(" --{service}-db {url}");
    }
    options
}

async fn books_hold_under_kills(options: &str) {
    let args = format!("--customers 10 --kill-every 150 --seed 6 {options}");
    let said = Site::new().succeeds(LOGISTICS, &args).await;
    assert_says(&said, &["Work was killed", "Orders was killed", "Orchestrator was killed"]);
    assert_says(&said, &["The books hold"]);
}

#[tokio::test]
async fn failure_after_each_update_restores_both_databases() {
    let site = Site::new();
    assert_says(&site.succeeds(LOGISTICS, "--customers 5").await, &["The books hold"]);

    // The example names a saga that is to fail after a step `…!step`.
    let mut undone: Vec<_> = (site.log().await.iter())
        .filter_map(|record| Some(record.stream.split_once('!')?.1.to_owned()))
        .collect();
    undone.sort();
    undone.dedup();
    let updates = "arrive-waybills cancel-order cancel-task collect-order complete-transport \
        coupon create-order finish-task wallet";
    assert_eq!(undone.join(" "), updates);
}

#[tokio::test]
async fn books_hold_under_kills_on_sqlite_and_http() {
    books_hold_under_kills("").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL and RabbitMQ"]
async fn books_hold_under_kills_on_postgres_and_rabbitmq() {
    books_hold_under_kills(&servers().await).await;
}
