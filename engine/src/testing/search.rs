//! Which schedules to try, the shortest first.

use fastrand::Rng;

use super::fault::{Chooser, Schedule};
use super::trial::Trial;
use super::{Finding, Report};

/// How many faults a random run aims for, beyond those that are searched exhaustively.
const EXTRA_FAULTS: usize = 2;

pub(super) struct Search<F> {
    run: F,
    report: Report,
}

impl<F: Fn(Chooser) -> Trial> Search<F> {
    pub fn new(run: F) -> Self {
        Self { run, report: Report::default() }
    }

    pub fn replay(mut self, schedule: Schedule) -> Result<Report, Finding> {
        self.insist(schedule, "the saga or its world has changed since, so explore again")?;
        Ok(self.report)
    }

    pub fn explore(
        mut self,
        depth: usize,
        random_runs: usize,
        seed: u64,
    ) -> Result<Report, Finding> {
        let mut calm = self.insist(Schedule::new(), "")?;
        let chance = ((depth + EXTRA_FAULTS) as f64 / calm.chooser.points as f64).min(0.5);

        let mut frontier = vec![(Schedule::new(), std::mem::take(&mut calm.chooser.untried))];
        for faults in 1..=depth {
            for (earlier, untried) in std::mem::take(&mut frontier) {
                for next in untried {
                    let schedule = [&earlier[..], &[next]].concat();
                    let remedy = "runs differ, so rid the world of real time, threads and chance";
                    let Chooser { struck, untried, .. } = self.insist(schedule, remedy)?.chooser;
                    frontier.extend((faults < depth).then_some((struck, untried)));
                }
            }
        }

        let mut rng = Rng::with_seed(seed);
        for _ in 0..random_runs {
            let trial = self.run(Chooser::at_random(rng.fork(), chance));
            trial.passed().map_err(|finding| self.shorten(finding))?;
        }
        if self.report.left_to_operator == self.report.runs {
            let problem = "every run awaits an operator, so the invariant was never checked";
            return Err(calm.finding(problem.into()));
        }
        Ok(self.report)
    }

    fn run(&mut self, chooser: Chooser) -> Trial {
        let trial = (self.run)(chooser);
        self.report.runs += 1;
        self.report.left_to_operator += usize::from(trial.left_to_operator);
        trial
    }

    /// Runs a schedule, all of which must come to pass.
    fn insist(&mut self, schedule: Schedule, remedy: &str) -> Result<Trial, Finding> {
        let mut trial = self.run(Chooser::following(schedule)).passed()?;
        match trial.chooser.planned.pop() {
            Some((_, at)) => Err(trial.finding(format!("the run never came to {at:?}; {remedy}"))),
            None => Ok(trial),
        }
    }

    /// Drops faults from a finding for as long as something still goes wrong.
    fn shorten(&mut self, finding: Finding) -> Finding {
        for index in 0..finding.faults.len() {
            let mut fewer = finding.faults.clone();
            fewer.remove(index);
            if let Err(shorter) = self.run(Chooser::following(fewer)).passed() {
                return self.shorten(shorter);
            }
        }
        finding
    }
}
