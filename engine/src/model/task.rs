//! The progress of one step, or of one item of a fan-out, and what it needs next.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::data::{Finding, Setback};
use super::state::Phase;
use super::{Ending, FailureKind, Node, Time, Value};
use crate::Name;

/// Which of a step's functions is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Op {
    /// The step itself.
    Action,
    /// Its lookup, or a wait's poll.
    Lookup,
    /// Its compensation.
    Compensate,
    /// The step itself, when it runs on commit.
    Commit,
}

impl Op {
    /// Its name, as in the `Saga-Op` header.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Action => "action",
            Self::Lookup => "lookup",
            Self::Compensate => "compensate",
            Self::Commit => "commit",
        }
    }

    /// The operation that does a step's work.
    pub(crate) fn forward(node: &Node) -> Self {
        if node.ending == Some(Ending::OnCommit) { Self::Commit } else { Self::Action }
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A call whose start is recorded and whose outcome is not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Flight {
    pub op: Op,
    /// The version of its start, which tells its reply from that of any other attempt.
    pub version: u64,
}

/// The attempts at an action, or at its compensation.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Tries {
    pub started: u32,
    /// Failures that count against the retry policy.
    pub failed: u32,
    pub last: Option<Box<Setback>>,
}

impl Tries {
    pub fn record(&mut self, setback: Setback) {
        self.failed += u32::from(setback.kind != FailureKind::Interrupted);
        self.last = Some(Box::new(setback));
    }

    /// Whether an attempt is scheduled or awaits an operator.
    pub fn is_held_up(&self) -> bool {
        self.last.as_ref().is_some_and(|last| !last.is_final())
    }

    fn next(&self, op: Op) -> Need {
        match self.last.as_ref().map(|last| last.retry_at) {
            None => Need::Call(op, None),
            Some(Some(due)) => Need::Call(op, Some(due)),
            Some(None) => Need::Operator,
        }
    }
}

/// Whether the action's lookup must run before it is tried again or given up.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum LookupOwed {
    #[default]
    No,
    Now,
    /// The lookup itself failed, and is retried on the action's schedule.
    AtRetry,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Task {
    pub flight: Option<Flight>,
    /// When the attempt began that is in flight or has just been answered.
    pub called_at: Option<Time>,
    pub output: Option<Value>,
    pub action: Tries,
    pub undo: Tries,
    /// An attempt may have taken effect without our learning of it.
    pub doubt: bool,
    pub undone: bool,
    pub lookup: LookupOwed,
    /// An operator's word, which takes effect once no call is in flight.
    pub finding: Option<Box<Finding>>,
    pub child: Option<Name>,
    pub child_open: bool,
}

/// What has to happen to a task next. The fold and the decisions both go by this.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Need {
    Nothing,
    /// A call or a child must answer.
    Reply,
    /// This operation must be started, at that time or at once.
    Call(Op, Option<Time>),
    /// An operator's finding must be applied.
    Resolve,
    Operator,
    Rollback,
}

impl Task {
    pub fn need(&self, node: &Node, phase: Phase) -> Need {
        if self.flight.is_some() || (self.child_open && phase == Phase::Committing) {
            return Need::Reply;
        }
        if self.finding.is_some() {
            return Need::Resolve;
        }
        if self.is_undoing(node, phase) {
            return self.undo.next(Op::Compensate);
        }
        let its_turn = match phase {
            Phase::Forward => node.ending != Some(Ending::OnCommit),
            Phase::Committing => node.ending == Some(Ending::OnCommit),
            _ => false,
        };
        if !its_turn || self.output.is_some() {
            return Need::Nothing;
        }
        match (self.given_up(), self.lookup) {
            (Some(failure), _) if tolerates(node, failure.kind) => Need::Nothing,
            (Some(_), _) => Need::Rollback,
            (None, LookupOwed::Now) => Need::Call(Op::Lookup, None),
            (None, LookupOwed::AtRetry) => self.action.next(Op::Lookup),
            (None, LookupOwed::No) => self.action.next(Op::forward(node)),
        }
    }

    /// The action's final failure, once no lookup can overturn it.
    pub fn given_up(&self) -> Option<&Setback> {
        let settled = self.output.is_none() && self.lookup != LookupOwed::Now;
        self.action.last.as_deref().filter(|last| settled && last.is_final())
    }

    /// Whether a rollback has something to undo here.
    pub fn has_effect(&self, node: &Node) -> bool {
        let may_be_done = self.output.is_some() || self.doubt;
        node.ending == Some(Ending::Compensate) && may_be_done && !self.undone
    }

    /// Whether the compensation is the business at hand.
    ///
    /// That is also so on the way forward, for a tolerated failure in doubt: the saga is about to
    /// act as if the step had not happened, so it must first make that true.
    pub fn is_undoing(&self, node: &Node, phase: Phase) -> bool {
        let tolerated = || self.given_up().is_some_and(|failure| tolerates(node, failure.kind));
        self.has_effect(node) && (phase == Phase::RollingBack || tolerated())
    }

    /// The attempts that matter now.
    pub fn tries(&self, node: &Node, phase: Phase) -> &Tries {
        if self.is_undoing(node, phase) { &self.undo } else { &self.action }
    }

    pub fn is_stuck(&self, node: &Node, phase: Phase) -> bool {
        let last = self.tries(node, phase).last.as_ref();
        last.is_some_and(|last| last.stuck) && self.need(node, phase) != Need::Nothing
    }

    /// Whether the action is in doubt after one more failure of this kind.
    pub fn doubt_after(&self, node: &Node, kind: FailureKind) -> bool {
        // What can be compensated always is, so its doubt is never lifted.
        let settles = node.ending != Some(Ending::Compensate)
            && (kind == FailureKind::NotDone || (kind == FailureKind::Rejected && node.consistent));
        kind.leaves_doubt() || (self.doubt && !settles)
    }
}

/// Whether the saga goes on past this failure.
pub(super) fn tolerates(node: &Node, kind: FailureKind) -> bool {
    let never_tires = matches!(node.ending, Some(Ending::UntilDone | Ending::OnCommit));
    node.tolerant && kind != FailureKind::Unusable && !(never_tires && kind.is_retryable())
}
