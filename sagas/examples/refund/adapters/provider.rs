//! The provider.

use async_trait::async_trait;
use example_support::{Fallible, Service};
use futures_util::future::try_join_all;
use sagafold::{CallInfo, StepError, StepResult};
use sqlx::{SqliteConnection, query, query_as, query_scalar};

use crate::ports::{Provider, Refund, Refusal, Ticket, Verdict};

#[derive(Clone)]
pub struct Bank(pub Service);

#[async_trait]
impl Provider for Bank {
    async fn submit(&self, call: &CallInfo, refund: &Refund) -> StepResult<Ticket> {
        const SUBMIT: &str = "INSERT INTO refunds (saga, payment, cents, answer)
            SELECT $1, $2, $3, coalesce(max(scene ->> '$'), 'pays') FROM scenes WHERE name = $1
            RETURNING ticket, answer = 'declines'";
        let submit = async |tx: &mut SqliteConnection| {
            let row =
                query_as(SUBMIT).bind(call.saga_id()).bind(&refund.payment).bind(refund.cents);
            let (ticket, declined) = row.fetch_one(tx).await?;
            if declined { Err(StepError::reject(Refusal::Declined)) } else { Ok(ticket) }
        };
        self.0.action(call, submit).await
    }

    async fn find(&self, call: &CallInfo) -> StepResult<Option<Ticket>> {
        self.0.lookup(call).await
    }

    async fn verdict(&self, call: &CallInfo, ticket: Ticket) -> StepResult<Option<Verdict>> {
        let paid = query_scalar("SELECT paid FROM refunds WHERE ticket = $1").bind(ticket);
        let paid: Option<bool> =
            self.0.serve(call, async { Ok(paid.fetch_one(&self.0.db).await?) }).await?;
        Ok(paid.map(verdict))
    }
}

impl Bank {
    /// Sends each callback that is due and not yet acknowledged.
    pub async fn call_back(
        &self,
        tell: impl AsyncFn(&str, Ticket, Verdict) -> Fallible,
    ) -> Fallible {
        const DUE: &str = "SELECT saga, ticket, paid FROM refunds
            WHERE NOT acknowledged AND answer IN ('pays', 'bounces')";
        let db = &self.0.db;
        let send = async |(saga, ticket, paid): (String, Ticket, bool)| {
            tell(&saga, ticket, verdict(paid)).await?;
            let acknowledge = query("UPDATE refunds SET acknowledged = true WHERE ticket = $1");
            Fallible::Ok(acknowledge.bind(ticket).execute(db).await?)
        };
        try_join_all(query_as(DUE).fetch_all(db).await?.into_iter().map(send)).await.map(drop)
    }
}

fn verdict(paid: bool) -> Verdict {
    if paid { Verdict::Paid } else { Verdict::Bounced }
}
