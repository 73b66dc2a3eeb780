//! One run of an exploration, from its first start until nothing more can happen.

use std::pin::pin;

use futures_util::FutureExt;
use tokio::time::{sleep, timeout};

use super::Finding;
use super::calls::{is_forced, land_late_calls};
use super::fault::Chooser;
use super::finding::Story;
use super::harness::HORIZON;
use super::notebook::Notebook;
use super::stage::{Stage, TICK};
use crate::model::{State, Wait};
use crate::{Data, Engine, Name, Outcome, Saga};

/// How a run ended, for the invariant to judge. Every saga has ended, and every call has landed.
#[non_exhaustive]
pub struct End<'a, O> {
    /// The outcome of the saga that was given to [`explore`](super::explore).
    pub outcome: Outcome<O>,
    pub(super) notebook: &'a Notebook,
}

impl<O> End<'_, O> {
    /// Whether the saga that was given to [`explore`](super::explore) succeeded.
    pub fn is_completed(&self) -> bool {
        matches!(self.outcome, Outcome::Completed(_))
    }

    /// The outcome of another saga, if it was started.
    ///
    /// # Panics
    ///
    /// If the id belongs to a saga of another name.
    pub fn outcome_of<App, I: Data, T: Data>(
        &self,
        saga: &Saga<App, I, T>,
        id: &str,
    ) -> Option<Outcome<T>> {
        outcome(self.notebook, saga, id)
    }

    /// Every saga that ran, children included.
    pub fn sagas(&self) -> impl Iterator<Item = &State> {
        self.notebook.states()
    }
}

pub(super) fn outcome<App, I: Data, O: Data>(
    notebook: &Notebook,
    saga: &Saga<App, I, O>,
    id: &str,
) -> Option<Outcome<O>> {
    saga.outcome(notebook.state(id)?).unwrap_or_else(|error| panic!("{error}"))
}

pub(super) struct Trial {
    pub chooser: Chooser,
    pub story: Story,
    pub problem: Option<String>,
    pub left_to_operator: bool,
}

impl Trial {
    pub fn passed(mut self) -> Result<Self, Finding> {
        match self.problem.take() {
            Some(problem) => Err(self.finding(problem)),
            None => Ok(self),
        }
    }

    pub fn finding(self, problem: String) -> Finding {
        Finding { faults: self.chooser.struck, story: self.story, problem }
    }
}

/// Runs the scripts, and the sagas as far as they will go. `true` if all of them end.
pub(super) async fn play_out(stage: &Stage, scripts: impl Future<Output = ()>) -> bool {
    let (mut scripts, mut scripts_done) = (pin!(scripts.fuse()), false);
    let all_ended = || stage.notebook.lock().states().all(State::is_ended);
    while stage.notebook.lock().problem.is_none() && !(scripts_done && all_ended()) {
        let mending = async {
            let Some(id) = held_up_by_us(&stage.notebook.lock()) else { return false };
            let retry =
                async |engine: Engine| engine.operator("the test kit", "mended").retry(&id).await;
            _ = stage.ask(retry).await;
            sleep(TICK).await;
            true
        };
        let news =
            async { mending.await || timeout(HORIZON, stage.changed.notified()).await.is_ok() };
        tokio::select! {
            biased;
            () = &mut scripts => scripts_done = true,
            any = news => if !any {
                break;
            }
        }
    }
    _ = timeout(HORIZON, land_late_calls(stage, |_| true)).await;

    let notebook = &mut *stage.notebook.lock();
    let open: Vec<_> = notebook.states().flat_map(State::waits).collect();
    let is_right = |wait: &Wait| {
        use Wait::*;
        // A wait that timed out and is stuck would still take its signal.
        matches!(wait, Operator { .. } | Signal { .. } | Lock { .. } | Child { .. } | Parent { .. })
    };
    let awaits_operator = open.iter().any(is_for_operator) && open.iter().all(is_right);
    if !open.is_empty() && !awaits_operator {
        let problem = format!("not every saga ends:\n{}", notebook.waits());
        notebook.problem.get_or_insert(problem);
    }
    open.is_empty()
}

fn is_for_operator(wait: &Wait) -> bool {
    matches!(wait, Wait::Operator { .. })
}

/// A saga that awaits an operator over a fault of our making, which an operator could mend.
fn held_up_by_us(notebook: &Notebook) -> Option<Name> {
    // A child is not tried again: it has rolled back, and would only say so once more.
    let is_ours = |state: &State, wait: &Wait| {
        let Wait::Operator { failure, .. } = wait else { return false };
        let step = failure.step.as_ref().and_then(|step| state.step(step));
        is_forced(failure) && step.is_some_and(|step| !step.node().is_child())
    };
    let held_up = notebook.states().find(|it| it.waits().iter().any(|wait| is_ours(it, wait)));
    held_up.map(|state| state.id().clone())
}
