//! An organiser cancels an activity that people have paid for, and the books come out right
//! whatever goes wrong.
//!
//! ```text
//! cargo run --example cancel_activity
//! cargo run --example cancel_activity -- --generate 10000 --fault-rate 0.1
//! ```
//!
//! Read `saga.rs` first, then `ports.rs`. Kill the program at any moment and run it again: it
//! finishes the same work.

mod adapters;
mod books;
mod ports;
mod saga;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use example_support::{Fallible, GRACE, Options, check_ids, exit, report, run_all, settle};
use fastrand::Rng;
use sagafold::{Engine, Start};

use adapters::{Payment, Scene, Services, Trouble};
use ports::{App, Cancel};

const SAMPLE: &str = include_str!("../../../fixtures/cancellations.jsonl");

#[tokio::main]
async fn main() -> ExitCode {
    exit(run(Options::parse()).await)
}

async fn run(Options { source, site }: Options) -> Fallible {
    let (saga, seed) = (saga::cancel_activity()?, site.faults.seed);
    let requests = source.read(&saga, SAMPLE, seed, |n, dice| invent(seed, n, dice))?;
    let mut store = site.open_store().await?;
    check_ids(&*store, &saga, &requests).await?;
    let scenes = requests.iter().filter_map(|it| Some((&it.input.activity, it.scene.as_ref()?)));
    let services = Services::open(&site, &scenes.collect::<Vec<_>>()).await?;

    // There is no recovery code. Opening an engine resumes its open sagas, and starting an id
    // again attaches to its first run.
    let (engine, runs) = loop {
        let app = services.app().await?;
        let engine = Engine::builder::<App>(app).saga(&saga).open_store(store).await?;
        let work = async {
            run_all(&engine, &saga, &requests, |request| Start::id(&request.id)).await?;
            settle(&engine, &saga).await
        };
        tokio::select! {
            runs = work => break (engine, runs?),
            () = services.crash.notified() => {}
        }
        eprintln!("Stopping the engine dead in the middle of a refund, as a kill would");
        engine.shutdown(Duration::ZERO).await?;
        store = site.open_store().await?;
    };

    report(&engine, &runs).await?;
    engine.shutdown(GRACE).await?;
    books::reconcile(&saga, &runs, &services).await
}

fn invent(seed: u64, number: u32, dice: &mut Rng) -> (Cancel, Scene) {
    let activity = format!("activity-{seed}-{number}");
    let payments = 0..dice.u32(..=5);
    let pay = |n| Payment { member: format!("member-{n}"), cents: dice.u32(500..5000) };
    let paid = payments.map(pay).collect();
    let troubles = [Trouble::LostReply, Trouble::LateFunds, Trouble::NoFunds];
    let trouble = troubles.get(dice.usize(..20)).copied();
    (Cancel { activity, reason: "Storm warning".into() }, Scene { paid, trouble })
}
