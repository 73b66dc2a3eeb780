//! The work service: pickup tasks, transport tasks and their drivers' jobs, and coupons.

use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use sagafold::StepError;
use sagafold_sagas::{Answer, Call};

use super::database::Db;
use super::{broker, faults};
use crate::api::{Job, News, Payment};
use crate::{Fallible, Setup};

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS pickups (order_id text PRIMARY KEY, status text NOT NULL);
    CREATE TABLE IF NOT EXISTS notices (order_id text NOT NULL);
    CREATE TABLE IF NOT EXISTS transports (
        id text PRIMARY KEY, status text NOT NULL DEFAULT 'in-transit');
    CREATE TABLE IF NOT EXISTS jobs (
        id text PRIMARY KEY, transport text NOT NULL, status text NOT NULL DEFAULT 'in-transit');
    CREATE TABLE IF NOT EXISTS coupons (
        id text PRIMARY KEY, cents bigint NOT NULL, status text NOT NULL DEFAULT 'free')";

pub async fn database(setup: &Setup) -> Fallible<Db> {
    let file = setup.data.join("work.sqlite");
    Db::open(setup.work_db.as_deref(), &file, SCHEMA, &["pickups", "transports", "jobs"]).await
}

pub async fn start(setup: &Setup) -> Fallible<Router> {
    let db = database(setup).await?;
    if let Some(url) = &setup.rabbitmq {
        tokio::spawn(broker::consume(url.clone(), broker::exchange(setup), db.clone()));
    }
    let routes = Router::new()
        .route("/news", post(hear))
        .route("/cancel-task", post(cancel))
        .route("/cancel-task/undo", post(renew))
        .route("/finish-task", post(finish))
        .route("/finish-task/undo", post(renew))
        .route("/find-job", post(find_job))
        .route("/has-ended", post(has_ended))
        .route("/complete-transport", post(complete))
        .route("/complete-transport/undo", post(reopen))
        .route("/coupon", post(hold))
        .route("/coupon-confirm", post(spend))
        .route("/coupon/cancel", post(release))
        .route("/commit-work", post(commit));
    Ok(faults::inject(routes.with_state(db)))
}

/// Handles a message once, however often and by whichever way it arrives.
pub async fn hear(db: State<Db>, call: Call, Json(news): Json<News>) -> Answer<()> {
    let (sql, order) = match &news {
        News::Dispatch(order) => {
            ("INSERT INTO pickups VALUES ($1, 'new') ON CONFLICT DO NOTHING", order)
        }
        // The saga may have found no task, because the dispatch was still on its way.
        News::Cancelled(order) => (
            "INSERT INTO pickups VALUES ($1, 'cancelled') ON CONFLICT (order_id)
             DO UPDATE SET status = 'cancelled' WHERE pickups.status = 'new'",
            order,
        ),
        News::PickedUp(order) => ("INSERT INTO notices VALUES ($1)", order),
    };
    db.once(&call, async |mut tx| tx.run(sql, &[order]).await.map(drop)).await
}

/// Gives whether there was a task to cancel. Having none yet is a success.
async fn cancel(db: State<Db>, call: Call, Json(order): Json<String>) -> Answer<bool> {
    db.change(&call, async |mut tx| {
        let cancel = "UPDATE pickups SET status = 'cancelled'
            WHERE order_id = $1 AND status = 'new' RETURNING order_id";
        let find = "SELECT order_id FROM pickups WHERE order_id = $1 AND status = 'done'";
        match tx.run(find, &[&order]).await? {
            Some(_) => Err(StepError::reject("the courier has been")),
            None => Ok(tx.run(cancel, &[&order]).await?.is_some()),
        }
    })
    .await
}

async fn finish(db: State<Db>, call: Call, Json(order): Json<String>) -> Answer<bool> {
    let sql = "UPDATE pickups SET status = 'done' WHERE order_id = $1 AND status = 'new'
        RETURNING order_id";
    db.change(&call, async |mut tx| tx.must(sql, &[&order], "no new task").await.map(|_| true))
        .await
}

async fn renew(db: State<Db>, call: Call, Json(order): Json<String>) -> Answer<()> {
    db.undo(&call, async |mut tx, changed: bool| {
        if changed {
            tx.run("UPDATE pickups SET status = 'new' WHERE order_id = $1", &[&order]).await?;
        }
        Ok(())
    })
    .await
}

async fn find_job(db: State<Db>, Json(job): Json<String>) -> Answer<Job> {
    let sql = "SELECT transport FROM jobs WHERE id = $1 AND status = 'in-transit'";
    let found = db.query(sql, &[&job]).await.map_err(StepError::from);
    Answer(found.and_then(|mut found| match found.pop() {
        Some(transport) => Ok(Job { job, transport }),
        None => Err(StepError::reject("the job is not in transit")),
    }))
}

async fn has_ended(db: State<Db>, Json(job): Json<Job>) -> Answer<bool> {
    let sql = "SELECT id FROM transports WHERE id = $1 AND status = 'in-transit'";
    let open = db.query(sql, &[&job.transport]).await;
    Answer(open.map(|open| open.is_empty()).map_err(StepError::from))
}

const SET_TRANSPORT: &str = "UPDATE transports SET status = $2 WHERE id = $1";
const SET_JOB: &str = "UPDATE jobs SET status = $2 WHERE id = $1";

async fn complete(db: State<Db>, call: Call, Json(it): Json<Job>) -> Answer<bool> {
    db.change(&call, async |mut tx| {
        tx.run(SET_TRANSPORT, &[&it.transport, "completed"]).await?;
        tx.run(SET_JOB, &[&it.job, "completed"]).await.map(|_| true)
    })
    .await
}

async fn reopen(db: State<Db>, call: Call, Json(it): Json<Job>) -> Answer<()> {
    db.undo(&call, async |mut tx, _: bool| {
        tx.run(SET_TRANSPORT, &[&it.transport, "in-transit"]).await?;
        tx.run(SET_JOB, &[&it.job, "in-transit"]).await.map(drop)
    })
    .await
}

/// Try: holds the coupon, and gives its value.
async fn hold(db: State<Db>, call: Call, Json(it): Json<Payment>) -> Answer<i64> {
    let sql = "UPDATE coupons SET status = 'held' WHERE id = $1 AND status = 'free'
        RETURNING CAST(cents AS text)";
    db.once(&call, async |mut tx| {
        Ok(tx.must(sql, &[&it.coupon], "no free coupon").await?.parse()?)
    })
    .await
}

/// Confirm.
async fn spend(db: State<Db>, call: Call, Json((it, _)): Json<(Payment, i64)>) -> Answer<()> {
    let sql = "UPDATE coupons SET status = 'spent' WHERE id = $1";
    db.once(&call, async |mut tx| tx.run(sql, &[&it.coupon]).await.map(drop)).await
}

/// Cancel.
async fn release(db: State<Db>, call: Call, Json(it): Json<Payment>) -> Answer<()> {
    let sql = "UPDATE coupons SET status = 'free' WHERE id = $1";
    db.cancel(&call, async |mut tx, _: i64| tx.run(sql, &[&it.coupon]).await.map(drop)).await
}

async fn commit(db: State<Db>, call: Call) -> Answer<()> {
    Answer(db.commit(&call, None).await)
}
