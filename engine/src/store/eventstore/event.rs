//! Our streams and events as the server stores them, and back.

use bytes::Bytes;
use chrono::DateTime;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;
use sha2::{Digest, Sha256};
use ulid::Ulid;
use uuid::Uuid;

use super::atom::Entry;
use crate::{
    Name,
    store::{Append, Listing, Record, StoreError},
};

/// The server's limit on an event as it stores it, less room for the metadata.
const STORED_BYTES: usize = (4 << 20) - 1024;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

/// The server's name for a stream: the prefix, a dot, and the name with `.XX` for unsafe bytes.
///
/// The server decodes `%XX` twice and cuts a name at an encoded `?`, which would merge streams.
pub fn stored_name(prefix: &str, stream: &str) -> String {
    let escaped = utf8_percent_encode(stream, ESCAPED).to_string();
    format!("{prefix}.{}", escaped.replace('%', "."))
}

/// Our name for one of the server's streams, unless it is not ours.
pub fn our_name(prefix: &str, stored: &str) -> Option<Name> {
    let escaped = stored.strip_prefix(prefix)?.strip_prefix('.')?.replace('.', "%");
    Some(percent_decode_str(&escaped).decode_utf8_lossy().into())
}

/// JSON inside a string, the only form that the server does not rewrite.
#[derive(Serialize, Deserialize)]
struct Wrapped<Text> {
    json: Text,
}

/// What the server has no field for.
#[derive(Serialize, Deserialize)]
struct Metadata {
    id: Ulid,
    micros: i64,
    #[serde(flatten)]
    part: Part,
}

/// An event's part in its append.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Part {
    /// The version of the append's first event.
    pub first: u64,
    /// How many of its events follow this one.
    pub left: usize,
    #[serde(with = "StoredListing")]
    pub listing: Listing,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Listing", rename_all = "lowercase")]
enum StoredListing {
    Open,
    Queued,
    Closed,
}

/// The body of a request that appends, and the server's id for its first event.
pub fn encode(append: &Append) -> Result<(Bytes, Uuid), StoreError> {
    let refuse = |problem: &str| StoreError::BadAppend {
        stream: append.stream.clone(),
        problem: problem.into(),
    };
    let (mut events, mut first_id) = (Vec::new(), None);
    for (left, event) in (0..append.events.len()).rev().zip(&append.events) {
        let json =
            str::from_utf8(&event.data).map_err(|_| refuse("an event's data is not JSON"))?;
        if event.kind.starts_with('$') {
            return Err(refuse("EventStoreDB reserves event types that begin with $"));
        }
        // The server would refuse it, and write it anyway.
        if json.len() > STORED_BYTES / 6 && stored_bytes(json) > STORED_BYTES {
            return Err(refuse(
                "once escaped, an event is over the 4 MiB that EventStoreDB allows",
            ));
        }
        let part = Part { first: append.version, left, listing: append.listing };
        let metadata =
            json!(Metadata { id: event.id, micros: event.time.timestamp_micros(), part });
        // The server takes an event with a known id for a repeat, whatever it holds. With an id
        // made from its content, anything but a true repeat conflicts.
        let (first, micros, listing) =
            (part.first, event.time.timestamp_micros(), part.listing as u8);
        let head =
            format!("{} {micros} {first} {left} {listing} {} {}", event.id, json.len(), event.kind);
        let digest = Sha256::new().chain_update(head).chain_update(json).finalize();
        let id = Uuid::from_bytes(std::array::from_fn(|at| digest[at]));
        first_id.get_or_insert(id);
        let data = Wrapped { json };
        events.push(
            json!({"eventId": id, "eventType": event.kind, "data": data, "metadata": metadata}),
        );
    }
    Ok((json!(events).to_string().into(), first_id.unwrap_or_default()))
}

/// The most that text can take up in a string that the server has written.
fn stored_bytes(text: &str) -> usize {
    let width = |c: char| match c {
        '"' | '\\' => 2,
        ..' ' | '\u{85}' | '\u{2028}' | '\u{2029}' => 6,
        _ => c.len_utf8(),
    };
    text.chars().map(width).sum()
}

/// An entry as our event, or `None` if `encode` did not write it.
pub fn decode(stream: Name, entry: &Entry) -> Option<(Record, Part)> {
    let Metadata { id, micros, part } = serde_json::from_str(entry.meta_data.as_ref()?).ok()?;
    let (version, time) =
        (entry.version.try_into().ok()?, DateTime::from_timestamp_micros(micros)?);
    let (kind, data) = (entry.event_type.clone(), unwrap(entry)?.into());
    Some((Record { stream, version, id, time, kind, data }, part))
}

/// The body of a request that appends one of the store's own events.
pub fn encode_own(kind: &str, data: impl Serialize) -> Bytes {
    let id = Uuid::from_u128(Ulid::new().0);
    json!([{"eventId": id, "eventType": kind, "data": data}]).to_string().into()
}

/// Any value, wrapped so that the server keeps it exactly.
pub fn wrap(value: &impl Serialize) -> impl Serialize {
    Wrapped { json: json!(value).to_string() }
}

/// The value in an entry whose data came from `wrap`.
pub fn decode_own<T: DeserializeOwned>(entry: &Entry) -> Option<T> {
    serde_json::from_str(&unwrap(entry)?).ok()
}

fn unwrap(entry: &Entry) -> Option<String> {
    serde_json::from_str::<Wrapped<String>>(entry.data.as_ref()?).ok().map(|data| data.json)
}
