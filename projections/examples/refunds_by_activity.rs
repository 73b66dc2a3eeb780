//! A business view: how much has been refunded for each cancelled activity.
//!
//! Run it with `cargo run --example refunds_by_activity [DIR]`. With a directory, the store and its
//! views stay there for `sagafold --store DIR projections list`.

use std::error::Error;
use std::time::Duration;

use sagafold::{Engine, Plan, PlanError, Saga, Start, StepError};
use sagafold_projections::{Projection, Table, Views, steps};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
struct Cancel {
    activity: String,
    payments: Vec<Payment>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Payment {
    member: String,
    cents: u64,
}

type CancelActivity = Saga<(), Cancel, Vec<Payment>>;

/// Refunds each payment in turn, and takes them all back if one is refused.
fn cancel_activity() -> Result<CancelActivity, PlanError> {
    let mut s = Plan::new("cancel-activity");
    let cancel = s.input();
    let payments = s.step("payments", cancel, async |_, it: Cancel| Ok(it.payments)).read_only();
    let refund = async |_, payment: Payment| match &*payment.member {
        "closed-account" => Err(StepError::reject("the account is closed")),
        _ => Ok(payment),
    };
    let refunds = s.for_each("refund", payments, refund).compensate(async |_, _, _| Ok(()));
    s.finish(refunds)
}

#[derive(Default, Serialize, Deserialize)]
struct Refunds {
    standing: u32,
    reversed: u32,
    cents: u64,
}

const REFUNDS: Table<String, Refunds> = Table::new("refunds");

fn refunds_by_activity(saga: CancelActivity) -> Projection {
    Projection::new("refunds-by-activity", 1, move |fact, rows| {
        if let Some(refund) = fact.completed::<Payment>(&saga, "refund")? {
            let row = rows.entry(REFUNDS, &saga.input(fact.state)?.activity)?;
            row.standing += 1;
            row.cents += refund.cents;
        }
        if let Some(refund) = fact.compensated::<Payment>(&saga, "refund")? {
            let row = rows.entry(REFUNDS, &saga.input(fact.state)?.activity)?;
            row.standing -= 1;
            row.reversed += 1;
            row.cents -= refund.cents;
        }
        Ok(())
    })
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let scratch = tempfile::tempdir()?;
    let directory = std::env::args_os().nth(1).unwrap_or(scratch.path().into());
    let saga = cancel_activity()?;
    let engine = Engine::builder(()).saga(&saga).open(&directory).await?;
    let views = Views::builder().built_ins().view(refunds_by_activity(saga.clone()));
    let views = views.open(engine.store()).await?;

    for (activity, cents, members) in [
        ("climbing", 4500, &["m1", "m2", "m3"][..]),
        ("pottery", 3000, &["m2", "m4", "closed-account"]),
        ("rowing", 1250, &["m1", "m5"]),
    ] {
        let payments = members.iter().map(|&member| Payment { member: member.into(), cents });
        let cancel = Cancel { activity: activity.into(), payments: payments.collect() };
        let start = Start::id(format!("cancel-{activity}")).key("activity", activity);
        _ = engine.start(&saga, start, cancel).await?.outcome().await?;
    }

    let refunds = views.get("refunds-by-activity")?;
    refunds.caught_up().await?;
    let page = refunds.read(|rows| rows.range(REFUNDS, ..).page(20)).await?;
    for (activity, Refunds { standing, reversed, cents }) in page.rows {
        println!("{activity:10} {standing} refunded, {reversed} reversed, {cents:5} cents");
    }

    let stats = views.get(steps::NAME)?;
    stats.caught_up().await?;
    let page = stats.read(|rows| rows.prefix(steps::STEPS, saga.name()).page(20)).await?;
    for ((_, step), stats) in page.rows {
        let (calls, p99) =
            (&stats.action, stats.action.latency.percentile(99.0).unwrap_or_default());
        println!("step {step}: {} calls, {} failed, p99 {p99:?}", calls.attempts, calls.failures);
    }

    views.close().await;
    Ok(engine.shutdown(Duration::from_secs(5)).await?)
}
