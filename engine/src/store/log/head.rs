//! The file that says how far the log is durable. The writer holds its lock.
//!
//! It is overwritten after every commit but seldom synced, so a power cut can leave it behind the
//! log, though never ahead.

use serde::{Deserialize, Serialize};

use super::{
    Result,
    envelope::{self, LogId},
    folder::{Folder, Handle},
    frame::Place,
};

pub const NAME: &str = "head";
pub const BYTES: usize = 64;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Head {
    pub durable: Place,
    /// A write or sync failed. What follows may be in the page cache only, and no sync will tell.
    pub stopped: bool,
}

impl Head {
    /// `None` if the file is empty or damaged.
    pub fn read(file: &Handle, log: LogId) -> Result<Option<Self>> {
        let mut bytes = file.read(0, BYTES)?;
        loop {
            if let Some(head) = envelope::unwrap_of(log, file, &bytes)? {
                return Ok(Some(head));
            }
            // A read that overlaps the writer's write can be torn; damage stays the same.
            std::thread::yield_now();
            let again = file.read(0, BYTES)?;
            if again == bytes {
                return Ok(None);
            }
            bytes = again;
        }
    }

    pub fn write(self, file: &Handle, log: LogId) -> Result<()> {
        let mut bytes = envelope::wrap(log, &self);
        bytes.resize(BYTES, 0);
        file.write_at(0, &bytes)
    }
}

/// The head file, locked: the right to write to a log.
pub struct Lock(pub Handle);

impl Lock {
    /// `None` if another writer has it.
    pub fn take(folder: &Folder) -> Result<Option<Self>> {
        let file = folder.edit(NAME)?;
        Ok(file.try_lock()?.then(|| Self(file)))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing would not be enough while a child that was just forked shares the descriptor.
        let _ = self.0.unlock();
    }
}
