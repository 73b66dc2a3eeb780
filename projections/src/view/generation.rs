//! One filling of a view: a sled database in a directory of its own, since sled frees space in no
//! other way.
//!
//! sled reports damage to whatever its last snapshot covers, and it makes one only on opening.
//! Damage to later writes can drop rows without a word. So each checkpoint carries a sum of the
//! rows, which opening checks, unless a clean close has vouched that a snapshot covers them all.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use backon::{BlockingRetryable, ConstantBuilder};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sled::IVec;
use twox_hash::XxHash3_64;

use super::checkpoint::Checkpoint;
use super::{Pause, Reader, Result, ViewError};

/// No table's key begins with this.
const CHECKPOINT_KEY: &[u8] = &[u8::MAX];

/// The file in which a clean close leaves a copy of the checkpoint.
const CLOSED_AT: &str = "closed-at";

const CACHE_BYTES: u64 = 32 << 20;

/// sled evicts from each of its 256 shards only at every 64th access, whatever the pages' size. A
/// scan of large rows would stay in memory whole, so such a row is accessed once for this many bytes.
const BYTES_AN_ACCESS: usize = 256;
const ACCESSES_AN_EVICTION: usize = 64;

/// A stored key, and its new row if it has one.
pub(super) type Change = (Box<[u8]>, Option<Vec<u8>>);

#[derive(Clone, Default, Serialize, Deserialize)]
struct Stored {
    checkpoint: Checkpoint,
    /// The exclusive or of all rows' hashes.
    sum: u64,
}

impl Stored {
    fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("it is plain data")
    }
}

pub(super) struct Generation {
    pub path: PathBuf,
    /// A sled scan can see half a batch, so a batch is written under this lock. `None` once closed.
    db: async_lock::RwLock<Option<sled::Db>>,
    stored: Mutex<Stored>,
    /// Whether an earlier process wrote it.
    inherited: bool,
    damage: OnceLock<String>,
    pub pause: Mutex<Option<Pause>>,
}

impl Generation {
    /// Opens what is in `path`, or begins there at `fresh`. This blocks, as do writing and closing.
    pub fn open(path: PathBuf, fresh: Option<Checkpoint>) -> Result<Self> {
        let (db, stored, damage, pause) = Default::default();
        let generation = Self { path, db, stored, inherited: fresh.is_none(), damage, pause };
        let db = match generation.guard(|| Ok(open_sled(&generation.path)))? {
            Ok(db) => db,
            Err(error) if fresh.is_some() => return Err(ViewError::files(&generation.path)(error)),
            Err(error) => return Err(generation.damaged(error)),
        };
        *generation.db.write_blocking() = Some(db);
        match fresh {
            Some(fresh) => generation.commit(Vec::new(), &fresh)?,
            None => generation.take_up()?,
        }
        generation.flush()?;
        Ok(generation)
    }

    fn take_up(&self) -> Result<()> {
        let db = self.db()?;
        let stored = self.guard(|| db.get(CHECKPOINT_KEY))?;
        let stored = stored.and_then(|stored| serde_json::from_slice::<Stored>(&stored).ok());
        let stored = stored.ok_or_else(|| self.damaged("it has no checkpoint"))?;
        if !self.is_vouched_for(&stored)
            && self.rows()?.fold(0, |sum, (key, row)| sum ^ hash(&key, &row)) != stored.sum
        {
            return Err(self.damaged("its rows do not match its checkpoint"));
        }
        *self.stored.lock() = stored;
        self.soundness()
    }

    fn is_vouched_for(&self, stored: &Stored) -> bool {
        fs::read(self.path.join(CLOSED_AT)).is_ok_and(|closed_at| closed_at == stored.encode())
    }

    /// All rows, up to any damage, which [`soundness`](Self::soundness) then reports.
    pub fn rows(&self) -> Result<impl Iterator<Item = (IVec, IVec)>> {
        let db = self.db()?;
        let mut rows = db.range(..CHECKPOINT_KEY);
        Ok(std::iter::from_fn(move || self.guard(|| weighed(&db, rows.next())).ok()?))
    }

    pub fn checkpoint(&self) -> Checkpoint {
        self.stored.lock().checkpoint.clone()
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
    pub fn commit(&self, changes: Vec<Change>, checkpoint: &Checkpoint) -> Result<()> {
        self.soundness()?;
        let (db, mut batch) = (self.db()?, sled::Batch::default());
        let mut stored = Stored { checkpoint: checkpoint.clone(), sum: self.stored.lock().sum };
        for (key, row) in changes {
            let old = self.guard(|| get(&db, &key))?;
            stored.sum ^= old.map_or(0, |old| hash(&key, &old));
            stored.sum ^= row.as_ref().map_or(0, |row| hash(&key, row));
            match row {
                Some(row) => batch.insert(key, row),
                None => batch.remove(key),
            }
        }
        batch.insert(CHECKPOINT_KEY, stored.encode());
        let _no_readers = self.db.write_blocking();
        self.guard(|| db.apply_batch(batch))?;
        *self.stored.lock() = stored;
        Ok(())
    }

    pub fn flush(&self) -> Result<()> {
        let db = self.db()?;
        self.guard(|| db.flush()).map(drop)
    }

    /// Waits for readers, and lets go of the files. Whatever fails here costs only a slower opening.
    pub fn close(&self) {
        if self.flush().and(self.soundness()).is_err() {
            return self.discard();
        }
        self.release();
        let stored = self.stored.lock().clone();
        if !self.is_vouched_for(&stored) && self.guard(|| open_sled(&self.path).map(drop)).is_ok() {
            _ = fs::write(self.path.join(CLOSED_AT), stored.encode());
        }
    }

    /// Closes it and frees its space. What cannot be removed now is removed at the next opening.
    pub fn discard(&self) {
        self.release();
        _ = fs::remove_dir_all(&self.path);
    }

    fn release(&self) {
        let db = self.db.write_blocking().take();
        _ = catch_unwind(AssertUnwindSafe(|| drop(db)));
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

fn open_sled(path: &Path) -> sled::Result<sled::Db> {
    let config = sled::Config::new().path(path).cache_capacity(CACHE_BYTES);
    // sled lets go of its file a few milliseconds after it is dropped.
    let pauses = ConstantBuilder::new().with_delay(Duration::from_millis(2)).with_max_times(1000);
    let is_locked = |error: &sled::Error| error.to_string().contains("could not acquire lock");
    (|| config.open()).retry(pauses).when(is_locked).call()
}

pub(super) fn get(db: &sled::Db, key: &[u8]) -> sled::Result<Option<IVec>> {
    db.get(key)?.map(|row| weigh(db, key, &row).map(|()| row)).transpose()
}

/// Takes what a scan gave.
pub(super) fn weighed(
    db: &sled::Db,
    next: Option<sled::Result<(IVec, IVec)>>,
) -> sled::Result<Option<(IVec, IVec)>> {
    next.transpose()?.map(|(key, row)| weigh(db, &key, &row).map(|()| (key, row))).transpose()
}

fn weigh(db: &sled::Db, key: &[u8], row: &[u8]) -> sled::Result<()> {
    let accesses = (row.len() / BYTES_AN_ACCESS).min(ACCESSES_AN_EVICTION);
    (0..accesses).try_for_each(|_| db.contains_key(key).map(drop))
}

fn hash(key: &[u8], row: &[u8]) -> u64 {
    XxHash3_64::oneshot_with_seed(XxHash3_64::oneshot(key), row)
}

/// Turns a panic into an error.
pub(super) fn contain<T>(call: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied());
        Err(format!("it panicked: {}", text.unwrap_or("no message")))
    })
}
