//! What people ask of the carrier. Each story checks its replies, and gives the rows that it should
//! leave behind.

use std::time::Instant;

use serde_json::json;

use super::carrier::{Carrier, Reply};
use super::until;
use crate::Fallible;
use crate::api::{NewOrder, Payment};
use crate::services::orders::{DISPATCH_DELAY, FREIGHT};
use Habit::*;

const COUPON: i64 = 200;

#[derive(Clone, Copy, PartialEq)]
enum Habit {
    /// Before there is a pickup task.
    CancelsAtOnce,
    CancelsLater,
    Pays,
    CannotPay,
    /// Just as the courier arrives.
    CancelsAtTheDoor,
}

const HABITS: [Habit; 5] = [CancelsAtOnce, CancelsLater, Pays, CannotPay, CancelsAtTheDoor];

fn check(what: &str, holds: bool, replies: &[&Reply]) -> Fallible {
    if holds { Ok(()) } else { Err(format!("expected {what}, but got {replies:?}").into()) }
}

/// Places an order, then cancels it, pays for it or has it picked up.
pub async fn customer(carrier: &Carrier, run: &str, n: u32) -> Fallible<Vec<String>> {
    let who = &format!("{run}-member{n}-");
    let id = |request: &str| format!("{who}{request}");
    let (habit, coupon) = (HABITS[n as usize % HABITS.len()], id("coupon"));
    let mut funds = if habit == CannotPay { FREIGHT / 2 } else { 10 * FREIGHT };
    let wallet = "INSERT INTO wallets (member, free) VALUES ($1, CAST($2 AS bigint))";
    carrier.orders.query(wallet, &[who, &funds.to_string()]).await?;
    let gift = "INSERT INTO coupons (id, cents) VALUES ($1, CAST($2 AS bigint))";
    carrier.work.query(gift, &[&coupon, &COUPON.to_string()]).await?;

    let began = Instant::now();
    let order = &place(carrier, who).await?;
    let payment = Payment { order: order.clone(), coupon: coupon.clone() };
    let cancel = async || carrier.ask("cancel-order", &id("cancel"), order).await;
    let pick_up = async || carrier.ask("pick-up", &id("pick-up"), order).await;

    if habit != CancelsAtOnce {
        let task = format!("pickup {order} new");
        until(&task, async || Ok(carrier.books(who).await?.contains(&task))).await?;
        check("the dispatch to be delayed", began.elapsed() >= DISPATCH_DELAY, &[])?;
        carrier
            .fail_after_each(who, "cancel-order", &["cancel-order", "cancel-task"], order)
            .await?;
        carrier.fail_after_each(who, "pick-up", &["collect-order", "finish-task"], order).await?;
    }

    let mut rows = Vec::new();
    let mut coupon_is = "free";
    let (cancelled, picked_up) = match habit {
        CancelsAtOnce | CancelsLater => (cancel().await?, pick_up().await?),
        Pays | CannotPay => {
            if let Some(cents) = pay(carrier, who, &payment, funds).await? {
                (funds, coupon_is) = (funds - cents, "spent");
                rows.push(format!("payment {order} {cents}"));
            }
            let picked_up = pick_up().await?;
            (cancel().await?, picked_up)
        }
        CancelsAtTheDoor => tokio::try_join!(cancel(), pick_up())?,
    };
    let first_won =
        habit == CancelsAtTheDoor || picked_up.is_ok() == matches!(habit, Pays | CannotPay);
    let one_won = cancelled.is_ok() != picked_up.is_ok();
    check(
        "the first of cancel and pickup to win",
        first_won && one_won,
        &[&cancelled, &picked_up],
    )?;

    rows.extend(match cancelled {
        Ok(_) => vec![format!("order {order} cancelled"), format!("pickup {order} cancelled")],
        Err(_) => vec![
            format!("order {order} picked-up"),
            format!("pickup {order} done"),
            format!("notice {order}"),
        ],
    });
    rows.push(format!("wallet {who} free {funds} held 0"));
    rows.push(format!("coupon {coupon} {coupon_is}"));
    Ok(rows)
}

/// Places an order, and tries each way of placing it twice.
async fn place(carrier: &Carrier, who: &str) -> Fallible<String> {
    let new = |reference: &str, destination: &str| NewOrder {
        member: who.to_owned(),
        reference: reference.to_owned(),
        origin: "Leeds".to_owned(),
        destination: destination.to_owned(),
    };
    carrier.fail_after_each(who, "place-order", &["create-order"], new("1", "York")).await?;

    let ask = async |id, new| carrier.ask("place-order", &format!("{who}{id}"), new).await;
    let first = ask("place", new("1", "York")).await?;
    for (guard, id, new) in [
        ("the window to give the same order", "double-click", new("2", "York")),
        ("the request id to give the same order", "place", new("1", "York")),
        ("the unique key to give the same order", "retyped", new("1", "York, UK")),
    ] {
        let again = ask(id, new).await?;
        check(guard, again == first, &[&first, &again])?;
    }
    Ok(serde_json::from_value(first?)?)
}

/// Pays twice at once, and gives the cents taken, unless the wallet is short.
async fn pay(carrier: &Carrier, who: &str, payment: &Payment, funds: i64) -> Fallible<Option<i64>> {
    let ask = async |id| carrier.ask("pay-freight", &format!("{who}{id}"), payment).await;
    let due = FREIGHT - COUPON;
    if funds < due {
        let reply = ask("pay").await?;
        check("a refusal", reply == Err("insufficient funds".to_owned()), &[&reply])?;
        return Ok(None);
    }
    carrier.fail_after_each(who, "pay-freight", &["coupon", "wallet"], payment).await?;
    let (a, b) = tokio::try_join!(ask("pay"), ask("pay-again"))?;
    let paid = [&a, &b].into_iter().flatten().collect::<Vec<_>>();
    check("one payment", paid == [&json!(due)], &[&a, &b])?;
    Ok(Some(due))
}

/// A lorry with three waybills arrives, and both its drivers hand in at once.
pub async fn lorry(carrier: &Carrier, run: &str, n: u32) -> Fallible<Vec<String>> {
    let who = &format!("{run}-lorry{n}-");
    let jobs = [format!("{who}a"), format!("{who}b")];
    let load = "INSERT INTO waybills (transport, number) VALUES ($1, 1), ($1, 2), ($1, 3)";
    carrier.orders.query(load, &[who]).await?;
    carrier.work.query("INSERT INTO transports (id) VALUES ($1)", &[who]).await?;
    let crew = "INSERT INTO jobs (id, transport) VALUES ($2, $1), ($3, $1)";
    carrier.work.query(crew, &[who, &jobs[0], &jobs[1]]).await?;

    let steps = ["arrive-waybills", "complete-transport"];
    carrier.fail_after_each(who, "hand-in", &steps, &jobs[0]).await?;

    let hand_in = async |job: &str, id| carrier.ask("hand-in", &format!("{job}{id}"), job).await;
    let (a, b) = tokio::try_join!(hand_in(&jobs[0], ""), hand_in(&jobs[1], ""))?;
    check("both to commit, and one to be a no-op", a.is_ok() && b.is_ok() && a != b, &[&a, &b])?;
    let [first, second] =
        if a == Ok(json!(true)) { [&jobs[0], &jobs[1]] } else { [&jobs[1], &jobs[0]] };
    let again = hand_in(first, "-again").await?;
    check("a refusal", again == Err("the job is not in transit".to_owned()), &[&again])?;

    let mut rows = vec![format!("waybill {who} legs 1"); 3];
    rows.push(format!("transport {who} completed"));
    rows.extend([format!("job {first} completed"), format!("job {second} in-transit")]);
    Ok(rows)
}
