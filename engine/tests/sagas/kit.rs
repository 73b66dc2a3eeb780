//! The test kit finds what is wrong, and only that.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use sagafold::testing::{End, Fault, Finding, Harness, explore};
use sagafold::{Cx, LockWait, Outcome, Plan, Retry, Saga, Signal, Status, StepError, StepResult};

use crate::rig::{HOUR, MINUTE, SECOND};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Flaw {
    #[default]
    None,
    NotIdempotent,
    IgnoresDoubt,
    LetsLateActionsIn,
    RejectsRepeatedUndo,
    RejectsEmptyUndo,
    NeverUndoes,
    Panics,
}

/// A participant that books an amount under each key, or has closed the key.
#[derive(Default)]
struct Books {
    flaw: Flaw,
    entries: Mutex<BTreeMap<String, Option<u64>>>,
}

impl Books {
    fn total(&self) -> u64 {
        self.entries.lock().values().flatten().sum()
    }
}

async fn book(cx: Cx<Books>, amount: u64) -> StepResult<u64> {
    let mut entries = cx.app.entries.lock();
    let entry = entries.entry(cx.key().into()).or_insert((amount > 0).then_some(0));
    let booked = entry.as_mut().ok_or(StepError::reject("closed"))?;
    *booked = amount + if cx.app.flaw == Flaw::NotIdempotent { *booked } else { 0 };
    Ok(amount)
}

async fn find(cx: Cx<Books>, _: u64) -> StepResult<Option<u64>> {
    Ok(cx.app.entries.lock().get(cx.action_key()).copied().flatten())
}

async fn unbook(cx: Cx<Books>, _: u64, made: Option<u64>) -> StepResult<()> {
    let mut entries = cx.app.entries.lock();
    match (cx.app.flaw, entries.get(cx.action_key())) {
        (Flaw::IgnoresDoubt, _) if made.is_none() => {}
        (Flaw::LetsLateActionsIn, None) => {}
        (Flaw::RejectsRepeatedUndo, Some(None)) | (Flaw::RejectsEmptyUndo, None) => {
            return Err(StepError::reject("no such entry"));
        }
        (Flaw::NeverUndoes, _) => return Err("no such route".into()),
        (Flaw::Panics, _) if made.is_none() => panic!("no output"),
        _ => _ = entries.insert(cx.action_key().into(), None),
    }
    Ok(())
}

type Booking = Saga<Books, u64, u64>;

fn two_steps() -> Booking {
    let mut s = Plan::new("pay");
    let held = s.step("hold", s.input(), book).compensate(unbook);
    let charged = s.step("charge", held, book).compensate(unbook);
    s.finish(charged).unwrap()
}

/// All or nothing.
fn totals<O>(full: u64) -> impl Fn(&Books, &End<O>) {
    move |books, end| assert_eq!(books.total(), if end.is_completed() { full } else { 0 })
}

fn finding(flaw: Flaw) -> Finding {
    let world = || Books { flaw, ..Books::default() };
    let exploration = || explore(&two_steps(), 1, world, totals(2));
    let finding = exploration().try_run().unwrap_err();
    assert_eq!(exploration().replay(&finding.faults()).try_run(), Err(finding.clone()));
    finding
}

#[test]
fn a_step_that_is_not_idempotent_is_told_in_plain_words() {
    let told = r#"This goes wrong after 1 fault:

    pay: FAULT: hold arrives, but its reply is lost
    pay: hold: done
    pay: hold: done
    pay: charge: done
    pay: ends, completed

assertion `left == right` failed
  left: 3
 right: 2

To run just this again, add:
    .replay(&[(Fault::ReplyLost, "pay: hold #1")])"#;
    assert_eq!(finding(Flaw::NotIdempotent).to_string(), told);
}

#[test]
fn each_flaw_of_a_compensation_is_found_by_its_shortest_schedule() {
    for (flaw, faults, problem) in [
        (Flaw::IgnoresDoubt, 2, "left: 1"),
        (Flaw::LetsLateActionsIn, 2, "left: 1"),
        (Flaw::RejectsRepeatedUndo, 2, "undo hold was done, and its repeat is rejected"),
        (Flaw::RejectsEmptyUndo, 1, "undo hold is rejected when its action never took effect"),
        (Flaw::NeverUndoes, 1, "undo hold still fails after 1000 attempts"),
        (Flaw::Panics, 1, "undo hold: it panicked: no output"),
    ] {
        let finding = finding(flaw);
        assert_eq!(finding.faults().len(), faults, "{flaw:?}: {finding}");
        assert!(finding.problem().contains(problem), "{flaw:?}: {finding}");
    }
}

#[test]
fn a_random_finding_is_cut_down_to_the_faults_that_matter() {
    let world = || Books { flaw: Flaw::NotIdempotent, ..Books::default() };
    let finding = explore(&two_steps(), 1, world, totals(2)).depth(0).try_run().unwrap_err();
    assert_eq!(finding.faults().len(), 1, "{finding}");
}

#[test]
fn a_correct_saga_with_every_ending_raises_no_alarm() {
    for consistent in [false, true] {
        let mut s = Plan::new("pay");
        let n = s.step("quote", s.input(), async |_, n: u64| Ok(n)).read_only();
        s.step("hold", n, book).lookup(find).compensate(unbook);
        let charge = s.step("charge", n, book);
        _ = if consistent { charge.consistent().pivot() } else { charge.pivot() };
        s.step("ship", n, book).until_done();
        s.step("notify", n, book).on_commit();
        let report = explore(&s.finish(n).unwrap(), 1, Books::default, totals(4)).run();
        assert!(report.runs > 1000 && report.left_to_operator == 0, "{report:?}");
    }
}

#[test]
fn a_declined_pivot_in_doubt_is_rightly_left_to_an_operator() {
    let mut s = Plan::new("pay");
    let charged = s.step("charge", s.input(), book).pivot();
    let report = explore(&s.finish(charged).unwrap(), 0, Books::default, totals(0)).run();
    assert!((1..report.runs).contains(&report.left_to_operator), "{report:?}");
}

#[test]
fn an_invariant_that_is_never_checked_is_no_success() {
    let mut s = Plan::new("pay");
    let charged = s.step("charge", s.input(), book).until_done();
    let exploration = explore(&s.finish(charged).unwrap(), 0, Books::default, totals(0));
    let finding = exploration.try_run().unwrap_err();
    assert!(finding.problem().contains("never checked"), "{finding}");
}

#[test]
fn children_and_parked_items_raise_no_alarm() {
    let mut s = Plan::<Books, Vec<u64>>::new("order");
    let retry = Retry::attempts(2);
    s.for_each("item", s.input(), book).retry(retry).park_failures().compensate(unbook);
    let paid = s.for_each_child("pay", s.input(), &two_steps()).output();
    explore(&s.finish(paid).unwrap(), vec![1, 10], Books::default, totals(33)).depth(1).run();
}

#[test]
fn a_scripted_signal_arrives_through_every_crash() {
    const PAID: Signal<u64> = Signal::new("paid");
    let mut s = Plan::new("seat");
    s.step("hold", s.input(), book).compensate(unbook);
    let paid = s.wait("payment", PAID, HOUR).output();
    let confirmed = s.step("confirm", paid, book).until_done();
    let invariant = |books: &Books, end: &End<u64>| {
        totals(11)(books, end);
        if let Outcome::Compensated(failure) = &end.outcome {
            assert_ne!(failure.step.as_deref(), Some("payment"));
        }
    };
    explore(&s.finish(confirmed).unwrap(), 1, Books::default, invariant)
        .meanwhile(async |harness| {
            if harness.reached("seat", "payment").await {
                harness.advance(MINUTE).await;
                harness.signal("seat", PAID, "callback", 10).await.unwrap();
            }
        })
        .run();
}

#[test]
fn sagas_that_race_are_caught_without_a_lock_and_cleared_with_one() {
    let race = |lock: bool| {
        let mut s = Plan::<Books, u64>::new("last-seat");
        if lock {
            s.lock(|_| "seats").wait(LockWait::AtMost(MINUTE));
        }
        let taken = s.step("count", (), async |cx, ()| Ok(cx.app.total())).read_only();
        s.guard("free", taken, |taken| if taken == 0 { Ok(()) } else { Err("full") });
        let held = s.step("hold", s.input(), book).compensate(unbook);
        let saga = s.finish(held).unwrap();
        let invariant = |books: &Books, end: &End<u64>| {
            let completed = end.sagas().filter(|it| it.status() == Status::Completed).count();
            assert!(completed <= 1 && books.total() == completed as u64, "oversold");
        };
        explore(&saga, 1, Books::default, invariant).beside(&saga, "rival", 1).depth(1).try_run()
    };
    assert_eq!(race(false).unwrap_err().problem(), "oversold");
    assert_eq!(race(true), Ok(race(true).unwrap()));
}

#[test]
fn faults_can_be_left_out() {
    let always_succeeds = |_: &Books, end: &End<u64>| assert!(end.is_completed());
    let exploration = || {
        let exploration = explore(&two_steps(), 1, Books::default, always_succeeds);
        exploration
            .without(Fault::Cancel)
            .without(Fault::Outage)
            .without_at("hold", Fault::Rejected)
    };
    assert_eq!(
        exploration().try_run().unwrap_err().faults(),
        [(Fault::Rejected, "pay: charge #1")]
    );
    exploration().without_at("charge", Fault::Rejected).run();
}

#[tokio::test(start_paused = true)]
async fn a_story_can_be_told_by_hand() {
    let saga = two_steps();
    let harness = Harness::open(&saga, Books::default()).await;
    harness.fail("StepCompleted hold", Fault::CrashBefore);
    harness.fail("charge", Fault::Rejected);
    harness.fail("undo hold", Fault::Outage);
    harness.start(&saga, "1", 5).await.unwrap();
    harness.advance(SECOND).await;
    assert_eq!((harness.state("1").status(), harness.world().total()), (Status::Compensating, 5));

    harness.crash(HOUR).await;
    assert!(matches!(harness.outcome(&saga, "1").await, Outcome::Compensated(_)));
    harness.assert_events("1", ["StepFailed hold", "StepFailed charge", "Compensated hold"]);
    assert_eq!(harness.world().total(), 0);
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "no call named \"chrage\"")]
async fn a_fault_that_never_strikes_fails_the_test() {
    let saga = two_steps();
    let harness = Harness::open(&saga, Books::default()).await;
    harness.fail("chrage", Fault::Rejected);
    harness.start(&saga, "1", 5).await.unwrap();
    _ = harness.outcome(&saga, "1").await;
}
