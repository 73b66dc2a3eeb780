//! Idempotent starts, deduplication, and what is refused at the door.

use futures_util::future::join_all;
use sagafold::{Awaited, Error, Outcome, Payload, Plan, Start, Status, limits};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn a_repeated_start_attaches_to_the_first_run_open_or_ended() {
    let mut rig = Rig::new(chain("pay", &["a"])).await;
    rig.world.next("a", [Act::DoneAfter(SECOND)]);
    let runs = join_all([(); 5].map(|()| rig.start_with("1", 7))).await;
    assert_eq!(runs.iter().filter(|run| run.is_new()).count(), 1);
    for run in runs {
        assert_eq!(run.outcome().await.unwrap(), Outcome::Completed(8));
    }
    rig.crash().await;
    assert_eq!(rig.start_with("1", 7).await.outcome().await.unwrap(), Outcome::Completed(8));
    assert_eq!(rig.world.calls(), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn reused_id_with_another_saga_is_a_conflict() {
    let (site, pay, ship) = (Site::new(), chain("pay", &["a"]), chain("ship", &["b"]));
    let engine = site.open_with(site.builder().saga(&pay).saga(&ship)).await;
    site.world.next("a", [Act::DoneAfter(SECOND)]);
    let first = engine.start(&pay, "1", 0).await.unwrap();
    for refused in [engine.start(&ship, "1", 0).await, engine.start(&pay, "1", 5).await] {
        assert!(matches!(refused, Err(Error::Conflict { .. })), "{refused:?}");
    }
    assert_eq!(first.outcome().await.unwrap(), Outcome::Completed(1));
    assert!(matches!(engine.run(&ship, "1").outcome().await, Err(Error::Conflict { .. })));
    assert_eq!(site.world.calls(), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn input_is_compared_by_value_and_kept_by_byte() {
    let s = Plan::<World, Payload>::new("echo");
    let input = s.input();
    let engine = Site::new().open(&s.finish(input).unwrap()).await;
    let start = async |json: &str| engine.start_json("echo", "1", json.parse().unwrap()).await;
    start(r#"{ "b": 1.10, "a": 123456789012345678901234567890 }"#).await.unwrap();
    let again = start(r#"{"a":123456789012345678901234567890,"b":1.1}"#).await.unwrap();
    let Outcome::Completed(echo) = again.outcome().await.unwrap() else { panic!("not completed") };
    assert_eq!(echo.as_str(), r#"{"b":1.10,"a":123456789012345678901234567890}"#);
    assert!(start(r#"{"a":123456789012345678901234567891,"b":1.1}"#).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn scopes_keep_callers_keys_apart() {
    let rig = Rig::new(chain("pay", &["a"])).await;
    for (scope, key) in [("a", "b:c"), ("a:b", "c"), ("a%3Ab", "c")] {
        assert!(rig.start_with(Start::scoped(scope, key), 0).await.is_new());
    }
}

#[tokio::test(start_paused = true)]
async fn who_asked_and_business_keys_are_recorded() {
    let rig = Rig::new(chain("pay", &["a"])).await;
    let run = rig.start_with(Start::fresh().by("member 4").key("order", 123), 0).await;
    let state = rig.engine.state(run.id()).await.unwrap();
    assert_eq!(state.start().by.as_deref(), Some("member 4"));
    assert_eq!(state.start().keys["order"], "123");
}

#[tokio::test(start_paused = true)]
async fn a_bad_start_names_its_cause_and_stores_nothing() {
    let site = Site::new();
    let saga = Plan::<World, String>::new("note").finish(()).unwrap();
    let engine = site.open(&saga).await;
    let before = site.store.head().await.unwrap();
    for (start, input, cause) in [
        (Start::id(""), 1, "the id is empty"),
        (Start::id("x".repeat(257)), 1, "shorten it to at most 256"),
        (Start::id("a\nb"), 1, "control character"),
        (Start::scoped("member", ""), 1, "the key within its scope is empty"),
        (Start::id("1").key("order", ""), 1, "business key is empty"),
        (Start::id("1"), limits::VALUE_BYTES, "pass a reference"),
    ] {
        let checked = saga.check_start(start.clone(), &"x".repeat(input)).unwrap_err();
        let error = engine.start(&saga, start, "x".repeat(input)).await.unwrap_err().to_string();
        assert_eq!(checked.to_string(), error);
        assert!(error.contains(cause) && error.contains("\"note\""), "{error}");
    }
    saga.check_start("1", &"x".to_owned()).unwrap();
    let wrong_type = engine.start_json("note", "1", "5".parse().unwrap()).await.unwrap_err();
    assert!(wrong_type.to_string().contains("expected a string"), "{wrong_type}");
    let unknown = engine.start(&chain("pay", &[]), "1", 0).await.unwrap_err();
    assert!(unknown.to_string().contains("not registered"), "{unknown}");
    assert_eq!(site.store.head().await.unwrap(), before);
}

#[tokio::test(start_paused = true)]
async fn waiting_with_a_limit_gives_the_status_and_stops_nothing() {
    let rig = Rig::new(chain("pay", &["a"])).await;
    rig.world.next("a", [Act::DoneAfter(5 * SECOND)]);
    let early = rig.start_with("1", 0).await.outcome_within(SECOND).await.unwrap();
    assert_eq!(early, Awaited::Open(Status::Running));
    let later = rig.engine.run(&rig.saga, "1").outcome_within(MINUTE).await.unwrap();
    assert_eq!(later, Awaited::Settled(Outcome::Completed(1)));
    let missing = rig.engine.run(&rig.saga, "2").outcome().await;
    assert!(matches!(missing, Err(Error::NotFound { .. })));
}

fn request(id: &str) -> Start {
    Start::id(id).dedup("member 4, activity 9", 30 * SECOND)
}

#[tokio::test(start_paused = true)]
async fn duplicates_in_a_window_get_the_first_saga() {
    let mut rig = Rig::new(chain("pay", &["a"])).await;
    let runs = join_all(["1", "2", "3"].map(|id| rig.start_with(request(id), 0))).await;
    let first = runs[0].id().clone();
    assert!(runs.iter().all(|run| *run.id() == first));
    drop(runs);
    rig.crash_for(20 * SECOND).await;
    assert_eq!(*rig.start_with(request("4"), 9).await.id(), first);
    pass(10 * SECOND).await;
    assert!(rig.start_with(request("5"), 0).await.is_new());
    assert_eq!(rig.world.count("a"), 2);
}

#[tokio::test(start_paused = true)]
async fn duplicate_keeps_its_answer_after_the_window() {
    let rig = Rig::new(chain("pay", &["a"])).await;
    rig.start_with(request("1"), 0).await;
    pass(29 * SECOND).await;
    assert_eq!(rig.start_with(request("2"), 5).await.id(), "1");
    pass(2 * SECOND).await;
    assert_eq!(rig.start_with(request("2"), 5).await.id(), "1");
    assert_eq!(rig.outcome("2").await, Outcome::Completed(1));
    assert_eq!(rig.engine.state("2").await.unwrap().id(), "1");
    assert!(rig.engine.start(&rig.saga, request("2"), 6).await.is_err());
    assert_eq!(rig.world.calls(), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn a_rolled_back_saga_absorbs_no_duplicates() {
    let rig = Rig::new(chain("pay", &["a"])).await;
    rig.world.next("a", [Act::Reject]);
    rig.start_with(request("1"), 0).await;
    assert!(rig.start_with(request("2"), 0).await.is_new());
    assert_eq!(rig.start_with(request("3"), 0).await.id(), "2");
}
