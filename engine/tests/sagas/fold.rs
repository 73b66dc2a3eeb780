//! The fold on histories written by hand: what it refuses, and how it shows the rest.

use sagafold::model::{LockQueue, Progress, Wait};
use sagafold::{Outcome, Payload};
use serde_json::json;

use crate::script::*;

#[test]
fn calls_go_forward_and_back_in_their_turn() {
    let state = fold(
        json!([call("a"), call("b")]),
        r#"
        StepStarted a "child":"x" => refused
        LookupStarted a => refused
        StepCompleted a "output":1 => refused
        FinishedEarly a "output":1 => refused
        Decided a "output":1 => refused
        OutputPart a "output":[] => refused
        WaitEnded a => refused
        WaitStarted a "until":SOON => refused
        LockRequested a "keys":["x"] => refused
        StepBlocked a "why":"a bug" => stuck stuck pending
        StepStarted a => running running pending
        StepFailed a "kind":"not_yet","retry_at":SOON => waiting waiting pending
        StepStarted a => running running pending
        StepCompleted a "output":1 => running done pending
        StepStarted b => running done running
        StepFailed b "kind":"rejected" => waiting done failed
        RollbackStarted b "cause":"rejected" => compensating done failed
        SagaCompensated - => refused: has not been compensated
        Compensated a => refused
        CompensationStarted a => compensating compensating failed
        CompensationFailed a "kind":"rejected","stuck":true => stuck stuck failed
        RetryRequested - NOTE => stuck stuck failed
        CompensationStarted a => stuck stuck failed
        Compensated a => compensating compensated failed
        SagaPaused - NOTE => compensating compensated failed
        SagaCompensated - => compensated compensated failed
        SagaResumed - NOTE => refused: has ended
        "#,
    );
    assert!(matches!(state.outcome(), Some(Outcome::Compensated(_))) && !state.is_paused());
    assert!(state.status().is_ended());
    let [a, b] = ["a", "b"].map(|step| state.step(step).unwrap().task(None).unwrap());
    assert_eq!((a.called_at(), b.last_setback().unwrap().step.as_str()), (Some(NOW), "b"));
}

#[test]
fn a_wait_ends_only_with_its_signal_and_a_sleep_only_once_begun() {
    fold(
        json!([{"name": "nap", "kind": "sleep"}, {"name": "w", "kind": {"wait": "go"}}]),
        r#"
        WaitEnded nap => refused
        WaitStarted nap "until":SOON => waiting waiting pending
        WaitStarted nap "until":SOON => refused
        WaitEnded nap => running done pending
        WaitEnded nap => refused
        WaitStarted w "until":SOON => waiting done waiting
        LookupStarted w => refused
        WaitEnded w => refused
        SignalReceived - "signal":"go","id":"1","value":1 => waiting done waiting
        WaitEnded w => waiting done done
        "#,
    );
}

#[test]
fn a_list_comes_in_order_and_a_stuck_item_is_named() {
    let each =
        json!({"name": "each", "kind": "call", "ending": "read_only", "each": {"output": "a"}});
    let state = fold(
        json!([call("a"), each]),
        r#"
        StepStarted a => running running pending
        OutputPart a "output":[1],"part":1 => refused
        OutputPart a "output":1 => refused
        OutputPart a "output":[1] => running running pending
        OutputPart a "output":[2],"part":1 => running running pending
        StepCompleted a "output":[3],"part":2 => running done pending
        StepStarted each "item":3 => refused
        StepStarted each "item":1 => running done running
        StepFailed each "item":1,"kind":"rejected","stuck":true => stuck done stuck
        "#,
    );
    assert_eq!(state.stuck_at().unwrap().1.unwrap().item, Some(1));
    assert_eq!(state.step("each").unwrap().task(Some(2)).unwrap().item(), Some(2));
    let retried = r#"
        StepStarted each "item":0
        StepFailed each "item":0,"kind":"not_yet","retry_at":SOON,"stuck":true"#;
    assert_eq!(go_on(&state, retried).stuck_at().unwrap().1.unwrap().item, Some(1));
    let resolved = r#"
        ResolveRequested each "item":1,"done":true,"output":1,NOTE
        StepCompleted each "item":1,"output":1"#;
    assert_eq!(go_on(&state, resolved).status(), sagafold::Status::Running);
}

#[test]
fn a_lock_is_taken_again_only_at_its_end_and_with_its_keys() {
    let inside = json!({"name": "a", "kind": "call", "ending": "compensate", "inside": "l"});
    fold(
        json!([{"name": "l", "kind": "lock"}, inside, {"name": "u", "kind": {"unlock": "l"}}, call("b")]),
        r#"
        LockRequested l "keys":[] => refused
        LockRequested l "keys":["x"] => waiting waiting pending pending pending
        LockRequested l "keys":["x"] => refused: while holding another
        LockGranted l => running done pending pending pending
        LockGranted l => refused
        StepStarted a => running done running pending pending
        StepCompleted a "output":1 => running done done done pending
        LockReleased l => running done done done pending
        StepStarted b => running done done done running
        CancelRequested - NOTE => running done done done running
        RollbackStarted - "cause":"cancelled" => compensating done done done running
        LockRequested l "keys":["x"] => refused
        StepFailed b "kind":"rejected" => compensating done done done failed
        LockRequested l "keys":["y"] => refused
        LockRequested l "keys":["x"] => compensating done done done failed
        "#,
    );
    assert!(!LockQueue::default().contains("1"));
}

#[test]
fn a_lock_is_freed_by_an_early_finish_and_not_retaken_with_nothing_to_undo() {
    let inside = |name, kind| json!({"name": name, "kind": kind, "inside": "l"});
    let (lock, unlock) =
        (json!({"name": "l", "kind": "lock"}), json!({"name": "u", "kind": {"unlock": "l"}}));
    let asked = fold(
        json!([call("a"), lock, inside("x", "exit"), unlock, call("b")]),
        r#"
        StepStarted a
        StepCompleted a "output":1
        LockRequested l "keys":["k"]"#,
    );
    let held = go_on(&asked, "LockGranted l");
    assert!(asked.held_keys().is_empty() && held.held_keys() == ["k"]);
    go_on(
        &held,
        r#"
        FinishedEarly x "output":1
        LockReleased l
        SagaCompleted - => completed done done done done skipped"#,
    );
    go_on(
        &held,
        r#"
        Decided x "output":null
        LockReleased l
        CancelRequested - NOTE
        RollbackStarted - "cause":"cancelled"
        CompensationStarted a"#,
    );
}

#[test]
fn a_lock_that_a_rollback_freed_is_not_shown_as_still_to_be_released() {
    let asked = fold(
        json!([
            {"name": "l", "kind": "lock"},
            with(call("a"), json!({"inside": "l"})),
            {"name": "u", "kind": {"unlock": "l"}},
        ]),
        r#"LockRequested l "keys":["k"]"#,
    );
    let cancel = "CancelRequested - NOTE\nRollbackStarted - \"cause\":\"cancelled\"";
    let held = go_on(&asked, "LockGranted l => running done pending pending");
    go_on(&held, &format!("{cancel}\nLockReleased l => compensating done pending done"));
    go_on(&asked, &format!("{cancel}\nLockReleased l => compensating failed pending pending"));
}

#[test]
fn a_saga_is_abandoned_only_once_nothing_is_outstanding() {
    let child = with(call("a"), json!({"kind": {"child": "c"}}));
    let locked = json!([{"name": "l", "kind": "lock"}, {"name": "u", "kind": {"unlock": "l"}}]);
    let undoing = r#"
        StepStarted a
        StepCompleted a "output":1
        CancelRequested - NOTE
        RollbackStarted - "cause":"cancelled"
        CompensationStarted a"#;
    for (steps, history, ending) in [
        (json!([call("a")]), "StepStarted a", r#"StepCompleted a "output":1"#),
        (json!([call("a"), call("b")]), undoing, "Compensated a"),
        (json!([child]), r#"StepStarted a "child":"x""#, "ChildEnded a"),
        (locked, r#"LockRequested l "keys":["x"]"#, "LockReleased l"),
    ] {
        let refused = "AbandonRequested - NOTE\nSagaAbandoned - NOTE => refused: is outstanding";
        go_on(&fold(steps, history), &format!("{refused}\n{ending}\nSagaAbandoned - NOTE"));
    }
}

#[test]
fn an_operators_word_counts_only_as_far_as_it_goes() {
    let flying = fold(
        json!([with(call("a"), json!({"lookup": true}))]),
        r#"
        SagaPaused - NOTE
        StepStarted a => refused: has stopped
        SagaResumed - NOTE
        StepStarted a"#,
    );
    assert!(go_on(&flying, "SagaPaused - NOTE").is_paused() && !flying.status().is_ended());
    for history in [
        r#"ResolveRequested a "done":false,"output":null,NOTE
        StepFailed a "kind":"not_yet","retry_at":SOON
        StepFailed a "kind":"not_done""#,
        r#"ResolveRequested a "done":true,"output":1,NOTE
        StepFailed a "kind":"not_yet","retry_at":SOON
        StepFailed a "kind":"not_done" => refused: no operator said so"#,
        r#"StepFailed a "kind":"not_yet","retry_at":SOON
        RetryRequested - NOTE
        LookupStarted a => refused"#,
    ] {
        go_on(&flying, history);
    }
}

#[test]
fn a_live_child_is_not_resolved_in_its_parent() {
    let flying = fold(
        json!([with(call("a"), json!({"kind": {"child": "c"}})), call("b")]),
        r#"
        StepStarted a "child":"x"
        ChildEnded a => refused
        ResolveRequested a "done":true,"output":1,NOTE => refused: it is a child saga"#,
    );
    go_on(
        &flying,
        r#"
        StepFailed a "kind":"unusable","stuck":true
        ResolveRequested a "done":false,"output":null,NOTE => refused: it is a child saga
        ResolveRequested a "done":true,"output":1,NOTE
        StepCompleted a "output":1
        CancelRequested - NOTE
        RollbackStarted - "cause":"cancelled"
        ResolveRequested a "compensation":true,"done":true,"output":null,NOTE => refused: it is a child saga"#,
    );
}

#[test]
fn a_signal_is_late_once_no_wait_could_use_it() {
    use sagafold::Delivery::{Accepted, Late};
    let wait = |name| json!({"name": name, "kind": {"wait": name}});
    let steps = json!([
        {"name": "if", "kind": "condition"},
        {"name": "x", "kind": "exit"},
        wait("first"),
        with(wait("go"), json!({"when": [{"step": "if", "is": true}]})),
    ]);
    let open = fold(steps.clone(), r#"Decided if "output":true"#);
    assert_eq!(open.delivery("go", "1"), Accepted);
    let cancelled = go_on(&open, "CancelRequested - NOTE");
    let failed = r#"
        StepFailed x "kind":"rejected"
        RollbackStarted x "cause":"rejected""#;
    let hopeless = ["AbandonRequested - NOTE", r#"FinishedEarly x "output":1"#, failed];
    let hopeless = hopeless.map(|history| go_on(&open, history));
    for state in hopeless.iter().chain([&cancelled, &fold(steps, r#"Decided if "output":false"#)]) {
        assert_eq!(state.delivery("go", "1"), Late, "{state:?}");
    }
    go_on(
        &open,
        r#"
        Decided x "output":null
        SignalReceived - "signal":"go","id":"1","value":1
        WaitStarted first "until":SOON
        WaitEnded first => refused: no signal has come"#,
    );
}

#[test]
fn a_branch_that_is_not_taken_shows_as_skipped() {
    let when = json!([{"step": "if", "is": true}]);
    let state = fold(
        json!([
            {"name": "if", "kind": "condition"},
            with(call("a"), json!({"when": when})),
            with(call("b"), json!({"when": when, "each": "input"})),
            with(call("c"), json!({"each": "input"})),
        ]),
        r#"
        Decided if "output":false => running done skipped skipped pending
        StepStarted c "item":0 => running done skipped skipped running"#,
    );
    assert_eq!(state.step("a").unwrap().task(None).unwrap().progress(), Progress::Skipped);
}

#[test]
fn waits_come_in_the_plans_order_and_count_the_right_attempts() {
    let after = |name, after: &[&str]| with(call(name), json!({"after": after}));
    let state = fold(
        json!([call("a"), after("b", &[]), after("c", &["a"])]),
        r#"
        StepStarted a
        StepFailed a "kind":"not_yet","retry_at":SOON
        StepStarted a
        StepCompleted a "output":1"#,
    );
    assert!(
        matches!(&state.waits()[..], [Wait::Turn { step: b, .. }, Wait::Turn { step: c, .. }] if b == "b" && c == "c")
    );
    let state = go_on(&state, "StepStarted b\nStepFailed b \"kind\":\"not_yet\",\"retry_at\":SOON");
    assert!(matches!(&state.waits()[0], Wait::Retry { stuck: false, .. }));
    let undoing = r#"
        CancelRequested - NOTE
        RollbackStarted - "cause":"cancelled"
        CompensationStarted a"#;
    assert!(matches!(&go_on(&state, undoing).waits()[..], [Wait::Reply { attempt: 1, .. }]));
    let blocked = |why| go_on(&state, &format!(r#"StepBlocked c "why":"{why}""#));
    assert!(blocked("this") == blocked("this") && blocked("this") != blocked("that"));
}

#[test]
fn depth_counts_nesting_and_not_brackets_and_a_nan_is_found_at_any_width() {
    let wide = format!("[{} []]", "[0],".repeat(500));
    assert!(wide.parse::<Payload>().is_ok() && format!("[{wide}]").parse::<Payload>().is_ok());
    assert!(Payload::new(&Some(f32::NAN)).is_err());
}
