//! Once the faults stop, every saga ends or rightly awaits an operator, who can then end it.

use std::collections::HashSet;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::cluster::{Cluster, LEASE};
use super::participant::LATEST_MS;
use crate::history::{self, saga_id};
use crate::model::{FailureKind, Op, Progress, State, Wait};
use crate::store::Store;
use crate::{Name, Resolution};

/// Room for several slow retries in a row.
const PATIENCE: Duration = Duration::from_secs(3600);

pub(super) async fn open_states(cluster: &Cluster) -> Vec<State> {
    let mut states = Vec::new();
    for record in cluster.store.open_streams().await.unwrap().streams {
        let id = saga_id(&record.name).unwrap();
        let state = history::load_saga(&*cluster.store, &cluster.plans, id).await.unwrap().unwrap();
        assert!(state.is_ended() || !state.waits().is_empty(), "{id} does not say why it waits");
        states.push(state);
    }
    states
}

pub(super) async fn settle(cluster: &Cluster) {
    // Troubles of the wires run out, and what they held up lands.
    sleep(LEASE * 3).await;
    let engine = cluster.seat(0).0;
    let operator = engine.operator("calm", "clearing up");
    for round in 0.. {
        let open = rest(cluster).await;
        if open.is_empty() {
            break;
        }
        assert!(round < 200, "an operator cannot bring the sagas to an end");
        for (id, wait) in
            open.iter().flat_map(|it| it.waits().into_iter().map(|wait| (it.id(), wait)))
        {
            let (op, failure) = match wait {
                Wait::Resume { .. } => {
                    _ = operator.resume(id).await;
                    continue;
                }
                Wait::Operator { op, failure } if round > 0 => (op, failure),
                Wait::Operator { .. } | Wait::Deploy { .. } => {
                    _ = operator.retry(id).await;
                    continue;
                }
                _ => continue,
            };
            let step = failure.step.unwrap();
            let resolution = match op {
                Op::Compensate => Ok(Resolution::compensated(&step)),
                _ if step.starts_with("guard") => Resolution::done(&step, &()),
                _ => Resolution::done(&step, &1.0),
            };
            let resolution = failure.item.into_iter().fold(resolution.unwrap(), Resolution::item);
            if operator.resolve(id, resolution).await.is_err() && step.starts_with("lock") {
                _ = operator.abandon(id).await;
            }
        }
    }
    sleep(Duration::from_millis(LATEST_MS)).await;
}

/// Waits until every open saga is held up, directly or through others, by the need for a person.
async fn rest(cluster: &Cluster) -> Vec<State> {
    let (began, mut pause) = (Instant::now(), LEASE / 8);
    loop {
        sleep(pause).await;
        pause = (pause * 2).min(LEASE * 6);
        assert!(cluster.stumbles.lock().is_empty(), "{:#?}", cluster.stumbles.lock());
        let open = open_states(cluster).await;
        let queue = history::lock_queue(&*cluster.store).await.unwrap();
        let needs_person = |state: &State, wait: &Wait, held_up: &HashSet<Name>| match wait {
            Wait::Resume { .. } | Wait::Deploy { .. } => true,
            Wait::Operator { failure, .. } => {
                let step = cluster.handler(state.saga(), failure.step.as_ref().unwrap());
                let by_choice = step.settings.park || step.settings.retry.then_operator;
                by_choice || !matches!(failure.kind, FailureKind::Unknown | FailureKind::NotYet)
            }
            Wait::Child { id, .. } | Wait::Parent { id } => held_up.contains(id),
            Wait::Lock { .. } => queue.ahead_of(state.id()).is_some_and(|id| held_up.contains(id)),
            // A wait that timed out and is stuck would still take its signal.
            Wait::Signal { step, .. } => state.step(step).unwrap().progress() == Progress::Stuck,
            // An item that is due waits for room, which children that are held up may be taking.
            Wait::Retry { failure, stuck: true, .. } => state.waits().iter().any(|wait| {
                matches!(wait, Wait::Child { step, id, .. }
                    if failure.step.as_ref() == Some(step) && held_up.contains(id))
            }),
            _ => false,
        };
        let mut held_up = HashSet::new();
        for _ in &open {
            for state in &open {
                if state.waits().iter().any(|wait| needs_person(state, wait, &held_up)) {
                    held_up.insert(state.id().clone());
                }
            }
        }
        let is_at_rest = |state: &&State| {
            let waits = state.waits();
            matches!(waits.first(), Some(Wait::Resume { .. }))
                || waits.iter().all(|wait| needs_person(state, wait, &held_up))
        };
        let restless = open.iter().filter(|state| !is_at_rest(state));
        let restless: Vec<_> = restless.map(|state| (state.id(), state.waits())).collect();
        if restless.is_empty() {
            return open;
        }
        assert!(began.elapsed() < PATIENCE, "these sagas hang: {restless:#?}");
    }
}
