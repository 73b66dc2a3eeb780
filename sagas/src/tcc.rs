//! Try, confirm, cancel: reserve at every participant, then confirm all or cancel all.
//!
//! A try is an ordinary step whose compensation is the cancel, and its confirm runs
//! [on commit](sagafold::Step::on_commit). So the decision is the saga's own commit or rollback,
//! which is durable before any confirm or cancel is sent, and each is retried until it is done.
//!
//! ```
//! use sagafold::{Cx, Plan, StepResult};
//! use sagafold_sagas::tcc::Tcc;
//!
//! # async fn hold(_: Cx<()>, _cents: u64) -> StepResult<String> { Ok("h1".into()) }
//! # async fn take(_: Cx<()>, _cents: u64, _hold: String) -> StepResult<()> { Ok(()) }
//! # async fn release(_: Cx<()>, _cents: u64, _hold: Option<String>) -> StepResult<()> { Ok(()) }
//! let mut s = Plan::<(), u64>::new("pay");
//! let cents = s.input();
//! let wallet = s.reserve("wallet", cents, hold).confirm(take).cancel(release);
//! let points = s.reserve("points", cents, hold).confirm(take).cancel(release);
//! let saga = s.finish((wallet, points))?;
//! # Ok::<(), sagafold::PlanError>(())
//! ```
//!
//! At the participant, the try and the confirm are each a `barrier::action`, and the cancel is a
//! `barrier::compensation`.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use sagafold::{Args, Cx, Data, Out, Plan, Retry, Step, StepResult};

type Function<App, A, T> =
    Box<dyn Fn(Cx<App>, A) -> BoxFuture<'static, StepResult<T>> + Send + Sync>;

/// Adds TCC participants to a [`Plan`].
pub trait Tcc<App, I> {
    /// Declares a participant by its try, which must set aside all that the confirm will need.
    ///
    /// This makes two steps, `name` and `name-confirm`. Tries run in the order declared, or side
    /// by side in [`Plan::parallel`].
    fn reserve<A: Args + Copy, T: Data, Fut>(
        &mut self,
        name: &str,
        args: A,
        reserve: impl Fn(Cx<App>, A::Value) -> Fut + Send + Sync + 'static,
    ) -> Participant<'_, App, I, A, T>
    where
        Fut: Future<Output = StepResult<T>> + Send + 'static;
}

impl<App, I> Tcc<App, I> for Plan<App, I> {
    fn reserve<A: Args + Copy, T: Data, Fut>(
        &mut self,
        name: &str,
        args: A,
        reserve: impl Fn(Cx<App>, A::Value) -> Fut + Send + Sync + 'static,
    ) -> Participant<'_, App, I, A, T>
    where
        Fut: Future<Output = StepResult<T>> + Send + 'static,
    {
        let reserve = Box::new(move |cx, args| reserve(cx, args).boxed());
        Participant { plan: self, name: name.to_owned(), args, reserve, policy: Policy::default() }
    }
}

/// A participant that has a try.
#[must_use = "a participant needs `.confirm(..)` and then `.cancel(..)`"]
pub struct Participant<'p, App, I, A: Args, T> {
    plan: &'p mut Plan<App, I>,
    name: String,
    args: A,
    reserve: Function<App, A::Value, T>,
    policy: Policy,
}

/// A participant that has a try and a confirm.
#[must_use = "a participant needs `.cancel(..)`"]
pub struct Confirmable<'p, App, I, A: Args, T> {
    participant: Participant<'p, App, I, A, T>,
    confirm: Function<App, (A::Value, T), ()>,
}

#[derive(Clone, Copy, Default)]
struct Policy {
    retry: Retry,
    timeout: Option<Duration>,
}

impl Policy {
    fn apply<K, T>(self, step: Step<'_, K, T>) -> Step<'_, K, T> {
        self.timeout.into_iter().fold(step.retry(self.retry), Step::timeout)
    }
}

impl<'p, App, I, A: Args, T> Participant<'p, App, I, A, T> {
    /// [`Step::retry`], for all three calls.
    pub fn retry(mut self, retry: Retry) -> Self {
        self.policy.retry = retry;
        self
    }

    /// [`Step::timeout`], for all three calls.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.policy.timeout = Some(timeout);
        self
    }

    /// Uses the reservation once the saga has committed. It is given the try's output, and a key
    /// of its own.
    pub fn confirm<Fut>(
        self,
        confirm: impl Fn(Cx<App>, A::Value, T) -> Fut + Send + Sync + 'static,
    ) -> Confirmable<'p, App, I, A, T>
    where
        Fut: Future<Output = StepResult<()>> + Send + 'static,
    {
        let confirm = Box::new(move |cx, (args, held)| confirm(cx, args, held).boxed());
        Confirmable { participant: self, confirm }
    }
}

impl<App: Send + Sync + 'static, I: Data, A: Args + Copy, T: Data> Confirmable<'_, App, I, A, T> {
    /// Frees the reservation in a rollback, as [`Step::compensate`] does. Gives the handle to the
    /// try's output.
    pub fn cancel<Fut>(
        self,
        cancel: impl Fn(Cx<App>, A::Value, Option<T>) -> Fut + Send + Sync + 'static,
    ) -> Out<T>
    where
        Fut: Future<Output = StepResult<()>> + Send + 'static,
    {
        let Participant { plan, name, args, reserve, policy } = self.participant;
        let held = policy.apply(plan.step(&name, args, reserve));
        let held = held.retry_compensation(policy.retry).compensate(cancel);
        policy.apply(plan.step(&format!("{name}-confirm"), (args, held), self.confirm)).on_commit();
        held
    }
}
