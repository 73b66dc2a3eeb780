//! `register_activity` and `refund`, on their samples and under contention and faults.

use sagafold::Status;

use crate::process::{Site, assert_says};

const REGISTER: &str = env!("CARGO_BIN_EXE_register_activity");
const REFUND: &str = env!("CARGO_BIN_EXE_refund");

#[tokio::test]
async fn only_the_payment_that_bought_no_seat_is_refunded() {
    let site = Site::new();
    let output = site.succeeds(REGISTER, "").await;
    assert_says(
        &output,
        &[
            "callback-is-lost: completed",
            "callback-is-slow: completed",
            "never-pays: compensated\n    payment: timed out",
            "pays-late: compensated",
            "finds-it-sold-out: compensated\n    hold-seat: rejected: \"sold_out\"",
            "8 sagas, 5 completed, 3 compensated",
        ],
    );
    assert_eq!(site.saga("clicks-twice").await.id(), "pays-in-time");
    let called_back = "SELECT acknowledged FROM payments WHERE registration = 'callback-is-slow'";
    assert_eq!(site.number("checkouts", called_back).await, 1);
    let given_back =
        "SELECT group_concat(registration) = 'pays-late' FROM payments WHERE given_back";
    assert_eq!(site.number("checkouts", given_back).await, 1);

    site.number("checkouts", "UPDATE payments SET given_back = false RETURNING 1").await;
    assert_says(
        &site.fails(REGISTER, "").await,
        &["pays-late: money kept: expected 0, found 3500"],
    );
}

#[tokio::test]
async fn a_crowd_never_oversells_an_activity() {
    let site = Site::new();
    site.succeeds(REGISTER, "--generate 100 --fault-rate 0.3").await;
    let fullest = "SELECT count(*) FROM seats GROUP BY activity ORDER BY 1 DESC";
    assert!((1..=10).contains(&site.number("seats", fullest).await));
    let turned_away = "SELECT count(*) FROM sagafold_barrier WHERE answer = '\"sold_out\"'";
    assert!(site.number("seats", turned_away).await > 0);
}

#[tokio::test]
async fn a_refund_that_awaits_its_verdict_holds_its_amount_but_not_the_lock() {
    let site = Site::new();
    let output = site.succeeds(REFUND, "").await;
    assert_says(
        &output,
        &[
            "second-part-goes-ahead: completed",
            r#"reserve: rejected: {"more_than_is_left":{"cents":2000}}"#,
            "submit: rejected: \"declined\"\n    reserve: undone",
            "callback-never-comes: completed\n    verdict: found by asking",
            "Open too long: provider-stays-silent, 3000 cents",
        ],
    );
    assert_eq!(site.saga("provider-stays-silent").await.status(), Status::Stuck);
    assert_eq!(site.number("ledger", "SELECT sum(refunded) FROM payments").await, 8000 + 4000);

    site.number("ledger", "UPDATE payments SET refunded = paid RETURNING 1").await;
    let error = site.fails(REFUND, "").await;
    assert_says(&error, &["order-3: refunded total: expected 0, found 1200"]);
}

#[tokio::test]
async fn competing_refunds_never_exceed_what_was_paid() {
    let site = Site::new();
    site.succeeds(REFUND, "--generate 100 --fault-rate 0.3").await;
    let most =
        "SELECT sum(cents) FROM refunds WHERE paid IS NOT false GROUP BY payment ORDER BY 1 DESC";
    assert!((5000..=10_000).contains(&site.number("bank", most).await));
}
