//! Replies that do not mean what they seem to, and streams that others have touched.

use super::*;

#[tokio::test]
async fn append_with_an_unknown_outcome_is_written_once() {
    let (store, fake) = empty_store().await;
    let faults = [500, 408, 503].map(|code| [Fault::Refuse(code), Fault::WriteThen(code)]);
    let mut written = Vec::new();
    for fault in faults.into_iter().flatten().chain([Fault::LoseReply]) {
        let append = batch("a", written.len() as u64, 2);
        fake.fail_next_append(fault);
        assert!(store.append(&append).await.unwrap_err().is_transient(), "{fault:?}");
        store.append(&append).await.unwrap();
        written.extend(append.records());
    }
    assert_eq!(log_after(&*store, Cursor::START).await, written);
}

#[tokio::test]
async fn conflict_is_reported_only_once_the_winner_can_be_read() {
    let (store, fake) = empty_store().await;
    let (winner, loser) = (batch("a", 0, 1), batch("a", 0, 1));
    fake.state().stalled = true;
    assert_fails(store.append(&winner).await, true, "Write timeout");
    assert_eq!(read_stream(&*store, "a", 0).await.unwrap(), []);
    assert_fails(store.append(&loser).await, true, "uncommitted");

    fake.state().stalled = false;
    assert!(matches!(store.append(&loser).await, Err(StoreError::Conflict { length: 1, .. })));
    store.append(&winner).await.unwrap();
}

#[tokio::test]
async fn known_ids_with_other_content_conflict() {
    let (store, _fake) = empty_store().await;
    let first = batch("a", 0, 2);
    store.append(&first).await.unwrap();
    let (mut other_data, mut shorter) = (first.clone(), first.clone());
    other_data.events[1].data = "{}".into();
    shorter.events.pop();
    for append in [other_data, shorter, Append { listing: Listing::Closed, ..first }] {
        assert!(matches!(store.append(&append).await, Err(StoreError::Conflict { .. })));
    }
}

#[tokio::test]
async fn event_refused_as_too_large_but_written_counts_as_written() {
    let (store, fake) = empty_store().await;
    fake.state().most_event_bytes = 10;
    let written = write(&*store, [batch("a", 0, 2)]).await;
    assert!(matches!(store.append(&batch("a", 0, 1)).await, Err(StoreError::Conflict { .. })));
    assert_eq!(log_after(&*store, Cursor::START).await, written);
}

#[tokio::test]
async fn what_the_server_would_mangle_is_never_sent() {
    let (store, fake) = empty_store().await;
    let requests = fake.state().requests.len();
    let [mut swelling, mut link, mut binary] = [(); 3].map(|()| batch("a", 0, 1));
    swelling.events[0].data = format!(r#"{{"x":"{}"}}"#, "\u{85}".repeat(750_000)).into();
    link.events[0].kind = "$>".into();
    binary.events[0].data = b"{\xff}"[..].into();
    for (append, problem) in [(swelling, "4 MiB"), (link, "begin with $"), (binary, "not JSON")] {
        assert_fails(store.append(&append).await, false, problem);
    }
    assert_eq!(fake.state().requests.len(), requests);
}

#[tokio::test]
async fn streams_and_types_keep_readable_names() {
    let (store, fake) = empty_store().await;
    write(&*store, [batch("saga-order_17/a.b", 0, 1)]).await;
    let stored = fake.state().db.log.last().cloned().unwrap();
    assert_eq!((&*stored.stream, &*stored.kind), ("sagafold.saga-order_17.2Fa.2Eb", "Noted"));
}

#[tokio::test]
async fn other_applications_and_links_stay_out_of_the_log() {
    let (store, fake) = empty_store().await;
    fake.state().projections = true;
    let neighbour = try_open(fake.url() + "&prefix=sagafold_2").await.unwrap();
    let ours = write(&*store, [batch("a", 0, 2)]).await;
    let theirs = write(&*neighbour, [batch("a", 0, 1)]).await;
    fake.state().db.add("orders-1", "Placed", "not JSON");
    fake.state().db.add("audit", "$>", "0@sagafold.a");
    assert_eq!(log_after(&*store, Cursor::START).await, ours);
    assert_eq!(log_after(&*neighbour, Cursor::START).await, theirs);

    fake.state().db.add("sagafold.a", "Forged", "{}");
    assert_fails(store.read_log(Cursor::START).await, false, "sagafold.a, version 2");
    assert_fails(store.read_stream("a", 0).await, false, "did not write that event");
}

#[tokio::test]
async fn deleted_or_truncated_stream_is_damage() {
    let (store, fake) = empty_store().await;
    write(&*store, ["hard", "soft", "cut"].map(|name| batch(name, 0, 200))).await;
    fake.state().db.delete("sagafold.hard", true);
    fake.state().db.delete("sagafold.soft", false);
    for stream in ["hard", "soft"] {
        assert_fails(store.append(&batch(stream, 0, 1)).await, false, "deleted");
        assert_fails(store.read_stream(stream, 0).await, false, "deleted");
    }
    for before in [1, 199] {
        fake.state().db.truncate("sagafold.cut", before);
        assert_fails(store.read_stream("cut", 0).await, false, "truncated");
    }
}

#[tokio::test]
async fn cursor_from_another_log_is_refused() {
    let (store, _fake) = empty_store().await;
    let inside_an_event = store.head().await.unwrap().0 - (7 << 64);
    for cursor in [7 << 64, inside_an_event, 1 << 100, u128::MAX] {
        assert!(matches!(store.read_log(Cursor(cursor)).await, Err(StoreError::BadCursor)));
    }
}

#[tokio::test]
async fn reader_creates_nothing_and_newer_format_is_refused() {
    let fake = Fake::start().await;
    let location = Location::from(fake.url());
    assert_fails(location.open_read_only().await, false, "there is no store");
    assert_eq!(fake.state().db.log.len(), 1);

    let (first, _second) = tokio::join!(open(&fake), open(&fake));
    let written = write(&*first, [batch("a", 0, 1)]).await;
    let reader = location.open_read_only().await.unwrap();
    assert_eq!(log_after(&*reader, Cursor::START).await, written);
    assert!(matches!(reader.append(&batch("a", 1, 1)).await, Err(StoreError::ReadOnly)));

    fake.state().db.add("sagafold-format", "FormatSet", r#"{"json":"{\"format\":2}"}"#);
    assert_fails(try_open(location).await, false, "has format 2");
}
