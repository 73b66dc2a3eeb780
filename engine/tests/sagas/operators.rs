//! Operator actions, and what they are refused.

use sagafold::model::Remedy;
use sagafold::{Error, FailureKind, Outcome, Resolution, Retry, Status};

use crate::rig::*;

fn refusal(result: Result<(), Error>) -> String {
    match result {
        Err(Error::Refused { why, .. }) => why,
        other => panic!("expected a refusal, got {other:?}"),
    }
}

#[tokio::test(start_paused = true)]
async fn running_out_of_attempts_can_wait_for_an_operator() {
    let mut s = plan("pay");
    let retry = Retry::attempts(2).every(HOUR).then_wait_for_operator();
    let made = s.step("a", s.input(), act).retry(retry).compensate(undo);
    let rig = Rig::new(s.finish(made).unwrap()).await;
    rig.world.next("a", [Act::NotYet; 2]);
    rig.start("1").await;
    rig.operator().retry("1").await.unwrap();
    pass(MS).await;
    assert_eq!(rig.world.count("a"), 2);
    pass(24 * HOUR).await;
    let expected = "an operator to retry or resolve (action) a: not possible yet: busy";
    assert_eq!(
        (rig.status("1").await, rig.waits("1").await),
        (Status::Stuck, vec![expected.into()])
    );
    rig.operator().retry("1").await.unwrap();
    assert_eq!(rig.outcome("1").await, Outcome::Completed(1));
}

#[tokio::test(start_paused = true)]
async fn a_rejected_compensation_waits_until_it_is_resolved() {
    let rig = Rig::new(chain("pay", &["a", "b", "c"])).await;
    rig.world.next("c", [Act::Reject]);
    rig.world.always("undo b", Act::Reject);
    rig.start("1").await;
    pass(HOUR).await;
    let resolve = |resolution| rig.operator().resolve("1", resolution);
    assert!(refusal(resolve(Resolution::compensated("a")).await).contains("not waiting on it"));
    assert!(refusal(resolve(Resolution::not_done("b")).await).contains("resolve its compensation"));
    assert!(refusal(resolve(Resolution::compensated("z")).await).contains("no such step"));
    resolve(Resolution::not_compensated("b")).await.unwrap();
    pass(MS).await;
    resolve(Resolution::compensated("b")).await.unwrap();
    failure(rig.outcome("1").await);
    assert_eq!(rig.world.calls()[3..], ["undo b", "undo b", "undo a"]);
}

#[tokio::test(start_paused = true)]
async fn a_stuck_saga_says_where_it_is_stuck_and_what_would_be_accepted() {
    let rig = Rig::new(chain("pay", &["a", "b", "c"])).await;
    rig.world.next("c", [Act::Reject]);
    rig.world.always("undo b", Act::Reject);
    rig.start("1").await;
    pass(HOUR).await;
    let state = rig.engine.state("1").await.unwrap();
    let task = |step| state.step(step).unwrap().task(None).unwrap();
    let (step, failure) = state.stuck_at().unwrap();
    assert_eq!((step.as_str(), failure.unwrap().kind), ("b", FailureKind::Rejected));
    assert_eq!(state.remedies(), [Remedy::Retry, Remedy::Pause, Remedy::Abandon]);
    assert_eq!(task("b").remedies(), [Remedy::Compensated, Remedy::NotCompensated]);
    assert_eq!(task("a").remedies(), []);
    assert_eq!(task("b").argument(), task("a").output().map(|it| it.json.clone()));

    rig.operator().abandon("1").await.unwrap();
    pass(MS).await;
    let state = rig.engine.state("1").await.unwrap();
    assert!(state.remedies().is_empty() && state.stuck_at().is_none());
}

#[tokio::test(start_paused = true)]
async fn a_resolution_waits_for_the_call_in_flight_and_yields_to_its_success() {
    let rig = Rig::new(chain("pay", &["a"])).await;
    rig.world.next("a", [Act::Hang, Act::DoneAfter(SECOND)]);
    rig.start("1").await;
    let wrong_type = Resolution::done("a", &"seven").unwrap();
    assert!(
        refusal(rig.operator().resolve("1", wrong_type).await).contains("does not read as u64")
    );
    rig.operator().resolve("1", Resolution::done("a", &7).unwrap()).await.unwrap();
    pass(29 * SECOND).await;
    assert_eq!(rig.status("1").await, Status::Running);
    assert_eq!(rig.outcome("1").await, Outcome::Completed(7));

    rig.start("2").await;
    rig.operator().resolve("2", Resolution::not_done("a")).await.unwrap();
    assert_eq!(rig.outcome("2").await, Outcome::Completed(1));
}

#[tokio::test(start_paused = true)]
async fn a_step_resolved_as_not_done_is_still_compensated_if_in_doubt() {
    let rig = Rig::new(chain("pay", &["a"])).await;
    rig.world.next("a", [Act::Unknown]);
    rig.start("1").await;
    rig.operator().resolve("1", Resolution::not_done("a")).await.unwrap();
    assert_eq!(failure(rig.outcome("1").await).kind, FailureKind::NotDone);
    assert_eq!(rig.world.calls(), ["a", "undo a blind"]);
}

#[tokio::test(start_paused = true)]
async fn a_forward_only_step_cannot_be_resolved_as_not_done() {
    let mut s = plan("pay");
    s.step("ship", s.input(), act).until_done();
    let rig = Rig::new(s.finish(()).unwrap()).await;
    rig.world.next("ship", [Act::Reject]);
    rig.start("1").await;
    let refused = rig.operator().resolve("1", Resolution::not_done("ship")).await;
    assert!(refusal(refused).contains("can only go forward"));
}

#[tokio::test(start_paused = true)]
async fn a_paused_saga_keeps_its_result_and_begins_nothing() {
    let mut rig = Rig::new(chain("pay", &["a", "b"])).await;
    rig.world.next("a", [Act::DoneAfter(SECOND)]);
    rig.start("1").await;
    rig.operator().pause("1").await.unwrap();
    pass(HOUR).await;
    rig.crash().await;
    assert_eq!(rig.waits("1").await, ["a resume: on-call paused it (ticket 7)"]);
    rig.operator().resume("1").await.unwrap();
    assert_eq!(rig.outcome("1").await, Outcome::Completed(2));
    assert_eq!(rig.world.calls(), ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn abandoning_takes_effect_when_the_call_in_flight_returns() {
    let rig = Rig::new(chain("pay", &["a", "b"])).await;
    rig.world.next("a", [Act::DoneAfter(SECOND)]);
    rig.start("1").await;
    rig.operator().abandon("1").await.unwrap();
    let Outcome::Abandoned(note) = rig.outcome("1").await else { panic!("not abandoned") };
    assert_eq!((&*note.by, &*note.why), ("on-call", "ticket 7"));
    assert_eq!(
        rig.site.events("1").await[2..],
        ["AbandonRequested", "StepCompleted a", "SagaAbandoned"]
    );
    assert_eq!(refusal(rig.operator().retry("1").await), "it is already abandoned");
}

#[tokio::test(start_paused = true)]
async fn an_action_needs_a_name_and_a_reason() {
    let rig = Rig::new(chain("pay", &["a"])).await;
    for (by, why) in [("", "a reason"), ("on-call", " ")] {
        assert!(matches!(rig.engine.operator(by, why).pause("1").await, Err(Error::Invalid(_))));
    }
}

#[tokio::test(start_paused = true)]
async fn a_sleep_beside_a_pivot_cannot_be_made_to_fail() {
    let mut s = plan("pay");
    let cents = s.input();
    let (paid, ()) = s.parallel(|s| s.step("pay", cents, act).pivot(), |s| s.sleep("rest", MINUTE));
    let rig = Rig::new(s.finish(paid).unwrap()).await;
    rig.world.next("pay", [Act::DoneAfter(SECOND)]);
    rig.start("1").await;
    let refusal = rig.operator().resolve("1", Resolution::not_done("rest")).await.unwrap_err();
    assert!(refusal.to_string().contains("a sleep cannot fail"), "{refusal}");
    assert_eq!(rig.outcome("1").await, Outcome::Completed(1));
    assert_eq!(rig.world.calls(), ["pay"]);
}

/// The two pivots may run side by side only because `announce` always comes first.
#[tokio::test(start_paused = true)]
async fn a_point_of_no_return_cannot_be_resolved_away_before_it_starts() {
    let mut s = plan("pay");
    let cents = s.input();
    s.step("announce", cents, act).tolerate_failure().until_done();
    s.parallel_over(["a", "b"], |s, name| s.step(name, cents, act).pivot());
    let rig = Rig::new(s.finish(cents).unwrap()).await;
    rig.start_with(sagafold::Start::id("1").after(MINUTE), 0).await;
    let refusal = rig.operator().resolve("1", Resolution::not_done("announce")).await.unwrap_err();
    assert!(refusal.to_string().contains("can only go forward"), "{refusal}");
}

#[tokio::test(start_paused = true)]
async fn a_passive_engine_records_an_action_and_leaves_the_rest_to_the_next() {
    let mut rig = Rig::new(chain("pay", &["a", "b"])).await;
    rig.world.next("b", [Act::Hang]);
    rig.start("1").await;
    rig.engine.shutdown(MS).await.unwrap();
    let before = rig.site.events("1").await.len();

    let passive = rig.site.open_with(rig.site.builder().passive()).await;
    passive.operator("on-call", "ticket 7").cancel("1").await.unwrap();
    pass(HOUR).await;
    assert_eq!(rig.site.events("1").await[before..], ["CancelRequested"]);
    rig.crash().await;
    assert_eq!(failure(rig.outcome("1").await).kind, FailureKind::Cancelled);
    assert_eq!(rig.world.calls(), ["a", "b", "undo b blind", "undo a"]);
}

#[tokio::test(start_paused = true)]
async fn a_repeated_cancel_or_abandon_records_nothing_and_a_compensation_gets_to_return() {
    let rig = Rig::new(chain("pay", &["a", "b"])).await;
    let count = async |id, kind| rig.site.events(id).await.iter().filter(|it| *it == kind).count();
    rig.world.next("b", [Act::Reject, Act::NotYet]);
    failure(rig.run("rejected").await);
    rig.operator().cancel("rejected").await.unwrap();
    assert_eq!(count("rejected", "RollbackStarted b").await, 1);

    rig.world.next("undo a", [Act::DoneAfter(SECOND)]);
    rig.start("1").await;
    rig.operator().pause("1").await.unwrap();
    for _ in 0..2 {
        rig.operator().cancel("1").await.unwrap();
    }
    rig.operator().resume("1").await.unwrap();
    for _ in 0..2 {
        rig.operator().abandon("1").await.unwrap();
    }
    assert_eq!(refusal(rig.operator().pause("1").await), "it is being abandoned");
    assert!(matches!(rig.outcome("1").await, Outcome::Abandoned(_)));
    for kind in ["CancelRequested", "AbandonRequested", "Compensated a"] {
        assert_eq!(count("1", kind).await, 1, "{kind}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_parked_step_that_was_not_done_or_is_being_rolled_back_is_not_parked_again() {
    let mut s = plan("pay");
    let made = s.step("a", s.input(), act).park_failures().compensate(undo);
    let rig = Rig::new(s.finish(made).unwrap()).await;
    rig.world.next("a", [Act::Reject, Act::RejectAfter(SECOND)]);
    rig.start("1").await;
    rig.operator().resolve("1", Resolution::not_done("a")).await.unwrap();
    assert_eq!(failure(rig.outcome("1").await).kind, FailureKind::NotDone);

    rig.start("2").await;
    rig.operator().cancel("2").await.unwrap();
    failure(rig.outcome("2").await);
    let state = rig.engine.state("2").await.unwrap();
    assert!(state.step("a").unwrap().task(None).unwrap().last_setback().unwrap().is_final());
}
