//! Sagas that between them use everything a plan can hold, and the scripted services they call.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;
use std::time::Duration;

use sagafold::{Cx, Op, Payload, Plan, PlanError, Saga, Signal, StepError, StepResult};
use serde::{Deserialize, Serialize};

pub const PAID: Signal<u64> = Signal::new("paid");
pub const MINUTE: Duration = Duration::from_secs(60);

/// Makes an item so long that a list of two spans events.
pub fn padding() -> String {
    "x".repeat(600_000)
}

/// How a call goes wrong. Otherwise it succeeds, and a lookup finds nothing.
#[derive(Clone, Copy)]
pub enum Mishap {
    Reject(&'static str),
    NotYet(&'static str),
    Unknown(&'static str),
    Hang,
}

#[derive(Default)]
pub struct Services(Mutex<HashMap<(Op, String), VecDeque<Mishap>>>);

impl Services {
    /// Scripts the next calls of a step, which for a fan-out is named as in `refund[2]`.
    pub fn next(&self, op: Op, step: &str, mishaps: impl IntoIterator<Item = Mishap>) {
        self.0.lock().unwrap().entry((op, step.into())).or_default().extend(mishaps);
    }
}

async fn call(cx: Cx<Services>) -> StepResult<String> {
    let item = cx.item().map(|item| format!("[{item}]")).unwrap_or_default();
    let name = (cx.op(), format!("{}{item}", cx.step()));
    let mishap = cx.app.0.lock().unwrap().get_mut(&name).and_then(VecDeque::pop_front);
    tokio::time::sleep(Duration::from_millis(fastrand::u64(20..90))).await;
    match mishap {
        None => Ok(format!("{}-{}", cx.step(), fastrand::u16(1000..10_000))),
        Some(Mishap::Reject(reason)) => Err(StepError::reject(reason)),
        Some(Mishap::NotYet(why)) => Err(StepError::not_yet(why)),
        Some(Mishap::Unknown(why)) => Err(StepError::unknown(why)),
        Some(Mishap::Hang) => std::future::pending().await,
    }
}

async fn act<A>(cx: Cx<Services>, _: A) -> StepResult<String> {
    call(cx).await
}

async fn find<A, T>(cx: Cx<Services>, _: A) -> StepResult<Option<T>> {
    call(cx).await.map(|_| None)
}

async fn undo<A, T>(cx: Cx<Services>, _: A, _: Option<T>) -> StepResult<()> {
    call(cx).await.map(drop)
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Transfer {
    pub from: String,
    pub to: String,
    pub amount: Payload,
}

pub type Named<I> = Result<Saga<Services, I, String>, PlanError>;

pub fn transfer() -> Named<Transfer> {
    let mut s = Plan::<Services, Transfer>::new("transfer");
    let order = s.input();
    s.lock(|order| format!("account/{}", order.from));
    s.guard("distinct", order, |it| if it.from == it.to { Err("same account") } else { Ok(()) });
    s.step("debit", order, act).lookup(find).compensate(undo);
    let receipt = s.step("credit", order, act).pivot();
    s.step("notify", receipt, act).on_commit();
    s.finish(receipt)
}

/// Its input is how many people have paid.
pub fn cancel_activity() -> Named<u32> {
    let mut s = Plan::<Services, u32>::new("cancel-activity");
    let paid = s.input();
    s.finish_if("nobody-paid", paid, |paid| (paid == 0).then(|| "nothing to refund".to_owned()));
    let cancelled = s.step("cancel", paid, act).compensate(undo);
    let members = s.compute("members", paid, |paid| (1..=paid).collect::<Vec<_>>());
    s.for_each("refund", members, act).concurrency(2).compensate(undo);
    s.finish(cancelled)
}

/// Its input is the price.
pub fn register() -> Named<u64> {
    let mut s = Plan::<Services, u64>::new("register");
    let price = s.input();
    let seat = s.step("hold-seat", price, act).compensate(undo);
    let pay = |s: &mut Plan<_, _>| {
        _ = s.wait("payment", PAID, 30 * MINUTE).poll(10 * MINUTE, seat, find).output()
    };
    s.when("costs", price, |price| price > 0, pay);
    s.sleep("cool-off", MINUTE);
    let ticket = s.step("ticket", seat, act).until_done();
    s.finish(ticket)
}

/// Its input is the city.
pub fn trip() -> Named<String> {
    let mut booking = Plan::<Services, String>::new("booking");
    let held = booking.step("reserve", booking.input(), act).compensate(undo);
    booking.step("confirm", held, act).on_commit();
    let booking = booking.finish(held)?;

    let mut s = Plan::<Services, String>::new("trip");
    let city = s.input();
    s.lock(|city| format!("trip/{city}"));
    let booked = s.parallel(
        |s| s.child("flight", city, &booking).output(),
        |s| s.child("hotel", city, &booking).output(),
    );
    let card = s.step("charge-card", booked, act).tolerate_failure().compensate(undo);
    let paid = s.fallback(card, |s, _| s.step("send-invoice", booked, act).read_only());
    s.finish(paid)
}

/// Its input is how many letters there are. With none it cannot go on, as after a bad deploy.
pub fn mailing() -> Named<usize> {
    let mut s = Plan::<Services, usize>::new("mailing");
    let letters = s.compute("letters", s.input(), |count| {
        assert!(count > 0, "no template");
        vec![format!("Dear member, {}", padding()); count]
    });
    s.for_each("post", letters, act).read_only();
    let report = s.step("report", (), act).read_only();
    s.finish(report)
}
