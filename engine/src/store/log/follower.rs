//! Reads a log that another process may be writing, and changes nothing.

use std::sync::Arc;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::{
    Result, Sizes, StoreError,
    catalog::{Catalog, Tip},
    checkpoint,
    folder::Handle,
    frame::Place,
    head::{self, Head},
    index::{Index, Unreadable},
    recovery,
    segments::Segments,
    window::{BAD_FRAME, Window},
};
use crate::store::OpenStreams;

pub struct Follower {
    segments: Arc<Segments>,
    sizes: Sizes,
    progress: Mutex<Progress>,
    /// Loaded when first needed, with the position at which to look for a newer checkpoint.
    catalog: Mutex<Option<(Catalog, u64)>>,
}

#[derive(Default)]
struct Progress {
    head_file: Option<Handle>,
    durable: Place,
    closed: bool,
}

impl Progress {
    fn read_head(&mut self, segments: &Segments) -> Result<Option<Head>> {
        if self.head_file.is_none() {
            self.head_file = segments.folder.open(head::NAME)?;
        }
        self.head_file.as_ref().map_or(Ok(None), |file| Head::read(file, segments.log))
    }
}

impl Follower {
    pub fn open(segments: Arc<Segments>, sizes: Sizes) -> Result<Self> {
        let mut progress = Progress::default();
        let (head, durable) = match progress.read_head(&segments)? {
            Some(head) => (head, head.durable.position),
            None => {
                let (catalog, durable) = checkpoint::load(&segments, sizes)?;
                (Head { durable: catalog.end, stopped: false }, durable)
            }
        };
        if !segments.has(head.durable)? {
            let end = segments.extent()?.min(head.durable.position.saturating_sub(1));
            return Err(segments.damaged(end, BAD_FRAME));
        }
        // After a power cut the head may be behind, and hide appends that were acknowledged.
        let end = recovery::find_end(&segments, head.durable, durable, |_| Ok(()))?;
        progress.durable = if head.stopped { head.durable } else { end };
        // Or those frames are a commit under way, so they are synced before they are shown.
        let unproven = (progress.durable.position - head.durable.position) as usize;
        for (number, ..) in segments.pieces(head.durable.position, unproven) {
            segments.file(number)?.sync()?;
        }
        Ok(Self { segments, sizes, progress: Mutex::new(progress), catalog: Mutex::default() })
    }

    /// How far the log is durable now.
    pub fn durable(&self) -> Result<Place> {
        let mut progress = self.progress.lock();
        if progress.closed {
            return Err(StoreError::Closed);
        }
        if let Some(head) = progress.read_head(&self.segments)?
            && head.durable.position > progress.durable.position
        {
            progress.durable = head.durable;
        }
        Ok(progress.durable)
    }

    /// The stream's tip, and a position past it up to which the log is durable.
    pub fn tip(&self, stream: &str) -> Result<(Tip, u64)> {
        let catalog = self.catalog()?;
        let (index, end) = (catalog.index.clone(), catalog.end.position);
        if let Some(&tip) = catalog.tips.get(stream) {
            return Ok((tip, end));
        }
        drop(catalog);
        match index.find(&self.segments, stream)? {
            Ok(tip) => Ok((tip, end)),
            Err(Unreadable) => Ok((self.search_log(stream, end)?, end)),
        }
    }

    pub fn open_streams(&self) -> Result<OpenStreams> {
        Ok(self.catalog()?.open_streams())
    }

    pub fn close(&self) {
        self.progress.lock().closed = true;
    }

    /// The catalog, brought up to the end of the log.
    fn catalog(&self) -> Result<MappedMutexGuard<'_, Catalog>> {
        let mut slot = self.catalog.lock();
        let mut end = self.durable()?.position;
        let loaded = match slot.take().filter(|&(_, reload_at)| end < reload_at) {
            Some(loaded) => loaded,
            None => {
                let (catalog, _) = checkpoint::load(&self.segments, self.sizes)?;
                end = self.durable()?.position;
                let reload_at = end + catalog.interval();
                (catalog, reload_at)
            }
        };
        let mut catalog = MutexGuard::map(slot, |slot| &mut slot.insert(loaded).0);
        Window::scanning(&self.segments, end).each(catalog.end.position, |frame| {
            catalog.replay(&frame);
            // With no checkpoint in sight, bounded memory comes before quick answers.
            if catalog.unindexed_bytes() > 16 * catalog.interval() {
                let covers = catalog.end.position;
                catalog.adopt(Arc::new(Index { covers, lost: true, ..Index::default() }));
            }
            Ok(())
        })?;
        Ok(catalog)
    }

    /// Only a writer can mend the index, so meanwhile a reader does without.
    fn search_log(&self, stream: &str, end: u64) -> Result<Tip> {
        let mut tip = Tip::default();
        Window::scanning(&self.segments, end).each(0, |frame| {
            if frame.stream == stream {
                tip = tip.after_frame(&frame);
            }
            Ok(())
        })?;
        Ok(tip)
    }
}
