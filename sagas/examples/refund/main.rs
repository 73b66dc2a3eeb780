//! Partial refunds of payments, through a provider that answers later. They overlap, never add up
//! to more than was paid, and are listed for reconciliation if they stay open too long.
//!
//! ```text
//! cargo run --example refund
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
use sagafold::{Engine, Outcome, Start};

use adapters::{Answer, Scene, Services};
use ports::{App, Refund, Ticket, Verdict};
use saga::{RefundSaga, VERDICT};

const SAMPLE: &str = include_str!("../../../fixtures/refunds.jsonl");

#[tokio::main]
async fn main() -> ExitCode {
    exit(run(Options::parse()).await)
}

async fn run(Options { source, site }: Options) -> Fallible {
    let (saga, seed) = (saga::refund()?, site.faults.seed);
    let requests = source.read(&saga, SAMPLE, seed, |n, dice| invent(seed, n, dice))?;
    let store = site.open_store().await?;
    check_ids(&*store, &saga, &requests).await?;
    let services = Services::open(&site, &requests).await?;
    let engine = Engine::builder::<App>(services.app()).saga(&saga).open_store(store).await?;

    // A callback that comes late or twice only repeats what the saga knows, so any delivery will do.
    let tell = async |id: &str, ticket: Ticket, verdict| {
        Ok(engine.signal(id, VERDICT, &ticket.to_string(), verdict).await.map(drop)?)
    };
    let work = async {
        run_all(&engine, &saga, &requests, |request| Start::id(&request.id)).await?;
        settle(&engine, &saga).await
    };
    let runs = with_callbacks(async || services.bank.call_back(&tell).await, work).await?;

    report(&engine, &runs).await?;
    engine.shutdown(GRACE).await?;
    reconcile(&saga, &runs, &services).await
}

/// The ledger's totals are what the provider has paid out or has yet to decide.
async fn reconcile(saga: &RefundSaga, runs: &[State], services: &Services) -> Fallible {
    let mut books = Books::default();
    for run in runs {
        let Refund { payment, cents } = saga.input(run)?;
        match (saga.outcome(run)?, saga.output::<Ticket>(run, "submit", None)?) {
            (Some(Outcome::Completed(Verdict::Paid)), _) => {
                books.expect(format!("{payment}: refunded total"), cents);
                books.expect(format!("{payment}: paid out"), cents);
            }
            (None, Some(ticket)) => {
                let id = run.id();
                println!("Open too long: {id}, {cents} cents of {payment:?}, ticket {ticket}");
                books.expect(format!("{payment}: refunded total"), cents);
                books.expect(format!("{payment}: undecided"), cents);
                books.expect(format!("{payment}: open refunds"), 1);
            }
            _ => books.expect_ended([run]),
        }
    }
    books.read(&services.ledger).await?;
    books.read(&services.bank.0).await?;
    books.reconcile()
}

/// Five refunds compete for each payment, and often ask for more than it holds.
fn invent(seed: u64, number: u32, dice: &mut Rng) -> (Refund, Scene) {
    let payment = format!("payment-{seed}-{}", number / 5);
    let oddities = [Answer::CallbackLost, Answer::Declines, Answer::Bounces, Answer::Silent];
    let provider = oddities.get(dice.usize(..20)).copied().unwrap_or_default();
    (Refund { payment, cents: dice.u32(100..5000) }, Scene { paid: Some(10_000), provider })
}
