//! What an exploration has to say.

use std::fmt;

use super::Fault;
use super::fault::Schedule;

/// The lines shown from each end of a long story.
const LINES_SHOWN: usize = 25;

/// What an exploration that found nothing wrong has covered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// All runs.
    pub runs: usize,
    /// Those that rightly left a saga to an operator. The invariant is not asked about them.
    pub left_to_operator: usize,
}

/// A run that went wrong. It displays as the faults, the story, the problem and the replay.
#[derive(Clone, PartialEq, Eq)]
pub struct Finding {
    pub(super) faults: Schedule,
    pub(super) story: Story,
    pub(super) problem: String,
}

/// What happened in a run, a line at a time.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Story(pub Vec<String>);

impl Finding {
    /// The faults and where they struck, as [`replay`](super::Exploration::replay) takes them.
    pub fn faults(&self) -> Vec<(Fault, &str)> {
        self.faults.iter().map(|(fault, at)| (*fault, at.as_str())).collect()
    }

    /// What was wrong.
    pub fn problem(&self) -> &str {
        &self.problem
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.faults.len() {
            0 => writeln!(f, "This goes wrong with no fault at all:")?,
            1 => writeln!(f, "This goes wrong after 1 fault:")?,
            faults => writeln!(f, "This goes wrong after {faults} faults:")?,
        }
        writeln!(f, "\n{}\n{}\n", self.story, self.problem)?;
        let faults = self.faults.iter().map(|(fault, at)| format!("(Fault::{fault:?}, {at:?})"));
        let faults = faults.collect::<Vec<_>>().join(", ");
        write!(f, "To run just this again, add:\n    .replay(&[{faults}])")
    }
}

/// The same as `Display`, so that `unwrap` and `?` in a test print something readable.
impl fmt::Debug for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Finding {}

impl fmt::Display for Story {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let middle = LINES_SHOWN..self.0.len().saturating_sub(LINES_SHOWN);
        for (index, line) in self.0.iter().enumerate() {
            if !middle.contains(&index) || line.contains(": FAULT: ") {
                writeln!(f, "    {line}")?;
            } else if index == middle.start {
                writeln!(f, "    ...")?;
            }
        }
        Ok(())
    }
}
