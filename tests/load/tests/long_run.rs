//! The long run, cut short.

#![cfg(unix)]

use std::process::Command;

#[test]
fn sagas_under_faults_and_kills_leave_the_log_the_views_and_the_books_in_agreement() {
    let scratch = tempfile::tempdir().unwrap();
    let mut run = Command::new(env!("CARGO_BIN_EXE_long_run"));
    run.arg("1000").arg(scratch.path().join("run")).args(["--kills", "4", "--callers", "32"]);
    let ran = run.output().unwrap();
    assert!(ran.status.success(), "{ran:?}");
    let last = ran.stdout.trim_ascii().rsplit(|&byte| byte == b'\n').next().unwrap();
    let report: serde_json::Value = serde_json::from_slice(last).unwrap();
    assert!(report["compensated"] == 100 && report["kills"].as_u64() >= Some(4), "{report}");
}
