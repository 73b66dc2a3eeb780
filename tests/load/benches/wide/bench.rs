//! An engine with one saga, and a stopwatch.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use sagafold::store::MemoryStore;
use sagafold::{Engine, Plan, Signal, Status};
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use tokio::time::sleep;
use workload::usage;

use crate::floor::Work;
use crate::shapes::{Calls, DAY, Shape, Value, Wide, echo, undo};

/// What a case did, and what that took.
#[derive(Serialize, Deserialize)]
pub struct Figures {
    pub sagas: u64,
    pub calls: u64,
    pub time: Duration,
    pub floor: Duration,
    pub cpu: Duration,
    pub peak_memory_mb: u64,
}

pub struct Stopwatch(Instant, Duration);

impl Stopwatch {
    pub fn start() -> Self {
        Self(Instant::now(), usage::cpu_time().unwrap_or_default())
    }
}

#[derive(Clone)]
pub struct Bench {
    pub engine: Engine,
    saga: Wide,
    calls: Arc<Calls>,
}

impl Bench {
    pub async fn open(store: &str, saga: Wide) -> Self {
        let calls = Arc::new(Calls::default());
        // So that every saga of a case can have a call in flight.
        let builder = Engine::builder(Arc::clone(&calls)).saga(&saga).max_running(200_000);
        let engine = match store {
            "memory" => builder.open_store(Arc::new(MemoryStore::new())).await,
            store => builder.open(store).await,
        };
        Self { engine: engine.unwrap(), saga, calls }
    }

    /// Starts so many sagas, 1,024 at a time, and leaves them running.
    pub async fn start(&self, sagas: u64) {
        let start = async |_| {
            let id = format!("{:024x}", fastrand::u128(..1 << 96));
            self.engine.start(&self.saga, id, Value::default()).await.unwrap();
        };
        stream::iter(0..sagas).for_each_concurrent(1024, start).await;
    }

    pub async fn called(&self, times: u64) {
        while self.calls.load(Relaxed) < times {
            sleep(Duration::from_millis(1)).await;
        }
    }

    /// Stops the watch and the engine, and then times the floor.
    pub async fn figures(self, watch: Stopwatch, sagas: u64, work: impl Fn() -> Work) -> Figures {
        let (time, calls) = (watch.0.elapsed(), self.calls.load(Relaxed));
        let cpu = usage::cpu_time().unwrap_or_default().saturating_sub(watch.1);
        let peak_memory_mb = usage::peak_memory_mb().unwrap_or_default();
        let store = self.engine.store();
        let floor = match store.directory() {
            Some(directory) => {
                self.engine.shutdown(Duration::ZERO).await.unwrap();
                work().on_disk(directory).await
            }
            None => {
                let floor = work().on_store(&**store).await;
                self.engine.shutdown(Duration::ZERO).await.unwrap();
                floor
            }
        };
        Figures { sagas, calls, time, floor, cpu, peak_memory_mb }
    }
}

pub async fn callers(store: &str, callers: u64, shape: Shape, time: Duration) -> Figures {
    let bench = Bench::open(store, shape.saga()).await;
    let (run, next) = (fastrand::u32(..), Arc::new(AtomicU64::new(0)));
    let (watch, end) = (Stopwatch::start(), Instant::now() + time);
    let caller = |_| {
        let (Bench { engine, saga, .. }, next, input) =
            (bench.clone(), next.clone(), shape.input());
        async move {
            while Instant::now() < end {
                let (index, mut input) = (next.fetch_add(1, Relaxed), input.clone());
                input.index = index;
                let run = engine.start(&saga, shape.id(run, index), input).await.unwrap();
                let due = if shape.fails(index) { Status::Compensated } else { Status::Completed };
                assert_eq!(run.ended().await.unwrap(), due);
            }
        }
    };
    JoinSet::from_iter((0..callers).map(caller)).join_all().await;
    let sagas = next.load(Relaxed);
    let figures = bench.figures(watch, sagas, || shape.work(sagas, callers)).await;
    assert_eq!(figures.calls, (0..sagas).map(|index| shape.calls(index)).sum::<u64>());
    figures
}

pub async fn timers(store: &str, sagas: u64) -> Figures {
    let delay = Duration::from_millis(300) + Duration::from_micros(sagas * 25);
    let (due, time) = (Instant::now() + delay, chrono::Utc::now() + delay);
    let mut s = Plan::new("timers");
    s.sleep_until("sleep", (), move |()| time);
    s.step("work", (), echo).read_only();
    let bench = Bench::open(store, s.finish(()).unwrap()).await;
    bench.start(sagas).await;
    assert!(Instant::now() < due, "the sagas took too long to start");
    tokio::time::sleep_until(due.into()).await;
    let watch = Stopwatch(due, Stopwatch::start().1);
    bench.called(sagas).await;
    bench.figures(watch, sagas, || Work::in_one_commit(sagas * 60)).await
}

pub async fn idle(store: &str, sagas: u64) -> Figures {
    const MINUTE: Duration = Duration::from_secs(60);
    let mut s = Plan::new("idle");
    s.step("work", (), echo).compensate(undo);
    s.wait("wait", Signal::<()>::new("go"), DAY).output();
    let bench = Bench::open(store, s.finish(()).unwrap()).await;
    bench.start(sagas).await;
    bench.called(sagas).await;
    sleep(Duration::from_secs(1)).await;
    let watch = Stopwatch::start();
    sleep(MINUTE).await;
    bench.figures(watch, sagas, || Work { waiting: MINUTE, ..Work::in_one_commit(0) }).await
}
