//! How the engine's costs grow, on the embedded log with default durability. Prints JSON lines.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
use futures_util::{StreamExt, stream};
use sagafold::{Cx, Data, Engine, Outcome, Plan, Saga, Signal, StepResult};
use sagafold_tests::usage;
use serde_json::{Value, json};

#[derive(Parser)]
struct Options {
    /// What to measure. The default is all that are timed by size, at 10,000 and 100,000.
    case: Option<Case>,
    /// Items, sagas, steps or bytes.
    sizes: Vec<u64>,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Case {
    /// One saga with this many items.
    FanOut,
    /// One saga with this many children.
    Children,
    /// This many sagas queued on one key, timed from the holder's release to the last ending.
    LockQueue,
    /// This many sagas that all sleep until the same moment, timed from then.
    Timers,
    /// This many sagas waiting for a signal: memory, and CPU over a minute with a sweep in it.
    Waiting,
    /// This many sagas in mid-call when the engine is dropped, timed until all are called again.
    Recovery,
    /// 2,000 sagas of this many steps.
    Steps,
    /// 500 four-step sagas that pass on a value of this many bytes.
    Payload,
}

const GO: Signal<()> = Signal::new("go");
const DAY: Duration = Duration::from_secs(24 * 3600);

/// The application: a count of calls.
type Calls = AtomicU64;

async fn echo<T>(cx: Cx<Calls>, value: T) -> StepResult<T> {
    cx.app.fetch_add(1, Relaxed);
    Ok(value)
}

async fn undo<T>(_: Cx<Calls>, _: T, _: Option<T>) -> StepResult<()> {
    Ok(())
}

struct Bench<I, O> {
    engine: Engine,
    saga: Saga<Calls, I, O>,
    calls: Arc<Calls>,
}

impl<I: Data + Clone, O: Data> Bench<I, O> {
    async fn open(store: &Path, saga: Saga<Calls, I, O>) -> Self {
        let calls = Arc::new(Calls::default());
        let builder = Engine::builder(Arc::clone(&calls)).saga(&saga).max_running(200_000);
        Self { engine: builder.open(store).await.unwrap(), saga, calls }
    }

    /// Starts sagas with these ids, 1,024 at a time.
    async fn start(&self, ids: std::ops::Range<u64>, input: I) {
        let start = async |id: u64| {
            self.engine.start(&self.saga, id.to_string(), input.clone()).await.unwrap();
        };
        stream::iter(ids).for_each_concurrent(1024, start).await;
    }

    async fn finish(&self, ids: std::ops::Range<u64>) {
        for id in ids {
            let run = || self.engine.run(&self.saga, &id.to_string());
            assert!(matches!(run().outcome().await.unwrap(), Outcome::Completed(_)));
            run().ended().await.unwrap();
        }
    }

    async fn called(&self, times: u64) {
        while self.calls.load(Relaxed) < times {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    /// Times `sagas` runs from the first start to the last call, then checks their outcomes.
    async fn time(&self, sagas: u64, input: I, calls: u64) -> Value {
        let began = Instant::now();
        self.start(0..sagas, input).await;
        self.called(calls).await;
        self.finish(sagas - 1..sagas).await;
        let report = seconds_since(began);
        self.finish(0..sagas).await;
        report
    }
}

fn seconds_since(began: Instant) -> Value {
    json!({ "seconds": began.elapsed().as_millis() as f64 / 1000.0 })
}

fn chain<T: Data>(name: &str, steps: u64) -> Saga<Calls, T, T> {
    let mut s = Plan::new(name);
    let names = (0..steps).map(|number| format!("step{number}"));
    let last = names.fold(s.input(), |value, name| s.step(&name, value, echo).compensate(undo));
    s.finish(last).unwrap()
}

async fn measure(case: Case, size: u64, store: &Path) -> Value {
    let mut s = Plan::<Calls, u64>::new("scale");
    let input = s.input();
    match case {
        Case::FanOut | Case::Children => {
            let items = s.compute("items", input, |n| (0..n).collect::<Vec<_>>());
            match case {
                Case::FanOut => s.for_each("item", items, echo).compensate(undo),
                _ => s.for_each_child("item", items, &chain("child", 1)).output(),
            };
            Bench::open(store, s.finish(()).unwrap()).await.time(1, size, size).await
        }
        Case::LockQueue => {
            s.lock(|_| "hot");
            s.step("work", input, echo).compensate(undo);
            s.when("holder", input, |n| n == 0, |s| _ = s.wait("hold", GO, DAY).output());
            let bench = Bench::open(store, s.finish(()).unwrap()).await;
            bench.start(0..1, 0).await;
            bench.start(1..size + 1, 1).await;
            let began = Instant::now();
            bench.engine.signal("0", GO, "go", ()).await.unwrap();
            bench.called(size + 1).await;
            let report = seconds_since(began);
            bench.finish(0..size + 1).await;
            report
        }
        Case::Timers => {
            let delay = Duration::from_secs(1) + Duration::from_micros(size * 30);
            let (due, time) = (Instant::now() + delay, chrono::Utc::now() + delay);
            s.sleep_until("sleep", (), move |()| time);
            s.step("work", input, echo).read_only();
            let bench = Bench::open(store, s.finish(()).unwrap()).await;
            bench.start(0..size, 0).await;
            assert!(Instant::now() < due, "the sagas took too long to start");
            bench.called(size).await;
            seconds_since(due)
        }
        Case::Waiting => {
            s.step("work", input, echo).compensate(undo);
            s.wait("wait", GO, DAY).output();
            let bench = Bench::open(store, s.finish(()).unwrap()).await;
            bench.start(0..size, 0).await;
            bench.called(size).await;
            tokio::time::sleep(Duration::from_secs(1)).await;
            let (before, idle) = (usage::cpu_time(), Duration::from_secs(60));
            tokio::time::sleep(idle).await;
            let busy = usage::cpu_time().zip(before).map(|(now, then)| now.saturating_sub(then));
            bench.engine.signal("0", GO, "go", ()).await.unwrap();
            bench.finish(0..1).await;
            json!({ "idle_cpu_percent": busy.map(|busy| 100.0 * busy.div_duration_f64(idle)) })
        }
        Case::Recovery => {
            let hang = async |cx, n| {
                echo(cx, n).await?;
                std::future::pending::<StepResult<u64>>().await
            };
            s.step("work", input, hang).timeout(DAY).compensate(undo);
            let saga = s.finish(()).unwrap();
            let first = Bench::open(store, saga.clone()).await;
            first.start(0..size, 0).await;
            drop(first);
            let began = Instant::now();
            Bench::open(store, saga).await.called(size).await;
            seconds_since(began)
        }
        Case::Steps => {
            Bench::open(store, chain("scale", size)).await.time(2000, 0, 2000 * size).await
        }
        Case::Payload => {
            let value = "x".repeat(size as usize);
            Bench::open(store, chain("scale", 4)).await.time(500, value, 2000).await
        }
    }
}

#[tokio::main]
async fn main() {
    let options = Options::parse();
    let all = vec![Case::FanOut, Case::Children, Case::LockQueue, Case::Timers, Case::Recovery];
    let sizes = if options.sizes.is_empty() { vec![10_000, 100_000] } else { options.sizes };
    for case in options.case.map_or(all, |case| vec![case]) {
        for &size in &sizes {
            let store = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
            let mut report = measure(case, size, store.path()).await;
            report["case"] = format!("{case:?}").into();
            report["size"] = size.into();
            report["peak_memory_mb"] = usage::peak_memory_mb().into();
            println!("{report}");
        }
    }
}
