//! Signals, their timeouts, and polling.

use sagafold::model::Action;
use sagafold::{Delivery, Error, FailureKind, Outcome, Signal, Status};
use tokio::time::Instant;

use crate::rig::*;

const PAID: Signal<u64> = Signal::new("paid");

fn waiting(polls: bool) -> Numbers {
    let mut s = plan("register");
    let held = s.step("hold", s.input(), act).compensate(undo);
    let wait = s.wait("payment", PAID, 30 * MINUTE);
    let paid = if polls { wait.poll(12 * MINUTE, held, find) } else { wait }.output();
    s.finish(paid).unwrap()
}

#[tokio::test(start_paused = true)]
async fn early_signal_is_kept() {
    let mut rig = Rig::new(waiting(false)).await;
    rig.world.next("hold", [Act::Hang]);
    rig.start("1").await;
    assert_eq!(rig.engine.signal("1", PAID, "x", 5).await.unwrap(), Delivery::Accepted);
    assert_eq!(rig.engine.signal("1", PAID, "x", 5).await.unwrap(), Delivery::Duplicate);
    assert_eq!(rig.engine.signal("1", PAID, "y", 6).await.unwrap(), Delivery::Late);
    rig.crash().await;
    assert_eq!(rig.outcome("1").await, Outcome::Completed(5));
    assert_eq!(rig.engine.signal("1", PAID, "x", 5).await.unwrap(), Delivery::Duplicate);
}

#[tokio::test(start_paused = true)]
async fn a_rehearsal_foretells_what_an_operator_then_puts_on_the_record() {
    let rig = Rig::new(waiting(false)).await;
    rig.start("1").await;
    let (operator, five) =
        (rig.engine.operator("ops", "seen at the bank"), || "5".parse().unwrap());
    let state = rig.engine.state("1").await.unwrap();
    assert!(operator.rehearse(&state, &Action::Pause).unwrap());
    assert!(!operator.rehearse(&state, &Action::Resume).unwrap());
    assert!(matches!(operator.rehearse(&state, &Action::Retry), Err(Error::Refused { .. })));
    assert!(operator.rehearse_signal(&state, "pay", "x", five()).is_err());
    assert_eq!(operator.rehearse_signal(&state, "paid", "x", five()).unwrap(), Delivery::Accepted);

    assert_eq!(operator.signal("1", "paid", "x", five()).await.unwrap(), Delivery::Accepted);
    let settled = rig.engine.run_json("1").outcome_and_status().await.unwrap();
    assert_eq!(settled, (Outcome::Completed(five()), Status::Completed));
    let records = rig.engine.store().read_stream("saga-1", 0).await.unwrap().records;
    let signal = records.iter().find(|record| record.kind == "SignalReceived").unwrap();
    assert!(signal.data.ends_with(br#""sender":{"by":"ops","why":"seen at the bank"}}"#));
}

#[tokio::test(start_paused = true)]
async fn reply_and_deadline_have_one_winner() {
    let mut seen = Vec::new();
    for offset in 0..5 {
        let rig = Rig::new(waiting(false)).await;
        rig.start("1").await;
        pass(30 * MINUTE - 3 * MS + offset * MS).await;
        let delivery = rig.engine.signal("1", PAID, "x", 5).await.unwrap();
        match (delivery, rig.outcome("1").await) {
            (Delivery::Accepted, Outcome::Completed(5)) => {}
            (Delivery::Late, Outcome::Compensated(it)) if it.kind == FailureKind::TimedOut => {}
            other => panic!("{other:?}"),
        }
        seen.push(delivery);
    }
    assert!(seen.contains(&Delivery::Accepted) && seen.contains(&Delivery::Late));
}

#[tokio::test(start_paused = true)]
async fn deadline_is_not_restarted_by_recovery() {
    let mut rig = Rig::new(waiting(false)).await;
    let began = Instant::now();
    rig.start("1").await;
    pass(29 * MINUTE).await;
    rig.crash().await;
    assert_eq!(rig.waits("1").await, [r#"the signal "paid" (payment) until 1970-01-01T00:30:00Z"#]);
    failure(rig.outcome("1").await);
    assert_eq!(began.elapsed().as_secs(), 30 * 60);

    rig.start("overdue").await;
    rig.crash_for(HOUR).await;
    assert_eq!(rig.status("overdue").await, Status::Compensated);
}

#[tokio::test(start_paused = true)]
async fn a_wait_polls_on_its_schedule_and_at_its_deadline() {
    let rig = Rig::new(waiting(true)).await;
    let began = Instant::now();
    rig.world.next("find payment", [Act::Unknown]);
    assert_eq!(failure(rig.run("lost").await).kind, FailureKind::TimedOut);
    let minutes = rig.world.seen().into_iter().map(|seen| (seen.at - began).as_secs() / 60);
    assert_eq!(minutes.collect::<Vec<_>>(), [0, 12, 24, 30, 30]);

    // The poll at the deadline is retried rather than taken for a "no".
    rig.start("found").await;
    pass(25 * MINUTE).await;
    rig.world.next("find payment", [Act::Unknown, Act::Done]);
    assert_eq!(rig.outcome("found").await, Outcome::Completed(101));

    // The callback that was thought lost must not pass for a payment that came too late.
    assert_eq!(rig.engine.signal("found", PAID, "x", 5).await.unwrap(), Delivery::Answered);
    assert_eq!(rig.engine.signal("lost", PAID, "x", 5).await.unwrap(), Delivery::Late);
}

#[tokio::test(start_paused = true)]
async fn a_signal_wins_over_a_poll_in_flight() {
    let rig = Rig::new(waiting(true)).await;
    rig.world.next("find payment", [Act::DoneAfter(20 * SECOND)]);
    rig.start("1").await;
    pass(12 * MINUTE + SECOND).await;
    assert_eq!(rig.engine.signal("1", PAID, "x", 5).await.unwrap(), Delivery::Accepted);
    assert_eq!(rig.outcome("1").await, Outcome::Completed(5));
}

#[tokio::test(start_paused = true)]
async fn a_timeout_can_choose_a_fallback() {
    let mut s = plan("approve");
    let answer = s.wait("answer", PAID, HOUR).tolerate_failure().output();
    let n = s.input();
    let value = s.fallback(answer, |s, _| s.step("escalate", n, act).read_only());
    let rig = Rig::new(s.finish(value).unwrap()).await;
    assert_eq!(rig.run("1").await, Outcome::Completed(1));
}

#[tokio::test(start_paused = true)]
async fn a_signal_that_cannot_be_used_is_refused() {
    let rig = Rig::new(waiting(false)).await;
    rig.start("1").await;
    let send = async |id, name, json: &str| {
        rig.engine.signal_json(id, name, "x", json.parse().unwrap()).await.unwrap_err()
    };
    assert!(matches!(send("2", "paid", "5").await, Error::NotFound { .. }));
    assert!(send("1", "payed", "5").await.to_string().contains("never waits for a signal named"));
    assert!(send("1", "paid", "\"five\"").await.to_string().contains("does not read as u64"));
    assert_eq!(rig.status("1").await, Status::Waiting);
}

#[tokio::test(start_paused = true)]
async fn only_the_poll_at_the_deadline_uses_up_attempts_and_a_restart_uses_none() {
    let mut s = plan("register");
    let (held, retry) = (s.input(), sagafold::Retry::attempts(3).every(SECOND));
    let paid =
        s.wait("payment", PAID, 30 * MINUTE).poll(12 * MINUTE, held, find).retry(retry).output();
    let mut rig = Rig::new(s.finish(paid).unwrap()).await;
    rig.world.next("find payment", [Act::Unknown, Act::Unknown, Act::Hang]);
    rig.world.always("find payment", Act::Unknown);
    rig.start("1").await;
    pass(30 * MINUTE + SECOND).await;
    rig.crash().await;
    assert_eq!(failure(rig.outcome("1").await).kind, FailureKind::TimedOut);
    assert_eq!(rig.world.count("find payment"), 2 + 1 + 3);
}

#[tokio::test(start_paused = true)]
async fn a_signal_can_bring_the_list_for_a_fan_out() {
    const GUESTS: Signal<Vec<u64>> = Signal::new("guests");
    let mut s = plan("invite");
    let guests = s.wait("wait", GUESTS, HOUR).output();
    let sent = s.for_each("send", guests, act).read_only();
    let rig = Rig::new(s.finish(sent).unwrap()).await;
    rig.start("1").await;
    rig.engine.signal("1", GUESTS, "x", vec![1, 5]).await.unwrap();
    assert_eq!(rig.outcome("1").await, Outcome::Completed(vec![2, 6]));
}
