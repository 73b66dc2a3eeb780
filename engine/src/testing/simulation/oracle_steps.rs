//! The part of the oracle for events that name a step.

use super::ledger::{Task, begins};
use super::oracle::{Case, is_left_standing};
use super::participant::Answer;
use crate::Name;
use crate::model::data::Setback;
use crate::model::{Ending, Event, FailureKind, Kind, Node, Op};

impl Case<'_> {
    pub fn step(&self, event: &Event, node: &Node, item: Option<u32>) {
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
