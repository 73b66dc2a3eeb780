//! The registration, the refund of a late payment, and the callback that feeds both.

use std::time::Duration;

use sagafold::{Delivery, Engine, Error, Plan, PlanError, Saga, Signal, Start};

use super::ports::{App, PaymentId, Register, Seat};

pub const PAID: Signal<u32> = Signal::new("paid");

/// Half an hour and a few minutes, in real life.
const TIME_TO_PAY: Duration = Duration::from_secs(1);
const POLL_EVERY: Duration = Duration::from_millis(400);

const DOUBLE_CLICK: Duration = Duration::from_secs(30);

pub struct Sagas {
    pub register: Saga<App, Register, Seat>,
    pub refund_late: Saga<App, PaymentId, ()>,
}

fn register() -> Result<Saga<App, Register, Seat>, PlanError> {
    let mut s = Plan::<App, Register>::new("register-activity");
    let seat = s
        .step("hold-seat", s.input(), async |cx, who| cx.app.seats.hold(&cx, &who).await)
        .compensate(async |cx, _, _| cx.app.seats.free(&cx).await);
    let payment = s
        .step("open-payment", seat, async |cx, seat| cx.app.payments.open(&cx, seat.cents).await)
        .compensate(async |cx, _, _| cx.app.payments.close(&cx).await);

    // Callbacks get lost, so ask as well. If the time runs out, the saga rolls back.
    s.wait("payment", PAID, TIME_TO_PAY)
        .poll(POLL_EVERY, payment, async |cx, payment| cx.app.payments.paid(&cx, payment).await)
        .output();

    s.step("confirm", seat, async |cx, seat| cx.app.seats.confirm(&cx, seat).await).until_done();
    s.finish(seat)
}

fn refund_late() -> Result<Saga<App, PaymentId, ()>, PlanError> {
    let mut s = Plan::<App, PaymentId>::new("refund-late-payment");
    s.step("give-back", s.input(), async |cx, it| cx.app.payments.give_back(&cx, it).await)
        .until_done();
    s.finish(())
}

/// A second click comes with a new id, and joins the first click's saga.
pub fn start(id: &str, who: &Register) -> Start {
    Start::id(id).dedup(format!("{:?}", (&who.activity, &who.member)), DOUBLE_CLICK)
}

impl Sagas {
    pub fn new() -> Result<Self, PlanError> {
        Ok(Self { register: register()?, refund_late: refund_late()? })
    }

    /// Handles the provider's callback. Acknowledge it only once this has succeeded.
    pub async fn on_paid(
        &self,
        engine: &Engine,
        registration: &str,
        payment: PaymentId,
        cents: u32,
    ) -> Result<(), Error> {
        let delivery = engine.signal(registration, PAID, &payment.to_string(), cents).await?;

        // Only a rollback that has already begun can have missed the money. One that begins from
        // now on finds it when it closes the payment.
        if delivery == Delivery::Late {
            engine.start(&self.refund_late, format!("late-payment-{payment}"), payment).await?;
        }
        Ok(())
    }
}
