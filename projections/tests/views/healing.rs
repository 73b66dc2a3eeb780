//! Views that are deleted, damaged, or of another log.

use std::fs;
use std::path::Path;

use sagafold::store::EmbeddedLog;
use sagafold_projections::{Projection, Table, View, ViewError};
use tempfile::tempdir;

use crate::rig::*;

/// Runs these payments on the store, and gives the ledger that the view in `views` then shows.
async fn ledger_after(store: &Path, views: &Path, payments: std::ops::Range<u64>) -> Vec<u64> {
    let engine = on_disk(store).await;
    run(&engine, payments).await;
    let (views, view) = open(&engine, views, ledger()).await;
    let held = held(&view).await;
    views.close().await;
    stop(engine).await;
    held.into_keys().collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn view_ahead_of_a_restored_log_is_rebuilt() {
    // The restored log stays shorter, grows to the very same cursor, and grows past it.
    for since in [20..20, 20..24, 20..29] {
        let [store, backup, views] = [(); 3].map(|()| tempdir().unwrap());
        ledger_after(store.path(), views.path(), 0..5).await;
        EmbeddedLog::open_read_only(&store).await.unwrap().backup(&backup, &[]).await.unwrap();
        let engine = on_disk(backup.path()).await;
        engine.operator("operator", "the disk was lost").release_store().await.unwrap();
        stop(engine).await;
        ledger_after(store.path(), views.path(), 10..14).await;

        let shown = ledger_after(backup.path(), views.path(), since.clone()).await;
        assert_eq!(shown, Vec::from_iter((0..5).chain(since)));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn view_of_another_log_of_the_same_length_is_rebuilt() {
    let dir = tempdir().unwrap();
    for payments in [0..5, 10..15] {
        let engine = in_memory().await;
        run(&engine, payments.clone()).await;
        let (views, view) = open(&engine, dir.path(), ledger()).await;
        assert_eq!(held(&view).await, expected(payments));
        views.close().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn view_deleted_while_it_runs_is_rebuilt() {
    let (engine, dir) = (in_memory().await, tempdir().unwrap());
    run(&engine, 0..20).await;
    let (_, view) = open(&engine, dir.path(), ledger()).await;
    view.rebuild().await.unwrap();
    fs::rename(dir.path().join("ledger"), dir.path().join("bin")).unwrap();
    run(&engine, 20..40).await;
    assert_eq!(held(&view).await, expected(0..40));
    assert_eq!(generations(dir.path()), ["1"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn damaged_view_is_rebuilt() {
    let engine = in_memory().await;
    run(&engine, 0..300).await;
    // Large rows spread the view over many of sled's segments.
    const FILLER: Table<u64, String> = Table::compact("filler");
    let bulky = ledger_with(1, |fact, rows| {
        let row = fact.record.version * 1000 + fact.state.id()[1..].parse::<u64>()?;
        rows.put(FILLER, &row, "x".repeat(1000));
        Ok(())
    });
    for seed in 0..16 {
        let (dir, mut random) = (tempdir().unwrap(), fastrand::Rng::with_seed(seed));
        let (views, view) = open(&engine, dir.path(), bulky.clone()).await;
        view.caught_up().await.unwrap();
        let count = async |view: &View| {
            view.read(|rows| rows.range(FILLER, ..).try_fold(0, |n, row| row.map(|_| n + 1))).await
        };
        let rows = count(&view).await.unwrap();
        views.close().await;
        if seed % 2 == 0 {
            // As after a power cut: no clean close, and no snapshot of sled's.
            for entry in dir.path().join("ledger/1").read_dir().unwrap().map(Result::unwrap) {
                let name = entry.file_name().into_string().unwrap();
                if name == "closed-at" || name.starts_with("snap.") {
                    fs::remove_file(entry.path()).unwrap();
                }
            }
        }
        let files = dir.path().join("ledger/1").read_dir().unwrap().map(|it| it.unwrap().path());
        let mut files: Vec<_> = files.filter(|path| path.is_file()).collect();
        files.sort_by_key(|path| !path.ends_with("db"));
        let file = &files[if seed % 3 > 0 { 0 } else { random.usize(..files.len()) }];
        let mut bytes = fs::read(file).unwrap();
        let used = bytes.iter().rposition(|&byte| byte != 0).unwrap();
        let at = random.usize(..used);
        match random.u8(..4) {
            0 => bytes.truncate(at),
            1 => bytes[at] ^= 1 << random.u8(..8),
            2 => bytes[at..used.min(at + 4096)].fill(0),
            _ => random.fill(&mut bytes[at..used.min(at + 4096)]),
        }
        fs::write(file, bytes).unwrap();

        let (views, view) = open(&engine, dir.path(), bulky.clone()).await;
        view.caught_up().await.unwrap();
        if let Err(error) = count(&view).await.and(held_now(&view).await) {
            assert!(matches!(error, ViewError::Damaged { .. } | ViewError::CatchingUp { .. }));
        }
        assert_eq!(held(&view).await, expected(0..300), "seed {seed}");
        assert_eq!(count(&view).await.unwrap(), rows, "seed {seed}");
        views.close().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_of_an_earlier_type_are_rebuilt() {
    const AS_TEXT: Table<(), String> = Table::new("total");
    let (engine, dir) = (in_memory().await, tempdir().unwrap());
    run(&engine, 0..3).await;
    let (views, view) = open(&engine, dir.path(), ledger()).await;
    view.caught_up().await.unwrap();
    views.close().await;

    let retyped = Projection::new("ledger", 1, |_, rows| {
        rows.put(AS_TEXT, &(), "some".into());
        Ok(())
    });
    let (_, view) = open(&engine, dir.path(), retyped).await;
    let total = async || view.read(|rows| rows.get(AS_TEXT, &())).await;
    assert!(matches!(total().await, Err(ViewError::Damaged { .. })));
    view.caught_up().await.unwrap();
    assert_eq!(total().await.unwrap().unwrap(), "some");
    // Rebuilding again would not help a reader who has the type wrong.
    assert!(matches!(view.read(|rows| rows.get(TOTAL, &())).await, Err(ViewError::Row { .. })));
}
