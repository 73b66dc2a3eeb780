use std::time::Duration;

use futures_util::future::join_all;
use sagafold::{StepError, StepResult};
use sagafold_sagas::{Call, barrier};
use sqlx::Pool;

use crate::support::{Scratch, TestDb, on_both_databases};

on_both_databases![
    repeat_returns_the_first_result,
    repeat_returns_the_first_rejection,
    not_yet_is_not_remembered,
    late_action_after_its_compensation_is_refused,
    concurrent_empty_compensations_all_succeed,
    compensation_runs_once_with_the_actions_result,
    rejected_compensation_can_be_retried,
    racing_actions_and_compensations_cancel_out,
    call_to_the_wrong_handler_does_nothing,
    marker_shares_the_callers_transaction,
    each_consumer_handles_a_message_once,
    unreadable_result_takes_no_effect,
    pruning_spares_young_markers_and_open_sagas,
];

const BALANCE: &str = "SELECT cents FROM account";
const DEBIT: &str = "UPDATE account SET cents = cents - 30";
const MARKERS: &str = "SELECT count(*) FROM sagafold_barrier";

async fn bank<DB: TestDb>() -> Scratch<DB> {
    let db = DB::empty().await;
    barrier::install(&db).await.unwrap();
    db.run("CREATE TABLE account (cents bigint); INSERT INTO account VALUES (100)").await;
    db
}

/// Takes 30, and only then checks the balance, so that a rejection has something to undo.
async fn debit<DB: TestDb>(db: &Pool<DB>, call: &Call) -> StepResult<i64> {
    barrier::action(db, call, async |tx| {
        DB::run(tx, DEBIT).await;
        match DB::run(tx, BALANCE).await {
            left @ 0.. => Ok(left),
            short => Err(StepError::reject([short])),
        }
    })
    .await
}

async fn refund<DB: TestDb>(db: &Pool<DB>, key: &str) -> StepResult<()> {
    barrier::compensation(db, &Call::compensation(key), async |tx, _left: i64| {
        DB::run(tx, "UPDATE account SET cents = cents + 30").await;
        Ok(())
    })
    .await
}

fn reason<T: std::fmt::Debug>(result: StepResult<T>) -> String {
    result.unwrap_err().failure().reason.as_ref().expect("a rejection").to_string()
}

async fn repeat_returns_the_first_result<DB: TestDb>() {
    let db = bank::<DB>().await;
    let call = Call::action("a");
    assert_eq!(barrier::lookup::<_, i64>(&*db, &Call::lookup("a")).await.unwrap(), None);
    for left in join_all((0..10).map(|_| debit(&db, &call))).await {
        assert_eq!(left.unwrap(), 70);
    }
    assert_eq!(db.run(BALANCE).await, 70);
    assert_eq!(barrier::lookup(&*db, &Call::lookup("a")).await.unwrap(), Some(70));
}

async fn repeat_returns_the_first_rejection<DB: TestDb>() {
    let db = bank::<DB>().await;
    db.run("UPDATE account SET cents = 10").await;
    assert_eq!(reason(debit(&db, &Call::action("a")).await), "[-20]");
    assert_eq!(db.run(BALANCE).await, 10);

    db.run("UPDATE account SET cents = 100").await;
    assert_eq!(reason(debit(&db, &Call::action("a")).await), "[-20]");
    refund(&db, "a").await.unwrap();
    assert_eq!(db.run(BALANCE).await, 100);
}

async fn not_yet_is_not_remembered<DB: TestDb>() {
    let db = bank::<DB>().await;
    let call = Call::action("a");
    let first: StepResult<i64> = barrier::action(&*db, &call, async |tx| {
        DB::run(tx, DEBIT).await;
        Err(StepError::not_yet("closed for the night"))
    })
    .await;
    assert!(first.unwrap_err().failure().kind.is_retryable());
    assert_eq!(debit(&db, &call).await.unwrap(), 70);
}

async fn late_action_after_its_compensation_is_refused<DB: TestDb>() {
    let db = bank::<DB>().await;
    refund(&db, "overtaken").await.unwrap();
    debit(&db, &Call::action("undone")).await.unwrap();
    refund(&db, "undone").await.unwrap();
    for key in ["overtaken", "undone"] {
        assert_eq!(reason(debit(&db, &Call::action(key)).await), r#""already compensated""#);
        assert_eq!(barrier::lookup::<_, i64>(&*db, &Call::lookup(key)).await.unwrap(), None);
    }
    assert_eq!(db.run(BALANCE).await, 100);
}

async fn concurrent_empty_compensations_all_succeed<DB: TestDb>() {
    let db = bank::<DB>().await;
    for undone in join_all((0..10).map(|_| refund(&db, "never-ran"))).await {
        undone.unwrap();
    }
    assert_eq!((db.run(BALANCE).await, db.run(MARKERS).await), (100, 1));
}

async fn compensation_runs_once_with_the_actions_result<DB: TestDb>() {
    let db = bank::<DB>().await;
    debit(&db, &Call::action("a")).await.unwrap();
    let mut given = Vec::new();
    for _ in 0..2 {
        let undo = async |_: &mut DB::Connection, left: i64| {
            given.push(left);
            Ok(())
        };
        barrier::compensation(&*db, &Call::compensation("a"), undo).await.unwrap();
    }
    assert_eq!(given, [70]);
}

async fn rejected_compensation_can_be_retried<DB: TestDb>() {
    let db = bank::<DB>().await;
    debit(&db, &Call::action("a")).await.unwrap();
    let call = Call::compensation("a");
    let first = barrier::compensation(&*db, &call, async |_, _: i64| Err(StepError::reject(1)));
    assert_eq!(reason(first.await), "1");
    refund(&db, "a").await.unwrap();
    assert_eq!(db.run(BALANCE).await, 100);
}

async fn racing_actions_and_compensations_cancel_out<DB: TestDb>() {
    let db = bank::<DB>().await;
    for round in 0..20 {
        let key = round.to_string();
        let call = Call::action(&key);
        let (first, undone, second, again) = tokio::join!(
            debit(&db, &call),
            refund(&db, &key),
            debit(&db, &call),
            refund(&db, &key)
        );
        undone.and(again).unwrap();
        for answer in [first, second] {
            assert!(matches!(answer, Ok(70)) || reason(answer).contains(barrier::TOO_LATE));
        }
        assert_eq!(db.run(BALANCE).await, 100);
    }
}

async fn call_to_the_wrong_handler_does_nothing<DB: TestDb>() {
    let db = bank::<DB>().await;
    debit(&db, &Call::compensation("a")).await.unwrap_err();
    debit(&db, &Call::action("")).await.unwrap_err();
    barrier::compensation(&*db, &Call::action("a"), async |_, ()| Ok(())).await.unwrap_err();
    assert_eq!((db.run(BALANCE).await, db.run(MARKERS).await), (100, 0));
}

async fn marker_shares_the_callers_transaction<DB: TestDb>() {
    let db = bank::<DB>().await;
    for (commit, balance, markers) in [(false, 100, 0), (true, 101, 1)] {
        let mut tx = db.begin().await.unwrap();
        DB::run(&mut tx, "UPDATE account SET cents = 101").await;
        let answer: StepResult<()> = barrier::action(&mut tx, &Call::action("a"), async |tx| {
            DB::run(tx, DEBIT).await;
            Err(StepError::reject("no"))
        })
        .await;
        assert_eq!(reason(answer), r#""no""#);
        if commit { tx.commit().await } else { tx.rollback().await }.unwrap();
        assert_eq!((db.run(BALANCE).await, db.run(MARKERS).await), (balance, markers));
    }
}

async fn each_consumer_handles_a_message_once<DB: TestDb>() {
    let db = bank::<DB>().await;
    for consumer in ["a", "b", "a", "c", "b"] {
        debit(&db, &Call::message(consumer, "m1")).await.unwrap();
    }
    assert_eq!(reason(debit(&db, &Call::message("a", "m2")).await), "[-20]");
    db.run("UPDATE account SET cents = 30").await;
    assert_eq!(debit(&db, &Call::message("a", "m2")).await.unwrap(), 0);
}

async fn unreadable_result_takes_no_effect<DB: TestDb>() {
    let db = bank::<DB>().await;
    let answer = barrier::action(&*db, &Call::action("a"), async |tx| {
        DB::run(tx, DEBIT).await;
        Ok(f64::NAN)
    })
    .await;
    assert!(answer.is_err());
    assert_eq!(db.run(BALANCE).await, 100);
}

async fn pruning_spares_young_markers_and_open_sagas<DB: TestDb>() {
    let db = bank::<DB>().await;
    debit(&db, &Call::action("open").in_saga("stuck")).await.unwrap();
    debit(&db, &Call::action("ended").in_saga("completed")).await.unwrap();
    debit(&db, &Call::action("just-undone")).await.unwrap();
    refund(&db, "no-saga").await.unwrap();
    db.run("UPDATE sagafold_barrier SET at = '2020-01-01 00:00:00'").await;
    refund(&db, "just-undone").await.unwrap();

    let day = Duration::from_secs(86_400);
    assert_eq!(barrier::prune(&db, Duration::MAX, &["stuck"]).await.unwrap(), 0);
    assert_eq!(barrier::prune(&db, day, &["stuck"]).await.unwrap(), 2);
    refund(&db, "open").await.unwrap();
    assert_eq!((db.run(BALANCE).await, db.run(MARKERS).await), (70, 2));
}

/// Async closures have been known to defeat the compiler's proof of `Send`.
#[tokio::test]
async fn calls_can_be_spawned() {
    let db = bank::<sqlx::Sqlite>().await;
    let (pool, call, cents) = (db.clone(), Call::action("a"), vec![5]);
    let task = tokio::spawn(async move {
        let mut tx = pool.begin().await?;
        barrier::action(&mut tx, &call, async |tx| {
            let sql = "UPDATE account SET cents = $1";
            sqlx::query(sql).bind(cents[0]).execute(&mut *tx).await?;
            Ok(call.action_key().to_owned())
        })
        .await?;
        tx.commit().await?;
        debit(&pool, &Call::action("b")).await
    });
    assert_eq!(reason(task.await.unwrap()), "[-25]");
}
