//! The ledger.

use async_trait::async_trait;
use example_support::Service;
use sagafold::{CallInfo, StepError, StepResult};
use sqlx::{SqliteConnection, query, query_scalar};

use crate::ports::{Ledger, Refund, Refusal, Verdict};

pub struct Adapter(pub Service);

#[async_trait]
impl Ledger for Adapter {
    async fn reserve(&self, call: &CallInfo, refund: &Refund) -> StepResult<()> {
        let reserve = async |tx: &mut SqliteConnection| {
            let left = query_scalar("SELECT paid - refunded FROM payments WHERE name = $1");
            match left.bind(&refund.payment).fetch_optional(&mut *tx).await? {
                None => Err(StepError::reject(Refusal::NoSuchPayment)),
                Some(cents) if refund.cents > cents => {
                    Err(StepError::reject(Refusal::MoreThanIsLeft { cents }))
                }
                Some(_) => add(tx, refund, refund.cents.into(), 1).await,
            }
        };
        self.0.action(call, reserve).await
    }

    async fn release(&self, call: &CallInfo, refund: &Refund) -> StepResult<()> {
        let cents = -i64::from(refund.cents);
        self.0.compensation(call, async |tx, ()| add(tx, refund, cents, -1).await).await
    }

    async fn settle(&self, call: &CallInfo, refund: &Refund, verdict: Verdict) -> StepResult<()> {
        let cents = if verdict == Verdict::Bounced { -i64::from(refund.cents) } else { 0 };
        self.0.action(call, async |tx| add(tx, refund, cents, -1).await).await
    }
}

/// Adds to the payment's refunded total, and to its count of open refunds.
async fn add(tx: &mut SqliteConnection, to: &Refund, cents: i64, open: i64) -> StepResult<()> {
    const ADD: &str =
        "UPDATE payments SET refunded = refunded + $2, refunding = refunding + $3 WHERE name = $1";
    query(ADD).bind(&to.payment).bind(cents).bind(open).execute(tx).await?;
    Ok(())
}
