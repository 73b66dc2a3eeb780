//! Keeps one view up with the log: its live generation, and the one that will replace it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use sagafold::history::HistoryError;
use sagafold::store::{Cursor, StoreError};
use tokio::time::{sleep, timeout};

use super::filler::Filler;
use super::generation::Generation;
use super::home::{self, Home};
use super::shared::{Shared, offload};
use super::status::Standing;
use super::{Result, ViewError};

/// The rest between rounds while nobody waits, so that a busy log is taken in large batches.
const BREATHER: Duration = Duration::from_millis(50);

/// How often to look at what gives no notice: files, skips from elsewhere, an end to trouble.
const TICK: Duration = Duration::from_secs(1);

pub(super) struct Worker {
    shared: Arc<Shared>,
    home: Home,
    live: Option<Filler>,
    building: Option<Filler>,
    /// Whether the log failed, so that it may come back as another.
    doubts_log: bool,
    posted: Option<(Instant, Standing)>,
}

impl Worker {
    /// Takes up the generations that are sound, of this version and of this log. This blocks.
    pub async fn open(shared: Arc<Shared>, home: Home) -> Result<Self> {
        home.remove_checks()?;
        let (live, building, doubts_log, posted) = Default::default();
        let mut worker = Self { shared, home, live, building, doubts_log, posted };
        for path in worker.home.generations()? {
            let opened = worker.live.is_none().then(|| Generation::open(path.clone(), None));
            let Some(Ok(generation)) = opened.map(|it| it.inspect_err(warn)) else {
                home::remove(&path)?;
                continue;
            };
            let checkpoint = generation.checkpoint();
            let place = if checkpoint.complete { &mut worker.live } else { &mut worker.building };
            if checkpoint.version != worker.shared.projection.version && checkpoint.complete {
                // Kept until the swap, in case the deploy is rolled back.
                generation.close();
            } else if checkpoint.version == worker.shared.projection.version
                && place.is_none()
                && checkpoint.fits(&*worker.shared.store).await?
            {
                *place = Some(Filler::new(&worker.shared, Arc::new(generation)).await?);
            } else {
                generation.discard();
            }
        }
        worker.publish();
        Ok(worker)
    }

    pub async fn run(mut self) {
        let shared = Arc::clone(&self.shared);
        while !shared.is_stopping() {
            let round = offload(async move || (self.round().await, self));
            let Ok((more, worker)) = round.await else {
                return shared.state.send_modify(|state| state.closed = true);
            };
            self = worker;
            if !more {
                tokio::select! {
                    () = shared.wake.notified() => {}
                    _ = timeout(TICK, news(&shared, self.awaited())) => {}
                }
            }
        }
        _ = offload(async move || self.close()).await;
        shared.state.send_modify(|state| state.closed = true);
    }

    /// The place past which a growing log gives the worker something to do.
    fn awaited(&self) -> Option<Cursor> {
        let live = &self.live.as_ref()?.generation;
        (live.pause().is_none() && !self.doubts_log).then(|| live.checkpoint().place.cursor)
    }

    /// Says whether there is more to do at once.
    async fn round(&mut self) -> bool {
        let shared = Arc::clone(&self.shared);
        let _turn = shared.turn.lock().await;
        let outcome = self.work().await;
        let trouble = outcome.as_ref().err();
        self.doubts_log = matches!(trouble, Some(ViewError::Log(_)));
        let is_news = shared.state.borrow().trouble.is_none();
        trouble.filter(|it| is_news && !is_shutdown(it)).inspect(|it| warn(it));
        shared.state.send_modify(|state| state.trouble = trouble.cloned());
        if self.posted.as_ref().is_none_or(|(at, _)| at.elapsed() >= TICK / 2) {
            self.post();
        }
        outcome.unwrap_or(false)
    }

    async fn work(&mut self) -> Result<bool> {
        self.drop_unsound().await?;
        self.begin_if_wanted().await?;
        let mut more = false;
        for filler in self.live.iter_mut().chain(&mut self.building) {
            more |= filler.advance(&self.shared, u64::MAX).await?;
            self.shared.state.send_modify(|_| ());
        }
        self.swap_if_ready()?;
        Ok(more)
    }

    async fn drop_unsound(&mut self) -> Result<()> {
        for Filler { generation, .. } in self.live.iter().chain(&self.building) {
            if !generation.path.exists() {
                generation.damaged("its files were deleted");
            } else if self.doubts_log && !generation.checkpoint().fits(&*self.shared.store).await? {
                generation.damaged("it is of another log, or ahead of this one");
            }
        }
        let is_unsound = |it: &mut Filler| it.generation.soundness().inspect_err(warn).is_err();
        let unsound = [self.live.take_if(is_unsound), self.building.take_if(is_unsound)];
        self.publish();
        unsound.into_iter().flatten().for_each(|filler| filler.generation.discard());
        self.home.mend()
    }

    async fn begin_if_wanted(&mut self) -> Result<()> {
        let wanted = self.shared.state.borrow().rebuild_wanted || self.home.is_rebuild_requested();
        let needed = self.live.as_ref().is_none_or(|live| live.generation.checkpoint().disobeyed);
        if self.building.is_none() && (wanted || needed) {
            let generation = self.shared.begin(self.home.next_generation()?).await?;
            self.building = Some(Filler::new(&self.shared, generation).await?);
            self.publish();
        }
        if wanted {
            self.home.forget_request();
            self.shared.state.send_modify(|state| state.rebuild_wanted = false);
        }
        Ok(())
    }

    /// The swap is one commit, which marks the newer generation as complete.
    fn swap_if_ready(&mut self) -> Result<()> {
        let Some(Filler { generation, goal, .. }) = &self.building else { return Ok(()) };
        let mut checkpoint = generation.checkpoint();
        let shown = self.live.as_ref().map_or(0, |live| live.generation.checkpoint().events);
        if checkpoint.place.cursor < *goal || checkpoint.events < shown {
            return Ok(());
        }
        checkpoint.complete = true;
        generation.commit(Vec::new(), &checkpoint)?;
        generation.flush()?;
        let generation = Arc::clone(generation);
        let old = std::mem::replace(&mut self.live, self.building.take());
        // Readers move over first. The rebuild shows as done only once the space is free.
        self.shared.state.send_modify(|state| state.live = Some(Arc::clone(&generation)));
        old.inspect(|old| old.generation.discard());
        let mut others = self.home.generations()?.into_iter().filter(|it| *it != generation.path);
        let removed = others.try_for_each(|path| home::remove(&path));
        self.publish();
        removed
    }

    fn publish(&self) {
        let of = |filler: &Option<Filler>| filler.as_ref().map(|it| Arc::clone(&it.generation));
        let generations = (of(&self.live), of(&self.building));
        self.shared.state.send_modify(|state| (state.live, state.building) = generations);
    }

    fn post(&mut self) {
        let mut standing = self.shared.standing();
        standing.trouble.take_if(|_| self.shared.state.borrow().trouble.iter().any(is_shutdown));
        if self.posted.as_ref().is_none_or(|(_, posted)| *posted != standing) {
            _ = self.home.post(&standing).inspect_err(warn);
            self.posted = Some((Instant::now(), standing));
        }
    }

    fn close(mut self) {
        self.post();
        self.live.iter().chain(&self.building).for_each(|filler| filler.generation.close());
    }
}

/// Waits until the log has grown past `cursor`.
async fn news(shared: &Shared, cursor: Option<Cursor>) {
    sleep(BREATHER).await;
    match cursor {
        Some(cursor) if shared.store.wait_for_log(cursor).await.is_ok() => {}
        _ => std::future::pending().await,
    }
}

/// Whether the engine has merely closed its store before the views were closed.
fn is_shutdown(error: &ViewError) -> bool {
    matches!(error, ViewError::Log(HistoryError::Store(StoreError::Closed)))
}

fn warn(error: &ViewError) {
    tracing::warn!(%error, "a view is in trouble");
}
