//! Recovery from a real SIGKILL.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use sagafold::history::saga_stream;
use sagafold::store::{Append, Listing, NewEvent, Record, read_stream};
use sagafold::{Plan, StepResult};
use ulid::Ulid;

use crate::bench::{Bench, Figures, Stopwatch};
use crate::floor::Work;
use crate::shapes::{DAY, Value, Wide, echo, undo};

/// Four steps. The third never returns, except to the saga with index 1.
fn saga() -> Wide {
    let mut s = Plan::new("restart");
    (1..=4).fold(s.input(), |value, step| {
        let action = move |cx, value| async move {
            let value: Value = echo(cx, value).await?;
            if step == 3 && value.index != 1 {
                std::future::pending::<()>().await;
            }
            StepResult::Ok(value)
        };
        s.step(&format!("step{step}"), value, action).timeout(DAY).compensate(undo)
    });
    s.finish(()).expect("the plan keeps the rules")
}

/// Has `victim` run [`await_death`], kills it, and times its successor.
pub async fn time(store: &str, open: u64, mut victim: Command) -> Figures {
    let mut victim = victim.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let ready = BufReader::new(victim.stdout.take().unwrap()).lines().next();
    victim.kill().and_then(|()| victim.wait()).unwrap();
    assert!(ready.is_some(), "the first process ended by itself");

    let watch = Stopwatch::start();
    let bench = Bench::open(store, saga()).await;
    bench.called(open).await;
    // Each saga records that its call was cut short, and that it is made again.
    bench.figures(watch, open, || Work::in_one_commit(open * 60)).await
}

pub async fn await_death(store: &str, open: u64, finished: u64) {
    let bench = Bench::open(store, saga()).await;
    fill(&bench, finished).await;
    bench.start(open).await;
    bench.called(4 + 3 * open).await;
    println!("ready");
    // Ends, should the process that was to kill this one die first.
    _ = std::io::stdin().lines().next();
}

/// Runs one saga and stores copies of it, which is many times quicker than running them all.
async fn fill(Bench { engine, .. }: &Bench, finished: u64) {
    const AT_ONCE: u64 = 10_000;
    let mut input = Value::default();
    input.index = 1;
    engine.start(&saga(), "model", input).await.unwrap().ended().await.unwrap();
    let records = read_stream(&**engine.store(), &saga_stream("model"), 0).await.unwrap();
    let copy = |_| {
        let random = fastrand::u128(..1 << 79);
        let event = |Record { id, version, time, kind, data, .. }: Record| {
            let id = Ulid::from_parts(id.timestamp_ms(), random + u128::from(version));
            NewEvent { id, time, kind, data }
        };
        let events = records.iter().cloned().map(event).collect();
        let stream = saga_stream(&format!("{random:024x}"));
        Append { stream, version: 0, events, listing: Listing::Closed }
    };
    for _ in 0..finished / AT_ONCE {
        engine.store().append_all(&Vec::from_iter((0..AT_ONCE).map(copy))).await.unwrap();
    }
}
