#[path = "../../../../sagas/examples/register_activity/ports.rs"]
#[allow(dead_code, reason = "the fake has refusals of its own")]
mod ports;
#[path = "../../../../sagas/examples/register_activity/saga.rs"]
mod saga;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use sagafold::testing::{Harness, World, explore};
use sagafold::{CallInfo, StepResult};

use super::{Fake, RANDOM_RUNS};
use ports::{App, PaymentId, Payments, Register, Seat, Seats};

const PRICE: u32 = 1500;

impl World<App> for Fake {
    fn app(self: Arc<Self>) -> Arc<App> {
        Arc::new(App { seats: Box::new((*self).clone()), payments: Box::new((*self).clone()) })
    }
}

#[async_trait]
impl Seats for Fake {
    async fn hold(&self, call: &CallInfo, _: &Register) -> StepResult<Seat> {
        self.post(call, true, &[("seats", 1)]).map(|()| Seat { id: 1, cents: PRICE })
    }
    async fn free(&self, call: &CallInfo) -> StepResult<()> {
        self.undo(call)
    }
    async fn confirm(&self, call: &CallInfo, _: Seat) -> StepResult<()> {
        self.post(call, true, &[("confirmed", 1)])
    }
}

#[async_trait]
impl Payments for Fake {
    async fn open(&self, call: &CallInfo, _: u32) -> StepResult<PaymentId> {
        self.post(call, true, &[("open", 1)]).map(|()| 1)
    }
    async fn paid(&self, _: &CallInfo, _: PaymentId) -> StepResult<Option<u32>> {
        Ok((self.amount("kept") > 0).then_some(PRICE))
    }
    async fn close(&self, call: &CallInfo) -> StepResult<()> {
        self.add("kept", -self.amount("kept"));
        self.undo(call)
    }
    async fn give_back(&self, call: &CallInfo, _: PaymentId) -> StepResult<()> {
        self.post(call, true, &[("kept", -self.amount("kept"))])
    }
}

/// The member pays this long into the wait, and the callback comes `lag_ms` after that.
fn explore_payment(after_ms: u64, lag_ms: u64) {
    let sagas = saga::Sagas::new().unwrap();
    let who = Register { activity: "swim".into(), member: "m1".into() };
    let bought = [("seats", 1), ("confirmed", 1), ("open", 1), ("kept", PRICE.into())];
    explore(&sagas.register, who.clone(), Fake::default, |fake, end| {
        fake.assert_holds(if end.is_completed() { &bought } else { &[] });
    })
    .id(saga::start("click", &who))
    .saga(&sagas.refund_late)
    .meanwhile(async |it: &Harness<Fake>| {
        if !it.reached("click", "payment").await {
            return;
        }
        it.advance(Duration::from_millis(after_ms)).await;
        it.world().add("kept", PRICE.into());
        it.advance(Duration::from_millis(lag_ms)).await;
        // The provider repeats its callback until it is acknowledged.
        for _ in 0..20 {
            let engine = it.engine();
            let callback = sagas.on_paid(&engine, "click", 1, PRICE);
            if let Ok(Ok(())) = tokio::time::timeout(Duration::from_secs(1), callback).await {
                return;
            }
            it.advance(Duration::from_millis(100)).await;
        }
        panic!("the callback is never acknowledged");
    })
    .depth(1)
    .random(RANDOM_RUNS, 1)
    .run();
}

#[test]
fn a_payment_in_time_buys_the_seat_or_is_given_back() {
    explore_payment(100, 0);
}

#[test]
fn a_callback_that_follows_the_poll_refunds_no_seat() {
    explore_payment(100, 600);
}

#[test]
fn a_payment_as_the_time_runs_out_is_never_kept_without_a_seat() {
    explore_payment(1002, 0);
}

#[test]
fn a_payment_after_the_rollback_is_given_back() {
    explore_payment(5000, 0);
}
