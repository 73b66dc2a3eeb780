//! `cancel_activity` under SIGKILL.
//!
//! The services deduplicate, so their books would balance even if the engine reran everything. What
//! shows that it does not is their journal of calls, held against the log as each kill left it.

use std::collections::HashMap;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use fastrand::Rng;
use sagafold::history::{decode, saga_id};
use sagafold::model::Event;
use serde_json::json;
use tokio::time::sleep;

use crate::process::{CANCEL_ACTIVITY, Site, assert_says, in_time};

const KILLS: usize = 50;
const REQUESTS: usize = 20;
const SERVICES: [&str; 2] = ["activities", "payments"];

/// Every function of the saga. A kill must land inside each.
const PLACES: [(&str, &str); 8] = [
    ("cancel", "action"),
    ("create-refunds", "action"),
    ("create-refunds", "lookup"),
    ("refund", "action"),
    ("notify", "action"),
    ("refund", "compensate"),
    ("create-refunds", "compensate"),
    ("cancel", "compensate"),
];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Call {
    saga: String,
    step: String,
    item: Option<u32>,
    op: String,
}

/// What the log and the journals say of one call.
#[derive(Clone, Debug, Default)]
struct Tally {
    starts: usize,
    in_flight: bool,
    completed: bool,
    /// The attempt number and key of each arrival.
    arrivals: Vec<(usize, String)>,
}

type Tallies = HashMap<Call, Tally>;

/// The arrivals at both services, but for any that has not yet made its database.
async fn journal(site: &Site) -> Vec<(String, String, Option<u32>, String, u32, String)> {
    let mut rows = Vec::new();
    for service in SERVICES {
        let Ok(mut db) = site.database(service).await else { continue };
        match sqlx::query_as("SELECT * FROM calls ORDER BY rowid").fetch_all(&mut db).await {
            Err(error) if error.to_string().contains("no such table") => {}
            calls => rows.extend(calls.unwrap()),
        }
    }
    rows
}

async fn tally(site: &Site) -> Tallies {
    let mut tallies = Tallies::new();
    for (saga, step, item, op, attempt, key) in journal(site).await {
        let op = op.replace("commit", "action");
        let tally = tallies.entry(Call { saga, step, item, op }).or_default();
        tally.arrivals.push((attempt as usize, key));
    }
    // The databases are made after the store, so before them there may be no log to read.
    if site.database("payments").await.is_err() {
        return tallies;
    }
    for record in site.log().await {
        let Some(saga) = saga_id(&record.stream) else { continue };
        let event = decode(&record).unwrap();
        let Some((step, item)) = event.target() else { continue };
        let (ops, starts, completes): (&[&str], _, _) = match event {
            Event::StepStarted(_) => (&["action"], true, false),
            Event::LookupStarted(_) => (&["lookup"], true, false),
            Event::CompensationStarted(_) => (&["compensate"], true, false),
            Event::StepFailed(_) => (&["action"], false, false),
            Event::LookupMissed(_) | Event::LookupFailed(_) => (&["lookup"], false, false),
            Event::CompensationFailed(_) => (&["compensate"], false, false),
            Event::StepCompleted(_) => (&["action", "lookup"], false, true),
            Event::Compensated(_) => (&["action", "lookup", "compensate"], false, true),
            _ => continue,
        };
        for &op in ops {
            let call = Call { saga: saga.into(), step: step.to_string(), item, op: op.into() };
            let tally = tallies.entry(call).or_default();
            assert!(!(starts && tally.completed), "{record:?} follows the completion");
            tally.starts += usize::from(starts);
            tally.in_flight = starts;
            tally.completed |= completes;
        }
    }
    tallies
}

/// Checks one process's calls, and gives those that it had made and not yet recorded an answer to.
fn check<'a>(before: &Tallies, after: &'a Tallies) -> Vec<&'a Call> {
    let mut caught = Vec::new();
    for (call, now) in after {
        let then = before.get(call).cloned().unwrap_or_default();
        let new = &now.arrivals[then.arrivals.len()..];
        assert!(now.starts >= then.starts, "{call:?}: a stored start was lost");
        assert!(new.is_empty() || !then.completed, "{call:?} was called after its completion");
        assert!(new.len() <= now.starts - then.starts, "{call:?} lacks a stored start: {now:?}");
        assert!(new.iter().all(|(_, key)| *key == now.arrivals[0].1), "{call:?} changed its key");
        let is_latest = |(attempt, _): &(usize, _)| call.op == "lookup" || *attempt == now.starts;
        if now.in_flight && new.last().is_some_and(is_latest) {
            caught.push(call);
        }
    }
    caught
}

/// Most moments are counted in calls, so that they spread over the work however slow the machine
/// is, and come early if a call arrives at a `wanted` place. The rest fall in start-up and recovery.
async fn random_moment(site: &Site, before: &Tallies, wanted: &[(&str, &str)], dice: &mut Rng) {
    const COUNT: &str =
        "SELECT step, replace(op, 'commit', 'action'), count(*) FROM calls GROUP BY 1, 2";
    if dice.u8(..5) == 0 {
        return sleep(Duration::from_millis(dice.u64(..60))).await;
    }
    let calls_to_go = dice.usize(1..40);
    let weight = |step: &str, op: &str| if wanted.contains(&(step, op)) { calls_to_go } else { 1 };
    let earlier = before.iter().map(|(it, tally)| weight(&it.step, &it.op) * tally.arrivals.len());
    let moment = earlier.sum::<usize>() + calls_to_go;
    let mut databases = HashMap::new();
    loop {
        sleep(Duration::from_millis(3)).await;
        for service in SERVICES {
            if !databases.contains_key(service) {
                databases.extend(site.database(service).await.map(|db| (service, db)));
            }
        }
        let mut now = 0;
        for db in databases.values_mut() {
            let counts = sqlx::query_as::<_, (String, String, u32)>(COUNT).fetch_all(db).await;
            // The table may not be there yet.
            for (step, op, calls) in counts.unwrap_or_default() {
                now += weight(&step, &op) * calls as usize;
            }
        }
        if now >= moment {
            return;
        }
    }
}

/// Half of them roll back.
fn requests() -> String {
    let paid = [1, 2, 3].map(|n| json!({"member": format!("member-{n}"), "cents": 100 * n}));
    let troubles = [Some("no_funds"), Some("lost_reply"), Some("no_funds"), None];
    let request = |n: usize| {
        let input = json!({"activity": format!("activity-{n}"), "reason": "Rain"});
        let scene = json!({"paid": paid, "trouble": troubles[n % troubles.len()]});
        format!("{}\n", json!({"id": n.to_string(), "input": input, "scene": scene}))
    };
    (0..REQUESTS).map(request).collect()
}

#[tokio::test]
async fn killed_at_any_moment_it_finishes_the_same_work() {
    let (mut kills, mut wanted) = (0, PLACES.to_vec());
    for seed in 1..=20 {
        let (site, mut dice, mut before) = (Site::new(), Rng::with_seed(seed), Tallies::new());
        site.write("requests.jsonl", requests());
        let args = format!("--requests requests.jsonl --fault-rate 0.3 --seed {seed}");
        let output = loop {
            let mut child = site.command(CANCEL_ACTIVITY, &args).spawn().unwrap();
            let moment = random_moment(&site, &before, &wanted, &mut dice);
            tokio::select! {
                () = moment, if kills < KILLS || !wanted.is_empty() => child.start_kill().unwrap(),
                _ = in_time(child.wait()) => {}
            }
            let output = child.wait_with_output().await.unwrap();
            let after = tally(&site).await;
            let caught = check(&before, &after);
            if output.status.signal() != Some(9) {
                break output;
            }
            kills += 1;
            wanted.retain(|&(step, op)| !caught.iter().any(|it| it.step == step && it.op == op));
            before = after;
        };
        println!("seed {seed}: {kills} kills so far, and none yet in {wanted:?}");
        assert!(output.status.success(), "{output:?}");
        let report = String::from_utf8(output.stdout).unwrap();
        assert_says(&report, &["20 sagas, 10 completed, 10 compensated", "The books balance"]);
        let refunded = site.number("payments", "SELECT sum(cents) FROM transfers").await;
        assert_eq!(refunded, 10 * 600);
        if kills >= KILLS && wanted.is_empty() {
            return;
        }
    }
    panic!("of {kills} kills, none landed in {wanted:?}");
}
