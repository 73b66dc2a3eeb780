//! The payment service, and the trouble that a scene can ask of it.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use example_support::{Fallible, Service};
use sagafold::{CallInfo, StepError, StepResult};
use sqlx::{SqliteConnection, query, query_as};
use tokio::sync::Notify;

use super::{Scene, Trouble};
use crate::ports::{Payments, Refund};

pub struct Adapter {
    service: Service,
    troubles: HashMap<String, Trouble>,
    crash: Arc<Notify>,
}

impl Adapter {
    pub async fn new(service: Service, crash: Arc<Notify>) -> Fallible<Self> {
        let scenes = query_as::<_, (String, String)>("SELECT name, scene FROM scenes");
        let mut troubles = HashMap::new();
        for (activity, scene) in scenes.fetch_all(&service.db).await? {
            let Scene { trouble, .. } = serde_json::from_str(&scene)?;
            troubles.extend(trouble.map(|trouble| (activity, trouble)));
        }
        Ok(Self { service, troubles, crash })
    }

    fn suffers(&self, activity: &str, trouble: Trouble) -> bool {
        self.troubles.get(activity) == Some(&trouble)
    }
}

#[async_trait]
impl Payments for Adapter {
    async fn create_refunds(&self, call: &CallInfo, activity: &str) -> StepResult<Vec<Refund>> {
        const CREATE: &str = "INSERT INTO refunds (activity, member, cents)
            SELECT * FROM payments WHERE activity = $1 RETURNING id, activity, member, cents";
        let create = async |tx: &mut SqliteConnection| {
            let rows = query_as(CREATE).bind(activity).fetch_all(tx).await?;
            let refund = |(id, activity, member, cents)| Refund { id, activity, member, cents };
            Ok(rows.into_iter().map(refund).collect())
        };
        let refunds = self.service.action(call, create).await?;
        if self.suffers(activity, Trouble::LostReply) {
            return Err(StepError::unknown("the reply was lost"));
        }
        Ok(refunds)
    }

    async fn find_refunds(&self, call: &CallInfo) -> StepResult<Option<Vec<Refund>>> {
        self.service.lookup(call).await
    }

    async fn delete_refunds(&self, call: &CallInfo) -> StepResult<()> {
        let delete = async |tx: &mut SqliteConnection, refunds: Vec<Refund>| {
            for refund in refunds {
                query("DELETE FROM refunds WHERE id = $1")
                    .bind(refund.id)
                    .execute(&mut *tx)
                    .await?;
            }
            Ok(())
        };
        self.service.compensation(call, delete).await
    }

    async fn pay(&self, call: &CallInfo, refund: &Refund) -> StepResult<()> {
        const TOP_UP: &str =
            "UPDATE accounts SET cents = cents + spent, spent = 0 WHERE activity = $1";
        let activity = &refund.activity;
        let pay = async |tx: &mut SqliteConnection| {
            if self.suffers(activity, Trouble::LateFunds) && call.attempt() >= 4 {
                query(TOP_UP).bind(activity).execute(&mut *tx).await?;
            }
            transfer(tx, refund, refund.cents.into()).await
        };
        self.service.action(call, pay).await?;
        if self.suffers(activity, Trouble::Crash) && (call.item(), call.attempt()) == (Some(0), 1) {
            self.crash.notify_one();
            std::future::pending::<()>().await;
        }
        Ok(())
    }

    async fn reverse(&self, call: &CallInfo, refund: &Refund) -> StepResult<()> {
        let cents = -i64::from(refund.cents);
        self.service.compensation(call, async |tx, ()| transfer(tx, refund, cents).await).await
    }
}

/// Moves money from the organiser to the member, or back if `cents` is negative.
async fn transfer(tx: &mut SqliteConnection, refund: &Refund, cents: i64) -> StepResult<()> {
    let Refund { activity, member, .. } = refund;
    let debit = query("UPDATE accounts SET cents = cents - $2 WHERE activity = $1 AND cents >= $2");
    if debit.bind(activity).bind(cents).execute(&mut *tx).await?.rows_affected() == 0 {
        return Err(StepError::not_yet("the organiser's account is short of funds"));
    }
    let credit = query("INSERT INTO transfers VALUES ($1, $2, $3)");
    credit.bind(activity).bind(member).bind(cents).execute(tx).await?;
    Ok(())
}
