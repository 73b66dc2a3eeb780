//! The payment provider, which also plays the members who pay.

use async_trait::async_trait;
use example_support::{Fallible, Service};
use futures_util::future::try_join_all;
use sagafold::{CallInfo, StepResult};
use sqlx::{SqliteConnection, query, query_as, query_scalar};

use crate::ports::{PaymentId, Payments};

#[derive(Clone)]
pub struct Provider(pub Service);

#[async_trait]
impl Payments for Provider {
    async fn open(&self, call: &CallInfo, cents: u32) -> StepResult<PaymentId> {
        const OPEN: &str = "INSERT INTO payments (registration, cents, pays, paid)
            SELECT $1, $2, pays, pays NOT IN ('late', 'never')
            FROM (SELECT coalesce(max(scene ->> '$'), 'in_time') AS pays FROM scenes WHERE name = $1)";
        let open = query(OPEN).bind(call.saga_id()).bind(cents);
        self.0.action(call, async |tx| Ok(open.execute(tx).await?.last_insert_rowid())).await
    }

    async fn paid(&self, call: &CallInfo, payment: PaymentId) -> StepResult<Option<u32>> {
        const POLL: &str =
            "UPDATE payments SET polled = true WHERE id = $1 AND paid RETURNING cents";
        let poll = query_scalar(POLL).bind(payment);
        self.0.serve(call, async { Ok(poll.fetch_optional(&self.0.db).await?) }).await
    }

    async fn close(&self, call: &CallInfo) -> StepResult<()> {
        const CLOSE: &str = "UPDATE payments SET closed = true, given_back = paid WHERE id = $1";
        let close = async |tx: &mut SqliteConnection, payment: PaymentId| {
            query(CLOSE).bind(payment).execute(tx).await?;
            Ok(())
        };
        self.0.compensation(call, close).await
    }

    async fn give_back(&self, call: &CallInfo, payment: PaymentId) -> StepResult<()> {
        let give = query("UPDATE payments SET given_back = paid WHERE id = $1").bind(payment);
        self.0.action(call, async |tx| Ok(give.execute(tx).await.map(drop)?)).await
    }
}

impl Provider {
    /// Takes the late payments, and sends each callback that is due and not yet acknowledged.
    pub async fn call_back(
        &self,
        on_paid: impl AsyncFn(&str, PaymentId, u32) -> Result<(), sagafold::Error>,
    ) -> Fallible {
        const PAY: &str =
            "UPDATE payments SET paid = true WHERE pays = 'late' AND closed AND NOT paid";
        const DUE: &str = "SELECT registration, id, cents FROM payments
            WHERE paid AND NOT acknowledged
              AND pays <> 'callback_lost' AND (pays <> 'callback_slow' OR polled)";
        let db = &self.0.db;
        query(PAY).execute(db).await?;
        let send = async |(registration, id, cents): (String, PaymentId, u32)| {
            on_paid(&registration, id, cents).await?;
            let acknowledge = query("UPDATE payments SET acknowledged = true WHERE id = $1");
            Fallible::Ok(acknowledge.bind(id).execute(db).await?)
        };
        try_join_all(query_as(DUE).fetch_all(db).await?.into_iter().map(send)).await.map(drop)
    }
}
