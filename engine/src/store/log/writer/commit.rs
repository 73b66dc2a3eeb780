//! Group commit: who writes a group, and when.

use std::{
    mem,
    time::{Duration, Instant},
};

use parking_lot::MutexGuard;

use super::{Duty, Group, State, StoreError, Writer, answer};

/// Lone commits in a row after which the next append is expected to be alone too.
const LONE_COMMITS: u32 = 3;
/// One lone append in this many looks for company first.
const LOOKS_FOR_COMPANY: u32 = 8;
/// How often the committer makes sure that those who are due are being answered.
const LOOK: Duration = Duration::from_micros(400);
/// About what a caller computes between two appends.
const CALLER_TURN: Duration = Duration::from_micros(4);
/// About how long a sleeping thread takes to wake. A shorter lull in appends says nothing.
const LEAST_LULL: Duration = Duration::from_micros(50);

impl Writer {
    /// Leaves the filling group to the committer thread.
    pub(super) fn hand_over(&self, state: &mut State) {
        state.filling.handed_over = true;
        if state.filling.appends >= state.wanted {
            self.wake_committer.notify_one();
        }
    }

    /// On a quick disk, a lone append saves two thread switches by doing its own commit.
    pub(super) fn duty_to_commit(&self, state: &State) -> Option<Duty> {
        let alone = state.filling.appends == 1 && state.writing.is_none();
        let looks_for_company = state.lone_commits.is_multiple_of(LOOKS_FOR_COMPANY);
        (alone && state.lone_commits >= LONE_COMMITS && self.commits.is_quick())
            .then_some(Duty::CommitAlone { looks_for_company })
    }

    /// Commits the group that ends at `end`, if it is still one append alone.
    pub(super) async fn commit_alone(&self, end: u64, looks_for_company: bool) {
        let _unattended = Unattended { writer: self, end };
        if looks_for_company {
            // Other tasks that are ready get to join, which hands the group over. Without this, on
            // one thread, every append would look lone for ever. It wakes a thread, so it is rare.
            tokio::task::yield_now().await;
        }
        let mut state = self.state.lock();
        let ours = state.is_filling(end) && !state.filling.handed_over;
        // A checkpoint's snapshot takes too long for an async thread.
        if ours && state.stopped.is_none() && !state.checkpoint_is_due() {
            self.commit(&mut state);
            if state.filling.handed_over || state.is_ending() || state.due() > 0 {
                self.wake_committer.notify_one();
            }
        }
    }

    /// The committer thread.
    pub(super) fn commit_groups(&self) {
        let mut state = self.state.lock();
        loop {
            let pending = state.filling.appends > 0 && state.stopped.is_none();
            let (free, due) = (state.writing.is_none(), state.due());
            if due > 0 && state.is_ending() {
                self.answer_all(&mut state);
            } else if due > state.filling.appends {
                // Callers have more to go on with than a commit would add, and each costs time.
                state.wanted = (due + state.filling.appends).div_ceil(2);
                let is_time = self.wake_committer.wait_for(&mut state, LOOK).timed_out();
                state.wanted = 1;
                if is_time {
                    let durable = state.durable.position;
                    self.answer_overdue(&mut state, durable);
                }
            } else if free && pending && (state.filling.handed_over || state.closing) {
                let in_flight = self.commit(&mut state);
                self.await_company(&mut state, in_flight);
            } else if free && state.is_ending() {
                return;
            } else {
                self.wake_committer.wait(&mut state);
            }
        }
    }

    fn answer_all(&self, state: &mut MutexGuard<'_, State>) {
        let durable = state.durable.position;
        let all = state.waiters.all(durable);
        MutexGuard::unlocked(state, || answer(all));
    }

    fn answer_overdue(&self, state: &mut MutexGuard<'_, State>, was_durable: u64) {
        let durable = state.durable.position;
        let overdue = state.waiters.overdue(was_durable, durable, Instant::now());
        MutexGuard::unlocked(state, || answer(overdue));
    }

    /// Gives the callers that were just answered a moment to come back with their next appends.
    ///
    /// Otherwise they split into two groups that take turns, and each append waits for two syncs.
    /// With more callers than can come back in the time of one sync, that is just as well: one
    /// group computes while the other syncs.
    fn await_company(&self, state: &mut MutexGuard<'_, State>, in_flight: usize) {
        if in_flight == 1 || state.due() > 0 {
            return;
        }
        let sync = self.commits.usual();
        let deadline = Instant::now() + sync / 2;
        state.wanted = in_flight.min(self.back_within_a_sync());
        while state.filling.appends < state.wanted && !state.closing {
            let before = state.filling.appends;
            self.wake_committer.wait_for(state, LEAST_LULL.max(sync / 8));
            if state.filling.appends == before || Instant::now() >= deadline {
                break;
            }
        }
        state.wanted = 1;
    }

    /// About how many callers can come back with their next appends in the time of one sync.
    fn back_within_a_sync(&self) -> usize {
        self.commits.usual().div_duration_f32(CALLER_TURN) as usize
    }

    /// Writes the filling group and answers its appends. Returns how many were in flight.
    fn commit(&self, state: &mut MutexGuard<'_, State>) -> usize {
        let frames = Vec::with_capacity(state.filling.frames.len().min(1 << 20) * 2);
        let group = mem::replace(&mut state.filling, Group { frames, ..Group::default() });
        let (start, end) = (state.durable.position, state.catalog.end);
        state.writing = Some(end.position);
        let snapshot = state.checkpoint_is_due().then(|| state.catalog.snapshot());
        state.checkpointing |= snapshot.is_some();

        let written = MutexGuard::unlocked(state, || {
            let mut tail = self.tail.lock();
            let tail = tail.as_mut().ok_or(StoreError::Closed)?;
            self.commits.time(|| tail.commit(&group.frames, end)).inspect_err(|_| tail.abandon())
        });
        state.writing = None;
        match written {
            Err(error) => self.stop(state, error),
            Ok(()) => {
                state.durable = end;
                if snapshot.is_some() {
                    state.snapshot = snapshot;
                    self.wake_upkeep.notify_one();
                }
            }
        }
        let in_flight = state.due() + state.filling.appends;
        state.lone_commits = if in_flight == 1 { state.lone_commits.wrapping_add(1) } else { 0 };
        // If few came during the sync, it is the disk that they wait for, and cores are to spare.
        let could_come = self.back_within_a_sync();
        if in_flight <= could_come && state.filling.appends <= could_come / 3 {
            self.answer_all(state);
        } else {
            self.answer_overdue(state, start);
        }
        MutexGuard::unlocked(state, || self.changed.notify_waiters());
        in_flight
    }
}

impl State {
    /// How many waiters could be answered now.
    fn due(&self) -> usize {
        self.waiters.due(self.durable.position)
    }

    /// Whether the append that ends at `end` is in the filling group.
    fn is_filling(&self, end: u64) -> bool {
        end > self.writing.unwrap_or(self.durable.position)
    }

    fn checkpoint_is_due(&self) -> bool {
        !self.checkpointing && self.catalog.checkpoint_is_due()
    }
}

/// Hands a lone append's group over, should the append not commit it: its future may be dropped.
struct Unattended<'a> {
    writer: &'a Writer,
    end: u64,
}

impl Drop for Unattended<'_> {
    fn drop(&mut self) {
        let mut state = self.writer.state.lock();
        if state.is_filling(self.end) {
            self.writer.hand_over(&mut state);
        }
    }
}
