//! Running a program on a data directory of its own, and reading what it leaves there.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use sagafold::history::{Plans, load_saga};
use sagafold::model::State;
use sagafold::store::{Cursor, Location, Record, Store};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{Connection, SqliteConnection};
use tempfile::TempDir;
use tokio::process::Command;

pub const CANCEL_ACTIVITY: &str = env!("CARGO_BIN_EXE_cancel_activity");

/// Turns a hang into a failure. No test comes near it.
pub async fn in_time<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), work).await.expect("it hangs")
}

pub struct Site(TempDir);

impl Site {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn data(&self) -> PathBuf {
        self.0.path().join("data")
    }

    /// Writes a file beside the data directory, which is where programs run.
    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        std::fs::write(self.0.path().join(name), contents).unwrap();
    }

    pub fn command(&self, program: &str, args: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).args(["--data", "data"]).args(args.split_whitespace());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.kill_on_drop(true);
        command
    }

    /// Runs a program that must succeed, and gives its standard output.
    pub async fn succeeds(&self, program: &str, args: &str) -> String {
        self.exits(0, program, args).await.0
    }

    /// Runs a program that must fail, and gives its standard error.
    pub async fn fails(&self, program: &str, args: &str) -> String {
        self.exits(1, program, args).await.1
    }

    async fn exits(&self, code: i32, program: &str, args: &str) -> (String, String) {
        let output = in_time(self.command(program, args).output()).await.unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert_eq!(output.status.code(), Some(code), "{out}{err}");
        (out, err)
    }

    pub async fn database(&self, service: &str) -> sqlx::Result<SqliteConnection> {
        let path = self.data().join(format!("{service}.sqlite"));
        SqliteConnection::connect_with(&SqliteConnectOptions::new().filename(path)).await
    }

    /// Runs SQL that gives one number.
    pub async fn number(&self, service: &str, sql: &'static str) -> i64 {
        let mut db = self.database(service).await.unwrap();
        let number = sqlx::query_scalar(sql).fetch_all(&mut db).await.unwrap()[0];
        db.close().await.unwrap();
        number
    }

    async fn store(&self) -> Arc<dyn Store> {
        Location::from(self.data()).open_read_only().await.unwrap()
    }

    pub async fn saga(&self, id: &str) -> State {
        load_saga(&*self.store().await, &Plans::default(), id).await.unwrap().expect(id)
    }

    pub async fn log(&self) -> Vec<Record> {
        let (store, mut records, mut cursor) = (self.store().await, Vec::new(), Cursor::START);
        loop {
            let page = store.read_log(cursor).await.unwrap();
            records.extend(page.records);
            if !page.more {
                return records;
            }
            cursor = page.cursor;
        }
    }
}

#[track_caller]
pub fn assert_says(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is missing from:\n{text}");
    }
}
