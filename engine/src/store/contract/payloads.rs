//! Cases for what is kept, and how much of it.

use chrono::DateTime;

use super::*;
use crate::limits;

/// The most event data that a page may hold.
const PAGE_BYTES: usize = 32 << 20;

/// JSON that a parser would normalise, or a server would interpret, comes back untouched.
pub async fn payloads_are_kept_byte_for_byte(store: Arc<dyn Store>) {
    let deep = format!(
        r#"{{"a":{}{}}}"#,
        "[".repeat(limits::VALUE_DEPTH),
        "]".repeat(limits::VALUE_DEPTH)
    );
    let payloads = [
        "{}",
        r#"{"big":123456789012345678901234567890,"u64":18446744073709551615,"huge":1e400}"#,
        r#"{"price":1.10,"zero":-0.0,"exp":1E+2,"fine":0.1000000000000000055511151231257827}"#,
        r#"{"b":1,"a":2,"b":3,"":null}"#,
        r##"{"$ref":"#/a","$id":"1","$type":"System.Object","$values":[],"a":{"$ref":"1"}}"##,
        r#"{"when":"2027-01-02T03:04:05.100+02:00","date":"\/Date(0)\/"}"#,
        r#"{"escapes":"\u0000\u00e9\u00E9\/\"\\\n\ud83d\ude00","plain":"é😀 <&>' "}"#,
        &deep,
    ];
    let events = payloads.map(|payload| event(payload.to_owned()));
    let written = write(&*store, [append_of("a", 0, events.into())]).await;
    assert_holds(&*store, &written).await;
}

/// Names that differ at all are different streams, whatever they mean to a URL, path or query.
pub async fn any_text_names_a_stream(store: Arc<dyn Store>) {
    let names = [
        "a",
        "A",
        "a ",
        " a",
        "a/b",
        "a%2Fb",
        "a\\b",
        "a+b",
        "a b",
        "a?b#c",
        "a.",
        ".",
        "..",
        "%",
        "$all",
        "$$a",
        "a/metadata",
        "a-b-c",
        "1@a",
        "'; --",
        "\"",
        "a\nb",
        "a\0b",
        "é",
        "e\u{301}",
        "😀",
    ];
    let written = write(&*store, names.map(|name| batch(name, 0, 2))).await;
    assert_holds(&*store, &written).await;
    let open = store.open_streams().await.unwrap().streams;
    assert_eq!(open.len(), names.len());
    assert!(names.iter().all(|name| open.iter().any(|stream| stream.name == *name)));
}

/// Ids need not be consecutive or match their times, and times keep their microseconds.
pub async fn ids_times_and_types_are_kept_exactly(store: Arc<dyn Store>) {
    let now = Utc::now().timestamp_micros();
    let id = Ulid::from_parts(now as u64 / 1000, Ulid::new().random() >> 1).0;
    let events = [
        (id, now, "SagaStarted"),
        (id + 1, now, "StepStarted"),
        (id + 2, now + 1, "StepStarted"),
        (id - 9, now + 1, "stepstarted"),
        (u128::MAX, 0, "Étape finie"),
        (1, -1, "a/b \"c\""),
        (Ulid::new().0, 253_402_300_799_999_999, "X"),
    ];
    let events = events.map(|(id, micros, kind)| NewEvent {
        id: Ulid(id),
        time: DateTime::from_timestamp_micros(micros).unwrap(),
        kind: kind.into(),
        data: "{}".into(),
    });
    let written = write(&*store, [append_of("a", 0, events.into())]).await;
    assert_holds(&*store, &written).await;
}

/// A stream of many pages loses and repeats nothing at their edges.
pub async fn long_stream_pages_without_gaps(store: Arc<dyn Store>) {
    let written = write(&*store, (0..30).map(|n| batch("a", n * 333, 333))).await;
    assert_holds(&*store, &written).await;
    assert!(read_stream(&*store, "a", 4097).await.unwrap() == written[4097..]);
}

/// Many events near the size limit are paged by bytes, in the stream and in the log.
pub async fn large_history_stays_readable(store: Arc<dyn Store>) {
    let large = |n| append_of("a", n, vec![sized_event(limits::VALUE_BYTES + n as usize)]);
    let written = write(&*store, (0..40).map(large)).await;
    assert_holds(&*store, &written).await;
    let mut pages = log_pages(&*store, Cursor::START).await;
    pages.push(store.read_stream("a", 0).await.unwrap().records);
    for page in pages {
        let bytes: usize = page.iter().map(|record| record.data.len()).sum();
        assert!(bytes <= PAGE_BYTES, "a page holds {bytes} bytes");
    }
}
