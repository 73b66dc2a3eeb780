//! The participant: a bank that keeps a participant's rules, slowly enough to be caught mid-call.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::State;
use axum::{Json, Router, routing::post};
use sagafold::{Op, StepError, StepResult};
use sagafold_sagas::{Answer, Call};
use tokio::net::TcpListener;

pub const ACCOUNTS: u64 = 40;

/// Credits to this account are rejected.
pub const CLOSED_ACCOUNT: u64 = 7;

#[derive(Clone, Default)]
pub struct Bank(Arc<Mutex<HashMap<String, Option<Entry>>>>);

/// What one action did. Its key maps to `None` once it is undone or barred.
#[derive(Clone)]
struct Entry {
    account: u64,
    cents: i64,
    saga: String,
}

impl Bank {
    /// Serves on loopback until the runtime ends, and gives the URL.
    pub async fn serve(&self) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let router = Router::new().route("/", post(answer)).with_state(self.clone());
        tokio::spawn(async { axum::serve(listener, router).await });
        url
    }

    fn book(&self, call: &Call, account: u64, cents: i64) -> StepResult<()> {
        let mut entries = self.0.lock().unwrap();
        let key = call.action_key().to_owned();
        if call.op() == Op::Compensate {
            entries.insert(key, None);
            return Ok(());
        }
        if account == CLOSED_ACCOUNT && cents > 0 {
            return Err(StepError::reject("the account is closed"));
        }
        let saga = call.saga_id().unwrap_or_default().to_owned();
        let entry = entries.entry(key).or_insert(Some(Entry { account, cents, saga }));
        entry.as_ref().map(drop).ok_or(StepError::reject("already compensated"))
    }

    pub fn balances(&self) -> Vec<i64> {
        let mut balances = vec![0; ACCOUNTS as usize];
        for entry in self.0.lock().unwrap().values().flatten() {
            balances[entry.account as usize] += entry.cents;
        }
        balances
    }

    /// The sagas whose payers were notified, once for each notice, in order.
    pub fn notified(&self) -> Vec<String> {
        let entries = self.0.lock().unwrap();
        let notices = entries.values().flatten().filter(|entry| entry.cents == 0);
        let mut sagas: Vec<_> = notices.map(|entry| entry.saga.clone()).collect();
        sagas.sort();
        sagas
    }
}

async fn answer(State(bank): State<Bank>, call: Call, entry: Json<(u64, i64)>) -> Answer<()> {
    // Its own task, since a real service finishes its work whether or not the caller is alive.
    let work = tokio::spawn(async move {
        let Json((account, cents)) = entry;
        let latency = || tokio::time::sleep(Duration::from_millis(fastrand::u64(..40)));
        latency().await;
        let booked = bank.book(&call, account, cents);
        latency().await;
        booked
    });
    Answer(work.await.unwrap())
}
