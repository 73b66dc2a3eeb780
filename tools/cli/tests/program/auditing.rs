//! `verify`, `seal`, `export`, `import` and `release`.

use std::fs;

use crate::shell::*;

fn sample() -> String {
    fs::read_to_string(fixture("export.jsonl")).unwrap()
}

/// Moves the sample into an empty store, and out again.
fn round_trip(store: &str) {
    let (shell, seal) = (Shell::new(), fixture("export.seal"));
    let saved = format!("\u{feff}{}", sample().trim_end().replace('\n', "\r\n\r\n"));
    let imported = shell.feed(&saved, store, &["import", "-", "--seal", &seal]).ok();
    assert_tells(&imported, &["Imported", "(4 open)", "held"]);
    assert!(shell.run(store, &["export"]).ok() == sample());
    assert_tells(
        &shell.run(store, &["show", "transfer-5"]).ok(),
        &["is held", "behind transfer-4"],
    );

    assert_tells(&shell.run(store, &["list", "--status", "stuck"]).ok(), &["transfer-4"]);

    let seen = shell.run(store, &["release", "--dry-run"]).ok();
    assert_tells(&seen, &["transfer-4", "stuck", "transfer-6", "register-4", "still held"]);
    let released = shell.run(store, &["release", "--by", "dba", "--why", "moved", "--json"]).json();
    assert!(released.len() == 5 && released[4]["custody"] == "live", "{released:?}");
    let last = &shell.run(store, &["tail", "--no-follow", "-n", "1", "--json"]).json()[0];
    assert_eq!(
        [&last["type"], &last["data"]["by"], &last["data"]["why"]],
        ["StoreReleased", "dba", "moved"]
    );

    assert_eq!(shell.run(store, &["seal"]).ok(), fs::read_to_string(&seal).unwrap());
    assert_tells(&shell.run(store, &["verify", "--seal", &seal]).ok(), &["No findings", "holds"]);
    shell.run(store, &["import", &fixture("export.jsonl")]).fails(1, "not empty");
}

#[test]
fn a_log_moves_to_an_embedded_store_and_back() {
    round_trip("copy");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_log_moves_to_eventstore_and_back() {
    let fake = fake_eventstore::Fake::start().await;
    round_trip(&fake.url());
}

#[test]
#[ignore = "needs a PostgreSQL server: see tests/servers.sh"]
fn a_log_moves_to_postgres_and_back() {
    round_trip(&new_postgres_schema());
}

#[test]
fn verify_lists_findings_by_stream_and_version() {
    let shell = Shell::new();
    let forged = sample().replace("SagaResumed", "SagaPrepared").replace("40.00", "4.00");
    let arguments = ["verify", "--seal", &fixture("export.seal")];
    let table = shell.feed(&forged, "-", &arguments).fails(1, "2 findings");
    assert_tells(
        &table,
        &["saga-register-1", "malformed", "saga-transfer-", "seal", "were changed"],
    );

    let lines = shell.feed(&forged, "-", &["verify", "--json"]).fails(1, "1 finding in");
    assert_tells(&lines, &[r#"{"stream":"saga-register-1","version":"#, "\n", r#""ok":false"#]);
    shell
        .run(&fixture("store"), &["verify", "--seal", &fixture("export.jsonl")])
        .fails(1, "not one whole seal");
}

#[test]
fn a_flipped_bit_is_a_finding() {
    let shell = Shell::new();
    shell.run("copy", &["import", &fixture("export.jsonl")]).ok();
    let segment = shell.path("copy/log/00000000.segment");
    let mut bytes = fs::read(&segment).unwrap();
    bytes[5000] ^= 1;
    fs::write(segment, bytes).unwrap();
    let lines = shell.run("copy", &["verify", "--json"]).fails(1, "1 finding");
    assert_tells(&lines, &[r#""check":"damage""#, "00000000.segment, offset"]);
}

#[test]
fn nothing_is_imported_from_a_bad_export() {
    let (shell, sample) = (Shell::new(), sample());
    let lines = sample.lines().count();
    let without_last = &sample[..sample.trim_end().rfind('\n').unwrap()];
    for (export, says) in [
        (&sample[..sample.len() - 9], &*format!("log.txt, line {lines}: ")),
        (&sample.replacen("SagaCompleted", "SagaCompensated", 1), "is not allowed"),
        (without_last, "sealed events are left"),
    ] {
        shell.save("log.txt", export);
        let ran = shell.run("copy", &["import", "log.txt", "--seal", &fixture("export.seal")]);
        assert_tells(&ran.fails(1, "nothing was imported"), &[says]);
    }
    shell.run("copy", &["import", "-"]).fails(1, "holds no events");
    assert!(!shell.path("copy").exists());
}

#[test]
fn a_filtered_export_is_a_store_and_a_sheet_has_a_row_for_each_event() {
    let (shell, store) = (Shell::new(), fixture("store"));
    shell.save("part.jsonl", shell.run(&store, &["export", "--key", "order=1003"]).ok());
    let show = |store| shell.run(store, &["show", "transfer-3"]).ok();
    assert_eq!(show("part.jsonl"), show(&store));
    assert_tells(&shell.run("part.jsonl", &["verify"]).ok(), &["of 1 saga "]);

    let sheet = shell.run(&store, &["export", "--format", "csv", "--id", "cancel-2"]).ok();
    assert_tells(&sheet, &["saga_id,saga,version,", "\ncancel-2,cancel-activity,0,"]);
    assert_eq!(sheet.lines().count(), 4);
}
