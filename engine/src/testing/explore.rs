//! Setting an exploration up.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use futures_util::future::{LocalBoxFuture, join_all};

use super::fault::{Chooser, Schedule};
use super::notebook::Notebook;
use super::search::Search;
use super::trial::{self, Trial};
use super::{End, Fault, Finding, Harness, Report, World};
use crate::runtime::describe_panic;
use crate::{Data, EngineBuilder, Saga, Start};

/// An async closure that can be boxed.
trait Script<W> {
    fn play<'h>(&'h self, harness: &'h Harness<W>) -> LocalBoxFuture<'h, ()>;
}

impl<W, F: AsyncFn(&Harness<W>)> Script<W> for F {
    fn play<'h>(&'h self, harness: &'h Harness<W>) -> LocalBoxFuture<'h, ()> {
        Box::pin(self(harness))
    }
}

type SetUp<App> = Arc<dyn Fn(EngineBuilder<App>) -> EngineBuilder<App> + Send + Sync>;
type Invariant<'a, W, O> = Box<dyn Fn(&W, &End<O>) + 'a>;

/// Explores what faults can do to a saga. Call [`run`](Exploration::run) on the result.
///
/// `world` makes fresh fakes for each run. `invariant` looks at them once the run is over, and
/// panics, as `assert!` does, if they are wrong. The saga's id is its name.
pub fn explore<'a, App, I, O, W>(
    saga: &Saga<App, I, O>,
    input: I,
    world: impl Fn() -> W + 'a,
    invariant: impl Fn(&W, &End<O>) + 'a,
) -> Exploration<'a, App, I, O, W>
where
    App: Send + Sync + 'static,
    I: Data + Clone,
    O: Data,
    W: World<App>,
{
    let exploration = Exploration {
        saga: saga.clone(),
        start: Start::id(saga.name()),
        input,
        world: Box::new(world),
        invariant: Box::new(invariant),
        set_up: Vec::new(),
        starts: Vec::new(),
        scripts: Vec::new(),
        spared: Vec::new(),
        depth: 2,
        random: (200, 0),
        replay: None,
    };
    exploration.saga(saga)
}

/// An exploration that has yet to [`run`](Self::run). [`explore`] makes one.
#[must_use = "nothing is explored until `run` is called"]
pub struct Exploration<'a, App, I, O, W> {
    saga: Saga<App, I, O>,
    start: Start,
    input: I,
    world: Box<dyn Fn() -> W + 'a>,
    invariant: Invariant<'a, W, O>,
    set_up: Vec<SetUp<App>>,
    starts: Vec<Box<dyn Script<W> + 'a>>,
    scripts: Vec<Box<dyn Script<W> + 'a>>,
    spared: Vec<(Fault, Option<String>)>,
    depth: usize,
    random: (usize, u64),
    replay: Option<Schedule>,
}

impl<'a, App, I, O, W> Exploration<'a, App, I, O, W>
where
    App: Send + Sync + 'static,
    I: Data + Clone,
    O: Data,
    W: World<App>,
{
    /// Gives the saga another id, or the options of a [`Start`].
    pub fn id(self, start: impl Into<Start>) -> Self {
        Self { start: start.into(), ..self }
    }

    /// Starts one more saga at the same moment. Faults strike it too.
    pub fn beside<J: Data + Clone, T: Data>(
        mut self,
        saga: &Saga<App, J, T>,
        id: impl Into<Start>,
        input: J,
    ) -> Self {
        let (other, id) = (saga.clone(), id.into());
        self.starts.push(Box::new(async move |harness: &Harness<W>| {
            start(harness, &other, &id, &input).await;
        }));
        self.saga(saga)
    }

    /// Plays the outside world in every run: `script` can wait, signal, cancel and start sagas. It
    /// begins once the first sagas have started, and goes on through crashes.
    pub fn meanwhile(mut self, script: impl AsyncFn(&Harness<W>) + 'a) -> Self {
        self.scripts.push(Box::new(script));
        self
    }

    /// Registers a saga that a script starts.
    pub fn saga<J: 'static, T: 'static>(mut self, saga: &Saga<App, J, T>) -> Self {
        let saga = saga.clone();
        self.set_up.push(Arc::new(move |engine| engine.saga(&saga)));
        self
    }

    /// Leaves a fault out everywhere.
    pub fn without(mut self, fault: Fault) -> Self {
        self.spared.push((fault, None));
        self
    }

    /// Leaves a fault out at one step: a rejection, say, where the participant never rejects.
    pub fn without_at(mut self, step: &str, fault: Fault) -> Self {
        self.spared.push((fault, Some(step.into())));
        self
    }

    /// Tries every schedule of up to this many faults; 2 by default.
    pub fn depth(self, faults: usize) -> Self {
        Self { depth: faults, ..self }
    }

    /// Then tries this many longer schedules, drawn from `seed`; 200 from 0 by default.
    pub fn random(self, runs: usize, seed: u64) -> Self {
        Self { random: (runs, seed), ..self }
    }

    /// Runs just this schedule, as a [`Finding`] prints it.
    pub fn replay(self, faults: &[(Fault, &str)]) -> Self {
        let faults = faults.iter().map(|&(fault, at)| (fault, at.into()));
        Self { replay: Some(faults.collect()), ..self }
    }

    /// Explores. Call it from a plain `#[test]`: each run has a tokio runtime of its own.
    ///
    /// # Panics
    ///
    /// With the first [`Finding`].
    #[track_caller]
    pub fn run(self) -> Report {
        match self.try_run() {
            Ok(report) => report,
            Err(finding) => panic!("{finding}"),
        }
    }

    /// [`run`](Self::run), with the finding as a value.
    pub fn try_run(self) -> Result<Report, Finding> {
        let outside = tokio::runtime::Handle::try_current().is_err();
        assert!(outside, "an exploration makes its own runtimes; run it in a plain `#[test]`");
        let search = Search::new(|chooser| self.trial(chooser));
        match self.replay.clone() {
            Some(schedule) => search.replay(schedule),
            None => search.explore(self.depth, self.random.0, self.random.1),
        }
    }

    fn trial(&self, mut chooser: Chooser) -> Trial {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build();
        let runtime =
            runtime.expect("a runtime without threads or I/O needs nothing of the system");
        let set_up = self.set_up.clone();
        let set_up = move |engine| set_up.iter().fold(engine, |engine, add| add(engine));
        let harness = runtime.block_on(async { Harness::open_with((self.world)(), set_up).await });
        chooser.spared.clone_from(&self.spared);
        harness.stage.notebook.lock().chooser = chooser;

        let judged = catch_unwind(AssertUnwindSafe(|| runtime.block_on(self.play(&harness))));
        let Notebook { chooser, story, problem, .. } =
            std::mem::take(&mut *harness.stage.notebook.lock());
        let panic = judged.as_ref().err().map(|panic| describe_panic(&**panic));
        let panic = panic.map(|text| text.replacen("it panicked: ", "", 1));
        Trial {
            chooser,
            story,
            problem: problem.or(panic),
            left_to_operator: matches!(judged, Ok(false)),
        }
    }

    /// Plays one run, and says whether the invariant was checked.
    async fn play(&self, harness: &Harness<W>) -> bool {
        let mut id = None;
        let scripts = async {
            let first = start(harness, &self.saga, &self.start, &self.input);
            let others = join_all(self.starts.iter().map(|start| start.play(harness)));
            id = Some(futures_util::future::join(first, others).await.0);
            join_all(self.scripts.iter().map(|script| script.play(harness))).await;
        };
        let all_ended = trial::play_out(&harness.stage, scripts).await;
        let notebook = &*harness.stage.notebook.lock();
        let outcome = id.and_then(|id| trial::outcome(notebook, &self.saga, &id));
        let outcome = outcome.filter(|_| all_ended && notebook.problem.is_none());
        outcome
            .map(|outcome| (self.invariant)(harness.world(), &End { outcome, notebook }))
            .is_some()
    }
}

async fn start<App, I: Data + Clone, O: Data, W>(
    harness: &Harness<W>,
    saga: &Saga<App, I, O>,
    id: &Start,
    input: &I,
) -> crate::Name {
    let started = harness.start(saga, id.clone(), input.clone()).await;
    started.unwrap_or_else(|error| panic!("{error}"))
}
