//! The service that owns the seats.

use async_trait::async_trait;
use example_support::Service;
use sagafold::{CallInfo, StepError, StepResult};
use sqlx::{SqliteConnection, query, query_as};

use crate::ports::{Refusal, Register, Seat, Seats};

pub struct Adapter(pub Service);

#[async_trait]
impl Seats for Adapter {
    async fn hold(&self, call: &CallInfo, who: &Register) -> StepResult<Seat> {
        const LOOK: &str = "SELECT cents, count(id) >= capacity, total(member = $2) > 0
            FROM activities LEFT JOIN seats ON activity = name WHERE name = $1 GROUP BY name";
        let hold = async |tx: &mut SqliteConnection| {
            let look = query_as(LOOK).bind(&who.activity).bind(&who.member);
            let cents = match look.fetch_optional(&mut *tx).await? {
                None => return Err(StepError::reject(Refusal::NoSuchActivity)),
                Some((_, _, true)) => return Err(StepError::reject(Refusal::AlreadyRegistered)),
                Some((_, true, _)) => return Err(StepError::reject(Refusal::SoldOut)),
                Some((cents, false, false)) => cents,
            };
            let take = query("INSERT INTO seats (activity, member) VALUES ($1, $2)");
            let taken = take.bind(&who.activity).bind(&who.member).execute(tx).await?;
            Ok(Seat { id: taken.last_insert_rowid(), cents })
        };
        self.0.action(call, hold).await
    }

    async fn free(&self, call: &CallInfo) -> StepResult<()> {
        let free = async |tx: &mut SqliteConnection, seat: Seat| {
            query("DELETE FROM seats WHERE id = $1").bind(seat.id).execute(tx).await?;
            Ok(())
        };
        self.0.compensation(call, free).await
    }

    async fn confirm(&self, call: &CallInfo, seat: Seat) -> StepResult<()> {
        let confirm = query("UPDATE seats SET confirmed = true WHERE id = $1").bind(seat.id);
        self.0.action(call, async |tx| Ok(confirm.execute(tx).await.map(drop)?)).await
    }
}
