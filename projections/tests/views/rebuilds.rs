//! Catching up, new generations, and checks.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use sagafold_projections::{Projection, ViewError, ViewStatus, Views};
use tempfile::tempdir;

use crate::rig::*;

/// A ledger that stops at a payment until the sender is dropped.
fn stalling(version: u32, payment: u64) -> (Projection, mpsc::Sender<()>) {
    let (gate, opened) = mpsc::channel();
    let opened = Mutex::new(opened);
    let projection = ledger_with(version, move |fact, _| {
        _ = holds(fact, payment).then(|| opened.lock().unwrap().recv());
        Ok(())
    });
    (projection, gate)
}

#[tokio::test(flavor = "multi_thread")]
async fn new_projection_catches_up() {
    let (engine, dir) = (in_memory().await, tempdir().unwrap());
    run(&engine, 0..1500).await;
    let (projection, gate) = stalling(1, 1400);
    let (views, view) = open(&engine, dir.path(), projection).await;
    until(async || view.status().await.building.is_some_and(|it| it.fraction > 0.0)).await;
    assert!(matches!(held_now(&view).await, Err(ViewError::CatchingUp { .. })));
    // The engine does not wait for a view.
    run(&engine, 1500..1600).await;
    drop(gate);
    assert_eq!(held(&view).await, expected(0..1600));
    views.close().await;
    assert!(matches!(held_now(&view).await, Err(ViewError::Closed)));

    run(&engine, 1600..1601).await;
    let calls = Arc::new(AtomicU64::new(0));
    let counted = Arc::clone(&calls);
    let counting = ledger_with(1, move |_, _| Ok(_ = counted.fetch_add(1, Relaxed)));
    assert_eq!(held(&open(&engine, dir.path(), counting).await.1).await, expected(0..1601));
    assert_eq!(calls.load(Relaxed), engine.state("p1600").await.unwrap().length());
}

#[tokio::test]
async fn caller_can_wait_for_its_own_write() {
    let (engine, dir) = (in_memory().await, tempdir().unwrap());
    let (_, view) = open(&engine, dir.path(), ledger()).await;
    for n in 0..30 {
        run(&engine, n..n + 1).await;
        assert_eq!(held(&view).await, expected(0..=n));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn new_version_replaces_the_old_only_when_it_is_ready() {
    let (engine, dir) = (in_memory().await, tempdir().unwrap());
    run(&engine, 0..50).await;
    let (views, view) = open(&engine, dir.path(), ledger()).await;
    view.caught_up().await.unwrap();
    views.close().await;

    let broken = ledger_with(2, |_, _| Err("a bad deploy")?);
    let (views, view) = open(&engine, dir.path(), broken).await;
    assert!(matches!(view.caught_up().await, Err(ViewError::Paused { .. })));
    views.close().await;
    let (views, view) = open(&engine, dir.path(), ledger()).await;
    assert_eq!(held_now(&view).await.unwrap(), expected(0..50));
    views.close().await;

    let without_7 = ledger_with(3, |fact, rows| {
        if holds(fact, 7) {
            rows.remove(HELD, &7);
            *rows.entry(TOTAL, &())? -= 7;
        }
        Ok(())
    });
    let (_, view) = open(&engine, dir.path(), without_7).await;
    assert_eq!(held(&view).await, expected((0..50).filter(|&n| n != 7)));
    until(async || generations(dir.path()) == ["2"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn readers_are_served_throughout_rebuilds() {
    let (engine, dir) = (in_memory().await, tempdir().unwrap());
    let (_, view) = open(&engine, dir.path(), ledger()).await;
    view.caught_up().await.unwrap();
    let rebuilt = view.clone();
    let work = tokio::spawn(async move {
        for round in 0..5 {
            let (_, done) =
                tokio::join!(run(&engine, round * 200..round * 200 + 200), rebuilt.rebuild());
            done.unwrap();
        }
    });
    let mut newest = 0;
    while !work.is_finished() {
        let settled = held_now(&view).await.unwrap().into_keys().filter(|n| n % 10 != 9).count();
        assert!(settled >= std::mem::replace(&mut newest, settled), "the view went back");
    }
    work.await.unwrap();
    assert_eq!(held(&view).await, expected(0..1000));
    assert_eq!(generations(dir.path()), ["6"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn check_finds_a_handler_that_changed_without_a_new_version() {
    let (engine, dir) = (in_memory().await, tempdir().unwrap());
    run(&engine, 0..400).await;
    let (views, view) = open(&engine, dir.path(), ledger()).await;
    let (found, ()) = tokio::join!(view.check(|_| ()), run(&engine, 400..800));
    assert_eq!(found.unwrap().differences, []);
    view.caught_up().await.unwrap();
    views.close().await;

    let changed =
        ledger_with(1, |fact, rows| Ok(_ = holds(fact, 7).then(|| rows.put(HELD, &7, 70))));
    let (_, view) = open(&engine, dir.path(), changed).await;
    let found = tokio::spawn(async move { view.check(|_| ()).await }).await.unwrap().unwrap();
    assert_eq!((found.rows, found.different), (721, 1));
    let difference = serde_json::to_string(&found.differences).unwrap();
    assert_eq!(difference, r#"[{"table":"held","live":7,"rebuilt":70}]"#);
    assert_eq!(generations(dir.path()), ["1"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn another_process_can_see_a_view_and_ask_for_a_rebuild_but_not_open_it() {
    let dir = tempdir().unwrap();
    let (engine, home) = (on_disk(dir.path()).await, dir.path().join("views"));
    let open = || Views::builder().view(ledger()).wait_for_predecessor(Duration::ZERO);
    let views = open().open(engine.store()).await.unwrap();
    assert!(matches!(open().open(engine.store()).await, Err(ViewError::InUse { .. })));
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&home.metadata().unwrap()) & 0o777, 0o700);

    let posted = async || ViewStatus::read_all(&home, &**engine.store()).await.unwrap();
    until(async || posted().await.first().is_some_and(|it| it.live.is_some())).await;
    posted().await[0].request_rebuild(&home).unwrap();
    until(async || generations(&home) == ["2"]).await;
    views.close().await;
}

#[tokio::test]
async fn unfit_names_are_refused() {
    let engine = in_memory().await;
    for name in ["", "../up", "Sagas", "sagas", &"x".repeat(200)] {
        let views = Views::builder().built_ins().view(Projection::new(name, 1, |_, _| Ok(())));
        assert!(matches!(views.open(engine.store()).await, Err(ViewError::Invalid(_))), "{name}");
    }
}
