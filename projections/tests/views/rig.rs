//! A payment saga, and a ledger view whose two tables must always agree.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sagafold::store::{MemoryStore, Store};
use sagafold::{Engine, Plan, Saga, Start, StepError};
use sagafold_projections::{Fact, Handled, Projection, Rows, Table, View, ViewError, Views};
use tokio::task::JoinSet;

pub const HELD: Table<u64, u64> = Table::new("held");
pub const TOTAL: Table<(), u64> = Table::new("total");

/// Payment `n` holds `n` cents. Every tenth is then declined, and frees them.
pub fn pay() -> Saga<(), u64, u64> {
    let mut s = Plan::<(), u64>::new("pay");
    let cents = s.input();
    let held = s.step("hold", cents, async |_, cents| Ok(cents)).compensate(async |_, _, _| Ok(()));
    let charge = async |_, n| if n % 10 == 9 { Err(StepError::reject("no")) } else { Ok(n) };
    let charged = s.step("charge", held, charge).pivot();
    s.finish(charged).unwrap()
}

pub async fn in_memory() -> Engine {
    engine_on(Arc::new(MemoryStore::new())).await
}

pub async fn engine_on(store: Arc<dyn Store>) -> Engine {
    Engine::builder(()).saga(&pay()).open_store(store).await.unwrap()
}

pub async fn on_disk(dir: &Path) -> Engine {
    Engine::builder(()).saga(&pay()).open(dir).await.unwrap()
}

pub async fn stop(engine: Engine) {
    engine.shutdown(Duration::from_secs(10)).await.unwrap();
}

/// Starts these payments in order, and waits for their ends.
pub async fn run(engine: &Engine, payments: Range<u64>) {
    let (saga, mut runs) = (pay(), JoinSet::new());
    for n in payments {
        let start = Start::id(format!("p{n}")).by(&format!("user{}", n % 3)).key("order", n);
        let run = engine.start(&saga, start, n).await.unwrap();
        runs.spawn(async move { run.outcome().await.unwrap() });
    }
    runs.join_all().await;
}

/// The ledger, which does `then` after each event.
pub fn ledger_with(
    version: u32,
    then: impl Fn(Fact<'_>, &mut Rows<'_>) -> Handled + Send + Sync + 'static,
) -> Projection {
    let saga = pay();
    Projection::new("ledger", version, move |fact, rows| {
        if let Some(cents) = fact.completed::<u64>(&saga, "hold")? {
            *rows.entry(HELD, &saga.input(fact.state)?)? += cents;
            *rows.entry(TOTAL, &())? += cents;
        }
        if let Some(cents) = fact.compensated::<u64>(&saga, "hold")? {
            rows.remove(HELD, &cents);
            *rows.entry(TOTAL, &())? -= cents;
        }
        then(fact, rows)
    })
}

pub fn ledger() -> Projection {
    ledger_with(1, |_, _| Ok(()))
}

/// Whether this is the completion of that payment's hold.
pub fn holds(fact: Fact<'_>, payment: u64) -> bool {
    fact.state.id().strip_prefix('p') == Some(&payment.to_string()) && fact.record.version == 2
}

pub async fn open(engine: &Engine, dir: &Path, projection: Projection) -> (Views, View) {
    let name = projection.name().clone();
    let views =
        Views::builder().view(projection).directory(dir).open(engine.store()).await.unwrap();
    let view = views.get(&name).unwrap().clone();
    (views, view)
}

/// The ledger as it is, after checking that its tables agree.
pub async fn held_now(view: &View) -> Result<BTreeMap<u64, u64>, ViewError> {
    view.read_even_if_paused(|rows| {
        let held: BTreeMap<_, _> = rows.range(HELD, ..).collect::<Result<_, _>>()?;
        assert_eq!(rows.get(TOTAL, &())?.unwrap_or(0), held.values().sum::<u64>());
        Ok(held)
    })
    .await
}

pub async fn held(view: &View) -> BTreeMap<u64, u64> {
    view.caught_up().await.unwrap();
    held_now(view).await.unwrap()
}

/// The ledger that these payments must leave.
pub fn expected(payments: impl IntoIterator<Item = u64>) -> BTreeMap<u64, u64> {
    payments.into_iter().filter(|n| n % 10 != 9).map(|n| (n, n)).collect()
}

/// The names of the directories of the ledger's generations.
pub fn generations(dir: &Path) -> Vec<String> {
    let entries = dir.join("ledger").read_dir().unwrap().map(Result::unwrap);
    let directories = entries.filter(|entry| entry.path().is_dir());
    directories.map(|entry| entry.file_name().into_string().unwrap()).collect()
}

pub async fn until(condition: impl AsyncFn() -> bool) {
    let poll = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), poll).await.expect("it comes to pass");
}
