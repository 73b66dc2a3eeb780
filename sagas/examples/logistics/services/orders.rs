//! The order service: orders, waybills and wallets.

use std::time::Duration;

use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use sagafold_sagas::http::Http;
use sagafold_sagas::outbox::{Endpoint, Message, RabbitMq};
use sagafold_sagas::{Answer, Call};

use super::database::Db;
use super::{broker, faults};
use crate::api::{Job, NewOrder, News, Payment, Placed};
use crate::{Fallible, Role, Setup};

/// Gives a member a moment to think again before a courier is sent.
pub const DISPATCH_DELAY: Duration = Duration::from_secs(5);

pub const FREIGHT: i64 = 1200;

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS orders (
        id text PRIMARY KEY, member text, reference text, origin text, destination text,
        status text NOT NULL DEFAULT 'placed', UNIQUE (member, reference));
    CREATE TABLE IF NOT EXISTS waybills (
        transport text, number int, legs_done int NOT NULL DEFAULT 0,
        PRIMARY KEY (transport, number));
    CREATE TABLE IF NOT EXISTS wallets (
        member text PRIMARY KEY, free bigint NOT NULL, held bigint NOT NULL DEFAULT 0);
    CREATE TABLE IF NOT EXISTS payments (order_id text PRIMARY KEY, cents bigint NOT NULL)";

pub async fn database(setup: &Setup) -> Fallible<Db> {
    let file = setup.data.join("orders.sqlite");
    Db::open(setup.orders_db.as_deref(), &file, SCHEMA, &["orders", "waybills"]).await
}

pub async fn start(setup: &Setup) -> Fallible<Router> {
    let db = database(setup).await?;
    if let Some(url) = &setup.rabbitmq {
        db.relay("work", RabbitMq::new(url, &broker::exchange(setup))?);
    } else {
        let url = format!("{}/news", setup.url(Role::Work)).parse()?;
        db.relay("work", Endpoint::new(&Http::with(|client| client.no_proxy())?, url));
    }
    let routes = Router::new()
        .route("/create-order", post(create))
        .route("/create-order/undo", post(delete))
        .route("/cancel-order", post(cancel))
        .route("/cancel-order/undo", post(reinstate))
        .route("/collect-order", post(collect))
        .route("/collect-order/undo", post(reinstate))
        .route("/arrive-waybills", post(arrive))
        .route("/arrive-waybills/undo", post(unarrive))
        .route("/wallet", post(hold))
        .route("/wallet-confirm", post(take))
        .route("/wallet/cancel", post(release))
        .route("/commit-orders", post(commit));
    Ok(faults::inject(routes.with_state(db)))
}

async fn create(db: State<Db>, call: Call, Json(new): Json<NewOrder>) -> Answer<Placed> {
    let id = format!("{}{:.8}", new.member, call.action_key());
    db.change(&call, async |mut tx| {
        let insert = "INSERT INTO orders (id, member, reference, origin, destination)
            VALUES ($1, $2, $3, $4, $5) ON CONFLICT (member, reference) DO NOTHING RETURNING id";
        let args = [&*id, &new.member, &new.reference, &new.origin, &new.destination];
        if let Some(order) = tx.run(insert, &args).await? {
            return Ok(Placed { order, is_new: true });
        }
        let find = "SELECT id FROM orders WHERE member = $1 AND reference = $2";
        let order = tx.run(find, &[&new.member, &new.reference]).await?;
        Ok(Placed { order: order.ok_or("the first order has gone")?, is_new: false })
    })
    .await
}

async fn delete(db: State<Db>, call: Call) -> Answer<()> {
    db.undo(&call, async |mut tx, placed: Placed| {
        if placed.is_new {
            tx.run("DELETE FROM orders WHERE id = $1", &[&placed.order]).await?;
        }
        Ok(())
    })
    .await
}

async fn cancel(db: State<Db>, call: Call, Json(order): Json<String>) -> Answer<()> {
    let sql = "UPDATE orders SET status = 'cancelled' WHERE id = $1 AND status = 'placed'
        AND NOT EXISTS (SELECT 1 FROM payments WHERE order_id = $1) RETURNING id";
    db.change(&call, async |mut tx| tx.must(sql, &[&order], "too late").await.map(drop)).await
}

async fn collect(db: State<Db>, call: Call, Json(order): Json<String>) -> Answer<()> {
    let sql = "UPDATE orders SET status = 'picked-up' WHERE id = $1 AND status = 'placed'
        RETURNING id";
    db.change(&call, async |mut tx| tx.must(sql, &[&order], "too late").await.map(drop)).await
}

async fn reinstate(db: State<Db>, call: Call, Json(order): Json<String>) -> Answer<()> {
    let sql = "UPDATE orders SET status = 'placed' WHERE id = $1";
    db.undo(&call, async |mut tx, ()| tx.run(sql, &[&order]).await.map(drop)).await
}

async fn arrive(db: State<Db>, call: Call, Json(job): Json<Job>) -> Answer<()> {
    let sql = "UPDATE waybills SET legs_done = legs_done + 1 WHERE transport = $1";
    db.change(&call, async |mut tx| tx.run(sql, &[&job.transport]).await.map(drop)).await
}

async fn unarrive(db: State<Db>, call: Call, Json(job): Json<Job>) -> Answer<()> {
    let sql = "UPDATE waybills SET legs_done = legs_done - 1 WHERE transport = $1";
    db.undo(&call, async |mut tx, ()| tx.run(sql, &[&job.transport]).await.map(drop)).await
}

/// A payment, and what its coupon takes off.
type Discounted = (Payment, i64);

/// Try: moves the money aside, so that the confirm cannot fail.
async fn hold(db: State<Db>, call: Call, Json((it, discount)): Json<Discounted>) -> Answer<i64> {
    let cents = (FREIGHT - discount).max(0);
    db.once(&call, async |mut tx| {
        let pay = "INSERT INTO payments SELECT id, CAST($2 AS bigint) FROM orders
            WHERE id = $1 AND status <> 'cancelled' ON CONFLICT DO NOTHING RETURNING order_id";
        let hold = "UPDATE wallets
            SET free = free - CAST($2 AS bigint), held = held + CAST($2 AS bigint)
            WHERE member = (SELECT member FROM orders WHERE id = $1)
                AND free >= CAST($2 AS bigint) RETURNING member";
        tx.must(pay, &[&it.order, &cents.to_string()], "nothing to pay").await?;
        tx.must(hold, &[&it.order, &cents.to_string()], "insufficient funds").await?;
        Ok(cents)
    })
    .await
}

/// Confirm.
async fn take(db: State<Db>, call: Call, Json(body): Json<(Discounted, i64)>) -> Answer<()> {
    let ((it, _), cents) = body;
    let sql = "UPDATE wallets SET held = held - CAST($2 AS bigint)
        WHERE member = (SELECT member FROM orders WHERE id = $1)";
    db.once(&call, async |mut tx| tx.run(sql, &[&it.order, &cents.to_string()]).await.map(drop))
        .await
}

/// Cancel.
async fn release(db: State<Db>, call: Call, Json((it, _)): Json<Discounted>) -> Answer<()> {
    db.cancel(&call, async |mut tx, cents: i64| {
        let release = "UPDATE wallets
            SET free = free + CAST($2 AS bigint), held = held - CAST($2 AS bigint)
            WHERE member = (SELECT member FROM orders WHERE id = $1)";
        tx.run(release, &[&it.order, &cents.to_string()]).await?;
        tx.run("DELETE FROM payments WHERE order_id = $1", &[&it.order]).await.map(drop)
    })
    .await
}

/// News is written only here, so a saga that rolls back has sent none.
async fn commit(db: State<Db>, call: Call, Json(news): Json<Option<News>>) -> Answer<()> {
    let message = news.map(|news| {
        let (topic, order, delay) = match &news {
            News::Dispatch(order) => ("order.dispatch", order, DISPATCH_DELAY),
            News::Cancelled(order) => ("order.cancelled", order, Duration::ZERO),
            News::PickedUp(order) => ("order.picked-up", order, Duration::ZERO),
        };
        Message::new("work", &news).topic(topic).key(order).delay(delay)
    });
    Answer(db.commit(&call, message).await)
}
