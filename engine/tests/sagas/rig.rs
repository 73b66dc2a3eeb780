//! A scripted world for sagas to call, and an engine that can be crashed and reopened.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sagafold::model::Time;
use sagafold::store::{MemoryStore, Store, read_stream};
use sagafold::{
    Cx, Engine, EngineBuilder, Failure, Op, Operator, Outcome, Plan, Run, Saga, Status, StepError,
    StepResult,
};
use tokio::time::Instant;

pub const MS: Duration = Duration::from_millis(1);
pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);

/// Lets this much virtual time go by. The clock moves only when every task is idle.
pub async fn pass(time: Duration) {
    tokio::time::sleep(time).await;
}

/// What a call does. Unscripted, an action or compensation is done and a lookup finds nothing.
#[derive(Clone, Copy, Debug)]
pub enum Act {
    Done,
    DoneAfter(Duration),
    Reject,
    RejectAfter(Duration),
    NotYet,
    Unknown,
    Unusable,
    Hang,
    Panic,
}

/// Calls are named `step`, `step[item]`, `undo step` and `find step`.
#[derive(Default)]
pub struct World {
    calls: Mutex<Vec<Seen>>,
    next: Mutex<HashMap<String, VecDeque<Act>>>,
    always: Mutex<HashMap<String, Act>>,
}

#[derive(Clone)]
pub struct Seen {
    pub name: String,
    pub saga_id: String,
    pub key: String,
    pub action_key: String,
    pub attempt: u32,
    pub trace: sagafold::Trace,
    pub at: Instant,
}

impl World {
    pub fn next(&self, call: &str, acts: impl IntoIterator<Item = Act>) {
        self.next.lock().entry(call.into()).or_default().extend(acts);
    }

    pub fn always(&self, call: &str, act: Act) {
        self.always.lock().insert(call.into(), act);
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.calls.lock().clone()
    }

    /// The calls so far. A compensation that was given no output ends in ` blind`.
    pub fn calls(&self) -> Vec<String> {
        self.seen().into_iter().map(|seen| seen.name).collect()
    }

    /// The calls so far, each after its saga's id.
    pub fn calls_by_saga(&self) -> Vec<String> {
        self.seen().iter().map(|seen| format!("{} {}", seen.saga_id, seen.name)).collect()
    }

    pub fn count(&self, call: &str) -> usize {
        self.calls().iter().filter(|name| *name == call).count()
    }
}

/// Plays the script, and says whether it had anything for this call.
async fn play(cx: &Cx<World>, suffix: &str) -> StepResult<bool> {
    let verb = match cx.op() {
        Op::Compensate => "undo ",
        Op::Lookup => "find ",
        Op::Action | Op::Commit => "",
    };
    let item = cx.item().map(|item| format!("[{item}]")).unwrap_or_default();
    let name = format!("{verb}{}{item}", cx.step());
    cx.app.calls.lock().push(Seen {
        name: format!("{name}{suffix}"),
        saga_id: cx.saga_id().into(),
        key: cx.key().into(),
        action_key: cx.action_key().into(),
        attempt: cx.attempt(),
        trace: cx.trace(),
        at: Instant::now(),
    });
    let next = cx.app.next.lock().get_mut(&name).and_then(VecDeque::pop_front);
    let Some(act) = next.or_else(|| cx.app.always.lock().get(&name).copied()) else {
        return Ok(false);
    };
    if let Act::DoneAfter(delay) | Act::RejectAfter(delay) = act {
        pass(delay).await;
    }
    match act {
        Act::Done | Act::DoneAfter(_) => Ok(true),
        Act::Reject | Act::RejectAfter(_) => Err(StepError::reject("declined")),
        Act::NotYet => Err(StepError::not_yet("busy")),
        Act::Unknown => Err("connection reset".into()),
        Act::Unusable => Err(StepError::unusable("not JSON")),
        Act::Hang => std::future::pending().await,
        Act::Panic => panic!("a bug in the step"),
    }
}

/// Gives one more than it takes.
pub async fn act(cx: Cx<World>, number: u64) -> StepResult<u64> {
    play(&cx, "").await.map(|_| number + 1)
}

/// Gives a hundred more than it takes, when it finds anything.
pub async fn find(cx: Cx<World>, number: u64) -> StepResult<Option<u64>> {
    play(&cx, "").await.map(|found| found.then_some(number + 100))
}

pub async fn undo<A, T>(cx: Cx<World>, _: A, made: Option<T>) -> StepResult<()> {
    play(&cx, if made.is_some() { "" } else { " blind" }).await.map(drop)
}

pub type Numbers<O = u64> = Saga<World, u64, O>;

pub fn plan(name: &str) -> Plan<World, u64> {
    Plan::new(name)
}

/// Steps of these names in a row, each with a compensation, each taking the last one's output.
pub fn chain(name: &str, steps: &[&str]) -> Numbers {
    let mut s = plan(name);
    let last = steps.iter().fold(s.input(), |n, step| s.step(step, n, act).compensate(undo));
    s.finish(last).unwrap()
}

pub fn failure<O: std::fmt::Debug>(outcome: Outcome<O>) -> Failure {
    match outcome {
        Outcome::Compensated(failure) => failure,
        other => panic!("expected a rollback, got {other:?}"),
    }
}

/// What outlives an engine: the store, the world and the clock.
#[derive(Clone)]
pub struct Site {
    pub store: Arc<dyn Store>,
    pub world: Arc<World>,
    pub clock: Arc<dyn Fn() -> Time + Send + Sync>,
}

impl Site {
    pub fn new() -> Self {
        Self::on(Arc::new(MemoryStore::new()))
    }

    pub fn on(store: Arc<dyn Store>) -> Self {
        Self { store, world: Arc::default(), clock: Arc::new(sagafold::testing::clock()) }
    }

    pub fn builder(&self) -> EngineBuilder<World> {
        let clock = Arc::clone(&self.clock);
        Engine::builder(Arc::clone(&self.world)).clock(move || clock())
    }

    pub async fn open<I, O>(&self, saga: &Saga<World, I, O>) -> Engine {
        self.open_with(self.builder().saga(saga)).await
    }

    pub async fn open_with(&self, builder: EngineBuilder<World>) -> Engine {
        builder.open_store(Arc::clone(&self.store)).await.unwrap()
    }

    /// A saga's event types, each with its step.
    pub async fn events(&self, id: &str) -> Vec<String> {
        let records = read_stream(&*self.store, &format!("saga-{id}"), 0).await.unwrap();
        let name = |record: &sagafold::store::Record| {
            let event = sagafold::history::decode(record).unwrap();
            let step = event.target().map(|(step, _)| format!(" {step}")).unwrap_or_default();
            format!("{}{step}", event.kind())
        };
        records.iter().map(name).collect()
    }
}

/// One engine running one saga.
pub struct Rig<O = u64> {
    pub site: Site,
    pub world: Arc<World>,
    pub engine: Engine,
    pub saga: Numbers<O>,
}

impl<O: sagafold::Data> Rig<O> {
    pub async fn new(saga: Numbers<O>) -> Self {
        Self::on(Site::new(), saga).await
    }

    pub async fn on(site: Site, saga: Numbers<O>) -> Self {
        Self { engine: site.open(&saga).await, world: Arc::clone(&site.world), site, saga }
    }

    /// Starts a saga with the input 0, and lets it get as far as it can at once.
    pub async fn start(&self, id: &str) {
        self.start_with(id, 0).await;
    }

    pub async fn start_with(&self, id: impl Into<sagafold::Start>, input: u64) -> Run<O> {
        let run = self.engine.start(&self.saga, id, input).await.unwrap();
        pass(MS).await;
        run
    }

    pub async fn run(&self, id: &str) -> Outcome<O> {
        self.start(id).await;
        self.outcome(id).await
    }

    /// The outcome, which must come within a virtual month.
    pub async fn outcome(&self, id: &str) -> Outcome<O> {
        let outcome = self.engine.run(&self.saga, id).outcome();
        match tokio::time::timeout(HOUR * 24 * 30, outcome).await {
            Ok(outcome) => outcome.unwrap(),
            Err(_) => panic!("{id} still waits for {:?}", self.waits(id).await),
        }
    }

    pub async fn status(&self, id: &str) -> Status {
        self.engine.state(id).await.unwrap().status()
    }

    pub async fn waits(&self, id: &str) -> Vec<String> {
        self.engine.waits(id).await.unwrap().iter().map(ToString::to_string).collect()
    }

    pub fn operator(&self) -> Operator<'_> {
        self.engine.operator("on-call", "ticket 7")
    }

    /// Drops the calls in flight, stays down for a while, and opens a new engine.
    pub async fn crash_for(&mut self, downtime: Duration) {
        self.engine.shutdown(Duration::ZERO).await.unwrap();
        pass(downtime).await;
        self.engine = self.site.open(&self.saga).await;
        pass(MS).await;
    }

    pub async fn crash(&mut self) {
        self.crash_for(MS).await;
    }
}
