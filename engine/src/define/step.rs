//! The settings and endings of a step that was just declared.

use std::marker::PhantomData;
use std::time::Duration;

use super::draft::Draft;
use super::handler::{Handler, erase, found};
use super::{Args, Cx, Data, Out, StepResult};
use crate::model::{Ending, Failure, Payload, Reply, Retry};
use shape::{Call, Child, FanOut, Single, Wait};

/// Markers that decide which methods a [`Step`] has. They are never written out.
pub mod shape {
    use std::marker::PhantomData;

    /// The step calls functions that take an `A`.
    pub struct Call<App, A>(PhantomData<fn(App, A)>);
    /// The step runs a child saga.
    pub struct Child;
    /// The step waits for a signal.
    pub struct Wait<App>(PhantomData<fn(App)>);
    /// The step runs once.
    pub struct Single;
    /// The step runs for each item of a list.
    pub struct FanOut;
}

/// A step that was just declared. Each run of it gives a `T`, and its handle is an `Out<O>`.
///
/// Settings come first, then one ending, which gives the handle.
#[must_use = "a call needs an ending, such as `.compensate(..)`; a child or a wait, `.output()`"]
pub struct Step<'p, K, T, O = T, M = Single> {
    draft: &'p mut Draft,
    step: usize,
    types: PhantomData<(K, T, O, M)>,
}

impl<'p, K, T, O, M> Step<'p, K, T, O, M> {
    pub(super) fn new(draft: &'p mut Draft, step: usize) -> Self {
        Self { draft, step, types: PhantomData }
    }

    fn with<Next>(self, change: impl FnOnce(&mut Handler)) -> Step<'p, K, T, Next, M> {
        change(self.draft.handler(self.step));
        Step::new(self.draft, self.step)
    }

    fn require(self, holds: bool, problem: &str) -> Self {
        if !holds {
            let name = self.draft.handler(self.step).node.name.clone();
            self.draft.refuse(Some(&name), problem);
        }
        self
    }

    fn handle(self) -> Out<O> {
        Out::new(self.draft.output(self.step))
    }

    /// Replaces the default of 10 attempts, for the action and its lookup.
    pub fn retry(self, retry: Retry) -> Self {
        self.with(|it| it.settings.retry = retry)
            .require(retry.attempts > 0, "it is allowed no attempts; allow at least 1")
    }

    /// Replaces the default of 30 seconds for one call. A call that takes longer is dropped, and
    /// its outcome is unknown.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|it| it.settings.timeout = timeout)
            .require(!timeout.is_zero(), "its timeout is zero; give it time to answer")
    }

    /// Leaves a failure `stuck` for an operator instead of acting on it. A fan-out's other items
    /// go on meanwhile.
    pub fn park_failures(self) -> Self {
        self.with(|it| it.settings.park = true)
    }

    /// Tells this step from an earlier one of the same name, kept under [`Plan::retired`]. The
    /// default is 1.
    ///
    /// [`Plan::retired`]: super::Plan::retired
    pub fn version(self, version: u32) -> Self {
        self.with(|it| it.node.version = version)
    }

    /// Declares how to read an output stored by an earlier build.
    ///
    /// Add one whenever the type changes, oldest first, and never remove one: a stored value's
    /// version is the number of upcasters that its build had, plus one.
    pub fn upcast<Old: Data, New: Data>(
        self,
        convert: impl Fn(Old) -> New + Send + Sync + 'static,
    ) -> Self {
        self.with(|it| {
            it.output.add_upcaster(convert);
            it.node.output_version = it.output.version();
        })
    }
}

impl<'p, K, T> Step<'p, K, T> {
    /// Goes on when the step fails, with the failure as a value; see [`Plan::fallback`].
    ///
    /// A failed call that may have taken effect is compensated first.
    ///
    /// [`Plan::fallback`]: super::Plan::fallback
    pub fn tolerate_failure(self) -> Step<'p, K, T, Result<T, Failure>> {
        self.with(|it| it.node.tolerant = true)
    }
}

impl<'p, K, T> Step<'p, K, T, Vec<T>, FanOut> {
    /// Goes on when items fail, with each item's output or failure.
    ///
    /// A failed item that may have taken effect is compensated first.
    pub fn collect_failures(self) -> Step<'p, K, T, Vec<Result<T, Failure>>, FanOut> {
        self.with(|it| it.node.tolerant = true)
    }
}

impl<K, T, O> Step<'_, K, T, O, FanOut> {
    /// Replaces the default of 8 items in flight at once in one saga.
    pub fn concurrency(self, items: usize) -> Self {
        self.with(|it| it.settings.concurrency = items)
            .require(items > 0, "its concurrency is 0; allow at least 1")
    }
}

// With `Data` bounds here, a missing derive would also be reported as a missing method.
impl<App: Send + Sync + 'static, A, T, O, M> Step<'_, Call<App, A>, T, O, M> {
    /// After an attempt whose outcome is unknown, asks the participant what became of
    /// [`action_key`](super::CallInfo::action_key). `Some` completes the step.
    pub fn lookup<Fut>(self, find: impl Fn(Cx<App>, A) -> Fut + Send + Sync + 'static) -> Self
    where
        A: Data,
        T: Data,
        Fut: Future<Output = StepResult<Option<T>>> + Send + 'static,
    {
        self.with(|it| it.set_lookup(find))
    }

    /// Replaces the default of 10 quick attempts for the compensation. After them it is never
    /// given up, but shows as `stuck` and is tried slowly.
    pub fn retry_compensation(self, retry: Retry) -> Self {
        self.with(|it| it.settings.undo_retry = retry)
    }

    /// Declares that the participant gives every repeat of a key its first answer, as a barrier
    /// does. A rejection then settles a step that cannot be compensated, even after doubt.
    pub fn consistent(self) -> Self {
        self.with(|it| it.node.consistent = true)
    }

    /// Allows at most this many of the step's calls in flight, across all of one engine's sagas.
    pub fn limit_concurrency(self, calls: usize) -> Self {
        self.with(|it| it.limit.at_once = Some(calls))
            .require(calls > 0, "its concurrency limit is 0; allow at least 1")
    }

    /// Spaces the step's calls evenly, to this many in each `period`, across all of one engine's
    /// sagas.
    pub fn limit_rate(self, calls: u32, period: Duration) -> Self {
        self.with(|it| it.limit.interval = period.checked_div(calls))
            .require(calls > 0, "its rate limit is 0; allow at least 1")
    }

    /// Ending: a rollback undoes the step with `undo`.
    ///
    /// `undo` gets the action's output, or `None` if the engine never learned whether the action
    /// took effect. It must then undo whatever [`action_key`] did, and make the participant refuse
    /// that key from now on, since the call may still arrive.
    ///
    /// [`action_key`]: super::CallInfo::action_key
    pub fn compensate<Fut>(
        self,
        undo: impl Fn(Cx<App>, A, Option<T>) -> Fut + Send + Sync + 'static,
    ) -> Out<O>
    where
        A: Data,
        T: Data,
        Fut: Future<Output = StepResult<()>> + Send + 'static,
    {
        let undo = erase(undo, |()| Reply::Done(Payload::null().into()));
        self.with::<O>(|it| it.compensation = Some(undo)).end(Ending::Compensate)
    }

    /// Ending: the step changes nothing, so there is nothing to undo.
    pub fn read_only(self) -> Out<O> {
        self.end(Ending::ReadOnly)
    }

    /// Ending: the step cannot be undone. A rejection rolls the saga back; after a success it only
    /// moves forward.
    pub fn pivot(self) -> Out<O> {
        self.end(Ending::Pivot)
    }

    /// Ending: the step is retried until it is done. Once it starts the saga only moves forward.
    pub fn until_done(self) -> Out<O> {
        self.end(Ending::UntilDone)
    }

    /// Ending: the step runs after the saga has committed and its caller has the outcome, and is
    /// retried until it is done. It never runs in a rollback.
    pub fn on_commit(self) -> Out<O> {
        self.end(Ending::OnCommit)
    }

    fn end(self, ending: Ending) -> Out<O> {
        self.with(|it| it.node.ending = Some(ending)).handle()
    }
}

impl<T, O, M> Step<'_, Child, T, O, M> {
    /// The handle to the child's output.
    pub fn output(self) -> Out<O> {
        self.handle()
    }
}

impl<App: Send + Sync + 'static, T: Data, O> Step<'_, Wait<App>, T, O> {
    /// Also asks `find` this often, and once more at the deadline, in case the signal was lost.
    /// `Some` ends the wait.
    pub fn poll<A: Args, Fut>(
        self,
        every: Duration,
        args: A,
        find: impl Fn(Cx<App>, A::Value) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = StepResult<Option<T>>> + Send + 'static,
    {
        let args = self.draft.reads(self.step, args.wiring());
        self.with(|it| {
            it.node.args = args;
            it.settings.poll_every = Some(every);
            it.set_lookup(find);
        })
        .require(!every.is_zero(), "it polls without a pause; give it an interval")
    }

    /// The handle to the signal's value.
    pub fn output(self) -> Out<O> {
        self.handle()
    }
}

impl Handler {
    fn set_lookup<App: Send + Sync + 'static, A: Data, T: Data, Fut>(
        &mut self,
        find: impl Fn(Cx<App>, A) -> Fut + Send + Sync + 'static,
    ) where
        Fut: Future<Output = StepResult<Option<T>>> + Send + 'static,
    {
        self.node.lookup = true;
        self.lookup = Some(erase(move |cx, args, _: Option<()>| find(cx, args), found));
    }
}
