//! The log and its streams.

use std::collections::HashMap;

use uuid::Uuid;

/// An event as the server keeps it.
#[derive(Clone, Debug, Default)]
pub struct Event {
    /// Its stream.
    pub stream: String,
    /// Its place there.
    pub number: usize,
    /// Its id.
    pub id: Uuid,
    /// Its type.
    pub kind: String,
    /// Its data, as the server rewrote it.
    pub data: String,
    /// Likewise its metadata.
    pub metadata: String,
    /// The offset in the log at which it ends.
    pub(crate) end: u64,
}

/// Every event, committed or not.
pub struct Db {
    /// The events in the order of `$all`.
    pub log: Vec<Event>,
    /// How many of them readers can see.
    pub(crate) committed: usize,
    pub(crate) streams: HashMap<String, Stream>,
}

#[derive(Default)]
pub(crate) struct Stream {
    /// Indices into the log.
    pub events: Vec<usize>,
    pub truncated_before: usize,
    pub deleted: Option<Deletion>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Deletion {
    Soft,
    Hard,
}

pub(crate) enum Refusal {
    WrongVersion { current: i64 },
    Deleted,
}

impl Db {
    pub(crate) fn new() -> Self {
        let mut db = Self { log: Vec::new(), committed: 0, streams: HashMap::new() };
        db.add("$user-admin", "$UserCreated", "{}");
        db.committed = 1;
        db
    }

    /// Adds an event as another client might.
    pub fn add(&mut self, stream: &str, kind: &str, data: &str) {
        self.push(stream, Event { kind: kind.into(), data: data.into(), ..Event::default() });
    }

    /// Deletes a stream: for ever if `hard`, or else until it is appended to.
    pub fn delete(&mut self, stream: &str, hard: bool) {
        let stream = self.streams.entry(stream.into()).or_default();
        stream.truncated_before = stream.events.len();
        stream.deleted = Some(if hard { Deletion::Hard } else { Deletion::Soft });
    }

    /// Hides a stream's events before a number.
    pub fn truncate(&mut self, stream: &str, before: usize) {
        self.streams.entry(stream.into()).or_default().truncated_before = before;
    }

    /// How many of a stream's events a scavenge would keep.
    pub fn kept(&self, stream: &str) -> usize {
        self.streams.get(stream).map_or(0, |s| s.events.len().saturating_sub(s.truncated_before))
    }

    fn push(&mut self, name: &str, event: Event) {
        let events = &mut self.streams.entry(name.into()).or_default().events;
        let start = self.log.last().map_or(0, |last| last.end);
        let end = start + (100 + event.data.len() + event.metadata.len()) as u64;
        events.push(self.log.len());
        self.log.push(Event { stream: name.into(), number: events.len() - 1, end, ..event });
    }

    /// Appends, unless the ids show a repeat, and returns the first event's number.
    pub(crate) fn append(
        &mut self,
        name: &str,
        expected: i64,
        events: Vec<Event>,
    ) -> Result<usize, Refusal> {
        let stream = self.streams.entry(name.into()).or_default();
        let length = stream.events.len();
        let wrong = Err(Refusal::WrongVersion { current: length as i64 - 1 });
        let id_at = |number: usize| stream.events.get(number).map(|&at| self.log[at].id);
        let repeats = |first: usize| (first..).zip(&events).all(|(n, e)| id_at(n) == Some(e.id));
        match (expected, stream.deleted) {
            (_, Some(Deletion::Hard)) | (-4, Some(Deletion::Soft)) => return Err(Refusal::Deleted),
            (-4, None) if length == 0 => return wrong,
            (-2 | -4, _) => {
                if let Some(first) = (0..length).rfind(|&n| id_at(n) == Some(events[0].id)) {
                    return if repeats(first) { Ok(first) } else { wrong };
                }
            }
            (-1, Some(Deletion::Soft)) => {}
            _ if expected + 1 == length as i64 => {}
            _ if repeats((expected + 1) as usize) => return Ok((expected + 1) as usize),
            _ => return wrong,
        }
        stream.deleted = None;
        events.into_iter().for_each(|event| self.push(name, event));
        Ok(length)
    }
}
