//! Several engines on one shared store.

use std::sync::Arc;

use sagafold::history::{append_event, saga_stream};
use sagafold::store::MemoryStore;
use sagafold::{Delivery, Outcome, Signal, Start, Status};
use serde_json::json;

use crate::rig::*;

async fn crew<const N: usize>(saga: Numbers) -> [Rig; N] {
    let site = Site::on(Arc::new(MemoryStore::shared()));
    let mut workers = Vec::new();
    for _ in 0..N {
        workers.push(Rig::on(site.clone(), saga.clone()).await);
    }
    pass(SECOND).await;
    workers.try_into().ok().unwrap()
}

#[tokio::test(start_paused = true)]
async fn any_worker_can_signal_cancel_or_await_any_saga() {
    const GO: Signal<u64> = Signal::new("go");
    let mut s = plan("pay");
    let go = s.wait("wait", GO, HOUR).output();
    let made = s.step("a", go, act).compensate(undo);
    let [owner, sender, watcher] = crew(s.finish(made).unwrap()).await;
    owner.start("1").await;
    owner.start("2").await;
    pass(MINUTE).await;
    let (first, second, ()) = tokio::join!(watcher.outcome("1"), watcher.outcome("2"), async {
        pass(SECOND).await;
        assert_eq!(sender.engine.signal("1", GO, "x", 5).await.unwrap(), Delivery::Accepted);
        sender.operator().cancel("2").await.unwrap();
    });
    assert_eq!(first, Outcome::Completed(6));
    failure(second);
    assert_eq!(owner.world.calls(), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn a_dead_workers_sagas_go_on_within_ten_seconds_and_a_live_ones_are_left_alone() {
    let [dies, lives, other] = crew(chain("pay", &["a"])).await;
    dies.world.next("a", [Act::Hang; 7]);
    lives.start("slow").await;
    for id in 0..6 {
        dies.start(&id.to_string()).await;
    }
    drop(dies);
    pass(7 * SECOND).await;
    assert_eq!(other.engine.open_sagas().await.unwrap(), ["slow"]);
    assert_eq!(other.world.count("a"), 13);
}

#[tokio::test(start_paused = true)]
async fn draining_worker_takes_no_new_sagas() {
    let [dies, drains, stays] = crew(chain("pay", &["a", "b"])).await;
    dies.world.next("a", [Act::DoneAfter(20 * SECOND), Act::Hang, Act::Hang, Act::Hang, Act::Hang]);
    drains.start("own").await;
    for id in 0..4 {
        dies.start(&id.to_string()).await;
    }
    drop(dies);
    let (stopped, ()) = tokio::join!(drains.engine.shutdown(MINUTE), async {
        pass(10 * SECOND).await;
        assert_eq!(stays.engine.open_sagas().await.unwrap(), ["own"]);
    });
    stopped.unwrap();
    pass(SECOND + MS).await;
    assert_eq!(stays.status("own").await, Status::Completed);
    assert_eq!(stays.world.calls_by_saga().iter().filter(|it| *it == "own a").count(), 1);
}

#[tokio::test(start_paused = true)]
async fn one_slow_call_does_not_hold_back_a_draining_workers_other_sagas() {
    let [drains, stays] = crew(chain("pay", &["a", "b"])).await;
    drains.world.next("a", [Act::DoneAfter(20 * SECOND), Act::DoneAfter(SECOND)]);
    drains.start("slow").await;
    drains.start("quick").await;
    let (stopped, ()) = tokio::join!(drains.engine.shutdown(MINUTE), async {
        pass(3 * SECOND).await;
        assert_eq!(stays.engine.open_sagas().await.unwrap(), ["slow"]);
    });
    stopped.unwrap();
    pass(2 * SECOND).await;
    assert_eq!(stays.world.calls_by_saga(), ["slow a", "quick a", "quick b", "slow b"]);
}

#[tokio::test(start_paused = true)]
async fn paused_worker_stores_nothing_after_takeover() {
    let (site, saga) = (Site::on(Arc::new(MemoryStore::shared())), chain("pay", &["a", "b"]));
    // Beating once in six minutes, it looks frozen to a worker with the default lease.
    let frozen = site.open_with(site.builder().saga(&saga).lease(HOUR)).await;
    site.world.next("a", [Act::DoneAfter(20 * SECOND)]);
    site.world.next("b", [Act::DoneAfter(20 * SECOND)]);
    let run = frozen.start(&saga, "1", 0).await.unwrap();
    let _successor = site.open(&saga).await;
    assert_eq!(run.outcome().await.unwrap(), Outcome::Completed(2));
    assert_eq!(site.world.calls(), ["a", "a", "b"]);
    assert_eq!(
        site.events("1").await[1..5],
        ["StepStarted a", "SagaAdopted", "StepFailed a", "StepStarted a"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_worker_takes_only_sagas_that_it_has_handlers_for() {
    let [new] = crew(chain("pay", &["a", "b"])).await;
    let site = new.site.clone();
    let old = Rig::on(site.clone(), chain("pay", &["a"])).await;
    site.world.next("a", [Act::Hang]);
    new.start("1").await;
    drop(new);
    pass(HOUR).await;
    assert_eq!(site.events("1").await, ["SagaStarted", "StepStarted a"]);
    let _next = Rig::on(site, chain("pay", &["a", "b"])).await;
    pass(2 * SECOND).await;
    assert_eq!(old.status("1").await, Status::Completed);
}

#[tokio::test(start_paused = true)]
async fn work_that_all_arrives_at_one_worker_spreads() {
    let workers = crew::<3>(chain("pay", &["a"])).await;
    workers[0].world.always("a", Act::DoneAfter(10 * SECOND));
    let mut owners = std::collections::HashMap::<_, usize>::new();
    for id in (0..120).map(|id| id.to_string()) {
        workers[0].start(&id).await;
        *owners
            .entry(workers[0].engine.state(&id).await.unwrap().worker().cloned())
            .or_default() += 1;
    }
    assert!(owners.len() == 3 && owners.values().all(|&sagas| sagas >= 10), "{owners:?}");
    assert_eq!(workers[0].outcome("119").await, Outcome::Completed(1));
    assert_eq!(workers[0].world.count("a"), 120);
}

#[tokio::test(start_paused = true)]
async fn locks_and_windows_hold_across_workers() {
    let mut s = plan("pay");
    s.lock(|_| "account");
    let made = s.step("a", s.input(), act).compensate(undo);
    let workers = crew::<3>(s.finish(made).unwrap()).await;
    workers[0].world.always("a", Act::DoneAfter(SECOND));
    for (index, worker) in workers.iter().cycle().take(6).enumerate() {
        let start = Start::id(index.to_string()).dedup((index / 2).to_string(), MINUTE);
        assert_eq!(worker.start_with(start, 0).await.is_new(), index % 2 == 0);
    }
    assert_eq!(workers[0].outcome("5").await, Outcome::Completed(1));
    assert_eq!(workers[0].world.calls_by_saga(), ["0 a", "2 a", "4 a"]);
    assert!(workers[0].world.seen().windows(2).all(|pair| pair[1].at - pair[0].at >= SECOND));
}

#[tokio::test(start_paused = true)]
async fn a_passive_engine_starts_sagas_for_the_workers_and_awaits_them() {
    let [worker, watcher] = crew(chain("pay", &["a", "b"])).await;
    let client = Site { world: Arc::default(), ..worker.site.clone() };
    let engine = client.open_with(client.builder().saga(&worker.saga).passive()).await;
    let run = engine.start(&worker.saga, "1", 0).await.unwrap();
    let outcome = tokio::time::timeout(5 * SECOND, run.outcome()).await;
    assert_eq!(outcome.unwrap().unwrap(), Outcome::Completed(2));
    assert_eq!((worker.world.calls().len(), client.world.calls().len()), (2, 0));

    worker.world.next("b", [Act::RejectAfter(10 * SECOND)]);
    worker.world.next("undo a", [Act::Reject]);
    worker.start("2").await;
    let stuck = watcher.engine.run(&watcher.saga, "2").outcome_or_stuck();
    let stuck = tokio::time::timeout(HOUR, stuck).await.unwrap().unwrap();
    assert_eq!(stuck, sagafold::Awaited::Open(Status::Stuck));
}

#[tokio::test(start_paused = true)]
async fn a_parent_learns_of_a_childs_ending_that_a_dead_worker_never_reported() {
    let mut child = plan("child");
    child.sleep("sleep", 24 * HOUR);
    let (child, mut s) = (child.finish(()).unwrap(), plan("parent"));
    let number = s.input();
    s.child("child", number, &child).output();
    let [rig] = crew(s.finish(number).unwrap()).await;
    rig.start("1").await;
    let state = rig.engine.state("1").await.unwrap();
    let child = state.step("child").unwrap().task(None).unwrap().child().unwrap();

    let note = json!({"by": "ops", "why": "a test"});
    let events = [
        ("SagaAdopted", &json!({"worker": "dead"})),
        ("AbandonRequested", &note),
        ("SagaAbandoned", &note),
    ];
    for (version, (kind, data)) in (2..).zip(events) {
        pass(100 * MS).await;
        append_event(&*rig.site.store, &saga_stream(child), version, kind, data).await.unwrap();
    }
    pass(SECOND).await;
    assert_ne!(rig.status("1").await, Status::Stuck);
    pass(2 * MINUTE).await;
    assert_eq!(rig.status("1").await, Status::Stuck);
}
