//! The network between the engine and a service.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use sagafold::{CallInfo, Op, StepError, StepResult};

/// Later attempts get through, so that a run ends at any fault rate.
const FAULTY_ATTEMPTS: u32 = 3;

/// Seeded faults. The same seed hits the same calls, in whatever order they come.
#[derive(Clone, Copy, clap::Args)]
pub struct Faults {
    /// The share of calls, from 0 to 1, that are refused, lost, slow or left unanswered
    #[arg(long, value_name = "P", default_value_t = 0.0, value_parser = share)]
    fault_rate: f64,
    /// Seeds the faults and the generated requests
    #[arg(long, value_name = "S", default_value_t = 1)]
    pub seed: u64,
}

impl Faults {
    /// Has a service do `work` and brings back its answer, unless a fault strikes.
    pub(crate) async fn carry<T>(
        self,
        call: &CallInfo,
        work: impl Future<Output = StepResult<T>>,
    ) -> StepResult<T> {
        let mut hasher = DefaultHasher::new();
        let op = call.op().as_str();
        (self.seed, call.saga_id(), call.step(), call.item(), op, call.attempt()).hash(&mut hasher);
        let mut dice = fastrand::Rng::with_seed(hasher.finish());
        let spared = call.attempt() > FAULTY_ATTEMPTS || call.op() == Op::Lookup;
        if spared || dice.f64() >= self.fault_rate {
            return work.await;
        }
        match dice.u8(..4) {
            0 => Err(StepError::not_yet("the service is overloaded")),
            1 => Err(StepError::unknown("the request was lost")),
            2 => {
                _ = work.await;
                Err(StepError::unknown("the reply was lost"))
            }
            _ => {
                let answer = work.await;
                tokio::time::sleep(Duration::from_millis(dice.u64(..50))).await;
                answer
            }
        }
    }
}

fn share(text: &str) -> Result<f64, &'static str> {
    let share = text.parse().ok().filter(|share| (0.0..=1.0).contains(share));
    share.ok_or("give a number from 0 to 1, such as 0.2")
}
