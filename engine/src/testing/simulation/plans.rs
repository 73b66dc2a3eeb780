//! Random plans that use every construct. Values are floats, so that a NaN can spoil one.

use std::time::Duration;

use fastrand::Rng;

use super::participant::{Worker, act, find, undo};
use crate::shape::Call;
use crate::{Failure, LockWait, Out, Plan, Retry, Saga, Signal, Step};

pub(super) type Random = Saga<Worker, f64, f64>;
type Draft = Plan<Worker, f64>;

pub(super) const SIGNALS: [Signal<f64>; 2] = [Signal::new("red"), Signal::new("green")];

/// A few sagas, each of which may start those before it.
pub(super) fn sagas(rng: &mut Rng) -> Vec<Random> {
    let mut sagas = Vec::new();
    let count = rng.usize(1..=4);
    while sagas.len() < count {
        let mut s = Draft::new(&format!("plan{}", sagas.len()));
        let mut author = Author { rng: rng.fork(), children: &sagas, steps: 0, crossed: false };
        if author.one_in(4) {
            s.deadline(author.time(40));
        }
        if author.one_in(5) {
            s.lock(keys).wait(author.patience());
        }
        let input = s.input();
        let middle = author.block(&mut s, input, 2);
        let output = author.block(&mut s, middle, 1);
        // The author is careless on purpose: whatever plan the rules accept has to be safe.
        sagas.extend(s.finish(output).ok());
    }
    sagas
}

fn keys(value: f64) -> Vec<&'static str> {
    let sets: [&[_]; 7] = [&["x"], &["y"], &["x", "y"], &["x"], &["y", "z"], &["x", "y", "z"], &[]];
    sets[value as usize % sets.len()].into()
}

fn successes(results: Vec<Result<f64, Failure>>) -> f64 {
    results.into_iter().flatten().sum()
}

struct Author<'a> {
    rng: Rng,
    children: &'a [Random],
    steps: usize,
    /// A point of no return has been declared, so a compensation would be refused.
    crossed: bool,
}

impl Author<'_> {
    fn one_in(&mut self, odds: u32) -> bool {
        self.rng.u32(..odds) == 0
    }

    fn time(&mut self, most_seconds: u64) -> Duration {
        Duration::from_millis(self.rng.u64(100..most_seconds * 1000))
    }

    fn name(&mut self, kind: &str) -> String {
        self.steps += 1;
        format!("{kind}{}", self.steps)
    }

    fn patience(&mut self) -> LockWait {
        let patience = LockWait::AtMost(self.time(10));
        [LockWait::Forever, LockWait::Forever, LockWait::Never, patience][self.rng.usize(..4)]
    }

    fn block(&mut self, s: &mut Draft, value: Out<f64>, depth: u32) -> Out<f64> {
        (0..self.rng.u32(1..=2)).fold(value, |value, _| self.construct(s, value, depth))
    }

    fn construct(&mut self, s: &mut Draft, value: Out<f64>, depth: u32) -> Out<f64> {
        let modulus = self.rng.u64(2..8);
        let rarely = move |value: f64| (value as u64).is_multiple_of(modulus * 2);
        match self.rng.u32(..if depth == 0 { 15 } else { 24 }) {
            0..=5 => return self.call(s, value, depth),
            6 | 7 => return self.fan_out(s, value),
            8..=10 => return self.child(s, value, depth),
            11 => s.sleep(&self.name("sleep"), self.time(10)),
            12 => return self.wait(s, value, depth),
            13 if self.rng.bool() => {
                s.guard(
                    &self.name("guard"),
                    value,
                    move |it| if rarely(it) { Err(it) } else { Ok(()) },
                );
            }
            13 => s.finish_if(&self.name("exit"), value, move |it| rarely(it).then_some(it)),
            14 => _ = s.lock_on(&self.name("lock"), value, keys).wait(self.patience()),
            15..=18 => {
                let strands = 0..self.rng.u32(2..=3);
                let ends = s.parallel_over(strands, |s, _| self.block(s, value, depth - 1));
                return s.compute(&self.name("sum"), (ends[0], ends[1]), |(a, b)| a + b);
            }
            19 | 20 => {
                let name = self.name("if");
                let author = std::cell::RefCell::new(self);
                let side = |s: &mut Draft| author.borrow_mut().block(s, value, depth - 1);
                return s.branch(&name, value, |it| it % 2.0 == 0.0, side, side);
            }
            _ => {
                let lock = s.lock_on(&self.name("lock"), value, keys).wait(self.patience());
                return lock.around(|s| self.block(s, value, depth - 1));
            }
        }
        value
    }

    fn settings<'p, K, O, M>(&mut self, step: Step<'p, K, f64, O, M>) -> Step<'p, K, f64, O, M> {
        let retry = Retry::attempts(self.rng.u32(1..=4)).every(self.time(2));
        let retry = if self.one_in(8) { retry.then_wait_for_operator() } else { retry };
        let step = step.retry(retry).timeout(Duration::from_secs(4));
        if self.one_in(10) { step.park_failures() } else { step }
    }

    /// A call's last settings and its ending. The handle is `None` if it comes only on commit.
    fn end<O, M>(&mut self, step: Step<Call<Worker, f64>, f64, O, M>) -> Option<Out<O>> {
        let mut step = self.settings(step).retry_compensation(Retry::attempts(2));
        if self.one_in(3) {
            step = step.lookup(find);
        }
        if self.one_in(4) {
            step = step.consistent();
        }
        step = match self.rng.u32(..10) {
            0 => step.limit_concurrency(self.rng.usize(1..=2)),
            1 => step.limit_rate(1, self.time(3)),
            _ => step,
        };
        let ending = self.rng.u32(if self.crossed { 12..20 } else { 0..20 });
        self.crossed |= (16..20).contains(&ending);
        match ending {
            0..12 => Some(step.compensate(undo)),
            12 | 13 => Some(step.read_only()),
            14 | 15 => {
                step.on_commit();
                None
            }
            16 | 17 => Some(step.pivot()),
            _ => Some(step.until_done()),
        }
    }

    fn call(&mut self, s: &mut Draft, value: Out<f64>, depth: u32) -> Out<f64> {
        let step = s.step(&self.name("call"), value, act);
        if self.one_in(4) {
            let tried = self.end(step.tolerate_failure());
            tried.map_or(value, |tried| self.fallback(s, tried, value, depth))
        } else {
            self.end(step).unwrap_or(value)
        }
    }

    fn fallback(
        &mut self,
        s: &mut Draft,
        tried: Out<Result<f64, Failure>>,
        value: Out<f64>,
        depth: u32,
    ) -> Out<f64> {
        s.fallback(tried, |s, _| if depth == 0 { value } else { self.block(s, value, depth - 1) })
    }

    fn list(&mut self, s: &mut Draft, value: Out<f64>) -> Out<Vec<f64>> {
        let items = |it: f64| (0..it as u32 % 4).map(|item| it + f64::from(item)).collect();
        s.compute(&self.name("list"), value, items)
    }

    fn fan_out(&mut self, s: &mut Draft, value: Out<f64>) -> Out<f64> {
        let list = self.list(s, value);
        let step = s.for_each(&self.name("each"), list, act).concurrency(self.rng.usize(1..=3));
        if self.one_in(3) {
            let results = self.end(step.collect_failures());
            return results.map_or(value, |it| s.compute(&self.name("sum"), it, successes));
        }
        if let Some(outputs) = self.end(step).filter(|_| self.one_in(3)) {
            let again = s.for_each(&self.name("each"), outputs, act);
            self.end(again);
        }
        value
    }

    fn child(&mut self, s: &mut Draft, value: Out<f64>, depth: u32) -> Out<f64> {
        let Some(child) = self.rng.choice(self.children) else { return self.call(s, value, depth) };
        self.crossed |= child.plan().is_irreversible();
        if self.one_in(4) {
            let list = self.list(s, value);
            let step = s.for_each_child(&self.name("children"), list, child).concurrency(2);
            let step = self.settings(step);
            if self.rng.bool() {
                step.output();
                return value;
            }
            let results = step.collect_failures().output();
            return s.compute(&self.name("sum"), results, successes);
        }
        let step = s.child(&self.name("child"), value, child);
        let step = self.settings(step);
        if self.one_in(3) {
            let tried = step.tolerate_failure().output();
            self.fallback(s, tried, value, depth)
        } else {
            step.output()
        }
    }

    fn wait(&mut self, s: &mut Draft, value: Out<f64>, depth: u32) -> Out<f64> {
        let step = s.wait(&self.name("wait"), SIGNALS[self.rng.usize(..2)], self.time(20));
        let mut step = self.settings(step);
        if self.rng.bool() {
            step = step.poll(self.time(8) * 2, value, find);
        }
        if self.rng.bool() {
            let tried = step.tolerate_failure().output();
            return self.fallback(s, tried, value, depth);
        }
        let signalled = step.output();
        // It stands in for a bug in the application's own code, which blocks the step.
        s.compute(&self.name("check"), signalled, |it| {
            if it % 5.0 == 0.0 && super::storm::is_raging() {
                std::panic::resume_unwind(Box::new("a bug"));
            }
            it
        })
    }
}
