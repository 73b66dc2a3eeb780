//! The four-step workload: four calls in a row that do nothing, each with a compensation. Every
//! tenth saga is rejected at the last, and undoes the other three.

pub mod usage;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

static STEPS: AtomicU64 = AtomicU64::new(0);
static UNDOS: AtomicU64 = AtomicU64::new(0);

/// About 200 bytes of JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Input {
    /// Which saga of the run this is.
    pub index: u64,
    customer: String,
    amount: u64,
    note: String,
}

impl Input {
    /// The input of the saga with this index.
    pub fn new(index: u64) -> Self {
        let customer = format!("customer-{index:08}");
        Self { index, customer, amount: 4200, note: "x".repeat(130) }
    }

    fn is_declined(&self) -> bool {
        self.index % 10 == 9
    }
}

/// About 50 bytes of JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Output {
    step: u8,
    reference: String,
}

/// The action of a step, from 1 to 4.
pub fn act(step: u8, input: &Input) -> Result<Output, String> {
    STEPS.fetch_add(1, Relaxed);
    if step == 4 && input.is_declined() {
        return Err("declined".into());
    }
    Ok(Output { step, reference: format!("ref-{:021}", input.index) })
}

/// The compensation of any step.
pub fn undo(_: &Input) {
    UNDOS.fetch_add(1, Relaxed);
}

/// How many actions and compensations have been called.
pub fn calls() -> (u64, u64) {
    (STEPS.load(Relaxed), UNDOS.load(Relaxed))
}

/// Warms up for a second, then times `saga`, which says whether it completed.
pub async fn measure<Fut: Future<Output = bool> + Send>(
    callers: usize,
    time: Duration,
    saga: impl Fn(Input) -> Fut + Clone + Send + 'static,
) -> Value {
    measure_at_most(u64::MAX, callers, time, saga).await
}

/// [`measure`], which stops early once `most` sagas have run.
pub async fn measure_at_most<Fut: Future<Output = bool> + Send>(
    most: u64,
    callers: usize,
    time: Duration,
    saga: impl Fn(Input) -> Fut + Clone + Send + 'static,
) -> Value {
    let next = Arc::new(AtomicU64::new(0));
    STEPS.store(0, Relaxed);
    call(&next, most, callers.min(8), Duration::from_secs(1), saga.clone()).await;
    let began = Instant::now();
    let mut latencies = call(&next, most, callers, time, saga).await;
    let elapsed = began.elapsed();

    let sagas = next.load(Relaxed);
    assert!(STEPS.load(Relaxed) >= sagas * 4 && UNDOS.load(Relaxed) >= sagas / 10 * 3);
    latencies.sort();
    let ms = |percent: usize| {
        let latency = latencies.get(latencies.len().saturating_sub(1) * percent / 100);
        latency.map(|latency| latency.as_secs_f64() * 1e3)
    };
    json!({
        "concurrency": callers,
        "sagas_per_s": (latencies.len() as f64 / elapsed.as_secs_f64()).round(),
        "p50_ms": ms(50),
        "p99_ms": ms(99),
        "sagas": sagas,
        "peak_memory_mb": usage::peak_memory_mb(),
    })
}

/// Each caller starts a saga, awaits its outcome, checks it, and starts the next.
async fn call<Fut: Future<Output = bool> + Send>(
    next: &Arc<AtomicU64>,
    most: u64,
    callers: usize,
    time: Duration,
    saga: impl Fn(Input) -> Fut + Clone + Send + 'static,
) -> Vec<Duration> {
    let end = Instant::now() + time;
    let tasks = (0..callers).map(|_| {
        let (next, saga) = (Arc::clone(next), saga.clone());
        async move {
            let mut latencies = Vec::new();
            while let began = Instant::now()
                && began < end
                && let Ok(index) =
                    next.fetch_update(Relaxed, Relaxed, |n| (n < most).then_some(n + 1))
            {
                let input = Input::new(index);
                let declined = input.is_declined();
                assert_eq!(saga(input).await, !declined, "saga {index} has the wrong outcome");
                latencies.push(began.elapsed());
            }
            latencies
        }
    });
    tokio::task::JoinSet::from_iter(tasks).join_all().await.concat()
}
