//! The sagas that the cases run, and the least that each asks of a store.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use sagafold::{Cx, Plan, Saga, StepError, StepResult};
use serde::{Deserialize, Serialize};

use crate::floor::Work;

/// The application: a count of actions and compensations.
pub type Calls = AtomicU64;
pub type Wide = Saga<Calls, Value, ()>;

pub const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Copy)]
pub enum Shape {
    Chain(Chain),
    /// One step, under a lock on one of so many keys.
    Locked {
        keys: u64,
    },
    FanOut {
        items: u64,
        at_once: u64,
    },
    /// Each saga has `width` children, and those `depth` levels down have a step.
    Tree {
        depth: u32,
        width: u64,
    },
}

/// Steps in a row, each of which takes the value and gives it back.
#[derive(Clone, Copy)]
pub struct Chain {
    pub steps: u64,
    pub load: Load,
    /// These are rejected at their last step.
    pub failing_percent: u64,
    pub step_ms: u64,
    pub ids: Ids,
}

/// What a value holds, in about so many bytes of JSON.
#[derive(Clone, Copy)]
pub enum Load {
    Text(usize),
    Records(usize),
}

#[derive(Clone, Copy)]
pub enum Ids {
    Random,
    Ordered,
    Long,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Value {
    pub index: u64,
    text: String,
    records: Vec<Record>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Record {
    sku: String,
    cents: u64,
    note: Option<String>,
}

pub async fn echo<T>(cx: Cx<Calls>, value: T) -> StepResult<T> {
    cx.app.fetch_add(1, Relaxed);
    Ok(value)
}

pub async fn undo<T>(cx: Cx<Calls>, _: T, _: Option<T>) -> StepResult<()> {
    echo(cx, ()).await
}

impl Shape {
    pub fn saga(self) -> Wide {
        let name = if let Self::Tree { depth, .. } = self { depth } else { 0 };
        let mut s = Plan::<Calls, Value>::new(&format!("wide-{name}"));
        let input = s.input();
        match self {
            Self::Chain(Chain { steps, step_ms, .. }) => {
                (1..=steps).fold(input, |value, step| {
                    let action = move |cx, value| async move {
                        let value: Value = echo(cx, value).await?;
                        if step_ms > 0 {
                            tokio::time::sleep(Duration::from_millis(step_ms)).await;
                        }
                        let is_rejected = step == steps && self.fails(value.index);
                        if is_rejected { Err(StepError::reject("declined")) } else { Ok(value) }
                    };
                    s.step(&format!("step{step}"), value, action).compensate(undo)
                });
            }
            Self::Locked { keys } => {
                s.lock(move |value| format!("key/{}", value.index % keys));
                s.step("work", input, echo).compensate(undo);
            }
            Self::FanOut { items, at_once } => {
                let items = s.compute("items", (), move |()| Vec::from_iter(0..items));
                s.for_each("item", items, echo).concurrency(at_once as usize).compensate(undo);
            }
            Self::Tree { depth: 0, .. } => _ = s.step("work", input, echo).compensate(undo),
            Self::Tree { depth, width } => {
                let inputs = s.compute("inputs", input, move |value| vec![value; width as usize]);
                let child = Self::Tree { depth: depth - 1, width }.saga();
                s.for_each_child("c", inputs, &child).concurrency(width as usize).output();
            }
        }
        s.finish(()).expect("the plan keeps the rules")
    }

    pub fn input(self) -> Value {
        let record = |n| Record { sku: format!("sku-{n:08}"), cents: 4200, note: None };
        match self {
            Self::Chain(Chain { load: Load::Text(bytes), .. }) => {
                Value { text: "x".repeat(bytes - 40), ..Value::default() }
            }
            Self::Chain(Chain { load: Load::Records(bytes), .. }) => {
                Value { records: (0..bytes / 48).map(record).collect(), ..Value::default() }
            }
            _ => Value::default(),
        }
    }

    /// The id of a run's saga. `run` keeps it apart from earlier runs on a server.
    pub fn id(self, run: u32, index: u64) -> String {
        match self {
            Self::Chain(Chain { ids: Ids::Ordered, .. }) => format!("{run:08x}{index:016}"),
            Self::Chain(Chain { ids: Ids::Long, .. }) => format!("{:0200x}", fastrand::u128(..)),
            _ => format!("{:024x}", fastrand::u128(..1 << 96)),
        }
    }

    pub fn fails(self, index: u64) -> bool {
        matches!(self, Self::Chain(chain) if index * 37 % 100 < chain.failing_percent)
    }

    /// The actions and compensations of one saga.
    pub fn calls(self, index: u64) -> u64 {
        match self {
            Self::Chain(chain) if self.fails(index) => 2 * chain.steps - 1,
            Self::Chain(chain) => chain.steps,
            Self::Locked { .. } => 1,
            Self::FanOut { items, .. } => items,
            Self::Tree { depth, width } => width.pow(depth),
        }
    }

    /// The least that so many sagas need, if all that can share a commit do.
    pub fn work(self, sagas: u64, callers: u64) -> Work {
        let calls = (0..sagas).map(|index| self.calls(index)).sum::<u64>() as f64 / sagas as f64;
        let value = serde_json::to_vec(&self.input()).expect("the value is JSON").len() as f64;
        let (mut side_by_side, mut waiting) = (callers, Duration::ZERO);
        let (commits, bytes) = match self {
            Self::Chain(Chain { steps, step_ms, .. }) => {
                waiting = Duration::from_millis(steps * step_ms);
                (calls + 1.0, value * (steps + 1) as f64)
            }
            // A lock is granted only once its release is durable.
            Self::Locked { keys } => {
                side_by_side = callers.min(keys);
                (2.0, value * 2.0)
            }
            Self::FanOut { items, at_once } => ((items / at_once + 1) as f64, calls * 12.0),
            // Starts go down and successes come up. Then the commit goes down, and endings come up.
            Self::Tree { depth, .. } => (f64::from(4 * depth + 2), calls * value * 3.0),
        };
        let turns = (sagas as f64 / side_by_side as f64).max(1.0);
        Work {
            commits: commits * turns,
            bytes: bytes * sagas as f64,
            waiting: waiting.mul_f64(turns),
        }
    }
}
