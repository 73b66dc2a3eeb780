//! Cases for reading and following the global log.

use std::collections::HashMap;

use futures_util::future::join_all;

use super::*;

/// Appends made one after another appear in that order, whatever their streams.
pub async fn log_is_in_commit_order(store: Arc<dyn Store>) {
    let appends = (0..30).map(|n| batch(["z", "a", "m"][n % 3], n as u64 / 3 * 2, 2));
    let written = write(&*store, appends).await;
    assert_holds(&*store, &written).await;
}

/// So do appends made in one call, even where some are to the same stream.
pub async fn appends_made_at_once_keep_their_order(store: Arc<dyn Store>) {
    let order = [("z", 0), ("a", 0), ("z", 2), ("z", 4), ("m", 0), ("a", 2), ("b", 0)];
    let appends = order.map(|(stream, version)| batch(stream, version, 2));
    store.append_all(&appends).await.expect("the appends succeed");
    let refused = store.append_all(&[batch("z", 7, 1)]).await;
    assert!(matches!(refused, Err(crate::store::StoreError::Conflict { .. })), "{refused:?}");
    assert_holds(&*store, &appends.iter().flat_map(Append::records).collect::<Vec<_>>()).await;
}

/// The head is past what was acknowledged, and a read from it gives exactly what came later.
pub async fn log_resumes_from_any_cursor(store: Arc<dyn Store>) {
    let (mut heads, mut written) = (Vec::new(), Vec::new());
    for n in 0..5 {
        heads.push((store.head().await.unwrap(), written.len()));
        written.extend(write(&*store, [batch("a", n * 2, 2)]).await);
    }
    heads.push((store.head().await.unwrap(), written.len()));
    assert!(heads.is_sorted_by(|earlier, later| earlier.0 < later.0), "{heads:?}");
    for (head, before) in heads {
        assert_eq!(log_after(&*store, head).await, written[before..]);
    }
}

/// A follower at the end of the log is woken by an append, and one behind it does not wait.
pub async fn waiting_follower_wakes(store: Arc<dyn Store>) {
    for version in 0..5 {
        let head = store.head().await.unwrap();
        let follower = tokio::spawn(collect(store.clone(), head, 1));
        tokio::task::yield_now().await;
        let written = write(&*store, [batch("a", version, 1)]).await;
        assert_eq!(follower.await.unwrap(), written);
        store.wait_for_log(head).await.unwrap();
    }
}

/// Followers that race many writers see every event once, in the order that a later read gives.
pub async fn followers_skip_nothing_under_concurrent_writers(store: Arc<dyn Store>) {
    let (writers, appends) = (8, 40);
    let total = (writers * appends * 2) as usize;
    let followers = [(); 2].map(|()| tokio::spawn(collect(store.clone(), Cursor::START, total)));
    let writing = (0..writers).map(|writer| {
        let store = store.clone();
        let appends = (0..appends).map(move |n| batch(&format!("s{writer}"), n * 2, 2));
        tokio::spawn(async move { write(&*store, appends).await })
    });
    let written: Vec<_> = join_all(writing).await.into_iter().map(Result::unwrap).collect();

    let log = log_after(&*store, Cursor::START).await;
    let mut streams = HashMap::<_, Vec<_>>::new();
    for record in &log {
        streams.entry(record.stream.clone()).or_default().push(record.clone());
    }
    assert!(written.iter().all(|records| streams[&records[0].stream] == *records));
    for follower in followers {
        assert!(follower.await.unwrap() == log, "a follower saw another log");
    }
}

async fn collect(store: Arc<dyn Store>, mut cursor: Cursor, count: usize) -> Vec<Record> {
    let mut records = Vec::new();
    while records.len() < count {
        records.extend(follow(&*store, &mut cursor).await);
    }
    records
}
