#[path = "../../../../sagas/examples/cancel_activity/ports.rs"]
#[allow(dead_code, reason = "the fake has refusals of its own")]
mod ports;
#[path = "../../../../sagas/examples/cancel_activity/saga.rs"]
mod saga;

use std::sync::Arc;

use async_trait::async_trait;
use sagafold::testing::{World, explore};
use sagafold::{CallInfo, Status, StepResult};

use super::{Fake, RANDOM_RUNS};
use ports::{Activities, App, Cancel, Payments, Refund};

fn refunds() -> Vec<Refund> {
    let refund = |id| Refund { id, activity: "swim".into(), member: format!("m{id}"), cents: 100 };
    vec![refund(1), refund(2)]
}

impl World<App> for Fake {
    fn app(self: Arc<Self>) -> Arc<App> {
        Arc::new(App { activities: Box::new((*self).clone()), payments: Box::new((*self).clone()) })
    }
}

#[async_trait]
impl Activities for Fake {
    async fn cancel(&self, call: &CallInfo, _: &str) -> StepResult<()> {
        self.post(call, self.amount("cancelled") == 0, &[("cancelled", 1)])
    }
    async fn reopen(&self, call: &CallInfo, _: &str) -> StepResult<()> {
        self.undo(call)
    }
    async fn notify(&self, call: &CallInfo, _: &Cancel, refunds: &[Refund]) -> StepResult<()> {
        self.post(call, true, &[("notices", refunds.len() as i64)])
    }
}

#[async_trait]
impl Payments for Fake {
    async fn create_refunds(&self, call: &CallInfo, _: &str) -> StepResult<Vec<Refund>> {
        self.post(call, true, &[("records", 2)]).map(|()| refunds())
    }
    async fn find_refunds(&self, call: &CallInfo) -> StepResult<Option<Vec<Refund>>> {
        Ok(self.is_done(call).then(refunds))
    }
    async fn delete_refunds(&self, call: &CallInfo) -> StepResult<()> {
        self.undo(call)
    }
    async fn pay(&self, call: &CallInfo, refund: &Refund) -> StepResult<()> {
        self.post(call, true, &[(&refund.member, refund.cents.into())])
    }
    async fn reverse(&self, call: &CallInfo, _: &Refund) -> StepResult<()> {
        self.undo(call)
    }
}

#[test]
fn two_cancellations_refund_everyone_once_or_change_nothing() {
    let saga = saga::cancel_activity().unwrap();
    let request = Cancel { activity: "swim".into(), reason: "Rain".into() };
    let done = [("cancelled", 1), ("records", 2), ("m1", 100), ("m2", 100), ("notices", 2)];
    explore(&saga, request.clone(), Fake::default, |fake, end| {
        let completed = end.sagas().filter(|it| it.status() == Status::Completed).count();
        assert!(completed <= 1);
        fake.assert_holds(if completed == 1 { &done } else { &[] });
    })
    .beside(&saga, "again", request)
    .depth(1)
    .random(RANDOM_RUNS, 1)
    .run();
}
