//! What the participants did and the callers were told, in a file, which outlives a kill.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

pub const STEPS: usize = 4;

/// A saga's row: for each step its state and a byte of its key; then what its caller was told.
/// It has an even length, so that no entry lies across two pages, where a kill could tear it.
const ROW_BYTES: usize = 2 * STEPS + 2;
const TOLD_AT: usize = 2 * STEPS;

const UNTOUCHED: u8 = 0;
const DONE: u8 = 1;
const UNDONE: u8 = 2;

pub struct Books(File);

impl Books {
    pub fn open(path: &Path, sagas: u64) -> io::Result<Self> {
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        file.set_len(offset(sagas, 0)).map(|()| Self(file))
    }

    /// Books an action or its compensation. An `Err` is a call that should never have come.
    pub fn book(&self, saga: u64, step: usize, action_key: &str, undo: bool) -> Result<(), String> {
        let key = action_key.bytes().fold(0u8, |sum, byte| sum.rotate_left(1) ^ byte);
        let row = self.row(saga);
        let (state, states) = (row[2 * step], row[..TOLD_AT].iter().step_by(2));
        let problem = match undo {
            _ if state != UNTOUCHED && row[2 * step + 1] != key => "its key has changed",
            _ if row[TOLD_AT] != UNTOUCHED => "its caller already has the outcome",
            false if states.clone().any(|&state| state == UNDONE) => "the rollback has begun",
            false if states.clone().take(step).any(|&state| state != DONE) => "it is too early",
            true if states.skip(step + 1).any(|&state| state == DONE) => {
                "a later step is not undone"
            }
            _ => {
                self.write(saga, 2 * step, &[if undo { UNDONE } else { DONE }, key]);
                return Ok(());
            }
        };
        Err(format!("saga {saga}, step {step}, undo {undo}: {problem}: {row:?}"))
    }

    pub fn tell(&self, saga: u64, completed: bool) {
        self.write(saga, TOLD_AT, &[if completed { DONE } else { UNDONE }]);
    }

    pub fn was_told(&self, saga: u64) -> bool {
        self.row(saga)[TOLD_AT] != UNTOUCHED
    }

    /// How many callers in a row, from the first, have their outcome.
    pub fn told_so_far(&self) -> u64 {
        let (mut reader, mut row, mut told) = (BufReader::new(&self.0), [0; ROW_BYTES], 0);
        while reader.read_exact(&mut row).is_ok() && row[TOLD_AT] != UNTOUCHED {
            told += 1;
        }
        told
    }

    /// Checks that all was done or nothing is, as the log says, and that the caller was told so.
    pub fn check(&self, saga: u64, completed: bool) -> Result<(), String> {
        let row = self.row(saga);
        let agrees = row.iter().step_by(2).all(|&state| (state == DONE) == completed);
        if agrees && row[TOLD_AT] != UNTOUCHED {
            return Ok(());
        }
        Err(format!("saga {saga} has completed: {completed}, and the books say {row:?}"))
    }

    fn row(&self, saga: u64) -> [u8; ROW_BYTES] {
        let mut row = [0; ROW_BYTES];
        self.0.read_exact_at(&mut row, offset(saga, 0)).expect("the books can be read");
        row
    }

    fn write(&self, saga: u64, at: usize, bytes: &[u8]) {
        self.0.write_all_at(bytes, offset(saga, at)).expect("the books can be written");
    }
}

fn offset(saga: u64, at: usize) -> u64 {
    saga * ROW_BYTES as u64 + at as u64
}
