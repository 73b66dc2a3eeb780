//! How hard and how often to try. These settings belong to the running build, not to the plan.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use chrono::TimeDelta;

use super::{Op, Time};

/// The pause between attempts at something that is out of attempts but must not be dropped.
const STUCK_PACE: Duration = Duration::from_secs(5 * 60);

/// The least pause between retries, or polls, of a saga whose stream is overgrown.
pub(super) const OVERGROWN_PACE: Duration = Duration::from_secs(60 * 60);

/// The last second of the year 9999, past which RFC 3339 cannot write a time.
const END_OF_TIME: Time = Time::from_timestamp(253_402_300_799, 0).unwrap();

/// `time + wait`, saturating.
pub(crate) fn later(time: Time, wait: Duration) -> Time {
    let sum = TimeDelta::from_std(wait).ok().and_then(|wait| time.checked_add_signed(wait));
    sum.map_or(END_OF_TIME, |sum| sum.min(END_OF_TIME))
}

/// How long it is from `now` to `time`, or zero if that has passed.
pub(crate) fn until(time: Time, now: Time) -> Duration {
    (time - now).to_std().unwrap_or_default()
}

/// How often a step's action, or its compensation, is tried.
///
/// The default is 10 attempts, with pauses that double from 100 ms to at most a minute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Retry {
    pub(crate) attempts: u32,
    first: Duration,
    longest: Duration,
    pub(crate) then_operator: bool,
}

impl Default for Retry {
    fn default() -> Self {
        Self::attempts(10)
    }
}

impl Retry {
    /// At most this many attempts, and at least one.
    pub const fn attempts(attempts: u32) -> Self {
        let (first, longest) = (Duration::from_millis(100), Duration::from_secs(60));
        Self { attempts, first, longest, then_operator: false }
    }

    /// Pauses that double from `first` up to `longest`. Jitter adds up to a quarter to each.
    pub const fn backoff(self, first: Duration, longest: Duration) -> Self {
        Self { first, longest, ..self }
    }

    /// The same pause every time.
    pub const fn every(self, pause: Duration) -> Self {
        self.backoff(pause, pause)
    }

    /// When the attempts run out, wait for an operator instead of rolling back.
    pub const fn then_wait_for_operator(self) -> Self {
        Self { then_operator: true, ..self }
    }

    /// The pause after this many failures. The jitter comes from `seed`, so runs can be replayed.
    pub(super) fn pause(&self, failures: u32, seed: impl Hash) -> Duration {
        let doubled = self.first.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1)));
        let pause = if failures < self.attempts {
            doubled.min(self.longest)
        } else {
            STUCK_PACE.max(self.longest)
        };
        let mut hasher = DefaultHasher::new();
        (seed, failures).hash(&mut hasher);
        let millis = u64::try_from(pause.as_millis()).unwrap_or(u64::MAX);
        pause.saturating_add(Duration::from_millis(hasher.finish() % (millis / 4 + 1)))
    }
}

/// What a saga does when a lock that it asks for is taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LockWait {
    /// It waits its turn.
    #[default]
    Forever,
    /// It waits this long, then rolls back.
    AtMost(Duration),
    /// It rolls back at once.
    Never,
}

/// Everything about a step that a deploy may change under a running saga.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub retry: Retry,
    pub undo_retry: Retry,
    /// For one attempt at a call.
    pub timeout: Duration,
    /// Items of one fan-out in flight.
    pub concurrency: usize,
    /// Whether a failure waits for an operator.
    pub park: bool,
    pub poll_every: Option<Duration>,
    pub lock_wait: LockWait,
}

impl Settings {
    pub fn retry_of(&self, op: Op) -> Retry {
        if op == Op::Compensate { self.undo_retry } else { self.retry }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            retry: Retry::default(),
            undo_retry: Retry::default(),
            timeout: Duration::from_secs(30),
            concurrency: 8,
            park: false,
            poll_every: None,
            lock_wait: LockWait::Forever,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_have_a_quarter_of_jitter_and_slow_down_once_attempts_are_spent() {
        let (second, retry) = (Duration::from_secs(1), Retry::attempts(3));
        for (failures, least) in [(2, second), (3, STUCK_PACE)] {
            let pauses = (0..1000).map(|seed| retry.every(second).pause(failures, seed));
            let pauses: std::collections::BTreeSet<_> = pauses.collect();
            assert!(pauses.first() >= Some(&least) && pauses.last() <= Some(&(least * 5 / 4)));
            assert!(pauses.last() > Some(&(least * 6 / 5)));
        }
    }
}
