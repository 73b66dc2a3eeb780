//! An append as a row of text, and back.

use std::{borrow::Cow, fmt::Write};

use bytes::Bytes;
use chrono::DateTime;

use crate::{
    Name,
    store::{Append, Listing, Record, StoreError},
};

const EVENT_SEPARATOR: char = '\x1e';
const FIELD_SEPARATOR: char = '\x1f';

/// The arguments of the `append` procedure for one append.
pub struct Row {
    pub stream: Name,
    pub version: i64,
    pub count: i64,
    pub listing: i8,
    pub events: String,
}

impl Row {
    pub fn new(append: &Append) -> Result<Self, StoreError> {
        let bytes = append.events.iter().map(|event| event.data.len() + 64).sum();
        let mut events = String::with_capacity(bytes);
        for event in &append.events {
            // Refused here, since the server would refuse every other append in the batch with it.
            let data = json_text(&event.data).ok_or_else(|| StoreError::BadAppend {
                stream: append.stream.clone(),
                problem: "an event's data is not JSON".into(),
            })?;
            let (id, micros, kind) = (event.id, event.time.timestamp_micros(), escape(&event.kind));
            let (next, end) = (FIELD_SEPARATOR, EVENT_SEPARATOR);
            _ = write!(events, "{id}{next}{micros}{next}{kind}{next}{data}{end}");
        }
        events.pop();
        let listing = match append.listing {
            Listing::Open => b'o',
            Listing::Queued => b'q',
            Listing::Closed => b'c',
        };
        Ok(Self {
            stream: escape(&append.stream).into(),
            version: append.version.try_into().unwrap_or(i64::MAX),
            count: append.events.len() as i64,
            listing: listing as i8,
            events,
        })
    }
}

/// The bytes as text, unless they hold what neither JSON nor a row can.
fn json_text(data: &[u8]) -> Option<&str> {
    // Not `any`: without an early exit, the loop is vectorised.
    let unfit = data.iter().fold(false, |unfit, byte| unfit | matches!(byte, 0 | 0x1e | 0x1f));
    str::from_utf8(data).ok().filter(|_| !unfit)
}

/// Adds a row's events to `records`, or returns `None` if they are not as `Row::new` wrote them.
pub fn decode(stream: &str, version: i64, events: &str, records: &mut Vec<Record>) -> Option<()> {
    let stream = unescape(stream)?;
    let shared = Bytes::copy_from_slice(events.as_bytes());
    for (version, event) in (u64::try_from(version).ok()?..).zip(events.split(EVENT_SEPARATOR)) {
        let mut fields = event.splitn(4, FIELD_SEPARATOR);
        let id = fields.next()?.parse().ok()?;
        let time = DateTime::from_timestamp_micros(fields.next()?.parse().ok()?)?;
        let kind = unescape(fields.next()?)?;
        let data = fields.next()?;
        let start = data.as_ptr().addr() - events.as_ptr().addr();
        let data = shared.slice(start..start + data.len());
        records.push(Record { stream: stream.clone(), version, id, time, kind, data });
    }
    Some(())
}

/// A name as inside a JSON string, since PostgreSQL's text cannot hold a NUL.
pub fn escape(name: &str) -> Cow<'_, str> {
    if !name.bytes().any(|byte| matches!(byte, ..0x20 | b'"' | b'\\')) {
        return name.into();
    }
    let quoted = serde_json::Value::from(name).to_string();
    quoted[1..quoted.len() - 1].to_owned().into()
}

pub fn unescape(text: &str) -> Option<Name> {
    if text.contains('\\') {
        serde_json::from_str(&format!("\"{text}\"")).ok()
    } else {
        Some(text.into())
    }
}
