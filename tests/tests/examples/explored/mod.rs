//! The examples' sagas under the test kit, with one fake behind all their ports.

mod cancel_activity;
mod refund;
mod register_activity;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use sagafold::{CallInfo, StepError, StepResult};

/// Random schedules of several faults, tried after every single one.
const RANDOM_RUNS: usize = 150;

type Postings = Vec<(String, i64)>;

/// Named amounts behind a barrier.
#[derive(Clone, Default)]
struct Fake {
    amounts: Arc<Mutex<BTreeMap<String, i64>>>,
    answers: Arc<Mutex<HashMap<String, StepResult<Postings>>>>,
}

impl Fake {
    fn add(&self, entry: &str, amount: i64) {
        *self.amounts.lock().unwrap().entry(entry.into()).or_default() += amount;
    }

    fn amount(&self, entry: &str) -> i64 {
        self.amounts.lock().unwrap().get(entry).copied().unwrap_or(0)
    }

    /// Makes the postings or, unless `allowed`, rejects them. Repeats get the first answer.
    fn post(&self, call: &CallInfo, allowed: bool, postings: &[(&str, i64)]) -> StepResult<()> {
        let first = || {
            if !allowed {
                return Err(StepError::reject("not allowed"));
            }
            postings.iter().for_each(|&(entry, amount)| self.add(entry, amount));
            Ok(postings.iter().map(|&(entry, amount)| (entry.into(), amount)).collect())
        };
        self.answers
            .lock()
            .unwrap()
            .entry(call.key().into())
            .or_insert_with(first)
            .clone()
            .map(drop)
    }

    fn is_done(&self, call: &CallInfo) -> bool {
        self.answers.lock().unwrap().get(call.action_key()).is_some_and(Result::is_ok)
    }

    fn undo(&self, call: &CallInfo) -> StepResult<()> {
        let barred = Err(StepError::reject("already undone"));
        let done = self.answers.lock().unwrap().insert(call.action_key().into(), barred);
        for (entry, amount) in done.and_then(Result::ok).unwrap_or_default() {
            self.add(&entry, -amount);
        }
        Ok(())
    }

    /// Asserts that these are the amounts, and that all others are zero.
    #[track_caller]
    fn assert_holds(&self, expected: &[(&str, i64)]) {
        let amounts = self.amounts.lock().unwrap().clone();
        let found = amounts.iter().map(|(entry, amount)| (entry.as_str(), *amount));
        let found: BTreeMap<_, _> = found.filter(|it| it.1 != 0).collect();
        assert_eq!(found, expected.iter().copied().filter(|it| it.1 != 0).collect());
    }
}
