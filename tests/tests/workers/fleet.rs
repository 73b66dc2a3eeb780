//! Worker processes, and the ways to mistreat them.

use std::collections::BTreeSet;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};

pub struct Fleet {
    arguments: [String; 2],
    workers: Vec<Child>,
    acknowledged: Arc<Mutex<BTreeSet<String>>>,
}

impl Fleet {
    pub fn start(size: usize, store: &str, bank: &str) -> Self {
        let arguments = [store.into(), bank.into()];
        let mut fleet = Self { arguments, workers: Vec::new(), acknowledged: Arc::default() };
        fleet.workers = (0..size).map(|_| fleet.spawn()).collect();
        fleet
    }

    fn spawn(&self) -> Child {
        let mut worker = Command::new(env!("CARGO_BIN_EXE_transfer_worker"))
            .args(&self.arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut ids = BufReader::new(worker.stdout.take().unwrap()).lines();
        let acknowledged = Arc::clone(&self.acknowledged);
        tokio::spawn(async move {
            while let Ok(Some(id)) = ids.next_line().await {
                acknowledged.lock().unwrap().insert(id);
            }
        });
        worker
    }

    /// Sends a request to one worker. One that could not open the store is replaced instead.
    pub async fn send(&mut self, worker: usize, line: &str) {
        let input = self.workers[worker].stdin.as_mut().unwrap();
        if input.write_all(format!("{line}\n").as_bytes()).await.is_err() {
            self.kill_and_replace(worker).await;
        }
    }

    pub async fn kill_and_replace(&mut self, worker: usize) {
        self.workers[worker].kill().await.unwrap();
        self.workers[worker] = self.spawn();
    }

    /// Sends `STOP` or `CONT`.
    pub async fn signal(&self, worker: usize, signal: &str) {
        let id = self.workers[worker].id().unwrap();
        let sent = Command::new("sh").args(["-c", &format!("kill -{signal} {id}")]).status();
        assert!(sent.await.unwrap().success());
    }

    /// The ids whose starts a worker said were durable.
    pub fn acknowledged(&self) -> BTreeSet<String> {
        self.acknowledged.lock().unwrap().clone()
    }
}
