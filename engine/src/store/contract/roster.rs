//! Cases for the roster of a shared store.

use futures_util::future::join_all;

use super::*;
use crate::Name;

fn note(beat: usize) -> Bytes {
    format!(r#"{{"beat":{beat},"exact":1.10}}"#).into()
}

/// A worker is listed with its latest note until it is withdrawn, and the log shows none of it.
pub async fn roster_lists_the_latest_notes(store: Arc<dyn Store>) {
    let roster = store.roster().expect("a shared store has a roster");
    assert_eq!(roster.workers().await.unwrap(), []);
    for (beat, worker) in ["b", "a/é \"?", "b"].into_iter().enumerate() {
        roster.announce(worker, note(beat)).await.unwrap();
    }
    let first = (Name::from("a/é \"?"), note(1));
    assert_eq!(roster.workers().await.unwrap(), [first.clone(), ("b".into(), note(2))]);

    for worker in ["b", "b", "never announced"] {
        roster.withdraw(worker).await.unwrap();
    }
    assert_eq!(roster.workers().await.unwrap(), std::slice::from_ref(&first));
    roster.announce("b", note(3)).await.unwrap();
    assert_eq!(roster.workers().await.unwrap(), [first, ("b".into(), note(3))]);

    assert_holds(&*store, &[]).await;
    assert_eq!(store.open_streams().await.unwrap().streams, []);
}

/// Workers that announce at once lose no note, and a silent one stays listed however long.
pub async fn roster_keeps_every_worker(store: Arc<dyn Store>) {
    let roster = store.roster().expect("a shared store has a roster");
    roster.announce("silent", note(0)).await.unwrap();
    let busy: Vec<Name> = (0..6).map(|n| format!("w{n}").into()).collect();
    join_all(busy.iter().map(async |worker| {
        for beat in 0..=50 {
            roster.announce(worker, note(beat)).await.unwrap();
        }
    }))
    .await;
    let mut expected = vec![("silent".into(), note(0))];
    expected.extend(busy.into_iter().map(|worker| (worker, note(50))));
    assert_eq!(roster.workers().await.unwrap(), expected);
}
