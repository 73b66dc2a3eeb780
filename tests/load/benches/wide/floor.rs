//! What a case cannot avoid, timed with no engine.

use std::io::{Seek, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use sagafold::store::{Append, Listing, NewEvent, Store};

const SAMPLE: Duration = Duration::from_millis(100);

/// Commits that must follow one another, the values that they carry in all, and time in steps.
pub struct Work {
    pub commits: f64,
    pub bytes: f64,
    pub waiting: Duration,
}

impl Work {
    pub fn in_one_commit(bytes: u64) -> Self {
        Self { commits: 1.0, bytes: bytes as f64, waiting: Duration::ZERO }
    }

    /// As writes and syncs over a file's zeros, which is the quickest way to a disk.
    pub async fn on_disk(&self, directory: &Path) -> Duration {
        const FILE_BYTES: usize = 8 << 20;
        let mut file = tempfile::tempfile_in(directory).unwrap();
        (0..FILE_BYTES / 4096).for_each(|_| file.write_all(&[0; 4096]).unwrap());
        file.sync_all().unwrap();
        let commit = async |bytes: &[u8]| {
            if file.stream_position().unwrap() as usize + bytes.len() > FILE_BYTES {
                file.rewind().unwrap();
            }
            file.write_all(bytes).and_then(|()| file.sync_data()).unwrap();
        };
        self.time(FILE_BYTES, commit).await
    }

    /// As appends of one event each, which on a server is a round trip and a commit.
    pub async fn on_store(&self, store: &dyn Store) -> Duration {
        let commit = async |bytes: &[u8]| {
            let (id, time) = (ulid::Ulid::new(), chrono::DateTime::UNIX_EPOCH);
            let data = [br#"{"x":""#, bytes, br#""}"#].concat().into();
            let events = vec![NewEvent { id, time, kind: "Floor".into(), data }];
            let stream = format!("floor-{id}").into();
            let append = Append { stream, version: 0, events, listing: Listing::Closed };
            store.append(&append).await.unwrap();
        };
        self.time(1_000_000, commit).await
    }

    /// Times a sample of the commits. One of more than `most` bytes counts as several.
    async fn time(&self, most: usize, mut commit: impl AsyncFnMut(&[u8])) -> Duration {
        let commits = self.commits.max(self.bytes / most as f64);
        let bytes = vec![b'x'; (self.bytes / commits).max(1.0) as usize];
        let (began, mut times) = (Instant::now(), Vec::new());
        while times.len() < 3 || began.elapsed() < SAMPLE {
            let began = Instant::now();
            commit(&bytes).await;
            times.push(began.elapsed());
        }
        times.sort();
        self.waiting + times[times.len() / 2].mul_f64(commits)
    }
}
