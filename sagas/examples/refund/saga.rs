//! The saga.

use std::time::Duration;

use sagafold::{Plan, PlanError, Saga, Signal};

use super::ports::{App, Refund, Verdict};

pub const VERDICT: Signal<Verdict> = Signal::new("verdict");

/// Days and hours, in real life.
const OVERDUE_AFTER: Duration = Duration::from_secs(1);
const POLL_EVERY: Duration = Duration::from_millis(400);

pub type RefundSaga = Saga<App, Refund, Verdict>;

pub fn refund() -> Result<RefundSaga, PlanError> {
    let mut s = Plan::<App, Refund>::new("refund");
    let refund = s.input();
    let payment = |refund: Refund| format!("payment/{}", refund.payment);

    // The lock covers only the ledger, so a second refund need not wait for this one's verdict.
    s.lock_on("lock-to-reserve", refund, payment).around(|s| {
        s.step("reserve", refund, async |cx, it| cx.app.ledger.reserve(&cx, &it).await)
            .compensate(async |cx, it, _| cx.app.ledger.release(&cx, &it).await)
    });

    // Once the provider has the refund, the money may leave at any time: there is no way back.
    let ticket = s
        .step("submit", refund, async |cx, it| cx.app.provider.submit(&cx, &it).await)
        .lookup(async |cx, _| cx.app.provider.find(&cx).await)
        .consistent()
        .pivot();

    // So silence does not roll back. It leaves the saga `stuck`, with the amount still reserved.
    let verdict = s
        .wait("verdict", VERDICT, OVERDUE_AFTER)
        .poll(POLL_EVERY, ticket, async |cx, ticket| cx.app.provider.verdict(&cx, ticket).await)
        .output();

    s.lock_on("lock-to-settle", refund, payment).around(|s| {
        s.step("settle", (refund, verdict), async |cx, (it, verdict)| {
            cx.app.ledger.settle(&cx, &it, verdict).await
        })
        .until_done()
    });
    s.finish(verdict)
}
