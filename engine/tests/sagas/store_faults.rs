//! Our trouble is not the business's: a failing store never causes a rollback or a blind call.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use sagafold::store::contract::{Tap, Wire};
use sagafold::store::{Append, MemoryStore, Store, StoreError, StreamPage};
use sagafold::{Error, Outcome, Start, Status};

use crate::log::Log;
use crate::rig::*;

#[derive(Clone, Copy, Default, PartialEq)]
enum Fault {
    #[default]
    None,
    Down,
    /// Appends land, but their replies are lost.
    Mute,
    /// Appends to sagas fail, except to the one with this id.
    AllSagasBut(&'static str),
    /// Reads of `saga-1` leave out this version, at the end of a page.
    Drops(u64),
    /// Reads of `saga-1` give this version data that is no event.
    Garbles(u64),
}

#[derive(Default)]
struct Faulty {
    fault: Mutex<Fault>,
    appends: Mutex<Vec<usize>>,
}

fn down() -> StoreError {
    StoreError::unavailable("memory", "it is down")
}

#[async_trait]
impl Wire for Faulty {
    async fn append(&self, store: &dyn Store, append: &Append) -> Result<(), StoreError> {
        let fault = *self.fault.lock();
        let saga = append.stream.strip_prefix("saga-");
        if saga.is_some_and(|id| matches!(fault, Fault::AllSagasBut(spared) if spared != id)) {
            return Err(down());
        }
        store.append(append).await?;
        self.appends.lock().push(append.events.len());
        if fault == Fault::Mute { Err(down()) } else { Ok(()) }
    }

    async fn reach(&self) -> Result<(), StoreError> {
        if *self.fault.lock() == Fault::Down { Err(down()) } else { Ok(()) }
    }

    fn page(&self, stream: &str, from: u64, page: &mut StreamPage) {
        match *self.fault.lock() {
            Fault::Drops(version) if stream == "saga-1" => {
                page.more = from < version;
                page.records.retain(|it| {
                    if page.more { it.version < version } else { it.version > version }
                });
            }
            Fault::Garbles(version) if stream == "saga-1" => {
                page.records[version as usize].data = r#"{"step":7}"#.into();
            }
            _ => {}
        }
    }
}

fn site(wire: &Arc<Faulty>) -> Site {
    Site::on(Arc::new(Tap::<Faulty>::new(Arc::new(MemoryStore::new()), Arc::clone(wire))))
}

async fn rig() -> (Rig, Arc<Faulty>) {
    let store = Arc::new(Faulty::default());
    (Rig::on(site(&store), chain("pay", &["a", "b", "c"])).await, store)
}

#[tokio::test(start_paused = true)]
async fn three_steps_cost_four_appends() {
    let (rig, store) = rig().await;
    store.appends.lock().clear();
    assert_eq!(rig.run("1").await, Outcome::Completed(3));
    assert_eq!(*store.appends.lock(), [2, 2, 2, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_result_outlasts_an_outage_and_nothing_is_called_meanwhile() {
    let (rig, store) = rig().await;
    rig.world.next("a", [Act::DoneAfter(SECOND)]);
    rig.start("1").await;
    *store.fault.lock() = Fault::Down;
    assert!(matches!(rig.engine.start(&rig.saga, "2", 0).await, Err(Error::Store(_))));
    pass(HOUR).await;
    assert_eq!(rig.world.calls(), ["a"]);
    *store.fault.lock() = Fault::None;
    assert_eq!(rig.outcome("1").await, Outcome::Completed(3));
    assert_eq!(rig.world.calls(), ["a", "b", "c"]);
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_logged_now_and_then_and_not_by_every_saga() {
    let ((rig, store), log) = (rig().await, Log::capture());
    rig.world.always("a", Act::DoneAfter(SECOND));
    for id in 0..50 {
        rig.start(&id.to_string()).await;
    }
    *store.fault.lock() = Fault::Down;
    pass(MINUTE).await;
    let errors = log.text().matches("cannot go on for now").count();
    assert!((2..=12).contains(&errors), "{errors} errors");
}

#[tokio::test(start_paused = true)]
async fn lost_replies_from_the_store_repeat_neither_events_nor_calls() {
    let (rig, store) = rig().await;
    *store.fault.lock() = Fault::Mute;
    assert_eq!(rig.run("1").await, Outcome::Completed(3));
    assert_eq!((rig.site.events("1").await.len(), rig.world.calls().len()), (8, 3));
}

#[tokio::test(start_paused = true)]
async fn a_claim_without_its_saga_is_finished_by_the_duplicate() {
    let (rig, store) = rig().await;
    let request = |id| Start::id(id).dedup("same", MINUTE);
    *store.fault.lock() = Fault::AllSagasBut("");
    assert!(rig.engine.start(&rig.saga, request("1"), 10).await.is_err());
    *store.fault.lock() = Fault::None;
    let duplicate = rig.start_with(request("2"), 20).await;
    assert_eq!(duplicate.outcome().await.unwrap(), Outcome::Completed(13));
    assert!(!rig.start_with(request("1"), 10).await.is_new());
}

#[tokio::test(start_paused = true)]
async fn child_start_survives_a_crash() {
    for child_was_stored in [false, true] {
        let mut s = plan("parent");
        let made = s.child("child", s.input(), &chain("child", &["x", "y"])).output();
        let store = Arc::new(Faulty::default());
        let mut rig = Rig::on(site(&store), s.finish(made).unwrap()).await;
        rig.world.always("x", Act::Hang);
        *store.fault.lock() = if child_was_stored { Fault::None } else { Fault::AllSagasBut("1") };
        rig.start("1").await;
        rig.engine.shutdown(MS).await.unwrap();
        assert_eq!(rig.engine.open_sagas().await.unwrap().len(), 1 + usize::from(child_was_stored));

        *store.fault.lock() = Fault::None;
        rig.crash().await;
        assert_eq!(rig.engine.open_sagas().await.unwrap().len(), 2);
        rig.operator().cancel("1").await.unwrap();
        failure(rig.outcome("1").await);
        assert_eq!((rig.world.count("undo x blind"), rig.world.count("y")), (1, 0));
        assert!(rig.engine.open_sagas().await.unwrap().is_empty());
    }
}

/// Two sagas are in step `b` when the engine restarts on a store that misreads the first.
async fn restart_with(fault: Fault, cause: &str) {
    let (mut rig, store) = rig().await;
    rig.world.next("b", [Act::Hang; 2]);
    rig.start("1").await;
    rig.start("2").await;
    *store.fault.lock() = fault;
    rig.crash().await;
    assert_eq!(rig.outcome("2").await, Outcome::Completed(3));
    pass(HOUR).await;
    let [(id, trouble)] = &rig.engine.troubles()[..] else { panic!("one saga is in trouble") };
    assert!(id == "1" && trouble.to_string().contains(cause), "{trouble}");
    assert!(rig.engine.run_json("1").outcome().await.is_err());
    assert_eq!(rig.world.seen().iter().filter(|seen| seen.saga_id == "1").count(), 2);

    *store.fault.lock() = Fault::None;
    pass(2 * MINUTE).await;
    assert_eq!(rig.status("1").await, Status::Completed);
    assert!(rig.engine.troubles().is_empty());
}

#[tokio::test(start_paused = true)]
async fn missing_event_is_an_error_not_a_shorter_history() {
    restart_with(Fault::Drops(2), r#""saga-1", version 2: that event is missing"#).await;
}

#[tokio::test(start_paused = true)]
async fn a_garbled_event_holds_up_only_its_own_saga() {
    restart_with(Fault::Garbles(2), r#""saga-1", version 2: the data of a StepCompleted"#).await;
}

#[tokio::test(start_paused = true)]
async fn a_child_whose_success_was_stored_unheard_still_tells_its_parent() {
    let mut s = plan("parent");
    let made = s.child("child", s.input(), &chain("child", &["x"])).output();
    let store = Arc::new(Faulty::default());
    let rig = Rig::on(site(&store), s.finish(made).unwrap()).await;
    rig.world.next("x", [Act::DoneAfter(SECOND)]);
    rig.start("1").await;
    *store.fault.lock() = Fault::Mute;
    // The child's last append has landed unacknowledged, and its first repeat is not yet due.
    pass(SECOND + 5 * MS).await;
    *store.fault.lock() = Fault::Down;
    pass(MINUTE).await;
    *store.fault.lock() = Fault::None;
    // Awaiting the outcome would wake the parent, and it would ask again.
    pass(HOUR).await;
    assert_eq!(rig.status("1").await, Status::Completed);
}

#[tokio::test(start_paused = true)]
async fn health_is_red_while_a_readable_store_refuses_writes() {
    let store = Arc::new(Faulty::default());
    let rig = Rig::on(site(&store), chain("pay", &["a"])).await;
    rig.world.next("a", [Act::DoneAfter(SECOND)]);
    rig.start("1").await;
    *store.fault.lock() = Fault::AllSagasBut("");
    pass(5 * SECOND).await;
    for _ in 0..60 {
        assert!(matches!(rig.engine.health().await, Err(Error::Store(_))));
        pass(SECOND).await;
    }
    *store.fault.lock() = Fault::None;
    pass(6 * SECOND).await;
    rig.engine.health().await.unwrap();
}
