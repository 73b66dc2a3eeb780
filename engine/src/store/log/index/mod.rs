//! Finds a closed stream's last frame, in memory that does not grow with the number of streams.

mod filter;
mod merge;
mod run;

pub use filter::Filter;
pub use merge::Merge;
pub use run::{Run, RunLabel, RunWriter, SUFFIX};

use std::sync::Arc;

use super::{Result, catalog::Tip, envelope::LogId, segments::Segments, window::Window};

/// A frame that closed a stream. Names that share a hash are told apart by reading the frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub hash: u64,
    pub position: u64,
}

impl Entry {
    pub fn new(log: LogId, stream: &str, position: u64) -> Self {
        Self { hash: hash(log, stream), position }
    }
}

fn hash(log: LogId, stream: &str) -> u64 {
    log.hash(0, stream.as_bytes())
}

/// The streams that were closed at one position in the log.
#[derive(Clone, Default)]
pub struct Index {
    /// Oldest first.
    pub runs: Vec<Arc<Run>>,
    /// That position.
    pub covers: u64,
    /// Holds every hash in the runs. The writer builds it in the background.
    pub filter: Option<Arc<Filter>>,
    /// The runs are lost, and only a scan of the log can answer.
    pub lost: bool,
}

/// The index cannot answer, though the log may be sound.
pub struct Unreadable;

impl Index {
    /// Whether memory alone proves that the stream is not here.
    pub fn rules_out(&self, log: LogId, stream: &str) -> bool {
        self.runs.is_empty() && !self.lost
            || self.filter.as_ref().is_some_and(|filter| !filter.may_hold(hash(log, stream)))
    }

    /// The stream's tip, which has length 0 if it is not here.
    pub fn find(&self, segments: &Segments, stream: &str) -> Result<Result<Tip, Unreadable>> {
        if self.lost {
            return Ok(Err(Unreadable));
        }
        let hash = hash(segments.log, stream);
        let mut window = Window::probing(segments, self.covers);
        for run in self.runs.iter().rev() {
            let Ok(positions) = run.find(hash) else { return Ok(Err(Unreadable)) };
            for position in positions.into_iter().rev() {
                let frame = window.frame(position)?;
                if frame.stream == stream {
                    return Ok(Ok(Tip::default().after_frame(&frame)));
                }
            }
        }
        Ok(Ok(Tip::default()))
    }
}
