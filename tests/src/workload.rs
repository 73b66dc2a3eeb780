//! The four-step workload: four calls in a row that do nothing, each with a compensation. Every
//! tenth saga is rejected at the last, and undoes the other three.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use sagafold::{Cx, Engine, Outcome, Plan, Saga, StepError};
use serde::{Deserialize, Serialize};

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

/// How often the steps were called, so that a run can prove that it did the work.
#[derive(Debug, Default)]
pub struct Counts {
    /// Actions.
    pub steps: AtomicU64,
    /// Compensations.
    pub undos: AtomicU64,
}

/// The workload's saga.
pub type FourStep = Saga<Counts, Input, Output>;

/// Declares the saga.
pub fn four_step() -> FourStep {
    let mut s = Plan::new("four-step");
    let input = s.input();
    let outputs = [1, 2, 3, 4].map(|step| {
        let action = move |cx: Cx<Counts>, input: Input| async move {
            cx.app.steps.fetch_add(1, Relaxed);
            if step == 4 && input.is_declined() {
                return Err(StepError::reject("declined"));
            }
            Ok(Output { step, reference: format!("ref-{:021}", input.index) })
        };
        s.step(&format!("step{step}"), input, action).compensate(async |cx, _, _| {
            cx.app.undos.fetch_add(1, Relaxed);
            Ok(())
        })
    });
    s.finish(outputs[3]).expect("the plan keeps the rules")
}

/// Callers who each start a saga, await its outcome, check it, and start the next.
#[derive(Clone)]
pub struct Callers {
    engine: Engine,
    saga: FourStep,
    next: Arc<AtomicU64>,
}

impl Callers {
    /// Callers of an engine on which `saga` is registered.
    pub fn new(engine: &Engine, saga: &FourStep) -> Self {
        Self { engine: engine.clone(), saga: saga.clone(), next: Arc::default() }
    }

    /// Runs until the time is up or `most` sagas have run in all. Gives latencies in microseconds.
    pub async fn run(&self, callers: usize, time: Duration, most: u64) -> Histogram<u64> {
        let latencies = Arc::new(Mutex::new(Histogram::new(3).expect("3 digits are allowed")));
        let end = Instant::now() + time;
        let tasks = (0..callers).map(|_| {
            let (this, latencies) = (self.clone(), Arc::clone(&latencies));
            async move {
                while let began = Instant::now()
                    && began < end
                    && let Ok(index) =
                        this.next.fetch_update(Relaxed, Relaxed, |n| (n < most).then_some(n + 1))
                {
                    this.one(index).await;
                    *latencies.lock().unwrap() += began.elapsed().as_micros() as u64;
                }
            }
        });
        tokio::task::JoinSet::from_iter(tasks).join_all().await;
        latencies.lock().unwrap().clone()
    }

    /// How many sagas have been started.
    pub fn started(&self) -> u64 {
        self.next.load(Relaxed)
    }

    async fn one(&self, index: u64) {
        // Random ids are the harder case for an index.
        let (id, input) = (format!("{:024x}", fastrand::u128(..1 << 96)), Input::new(index));
        let declined = input.is_declined();
        let run = self.engine.start(&self.saga, id, input).await.expect("the saga starts");
        match run.outcome().await.expect("the saga settles") {
            Outcome::Completed(Output { step: 4, .. }) if !declined => {}
            Outcome::Compensated(_) if declined => {}
            wrong => panic!("saga {index} ended as {wrong:?}"),
        }
    }
}
