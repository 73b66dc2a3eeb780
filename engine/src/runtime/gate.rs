//! Limits on a step's calls across all sagas.
//!
//! A saga passes the gate before its start is recorded, so time spent in line adds no doubt and
//! uses up no timeout. It waits there by id, and can be parked meanwhile.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until};

use super::core::Core;
use super::message::Message;
use crate::Name;
use crate::define::Limit;

/// tokio's timers tick by the millisecond. Making up this much lateness keeps a faster rate true.
const TIMER_SLACK: Duration = Duration::from_millis(2);

pub(super) struct Gate {
    slots: Arc<Semaphore>,
    interval: Duration,
    line: Mutex<Line>,
}

struct Line {
    /// While it is not empty, one task serves it.
    waiting: VecDeque<Name>,
    members: HashSet<Name>,
    next_start: Instant,
}

/// Leave to make one call, kept until the call ends.
pub(super) struct Pass(OwnedSemaphorePermit);

impl Gate {
    pub fn new(limit: Limit) -> Arc<Self> {
        let slots = limit.at_once.unwrap_or(usize::MAX).min(Semaphore::MAX_PERMITS);
        let line =
            Line { waiting: VecDeque::new(), members: HashSet::new(), next_start: Instant::now() };
        let interval = limit.interval.unwrap_or_default();
        Arc::new(Self { slots: Arc::new(Semaphore::new(slots)), interval, line: Mutex::new(line) })
    }

    pub fn issued(&self, pass: &Pass) -> bool {
        Arc::ptr_eq(&self.slots, pass.0.semaphore())
    }

    /// A pass at once, or else a place in line: the saga is then sent one in its turn.
    pub fn enter(self: &Arc<Self>, core: &Arc<Core>, id: &Name) -> Option<Pass> {
        let mut line = self.line.lock();
        if line.waiting.is_empty() {
            let now = Instant::now();
            if line.next_start <= now
                && let Ok(slot) = Arc::clone(&self.slots).try_acquire_owned()
            {
                line.next_start = now + self.interval;
                return Some(Pass(slot));
            }
            core.spawn_chore(Arc::clone(self).serve(Arc::clone(core)));
        }
        if line.members.insert(id.clone()) {
            line.waiting.push_back(id.clone());
        }
        None
    }

    async fn serve(self: Arc<Self>, core: Arc<Core>) {
        while let Ok(slot) = Arc::clone(&self.slots).acquire_owned().await {
            let due = self.line.lock().next_start;
            if due > Instant::now() {
                sleep_until(due).await;
            }
            let mut line = self.line.lock();
            let now = Instant::now();
            line.next_start = if now - due <= TIMER_SLACK { due } else { now } + self.interval;
            let Some(id) = line.waiting.pop_front() else { return };
            line.members.remove(&id);
            let last = line.waiting.is_empty();
            drop(line);
            core.send(&id, [Message::Pass(Pass(slot))]);
            if last {
                return;
            }
        }
    }
}
