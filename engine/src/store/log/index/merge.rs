//! Merges runs, a slice at a time, so that a lookup has few to read.

use std::{ops::Range, sync::Arc, vec};

use super::{Entry, Run, RunWriter, Unreadable};
use crate::store::log::{Result, segments::Segments};

const LEAST_RUNS: usize = 4;
/// Entries to merge before a waiting checkpoint gets its turn.
const SLICE_ENTRIES: usize = if cfg!(test) { 16 } else { 1 << 19 };

pub struct Merge {
    /// Which of the index's runs are being merged. New ones only ever come after them.
    pub replaces: Range<usize>,
    pub output: RunWriter,
    inputs: Vec<Input>,
}

struct Input {
    run: Arc<Run>,
    next_block: u64,
    entries: vec::IntoIter<Entry>,
}

impl Merge {
    /// Begins with the oldest run that the newer ones together have outgrown, if there is one.
    ///
    /// So sizes fall off geometrically, and an entry is rewritten a logarithmic number of times.
    pub fn begin(segments: &Segments, runs: &[Arc<Run>]) -> Result<Option<Self>> {
        let entries_from = |at: usize| runs[at..].iter().map(|run| run.label.entries).sum::<u64>();
        let mut starts = 0..runs.len().saturating_sub(LEAST_RUNS - 1);
        let Some(start) = starts.find(|&at| runs[at].label.entries <= entries_from(at + 1)) else {
            return Ok(None);
        };
        let input =
            |run: &Arc<Run>| Input { run: run.clone(), next_block: 0, entries: <_>::default() };
        Ok(Some(Self {
            replaces: start..runs.len(),
            output: RunWriter::new(segments, entries_from(start))?,
            inputs: runs[start..].iter().map(input).collect(),
        }))
    }

    /// Merges one slice, and says whether that was the last.
    pub fn advance(&mut self) -> Result<Result<bool, Unreadable>> {
        for _ in 0..SLICE_ENTRIES {
            match self.take_least() {
                Ok(Some(entry)) => self.output.push(entry)?,
                finished => return Ok(finished.map(|_| true)),
            }
        }
        Ok(Ok(false))
    }

    fn take_least(&mut self) -> Result<Option<Entry>, Unreadable> {
        for input in &mut self.inputs {
            if input.entries.len() == 0 && input.next_block < input.run.label.blocks() {
                input.entries = input.run.block(input.next_block)?.into_iter();
                input.next_block += 1;
            }
        }
        let unfinished = self.inputs.iter_mut().filter(|input| input.entries.len() > 0);
        let least = unfinished.min_by_key(|input| input.entries.as_slice()[0]);
        Ok(least.and_then(|input| input.entries.next()))
    }
}
