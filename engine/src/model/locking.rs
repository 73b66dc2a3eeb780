//! One saga's side of a lock: when it asks, holds and lets go.
//!
//! A saga has at most one live request, so it never waits for a lock while holding another.

use super::advance::{Advanced, Evaluated, Host, Next};
use super::data::LockRequest;
use super::decide::{failed, stored};
use super::fold::{Allowed, OUT_OF_TURN, ensure};
use super::state::{Phase, Slot, State};
use super::{Event, Failure, FailureKind, Kind, LockWait, Op, Payload, Standing, Time, later};
use crate::Name;

/// The saga's live lock request.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Claim {
    pub step: usize,
    /// The version of the request.
    pub version: u64,
    pub until: Option<Time>,
    pub granted: bool,
}

impl State {
    /// The keys of the lock that the saga holds.
    pub fn held_keys(&self) -> &[Name] {
        let held = self.claim.as_ref().filter(|claim| claim.granted);
        held.map_or(&[], |claim| &self.steps[claim.step].rare.keys)
    }

    /// The keys held around a step, by this saga or an ancestor, if it is inside a lock.
    pub(crate) fn keys_around(&self, step: usize) -> Option<&[Name]> {
        let inherited = self.start.parent.as_ref().and_then(|parent| parent.held.as_deref());
        let own =
            || Some(&self.steps[self.plan.at(self.node(step).inside.as_ref()?)].rare.keys[..]);
        inherited.or_else(own)
    }

    pub(super) fn claim_of(&self, lock: usize) -> Option<&Claim> {
        self.claim.as_ref().filter(|claim| claim.step == lock)
    }

    /// Whether a rollback must take a lock again to undo what was done inside it.
    pub(super) fn must_retake(&self, lock: usize) -> bool {
        let has_effect_inside = |step: usize| {
            let node = self.node(step);
            node.inside.as_ref() == Some(&self.node(lock).name)
                && self.steps[step].tasks.iter().any(|task| task.has_effect(node))
        };
        !self.steps[lock].rare.keys.is_empty()
            && !self.claim_of(lock).is_some_and(|claim| claim.granted)
            && (0..self.steps.len()).any(has_effect_inside)
    }

    /// Whether a step is the end of a lock that was held, and let go of before the saga got there.
    pub(super) fn is_released_early(&self, step: usize) -> bool {
        let Kind::Unlock(lock) = &self.node(step).kind else { return false };
        let (lock, progress) = (self.plan.at(lock), &self.steps[self.plan.at(lock)]);
        let was_held = !progress.rare.keys.is_empty() && progress.tasks[0].output.is_some();
        was_held && self.claim_of(lock).is_none()
    }

    fn is_at_end_of(&self, lock: usize) -> bool {
        let end = Kind::Unlock(self.node(lock).name.clone());
        self.active.iter().any(|&step| self.node(step).kind == end)
    }

    pub(super) fn request_lock(&mut self, lock: usize, request: LockRequest) -> Allowed {
        ensure(self.node(lock).kind == Kind::Lock && !request.keys.is_empty(), OUT_OF_TURN)?;
        let holds_another = self.claim.is_some() || self.keys_around(lock).is_some();
        ensure(!holds_another, "nobody waits for a lock while holding another")?;
        if self.phase == Phase::RollingBack {
            ensure(
                self.is_at_end_of(lock) && request.keys == self.steps[lock].rare.keys,
                OUT_OF_TURN,
            )?;
        } else {
            self.check_due(Slot { step: lock, item: 0 })?;
        }
        self.steps[lock].rare.keys = request.keys;
        let (version, until) = (self.length, request.until);
        self.claim = Some(Claim { step: lock, version, until, granted: false });
        Ok(())
    }

    pub(super) fn grant_lock(&mut self, lock: usize) -> Allowed {
        let claim = self.claim.as_mut().filter(|claim| claim.step == lock && !claim.granted);
        claim.ok_or("that lock is not being waited for")?.granted = true;
        Ok(())
    }

    pub(super) fn release_lock(&mut self, lock: usize) -> Allowed {
        ensure(self.claim_of(lock).is_some(), "that lock was not asked for")?;
        let finished = match self.phase {
            Phase::RollingBack => self.is_active(lock),
            _ => self.is_at_end_of(lock),
        };
        ensure(finished || self.abandon.is_some(), "steps inside the lock are not finished")?;
        self.claim = None;
        Ok(())
    }
}

pub(super) fn release(state: &State, lock: usize) -> Next {
    Event::LockReleased(state.target(Slot { step: lock, item: 0 })).into()
}

/// The next move toward holding a lock, on the way forward or to undo.
pub(super) fn acquire(state: &State, lock: usize, now: Time, host: &mut impl Host) -> Advanced {
    let slot = Slot { step: lock, item: 0 };
    let claim = match &state.claim {
        Some(claim) if claim.step == lock => claim,
        // A parallel branch has the saga's one request.
        Some(_) if state.keys_around(lock).is_none() => return Ok(Next::Rest(None)),
        _ => return request(state, slot, now, host),
    };
    Ok(match (host.standing(state, claim.version), claim.until) {
        (Standing::First, _) => Event::LockGranted(state.target(slot)).into(),
        (Standing::Behind(other), Some(until)) if until <= now && state.can_roll_back() => {
            let busy = format_args!("saga {other:?} holds it, or is ahead in the queue");
            let failure = Failure::new(FailureKind::LockBusy, busy);
            failed(state, slot, Op::Action, failure, None, now, host).into()
        }
        (_, until) => Next::Rest(until.filter(|&until| until > now)),
    })
}

fn request(state: &State, slot: Slot, now: Time, host: &impl Host) -> Advanced {
    let step = state.node(slot.step).name.clone();
    if state.phase == Phase::RollingBack {
        let keys = state.steps[slot.step].rare.keys.clone();
        return Ok(Event::LockRequested(LockRequest { step, keys, until: None }).into());
    }
    let refuse = |failure| Ok(failed(state, slot, Op::Action, failure, None, now, host).into());
    let keys = match host.evaluate(state, slot.step, now)? {
        Evaluated::Keys(keys) => keys,
        Evaluated::Failed(failure) => return refuse(failure),
        _ => return Err("its handler does not give lock keys".into()),
    };
    let held = state.keys_around(slot.step);
    match (keys.iter().find(|key| !held.unwrap_or(&[]).contains(key)), held) {
        (None, _) => {
            let nothing = Payload::null().into();
            Ok(Next::Record(stored(state, slot, nothing, Event::Decided, now, host)))
        }
        (Some(key), Some(_)) => refuse(Failure::new(
            FailureKind::Rejected,
            format_args!("it is inside a lock without the key {key:?}; add it to the outer lock"),
        )),
        (Some(_), None) => {
            let until = match host.settings(slot.step).lock_wait {
                LockWait::Forever => None,
                LockWait::AtMost(patience) => Some(later(now, patience)),
                LockWait::Never => Some(now),
            };
            Ok(Event::LockRequested(LockRequest { step, keys, until }).into())
        }
    }
}
