//! The built-in view `steps`: how often each step is called, how it fares and how long it takes.

use std::fmt;
use std::time::Duration;

use sagafold::Name;
use sagafold::model::{Event, FailureKind, TaskView};
use serde::{Deserialize, Serialize};
use sketches_ddsketch::DDSketch;

use crate::{Fact, Handled, Projection, Rows, Table};

/// The view's name.
pub const NAME: &str = "steps";

/// The view's table, keyed by the names of the saga and the step. A fan-out's items count as
/// calls of their step.
pub const STEPS: Table<(Name, Name), StepStats> = Table::compact("steps");

/// What became of one step, over all runs of its saga.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StepStats {
    /// Its action.
    pub action: Calls,
    /// Its compensation.
    pub compensation: Calls,
}

/// What became of the calls of an action or a compensation.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Calls {
    /// Attempts begun.
    pub attempts: u64,
    /// Those among them that were not the first.
    pub retries: u64,
    /// Times that it ended up done, whether a reply, a lookup or an operator said so.
    pub successes: u64,
    /// Attempts that failed.
    pub failures: u64,
    /// Those among them that were rejected.
    pub rejections: u64,
    /// From an attempt's recorded start to its recorded reply.
    pub latency: Latency,
}

/// A distribution of durations, kept to within 1%.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Latency(DDSketch);

impl Latency {
    /// The duration that `percent` of the calls did not exceed, if there were any.
    pub fn percentile(&self, percent: f64) -> Option<Duration> {
        let micros = self.0.quantile(percent / 100.0).ok()??;
        Some(Duration::from_micros(micros.round() as u64))
    }
}

impl fmt::Debug for Latency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (p50, p99) = (self.percentile(50.0), self.percentile(99.0));
        f.debug_struct("Latency").field("p50", &p50).field("p99", &p99).finish()
    }
}

/// The view's definition.
pub fn projection() -> Projection {
    Projection::new(NAME, 1, count)
}

fn count(Fact { record, event, state }: Fact<'_>, rows: &mut Rows<'_>) -> Handled {
    use Event::*;
    let undoes = match event {
        StepStarted(_) | StepCompleted(_) | StepFailed(_) => false,
        CompensationStarted(_) | Compensated(_) | CompensationFailed(_) => true,
        _ => return Ok(()),
    };
    let Some((step, item)) = event.target() else { return Ok(()) };
    let task = state.step(step).and_then(|step| step.task(item));
    let attempts = if undoes { TaskView::compensation_attempts } else { TaskView::attempts };
    // Guards, waits and locks fail too, but are not calls.
    let Some(task) = task.filter(|&task| attempts(task) > 0) else { return Ok(()) };

    let stats = rows.entry(STEPS, &(state.saga().clone(), step.clone()))?;
    let calls = if undoes { &mut stats.compensation } else { &mut stats.action };
    match event {
        StepStarted(_) | CompensationStarted(_) => {
            calls.attempts += 1;
            calls.retries += u64::from(attempts(task) > 1);
            return Ok(());
        }
        // An operator's word on an attempt that has been counted as failed.
        StepFailed(it) if it.kind == FailureKind::NotDone => return Ok(()),
        StepFailed(it) | CompensationFailed(it) => {
            calls.failures += 1;
            calls.rejections += u64::from(it.kind == FailureKind::Rejected);
            if it.kind == FailureKind::Interrupted {
                return Ok(());
            }
        }
        _ => calls.successes += 1,
    }
    if let Some(began) = task.called_at() {
        let micros = record.time.timestamp_micros() - began.timestamp_micros();
        calls.latency.0.add(micros.max(0) as f64);
    }
    Ok(())
}
