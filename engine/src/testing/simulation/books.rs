//! Judges the calls that the participants saw, and what they are left holding.

use std::collections::HashMap;

use super::cluster::Cluster;
use super::ledger::{Ledger, Saga};
use super::participant::{Effect, Seen};
use crate::model::{Ending, Node, Op, Source};

/// Judges a call by the log as it was when the call was made, and by its task's earlier calls.
pub(super) fn check_call(cluster: &Cluster, ledger: &Ledger, seen: &Seen, earlier: &[&Seen]) {
    let call = &seen.call;
    let task = ledger.sagas[&call.saga_id].task(&call.step, call.item);
    let repeats: Vec<_> = earlier.iter().filter(|it| it.call.op == call.op).collect();
    let starts = task.starts.get(&call.op).copied().unwrap_or(0);
    assert!(repeats.len() < starts, "rule 1: a call before its start was stored: {seen:?}");
    // A worker that lost the saga may still send what it had stored, and a signal can end a poll.
    if !cluster.is_shared() && call.op != Op::Lookup {
        assert_eq!(task.flight, Some(call.op), "rule 1: a call after its outcome: {seen:?}");
    }
    let same_key = repeats.iter().all(|it| it.call.key() == call.key());
    let same_subject =
        |it: &&Seen| it.call.action_key() == call.action_key() && it.argument == seen.argument;
    assert!(same_key && earlier.iter().all(same_subject), "rule 2: a retry differs: {seen:?}");
    if call.op == Op::Compensate {
        let output = task.output.map(|output| output.read().unwrap());
        assert_eq!(seen.made, output, "rule 4: a compensation gets the output, if any: {seen:?}");
    }
    let limit = cluster.handler(&call.saga, &call.step).limit.at_once;
    assert!(limit.is_none_or(|limit| seen.crowd <= limit), "past the step's limit: {seen:?}");
}

/// The items that a step has to do.
pub(super) fn items(saga: &Saga, node: &Node) -> Vec<Option<u32>> {
    let Some(Source::Output(list)) = &node.each else { return vec![None] };
    match saga.task(list, None).output {
        Some(list) => (0..).zip(list.read::<Vec<f64>>().unwrap()).map(|it| Some(it.0)).collect(),
        None => items(saga, saga.node(list)),
    }
}

/// At the end, exactly the effects that the log owns up to are standing.
pub(super) fn check(cluster: &Cluster, ledger: &Ledger) {
    assert!(cluster.stumbles.lock().is_empty(), "{:#?}", cluster.stumbles.lock());
    assert!(ledger.sagas.values().all(Saga::is_ended) && ledger.requests.is_empty());
    let participants = cluster.participants.lock();
    let mut keys = HashMap::new();
    for seen in &participants.calls {
        let (call, owner) = (&seen.call, (seen.task(), seen.call.op));
        assert_eq!(*keys.entry(call.key()).or_insert(owner.clone()), owner, "rule 2: a shared key");

        let saga = &ledger.sagas[&call.saga_id];
        let task = saga.task(&call.step, call.item);
        let has_effects = saga.node(&call.step).ending.is_some_and(|it| it != Ending::ReadOnly);
        // Our operators make their findings up, and answer for whatever they abandon.
        if has_effects && task.findings.is_empty() && !saga.has("SagaAbandoned") {
            let owned_up_to = task.output.filter(|_| saga.has("SagaCompleted"));
            let owned_up_to = owned_up_to.map(|output| Effect::Made(output.read().unwrap()));
            let effect = participants.effects.get(call.action_key()).copied();
            let standing = effect.filter(|effect| *effect != Effect::Closed);
            assert_eq!(standing, owned_up_to, "the books are wrong for {seen:?}");
        }
    }
    for (id, saga) in &ledger.sagas {
        let Some(parent) = &saga.start.parent else { continue };
        let above = &ledger.sagas[&parent.id];
        let task = above.task(&parent.step, parent.item);
        let by_hand =
            !task.findings.is_empty() || [saga, above].iter().any(|it| it.has("SagaAbandoned"));
        let is_counted_on = above.has("SagaCompleted") && task.output.is_some();
        assert!(by_hand || saga.has("SagaCompleted") == is_counted_on, "rule 7: child {id}");
    }
}
