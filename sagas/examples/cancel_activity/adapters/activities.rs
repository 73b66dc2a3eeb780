//! The activity service.

use async_trait::async_trait;
use example_support::Service;
use sagafold::{CallInfo, StepError, StepResult};
use sqlx::{SqliteConnection, query, query_scalar};

use crate::ports::{Activities, Cancel, Refund, Refusal};

pub struct Adapter(pub Service);

#[async_trait]
impl Activities for Adapter {
    async fn cancel(&self, call: &CallInfo, activity: &str) -> StepResult<()> {
        let cancel = async |tx: &mut SqliteConnection| {
            let cancelled = query_scalar("SELECT cancelled FROM activities WHERE name = $1");
            match cancelled.bind(activity).fetch_optional(&mut *tx).await? {
                None => Err(StepError::reject(Refusal::NoSuchActivity)),
                Some(true) => Err(StepError::reject(Refusal::AlreadyCancelled)),
                Some(false) => mark(tx, activity, true).await,
            }
        };
        self.0.action(call, cancel).await
    }

    async fn reopen(&self, call: &CallInfo, activity: &str) -> StepResult<()> {
        self.0.compensation(call, async |tx, ()| mark(tx, activity, false).await).await
    }

    async fn notify(&self, call: &CallInfo, about: &Cancel, refunds: &[Refund]) -> StepResult<()> {
        let members: Vec<_> = refunds.iter().map(|refund| &refund.member).collect();
        let notify = query("INSERT INTO notices SELECT $1, value, $2 FROM json_each($3)")
            .bind(&about.activity)
            .bind(&about.reason)
            .bind(serde_json::to_string(&members)?);
        self.0.action(call, async |tx| Ok(notify.execute(tx).await.map(drop)?)).await
    }
}

async fn mark(tx: &mut SqliteConnection, activity: &str, cancelled: bool) -> StepResult<()> {
    let mark = query("UPDATE activities SET cancelled = $2 WHERE name = $1");
    mark.bind(activity).bind(cancelled).execute(tx).await?;
    Ok(())
}
