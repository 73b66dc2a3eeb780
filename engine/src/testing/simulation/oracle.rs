//! Judges each event of the log by the rules, from the events before it and the calls that the
//! participants saw.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;

use super::cluster::Cluster;
use super::ledger::{Ledger, Saga, Task, TaskId, begins};
use super::participant::{Answer, Seen};
use super::storm::WINDOW;
use super::{books, show};
use crate::Name;
use crate::history::{self, WINDOW_PREFIX, saga_id};
use crate::model::data::{Rollback, Setback};
use crate::model::{Ending, Event, FailureKind, Kind, Node, Op, Time};
use crate::store::Record;

/// An event that is about to be tallied.
struct Case<'a> {
    cluster: &'a Cluster,
    ledger: &'a Ledger,
    id: &'a Name,
    saga: &'a Saga,
    record: &'a Record,
    calls: &'a HashMap<TaskId, Vec<&'a Seen>>,
}

#[derive(Deserialize)]
struct Claim {
    id: Name,
    until: Time,
}

pub(super) fn check(cluster: &Cluster, log: &[Record]) -> Ledger {
    let participants = cluster.participants.lock();
    let mut unjudged = participants.calls.iter().peekable();
    let (mut ledger, mut calls) = (Ledger::default(), HashMap::<_, Vec<_>>::new());
    let mut claims = HashMap::<_, Vec<Claim>>::new();
    for position in 0..=log.len() {
        while let Some(seen) = unjudged.next_if(|seen| seen.position <= position) {
            let earlier = calls.entry(seen.task()).or_default();
            books::check_call(cluster, &ledger, seen, earlier);
            earlier.push(seen);
        }
        let Some(record) = log.get(position) else { break };
        if record.stream.starts_with(WINDOW_PREFIX) {
            let (claim, earlier): (Claim, _) =
                (history::data(record).unwrap(), claims.entry(&record.stream).or_default());
            let first = earlier.last().filter(|first| claim.until - WINDOW < first.until);
            let first = first.map(|first| &ledger.sagas[&first.id]);
            let failed = |it: &Saga| it.has("RollbackStarted") || it.has("SagaAbandoned");
            assert!(first.is_none_or(failed), "a duplicate got through: {}", show(record));
            earlier.push(claim);
        }
        let Some(id) = saga_id(&record.stream).map(Name::from) else { continue };
        match history::decode(record).unwrap() {
            Event::SagaStarted(start) => {
                let plan = cluster.sagas.iter().find(|it| *it.name() == start.saga).unwrap().plan();
                if let Some(parent) = &start.parent {
                    let task = ledger.sagas[&parent.id].task(&parent.step, parent.item);
                    assert_eq!(task.child.as_ref(), Some(&id), "a child that nobody started");
                }
                assert!(ledger.sagas.insert(id, Saga::new(Arc::clone(plan), *start)).is_none());
            }
            Event::StartJoined(it) => {
                assert_eq!(ledger.sagas[&it.into].start.saga, it.request.saga)
            }
            event => {
                let (saga, ledger_so_far) = (&ledger.sagas[&id], &ledger);
                Case { cluster, ledger: ledger_so_far, id: &id, saga, record, calls: &calls }
                    .judge(&event);
                ledger.tally(&id, &event);
            }
        }
    }
    ledger
}

impl Case<'_> {
    #[track_caller]
    fn rule(&self, number: u8, holds: bool, what: &str) {
        assert!(holds, "rule {number}: {what}\n{}", show(self.record));
    }

    fn judge(&self, event: &Event) {
        let saga = self.saga;
        self.rule(7, !saga.is_ended(), "nothing follows the ending");
        match (event, event.target()) {
            (Event::RollbackStarted(rollback), _) => self.roll_back(rollback),
            (Event::SagaPrepared(_), _) => self.succeed(false),
            (Event::SagaCommitted(_) | Event::SagaCompleted(_), _) => {
                self.succeed(event.kind() == "SagaCompleted");
                let parent = saga.start.parent.as_ref().map(|it| &self.ledger.sagas[&it.id]);
                self.rule(
                    7,
                    parent.is_none_or(Saga::is_committed),
                    "a child commits after its parent",
                );
            }
            (Event::SagaCompensated(_), _) => {
                self.rule(5, saga.has("RollbackStarted"), "a rollback is recorded first");
                self.rule(4, !saga.all().any(is_left_standing), "whatever may be done is undone");
            }
            (Event::SagaAbandoned(_), _) => {
                self.rule(8, saga.has("AbandonRequested"), "nobody asked")
            }
            (_, Some((step, item))) => self.step(event, saga.node(step), item),
            _ => {}
        }
        if history::listing(&self.record.stream, [event.kind()]) == crate::store::Listing::Closed {
            let flying = |(node, task): (&Node, &Task)| task.flight.is_some() && !node.is_child();
            self.rule(8, !saga.all().any(flying), "an ending waits for calls in flight");
            self.rule(11, self.ledger.request(self.id).is_none(), "an ending leaves no lock");
            let mut children = saga.all().filter_map(|(_, task)| task.child.as_ref());
            let ended = children.all(|child| self.ledger.sagas[child].is_ended());
            self.rule(7, ended, "children end before their parent");
        }
    }

    fn succeed(&self, for_good: bool) {
        let saga = self.saga;
        self.rule(5, !saga.has("RollbackStarted"), "a rollback is never interrupted");
        self.rule(11, self.ledger.request(self.id).is_none(), "success frees the lock");
        let crossed = saga.all().any(|(node, task)| has_crossed(node, task));
        let obeyed = crossed || !saga.has("CancelRequested");
        self.rule(6, obeyed, "only a point of no return defeats a cancel");
        for node in saga.plan.outline().steps.iter().filter(|node| saga.is_on_the_path(node)) {
            if matches!(node.kind, Kind::Unlock(_))
                || (node.ending == Some(Ending::OnCommit) && !for_good)
            {
                continue;
            }
            for item in books::items(saga, node) {
                let task = saga.task(&node.name, item);
                let harmless = task.undone
                    || !task.doubt
                    || node.ending.is_none_or(|it| it == Ending::ReadOnly);
                let tolerated = node.tolerant && task.is_given_up() && harmless;
                let done = task.output.is_some() && !task.undone;
                self.rule(7, done || tolerated, &format!("{} is not done", node.name));
            }
        }
    }

    fn roll_back(&self, rollback: &Rollback) {
        let saga = self.saga;
        let forbids = |(node, task): (&Node, &Task)| {
            has_crossed(node, task)
                || (node.is_irreversible() && (task.doubt || task.flight.is_some()))
        };
        self.rule(6, !saga.all().any(forbids) && !saga.is_committed(), "it may only go forward");
        let is_called_for = match (&rollback.step, rollback.cause) {
            (Some(step), _) => saga.task(step, rollback.item).is_given_up(),
            (None, FailureKind::Cancelled) => saga.has("CancelRequested"),
            (None, _) => saga.start.deadline.is_some_and(|it| it <= self.record.time),
        };
        self.rule(9, is_called_for, "a rollback has a cause in the business");
    }

    fn step(&self, event: &Event, node: &Node, item: Option<u32>) {
        let (saga, now, task) = (self.saga, self.record.time, &self.saga.task(&node.name, item));
        if let Some(op) = begins(event, node) {
            self.begin(node, task, op);
        }
        let calls = self.calls.get(&(self.id.clone(), node.name.clone(), item));
        let calls = || calls.into_iter().flatten().rev();
        let answered = |op, answer: Answer| {
            calls().any(|it| Some(it.call.op) == op && it.answer == Some(answer))
        };
        let child = task.child.as_ref().and_then(|child| self.ledger.sagas.get(child));
        let found =
            |undo| task.findings.iter().filter(move |it| it.done && it.compensation == undo);
        match event {
            Event::StepCompleted(it) => {
                let is_true = answered(task.flight, Ok(it.output.read().ok()))
                    || found(false).any(|finding| finding.output == it.output)
                    || child.is_some_and(|child| child.has("SagaPrepared"));
                self.rule(14, is_true, "an output is one that was given");
            }
            Event::Compensated(_) => {
                let is_true = answered(task.flight, Ok(None))
                    || found(true).next().is_some()
                    || child.is_some_and(|child| child.has("SagaCompensated"));
                self.rule(8, is_true, "a compensation is done only when someone says so");
            }
            Event::StepFailed(it) | Event::LookupFailed(it) | Event::CompensationFailed(it) => {
                let is_true = match it.kind {
                    FailureKind::Interrupted | FailureKind::NotDone => true,
                    kind if node.kind == Kind::Call => answered(task.flight, Err(kind)),
                    FailureKind::TimedOut => {
                        let has_signal =
                            saga.signals.iter().any(|it| node.kind == Kind::Wait(it.clone()));
                        task.until <= Some(now) && !has_signal
                    }
                    _ => true,
                };
                self.rule(3, is_true, "a failure is one that happened");
                self.fail(event, node, task, it);
            }
            Event::WaitEnded(_) if node.kind == Kind::Sleep => {
                self.rule(12, task.until <= Some(now), "a sleep lasts its time");
            }
            Event::LockRequested(_) => {
                let inherits = saga.start.parent.as_ref().is_some_and(|it| it.held.is_some());
                let holds = self.ledger.request(self.id).is_some() || inherits;
                self.rule(11, !holds, "nobody waits for a lock while holding another");
            }
            Event::LockGranted(_) => {
                let mut ahead = self.ledger.requests.iter().take_while(|it| it.saga != *self.id);
                let clash = ahead.any(|it| it.keys.iter().any(|key| task.keys.contains(key)));
                self.rule(11, !clash, "no earlier live request shares a key");
            }
            _ => {}
        }
    }

    fn fail(&self, event: &Event, node: &Node, task: &Task, setback: &Setback) {
        let retry = self.cluster.handler(&self.saga.start.saga, &node.name).settings.retry;
        if let Event::CompensationFailed(_) = event {
            let goes_on = setback.retry_at.is_some() || !setback.kind.is_retryable();
            self.rule(8, goes_on && !setback.is_final(), "a compensation is never dropped");
        } else if node.kind == Kind::Call && !self.saga.has("RollbackStarted") {
            let (has_more, is_slow) = (task.failures + 1 < retry.attempts, setback.stuck);
            let is_right = match setback.kind {
                FailureKind::Interrupted => event.kind() == "LookupFailed" || !setback.is_final(),
                kind if kind.is_retryable() => has_more == (setback.retry_at.is_some() && !is_slow),
                _ => setback.retry_at.is_none(),
            };
            self.rule(3, is_right, "a step gets exactly its attempts");
        }
    }

    fn begin(&self, node: &Node, task: &Task, op: Op) {
        let (saga, now) = (self.saga, self.record.time);
        let rolling_back = saga.has("RollbackStarted");
        self.rule(8, !saga.paused && !saga.has("AbandonRequested"), "an operator stopped it");
        self.rule(2, task.flight.is_none(), "attempts do not overlap");
        let beside = saga.all().filter(|(it, task)| it.name == node.name && task.flight.is_some());
        let most = self.cluster.handler(&saga.start.saga, &node.name).settings.concurrency;
        self.rule(1, beside.count() < most, "a fan-out keeps to its concurrency");
        if node.ending != Some(Ending::OnCommit) {
            self.rule(11, self.holds_locks(self.id, node), "a step inside a lock holds it");
        }
        let later = saga.onward_from(&node.name);
        let mut later = saga.all().filter(|(it, _)| later[1..].contains(&&it.name));

        if op == Op::Compensate {
            self.rule(4, is_left_standing((node, task)), "only what may be done is undone");
            self.rule(
                5,
                rolling_back || (node.tolerant && task.is_given_up()),
                "no rollback began",
            );
            let acts = |(it, task): (&Node, &Task)| {
                !it.is_child() && task.flight.is_some_and(|op| op != Op::Compensate)
            };
            self.rule(5, !rolling_back || !saga.all().any(acts), "it waits for calls in flight");
            let in_order = later.all(|it| !is_left_standing(it) && it.1.flight.is_none());
            self.rule(5, in_order, "later steps are undone first");
            if task.starts.contains_key(&op) {
                self.rule(3, task.not_before <= Some(now), "a retry keeps to its schedule");
            }
            return;
        }
        self.rule(12, saga.start.not_before <= Some(now), "a delayed start waits");
        self.rule(5, !rolling_back, "nothing goes forward in a rollback");
        self.rule(1, task.output.is_none() && saga.is_on_the_path(node), "it is not to be done");
        self.rule(3, task.not_before <= Some(now), "a retry keeps to its schedule");
        self.rule(3, op == Op::Lookup || !task.owes_lookup, "a lookup follows an unknown");
        let on_commit = node.ending == Some(Ending::OnCommit);
        self.rule(7, on_commit == saga.is_committed(), "work on commit, and only that, follows it");
        let overtaken = later
            .any(|(it, task)| !task.starts.is_empty() && (!on_commit || it.ending == node.ending));
        self.rule(1, !overtaken, "steps run in order");
    }

    /// Whether the locks around a step, in its saga and in that one's ancestors, are held.
    fn holds_locks(&self, id: &Name, node: &Node) -> bool {
        let saga = &self.ledger.sagas[id];
        let own = node.inside.as_ref().is_none_or(|lock| {
            let held = self.ledger.request(id).is_some_and(|it| it.granted && it.step == *lock);
            held || saga.task(lock, None).keys.is_empty()
        });
        own && saga.start.parent.as_ref().is_none_or(|parent| {
            self.holds_locks(&parent.id, self.ledger.sagas[&parent.id].node(&parent.step))
        })
    }
}

fn is_left_standing((node, task): (&Node, &Task)) -> bool {
    node.ending == Some(Ending::Compensate) && task.may_be_done() && !task.undone
}

fn has_crossed(node: &Node, task: &Task) -> bool {
    let unusable = task.setback.as_ref().is_some_and(|it| it.kind == FailureKind::Unusable);
    (node.is_irreversible() && (task.output.is_some() || unusable))
        || (node.ending == Some(Ending::UntilDone) && !task.starts.is_empty())
}
