//! A read-only look at a saga's steps, for audits and read models.

use std::fmt;

use serde::Serialize;

use super::data::Setback;
use super::state::{Phase, Slot, State};
use super::step::Mark;
use super::{Ending, Kind, Node, Op, Payload, Time, Value};
use crate::Name;

/// How far a step, or a fan-out item, has come. Later variants are the more newsworthy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    /// It has not begun.
    Pending,
    /// Its branch was not taken, or the saga finished early.
    Skipped,
    /// It succeeded.
    Done,
    /// It was given up, with nothing undone.
    Failed,
    /// It was undone.
    Compensated,
    /// It awaits a retry, a time, a signal or a lock.
    Waiting,
    /// A call or child is in flight.
    Running,
    /// It is being undone.
    Compensating,
    /// Someone should look.
    Stuck,
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One step of a saga.
#[derive(Clone, Copy)]
pub struct StepView<'a> {
    state: &'a State,
    step: usize,
}

/// A step that does not fan out, or one item of a step that does.
#[derive(Clone, Copy)]
pub struct TaskView<'a> {
    pub(super) state: &'a State,
    pub(super) slot: Slot,
}

impl State {
    /// The saga's steps, in plan order.
    pub fn steps(&self) -> impl ExactSizeIterator<Item = StepView<'_>> {
        (0..self.steps.len()).map(|step| StepView { state: self, step })
    }

    /// The step of this name.
    pub fn step(&self, name: &str) -> Option<StepView<'_>> {
        self.plan.find(name).map(|step| StepView { state: self, step })
    }

    /// The first step that makes the saga stuck, and its failure. A step that the running build
    /// cannot perform has none.
    pub fn stuck_at(&self) -> Option<(&Name, Option<&Setback>)> {
        let is_stuck = |&&step: &&usize| self.steps[step].is_stuck(self.node(step), self.phase);
        let &index = self.active.iter().find(is_stuck).filter(|_| !self.is_ended())?;
        let (node, step) = (self.node(index), &self.steps[index]);
        let failure = step.stuck_task(node, self.phase).filter(|_| step.rare.blocked.is_none());
        Some((&node.name, failure.and_then(|task| task.tries(node, self.phase).last.as_deref())))
    }
}

impl<'a> StepView<'a> {
    /// The step as the plan has it.
    pub fn node(self) -> &'a Node {
        self.state.node(self.step)
    }

    /// Its one task, or those of its items.
    pub fn tasks(self) -> impl ExactSizeIterator<Item = TaskView<'a>> {
        let Self { state, step } = self;
        let slots = (0..state.steps[step].tasks.len()).map(move |item| Slot { step, item });
        slots.map(move |slot| TaskView { state, slot })
    }

    /// The task that an event names.
    pub fn task(self, item: Option<u32>) -> Option<TaskView<'a>> {
        let slot = self.state.slot(&self.node().name, item).ok()?;
        Some(TaskView { state: self.state, slot })
    }

    /// How far it has come; for a fan-out, the most newsworthy of its items.
    pub fn progress(self) -> Progress {
        let step = &self.state.steps[self.step];
        let is_unlock = matches!(self.node().kind, Kind::Unlock(_));
        let is_empty = step.fan_out.is_some() && step.tasks.is_empty();
        match step.mark {
            Mark::Skipped => Progress::Skipped,
            Mark::Reached if step.rare.blocked.is_some() => Progress::Stuck,
            Mark::Reached if is_unlock || is_empty => Progress::Done,
            Mark::Unreached if self.state.is_released_early(self.step) => Progress::Done,
            _ => self.tasks().map(TaskView::progress).max().unwrap_or(Progress::Pending),
        }
    }

    /// Whether the saga may yet call one of this step's functions.
    pub(crate) fn may_run(self) -> bool {
        let Self { state, step } = self;
        let (node, progress) = (self.node(), &state.steps[step]);
        let to_do = match (state.phase, progress.mark) {
            (_, Mark::Skipped) | (Phase::RollingBack, _) => false,
            (_, Mark::Unreached) => !state.is_ruled_out(step),
            _ => state.is_active(step) || self.progress() < Progress::Done,
        };
        let to_undo = node.ending == Some(Ending::Compensate)
            && !node.is_child()
            && !state.is_past_no_return()
            && progress.tasks.iter().any(|task| task.has_effect(node) || task.flight.is_some());
        state.abandon.is_none() && !matches!(node.kind, Kind::Unlock(_)) && (to_do || to_undo)
    }
}

impl<'a> TaskView<'a> {
    /// The fan-out item, counting from 0.
    pub fn item(self) -> Option<u32> {
        self.state.item(self.slot)
    }

    /// What its functions are called with, as stored, once the saga has come that far.
    pub fn argument(self) -> Option<Payload> {
        let is_reached = self.state.steps[self.slot.step].mark == Mark::Reached;
        Some(is_reached.then(|| self.state.read_argument(self.slot, &()))?.ok()?.into_owned())
    }

    /// Its output, as stored.
    pub fn output(self) -> Option<&'a Value> {
        self.state.task(self.slot).output.as_ref()
    }

    /// How often its action was called.
    pub fn attempts(self) -> u32 {
        self.state.task(self.slot).action.started
    }

    /// How often its compensation was called.
    pub fn compensation_attempts(self) -> u32 {
        self.state.task(self.slot).undo.started
    }

    /// When the latest attempt at its action or compensation began, unless a lookup or an operator
    /// has spoken since.
    pub fn called_at(self) -> Option<Time> {
        self.state.task(self.slot).called_at
    }

    /// Whether an attempt may have taken effect without the engine's learning of it.
    pub fn in_doubt(self) -> bool {
        self.state.task(self.slot).doubt
    }

    /// The latest failure of its compensation, or else of its action.
    pub fn last_setback(self) -> Option<&'a Setback> {
        let task = self.state.task(self.slot);
        task.undo.last.as_deref().or(task.action.last.as_deref())
    }

    /// The id of its child saga.
    pub fn child(self) -> Option<&'a Name> {
        self.state.task(self.slot).child.as_ref()
    }

    /// How far it has come.
    pub fn progress(self) -> Progress {
        let Self { state, slot } = self;
        let (node, step, task) = (state.node(slot.step), &state.steps[slot.step], state.task(slot));
        let has_turn = state.is_active(slot.step);
        let has_begun =
            task.action.last.is_some() || step.rare.until.is_some() || !step.rare.keys.is_empty();
        match state.flying(slot) {
            _ if step.mark == Mark::Skipped => Progress::Skipped,
            _ if has_turn && task.is_stuck(node, state.phase) => Progress::Stuck,
            _ if task.undone => Progress::Compensated,
            _ if task.undo.started > 0 => Progress::Compensating,
            Some(Op::Action | Op::Lookup | Op::Commit) => Progress::Running,
            _ if task.output.is_some() => Progress::Done,
            _ if has_begun && has_turn && task.given_up().is_none() => Progress::Waiting,
            _ if has_begun => Progress::Failed,
            _ => Progress::Pending,
        }
    }
}
