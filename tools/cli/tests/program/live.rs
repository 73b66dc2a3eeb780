//! The program beside a running application, and under `kill -9`.

use std::io::{BufRead, BufReader};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use sagafold::history::Custody;
use sagafold::store::EmbeddedLog;
use sagafold::{Engine, Error, Plan, Saga, Start, StepError};
use tokio::task::JoinSet;

use crate::shell::*;

/// Takes one of a few locks, and rolls back one time in five.
fn pay() -> Saga<(), u64, ()> {
    let mut s = Plan::<(), u64>::new("pay");
    s.lock(|n| format!("account/{}", n % 3));
    s.step("hold", s.input(), async |_, n| Ok(n)).compensate(async |_, _, _| Ok(()));
    let charge = async |_, n| if n % 5 == 0 { Err(StepError::reject("declined")) } else { Ok(()) };
    s.step("charge", s.input(), charge).pivot();
    s.finish(()).unwrap()
}

async fn application(shell: &Shell, store: &str) -> Engine {
    Engine::builder(()).saga(&pay()).open(&shell.path(store)).await.unwrap()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn audits_and_backups_are_sound_while_an_application_writes() {
    let (shell, busy) = (Shell::new(), Arc::new(AtomicBool::new(true)));
    let engine = application(&shell, "live").await;
    engine.start(&pay(), "first", 1).await.unwrap().ended().await.unwrap();
    let mut callers = JoinSet::new();
    for caller in 0..8 {
        let (engine, busy, pay) = (engine.clone(), Arc::clone(&busy), pay());
        callers.spawn(async move {
            for n in (caller..).take_while(|_| busy.load(Ordering::Relaxed)) {
                engine.start(&pay, Start::fresh(), n).await.unwrap().ended().await.unwrap();
                // Audits take longer as the log grows, so it must not grow as fast as it can.
                tokio::time::sleep(std::time::Duration::from_millis(20)).await;
            }
        });
    }

    let mut sizes = Vec::new();
    for copy in ["monday", "tuesday", "wednesday"] {
        shell.save("seal", shell.run("live", &["seal"]).ok());
        shell.run("live", &["show", "first"]).ok();
        shell.run("live", &["backup", copy]).ok();
        shell.save("log.jsonl", shell.run("live", &["export"]).ok());
        for store in [copy, "log.jsonl", "live"] {
            let summary = shell.run(store, &["verify", "--seal", "seal", "--json"]).json();
            sizes.push(summary[0]["events"].as_u64().unwrap());
        }
    }
    busy.store(false, Ordering::Relaxed);
    callers.join_all().await;
    assert!(sizes.is_sorted() && sizes[0] < sizes[8], "{sizes:?}");

    let restored = application(&shell, "monday").await;
    assert!(matches!(restored.start(&pay(), "new", 1).await, Err(Error::Held)));
    shell.run("monday", &["release"]).fails(1, "an application holds this store");
    restored.shutdown(Default::default()).await.unwrap();
    shell.run("monday", &["release"]).ok();
    let restored = application(&shell, "monday").await;
    restored.start(&pay(), "new", 1).await.unwrap().ended().await.unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn tail_follows_an_application() {
    let shell = Shell::new();
    let engine = application(&shell, "live").await;
    engine.start(&pay(), "before", 1).await.unwrap().ended().await.unwrap();
    let mut tail = shell.command("live", &["tail", "--type", "SagaCompleted"]).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(tail.stderr.take().unwrap()).read_line(&mut line).unwrap();
    engine.start(&pay(), "after", 1).await.unwrap().ended().await.unwrap();
    BufReader::new(tail.stdout.take().unwrap()).read_line(&mut line).unwrap();
    tail.kill().and_then(|()| tail.wait()).unwrap();
    assert_tells(&line, &["Following live", "  after  ", "saga completed"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_killed_import_is_refused_until_it_is_run_again() {
    let (shell, pay) = (Shell::new(), pay());
    let engine = application(&shell, "original").await;
    let mut runs = JoinSet::new();
    for n in 0..500 {
        runs.spawn(engine.start(&pay, Start::fresh(), n).await.unwrap().ended());
    }
    runs.join_all().await;
    let export = shell.run("original", &["export"]).ok();
    shell.save("log.jsonl", &export);

    // An import may finish before the kill lands, so there are as many tries as it takes.
    for copy in (0..50).map(|n| format!("copy-{n}")) {
        let custody = async || {
            Custody::of(&EmbeddedLog::open_read_only(shell.path(&copy)).await.ok()?).await.ok()
        };
        let mut import = shell.command(&copy, &["import", "log.jsonl"]).spawn().unwrap();
        while custody().await != Some(Custody::Importing) && import.try_wait().unwrap().is_none() {}
        import.kill().and_then(|()| import.wait()).unwrap();
        if custody().await == Some(Custody::Importing) {
            for command in
                [&["verify"][..], &["export"], &["show", "x"], &["backup", "b"], &["release"]]
            {
                shell.run(&copy, command).fails(1, "unfinished import");
            }
            shell.run(&copy, &["import", "log.jsonl"]).ok();
            return assert!(shell.run(&copy, &["export"]).ok() == export);
        }
    }
    panic!("no import was caught unfinished");
}
