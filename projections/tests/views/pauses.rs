//! Handlers that fail, and what an operator can do about it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use sagafold::history::append_event;
use sagafold::model::Note;
use sagafold_projections::{Pause, Projection, Table, View, ViewError, Views, sagas};
use tempfile::tempdir;

use crate::rig::*;

fn note() -> Note {
    Note::new("operator", "a test payment").unwrap()
}

fn failing_at(payment: u64) -> Projection {
    ledger_with(1, move |fact, _| if holds(fact, payment) { Err("no rate")? } else { Ok(()) })
}

async fn pause_of(view: &View) -> Pause {
    match view.caught_up().await {
        Err(ViewError::Paused { pause, .. }) => *pause,
        other => panic!("{other:?}"),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn poison_event_pauses_one_projection() {
    for panics in [false, true] {
        let (engine, broken) = (in_memory().await, Arc::new(AtomicBool::new(true)));
        let is_broken = Arc::clone(&broken);
        let ledger =
            ledger_with(1, move |fact, _| match holds(fact, 5) && is_broken.load(Relaxed) {
                true if panics => panic!("no rate"),
                true => Err("no rate")?,
                false => Ok(()),
            });
        let views = Views::builder().view(ledger).built_ins().open(engine.store()).await.unwrap();
        let (ledger, others) = (views.get("ledger").unwrap(), views.get(sagas::NAME).unwrap());
        ledger.caught_up().await.unwrap();
        for n in 0..8 {
            run(&engine, n..n + 1).await;
        }

        let pause = pause_of(ledger).await;
        assert_eq!((&*pause.stream, pause.version, &*pause.kind), ("saga-p5", 2, "StepCompleted"));
        assert!(pause.problem.contains("no rate"));
        assert!(matches!(ledger.read(|_| Ok(())).await, Err(ViewError::Paused { .. })));
        assert_eq!(held_now(ledger).await.unwrap(), expected(0..5));
        let live = ledger.status().await.live.unwrap();
        assert!(live.pause == Some(pause) && !live.lag.is_zero());

        run(&engine, 8..20).await;
        others.caught_up().await.unwrap();
        assert_eq!(others.read(sagas::totals).await.unwrap().values().sum::<u64>(), 20);

        ledger.retry();
        assert_eq!(pause_of(ledger).await.stream, "saga-p5");
        broken.store(false, Relaxed);
        ledger.retry();
        assert_eq!(held(ledger).await, expected(0..20));
        assert!(ledger.status().await.live.unwrap().lag.is_zero());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn skip_holds_for_rebuilds_and_for_other_workers() {
    let (engine, dirs) = (in_memory().await, [(); 3].map(|()| tempdir().unwrap()));
    run(&engine, 0..300).await;
    let (_, here) = open(&engine, dirs[0].path(), failing_at(205)).await;
    let (_, paused_too) = open(&engine, dirs[1].path(), failing_at(205)).await;
    let (_, unaffected) = open(&engine, dirs[2].path(), ledger()).await;
    assert_eq!(held(&unaffected).await, expected(0..300));
    assert_eq!(pause_of(&here).await, pause_of(&paused_too).await);

    assert!(matches!(here.skip("saga-p204", 2, &note()).await, Err(ViewError::Invalid(_))));
    here.skip("saga-p205", 2, &note()).await.unwrap();
    let without = expected((0..300).filter(|&n| n != 205));
    assert_eq!(held(&here).await, without);
    here.rebuild().await.unwrap();
    assert_eq!(held(&here).await, without);
    assert_eq!(here.status().await.live.unwrap().skipped, 1);
    for other in [paused_too, unaffected] {
        until(async || held_now(&other).await.is_ok_and(|held| held == without)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn row_that_cannot_be_stored_names_the_event_that_spoilt_it() {
    const RATE: Table<(), f64> = Table::new("rate");
    let (engine, dir) = (in_memory().await, tempdir().unwrap());
    run(&engine, 0..100).await;
    let spoiling = ledger_with(1, |fact, rows| {
        *rows.entry(RATE, &())? += if holds(fact, 42) { f64::NAN } else { 1.0 };
        Ok(())
    });
    let pause = pause_of(&open(&engine, dir.path(), spoiling).await.1).await;
    assert_eq!((&*pause.stream, pause.version), ("saga-p42", 2));
    assert!(pause.problem.contains("\"rate\"") && pause.problem.contains("NaN"), "{pause}");
}

#[tokio::test(flavor = "multi_thread")]
async fn unreadable_event_pauses_until_it_is_skipped() {
    let (engine, dir) = (in_memory().await, tempdir().unwrap());
    for version in 0..2 {
        append_event(&**engine.store(), "saga-odd", version, "Novel", &[0]).await.unwrap();
    }
    run(&engine, 0..3).await;
    let (_, view) = open(&engine, dir.path(), ledger()).await;
    assert!(pause_of(&view).await.problem.contains("\"Novel\" is unknown"));
    view.skip("saga-odd", 0, &note()).await.unwrap();
    assert_eq!(held(&view).await, expected(0..3));
}
