//! The undo log and the outbox, with an engine at the other end.

use std::time::Duration;

use futures_util::future::join_all;
use sagafold::{Outcome, Plan, Retry, Saga, Signal, Status, Wait};
use sagafold_sagas::Call;
use sagafold_sagas::outbox::{self, Message, Relay};
use sagafold_sagas::undo::{self, Conflict};
use sqlx::{PgPool, Postgres, Sqlite};

use crate::outbox::{WAITING, empty_outbox, send, spawn};
use crate::support::{PATIENCE, Scratch, TestDb, engine, until};

const BALANCE: &str = "SELECT cents FROM account";
const GO_ON: Signal<bool> = Signal::new("go-on");

async fn account() -> Scratch<Postgres> {
    let db = Postgres::empty().await;
    db.run("CREATE TABLE account (id int PRIMARY KEY, cents bigint)").await;
    db.run("INSERT INTO account VALUES (1, 0)").await;
    undo::install(&db, &["account"]).await.unwrap();
    db
}

/// Adds its input to the account, and then commits or rolls back as a signal says.
fn deposit() -> Saga<PgPool, i64, ()> {
    let mut s = Plan::<PgPool, i64>::new("deposit");
    s.step("add", s.input(), async |cx, cents| {
        undo::action(&*cx.app, &Call::from(&cx), async |tx| {
            sqlx::query("UPDATE account SET cents = cents + $1").bind(cents).execute(tx).await?;
            Ok(())
        })
        .await
    })
    .retry(Retry::attempts(100).backoff(Duration::from_millis(100), Duration::from_secs(1)))
    .compensate(async |cx, _, _| undo::compensation(&*cx.app, &Call::from(&cx)).await);
    s.step("free", (), async |cx, ()| undo::commit(&*cx.app, &Call::from(&cx)).await).on_commit();
    let go_on = s.wait("decide", GO_ON, PATIENCE).output();
    s.guard("check", go_on, |go_on| if go_on { Ok(()) } else { Err("told to fail") });
    s.finish(()).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn hundred_sagas_on_one_row_need_no_operator() {
    let (db, saga) = (account().await, deposit());
    let engine = engine(db.clone(), &saga).await;
    let endings = join_all((0..100).map(async |n| {
        let run = engine.start(&saga, n.to_string(), n).await.unwrap();
        engine.signal(run.id(), GO_ON, "1", n % 2 == 0).await.unwrap();
        run.ended().await.unwrap()
    }));
    assert_eq!(endings.await, [Status::Completed, Status::Compensated].repeat(50));
    assert_eq!(db.run(BALANCE).await, (0..100).step_by(2).sum::<i64>());
    assert_eq!(db.run("SELECT count(*) FROM sagafold_claims").await, 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn saga_is_stuck_on_a_dirty_row_until_an_operator_chooses() {
    for (force, balance) in [(true, 0), (false, 37)] {
        let (db, saga) = (account().await, deposit());
        let engine = engine(db.clone(), &saga).await;
        let run = engine.start(&saga, "s", 30).await.unwrap();
        until("the deposit", async || db.run(BALANCE).await == 30).await;
        db.run("UPDATE account SET cents = cents + 7").await;
        engine.signal("s", GO_ON, "1", false).await.unwrap();
        until("stuck", async || engine.state("s").await.unwrap().status() == Status::Stuck).await;

        let waits = engine.waits("s").await.unwrap();
        let [Wait::Operator { failure, .. }] = &waits[..] else { panic!("{waits:?}") };
        let [row]: [Conflict; 1] = failure.reason().unwrap();
        let shown = waits[0].to_string();
        assert!(["0", "30", "37"].iter().all(|n| shown.contains(&format!(r#""cents":"{n}""#))));

        let settled =
            if force { undo::force(&db, &row).await } else { undo::keep(&db, &row).await };
        assert!(settled.unwrap());
        engine.operator("ann", "settled the row").retry("s").await.unwrap();
        assert_eq!(run.ended().await.unwrap(), Status::Compensated);
        assert_eq!(db.run(BALANCE).await, balance);
    }
}

#[tokio::test]
async fn outbox_starts_and_signals_sagas() {
    let mut s = Plan::<(), u8>::new("ship");
    let paid = s.wait("pay", Signal::<u32>::new("paid"), PATIENCE).output();
    let output = (s.input(), paid);
    let (saga, db) = (s.finish(output).unwrap(), empty_outbox::<Sqlite>().await);
    let engine = engine((), &saga).await;
    spawn(Relay::new(db.clone(), outbox::SAGAS, engine.clone()).attempts(1));

    let start = || Message::start("ship", "s", 7);
    let ids = send(&db, [start(), start(), Message::signal("s", "paid", 1200)]).await;
    until("all to go", async || db.run(WAITING).await == 0).await;
    assert_eq!(engine.run(&saga, "s").outcome().await.unwrap(), Outcome::Completed((7, 1200)));

    // The same signal again is a repeat, but another one is late.
    let repeat = "INSERT INTO sagafold_outbox (destination, topic, key, body, id)";
    db.run(&format!("{repeat} VALUES ('sagas', 'signal/paid', 's', '1200', '{}')", ids[2])).await;
    let wrong = [Message::start("ship", "t", "no number"), Message::start("typo", "u", 7)];
    send(&db, [Message::signal("s", "paid", 1200)].into_iter().chain(wrong)).await;
    let dead = async || outbox::dead(&db, outbox::SAGAS, 10).await.unwrap();
    until("dead messages", async || dead().await.len() == 3 && db.run(WAITING).await == 3).await;
    for (dead, cause) in dead().await.iter().zip(["no longer waits", "the input", "typo"]) {
        assert!(dead.error.contains(cause), "{dead:?}");
    }
}
