//! The simple tools: one engine, on a store in memory, that can be failed and crashed.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::Fault;
use super::stage::{Opener, Stage};
use crate::model::{Progress, State, Time};
use crate::{Data, Delivery, Engine, EngineBuilder, Error, Name, Outcome, Saga, Signal, Start};

/// The virtual time after which nothing more is expected to happen.
pub(super) const HORIZON: Duration = Duration::from_secs(2 * 365 * 24 * 3600);

/// A clock for [`EngineBuilder::clock`] that follows tokio's, and reads 1970-01-01 now.
pub fn clock() -> impl Fn() -> Time + Clone + Send + Sync + 'static {
    let epoch = Instant::now();
    move || Time::UNIX_EPOCH + epoch.elapsed()
}

/// The fakes that a saga runs against.
///
/// An application is its own world. Implement this if it hides its fakes behind traits, so that a
/// test can still look at them.
pub trait World<App>: Send + Sync + 'static {
    /// The application, wired to these fakes. It is asked for again after each crash.
    fn app(self: Arc<Self>) -> Arc<App>;
}

impl<App: Send + Sync + 'static> World<App> for App {
    fn app(self: Arc<Self>) -> Arc<App> {
        self
    }
}

/// An engine on a store in memory, in virtual time. Use it in `#[tokio::test(start_paused = true)]`.
///
/// Each call takes a virtual millisecond to reach the world. Starts, signals and cancels are
/// repeated if a crash swallows them.
pub struct Harness<W> {
    world: Arc<W>,
    pub(super) stage: Arc<Stage>,
}

impl<W> Harness<W> {
    /// Opens an engine that runs this saga.
    pub async fn open<App, I, O>(saga: &Saga<App, I, O>, world: W) -> Self
    where
        App: Send + Sync + 'static,
        W: World<App>,
        I: 'static,
        O: 'static,
    {
        let saga = saga.clone();
        Self::open_with(world, move |engine| engine.saga(&saga)).await
    }

    /// Opens an engine with the sagas and settings that `set_up` gives it.
    ///
    /// # Panics
    ///
    /// If the engine refuses them.
    pub async fn open_with<App: Send + Sync + 'static>(
        world: W,
        set_up: impl Fn(EngineBuilder<App>) -> EngineBuilder<App> + Send + Sync + 'static,
    ) -> Self
    where
        W: World<App>,
    {
        let (world, clock) = (Arc::new(world), clock());
        let fakes = Arc::clone(&world);
        let opener: Opener = Box::new(move |store, probe| {
            // Rare sweeps let years pass in no time.
            let engine = Engine::builder(Arc::clone(&fakes).app()).sweep_every(HORIZON / 8);
            let mut engine = set_up(engine.clock(clock.clone()));
            engine.probe = Some(probe);
            Box::pin(engine.open_store(store))
        });
        match Stage::new(opener).await {
            Ok(stage) => Self { world, stage },
            Err(error) => panic!("the engine does not open: {error}"),
        }
    }

    /// The fakes.
    pub fn world(&self) -> &W {
        &self.world
    }

    /// The engine that runs now. A crash replaces it.
    pub fn engine(&self) -> Engine {
        self.stage.engine().expect("a stage has an engine for as long as its harness lives")
    }

    /// Makes `fault` strike the next call or append of this name, in any saga.
    ///
    /// A call is named `step`, `step[item]`, `undo step` or `find step`, and an append by any of
    /// its [events](Self::events). The test fails at its end if the fault never struck.
    pub fn fail(&self, at: &str, fault: Fault) {
        self.stage.notebook.lock().chooser.ordered.push((fault, at.into()));
    }

    /// Lets this much virtual time pass.
    pub async fn advance(&self, time: Duration) {
        sleep(time).await;
    }

    /// Kills the engine with its calls in flight, and opens another after `downtime`.
    pub async fn crash(&self, downtime: Duration) {
        self.stage.crash(downtime).await;
    }

    /// Starts a saga, and gives its id.
    pub async fn start<App, I: Data + Clone, O: Data>(
        &self,
        saga: &Saga<App, I, O>,
        id: impl Into<Start>,
        input: I,
    ) -> Result<Name, Error> {
        let id = id.into();
        let start = async |engine: Engine| engine.start(saga, id.clone(), input.clone()).await;
        Ok(self.stage.ask(start).await?.id().clone())
    }

    /// Sends a signal, as [`Engine::signal`] does.
    pub async fn signal<T: Data + Clone>(
        &self,
        id: &str,
        signal: Signal<T>,
        signal_id: &str,
        value: T,
    ) -> Result<Delivery, Error> {
        self.stage
            .ask(async |engine| engine.signal(id, signal, signal_id, value.clone()).await)
            .await
    }

    /// Cancels a saga.
    pub async fn cancel(&self, id: &str) -> Result<(), Error> {
        self.stage.cancel(id).await
    }

    /// Waits until a saga begins a step. `false` means that it went another way, or is held up for
    /// good.
    pub async fn reached(&self, id: &str, step: &str) -> bool {
        let reached = self.until(id, |state| {
            let step = state.step(step).unwrap_or_else(|| panic!("{id} has no step {step:?}"));
            match step.progress() {
                Progress::Pending if !state.is_ended() => None,
                progress => Some(progress > Progress::Skipped),
            }
        });
        reached.await.unwrap_or(false)
    }

    /// Waits for a saga's ending, which follows any work due on commit, and gives its outcome.
    ///
    /// # Panics
    ///
    /// If it never ends. The message says what it waits for.
    pub async fn outcome<App, I: Data, O: Data>(
        &self,
        saga: &Saga<App, I, O>,
        id: &str,
    ) -> Outcome<O> {
        let ending = |state: &State| state.is_ended().then(|| saga.outcome(state).transpose())?;
        match self.until(id, ending).await {
            Some(outcome) => outcome.unwrap_or_else(|error| panic!("{error}")),
            None => panic!("{id} does not end\n{}", self.stage.notebook.lock().waits()),
        }
    }

    async fn until<T>(&self, id: &str, found: impl Fn(&State) -> Option<T>) -> Option<T> {
        let watch = async {
            while !self.stage.notebook.lock().hopeless {
                if let Some(found) = self.stage.notebook.lock().state(id).and_then(&found) {
                    return Some(found);
                }
                self.stage.changed.notified().await;
            }
            None
        };
        timeout(HORIZON / 2, watch).await.ok()?
    }

    /// A saga's state, as stored now.
    ///
    /// # Panics
    ///
    /// If no saga has this id.
    #[track_caller]
    pub fn state(&self, id: &str) -> State {
        let Some(state) = self.stage.notebook.lock().state(id).cloned() else {
            panic!("no saga has the id {id:?}");
        };
        state
    }

    /// A saga's events so far, each as its type, step and item: `StepStarted refund[2]`.
    pub fn events(&self, id: &str) -> Vec<String> {
        self.stage.notebook.lock().events(id).to_vec()
    }

    /// Asserts that a saga has had these [events](Self::events) in this order, among any others.
    #[track_caller]
    pub fn assert_events<'a>(&self, id: &str, expected: impl IntoIterator<Item = &'a str>) {
        let events = self.events(id);
        let mut rest = events.iter();
        for wanted in expected {
            let found = rest.any(|event| event == wanted);
            assert!(
                found,
                "{wanted:?} is missing or out of order among {id}'s events: {events:#?}"
            );
        }
    }
}

impl<W> Drop for Harness<W> {
    fn drop(&mut self) {
        self.stage.clear();
        let unspent = self.stage.notebook.lock().chooser.ordered.pop();
        if let (Some((fault, at)), false) = (unspent, std::thread::panicking()) {
            let kind = if fault.strikes_appends() { "event" } else { "call" };
            panic!("{fault:?} never struck: no {kind} named {at:?} came that it could strike");
        }
    }
}
