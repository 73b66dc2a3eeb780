//! `list` and `projections`, with an application that runs or has stopped.

use std::fs;
use std::ops::Range;
use std::time::Duration;

use sagafold::history::append_event;
use sagafold::{Engine, Plan, Saga, Start, StepError};
use sagafold_projections::{Projection, Views, sagas};

use crate::shell::*;

fn pay() -> Saga<(), u64, ()> {
    let mut s = Plan::<(), u64>::new("pay");
    let charge = async |_, n| if n % 5 == 0 { Err(StepError::reject("declined")) } else { Ok(()) };
    s.step("charge", s.input(), charge).pivot();
    s.finish(()).unwrap()
}

async fn application(shell: &Shell, payments: Range<u64>) -> Engine {
    let engine = Engine::builder(()).saga(&pay()).open(&shell.path("data")).await.unwrap();
    run(&engine, payments).await;
    engine
}

async fn run(engine: &Engine, payments: Range<u64>) {
    for n in payments {
        let start = Start::id(format!("p{n}")).by(&format!("m{}", n % 2)).key("order", n);
        engine.start(&pay(), start, n).await.unwrap().ended().await.unwrap();
    }
}

fn ids(shell: &Shell, store: &str, filters: &[&str]) -> String {
    let sagas = shell.run(store, &[&["list", "--json"], filters].concat()).json();
    sagas.iter().map(|saga| saga["id"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[tokio::test(flavor = "multi_thread")]
async fn list_is_current_and_the_same_from_the_cache_and_from_an_export() {
    let shell = Shell::new();
    let engine = application(&shell, 1..4).await;
    assert_eq!(ids(&shell, "data", &[]), "p3 p2 p1");
    let earlier = chrono::Utc::now().to_rfc3339();
    run(&engine, 4..11).await;
    shell.save("log.jsonl", shell.run("data", &["export"]).ok());

    for store in ["data", "log.jsonl"] {
        for (filters, listed) in [
            (&["--status", "compensated,open"][..], "p10 p5"),
            (&["--status", "compensated", "--by", "m1", "--saga", "pay"], "p5"),
            (&["--key", "order=7"], "p7"),
            (&["--key", "7"], "p7"),
            (&["--saga", "other"], ""),
            (&["--until", &earlier], "p3 p2 p1"),
            (&["--as-of", &earlier], "p3 p2 p1"),
        ] {
            assert_eq!(ids(&shell, store, filters), listed, "{store} {filters:?}");
        }
        let page = shell.run(store, &["list", "--limit", "1"]).fails(0, "--all lists the rest");
        assert_tells(&page, &["ID", "p10", "compensated", "order=10, by m0, charge: rejected"]);
    }
    assert!(shell.path("data/cache/sagas").exists() && !shell.path("home").exists());
    shell.run("nowhere", &["list"]).fails(1, "no store");
    assert!(!shell.path("nowhere").exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn list_answers_from_the_log_when_it_cannot_have_the_cache() {
    let shell = Shell::new();
    let engine = application(&shell, 1..3).await;
    let (data, cache) = (shell.path("data"), shell.path("data/cache"));
    let writable = data.metadata().unwrap().permissions();
    let mut read_only = writable.clone();
    read_only.set_readonly(true);
    fs::set_permissions(&data, read_only).unwrap();
    assert_eq!(ids(&shell, "data", &[]), "p2 p1");
    assert!(!cache.exists());
    fs::set_permissions(&data, writable).unwrap();

    let other_command = Views::builder().built_ins().directory(cache).open(engine.store()).await;
    assert_eq!(ids(&shell, "data", &[]), "p2 p1");
    other_command.unwrap().close().await;

    append_event(&**engine.store(), "saga-odd", 0, "Novel", &[0]).await.unwrap();
    run(&engine, 3..4).await;
    assert_tells(&shell.run("data", &["list"]).fails(1, "saga-odd"), &["p3", "p2", "p1"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn projections_are_listed_checked_and_rebuilt() {
    let shell = Shell::new();
    let engine = application(&shell, 1..4).await;
    let impostor = Projection::new(sagas::NAME, sagas::projection().version(), |_, _| Ok(()));
    let broken = Projection::new("books", 3, |_, _| Err("no such account")?);
    let views = Views::builder().view(impostor).view(broken).open(engine.store()).await.unwrap();
    views.get(sagas::NAME).unwrap().caught_up().await.unwrap();
    views.get("books").unwrap().caught_up().await.unwrap_err();
    let projections =
        |arguments: &[&str]| shell.run("data", &[&["projections"], arguments].concat());
    assert_tells(&projections(&["check", "sagas"]).ok(), &["the cache's", "is right"]);
    views.close().await;
    engine.shutdown(Duration::from_secs(10)).await.unwrap();

    let told =
        ["books", "3", "paused at", "saga-p1", "no such account", "sagas", "steps", "not built"];
    assert_tells(&projections(&["list"]).ok(), &told);
    projections(&["check", "sagas"]).fails(1, "the application's view \"sagas\" is wrong");
    assert_tells(&projections(&["rebuild", "sagas"]).ok(), &["Rebuilt the application's"]);
    assert_eq!(projections(&["check", "sagas", "--json"]).json()[0]["different"], 0);
    assert_tells(&projections(&["rebuild", "books"]).ok(), &["Asked for a rebuild"]);
    projections(&["check", "books"]).fails(1, "only the application");
    projections(&["rebuild", "boks"]).fails(2, "no view");
}
