//! An application that is killed. Each test runs its own binary again as that application.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use sagafold::Engine;
use sagafold_projections::{View, sagas};
use tempfile::tempdir;

use crate::rig::*;

const DIRECTORY: &str = "SAGAFOLD_TEST_VICTIM";
const MARK: &str = "kill me";

fn victims_directory() -> Option<PathBuf> {
    std::env::var_os(DIRECTORY).map(PathBuf::from)
}

/// Runs a test as the application, and kills it when it has printed so many marks.
fn kill(test: &str, dir: &Path, marks: usize) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([test, "--exact", "--nocapture"]).env(DIRECTORY, dir).stdout(Stdio::piped());
    let mut victim = command.spawn().unwrap();
    let mut lines = BufReader::new(victim.stdout.take().unwrap()).lines().map(Result::unwrap);
    let seen = lines.by_ref().filter(|line| line.ends_with(MARK)).take(marks).count();
    victim.kill().unwrap();
    victim.wait().unwrap();
    assert_eq!(seen, marks, "the application ended by itself");
}

/// Runs payments without end, and reads the ledger after each few.
async fn keep_busy(engine: &Engine, view: &View, from: u64, then: impl Fn()) {
    for first in (from..).step_by(10) {
        run(engine, first..first + 10).await;
        held(view).await;
        then();
    }
}

/// Finishes the open payments, and says how many there have been.
async fn settle(engine: &Engine) -> u64 {
    until(async || engine.open_sagas().await.unwrap().is_empty()).await;
    let (store, all) = (Arc::clone(engine.store()), sagas::Query::default());
    sagas::replay(store, &all, None, usize::MAX, |_| ()).await.unwrap().sagas.len() as u64
}

#[tokio::test(flavor = "multi_thread")]
async fn rebuild_equals_the_live_view() {
    if let Some(dir) = victims_directory() {
        let (engine, passes) = (on_disk(&dir).await, AtomicU64::new(0));
        let slow_to_rebuild = ledger_with(1, move |fact, _| {
            if passes.fetch_add(holds(fact, 0).into(), Relaxed) == 2 {
                std::thread::sleep(Duration::from_micros(100));
                while holds(fact, 400) {
                    println!("{MARK}");
                    std::thread::park();
                }
            }
            Ok(())
        });
        let (_, view) = open(&engine, &dir.join("views"), slow_to_rebuild).await;
        run(&engine, 0..800).await;
        view.caught_up().await.unwrap();
        view.start_rebuild();
        return keep_busy(&engine, &view, 800, || ()).await;
    }
    let dir = tempdir().unwrap();
    kill("kills::rebuild_equals_the_live_view", dir.path(), 1);
    let home = dir.path().join("views");
    assert_eq!(generations(&home).len(), 2);

    let engine = on_disk(dir.path()).await;
    let payments = settle(&engine).await;
    let starts_over = Arc::new(AtomicU64::new(0));
    let counted = Arc::clone(&starts_over);
    let watched =
        ledger_with(1, move |fact, _| Ok(_ = counted.fetch_add(holds(fact, 0).into(), Relaxed)));
    let (_, view) = open(&engine, &home, watched).await;
    assert_eq!(held(&view).await, expected(0..payments));
    until(async || generations(&home) == ["2"]).await;
    assert_eq!(held(&view).await, expected(0..payments));
    assert_eq!(starts_over.load(Relaxed), 0, "both generations go on from their checkpoints");
    assert_eq!(view.check(|_| ()).await.unwrap().different, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn each_event_takes_effect_once_through_kills() {
    if let Some(dir) = victims_directory() {
        let engine = on_disk(&dir).await;
        let (_, view) = open(&engine, &dir.join("views"), ledger()).await;
        let mark = || {
            // A rebuild also makes sled write, so that a kill finds it at any stage.
            _ = (fastrand::u8(..4) == 0).then(|| view.start_rebuild());
            println!("{MARK}");
        };
        return keep_busy(&engine, &view, settle(&engine).await, mark).await;
    }
    let (dir, mut random) = (tempdir().unwrap(), fastrand::Rng::with_seed(4));
    for _ in 0..10 {
        kill("kills::each_event_takes_effect_once_through_kills", dir.path(), random.usize(1..12));
    }
    let engine = on_disk(dir.path()).await;
    let payments = settle(&engine).await;
    let (_, view) = open(&engine, &dir.path().join("views"), ledger()).await;
    assert_eq!(held(&view).await, expected(0..payments));
}
