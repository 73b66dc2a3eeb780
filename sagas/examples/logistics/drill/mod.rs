//! Drives the carrier from outside, and checks its books.

mod carrier;
mod fleet;
mod stories;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;

use crate::{Fallible, Options, Role, Setup};
use carrier::Carrier;
use fleet::Fleet;

/// How long anything may take before the drill gives up on it.
const PATIENCE: Duration = Duration::from_secs(60);

pub async fn run(options: Options) -> Fallible {
    let (began, scratch) = (Instant::now(), tempfile::tempdir()?);
    let setup = Setup {
        run: std::iter::repeat_with(fastrand::lowercase).take(8).collect(),
        data: options.data.unwrap_or_else(|| scratch.path().to_owned()),
        orders_db: options.orders_db,
        work_db: options.work_db,
        rabbitmq: options.rabbitmq,
        ports: fleet::free_ports()?,
    };
    let mut fleet = Fleet::start(&setup).await?;
    let carrier = Carrier::connect(&setup).await?;
    println!("The orchestrator is at {}. Sending requests...", setup.url(Role::Orchestrator));

    let (run, people) = (&setup.run, 0..options.customers);
    let day = async {
        let customers = people.clone().map(|n| stories::customer(&carrier, run, n));
        let lorries = people.clone().map(|n| stories::lorry(&carrier, run, n));
        let (customers, lorries) =
            tokio::try_join!(try_join_all(customers), try_join_all(lorries))?;
        until("every saga and message to finish", async || carrier.is_idle().await).await?;
        Fallible::Ok([customers, lorries].concat().concat())
    };
    let mut expected = fleet.harass(options.kill_every, options.seed, day).await?;
    expected.sort();

    // A message that has left the outbox may still be with the broker.
    let balanced = until("the books", async || Ok(carrier.books(run).await? == expected)).await;
    carrier.report();
    for (role, kills) in fleet.stop().await? {
        println!("{role:?} was killed {kills} times.");
    }
    if balanced.is_err() {
        print_difference(&expected, &carrier.books(run).await?);
        return Err("the books are wrong".into());
    }
    println!(
        "The books hold: {} rows are as expected, after {:.1?}.",
        expected.len(),
        began.elapsed()
    );
    Ok(())
}

fn print_difference(expected: &[String], found: &[String]) {
    let mut surplus = BTreeMap::<_, i32>::new();
    for (lines, sign) in [(found, 1), (expected, -1)] {
        lines.iter().for_each(|line| *surplus.entry(line).or_default() += sign);
    }
    for (line, count) in surplus.into_iter().filter(|(_, count)| *count != 0) {
        eprintln!("{} {line}", if count > 0 { "unexpected:" } else { "missing:   " });
    }
}

async fn until(what: &str, mut condition: impl AsyncFnMut() -> Fallible<bool>) -> Fallible {
    let began = Instant::now();
    while !condition().await? {
        if began.elapsed() > PATIENCE {
            return Err(format!("gave up waiting for {what}").into());
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}
