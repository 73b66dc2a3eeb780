//! One filling of a view: a sled database in a directory of its own, since sled frees space in no
//! other way.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use backon::{BlockingRetryable, ConstantBuilder};
use parking_lot::Mutex;

use super::checkpoint::Checkpoint;
use super::{Pause, Reader, Result, ViewError};

/// No table's key begins with this.
pub(super) const CHECKPOINT_KEY: &[u8] = &[u8::MAX];

const CACHE_BYTES: u64 = 32 << 20;

pub(super) struct Generation {
    pub path: PathBuf,
    /// A sled scan can see half a batch, so a batch is written under this lock. `None` once closed.
    db: async_lock::RwLock<Option<sled::Db>>,
    checkpoint: Mutex<Checkpoint>,
    /// Whether an earlier process wrote it.
    inherited: bool,
    damage: OnceLock<String>,
    pub pause: Mutex<Option<Pause>>,
}

impl Generation {
    /// Opens what is in `path`, or begins there at `fresh`. This blocks, as do writing and closing.
    pub fn open(path: PathBuf, fresh: Option<Checkpoint>) -> Result<Self> {
        let (db, checkpoint, damage, pause) = Default::default();
        let generation = Self { path, db, checkpoint, inherited: fresh.is_none(), damage, pause };
        let config = sled::Config::new().path(&generation.path).cache_capacity(CACHE_BYTES);
        // sled lets go of its file a few milliseconds after it is dropped.
        let pauses =
            ConstantBuilder::new().with_delay(Duration::from_millis(2)).with_max_times(1000);
        let open = || Ok((|| config.open()).retry(pauses).when(is_locked).call());
        let db = match generation.guard(open)? {
            Ok(db) => db,
            Err(error) if fresh.is_some() => return Err(ViewError::files(&generation.path)(error)),
            Err(error) => return Err(generation.damaged(error)),
        };
        let stored = generation.guard(|| db.get(CHECKPOINT_KEY))?;
        *generation.db.write_blocking() = Some(db);
        match (fresh, stored.and_then(|stored| serde_json::from_slice(&stored).ok())) {
            (Some(fresh), _) => generation.commit(sled::Batch::default(), &fresh)?,
            (None, Some(stored)) => *generation.checkpoint.lock() = stored,
            (None, None) => return Err(generation.damaged("it has no checkpoint")),
        }
        generation.flush()?;
        Ok(generation)
    }

    pub fn checkpoint(&self) -> Checkpoint {
        self.checkpoint.lock().clone()
    }

    pub fn pause(&self) -> Option<Pause> {
        self.pause.lock().clone()
    }

    /// Runs a query, unless the generation has been closed.
    pub async fn read<T, Q: FnOnce(Reader<'_>) -> T>(&self, query: Q) -> Result<T, Q> {
        match &*self.db.read().await {
            Some(db) => Ok(query(Reader { generation: self, db })),
            None => Err(query),
        }
    }

    /// The database, for the one writer, which needs no lock to read.
    pub fn db(&self) -> Result<sled::Db> {
        self.db.read_blocking().clone().ok_or(ViewError::Closed)
    }

    /// Writes rows and their checkpoint, all or nothing.
    pub fn commit(&self, mut batch: sled::Batch, checkpoint: &Checkpoint) -> Result<()> {
        self.soundness()?;
        batch.insert(CHECKPOINT_KEY, serde_json::to_vec(checkpoint).expect("it is plain data"));
        let db = self.db.write_blocking();
        let db = db.as_ref().ok_or(ViewError::Closed)?;
        self.guard(|| db.apply_batch(batch))?;
        self.checkpoint.lock().clone_from(checkpoint);
        Ok(())
    }

    pub fn flush(&self) -> Result<()> {
        let db = self.db()?;
        self.guard(|| db.flush()).map(drop)
    }

    /// Waits for readers, and lets go of the files.
    pub fn close(&self) {
        let db = self.db.write_blocking().take();
        _ = self.guard(|| db.map(|db| db.flush()).transpose());
    }

    /// Closes it and frees its space. What cannot be removed now is removed at the next opening.
    pub fn discard(&self) {
        self.close();
        _ = std::fs::remove_dir_all(&self.path);
    }

    /// Calls sled, which reports damage by an error or by a panic.
    pub fn guard<T>(&self, call: impl FnOnce() -> sled::Result<T>) -> Result<T> {
        let outcome = contain(|| call().map_err(|error| error.to_string()));
        outcome.map_err(|problem| self.damaged(problem))
    }

    /// Condemns it.
    pub fn damaged(&self, problem: impl ToString) -> ViewError {
        let problem = self.damage.get_or_init(|| problem.to_string()).clone();
        ViewError::Damaged { place: self.path.clone(), problem }
    }

    pub fn soundness(&self) -> Result<()> {
        self.damage.get().map_or(Ok(()), |problem| Err(self.damaged(problem)))
    }

    /// The error for a row that does not decode. A rebuild helps only if other code wrote it.
    pub fn unfit(&self, table: &str, problem: String) -> ViewError {
        let error = ViewError::Row { table: table.into(), problem };
        if self.inherited { self.damaged(error) } else { error }
    }
}

fn is_locked(error: &sled::Error) -> bool {
    matches!(error, sled::Error::Io(error) if error.to_string().contains("could not acquire lock"))
}

/// Turns a panic into an error.
pub(super) fn contain<T>(call: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied());
        Err(format!("it panicked: {}", text.unwrap_or("no message")))
    })
}
