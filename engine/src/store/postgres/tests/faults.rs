//! Slow, failed and frozen writers, dead connections, and a server that crashes.

use std::process::Command;

use super::{relay::Relay, *};
use crate::store::{append_once, contract::follow};

impl Schema {
    /// Opens a store whose sessions `wait_until_blocked` can find.
    async fn open_as(&self, worker: &str) -> Arc<dyn Store> {
        self.try_open(&format!("&application_name={}{worker}", self.name)).await.unwrap()
    }

    async fn wait_until_blocked(&self, worker: &str) {
        let blocked = format!(
            "SELECT count(*) FROM pg_stat_activity
             WHERE application_name = '{}{worker}' AND wait_event_type = 'Lock'",
            self.name
        );
        while self.ask(&blocked).await == "0" {}
    }

    /// Opens a store through a relay, in plain text so that the relay can cut a request short.
    async fn open_relayed(&self, settings: &str) -> (Arc<dyn Store>, Relay) {
        let relay = Relay::to(&self.server).await;
        let relayed = Schema { server: relay.url.clone(), name: self.name.clone() };
        (relayed.try_open(&format!("&sslmode=disable{settings}")).await.unwrap(), relay)
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn slow_commit_is_not_skipped() {
    let schema = Schema::new();
    let (slow, quick) = (schema.open_as("slow").await, schema.open_as("quick").await);
    schema.on_append("slow", &format!("LOCK {}.workers", schema.name)).await;
    let mut gate = schema.run("BEGIN; LOCK workers").await;

    let first = tokio::spawn(async move { write(&*slow, [batch("slow", 0, 1)]).await });
    schema.wait_until_blocked("slow").await;
    let second = tokio::spawn(async move { write(&*quick, [batch("quick", 0, 1)]).await });
    schema.wait_until_blocked("quick").await;
    let follower = schema.open().await;
    let meanwhile = follower.read_log(Cursor::START).await.unwrap();
    assert_eq!(meanwhile.records, []);

    gate.execute("COMMIT").await.unwrap();
    let written = [first.await.unwrap(), second.await.unwrap()].concat();
    assert_eq!(log_after(&*follower, meanwhile.cursor).await, written);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn rolled_back_append_does_not_stall_followers() {
    let schema = Schema::new();
    let store = schema.open().await;
    schema.on_append("doomed", "RAISE disk_full").await;
    let _unrelated = schema.run("BEGIN; CREATE TABLE unrelated (); TABLE events").await;

    assert!(store.append(&batch("doomed", 0, 1)).await.unwrap_err().is_transient());
    let written = write(&*store, [batch("a", 0, 1)]).await;
    assert_eq!(store.read_log(Cursor::START).await.unwrap().records, written);
    assert_eq!(store.open_streams().await.unwrap().streams.len(), 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn worker_frozen_in_mid_append_blocks_nobody() {
    let schema = Schema::new();
    let (frozen, relay) = schema.open_relayed("&timeout=600").await;
    write(&*frozen, [batch("a", 0, 1)]).await;
    let other = schema.open().await;
    let mut cursor = other.head().await.unwrap();

    relay.freeze();
    let stuck = tokio::spawn(async move { frozen.append(&batch("a", 1, 1)).await });
    while follow(&*other, &mut cursor).await.is_empty() {}
    write(&*other, [batch("a", 2, 1)]).await;
    assert!(!stuck.is_finished());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn dead_connections_time_out_and_are_replaced() {
    let (store, relay) = Schema::new().open_relayed("&timeout=2").await;
    let mut written = write(&*store, [batch("a", 0, 1)]).await;
    relay.freeze();
    let append = batch("a", 1, 1);
    let (appended, head) = tokio::join!(append_once(&*store, &append), store.head());
    appended.and(head).unwrap();
    written.extend(append.records());
    assert_eq!(log_after(&*store, Cursor::START).await, written);
}

/// A server that no other test uses.
struct OwnServer(tempfile::TempDir);

impl OwnServer {
    /// Runs `servers.sh`, and returns the first value that it exports.
    fn script(&self, verb: &str) -> String {
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/servers.sh"));
        script.args([verb, "postgres"]).env("SAGAFOLD_SERVERS", self.0.path());
        let output = script.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).split('\'').nth(1).unwrap_or_default().into()
    }
}

impl Drop for OwnServer {
    fn drop(&mut self) {
        self.script("stop");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn server_crash_loses_and_repeats_nothing() {
    let server = OwnServer(tempfile::tempdir().unwrap());
    let store = Schema::on(server.script("start")).open().await;
    let (stop, stopped) = tokio::sync::watch::channel(false);
    let writing = tokio::spawn({
        let store = store.clone();
        async move {
            let mut written = Vec::new();
            while !*stopped.borrow() {
                let append = batch("a", written.len() as u64, 2);
                // The crash may outlast `append_once`, and then a conflict is our own doing.
                while append_once(&*store, &append).await.is_err_and(|e| e.is_transient()) {}
                written.extend(append.records());
            }
            written
        }
    });

    let (mut followed, mut cursor) = (Vec::new(), Cursor::START);
    for crash in [true, true, false] {
        let goal = store.head().await.unwrap().0 + 20;
        while cursor.0 < goal {
            followed.extend(follow(&*store, &mut cursor).await);
        }
        if crash {
            server.script("restart");
        }
    }
    stop.send_replace(true);
    let written = writing.await.unwrap();
    followed.extend(log_after(&*store, cursor).await);
    assert!(followed == written && log_after(&*store, Cursor::START).await == written);
}
