//! Cases for the listing of open streams.

use std::collections::BTreeMap;

use futures_util::future::join_all;

use super::*;
use crate::store::{
    Listing::{Closed, Open, Queued},
    StoreError,
};

fn listed(stream: &str, version: u64, listing: Listing) -> Append {
    Append { listing, ..batch(stream, version, 2) }
}

/// Checks the names, lengths and queue versions, and the order of those in the queue.
async fn assert_lists(store: &dyn Store, expected: &[(&str, u64, Option<u64>)]) {
    let open = store.open_streams().await.unwrap().streams;
    let mut found: Vec<_> = open.iter().map(|s| (&*s.name, s.length, s.queued_at)).collect();
    // Those outside the queue go first, by name. The sort is stable, so the rest keep their order.
    found.sort_by_key(|&(name, _, queued)| (queued.is_some(), queued.is_none().then_some(name)));
    assert_eq!(found, expected);
}

/// A stream is listed unless its last append closed it.
pub async fn listing_follows_the_last_append(store: Arc<dyn Store>) {
    write(&*store, [listed("a", 0, Open), listed("b", 0, Open), listed("c", 0, Closed)]).await;
    assert_lists(&*store, &[("a", 2, None), ("b", 2, None)]).await;
    write(&*store, [listed("a", 2, Closed), listed("b", 2, Open)]).await;
    assert_lists(&*store, &[("b", 4, None)]).await;
}

/// `Queued` goes to the back, `Open` keeps the place, and `Closed` gives it up.
pub async fn queue_keeps_its_order(store: Arc<dyn Store>) {
    write(&*store, [listed("a", 0, Open), listed("c", 0, Queued), listed("b", 0, Queued)]).await;
    write(&*store, [listed("a", 2, Queued), listed("c", 2, Open)]).await;
    assert_lists(&*store, &[("c", 4, Some(0)), ("b", 2, Some(0)), ("a", 4, Some(2))]).await;
    write(&*store, [listed("c", 4, Queued), listed("b", 2, Closed), listed("b", 4, Open)]).await;
    assert_lists(&*store, &[("b", 6, None), ("a", 4, Some(2)), ("c", 6, Some(4))]).await;
}

/// A closed stream keeps its events and its version, and can be opened again.
pub async fn closed_stream_can_be_appended_to(store: Arc<dyn Store>) {
    let mut written = write(&*store, [listed("a", 0, Closed), listed("a", 2, Closed)]).await;
    let again = store.append(&listed("a", 0, Open)).await;
    assert!(matches!(again, Err(StoreError::Conflict { length: 4, .. })), "{again:?}");
    assert_lists(&*store, &[]).await;
    written.extend(write(&*store, [listed("a", 4, Open)]).await);
    assert_lists(&*store, &[("a", 6, None)]).await;
    assert_holds(&*store, &written).await;
}

/// A listing taken among writers is exactly what the log up to its cursor implies.
pub async fn listing_is_a_snapshot_at_its_cursor(store: Arc<dyn Store>) {
    let listings = [Open, Queued, Open, Closed];
    let writers = (0..6).map(|writer| {
        let store = store.clone();
        tokio::spawn(async move {
            let mut snapshots = Vec::new();
            for n in 0..16 {
                let append =
                    listed(&format!("s{writer}-{}", n / 4), n % 4 * 2, listings[n as usize % 4]);
                store.append(&append).await.unwrap();
                if n % 6 == writer {
                    snapshots.push((append.events[1].id, store.open_streams().await.unwrap()));
                }
            }
            snapshots
        })
    });
    let snapshots: Vec<_> = join_all(writers).await.into_iter().flat_map(Result::unwrap).collect();

    let log = log_after(&*store, Cursor::START).await;
    for (acknowledged, snapshot) in snapshots {
        let before = &log[..log.len() - log_after(&*store, snapshot.cursor).await.len()];
        assert!(before.iter().any(|record| record.id == acknowledged), "the listing is stale");
        let mut lengths: BTreeMap<_, _> =
            before.iter().map(|r| (&r.stream, r.version + 1)).collect();
        lengths.retain(|_, length| *length < 8);
        assert_eq!(lengths, snapshot.streams.iter().map(|s| (&s.name, s.length)).collect());

        let queued = before.iter().filter(|r| r.version == 2 && lengths.contains_key(&r.stream));
        let queue = snapshot.streams.iter().filter(|s| s.queued_at == Some(2));
        assert!(queue.map(|s| &s.name).eq(queued.map(|r| &r.stream)), "the queue is out of order");
    }
}
