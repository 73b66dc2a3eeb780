//! What the services' books must say, given how the sagas ended.

use std::collections::HashSet;

use example_support::{Books, Fallible};
use sagafold::Status;
use sagafold::model::State;

use crate::adapters::Services;
use crate::saga::CancelActivity;

/// Everyone who paid for a cancelled activity has one record, their money and one notice. Of any
/// other activity, nothing has changed.
pub async fn reconcile(saga: &CancelActivity, runs: &[State], services: &Services) -> Fallible {
    let (mut books, mut cancelled) = (Books::default(), HashSet::new());
    books.expect_ended(runs);
    for run in runs.iter().filter(|run| run.status() == Status::Completed) {
        let activity = saga.input(run)?.activity;
        books.expect(format!("{activity}: cancelled"), 1);
        cancelled.insert(activity);
    }
    let payments = sqlx::query_as::<_, (String, String, i64)>("SELECT * FROM payments");
    for (activity, member, cents) in payments.fetch_all(&services.payments.db).await? {
        if cancelled.contains(&activity) {
            books.expect(format!("{activity}: refund records for {member}"), 1);
            books.expect(format!("{activity}: refunded to {member}"), cents);
            books.expect(format!("{activity}: notices to {member}"), 1);
        } else {
            books.expect(format!("{activity}: takings left"), cents);
        }
    }
    books.read(&services.activities).await?;
    books.read(&services.payments).await?;
    books.reconcile()
}
