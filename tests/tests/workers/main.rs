//! Three worker processes on a shared store, under kills, freezes, lost connections and a restart
//! of the database.

#![cfg(unix)]

mod bank;
mod fleet;
mod servers;
mod views;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bank::{ACCOUNTS, Bank, CLOSED_ACCOUNT};
use fleet::Fleet;
use sagafold::history::{Plans, load_saga};
use sagafold::model::Event;
use sagafold::store::{Cursor, Record, Store};
use sagafold::{FailureKind, Outcome, Status};
use sagafold_projections::audit::Audit;
use sagafold_projections::replay::{Replay, Seen};
use servers::Server;
use tokio::time::{interval, timeout};

const WORKERS: usize = 3;
const ROUNDS: usize = 6;
/// A round lasts twice the workers' lease, so that a frozen one is replaced before it wakes.
const TICKS_PER_ROUND: usize = 40;
const TICK: Duration = Duration::from_millis(50);

type Transfers = BTreeMap<String, (u64, u64, i64)>;

#[tokio::test(flavor = "multi_thread")]
async fn workers_survive_on_the_fake_eventstore() {
    survive(Server::Fake(fake_eventstore::Fake::cluster(3).await)).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn workers_survive_on_postgres() {
    survive(Server::postgres().await).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs EventStoreDB"]
async fn workers_survive_on_a_real_eventstore() {
    survive(Server::eventstore().await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn views_agree_on_the_fake_eventstore() {
    let server = Server::Fake(fake_eventstore::Fake::cluster(3).await);
    views::agree_across_workers(server.location()).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn views_agree_on_postgres() {
    let server = Server::postgres().await;
    views::agree_across_workers(server.location()).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs EventStoreDB"]
async fn views_agree_on_a_real_eventstore() {
    views::agree_across_workers(Server::eventstore().await.location()).await;
}

async fn survive(server: Server) {
    let bank = Bank::default();
    let mut fleet = Fleet::start(WORKERS, &server.url(), &bank.serve().await);
    let transfers = harass(&mut fleet, &server).await;

    let store = server.location().open_read_only().await.unwrap();
    let all_ended = async {
        let mut poll = interval(TICK);
        // As clients do, repeat every request that got no answer.
        while let acknowledged = fleet.acknowledged()
            && (acknowledged.len() < transfers.len() || !open_sagas(&*store).await.is_empty())
        {
            let unanswered = transfers.iter().filter(|(id, _)| !acknowledged.contains(*id));
            for (index, request) in unanswered.enumerate().take(5) {
                fleet.send(index % WORKERS, &serde_json::to_string(&request).unwrap()).await;
            }
            poll.tick().await;
        }
    };
    let ended = timeout(Duration::from_secs(120), all_ended).await;
    assert!(ended.is_ok(), "still open: {:#?}", open_sagas(&*store).await);

    check_books(&*store, &transfers, &bank).await;
    check_log(store).await;
}

/// Sends a transfer every tick. Each round freezes one worker throughout, and kills another.
async fn harass(fleet: &mut Fleet, server: &Server) -> Transfers {
    let (mut random, mut transfers, mut ticks) =
        (fastrand::Rng::with_seed(5), Transfers::new(), interval(TICK));
    for round in 0..ROUNDS {
        let frozen = random.usize(..WORKERS);
        let [freeze_at, kill_at, cut_at] = [5, 40, 40].map(|before| random.usize(..before));
        for tick in 0..TICKS_PER_ROUND {
            let transfer = (random.u64(..ACCOUNTS), random.u64(..10), random.i64(1..1000));
            let request = (format!("{round}-{tick}"), transfer);
            fleet.send(random.usize(..WORKERS), &serde_json::to_string(&request).unwrap()).await;
            transfers.extend([request]);
            ticks.tick().await;
            if tick == freeze_at && round > 0 {
                fleet.signal(frozen, "STOP").await;
            }
            if tick == kill_at && round > 0 {
                fleet.kill_and_replace((frozen + 1) % WORKERS).await;
            }
            if tick == cut_at {
                server.drop_connections();
            }
        }
        fleet.signal(frozen, "CONT").await;
        if round == ROUNDS / 2 {
            server.restart().await;
        }
    }
    transfers
}

/// Each open saga, with what it waits for.
async fn open_sagas(store: &dyn Store) -> Vec<String> {
    let (plans, mut open) = (Plans::default(), Vec::new());
    for stream in store.open_streams().await.unwrap().streams.iter().take(10) {
        let state = load_saga(store, &plans, &stream.name["saga-".len()..]).await.unwrap().unwrap();
        open.push(format!("{} on {:?}: {:?}", state.id(), state.worker(), state.waits()));
    }
    open
}

async fn check_books(store: &dyn Store, transfers: &Transfers, bank: &Bank) {
    let (plans, mut balances, mut completed) =
        (Plans::default(), vec![0; ACCOUNTS as usize], Vec::new());
    for (id, &(from, to, cents)) in transfers {
        let state = load_saga(store, &plans, id).await.unwrap().expect("it was acknowledged");
        let expected = if to == CLOSED_ACCOUNT { Status::Compensated } else { Status::Completed };
        assert_eq!(state.status(), expected, "{id}: {:?}", state.cause());
        if let Some(Outcome::Completed(_)) = state.outcome() {
            balances[from as usize] -= cents;
            balances[to as usize] += cents;
            completed.push(id.clone());
        }
    }
    assert_eq!(bank.balances(), balances);
    assert_eq!(bank.notified(), completed);
}

/// The log is sound, and shows that the faults struck.
async fn check_log(store: Arc<dyn Store>) {
    let audit = Audit::open(Arc::clone(&store)).await.unwrap();
    let findings = audit.verify(None).await.unwrap().findings;
    assert!(findings.is_empty(), "{findings:#?}");

    let (mut takeovers, mut interruptions) = (0, 0);
    let count = |_: &Record, seen: Seen<'_>| match seen {
        Seen::Saga { event: Event::SagaAdopted(_), .. } => takeovers += 1,
        Seen::Saga { event: Event::StepFailed(it), .. } if it.kind == FailureKind::Interrupted => {
            interruptions += 1;
        }
        _ => {}
    };
    Replay::new(store, Cursor::START).run(count).await.unwrap();
    println!("{takeovers} takeovers, {interruptions} calls interrupted");
    assert!(takeovers > 0 && interruptions > 0);
}
