//! Branches, guards, fallbacks, sleeps, deadlines and cancellation.

use sagafold::{Failure, FailureKind, Outcome, Retry, Start, Status};
use tokio::time::Instant;

use crate::rig::*;

fn forked() -> Numbers<(u64, u64)> {
    let mut s = plan("trip");
    s.deadline(20 * SECOND);
    let first = s.step("first", s.input(), act).compensate(undo);
    let both = s.parallel(
        |s| {
            let flight = s.step("flight", first, act).compensate(undo);
            s.step("seat", flight, act).compensate(undo)
        },
        |s| s.step("hotel", first, act).compensate(undo),
    );
    s.step("last", first, act).compensate(undo);
    s.finish(both).unwrap()
}

#[tokio::test(start_paused = true)]
async fn branches_run_side_by_side_and_join() {
    let rig = Rig::new(forked()).await;
    rig.world.next("flight", [Act::DoneAfter(5 * SECOND)]);
    rig.world.next("hotel", [Act::DoneAfter(8 * SECOND)]);
    let began = Instant::now();
    assert_eq!(rig.run("1").await, Outcome::Completed((3, 2)));
    assert!(began.elapsed() < 9 * SECOND);
    assert_eq!(rig.world.calls(), ["first", "flight", "hotel", "seat", "last"]);
}

#[tokio::test(start_paused = true)]
async fn a_rollback_waits_for_calls_in_flight() {
    let rig = Rig::new(forked()).await;
    rig.world.next("seat", [Act::Reject]);
    rig.world.next("hotel", [Act::DoneAfter(5 * SECOND)]);
    rig.start("1").await;
    assert_eq!((rig.status("1").await, rig.world.calls().len()), (Status::Compensating, 4));
    failure(rig.outcome("1").await);
    assert_eq!(rig.world.calls()[4..], ["undo flight", "undo hotel", "undo first"]);
}

#[tokio::test(start_paused = true)]
async fn timed_out_parallel_branch_is_compensated() {
    let rig = Rig::new(forked()).await;
    rig.world.next("hotel", [Act::Hang]);
    assert_eq!(failure(rig.run("1").await).kind, FailureKind::DeadlinePassed);
    assert_eq!(
        rig.world.calls()[4..],
        ["undo seat", "undo hotel blind", "undo flight", "undo first"]
    );
}

#[tokio::test(start_paused = true)]
async fn cancel_does_not_cancel_compensation() {
    let rig = Rig::new(chain("pay", &["a", "b", "c"])).await;
    rig.world.next("b", [Act::DoneAfter(SECOND)]);
    rig.world.next("undo b", [Act::DoneAfter(10 * SECOND)]);
    rig.start("1").await;
    rig.operator().cancel("1").await.unwrap();
    pass(5 * SECOND).await;
    rig.operator().cancel("1").await.unwrap();
    assert_eq!(failure(rig.outcome("1").await).to_string(), "cancelled: ticket 7 (by on-call)");
    assert_eq!(rig.world.calls(), ["a", "b", "undo b", "undo a"]);
}

#[tokio::test(start_paused = true)]
async fn only_the_chosen_branch_runs_and_is_undone() {
    let mut s = plan("ship");
    let n = s.input();
    s.when("large", n, |n| n >= 10, |s| _ = s.step("insure", n, act).compensate(undo));
    let sent = s.branch(
        "even",
        n,
        |n| n % 2 == 0,
        |s| s.step("air", n, act).compensate(undo),
        |s| s.compute("walk", n, |n| n * 1000),
    );
    s.step("last", sent, act).compensate(undo);
    let rig = Rig::new(s.finish(sent).unwrap()).await;
    assert_eq!(rig.start_with("1", 3).await.outcome().await.unwrap(), Outcome::Completed(3000));
    rig.world.next("last", [Act::Reject]);
    failure(rig.start_with("2", 10).await.outcome().await.unwrap());
    assert_eq!(rig.world.calls(), ["last", "insure", "air", "last", "undo air", "undo insure"]);
}

#[tokio::test(start_paused = true)]
async fn finishing_early_commits_and_a_guard_refuses() {
    let mut s = plan("hand-in");
    let n = s.step("read", s.input(), act).compensate(undo);
    s.step("log", n, act).on_commit();
    s.finish_if("already-done", n, |n| (n == 1).then_some(50u64));
    s.guard("in-transit", n, |n| if n == 2 { Err(("status", n)) } else { Ok(()) });
    let made = s.step("write", n, act).compensate(undo);
    s.step("notify", n, act).on_commit();
    let rig = Rig::new(s.finish(made).unwrap()).await;

    assert_eq!(rig.run("1").await, Outcome::Completed(50));
    assert_eq!(rig.world.calls(), ["read", "log"]);
    let refused = failure(rig.start_with("2", 1).await.outcome().await.unwrap());
    assert_eq!(refused.reason(), Some(("status".to_owned(), 2)));
    assert_eq!(rig.world.calls()[2..], ["read", "undo read"]);
}

#[tokio::test(start_paused = true)]
async fn a_panicking_condition_leaves_the_saga_stuck_and_undoes_nothing() {
    let mut s = plan("ship");
    let n = s.step("a", s.input(), act).compensate(undo);
    s.when("broken", n, |_| panic!("a bug"), |_| ());
    let rig = Rig::new(s.finish(n).unwrap()).await;
    rig.start("1").await;
    pass(HOUR).await;
    assert_eq!(rig.waits("1").await, ["a build that can run broken: it panicked: a bug"]);
    assert_eq!((rig.status("1").await, rig.world.calls().len()), (Status::Stuck, 1));
}

fn with_fallback() -> Numbers {
    let mut s = plan("pay");
    let n = s.input();
    let card = s.step("card", n, act).retry(Retry::attempts(2)).tolerate_failure().compensate(undo);
    let paid = s.fallback(card, |s, failure| {
        s.guard("declined", failure, |it: Failure| it.reason::<String>().map(drop).ok_or("outage"));
        let doubled = s.compute("fee", n, |n| n + 10);
        s.step("wallet", doubled, act).compensate(undo)
    });
    s.finish(paid).unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_rejection_chooses_a_fallback() {
    let rig = Rig::new(with_fallback()).await;
    assert_eq!(rig.run("1").await, Outcome::Completed(1));
    rig.world.next("card", [Act::Reject, Act::NotYet, Act::NotYet]);
    assert_eq!(rig.run("2").await, Outcome::Completed(11));
    assert_eq!(failure(rig.run("3").await).step.as_deref(), Some("declined"));
    assert_eq!(rig.world.calls(), ["card", "card", "wallet", "card", "card"]);
}

#[tokio::test(start_paused = true)]
async fn a_step_in_doubt_is_undone_before_its_fallback_runs() {
    let rig = Rig::new(with_fallback()).await;
    rig.world.next("card", [Act::Unknown, Act::Reject]);
    rig.world.next("wallet", [Act::Reject]);
    failure(rig.run("1").await);
    assert_eq!(rig.world.calls(), ["card", "card", "undo card blind", "wallet"]);
}

#[tokio::test(start_paused = true)]
async fn delays_and_sleeps_keep_their_times_across_restarts() {
    let mut s = plan("remind");
    s.step("a", s.input(), act).read_only();
    s.sleep("nap", HOUR);
    s.step("b", s.input(), act).read_only();
    s.sleep_until("noon", (), |()| chrono::DateTime::UNIX_EPOCH + 12 * HOUR);
    s.step("c", s.input(), act).read_only();
    let mut rig = Rig::new(s.finish(()).unwrap()).await;
    let began = Instant::now();
    rig.start_with(Start::id("1").after(HOUR), 0).await;
    assert_eq!(rig.waits("1").await, ["its start at 1970-01-01T01:00:00Z"]);
    for _ in 0..3 {
        pass(25 * MINUTE).await;
        rig.crash().await;
    }
    assert_eq!(rig.outcome("1").await, Outcome::Completed(()));
    let minutes = rig.world.seen().into_iter().map(|seen| (seen.at - began).as_secs() / 60);
    assert_eq!(minutes.collect::<Vec<_>>(), [60, 120, 720]);
}

#[tokio::test(start_paused = true)]
async fn a_panic_that_words_itself_anew_each_time_blocks_its_step_once() {
    let tries = std::sync::atomic::AtomicU64::new(0);
    let mut s = plan("pay");
    let fee = s.compute("fee", s.input(), move |cents| {
        let tries = tries.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        assert!(tries > 100, "no tariff, on try {tries}");
        cents
    });
    let rig = Rig::new(s.finish(fee).unwrap()).await;
    rig.start("1").await;
    assert_eq!(rig.site.events("1").await, ["SagaStarted", "StepBlocked fee"]);
}
