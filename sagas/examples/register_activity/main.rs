//! Members register for an activity and pay for their seats. It is never oversold, a double click
//! registers once, a seat that is not paid for in time is freed, and a late payment is refunded.
//!
//! ```text
//! cargo run --example register_activity
//! ```
//!
//! Read `saga.rs` first.

mod adapters;
mod ports;
mod saga;

use std::process::ExitCode;

use clap::Parser;
use example_support::{
    Books, Fallible, GRACE, Options, check_ids, exit, report, run_all, settle, with_callbacks,
};
use fastrand::Rng;
use sagafold::model::State;
use sagafold::{Engine, Outcome};

use adapters::{Activity, Pays, Scene, Services};
use ports::{App, Register};
use saga::Sagas;

const SAMPLE: &str = include_str!("../../../fixtures/registrations.jsonl");

#[tokio::main]
async fn main() -> ExitCode {
    exit(run(Options::parse()).await)
}

async fn run(Options { source, site }: Options) -> Fallible {
    let (sagas, seed) = (Sagas::new()?, site.faults.seed);
    let Sagas { register, refund_late } = &sagas;
    let requests = source.read(register, SAMPLE, seed, |n, dice| invent(seed, n, dice))?;
    let store = site.open_store().await?;
    check_ids(&*store, register, &requests).await?;
    let services = Services::open(&site, &requests).await?;
    let engine = Engine::builder::<App>(services.app()).saga(register).saga(refund_late);
    let engine = engine.open_store(store).await?;

    let on_paid = async |id: &str, payment, cents| sagas.on_paid(&engine, id, payment, cents).await;
    let work = async {
        run_all(&engine, register, &requests, |it| saga::start(&it.id, &it.input)).await?;
        settle(&engine, register).await
    };
    let mut runs =
        with_callbacks(async || services.provider.call_back(&on_paid).await, work).await?;
    runs.extend(settle(&engine, refund_late).await?);

    report(&engine, &runs).await?;
    engine.shutdown(GRACE).await?;
    reconcile(&sagas, &runs, &services).await
}

/// Each completed registration has one confirmed seat and has paid for it. No other seat is taken,
/// and no other money is kept.
async fn reconcile(sagas: &Sagas, runs: &[State], services: &Services) -> Fallible {
    let mut books = Books::default();
    books.expect_ended(runs);
    for run in runs.iter().filter(|run| run.saga() == sagas.register.name()) {
        if let Some(Outcome::Completed(seat)) = sagas.register.outcome(run)? {
            let Register { activity, member } = sagas.register.input(run)?;
            books.expect(format!("{activity}: seats of {member}"), 1);
            books.expect(format!("{}: money kept", run.id()), seat.cents);
        }
    }
    books.read(&services.seats).await?;
    books.read(&services.provider.0).await?;
    books.reconcile()
}

/// Twenty requests compete for each activity's ten seats, and some are double clicks.
fn invent(seed: u64, number: u32, dice: &mut Rng) -> (Register, Scene) {
    let activity = format!("activity-{seed}-{}", number / 20);
    let member = format!("member-{}", dice.u32(..50));
    let oddities = [Pays::CallbackLost, Pays::CallbackSlow, Pays::Late, Pays::Never];
    let pays = oddities.get(dice.usize(..10)).copied().unwrap_or_default();
    let scene = Scene { activity: Some(Activity { seats: 10, cents: 1500 }), pays };
    (Register { activity, member }, scene)
}
