//! Checkpoints and the roster stay small, and spare a recovery the whole log.

use super::*;
use crate::store::{MemoryStore, OpenStream, contract::follow};

/// Appends enough for a checkpoint to be due, in appends that pages split.
pub fn filler(stream: &str) -> impl Iterator<Item = Append> {
    (0..11).map(move |n| Append { listing: Listing::Closed, ..batch(stream, n * 1001, 1001) })
}

/// What a new worker lists, and how many entries of `$all` it reads to do so.
async fn recover(fake: &Fake) -> (Vec<OpenStream>, usize) {
    let store = Location::from(fake.url()).open_read_only().await.unwrap();
    fake.state().log_entries_served = 0;
    let streams = store.open_streams().await.unwrap().streams;
    (streams, fake.state().log_entries_served)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn recovery_starts_from_a_checkpoint() {
    let (store, fake) = empty_store().await;
    let model = MemoryStore::new();
    let mut cursor = store.open_streams().await.unwrap().cursor;
    let listings = [Listing::Open, Listing::Queued, Listing::Queued, Listing::Closed];
    let listed = |n: usize, version| Append {
        listing: listings[(n + version) % 4],
        ..batch(&format!("s{}", n * 7 % 1500), version as u64, 1)
    };
    let appends: Vec<_> = (0..1500).map(|n| listed(n, 0)).chain(filler("a")).collect();
    write(&model, appends.clone()).await;
    write(&*store, appends).await;

    // Merely following the log keeps the checkpoint fresh, even with a second reader in the way.
    let head = store.head().await.unwrap();
    let mut behind = Cursor::START;
    while cursor < head {
        follow(&*store, &mut cursor).await;
        behind = store.read_log(behind.min(head)).await.unwrap().cursor;
    }
    let later: Vec<_> = (0..40).map(|n| listed(n, 1)).collect();
    write(&model, later.clone()).await;
    write(&*store, later).await;
    store.close().await.unwrap();

    let (mut found, read) = recover(&fake).await;
    assert!(read < 8000, "recovery read {read} entries");
    let mut expected = model.open_streams().await.unwrap().streams;
    for streams in [&mut found, &mut expected] {
        streams.sort_by_key(|open| open.queued_at.is_none().then(|| open.name.clone()));
    }
    assert!(found == expected && found.len() > 1000);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn unfinished_checkpoint_is_ignored_and_old_ones_are_dropped() {
    let fake = Fake::start().await;
    let half = r#"{"position":[7,0],"part":0,"parts":2,"streams":[["ghost",1,null]]}"#;
    let half = serde_json::json!({"json": half}).to_string();
    for stream in ["a", "b"] {
        let store = open(&fake).await;
        write(&*store, filler(stream).chain([batch(&format!("open-{stream}"), 0, 1)])).await;
        store.open_streams().await.unwrap();
        store.close().await.unwrap();
        assert_eq!(fake.state().db.kept("sagafold-checkpoints"), 1);
        fake.state().db.add("sagafold-checkpoints", "OpenStreamsListed", &half);
    }
    let (streams, read) = recover(&fake).await;
    assert_eq!(Vec::from_iter(streams.iter().map(|open| &open.name)), ["open-a", "open-b"]);
    assert!(read < 10, "recovery read {read} entries");
}

#[tokio::test]
async fn new_store_skips_the_servers_earlier_history() {
    let fake = Fake::start().await;
    (0..1000).for_each(|_| fake.state().db.add("orders-1", "Placed", "{}"));
    let store = open(&fake).await;
    let written = write(&*store, [batch("a", 0, 1)]).await;
    assert_eq!(log_after(&*store, Cursor::START).await, written);
    assert_eq!(store.open_streams().await.unwrap().streams.len(), 1);
    assert!(fake.state().log_entries_served < 20);
}

#[tokio::test]
async fn heartbeats_are_truncated_and_a_late_reader_catches_up() {
    let (store, fake) = empty_store().await;
    let (roster, sleeper) = (store.roster().unwrap(), open(&fake).await);
    for worker in ["gone", "silent"] {
        roster.announce(worker, "{}".into()).await.unwrap();
    }
    assert_eq!(sleeper.roster().unwrap().workers().await.unwrap().len(), 2);
    roster.withdraw("gone").await.unwrap();
    for beat in 0..=700 {
        roster.announce("busy", format!(r#"{{"beat":{beat}}}"#).into()).await.unwrap();
    }
    assert!(fake.state().db.kept("sagafold-roster") <= 128);

    let expected = [("busy".into(), r#"{"beat":700}"#.into()), ("silent".into(), "{}".into())];
    for reader in [sleeper, open(&fake).await] {
        fake.state().requests.clear();
        assert_eq!(reader.roster().unwrap().workers().await.unwrap(), expected);
        assert_eq!(fake.state().requests.len(), 3);
    }
}
