//! A directory to run the program in.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub fn fixture(name: &str) -> String {
    format!("{}/../../fixtures/format-1/{name}", env!("CARGO_MANIFEST_DIR"))
}

pub fn new_postgres_schema() -> String {
    let server = std::env::var("SAGAFOLD_TEST_POSTGRES").expect("SAGAFOLD_TEST_POSTGRES is set");
    format!("{server}?schema=cli_{:x}", ulid::Ulid::new().random())
}

pub struct Shell(TempDir);

#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Shell {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn save(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    /// The program, with no environment but a home of its own, and pipes for all three streams.
    pub fn command(&self, store: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sagafold"));
        command.env_clear().env("HOME", self.path("home")).env("SAGAFOLD_STORE", store);
        command.args(arguments).current_dir(&self.0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, store: &str, arguments: &[&str]) -> Ran {
        self.feed("", store, arguments)
    }

    pub fn feed(&self, input: &str, store: &str, arguments: &[&str]) -> Ran {
        let mut child = self.command(store, arguments).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        Ran { status: output.status.code(), out, err }
    }
}

impl Ran {
    /// What a command printed, which must have succeeded and said nothing else.
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.status == Some(0) && self.err.is_empty(), "{self:#?}");
        self.out
    }

    /// The same, as lines of JSON.
    #[track_caller]
    pub fn json(self) -> Vec<Value> {
        self.ok().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// What a command printed, which must have failed with this status and said this.
    #[track_caller]
    pub fn fails(self, status: i32, saying: &str) -> String {
        assert!(self.status == Some(status) && self.err.contains(saying), "{self:#?}");
        self.out
    }
}

/// Checks that a text holds these pieces in this order.
#[track_caller]
pub fn assert_tells(text: &str, pieces: &[&str]) {
    let mut rest = text;
    for piece in pieces {
        let Some((_, after)) = rest.split_once(piece) else { panic!("no {piece:?} in:\n{text}") };
        rest = after;
    }
}
