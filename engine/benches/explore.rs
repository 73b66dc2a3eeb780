//! Explores a four-step saga over every fault and every pair of faults.
//!
//! `cargo bench -p sagafold --bench explore` prints one JSON line.

use std::collections::HashMap;
use std::time::Instant;

use parking_lot::Mutex;
use sagafold::testing::explore;
use sagafold::{Cx, Plan, StepError, StepResult};

/// Whether each key's effect stands.
type Effects = Mutex<HashMap<String, bool>>;

async fn act(cx: Cx<Effects>, number: u64) -> StepResult<u64> {
    let stands = *cx.app.lock().entry(cx.key().into()).or_insert(true);
    if stands { Ok(number + 1) } else { Err(StepError::reject("undone")) }
}

async fn undo(cx: Cx<Effects>, _: u64, _: Option<u64>) -> StepResult<()> {
    cx.app.lock().insert(cx.action_key().into(), false);
    Ok(())
}

fn main() {
    let mut s = Plan::new("four-step");
    let steps = ["a", "b", "c", "d"].into_iter();
    let last = steps.fold(s.input(), |number, step| s.step(step, number, act).compensate(undo));
    let saga = s.finish(last).unwrap();

    let began = Instant::now();
    let report = explore(&saga, 0, Effects::default, |effects, end| {
        let standing = effects.lock().values().filter(|stands| **stands).count();
        assert_eq!(standing, if end.is_completed() { 4 } else { 0 });
    })
    .run();
    println!(r#"{{"runs":{},"seconds":{:.3}}}"#, report.runs, began.elapsed().as_secs_f64());
}
