//! Plans and histories written by hand.

use std::sync::Arc;

use sagafold::model::{Event, PlanError, State, StoredPlan, Time};
use serde_json::{Value, json};

pub const NOW: Time = Time::from_timestamp(1_800_000_000, 0).unwrap();

pub fn call(name: &str) -> Value {
    json!({"name": name, "kind": "call", "ending": "compensate"})
}

/// A step with some fields added or replaced.
pub fn with(mut step: Value, mut fields: Value) -> Value {
    step.as_object_mut().unwrap().append(fields.as_object_mut().unwrap());
    step
}

/// A plan of these steps in a row.
pub fn plan(mut steps: Value) -> Result<StoredPlan, PlanError> {
    for at in 1..steps.as_array().unwrap().len() {
        if steps[at].get("after").is_none() {
            steps[at]["after"] = json!([steps[at - 1]["name"]]);
        }
    }
    let outline = json!({"saga": "s", "steps": steps, "output": "input"});
    StoredPlan::new(serde_json::from_value(outline).unwrap())
}

/// Starts a saga on a plan of these steps, and [goes on](go_on) with it.
#[track_caller]
pub fn fold(steps: Value, history: &str) -> State {
    let plan = Arc::new(plan(steps).unwrap());
    let start = json!({"saga": "s", "plan": plan.fingerprint(), "input": [1]}).to_string();
    let start = serde_json::from_str(&start).unwrap();
    go_on(&State::new("1".into(), plan, start, NOW).unwrap(), history)
}

/// Folds in a line at a time: a type, a step or `-`, and more fields. After `=>` may come `refused`,
/// `refused:` and part of the cause, or the saga's status and each step's progress.
#[track_caller]
pub fn go_on(state: &State, history: &str) -> State {
    let mut state = state.clone();
    for line in history.trim().lines().map(str::trim) {
        let (event, expected) = line.split_once(" => ").unwrap_or((line, ""));
        let mut words = event.splitn(3, ' ');
        let (kind, step) = (words.next().unwrap(), words.next().unwrap());
        let step = (step != "-").then(|| format!(r#""step":"{step}""#));
        let fields: Vec<_> = step.as_deref().into_iter().chain(words).collect();
        let data = format!("{{{}}}", fields.join(","))
            .replace("SOON", r#""2030-01-01T00:00:00Z""#)
            .replace("NOTE", r#""by":"x","why":"y""#);
        let applied = state.apply(Event::decode(kind, data.as_bytes()).expect(line), NOW);
        if let Some(cause) = expected.strip_prefix("refused") {
            let why = applied.expect_err(line).to_string();
            assert!(why.contains(cause.trim_start_matches(": ")), "{line}: {why}");
            continue;
        }
        applied.expect(line);
        let progress = state.steps().map(|step| format!(" {}", step.progress()));
        let shown = format!("{}{}", state.status(), String::from_iter(progress));
        assert!(expected.is_empty() || shown == expected, "{line}, and not {shown}");
    }
    state
}
