//! How a parent and its children keep in step.
//!
//! A parent sends orders and a child sends reports. Both follow from the sender's state alone,
//! and a repeat changes nothing, so after a crash they are simply sent again.

use smallvec::smallvec;

use super::advance::commit;
use super::data::{Note, Target};
use super::decide::{failed, stored};
use super::state::{Phase, Slot, State};
use super::{Event, Events, Failure, FailureKind, Host, Op, Payload, Time, Upcast, Value};
use crate::Name;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Order {
    Run,
    /// Roll back unless already succeeded: that report may be on its way, and be acted on.
    Stop,
    Undo,
    Commit,
    Abandon(Note),
}

#[derive(Clone, Debug)]
pub(crate) enum Report {
    Succeeded(Payload),
    RolledBack(Failure),
    Completed,
    Abandoned,
}

impl State {
    /// The children that the saga expects to hear from, with what each should be doing.
    pub(crate) fn orders(&self) -> impl Iterator<Item = (Slot, Order)> {
        let steps = (0..self.steps.len()).filter(|&step| self.node(step).is_child());
        let slots = steps.flat_map(|step| {
            (0..self.steps[step].tasks.len()).map(move |item| Slot { step, item })
        });
        slots.filter_map(|slot| Some((slot, self.order(slot)?)))
    }

    /// Changes whenever the orders to all children may have.
    pub(crate) fn orders_epoch(&self) -> [bool; 4] {
        [self.cancel.is_some(), self.cause.is_some(), self.committed, self.abandon.is_some()]
    }

    pub(crate) fn has_open_children(&self) -> bool {
        self.open_children > 0
    }

    pub(crate) fn order(&self, slot: Slot) -> Option<Order> {
        let open = self.task(slot).child_open;
        let stopping = self.phase == Phase::RollingBack
            || (self.cancel.is_some() && !self.is_past_no_return());
        match (self.abandon.as_deref(), self.flying(slot)) {
            (Some(note), _) => open.then(|| Order::Abandon(note.clone())),
            (_, Some(Op::Compensate)) => Some(Order::Undo),
            (_, Some(_)) => Some(if stopping { Order::Stop } else { Order::Run }),
            (_, None) => (open && self.committed).then_some(Order::Commit),
        }
    }

    pub(crate) fn child(&self, slot: Slot) -> Option<&Name> {
        self.task(slot).child.as_ref()
    }

    /// Whether the child at a slot may not exist yet.
    pub(crate) fn is_starting_child(&self, slot: Slot) -> bool {
        self.flying(slot) == Some(Op::Action)
    }

    /// What this saga has to tell its parent.
    pub(crate) fn report(&self, upcast: &dyn Upcast) -> Result<Option<Report>, String> {
        Ok(match self.phase {
            Phase::Prepared if !self.must_cancel() => Some(Report::Succeeded(self.output(upcast)?)),
            Phase::Compensated => self.cause().cloned().map(Report::RolledBack),
            Phase::Completed => Some(Report::Completed),
            Phase::Abandoned => Some(Report::Abandoned),
            _ => None,
        })
    }
}

/// A child's answer to an order.
pub(super) fn obey(state: &State, order: &Order) -> Option<Event> {
    let parent = state.start.parent.as_ref()?;
    let cancel = || {
        let note = Note { by: parent.id.clone(), why: "its parent is rolling back".into() };
        let possible = state.cancel.is_none() && state.check_cancel().is_ok();
        possible.then_some(Event::CancelRequested(note))
    };
    match order {
        _ if state.is_ended() || state.abandon.is_some() => None,
        Order::Stop if state.phase == Phase::Forward => cancel(),
        Order::Run | Order::Stop => None,
        Order::Undo => cancel(),
        Order::Commit => state.check_may_commit().is_ok().then(|| commit(state)),
        Order::Abandon(note) => Some(Event::AbandonRequested(note.clone())),
    }
}

/// A parent's answer to a report.
pub(super) fn hear(
    state: &State,
    child: &Target,
    report: &Report,
    now: Time,
    host: &impl Host,
) -> Events {
    let slot = state.slot(&child.step, child.item).ok();
    let Some((slot, order)) = slot.and_then(|slot| Some((slot, state.order(slot)?))) else {
        return Events::new();
    };
    let id = state.task(slot).child.clone().unwrap_or_default();
    let fail = |op, failure| smallvec![failed(state, slot, op, failure, None, now, host)];
    let abandoned = || Failure::new(FailureKind::ChildAbandoned, format_args!("saga {id}"));
    match (order, report) {
        (Order::Run | Order::Stop, Report::Succeeded(output)) => {
            let value = Value { json: output.clone(), version: host.value_version(slot.step) };
            stored(state, slot, value, Event::StepCompleted, now, host)
        }
        (_, Report::Succeeded(_)) => Events::new(),
        (Order::Commit | Order::Abandon(_), _) => smallvec![Event::ChildEnded(state.target(slot))],
        (Order::Run | Order::Stop, Report::RolledBack(cause)) => {
            let without_reason = Failure { reason: None, ..cause.clone() };
            let message = format_args!("saga {id} rolled back ({without_reason})");
            let reason = cause.reason.clone();
            fail(Op::Action, Failure { reason, ..Failure::new(FailureKind::Rejected, message) })
        }
        (Order::Run | Order::Stop, _) => fail(Op::Action, abandoned()),
        (Order::Undo, Report::RolledBack(_)) if state.task(slot).child_open => {
            smallvec![Event::Compensated(state.target(slot))]
        }
        (Order::Undo, Report::RolledBack(_)) => {
            let by_hand = "an operator did its work in the child's place, and must undo it too";
            fail(Op::Compensate, Failure::new(FailureKind::Rejected, by_hand))
        }
        (Order::Undo, _) => fail(Op::Compensate, abandoned()),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::{from_str, from_value, json};

    use super::super::StoredPlan;
    use super::super::data::Empty;
    use super::*;

    /// These orders cross a report on its way, which a test of whole sagas cannot arrange.
    #[test]
    fn a_child_that_has_succeeded_stays_so_until_it_is_told_to_undo() {
        let outline = json!({"saga": "child", "steps": [], "output": "input"});
        let plan = Arc::new(StoredPlan::new(from_value(outline).unwrap()).unwrap());
        let parent = json!({"id": "p", "step": "s"});
        let start =
            json!({"saga": "child", "plan": plan.fingerprint(), "input": 1, "parent": parent});
        let (start, now) = (from_str(&start.to_string()).unwrap(), Time::UNIX_EPOCH);
        let mut child = State::new("c".into(), plan, start, now).unwrap();
        assert!(obey(&child, &Order::Stop).is_some());

        child.apply(Event::SagaPrepared(Empty {}), now).unwrap();
        assert!(obey(&child, &Order::Stop).is_none());
        assert!(matches!(child.report(&()), Ok(Some(Report::Succeeded(_)))));

        child.apply(obey(&child, &Order::Undo).unwrap(), now).unwrap();
        assert!(matches!(child.report(&()), Ok(None)));
    }
}
