//! Keeps the derived files: writes checkpoints, merges runs, and rebuilds a damaged index.

use std::{mem, ops::ControlFlow, sync::Arc};

use super::{
    Result,
    catalog::Snapshot,
    checkpoint,
    index::{self, Entry, Filter, Index, Merge, Run, RunWriter, Unreadable},
    segments::Segments,
    window::Window,
};
use crate::store::Listing;

/// Entries to sort in memory when rebuilding.
const REBUILD_ENTRIES: usize = if cfg!(test) { 8 } else { 1 << 20 };

pub struct Indexer {
    segments: Arc<Segments>,
    index: Index,
    merge: Option<Merge>,
    /// Whether the checkpoint on disk names runs that have since been replaced.
    pub unsaved: bool,
}

impl Indexer {
    pub fn new(segments: Arc<Segments>, index: &Index) -> Self {
        Self { segments, index: index.clone(), merge: None, unsaved: false }
    }

    pub fn index(&self) -> Arc<Index> {
        Arc::new(self.index.clone())
    }

    /// Saves a snapshot, all of which must be durable, and returns the index that covers it.
    pub fn checkpoint(&mut self, mut snapshot: Snapshot) -> Result<Arc<Index>> {
        self.add_run(mem::take(&mut snapshot.closed))?;
        self.index.covers = snapshot.end.position;
        checkpoint::save(&self.segments, &snapshot, &self.index)?;
        self.unsaved = false;
        self.remove_unused()?;
        Ok(self.index())
    }

    /// Does a slice of merging, and says whether there may be more to do.
    pub fn merge_some(&mut self) -> Result<ControlFlow<()>> {
        let merge = match self.merge.take() {
            None => Merge::begin(&self.segments, &self.index.runs)?,
            begun => begun,
        };
        let Some(mut merge) = merge else { return Ok(ControlFlow::Break(())) };
        match merge.advance()? {
            Ok(false) => self.merge = Some(merge),
            Ok(true) => {
                self.index.runs.splice(merge.replaces, [Arc::new(merge.output.finish()?)]);
                self.unsaved = true;
            }
            Err(Unreadable) => self.rebuild()?,
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Builds the filter if it is wanted and missing, which also checks every run.
    pub fn ensure_filter(&mut self) -> Result<()> {
        let hashes: u64 = self.index.runs.iter().map(|run| run.label.entries).sum();
        if self.index.filter.is_some() || !(1..Filter::USEFUL_HASHES).contains(&hashes) {
            return Ok(());
        }
        let filter = Filter::new();
        let add = |run: &Arc<Run>| {
            (0..run.label.blocks()).try_for_each(|block| {
                run.block(block).map(|block| block.iter().for_each(|entry| filter.add(entry.hash)))
            })
        };
        match self.index.runs.iter().try_for_each(add) {
            Ok(()) => self.index.filter = Some(Arc::new(filter)),
            Err(Unreadable) => self.rebuild()?,
        }
        Ok(())
    }

    /// Makes the runs again from the log. If that fails, the old ones stay.
    pub fn rebuild(&mut self) -> Result<()> {
        tracing::warn!(log = self.segments.folder.place(), "the index is damaged; rebuilding it");
        let covers = self.index.covers;
        let filter = Some(Arc::new(Filter::new()));
        let mut fresh =
            Self::new(self.segments.clone(), &Index { covers, filter, ..<_>::default() });
        let mut entries = Vec::new();
        Window::scanning(&self.segments, covers).each(0, |frame| {
            if frame.listing == Listing::Closed {
                entries.push(Entry::new(self.segments.log, &frame.stream, frame.outline.position));
            }
            if entries.len() < REBUILD_ENTRIES {
                Ok(())
            } else {
                fresh.add_run(mem::take(&mut entries))
            }
        })?;
        fresh.add_run(entries)?;
        *self = Self { unsaved: true, ..fresh };
        Ok(())
    }

    /// Gives up any merge under way, and removes its file.
    pub fn abandon_merge(&mut self) -> Result<()> {
        self.merge = None;
        self.remove_unused()
    }

    fn add_run(&mut self, mut entries: Vec<Entry>) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        entries.sort_unstable();
        let mut writer = RunWriter::new(&self.segments, entries.len() as u64)?;
        for entry in entries {
            writer.push(entry)?;
            if let Some(filter) = &self.index.filter {
                filter.add(entry.hash);
            }
        }
        self.index.runs.push(Arc::new(writer.finish()?));
        Ok(())
    }

    fn remove_unused(&self) -> Result<()> {
        let merging = self.merge.iter().map(|merge| merge.output.label());
        let labels = self.index.runs.iter().map(|run| run.label).chain(merging);
        let used: Vec<_> = labels.map(|label| label.file_name()).collect();
        let unused = |name: &str| name.ends_with(index::SUFFIX) && used.iter().all(|u| u != name);
        self.segments.folder.remove_where(unused)
    }
}
