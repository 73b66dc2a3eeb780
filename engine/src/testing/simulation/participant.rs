//! The services that the sagas call. They keep a barrier, and answer as badly as one may.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use tokio::time::sleep;

use super::cluster::{Cluster, Life};
use super::ledger::TaskId;
use super::storm::is_raging;
use crate::model::{FailureKind, Op};
use crate::store::Store;
use crate::{CallInfo, Cx, StepError, StepResult};

/// The application of one engine.
pub(super) struct Worker {
    pub life: Arc<Life>,
    /// Its calls in flight, by saga and step.
    pub flying: Mutex<HashMap<(String, String), Arc<()>>>,
}

pub(super) struct Participants {
    pub rng: Rng,
    pub calls: Vec<Seen>,
    /// By action key.
    pub effects: HashMap<String, Effect>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Effect {
    Made(f64),
    /// It was undone or refused, and nothing more is let in.
    Closed,
}

#[derive(Debug)]
pub(super) struct Seen {
    pub call: CallInfo,
    pub argument: f64,
    /// The output that a compensation was given.
    pub made: Option<f64>,
    /// How many events the log held.
    pub position: usize,
    /// The same engine's calls of the same step in flight, counting this one.
    pub crowd: usize,
    pub answer: Option<Answer>,
}

pub(super) type Answer = Result<Option<f64>, FailureKind>;

impl Seen {
    pub fn task(&self) -> TaskId {
        (self.call.saga_id.clone(), self.call.step.clone(), self.call.item)
    }
}

pub(super) async fn act(cx: Cx<Worker>, argument: f64) -> StepResult<f64> {
    serve(cx, argument, None).await.map(|output| output.unwrap_or(f64::NAN))
}

pub(super) async fn find(cx: Cx<Worker>, argument: f64) -> StepResult<Option<f64>> {
    serve(cx, argument, None).await
}

pub(super) async fn undo(cx: Cx<Worker>, argument: f64, made: Option<f64>) -> StepResult<()> {
    serve(cx, argument, made).await.map(drop)
}

async fn serve(cx: Cx<Worker>, argument: f64, made: Option<f64>) -> StepResult<Option<f64>> {
    let (life, call) = (&cx.app.life, CallInfo::clone(&cx));
    if life.is_dead() {
        std::future::pending::<()>().await;
    }
    let cluster = life.cluster();
    let step = (call.saga().into(), call.step().into());
    let flying = Arc::clone(cx.app.flying.lock().entry(step).or_default());
    let position = cluster.store.head().await.unwrap().0 as usize;
    let crowd = Arc::strong_count(&flying) - 1;
    let (index, mut rng) = {
        let world = &mut *cluster.participants.lock();
        world.calls.push(Seen {
            call: call.clone(),
            argument,
            made,
            position,
            crowd,
            answer: None,
        });
        (world.calls.len() - 1, world.rng.fork())
    };
    if rng.bool() {
        sleep(Duration::from_millis(rng.u64(..3000))).await;
    }
    let answer = answer(&cluster, call, &mut rng);
    cluster.participants.lock().calls[index].answer = Some(answer);
    match answer {
        Ok(output) => Ok(output),
        Err(FailureKind::Rejected) => Err(StepError::reject("no")),
        Err(FailureKind::NotYet) => Err(StepError::not_yet("later")),
        Err(FailureKind::Unusable) => Ok(Some(f64::NAN)),
        Err(_) => match rng.u32(..4) {
            0 => std::future::pending().await,
            1 => std::panic::resume_unwind(Box::new("a bug")),
            _ => Err(StepError::unknown("connection reset")),
        },
    }
}

fn answer(cluster: &Arc<Cluster>, call: CallInfo, rng: &mut Rng) -> Answer {
    let output = f64::from(rng.u8(..));
    if !is_raging() || rng.f64() > cluster.call_faults {
        return land(cluster, &call, output);
    }
    match rng.u32(..12) {
        0 | 1
            if cluster.handler(&call.saga, &call.step).node.consistent && call.op != Op::Lookup =>
        {
            let key = call.action_key().to_owned();
            let effect = *cluster.participants.lock().effects.entry(key).or_insert(Effect::Closed);
            if effect == Effect::Closed {
                Err(FailureKind::Rejected)
            } else {
                land(cluster, &call, output)
            }
        }
        0 | 1 => Err(FailureKind::Rejected),
        2..=4 => Err(FailureKind::NotYet),
        5 | 6 => Err(FailureKind::Unknown),
        7 if call.op != Op::Compensate => match land(cluster, &call, output) {
            Ok(Some(_)) => Err(FailureKind::Unusable),
            nothing_made => nothing_made,
        },
        7..=9 => land(cluster, &call, output).and(Err(FailureKind::Unknown)),
        _ => {
            let (cluster, delay) =
                (Arc::clone(cluster), Duration::from_millis(rng.u64(..LATEST_MS)));
            tokio::spawn(async move {
                sleep(delay).await;
                land(&cluster, &call, output)
            });
            Err(FailureKind::Unknown)
        }
    }
}

/// The longest that a call is held up on its way.
pub(super) const LATEST_MS: u64 = 20_000;

fn land(cluster: &Cluster, call: &CallInfo, output: f64) -> Answer {
    let (effects, key) = (&mut cluster.participants.lock().effects, call.action_key().to_owned());
    match (call.op, effects.get(&key).copied()) {
        (Op::Compensate, _) => {
            effects.insert(key, Effect::Closed);
            Ok(None)
        }
        (_, Some(Effect::Made(output))) => Ok(Some(output)),
        (Op::Lookup, _) => {
            Ok(Some(output).filter(|it| call.step.starts_with("wait") && *it < 64.0))
        }
        (_, Some(Effect::Closed)) => Err(FailureKind::Rejected),
        (_, None) => {
            effects.insert(key, Effect::Made(output));
            Ok(Some(output))
        }
    }
}
