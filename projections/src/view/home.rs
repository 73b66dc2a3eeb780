//! A view's directory.
//!
//! | Name | Is |
//! |---|---|
//! | A number | A generation. The highest that has caught up is the live one |
//! | `check-…` | A generation made for a check |
//! | `lock` | Locked by the process that has the view open |
//! | `status.json` | What that process last said of the view, for other processes |
//! | `rebuild` | Another process's request for a rebuild |

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use super::status::Standing;
use super::{Result, ViewError};

const LOCK: &str = "lock";
pub(super) const STATUS: &str = "status.json";
pub(super) const REBUILD: &str = "rebuild";
pub(super) const CHECK_PREFIX: &str = "check-";

pub(super) struct Home {
    pub path: PathBuf,
    _lock: File,
}

impl Home {
    /// Makes the directory, private to its owner, and locks it.
    pub fn claim(path: &Path) -> Result<Self> {
        let mut directory = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut directory, 0o700);
        directory.recursive(true).create(path).map_err(ViewError::files(path))?;
        let lock = File::create(path.join(LOCK)).map_err(ViewError::files(path))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.into(), _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(ViewError::InUse { place: path.into() }),
            Err(TryLockError::Error(error)) => Err(ViewError::files(path)(error)),
        }
    }

    /// Claims the directory again if someone has deleted it.
    pub fn mend(&mut self) -> Result<()> {
        if !self.path.join(LOCK).exists() {
            *self = Self::claim(&self.path)?;
        }
        Ok(())
    }

    fn names(&self) -> Result<Vec<String>> {
        let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().display().to_string());
        let names = fs::read_dir(&self.path).and_then(|entries| entries.map(name).collect());
        names.map_err(ViewError::files(&self.path))
    }

    fn numbers(&self) -> Result<Vec<u64>> {
        let mut numbers: Vec<_> = self.names()?.iter().filter_map(|it| it.parse().ok()).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// The generations, newest first.
    pub fn generations(&self) -> Result<Vec<PathBuf>> {
        Ok(self.numbers()?.iter().rev().map(|it| self.path.join(it.to_string())).collect())
    }

    pub fn next_generation(&self) -> Result<PathBuf> {
        Ok(self.path.join((self.numbers()?.last().unwrap_or(&0) + 1).to_string()))
    }

    /// Removes what checks left behind when their process was killed.
    pub fn remove_checks(&self) -> Result<()> {
        let mut checks = self.names()?.into_iter().filter(|name| name.starts_with(CHECK_PREFIX));
        checks.try_for_each(|name| remove(&self.path.join(name)))
    }

    pub fn is_rebuild_requested(&self) -> bool {
        self.path.join(REBUILD).exists()
    }

    pub fn forget_request(&self) {
        _ = fs::remove_file(self.path.join(REBUILD));
    }

    pub fn post(&self, standing: &Standing) -> Result<()> {
        let draft = self.path.join(STATUS).with_extension("tmp");
        fs::write(&draft, serde_json::to_vec(standing).expect("it is plain data"))
            .and_then(|()| fs::rename(&draft, self.path.join(STATUS)))
            .map_err(ViewError::files(&self.path))
    }
}

pub(super) fn remove(generation: &Path) -> Result<()> {
    fs::remove_dir_all(generation).map_err(ViewError::files(generation))
}
