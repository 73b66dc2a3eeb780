//! One event as a line of JSON.

use std::borrow::Cow;

use bytes::Bytes;
use chrono::{DateTime, SecondsFormat, Timelike, Utc};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;
use ulid::Ulid;

use crate::model::without_whitespace;
use crate::store::{Record, StoreError};
use crate::{Name, limits};

/// An event as it is exported. Serialize it with serde_json to get its line.
#[derive(Debug, Serialize)]
pub struct ExportedEvent<'a> {
    stream: &'a str,
    version: u64,
    #[serde(serialize_with = "write_id")]
    id: Ulid,
    #[serde(serialize_with = "write_time")]
    time: DateTime<Utc>,
    #[serde(rename = "type")]
    kind: &'a str,
    data: Cow<'a, RawValue>,
}

impl<'a> ExportedEvent<'a> {
    /// Fails if the record's data is not a JSON object, which no line could hold.
    pub fn new(record: &'a Record) -> Result<Self, StoreError> {
        let Record { stream, version, id, time, kind, data } = record;
        let data = serde_json::from_slice(data).ok().and_then(compact_object);
        let data = data.ok_or_else(|| StoreError::Damaged {
            place: format!("stream {stream:?}, version {version}"),
            problem: NOT_AN_OBJECT.into(),
        })?;
        Ok(Self { stream, version: *version, id: *id, time: *time, kind, data })
    }
}

const NOT_AN_OBJECT: &str = "the event's data is not a JSON object";

/// Engines store no whitespace between tokens, so this undoes what a tool that reformats JSON did.
fn compact_object(data: &RawValue) -> Option<Cow<'_, RawValue>> {
    let object = Some(data.get()).filter(|text| text.starts_with('{'))?;
    // No early exit, so that it is vectorised.
    if !object.bytes().fold(false, |found, byte| found | (byte <= b' ')) {
        return Some(Cow::Borrowed(data));
    }
    match without_whitespace(object, usize::MAX).ok()? {
        Cow::Borrowed(_) => Some(Cow::Borrowed(data)),
        Cow::Owned(text) => RawValue::from_string(text).ok().map(Cow::Owned),
    }
}

fn write_id<S: Serializer>(id: &Ulid, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(id.array_to_str(&mut [0; ulid::ULID_LEN]))
}

fn write_time<S: Serializer>(time: &DateTime<Utc>, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&time.to_rfc3339_opts(SecondsFormat::Micros, true))
}

/// No seal would cover another field, so a reader must not be shown one.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line<'a> {
    stream: Name,
    version: u64,
    #[serde(borrow)]
    id: Cow<'a, str>,
    #[serde(borrow)]
    time: Cow<'a, str>,
    #[serde(rename = "type")]
    kind: Name,
    #[serde(borrow)]
    data: &'a RawValue,
}

/// Reads `line`, which is a part of `buffer`. An `Err` says what is wrong with it.
pub(super) fn parse(buffer: &Bytes, line: &[u8]) -> Result<Record, String> {
    let text = str::from_utf8(line).map_err(|_| "it is not UTF-8 text")?;
    if !text.starts_with('{') || !text.ends_with('}') {
        return Err("it is not one whole event; the file was cut short, reformatted or added to, \
                    or is not an export in JSON Lines"
            .into());
    }
    let Line { stream, version, id, time, kind, data } =
        serde_json::from_str(text).map_err(|error| error.to_string().replace(" line 1 ", " "))?;

    // The first digit holds only three bits, and the library drops the rest.
    let id = Ulid::from_string(&id).ok().filter(|_| *id < *"8").ok_or("its id is not a ULID")?;
    let is_storable = |time: &DateTime<_>| {
        time.nanosecond().is_multiple_of(1000) && time.nanosecond() < 1_000_000_000
    };
    let time = DateTime::parse_from_rfc3339(&time).ok().filter(is_storable);
    let time = time.ok_or("its time is not RFC 3339, in whole microseconds")?.to_utc();
    let data = match compact_object(data).ok_or(NOT_AN_OBJECT)? {
        Cow::Borrowed(data) => buffer.slice_ref(data.get().as_bytes()),
        Cow::Owned(data) => Bytes::copy_from_slice(data.get().as_bytes()),
    };
    for (what, size, most) in [
        ("stream", stream.len(), limits::STREAM_NAME_BYTES),
        ("type", kind.len(), limits::NAME_BYTES),
        ("data", data.len(), limits::EVENT_BYTES),
    ] {
        if !(1..=most).contains(&size) {
            return Err(format!("its {what} has {size} bytes, and must have 1 to {most}"));
        }
    }
    Ok(Record { stream, version, id, time, kind, data })
}
