//! The one writer of a log: checks appends, and gathers them into groups that share a sync.
//!
//! An append enters the catalog when it is accepted, before it is durable. So whoever learns
//! anything from the catalog waits for that frame's commit before telling anyone.

mod commit;
mod ending;
mod upkeep;
mod waiters;

use std::{
    sync::{Arc, atomic::AtomicBool},
    thread::JoinHandle,
};

use parking_lot::{Condvar, Mutex};
use tokio::sync::{Notify, oneshot};

use self::waiters::{Verdict, Waiter, Waiters};
use super::{
    Result, StoreError,
    catalog::{Catalog, Snapshot, Tip},
    frame::{self, Outline, Place},
    index::{Index, Unreadable},
    indexer::Indexer,
    pace::{Pace, offload},
    recovery::Recovered,
    segments::Segments,
    tail::Tail,
};
use crate::{
    Name,
    store::{Append, OpenStreams},
};

/// Appends wait outside a group that has grown to this.
const GROUP_BYTES: usize = 8 << 20;

// The alignment keeps its reference count off the lines that appends read.
#[repr(align(64))]
pub struct Writer {
    pub segments: Arc<Segments>,
    /// Notified after every commit, and when the writer stops.
    pub changed: Notify,
    state: Mutex<State>,
    /// Whether the state says that it has, for asking without the lock.
    has_stopped: AtomicBool,
    wake_committer: Condvar,
    wake_upkeep: Condvar,
    /// These two are taken away on closing. The indexer is locked before the state, never after.
    tail: Mutex<Option<Tail>>,
    indexer: Mutex<Option<Indexer>>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    commits: Pace,
    lookups: Arc<Pace>,
}

struct State {
    catalog: Catalog,
    durable: Place,
    /// The group that appends are joining.
    filling: Group,
    /// Where the group being written ends.
    writing: Option<u64>,
    waiters: Waiters,
    /// Appends that the committer wants in the group before it is woken.
    wanted: usize,
    /// Commits in a row during which only one append was in flight.
    lone_commits: u32,
    /// Whether a snapshot has been taken that is not saved yet.
    checkpointing: bool,
    /// That snapshot, from when it is durable until the upkeep thread takes it.
    snapshot: Option<Snapshot>,
    stopped: Option<StoreError>,
    closing: bool,
}

#[derive(Default)]
struct Group {
    frames: Vec<u8>,
    appends: usize,
    /// Whether the committer thread is to write it. If not, its only append means to.
    handed_over: bool,
}

/// A commit to wait for, or none if there is no need.
pub type Commit = Option<oneshot::Receiver<Verdict>>;

impl State {
    fn check_open(&self) -> Result<()> {
        if self.closing { Err(StoreError::Closed) } else { Ok(()) }
    }

    fn accept(&mut self, append: &Append, tip: Tip) {
        let (catalog, group) = (&mut self.catalog, &mut self.filling);
        let position = catalog.end.position;
        let outline =
            Outline { position, previous: tip.position, starts_commit: group.appends == 0 };
        catalog.end = frame::encode(&mut group.frames, catalog.log, outline, append);
        let versions = append.version..append.version + append.events.len() as u64;
        let tip = tip.after(position, versions, append.listing);
        match catalog.tips.get_mut(&append.stream) {
            Some(known) => *known = tip,
            None => _ = catalog.tips.insert(append.stream.clone(), tip),
        }
        group.appends += 1;
    }
}

/// What became of an append that asked to join a group.
enum Admission {
    /// It is in one, and the log ends with it at this position.
    Seated {
        end: u64,
        commit: Commit,
        duty: Duty,
    },
    NoRoomUntil(Commit),
    Conflict {
        length: u64,
        proven_by: Commit,
    },
}

/// What a seated append must do before it waits.
enum Duty {
    Answer(Option<Waiter>),
    CommitAlone { looks_for_company: bool },
}

impl Writer {
    pub fn start(recovered: Recovered) -> Result<Arc<Self>> {
        let Recovered { segments, catalog, indexer, tail } = recovered;
        let state = State {
            durable: catalog.end,
            catalog,
            filling: Group::default(),
            writing: None,
            waiters: Waiters::default(),
            wanted: 1,
            lone_commits: 0,
            checkpointing: false,
            snapshot: None,
            stopped: None,
            closing: false,
        };
        let writer = Arc::new(Self {
            segments,
            changed: Notify::new(),
            state: Mutex::new(state),
            has_stopped: false.into(),
            wake_committer: Condvar::new(),
            wake_upkeep: Condvar::new(),
            tail: Mutex::new(Some(tail)),
            indexer: Mutex::new(Some(indexer)),
            threads: Mutex::default(),
            commits: Pace::default(),
            lookups: Arc::default(),
        });
        writer.spawn("sagafold-commit", Self::commit_groups)?;
        writer.spawn("sagafold-index", Self::keep_up)?;
        Ok(writer)
    }

    fn spawn(self: &Arc<Self>, name: &str, work: fn(&Self)) -> Result<()> {
        let writer = self.clone();
        match std::thread::Builder::new().name(name.into()).spawn(move || work(&writer)) {
            Ok(thread) => self.threads.lock().push(thread),
            Err(error) => {
                self.close()?;
                return Err(StoreError::unavailable(self.segments.folder.place(), error));
            }
        }
        Ok(())
    }

    /// Takes an append in. It is durable once what this gives has [`settled`].
    pub async fn submit(self: &Arc<Self>, append: &Append) -> Result<Commit> {
        let (end, commit, duty) = self.enter(append).await?;
        match duty {
            Duty::Answer(next) => answer(next),
            Duty::CommitAlone { looks_for_company } => {
                self.commit_alone(end, looks_for_company).await
            }
        }
        Ok(commit)
    }

    /// Groups commit in order and none follows a failed one, so only the last is waited for.
    pub async fn append_all(self: &Arc<Self>, appends: &[Append]) -> Result<()> {
        let mut last = None;
        for append in appends {
            let duty;
            (_, last, duty) = self.enter(append).await?;
            match duty {
                Duty::Answer(next) => answer(next),
                Duty::CommitAlone { .. } => self.hand_over(&mut self.state.lock()),
            }
        }
        settled(last).await
    }

    /// Gets an append into a group.
    async fn enter(self: &Arc<Self>, append: &Append) -> Result<(u64, Commit, Duty)> {
        append.check()?;
        let Append { stream, version: expected, .. } = append;
        loop {
            match self.with_tip(stream, |state, tip| self.admit(state, append, tip)).await?? {
                Admission::Seated { end, commit, duty } => return Ok((end, commit, duty)),
                Admission::NoRoomUntil(commit) => settled(commit).await?,
                Admission::Conflict { length, proven_by } => {
                    settled(proven_by).await?;
                    let (stream, expected) = (stream.clone(), *expected);
                    return Err(StoreError::Conflict { stream, expected, length });
                }
            }
        }
    }

    fn admit(&self, state: &mut State, append: &Append, tip: Tip) -> Result<Admission> {
        if let Some(error) = &state.stopped {
            return Err(error.clone());
        }
        if tip.length != append.version {
            let proven_by = self.commit_of_tip(state, tip);
            return Ok(Admission::Conflict { length: tip.length, proven_by });
        }
        if state.filling.frames.len() >= GROUP_BYTES {
            return Ok(Admission::NoRoomUntil(self.commit_of(state, state.catalog.end.position)));
        }
        state.accept(append, tip);
        let end = state.catalog.end.position;
        let commit = Some(state.waiters.join(end));
        let duty = self.duty_to_commit(state).unwrap_or_else(|| {
            self.hand_over(state);
            Duty::Answer(state.waiters.next(state.durable.position))
        });
        Ok(Admission::Seated { end, commit, duty })
    }

    pub fn durable(&self) -> Result<Place> {
        let state = self.state.lock();
        state.check_open().map(|()| state.durable)
    }

    pub fn ping(&self) -> Result<()> {
        let state = self.state.lock();
        state.stopped.clone().map_or(state.check_open(), Err)
    }

    /// The stream's tip, and a position past it up to which the log is durable.
    pub async fn tip(self: &Arc<Self>, stream: &Name) -> Result<(Tip, u64)> {
        let found = self.with_tip(stream, |state, tip| (tip, self.commit_of_tip(state, tip)));
        let (tip, commit) = found.await?;
        settled(commit).await?;
        Ok((tip, self.durable()?.position))
    }

    pub async fn open_streams(self: &Arc<Self>) -> Result<OpenStreams> {
        let writer = self.clone();
        let (open, commit) = offload(move || {
            let state = &mut *writer.state.lock();
            state.check_open()?;
            Ok((state.catalog.open_streams(), writer.commit_of(state, state.catalog.end.position)))
        })
        .await?;
        settled(commit).await.map(|()| open)
    }

    /// Calls `act` with the state locked and the stream's present tip.
    async fn with_tip<T>(
        self: &Arc<Self>,
        stream: &Name,
        act: impl FnOnce(&mut State, Tip) -> T,
    ) -> Result<T> {
        let mut looked_up = None;
        loop {
            let index = {
                let mut state = self.state.lock();
                state.check_open()?;
                let Catalog { tips, index, log, .. } = &state.catalog;
                // A stream that changed during a lookup is among the tips, unless the index grew.
                let tip = (tips.get(stream).copied())
                    .or_else(|| index.rules_out(*log, stream).then(Tip::default))
                    .or(looked_up.and_then(|(at, tip)| (at == index.covers).then_some(tip)));
                match tip {
                    Some(tip) => return Ok(act(&mut state, tip)),
                    None => index.clone(),
                }
            };
            looked_up = Box::pin(self.look_up(stream, index)).await?;
        }
    }

    /// The stream's tip in an index, with what that covers. `None` if the index had to be mended.
    async fn look_up(
        self: &Arc<Self>,
        stream: &Name,
        index: Arc<Index>,
    ) -> Result<Option<(u64, Tip)>> {
        let (writer, name, covers) = (self.clone(), stream.clone(), index.covers);
        match self.lookups.run(move || index.find(&writer.segments, &name)).await? {
            Ok(tip) => Ok(Some((covers, tip))),
            Err(Unreadable) => {
                let (writer, name) = (self.clone(), stream.clone());
                offload(move || writer.mend_index(&name)).await.map(|()| None)
            }
        }
    }

    fn commit_of_tip(&self, state: &mut State, tip: Tip) -> Commit {
        self.commit_of(state, if tip.length == 0 { 0 } else { tip.position + 1 })
    }

    /// The commit that will make the log durable up to `position`, unless it already is.
    fn commit_of(&self, state: &mut State, position: u64) -> Commit {
        match state.writing {
            _ if position <= state.durable.position => return None,
            Some(end) if position <= end => {}
            _ if let Some(error) = &state.stopped => {
                let (waiter, commit) = oneshot::channel();
                _ = waiter.send(Err(error.clone().into()));
                return Some(commit);
            }
            _ => self.hand_over(state),
        }
        Some(state.waiters.join(position))
    }
}

pub async fn settled(commit: Commit) -> Result<()> {
    let Some(commit) = commit else { return Ok(()) };
    commit.await.map_err(|_| StoreError::Closed)?.map_err(|error| *error)
}

fn answer(waiters: impl IntoIterator<Item = Waiter>) {
    waiters.into_iter().for_each(|waiter| _ = waiter.send(Ok(())));
}
