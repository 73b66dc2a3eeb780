//! The plain facts of a log, tallied without the fold and without judging them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::Name;
use crate::model::data::{Finding, Setback, Started};
use crate::model::{Ending, Event, FailureKind, Kind, Node, Op, Payload, StoredPlan, Time};

/// A saga's id, a step and an item.
pub(super) type TaskId = (Name, Name, Option<u32>);

#[derive(Default)]
pub(super) struct Ledger {
    pub sagas: HashMap<Name, Saga>,
    /// The live lock requests, oldest first.
    pub requests: Vec<Request>,
}

pub(super) struct Request {
    pub saga: Name,
    pub step: Name,
    pub keys: Vec<Name>,
    pub granted: bool,
}

pub(super) struct Saga {
    pub plan: Arc<StoredPlan>,
    pub start: Started,
    pub tasks: BTreeMap<(Name, Option<u32>), Task>,
    /// The types of the events so far that name no step, and `RollbackStarted`.
    marks: Vec<&'static str>,
    /// Signals that no wait has used.
    pub signals: Vec<Name>,
    pub exit: Option<Name>,
    pub paused: bool,
}

#[derive(Clone, Default)]
pub(super) struct Task {
    pub starts: HashMap<Op, usize>,
    pub flight: Option<Op>,
    pub output: Option<Payload>,
    pub doubt: bool,
    pub undone: bool,
    /// The action's failures, those of its lookup among them, that use up an attempt.
    pub failures: u32,
    pub setback: Option<Setback>,
    pub owes_lookup: bool,
    /// No call or end of a wait may come before this.
    pub not_before: Option<Time>,
    pub until: Option<Time>,
    pub findings: Vec<Finding>,
    pub child: Option<Name>,
    /// The keys that a lock step took.
    pub keys: Vec<Name>,
}

impl Task {
    pub fn may_be_done(&self) -> bool {
        self.output.is_some() || self.doubt
    }

    pub fn is_given_up(&self) -> bool {
        self.output.is_none() && self.setback.as_ref().is_some_and(Setback::is_final)
    }
}

impl Saga {
    pub fn new(plan: Arc<StoredPlan>, start: Started) -> Self {
        let (tasks, marks, signals, exit, paused) = Default::default();
        Self { plan, start, tasks, marks, signals, exit, paused }
    }

    pub fn has(&self, kind: &str) -> bool {
        self.marks.contains(&kind)
    }

    pub fn is_committed(&self) -> bool {
        self.has("SagaCommitted") || self.has("SagaCompleted")
    }

    pub fn is_ended(&self) -> bool {
        ["SagaCompleted", "SagaCompensated", "SagaAbandoned"].iter().any(|kind| self.has(kind))
    }

    pub fn node(&self, step: &str) -> &Node {
        self.plan.outline().steps.iter().find(|node| node.name == step).unwrap()
    }

    pub fn all(&self) -> impl Iterator<Item = (&Node, &Task)> {
        self.tasks.iter().map(|((step, _), task)| (self.node(step), task))
    }

    pub fn task(&self, step: &Name, item: Option<u32>) -> Task {
        self.tasks.get(&(step.clone(), item)).cloned().unwrap_or_default()
    }

    /// A step, and every step that depends on it.
    pub fn onward_from<'a>(&'a self, step: &'a Name) -> Vec<&'a Name> {
        self.plan.outline().steps.iter().fold(vec![step], |mut later, node| {
            if node.after.iter().any(|it| later.contains(&it)) {
                later.push(&node.name);
            }
            later
        })
    }

    /// Whether a step's branches were all taken, with no early finish before it.
    pub fn is_on_the_path(&self, node: &Node) -> bool {
        let taken = node.when.iter().all(|branch| {
            let (test, task) = (self.node(&branch.step), self.task(&branch.step, None));
            match &task.output {
                Some(output) if test.kind == Kind::Condition => {
                    output.read().ok() == Some(branch.is)
                }
                Some(_) => branch.is,
                None => task.is_given_up() && !branch.is,
            }
        });
        taken && self.exit.as_ref().is_none_or(|exit| !self.onward_from(exit).contains(&&node.name))
    }

    pub fn tally(&mut self, event: &Event) {
        let Some((step, item)) = event.target().filter(|_| event.kind() != "RollbackStarted")
        else {
            match event {
                Event::SagaPaused(_) => self.paused = true,
                Event::SagaResumed(_) => self.paused = false,
                Event::SignalReceived(it) => self.signals.push(it.signal.clone()),
                Event::RetryRequested(_) => {
                    self.tasks.values_mut().for_each(|it| it.not_before = None)
                }
                _ => {}
            }
            return self.marks.push(event.kind());
        };
        let node = self.node(step).clone();
        let task = self.tasks.entry((step.clone(), item)).or_default();
        if let Some(op) = begins(event, &node) {
            *task.starts.entry(op).or_default() += 1;
            (task.flight, task.not_before) = (Some(op), None);
        } else if !matches!(event, Event::ResolveRequested(_) | Event::StepBlocked(_)) {
            task.flight = None;
        }
        match event {
            Event::StepStarted(it) => task.child.clone_from(&it.child),
            Event::StepCompleted(it) | Event::Decided(it) => task.output = Some(it.output.clone()),
            Event::FinishedEarly(_) => self.exit = Some(step.clone()),
            Event::LockRequested(it) => task.keys.clone_from(&it.keys),
            Event::LockGranted(_) => task.output = Some(Payload::null()),
            Event::WaitStarted(it) => task.until = Some(it.until),
            Event::WaitEnded(_) => {
                task.output = Some(Payload::null());
                let used = self.signals.iter().position(|it| node.kind == Kind::Wait(it.clone()));
                used.map(|index| self.signals.remove(index));
            }
            Event::StepFailed(it) => {
                use FailureKind::*;
                let settles = it.kind == NotDone || (it.kind == Rejected && node.consistent);
                task.doubt &= !settles || node.ending == Some(Ending::Compensate);
                task.doubt |= matches!(it.kind, Unknown | Interrupted | Unusable | ChildAbandoned);
                task.owes_lookup = node.lookup && matches!(it.kind, Unknown | Interrupted);
                task.failures += u32::from(it.kind != Interrupted);
                task.not_before = it.retry_at.filter(|_| !task.owes_lookup);
                task.setback = Some(it.clone());
            }
            Event::LookupFailed(it)
                if node.kind == Kind::Call && it.kind != FailureKind::Interrupted =>
            {
                task.failures += 1;
                (task.not_before, task.setback) = (it.retry_at, Some(it.clone()));
            }
            Event::LookupMissed(_) => task.owes_lookup = false,
            Event::CompensationFailed(it) => task.not_before = it.retry_at,
            Event::Compensated(_) => task.undone = true,
            Event::ResolveRequested(it) => {
                task.not_before = None;
                task.findings.push((**it).clone());
            }
            _ => {}
        }
    }
}

/// The call that an event announces.
pub(super) fn begins(event: &Event, node: &Node) -> Option<Op> {
    match event {
        Event::StepStarted(_) if node.ending == Some(Ending::OnCommit) => Some(Op::Commit),
        Event::StepStarted(_) => Some(Op::Action),
        Event::LookupStarted(_) => Some(Op::Lookup),
        Event::CompensationStarted(_) => Some(Op::Compensate),
        _ => None,
    }
}

impl Ledger {
    pub fn tally(&mut self, id: &Name, event: &Event) {
        match event {
            Event::LockRequested(it) => {
                let (saga, step, keys) = (id.clone(), it.step.clone(), it.keys.clone());
                self.requests.push(Request { saga, step, keys, granted: false });
            }
            Event::LockGranted(_) => {
                self.requests
                    .iter_mut()
                    .filter(|it| it.saga == *id)
                    .for_each(|it| it.granted = true);
            }
            Event::LockReleased(_) => self.requests.retain(|it| it.saga != *id),
            _ => {}
        }
        self.sagas.get_mut(id).unwrap().tally(event);
    }

    pub fn request(&self, id: &str) -> Option<&Request> {
        self.requests.iter().find(|it| it.saga == id)
    }
}
