//! Moves one generation along the log.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;
use std::time::{Duration, Instant};

use sagafold::store::Cursor;

use super::batch::{Batch, Halt};
use super::generation::Generation;
use super::shared::Shared;
use super::skips::{self, EventAt};
use super::{Reader, Result};
use crate::replay::Replay;

/// How long a stint may go on before its work is committed and others get a turn.
const STINT: Duration = Duration::from_millis(100);

pub(super) struct Filler {
    pub generation: Arc<Generation>,
    /// The log's end when this filler began.
    pub goal: Cursor,
    /// A replay at the generation's cursor, with the skips known when it began.
    replay: Option<(Replay, Vec<EventAt>)>,
}

impl Filler {
    pub async fn new(shared: &Shared, generation: Arc<Generation>) -> Result<Self> {
        Ok(Self { generation, goal: shared.store.head().await?, replay: None })
    }

    /// Works for a stint, or until `until` events are accounted for, and says whether it could go
    /// on at once. This blocks.
    pub async fn advance(&mut self, shared: &Shared, mut until: u64) -> Result<bool> {
        if let Some(pause) = self.generation.pause() {
            let skips = skips::load(&*shared.store, shared.name()).await?;
            if !skips.contains(&pause.event()) {
                return Ok(false);
            }
            *self.generation.pause.lock() = None;
        }
        loop {
            match self.stint(shared, until).await? {
                Ok(more) => return Ok(more),
                Err(Halt::RedoUntil(events)) => until = events,
                Err(Halt::Error(error)) => return Err(error),
                Err(Halt::Pause(pause)) => {
                    let (view, stream, version) = (&**shared.name(), &*pause.stream, pause.version);
                    tracing::error!(view, stream, version, "a view is paused at an event");
                    *self.generation.pause.lock() = Some(pause);
                    return Ok(false);
                }
            }
        }
    }

    async fn stint(&mut self, shared: &Shared, until: u64) -> Result<Result<bool, Halt>> {
        let (generation, began) = (&*self.generation, Instant::now());
        let (mut replay, skips) = match self.replay.take() {
            Some(replay) => replay,
            None => (
                Replay::new(Arc::clone(&shared.store), generation.checkpoint().place.cursor),
                skips::load(&*shared.store, shared.name()).await?,
            ),
        };
        let db = generation.db()?;
        let mut batch = Batch::new(&shared.projection, Reader { generation, db: &db }, &skips);
        let (mut more, mut cut_short) = (true, false);
        while more && !cut_short && began.elapsed() < STINT {
            let (mut shown, mut flow) = (0, Continue(()));
            let page = replay.next_page(|record, seen| {
                shown += 1;
                if shown > batch.next.place.beyond && flow.is_continue() {
                    cut_short = batch.next.events >= until || shared.is_stopping();
                    if !cut_short {
                        flow = batch.take(record, seen);
                    }
                }
            });
            more = page.await?;
            match flow {
                Break(halt) => return Ok(Err(halt)),
                Continue(()) if cut_short => {}
                Continue(()) => batch.turn_page(shown, replay.cursor()),
            }
        }
        if let Break(halt) = batch.commit() {
            return Ok(Err(halt));
        }
        if !batch.next.complete {
            // sled would do so only twice a second, and a kill would lose the work since.
            generation.flush()?;
        }
        drop(batch);
        self.replay = (!cut_short).then_some((replay, skips));
        Ok(Ok(more || cut_short))
    }
}
