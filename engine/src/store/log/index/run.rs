//! An immutable file of index entries, sorted by hash, in checksummed blocks.

use serde::{Deserialize, Serialize};

use super::{Entry, Unreadable};
use crate::store::log::{
    Result,
    envelope::{self, LogId},
    folder::Handle,
    segments::Segments,
};

pub const SUFFIX: &str = ".index";

const BLOCK_BYTES: usize = 4096;
const ENTRY_BYTES: usize = 16;
const CHECKSUM_AT: usize = BLOCK_BYTES - 8;
const BLOCK_ENTRIES: u64 = (CHECKSUM_AT / ENTRY_BYTES) as u64;

/// Bytes to write at once.
const WRITE_BYTES: usize = 256 << 10;
/// Bytes to write between syncs, so that a commit never queues behind a long one.
const SYNC_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunLabel {
    id: u64,
    pub entries: u64,
}

impl RunLabel {
    pub fn file_name(self) -> String {
        format!("{:016x}{SUFFIX}", self.id)
    }

    pub fn blocks(self) -> u64 {
        self.entries.div_ceil(BLOCK_ENTRIES)
    }

    fn checksum(self, log: LogId, block: u64, bytes: &[u8]) -> [u8; 8] {
        log.hash(self.id.wrapping_add(block), &bytes[..CHECKSUM_AT]).to_le_bytes()
    }
}

/// The header takes the place of one block.
fn offset(block: u64) -> u64 {
    block.saturating_add(1).saturating_mul(BLOCK_BYTES as u64)
}

pub struct Run {
    pub label: RunLabel,
    log: LogId,
    file: Handle,
}

impl Run {
    /// `None` if the file is missing, cut short or not that run.
    pub fn open(segments: &Segments, label: RunLabel) -> Result<Option<Self>> {
        let Some(file) = segments.folder.open(&label.file_name())? else { return Ok(None) };
        let found = envelope::unwrap_of(segments.log, &file, &file.read(0, BLOCK_BYTES)?)?;
        let whole = found == Some(label) && file.len()? == offset(label.blocks());
        Ok(whole.then_some(Self { label, log: segments.log, file }))
    }

    pub fn block(&self, block: u64) -> Result<Vec<Entry>, Unreadable> {
        let mut bytes = [0; BLOCK_BYTES];
        self.file.read_at(offset(block), &mut bytes).map_err(|_| Unreadable)?;
        if bytes[CHECKSUM_AT..] != self.label.checksum(self.log, block, &bytes) {
            return Err(Unreadable);
        }
        let count = (self.label.entries - block * BLOCK_ENTRIES).min(BLOCK_ENTRIES) as usize;
        let entries = bytes.as_chunks().0[..count].iter().map(|&entry| u128::from_le_bytes(entry));
        Ok(entries.map(|both| Entry { hash: both as u64, position: (both >> 64) as u64 }).collect())
    }

    /// The positions under `hash`, in order.
    ///
    /// Hashes are spread evenly, so a hash tells roughly which block it is in, and a miss tells by
    /// how much. That takes two or three reads, and nothing in memory.
    pub fn find(&self, hash: u64) -> Result<Vec<u64>, Unreadable> {
        let blocks_in = |span: u64| {
            ((u128::from(span) * u128::from(self.label.entries)) >> 64) as u64 / BLOCK_ENTRIES
        };
        // Narrows down to the first block whose last hash is not below `hash`.
        let (mut low, mut high) = (0, self.label.blocks());
        let mut guess = blocks_in(hash);
        while low < high {
            let at = guess.clamp(low, high - 1);
            let block = self.block(at)?;
            let (first, last) = (block[0].hash, block[block.len() - 1].hash);
            if last < hash {
                (low, guess) = (at + 1, at + 1 + blocks_in(hash - last));
            } else if first >= hash {
                (high, guess) = (at, at.saturating_sub(1 + blocks_in(first - hash)));
            } else if last > hash {
                return Ok(positions(&block, hash).collect());
            } else {
                (low, high) = (at, at);
            }
        }
        let mut found = Vec::new();
        for at in low..self.label.blocks() {
            let block = self.block(at)?;
            found.extend(positions(&block, hash));
            if block[block.len() - 1].hash > hash {
                break;
            }
        }
        Ok(found)
    }
}

fn positions(block: &[Entry], hash: u64) -> impl Iterator<Item = u64> {
    block.iter().filter(move |entry| entry.hash == hash).map(|entry| entry.position)
}

/// Writes a run. Nothing refers to the file until it is finished, so it needs no other name.
pub struct RunWriter {
    run: Run,
    pushed: u64,
    written: u64,
    buffer: Vec<u8>,
}

impl RunWriter {
    pub fn new(segments: &Segments, entries: u64) -> Result<Self> {
        let label = RunLabel { id: envelope::random(), entries };
        let file = segments.folder.edit(&label.file_name())?;
        let mut buffer = envelope::wrap(segments.log, &label);
        buffer.resize(BLOCK_BYTES, 0);
        Ok(Self { run: Run { label, log: segments.log, file }, pushed: 0, written: 0, buffer })
    }

    pub fn label(&self) -> RunLabel {
        self.run.label
    }

    /// Adds the next entry in order.
    pub fn push(&mut self, entry: Entry) -> Result<()> {
        self.buffer.extend_from_slice(&entry.hash.to_le_bytes());
        self.buffer.extend_from_slice(&entry.position.to_le_bytes());
        self.pushed += 1;
        if self.pushed.is_multiple_of(BLOCK_ENTRIES) || self.pushed == self.run.label.entries {
            let start = self.buffer.len() - self.buffer.len() % BLOCK_BYTES;
            self.buffer.resize(start + CHECKSUM_AT, 0);
            let block = (self.pushed - 1) / BLOCK_ENTRIES;
            self.buffer.extend(self.run.label.checksum(self.run.log, block, &self.buffer[start..]));
            if self.buffer.len() >= WRITE_BYTES {
                self.flush()?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Run> {
        self.flush()?;
        self.run.file.sync()?;
        Ok(self.run)
    }

    fn flush(&mut self) -> Result<()> {
        self.run.file.write_at(self.written, &self.buffer)?;
        self.written += self.buffer.len() as u64;
        self.buffer.clear();
        if self.written.is_multiple_of(SYNC_BYTES) { self.run.file.sync() } else { Ok(()) }
    }
}
