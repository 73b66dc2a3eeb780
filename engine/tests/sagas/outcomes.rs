//! The four outcomes of a call, doubt, rollback, and the point of no return.

use sagafold::{FailureKind, Outcome, Plan, Resolution, Retry, Status, StepError, limits};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn a_saga_records_each_step_and_gives_its_output() {
    let rig = Rig::new(chain("pay", &["a", "b"])).await;
    assert_eq!(rig.run("1").await, Outcome::Completed(2));
    assert_eq!(
        rig.site.events("1").await,
        [
            "SagaStarted",
            "StepStarted a",
            "StepCompleted a",
            "StepStarted b",
            "StepCompleted b",
            "SagaCompleted"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_rejection_undoes_earlier_steps_and_reaches_the_caller() {
    let rig = Rig::new(chain("pay", &["a", "b", "c"])).await;
    rig.world.next("c", [Act::NotYet, Act::Reject]);
    let failure = failure(rig.run("1").await);
    assert_eq!(failure.step.as_deref(), Some("c"));
    assert_eq!(failure.reason::<String>().as_deref(), Some("declined"));
    assert_eq!(rig.world.calls(), ["a", "b", "c", "c", "undo b", "undo a"]);
}

#[tokio::test(start_paused = true)]
async fn keys_repeat_across_attempts_and_differ_otherwise() {
    let rig = Rig::new(chain("pay", &["a", "b"])).await;
    rig.world.next("a", [Act::Unknown]);
    rig.world.next("b", [Act::Reject]);
    failure(rig.run("1").await);
    let [a, again, b, undo] = &rig.world.seen()[..] else { panic!("{:?}", rig.world.calls()) };
    assert_eq!((&a.key, &a.key), (&again.key, &undo.action_key));
    assert!(a.key != b.key && a.key != undo.key);

    let elsewhere = Rig::new(chain("pay", &["a", "b"])).await;
    elsewhere.start("1").await;
    assert_ne!(elsewhere.world.seen()[0].key, a.key, "another store has another namespace");
}

#[tokio::test(start_paused = true)]
async fn an_error_a_timeout_and_a_panic_are_each_followed_by_the_lookup() {
    for unknown in [Act::Unknown, Act::Hang, Act::Panic] {
        let mut s = plan("pay");
        let made = s.step("a", s.input(), act).lookup(find).compensate(undo);
        let rig = Rig::new(s.finish(made).unwrap()).await;
        rig.world.next("a", [unknown]);
        rig.world.next("find a", [Act::Unknown, Act::Done]);
        assert_eq!(rig.run("1").await, Outcome::Completed(100));
        assert_eq!(rig.world.calls(), ["a", "find a", "find a"]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_last_attempt_is_looked_up_before_it_is_given_up() {
    let mut s = plan("pay");
    let made = s.step("a", s.input(), act).retry(Retry::attempts(2)).lookup(find).compensate(undo);
    let rig = Rig::new(s.finish(made).unwrap()).await;
    rig.world.always("a", Act::Unknown);
    assert_eq!(failure(rig.run("1").await).kind, FailureKind::Unknown);
    assert_eq!(rig.world.calls(), ["a", "find a", "a", "find a", "undo a blind"]);
}

#[tokio::test(start_paused = true)]
async fn unknown_attempt_stays_in_doubt_after_a_rejection() {
    let mut rig = Rig::new(chain("pay", &["a"])).await;
    rig.world.next("a", [Act::Hang, Act::Reject]);
    rig.start("1").await;
    rig.crash().await;
    assert_eq!(failure(rig.outcome("1").await).kind, FailureKind::Rejected);
    assert_eq!(rig.world.calls(), ["a", "a", "undo a blind"]);
}

#[tokio::test(start_paused = true)]
async fn a_restart_uses_up_no_attempt() {
    let mut s = plan("pay");
    let made = s.step("a", s.input(), act).retry(Retry::attempts(1)).compensate(undo);
    let mut rig = Rig::new(s.finish(made).unwrap()).await;
    rig.world.next("a", [Act::Hang; 3]);
    rig.start("1").await;
    for _ in 0..3 {
        rig.crash().await;
    }
    assert_eq!(rig.outcome("1").await, Outcome::Completed(1));
}

#[tokio::test(start_paused = true)]
async fn the_retry_schedule_survives_restarts() {
    let mut s = plan("pay");
    let made = s.step("a", s.input(), act).retry(Retry::attempts(3).every(HOUR)).compensate(undo);
    let mut rig = Rig::new(s.finish(made).unwrap()).await;
    rig.world.always("a", Act::NotYet);
    rig.start("1").await;
    rig.crash_for(30 * MINUTE).await;
    assert_eq!((rig.world.count("a"), rig.status("1").await), (1, Status::Waiting));
    pass(50 * MINUTE).await;
    rig.crash().await;
    assert_eq!(failure(rig.outcome("1").await).kind, FailureKind::NotYet);
    assert_eq!(rig.world.calls(), ["a"; 3], "what never happened is not compensated");
    let seen = rig.world.seen();
    assert!(seen.windows(2).all(|it| (HOUR..=HOUR * 5 / 4 + MS).contains(&(it[1].at - it[0].at))));
}

#[tokio::test(start_paused = true)]
async fn a_participant_can_ask_for_a_longer_pause() {
    let mut s = plan("pay");
    let polite = async |cx: sagafold::Cx<World>, n| match cx.attempt() {
        1 => Err(StepError::not_yet("rate limited").retry_after(HOUR)),
        _ => act(cx, n).await,
    };
    let made = s.step("a", s.input(), polite).read_only();
    let rig = Rig::new(s.finish(made).unwrap()).await;
    let began = tokio::time::Instant::now();
    assert_eq!(rig.run("1").await, Outcome::Completed(1));
    assert!(began.elapsed() >= HOUR);
}

#[tokio::test(start_paused = true)]
async fn rollback_order_survives_a_restart() {
    let mut rig = Rig::new(chain("pay", &["a", "b", "c", "d"])).await;
    rig.world.next("d", [Act::Reject]);
    rig.world.next("undo c", [Act::DoneAfter(SECOND)]);
    rig.start("1").await;
    // Draining stores that compensation's result, and stops before the next.
    rig.engine.shutdown(MINUTE).await.unwrap();
    assert_eq!(rig.site.events("1").await.last().unwrap(), "Compensated c");
    rig.crash().await;
    failure(rig.outcome("1").await);
    assert_eq!(rig.world.calls()[4..], ["undo c", "undo b", "undo a"]);
}

#[tokio::test(start_paused = true)]
async fn failing_compensation_backs_off_then_shows_stuck() {
    let mut rig = Rig::new(chain("pay", &["a", "b"])).await;
    rig.world.next("b", [Act::Reject]);
    rig.world.always("undo a", Act::Unknown);
    rig.start("1").await;
    assert_eq!(rig.status("1").await, Status::Compensating);
    for _ in 0..24 {
        pass(HOUR).await;
        rig.crash().await;
        assert_eq!(rig.status("1").await, Status::Stuck);
    }
    let attempts = rig.world.count("undo a");
    assert!((230..=300).contains(&attempts), "ten quick, then one in 5 to 6 minutes: {attempts}");
    let state = rig.engine.state("1").await.unwrap();
    let task = state.step("a").unwrap().task(None).unwrap();
    assert_eq!(task.compensation_attempts() as usize, attempts);

    rig.world.always("undo a", Act::Done);
    failure(rig.outcome("1").await);
}

#[tokio::test(start_paused = true)]
async fn a_compensation_does_not_inherit_its_actions_slow_schedule() {
    let mut s = plan("pay");
    s.step("a", s.input(), act).retry(Retry::attempts(1).every(HOUR)).compensate(undo);
    let rig = Rig::new(s.finish(()).unwrap()).await;
    rig.world.next("a", [Act::Unknown]);
    rig.world.next("undo a", [Act::NotYet; 2]);
    rig.start("1").await;
    pass(SECOND).await;
    assert_eq!(rig.status("1").await, Status::Compensated);
}

#[tokio::test(start_paused = true)]
async fn unstorable_output_is_still_compensated() {
    let outputs = [(f64::NAN, 0, "NaN"), (1.0, limits::VALUE_BYTES, "the limit is 1048576")];
    for (number, padding, cause) in outputs {
        let mut s = plan("pay");
        let output = move |_, _| async move { Ok((Some(number), "x".repeat(padding))) };
        s.step("a", s.input(), output).compensate(undo);
        let rig = Rig::new(s.finish(()).unwrap()).await;
        let failure = failure(rig.run("1").await);
        assert_eq!(failure.kind, FailureKind::Unusable);
        assert!(failure.message.contains(cause), "{failure}");
        assert_eq!(rig.world.calls(), ["undo a blind"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pivot_with_an_unstorable_output_is_stuck_and_never_rolled_back() {
    let mut s = plan("pay");
    s.step("a", s.input(), act).compensate(undo);
    let rate = s.step("pivot", (), async |_, ()| Ok(f64::INFINITY)).pivot();
    let rig = Rig::new(s.finish(rate).unwrap()).await;
    rig.start("1").await;
    assert_eq!(rig.status("1").await, Status::Stuck);
    assert!(rig.operator().cancel("1").await.is_err());
    assert!(rig.operator().resolve("1", Resolution::not_done("pivot")).await.is_err());
    rig.operator().resolve("1", Resolution::done("pivot", &1.5).unwrap()).await.unwrap();
    assert_eq!(rig.outcome("1").await, Outcome::Completed(1.5));
}

fn with_pivot(configure: fn(&mut Plan<World, u64>)) -> Numbers<()> {
    let mut s = plan("pay");
    s.step("a", s.input(), act).compensate(undo);
    configure(&mut s);
    s.step("ship", s.input(), act).until_done();
    s.finish(()).unwrap()
}

#[tokio::test(start_paused = true)]
async fn pivot_in_doubt_is_never_rolled_back() {
    let rig =
        Rig::new(with_pivot(|s| _ = s.step("pivot", s.input(), act).lookup(find).pivot())).await;
    rig.world.next("pivot", [Act::Hang, Act::Reject]);
    rig.start("1").await;
    rig.operator().cancel("1").await.unwrap();
    pass(HOUR).await;
    assert_eq!(rig.world.calls(), ["a", "pivot", "find pivot", "pivot"]);
    assert_eq!(rig.status("1").await, Status::Stuck);

    rig.operator().resolve("1", Resolution::not_done("pivot")).await.unwrap();
    assert_eq!(failure(rig.outcome("1").await).kind, FailureKind::NotDone);
    assert_eq!(rig.world.calls()[4..], ["undo a"]);
}

#[tokio::test(start_paused = true)]
async fn a_consistent_participants_rejection_settles_a_pivot() {
    let rig =
        Rig::new(with_pivot(|s| _ = s.step("pivot", s.input(), act).consistent().pivot())).await;
    rig.world.next("pivot", [Act::Unknown, Act::Reject]);
    assert_eq!(failure(rig.run("1").await).kind, FailureKind::Rejected);
    assert_eq!(rig.world.calls(), ["a", "pivot", "pivot", "undo a"]);
}

#[tokio::test(start_paused = true)]
async fn past_the_point_of_no_return_a_saga_only_moves_forward() {
    let rig = Rig::new(with_pivot(|_| ())).await;
    rig.world.next("ship", [Act::NotYet; 15]);
    rig.start("1").await;
    assert!(rig.operator().cancel("1").await.unwrap_err().to_string().contains("no return"));
    pass(10 * MINUTE).await;
    assert_eq!(rig.status("1").await, Status::Stuck);
    assert_eq!(rig.outcome("1").await, Outcome::Completed(()));
    assert_eq!((rig.world.count("ship"), rig.world.count("undo a")), (16, 0));
}

#[tokio::test(start_paused = true)]
async fn work_on_commit_does_not_hold_up_the_caller_and_never_runs_in_a_rollback() {
    let mut s = plan("pay");
    s.step("notify", s.input(), act).on_commit();
    let made = s.step("a", s.input(), act).compensate(undo);
    let rig = Rig::new(s.finish(made).unwrap()).await;

    rig.world.next("notify", [Act::DoneAfter(10 * SECOND)]);
    assert_eq!(rig.run("1").await, Outcome::Completed(1));
    assert_eq!(rig.status("1").await, Status::Committing);
    assert_eq!(rig.engine.run_json("1").ended().await.unwrap(), Status::Completed);

    rig.world.next("a", [Act::Reject]);
    failure(rig.run("2").await);
    assert_eq!(rig.world.calls(), ["a", "notify", "a"]);
}

#[tokio::test(start_paused = true)]
async fn a_rejected_lookup_says_nothing_about_the_charge() {
    let mut s = plan("pay");
    let cents = s.input();
    let card = s.step("card", cents, act).lookup(find).consistent().tolerate_failure().pivot();
    let paid = s.fallback(card, |s, _| s.step("invoice", cents, act).until_done());
    let rig = Rig::new(s.finish(paid).unwrap()).await;
    rig.world.next("card", [Act::Unknown]);
    rig.world.next("find card", [Act::Reject, Act::Done]);
    rig.start("1").await;
    assert_eq!(rig.world.calls(), ["card", "find card"], "the card may have been charged");
    assert_eq!(rig.status("1").await, Status::Stuck);

    rig.operator().retry("1").await.unwrap();
    assert_eq!(rig.outcome("1").await, Outcome::Completed(100));
}

#[tokio::test(start_paused = true)]
async fn an_unusable_reply_is_an_effect_and_is_not_retried() {
    let rig = Rig::new(chain("pay", &["a"])).await;
    rig.world.always("a", Act::Unusable);
    rig.world.always("undo a", Act::Unusable);
    assert_eq!(failure(rig.run("1").await).kind, FailureKind::Unusable);
    assert_eq!(rig.world.calls(), ["a", "undo a blind"]);
}

#[tokio::test(start_paused = true)]
async fn a_lookup_whose_output_is_unusable_shows_an_effect_and_attempts_count_by_function() {
    let mut s = plan("pay");
    let made = s.step("a", s.input(), act).lookup(find).compensate(undo);
    let rig = Rig::new(s.finish(made).unwrap()).await;
    rig.world.next("a", [Act::NotYet, Act::Unknown]);
    rig.world.next("find a", [Act::Unusable]);
    rig.world.next("undo a", [Act::NotYet]);
    assert_eq!(failure(rig.run("1").await).kind, FailureKind::Unusable);
    assert!(!rig.site.events("1").await.contains(&"LookupFailed a".into()));
    let calls = rig.world.seen().into_iter().map(|it| format!("{} {}", it.name, it.attempt));
    assert_eq!(
        Vec::from_iter(calls),
        ["a 1", "a 2", "find a 2", "undo a blind 1", "undo a blind 2"]
    );
}
