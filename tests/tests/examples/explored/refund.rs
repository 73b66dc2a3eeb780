#[path = "../../../../sagas/examples/refund/ports.rs"]
#[allow(dead_code, reason = "the fake has refusals of its own")]
mod ports;
#[path = "../../../../sagas/examples/refund/saga.rs"]
mod saga;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use sagafold::testing::{Harness, World, explore};
use sagafold::{CallInfo, Outcome, Status, StepResult};

use super::{Fake, RANDOM_RUNS};
use ports::{App, Ledger, Provider, Refund, Ticket, Verdict};

const PAID: i64 = 100;

/// The provider never decides on a refund of this amount.
const UNDECIDED: u32 = 7;

fn refund(cents: u32) -> Refund {
    Refund { payment: "order".into(), cents }
}

impl World<App> for Fake {
    fn app(self: Arc<Self>) -> Arc<App> {
        Arc::new(App { ledger: Box::new((*self).clone()), provider: Box::new((*self).clone()) })
    }
}

#[async_trait]
impl Ledger for Fake {
    async fn reserve(&self, call: &CallInfo, refund: &Refund) -> StepResult<()> {
        let cents = refund.cents.into();
        self.post(call, self.amount("total") + cents <= PAID, &[("total", cents), ("open", 1)])
    }
    async fn release(&self, call: &CallInfo, _: &Refund) -> StepResult<()> {
        self.undo(call)
    }
    async fn settle(&self, call: &CallInfo, _: &Refund, _: Verdict) -> StepResult<()> {
        self.post(call, true, &[("open", -1)])
    }
}

#[async_trait]
impl Provider for Fake {
    async fn submit(&self, call: &CallInfo, refund: &Refund) -> StepResult<Ticket> {
        self.post(call, true, &[("paid out", refund.cents.into())]).map(|()| refund.cents.into())
    }
    async fn find(&self, call: &CallInfo) -> StepResult<Option<Ticket>> {
        Ok(self.is_done(call).then_some(0))
    }
    async fn verdict(&self, _: &CallInfo, ticket: Ticket) -> StepResult<Option<Verdict>> {
        Ok((ticket != Ticket::from(UNDECIDED)).then_some(Verdict::Paid))
    }
}

#[test]
fn two_refunds_that_do_not_both_fit_never_both_pay() {
    let saga = saga::refund().unwrap();
    explore(&saga, refund(60), Fake::default, |fake, end| {
        let cents = 60 * end.sagas().filter(|it| it.status() == Status::Completed).count() as i64;
        assert!(cents <= PAID);
        fake.assert_holds(&[("total", cents), ("paid out", cents)]);
    })
    .beside(&saga, "rival", refund(60))
    // If every poll fails, only the callback or an operator can settle a refund.
    .meanwhile(async |it: &Harness<Fake>| {
        it.advance(Duration::from_secs(3600)).await;
        for id in ["refund", "rival"] {
            it.signal(id, saga::VERDICT, "1", Verdict::Paid).await.unwrap();
        }
    })
    .depth(1)
    .random(RANDOM_RUNS, 1)
    .run();
}

#[tokio::test(start_paused = true)]
async fn an_overdue_refund_holds_up_no_other_and_its_callback_still_settles_it() {
    let saga = saga::refund().unwrap();
    let it = Harness::open(&saga, Fake::default()).await;
    it.start(&saga, "first", refund(UNDECIDED)).await.unwrap();
    assert!(it.reached("first", "verdict").await);
    it.start(&saga, "second", refund(50)).await.unwrap();
    assert_eq!(it.outcome(&saga, "second").await, Outcome::Completed(Verdict::Paid));
    assert_eq!(it.state("first").status(), Status::Waiting);

    it.advance(Duration::from_secs(3600)).await;
    assert_eq!(it.state("first").status(), Status::Stuck);
    it.signal("first", saga::VERDICT, "1", Verdict::Paid).await.unwrap();
    assert_eq!(it.outcome(&saga, "first").await, Outcome::Completed(Verdict::Paid));
    it.world().assert_holds(&[("total", 57), ("paid out", 57)]);
}
