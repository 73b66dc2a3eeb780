//! `show`, `graph`, `tail` and `stats`, and what all commands share.

use std::fs;

use crate::shell::*;

#[test]
fn show_tells_a_sagas_story_alike_from_a_store_and_its_export() {
    let shell = Shell::new();
    let story = shell.run(&fixture("store"), &["show", "transfer-3"]).ok();
    assert_tells(
        &story,
        &[
            "transfer-3  compensated",
            "order=1003",
            r#"credit: rejected: "account closed""#,
            "connection reset; next try in",
            "called (attempt 2)",
            "rolling back",
            "stuck until an operator acts",
            "on-call asked for a retry now: the freeze should be over",
            "on-call resolved it as undone (refunded by hand)",
            "saga compensated",
        ],
    );
    assert_eq!(shell.run(&fixture("export.jsonl"), &["show", "transfer-3"]).ok(), story);

    let waiting = shell.run(&fixture("store"), &["show", "transfer-5"]).ok();
    assert_tells(&waiting, &["the lock on account/A-3, behind transfer-4 (stuck)"]);
}

#[test]
fn json_has_exact_payloads_and_any_earlier_state() {
    let (shell, store) = (Shell::new(), fixture("store"));
    let line = shell.run(&store, &["show", "transfer-1", "--json"]).ok();
    assert_eq!(line.matches(r#""to":"Zürich-7","amount":12345678901234567890.10}"#).count(), 2);

    let now = &shell.run(&store, &["--json", "show", "transfer-3"]).json()[0];
    let events = now["timeline"].as_array().unwrap();
    let stuck = events.iter().find(|event| event["data"]["stuck"] == true).unwrap();
    for at in [&stuck["version"].to_string(), stuck["time"].as_str().unwrap()] {
        let then = &shell.run(&store, &["--json", "show", "transfer-3", "--at", at]).json()[0];
        assert_eq!(
            [&then["id"], &then["saga"], &then["status"]],
            ["transfer-3", "transfer", "stuck"]
        );
        assert_eq!(then["waits"][0]["for"], "operator");
    }
}

#[test]
fn graph_tail_and_stats_read_the_fixture() {
    let (shell, store) = (Shell::new(), fixture("store"));
    let graph = shell.run(&store, &["graph", "cancel-1"]).ok();
    assert_tells(&graph, &["flowchart TD", "cancel<br/>compensated", "1 failed", "s2 --> s3"]);

    let export = fs::read_to_string(fixture("export.jsonl")).unwrap();
    let last = shell.run(&fixture("export.jsonl"), &["tail", "-n", "3", "--json"]).ok();
    assert!(last.lines().count() == 3 && export.ends_with(&last), "{last}");
    let paused = shell.run(&store, &["tail", "--no-follow", "--type", "SagaPaused"]).ok();
    assert_tells(&paused, &["register-1", "support paused the saga: checking the card"]);

    assert_tells(
        &shell.run(&store, &["stats"]).ok(),
        &["Oldest open", "transfer-4", "StepStarted"],
    );
    let stats = &shell.run(&store, &["stats", "--json"]).json()[0];
    assert_eq!(stats["events"], export.lines().count());
}

#[test]
fn stored_text_puts_no_control_codes_on_the_terminal() {
    let shell = Shell::new();
    let codes = "\\u001b[2J\\r\\n\u{9b}31m\u{202e}";
    let export = fs::read_to_string(fixture("export.jsonl")).unwrap();
    let export = ["frozen", "Zürich", "on-call", "timed out", "SagaResumed"]
        .into_iter()
        .fold(export, |export, word| export.replace(word, codes));
    shell.save("log.jsonl", export.replace("saga-register-1", &format!("saga-{codes}")));
    for command in [&["show", "transfer-3"][..], &["tail", "-n", "999"], &["stats"], &["verify"]] {
        let Ran { out, err, .. } = shell.run("log.jsonl", command);
        assert!(out.contains("\\u009b31m\\u202e"), "{command:?}: {out}");
        let acts = |c: char| (c.is_control() && c != '\n') || c == '\u{202e}';
        assert!(!out.contains(acts) && !err.contains(acts), "{command:?}");
    }
}

#[test]
fn a_command_that_reads_creates_no_store() {
    let shell = Shell::new();
    let commands =
        ["show x", "graph x", "tail", "stats", "verify", "seal", "export", "backup b", "release"];
    for command in commands {
        let mut command = shell.command("", &command.split(' ').collect::<Vec<_>>());
        let output = command.env_remove("SAGAFOLD_STORE").output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_tells(
            &String::from_utf8_lossy(&output.stderr),
            &["sagafold-data", "no store there"],
        );
    }
    assert_eq!(fs::read_dir(shell.path("")).unwrap().count(), 0);
}

#[test]
fn misuse_exits_with_two_and_failure_with_one() {
    let (shell, store) = (Shell::new(), fixture("store"));
    shell.run(&store, &["show", "nobody"]).fails(1, r#"no saga has the id "nobody""#);
    shell.run(&store, &["show", "trip-1", "--at", "01/02/2027"]).fails(2, "give a date");
    shell.run(&store, &["export", "--status", "done"]).fails(2, "completed");
    shell.run(&store, &["backup", "copy", "--why", " "]).fails(2, "give a reason");
    shell.run(&fixture("export.jsonl"), &["release"]).fails(2, "an export never acts");
    assert!(!shell.run("postgres://app:secret@db/x", &["--help"]).ok().contains("secret"));
}

#[test]
fn a_closed_pipe_ends_quietly_and_hides_no_finding() {
    let shell = Shell::new();
    let export = fs::read_to_string(fixture("export.jsonl")).unwrap();
    shell.save("log.jsonl", export.replace("SagaResumed", "SagaPrepared"));
    for (command, status) in
        [(&["export"][..], 0), (&["export", "--format", "csv"], 0), (&["verify"], 1)]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = shell.command("log.jsonl", command).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), output.stderr.is_empty()), (Some(status), status == 0));
    }
}
