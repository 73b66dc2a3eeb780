//! An upgrade and a revert in mid-rollback, with the two programs in `builds/`.

use std::time::Duration;

use sagafold::{Status, Wait};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout};

use crate::process::{Site, assert_says, in_time};

const OLD: &str = env!("CARGO_BIN_EXE_old_build");
const NEW: &str = env!("CARGO_BIN_EXE_new_build");

struct Running {
    process: Child,
    calls: Lines<BufReader<ChildStdout>>,
}

impl Running {
    fn start(site: &Site, build: &str, args: &str) -> Self {
        let mut process = site.command(build, args).spawn().unwrap();
        let calls = BufReader::new(process.stdout.take().unwrap()).lines();
        Self { process, calls }
    }

    /// Expects these calls next. Those of one saga must come in order.
    async fn makes(&mut self, expected: &[&str]) {
        let mut calls = Vec::new();
        for _ in expected {
            calls.push(in_time(self.calls.next_line()).await.unwrap().unwrap());
        }
        calls.sort_by_key(|call| call.chars().next());
        assert_eq!(calls, expected);
    }

    async fn kill(mut self) {
        self.process.kill().await.unwrap();
        assert_eq!(self.calls.next_line().await.unwrap(), None, "it made another call");
    }
}

async fn reaches(site: &Site, id: &str, status: Status) {
    in_time(async {
        while site.saga(id).await.status() != status {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}

#[tokio::test]
async fn a_rollback_survives_an_upgrade_and_a_revert() {
    let site = Site::new();
    let mut old = Running::start(&site, OLD, "--start a --hang a/compensate/charge");
    old.makes(&[
        "a/action/book ()",
        r#"a/action/charge Booking { code: "a" }"#,
        "a/action/ticket ()",
        r#"a/compensate/charge Booking { code: "a" }"#,
    ])
    .await;

    // The check runs beside the live build, and tells a careless successor from a careful one.
    let careless = site.command(NEW, "--check").env("CARELESS", "1").output().await.unwrap();
    assert_says(
        &String::from_utf8(careless.stderr).unwrap(),
        &["missing field `reference`", r#"step "charge": this build has no handler for version 1"#],
    );
    site.succeeds(NEW, "--check").await;
    old.kill().await;

    // The upgrade: `a` goes on by its old plan with its value upcast, and `b` starts on the new one.
    let hangs = "--hang a/compensate/book --hang b/compensate/insure";
    let mut new = Running::start(&site, NEW, &format!("--start b {hangs}"));
    new.makes(&[
        r#"a/compensate/charge Booking { reference: "a" }"#,
        r#"a/compensate/book Some(Booking { reference: "a" })"#,
        "b/action/book ()",
        "b/action/insure ()",
        r#"b/action/charge (Booking { reference: "b" }, 500)"#,
        "b/action/ticket ()",
        r#"b/compensate/charge (Booking { reference: "b" }, 500)"#,
        "b/compensate/insure Some(500)",
    ])
    .await;
    let findings = site.fails(OLD, "--check").await;
    assert_says(&findings, &[r#"saga "b", step "insure""#, "a newer build stored it as version 2"]);
    assert!(!findings.contains(r#"saga "a""#), "{findings}");
    new.kill().await;

    // The revert: `a` ends, and `b` waits rather than skip a step or misread a value.
    let mut old = Running::start(&site, OLD, "");
    old.makes(&[r#"a/compensate/book Some(Booking { code: "a" })"#]).await;
    reaches(&site, "a", Status::Compensated).await;
    reaches(&site, "b", Status::Stuck).await;
    let waits = site.saga("b").await.waits();
    assert!(matches!(&waits[0], Wait::Deploy { step, .. } if step == "insure"), "{waits:?}");
    old.kill().await;

    // Upgrading again needs no operator.
    let mut new = Running::start(&site, NEW, "");
    new.makes(&[
        "b/compensate/insure Some(500)",
        r#"b/compensate/book Some(Booking { reference: "b" })"#,
    ])
    .await;
    reaches(&site, "b", Status::Compensated).await;
    site.succeeds(OLD, "--check").await;
    new.kill().await;
}
