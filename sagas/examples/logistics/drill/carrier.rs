//! The carrier as the drill sees it: an API to call, and two databases to audit.

use std::cell::RefCell;
use std::collections::BTreeMap;

use sagafold::Failure;
use sagafold_sagas::http::Http;
use sagafold_sagas::http::reqwest::{Client, StatusCode};
use serde::Serialize;
use serde_json::Value;

use super::until;
use crate::services::database::Db;
use crate::services::{faults, orders, work};
use crate::{Fallible, Role, Setup};

pub struct Carrier {
    client: Client,
    url: String,
    pub orders: Db,
    pub work: Db,
    /// For each saga, how many requests committed and how many rolled back.
    tally: RefCell<BTreeMap<&'static str, [u32; 2]>>,
}

/// A saga's output, or the reason that it was rolled back.
pub type Reply = Result<Value, String>;

const ORDER_BOOKS: &str = "SELECT line FROM (
    SELECT 'order ' || id || ' ' || status AS line FROM orders
    UNION ALL SELECT 'waybill ' || transport || ' legs ' || legs_done FROM waybills
    UNION ALL SELECT 'wallet ' || member || ' free ' || free || ' held ' || held FROM wallets
    UNION ALL SELECT 'payment ' || order_id || ' ' || cents FROM payments
    ) AS books WHERE line LIKE '%' || $1 || '%'";

const WORK_BOOKS: &str = "SELECT line FROM (
    SELECT 'pickup ' || order_id || ' ' || status AS line FROM pickups
    UNION ALL SELECT 'notice ' || order_id FROM notices
    UNION ALL SELECT 'transport ' || id || ' ' || status FROM transports
    UNION ALL SELECT 'job ' || id || ' ' || status FROM jobs
    UNION ALL SELECT 'coupon ' || id || ' ' || status FROM coupons
    ) AS books WHERE line LIKE '%' || $1 || '%'";

impl Carrier {
    pub async fn connect(setup: &Setup) -> Fallible<Self> {
        Ok(Self {
            client: Http::with(|client| client.no_proxy())?.into(),
            url: setup.url(Role::Orchestrator),
            orders: orders::database(setup).await?,
            work: work::database(setup).await?,
            tally: RefCell::default(),
        })
    }

    /// Sends a request, and repeats it with the same id until it is answered.
    pub async fn ask(
        &self,
        saga: &'static str,
        id: &str,
        input: impl Serialize,
    ) -> Fallible<Reply> {
        let (url, mut reply) = (format!("{}/{saga}/{id}", self.url), None);
        until(&url, async || {
            let request = self.client.put(&url).json(&input).timeout(super::PATIENCE);
            let Ok(response) = request.send().await else { return Ok(false) };
            reply = match response.status() {
                StatusCode::OK => response.json().await.ok().map(Ok),
                StatusCode::UNPROCESSABLE_ENTITY => (response.json().await.ok())
                    .map(|it: Failure| Err(it.reason().unwrap_or_else(|| it.to_string()))),
                _ => None,
            };
            Ok(reply.is_some())
        })
        .await?;
        let reply = reply.ok_or("no reply")?;
        self.tally.borrow_mut().entry(saga).or_default()[usize::from(reply.is_err())] += 1;
        Ok(reply)
    }

    /// Runs a saga once for each step, making it fail just after that step's update, and checks
    /// that both databases are as they were. `who` is in the name of every row concerned.
    pub async fn fail_after_each(
        &self,
        who: &str,
        saga: &'static str,
        steps: &[&str],
        input: impl Serialize,
    ) -> Fallible {
        let before = self.books(who).await?;
        for step in steps {
            let reply = self.ask(saga, &format!("{who}{saga}!{step}"), &input).await?;
            let after = self.books(who).await?;
            if reply != Err(faults::REASON.to_owned()) || after != before {
                super::print_difference(&before, &after);
                return Err(format!("a failure after {step} was not undone: {reply:?}").into());
            }
        }
        Ok(())
    }

    /// Every row of both databases that mentions `who`, as sorted lines.
    pub async fn books(&self, who: &str) -> Fallible<Vec<String>> {
        let mut lines = self.orders.query(ORDER_BOOKS, &[who]).await?;
        lines.extend(self.work.query(WORK_BOOKS, &[who]).await?);
        lines.sort();
        Ok(lines)
    }

    /// Whether no saga is open, no message unsent and no row claimed.
    pub async fn is_idle(&self) -> Fallible<bool> {
        let open =
            async { self.client.get(format!("{}/open", self.url)).send().await?.json().await };
        if !open.await.is_ok_and(|open: Vec<String>| open.is_empty()) {
            return Ok(false);
        }
        let mut left = self.orders.query("SELECT id FROM sagafold_outbox", &[]).await?;
        for db in [&self.orders, &self.work].into_iter().filter(|db| matches!(db, Db::Postgres(_)))
        {
            left.extend(db.query("SELECT saga_id FROM sagafold_claims", &[]).await?);
        }
        Ok(left.is_empty())
    }

    pub fn report(&self) {
        println!("\n{:<14}{:>10}{:>13}", "requests", "committed", "rolled back");
        for (saga, [committed, rolled_back]) in self.tally.borrow().iter() {
            println!("{saga:<14}{committed:>10}{rolled_back:>13}");
        }
        println!();
    }
}
