//! A saga's state as plain data.

use std::collections::BTreeMap;

use sagafold::model::data::Parent;
use sagafold::model::{Ending, Progress, State, StepView, Time};
use sagafold::{Failure, Name, Outcome, Payload, Status, Wait};
use serde::Serialize;

/// Where a saga is, and why. Values are exactly as they were stored.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SagaReport {
    /// Its id.
    pub id: Name,
    /// Its name.
    pub saga: Name,
    /// Its status.
    pub status: Status,
    /// The version of its latest event.
    pub version: u64,
    /// The time of its first event.
    pub started_at: Time,
    /// The time of its latest event.
    pub updated_at: Time,
    /// The fingerprint of its plan.
    pub plan: Name,
    /// Who asked.
    pub by: Option<Name>,
    /// Its business keys.
    pub keys: BTreeMap<Name, Name>,
    /// The saga that started it.
    pub parent: Option<Parent>,
    /// Its input.
    pub input: Payload,
    /// Its output, once it has committed.
    pub output: Option<Payload>,
    /// Why it is rolling back, or did.
    pub cause: Option<Failure>,
    /// The keys of the lock that it holds.
    pub holds: Vec<Name>,
    /// What it is waiting for.
    pub waits: Vec<Wait>,
    /// Its steps, in plan order.
    pub steps: Vec<StepReport>,
}

/// How far one step has come. The counts of a fan-out are over all its items.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StepReport {
    /// Its name.
    pub step: Name,
    /// How it ends, if it is a call or a child.
    pub ending: Option<Ending>,
    /// How far it has come; for a fan-out, the most newsworthy of its items.
    pub progress: Progress,
    /// For a fan-out, how many items have come how far.
    pub items: Option<BTreeMap<Progress, u64>>,
    /// How often its action was called.
    pub attempts: u64,
    /// How often its compensation was called.
    pub compensation_attempts: u64,
    /// Whether an attempt may have taken effect unseen, and it is neither done nor undone since.
    pub in_doubt: bool,
    /// Its output, unless it fans out.
    pub output: Option<Payload>,
    /// The id of its child saga, unless it fans out.
    pub child: Option<Name>,
    /// Its latest failure; for a fan-out, that of the most newsworthy item that has one.
    pub failure: Option<Failure>,
}

impl SagaReport {
    /// A report of this state, which is waiting for these things.
    pub fn new(state: &State, waits: Vec<Wait>) -> Self {
        let start = state.start();
        Self {
            id: state.id().clone(),
            saga: start.saga.clone(),
            status: state.status(),
            version: state.length() - 1,
            started_at: state.started_at(),
            updated_at: state.updated_at(),
            plan: start.plan.clone(),
            by: start.by.clone(),
            keys: start.keys.clone(),
            parent: start.parent.clone(),
            input: start.input.clone(),
            output: match state.outcome() {
                Some(Outcome::Completed(output)) => Some(output),
                _ => None,
            },
            cause: state.cause().cloned(),
            holds: state.held_keys().into(),
            waits,
            steps: state.steps().map(StepReport::new).collect(),
        }
    }
}

impl StepReport {
    fn new(step: StepView<'_>) -> Self {
        let (node, only) = (step.node(), step.task(None));
        let mut items = BTreeMap::new();
        step.tasks().for_each(|task| *items.entry(task.progress()).or_default() += 1);
        let failures =
            step.tasks().filter_map(|task| Some((task.progress(), task.last_setback()?)));
        let is_settled = |progress| matches!(progress, Progress::Done | Progress::Compensated);
        Self {
            step: node.name.clone(),
            ending: node.ending,
            progress: step.progress(),
            items: node.each.is_some().then_some(items),
            attempts: step.tasks().map(|task| u64::from(task.attempts())).sum(),
            compensation_attempts: step
                .tasks()
                .map(|it| u64::from(it.compensation_attempts()))
                .sum(),
            in_doubt: step.tasks().any(|task| task.in_doubt() && !is_settled(task.progress())),
            output: only.and_then(|task| task.output()).map(|value| value.json.clone()),
            child: only.and_then(|task| task.child()).cloned(),
            failure: failures.max_by_key(|(progress, _)| *progress).map(|(_, it)| it.failure()),
        }
    }
}
