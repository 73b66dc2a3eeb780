//! What goes into a store and what comes out.

use bytes::Bytes;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use ulid::Ulid;

use super::StoreError;
use crate::{Name, limits};

/// An event on its way into a stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewEvent {
    /// Random, so that two writers never share one. The engine numbers one append's consecutively.
    pub id: Ulid,
    /// When it happened, in whole microseconds. It plays no part in ordering.
    pub time: DateTime<Utc>,
    /// The event's type, such as `StepStarted`.
    pub kind: Name,
    /// A JSON object, kept byte for byte.
    pub data: Bytes,
}

/// A batch of events for one stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Append {
    /// The stream's name: any text, up to [`limits::STREAM_NAME_BYTES`].
    pub stream: Name,
    /// The version that the first event must get, which is how many the stream holds now.
    pub version: u64,
    /// At least one event.
    pub events: Vec<NewEvent>,
    /// How the stream is listed from now on.
    pub listing: Listing,
}

impl Append {
    /// Refuses an append that is empty or past the [`limits`]. Every store calls this first.
    pub fn check(&self) -> Result<(), StoreError> {
        let sizes = || self.events.iter().map(|event| event.data.len());
        let longest_kind = self.events.iter().map(|event| event.kind.len()).max().unwrap_or(0);
        let bounds = [
            ("bytes in its stream's name", self.stream.len(), limits::STREAM_NAME_BYTES),
            ("events", self.events.len(), limits::APPEND_EVENTS),
            ("bytes in an event's type", longest_kind, limits::NAME_BYTES),
            ("bytes in one event", sizes().max().unwrap_or(0), limits::EVENT_BYTES),
            ("bytes of data", sizes().sum(), limits::APPEND_BYTES),
        ];
        match bounds.into_iter().find(|(_, size, most)| !(1..=*most).contains(size)) {
            None => Ok(()),
            Some((what, size, most)) => Err(StoreError::BadAppend {
                stream: self.stream.clone(),
                problem: format!("it has {size} {what}, and must have 1 to {most}"),
            }),
        }
    }

    /// The events as they read back once stored.
    pub fn records(&self) -> impl Iterator<Item = Record> {
        (self.version..).zip(&self.events).map(|(version, event)| Record {
            stream: self.stream.clone(),
            version,
            id: event.id,
            time: event.time,
            kind: event.kind.clone(),
            data: event.data.clone(),
        })
    }
}

/// What an append does to its stream's place in [`Store::open_streams`](super::Store::open_streams).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    /// It is listed, and keeps any place that it has in the queue.
    Open,
    /// It is listed, and goes to the back of the queue. Lock requests find their order this way.
    Queued,
    /// It is not listed. It can still be read and appended to.
    Closed,
}

/// A stored event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// The stream that holds it.
    pub stream: Name,
    /// Its place in that stream, counting from 0.
    pub version: u64,
    /// Its id.
    pub id: Ulid,
    /// When it happened.
    pub time: DateTime<Utc>,
    /// Its type.
    pub kind: Name,
    /// Its JSON, exactly as appended.
    pub data: Bytes,
}

/// A place in one store's global log, between two events.
///
/// Later places compare greater, and grow roughly with the amount of log before them. The number
/// means nothing else, and nothing at all to another store.
///
/// It is serialized as a string, since it outgrows the numbers that most JSON readers keep exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Cursor(pub u128);

impl From<Cursor> for String {
    fn from(cursor: Cursor) -> Self {
        cursor.0.to_string()
    }
}

impl TryFrom<String> for Cursor {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

impl Cursor {
    /// The place before the first event.
    pub const START: Self = Self(0);
}

/// Part of a stream. Stores bound a page by bytes as well as by count.
#[derive(Clone, Debug, Default)]
pub struct StreamPage {
    /// The events, oldest first.
    pub records: Vec<Record>,
    /// Whether the stream goes on. A page that says so is not empty.
    pub more: bool,
}

/// Part of the global log. It may end in the middle of an append.
#[derive(Clone, Debug, Default)]
pub struct LogPage {
    /// The events, in commit order. There may be none even though the log goes on.
    pub records: Vec<Record>,
    /// Where the next page begins.
    pub cursor: Cursor,
    /// Whether the log may go on.
    pub more: bool,
}

/// The streams that were open at one place in the log.
#[derive(Clone, Debug, Default)]
pub struct OpenStreams {
    /// The place, which is past every append acknowledged before the listing began.
    pub cursor: Cursor,
    /// The streams. Those in the queue are in its order; the rest may be anywhere among them.
    pub streams: Vec<OpenStream>,
}

/// A stream whose last append did not close it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpenStream {
    /// Its name.
    pub name: Name,
    /// How many events it held.
    pub length: u64,
    /// The first version of its latest [`Listing::Queued`] append since it was last closed.
    pub queued_at: Option<u64>,
}
