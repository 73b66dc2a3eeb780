//! The main example: its sample, its reconciliation, and bad input.

use std::time::Duration;

use sagafold::store::Location;
use serde_json::json;

use crate::process::{CANCEL_ACTIVITY, Site, assert_says};

const SAMPLE: &str = include_str!("../../../fixtures/cancellations.jsonl");
const FROM_FILE: &str = "--requests requests.jsonl";

fn request(id: &str, reason: &str) -> String {
    let scene = json!({"paid": [{"member": "member-1", "cents": 100}]});
    json!({"id": id, "input": {"activity": "picnic", "reason": reason}, "scene": scene}).to_string()
}

async fn run_file(site: &Site, contents: impl AsRef<[u8]>) -> String {
    site.write("requests.jsonl", contents);
    site.succeeds(CANCEL_ACTIVITY, FROM_FILE).await
}

async fn refusal(site: &Site, contents: impl AsRef<[u8]>) -> String {
    site.write("requests.jsonl", contents);
    site.fails(CANCEL_ACTIVITY, FROM_FILE).await
}

#[tokio::test]
async fn the_sample_shows_each_trouble_and_a_second_run_calls_nobody() {
    let site = Site::new();
    let output = site.succeeds(CANCEL_ACTIVITY, "").await;
    assert_says(
        &output,
        &[
            "the reply was lost\n    create-refunds: found by asking",
            "crash-while-refunding: completed\n    refund: interrupted by a restart",
            "funds-come-late: completed\n    refund: not possible yet",
            "refund: undone (2 times)\n    create-refunds: undone\n    cancel: undone",
            "already_cancelled",
            "7 sagas, 5 completed, 2 compensated",
        ],
    );
    let refunded = site.number("payments", "SELECT sum(cents) FROM transfers").await;
    assert_eq!(refunded, 3750 + 4800 + 5400 + 8000);

    let calls = async || site.number("payments", "SELECT count(*) FROM calls").await;
    let before = calls().await;
    assert_eq!(site.succeeds(CANCEL_ACTIVITY, "").await, output);
    assert_eq!(calls().await, before);
}

#[tokio::test]
async fn the_books_balance_when_every_call_meets_a_fault() {
    let output = Site::new().succeeds(CANCEL_ACTIVITY, "--generate 40 --fault-rate 1").await;
    assert_says(&output, &["40 sagas", "The books balance"]);
}

#[tokio::test]
async fn a_second_refund_in_the_books_fails_the_run() {
    let site = Site::new();
    run_file(&site, request("1", "Rain")).await;
    site.number("payments", "INSERT INTO transfers SELECT * FROM transfers RETURNING 1").await;
    let error = site.fails(CANCEL_ACTIVITY, FROM_FILE).await;
    assert_says(&error, &["picnic: refunded to member-1: expected 100, found 200"]);
}

#[tokio::test]
async fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let lines: Vec<_> = SAMPLE.lines().take(2).collect();
    let clean = run_file(&Site::new(), lines.join("\n") + "\n").await;
    assert_says(&clean, &["2 sagas, 2 completed"]);
    let saved = format!("\u{feff}{0}\r\n\r\n \t\r\n{0}\r\n{1}", lines[0], lines[1]);
    let utf16: Vec<_> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(run_file(&Site::new(), saved).await, clean);
    assert_eq!(run_file(&Site::new(), utf16).await, clean);
}

#[tokio::test]
async fn a_bad_line_is_named_before_anything_is_created() {
    let cases = [
        (r#"{"id": "2", "input": "#.to_owned(), ["EOF while parsing", "one JSON object a line"]),
        (request("2", "Rain").replace("reason", "raeson"), ["`raeson`", "expected `activity`"]),
        (request("", "Rain"), ["the id is empty", "give it 1 to 256 bytes"]),
        (request(&"x".repeat(257), "Rain"), ["257 bytes long", "shorten it"]),
        (request("2", &"x".repeat(1 << 20)), ["the limit is 1048576", "pass a reference"]),
        (request("1", "Snow"), ["different request on line 1", "use a new id"]),
    ];
    for (line, phrases) in cases {
        let site = Site::new();
        let error = refusal(&site, format!("{}\n\n{line}\n", request("1", "Rain"))).await;
        assert_says(&error, &phrases);
        assert_says(&error, &["requests.jsonl: line 3"]);
        assert!(!site.data().exists());
    }
}

#[tokio::test]
async fn a_file_that_cannot_be_read_is_named() {
    let site = Site::new();
    assert_says(&site.fails(CANCEL_ACTIVITY, FROM_FILE).await, &["requests.jsonl", "--requests"]);
    assert_says(&refusal(&site, b"{\"id\": \"caf\xe9\"}").await, &["save it as UTF-8"]);
    assert_says(&refusal(&site, "\n").await, &["holds no requests"]);
    assert!(!site.data().exists());
}

#[tokio::test]
async fn a_clash_with_an_earlier_run_starts_nothing() {
    let site = Site::new();
    run_file(&site, request("1", "Rain")).await;
    let log = site.log().await;
    let error = refusal(&site, request("2", "Rain") + "\n" + &request("1", "Snow")).await;
    assert_says(&error, &[r#"the id "1" is taken"#, "use a new id"]);
    let error = refusal(&site, request("2", "Rain").replace("100", "200")).await;
    assert_says(&error, &[r#""picnic" already has a different scene"#]);
    assert_eq!(site.log().await, log);
}

#[tokio::test]
async fn a_directory_that_is_not_a_store_is_left_alone() {
    let site = Site::new();
    std::fs::create_dir(site.data()).unwrap();
    site.write("data/notes.txt", "mine");
    let error = site.fails(CANCEL_ACTIVITY, "").await;
    assert_says(&error, &["notes.txt", "a new or empty directory"]);
    assert_eq!(site.data().read_dir().unwrap().count(), 1);
}

#[tokio::test]
async fn a_store_in_use_is_left_alone() {
    let site = Site::new();
    let _writer = Location::from(site.data()).open(Duration::ZERO).await.unwrap();
    let error = site.fails(CANCEL_ACTIVITY, "").await;
    assert_says(&error, &["another process is writing", "stop it"]);
    assert!(site.log().await.is_empty() && site.database("payments").await.is_err());
}
