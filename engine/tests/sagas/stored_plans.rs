//! A stored plan is held to the rules, also to those that the builder cannot break.

use serde_json::{Value, json};

use crate::script::*;

#[track_caller]
fn refuses(steps: Value, problem: &str) {
    let found = plan(steps).unwrap_err().problem;
    assert!(found.contains(problem), "{found}");
}

fn ending(name: &str, ending: &str, more: Value) -> Value {
    with(with(call(name), json!({"ending": ending})), more)
}

#[test]
fn a_branch_hangs_on_a_condition_or_a_tolerant_step_that_runs_going_forward() {
    let tolerant = with(call("a"), json!({"tolerant": true}));
    let when = json!({"when": [{"step": "a", "is": true}]});
    let branch = with(call("b"), when.clone());
    refuses(json!([call("a"), branch]), "neither a condition");
    refuses(
        json!([with(tolerant.clone(), json!({"each": "input"})), branch]),
        "neither a condition",
    );
    refuses(
        json!([tolerant, with(call("b"), json!({"args": {"failure": "a"}}))]),
        "outside that step's",
    );
    let on_commit = ending("a", "on_commit", json!({"tolerant": true}));
    refuses(json!([on_commit, ending("b", "on_commit", when)]), "only after the commit");
}

#[test]
fn a_sleep_has_none_of_a_calls_settings() {
    for setting in
        [json!({"tolerant": true}), json!({"lookup": true}), json!({"ending": "read_only"})]
    {
        refuses(json!([with(json!({"name": "b", "kind": "sleep"}), setting)]), "cannot have");
    }
}

#[test]
fn runs_of_outputs_are_in_order_and_do_not_overlap() {
    for runs in [json!([["b", "a"]]), json!([["a", "b"], ["b", "b"]])] {
        let reader = with(call("c"), json!({"args": {"outputs": runs}}));
        refuses(json!([call("a"), call("b"), reader]), "out of order");
    }
}

#[test]
fn a_fan_out_can_run_over_either_of_two_lists() {
    let either = json!({"if": {"step": "if", "then": "input", "otherwise": {"output": "a"}}});
    fold(
        json!([call("a"), {"name": "if", "kind": "condition"}, with(call("b"), json!({"each": either}))]),
        "StepStarted a\nStepCompleted a \"output\":1 => refused: not a list",
    );
}

#[test]
fn nothing_can_roll_back_after_or_beside_a_point_of_no_return() {
    let (test, when) =
        (json!({"name": "if", "kind": "condition"}), json!({"when": [{"step": "if", "is": true}]}));
    let pivot = ending("p", "pivot", when.clone());
    refuses(json!([test, pivot, with(call("b"), when.clone())]), "could never be compensated");

    let beside = |first: Value| {
        let after = json!({"after": ["a"]});
        json!([test, first, ending("p", "pivot", after.clone()), ending("r", "read_only", after)])
    };
    plan(beside(ending("a", "pivot", json!({})))).unwrap();
    for may_not_cross in [
        ending("a", "read_only", json!({})),
        ending("a", "until_done", json!({"each": "input"})),
        ending("a", "pivot", json!({"tolerant": true})),
        ending("a", "pivot", when),
    ] {
        refuses(beside(may_not_cross), "runs beside it");
    }
}

#[test]
fn a_plan_must_fit_in_an_event() {
    let name = |step| format!("{step:0>128}");
    let wide =
        |step| with(call(&name(step)), json!({"after": Vec::from_iter((0..step).map(name))}));
    refuses((0..170).map(wide).collect(), "split it up");
}
