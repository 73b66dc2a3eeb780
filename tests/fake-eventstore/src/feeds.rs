//! Reading streams and `$all`.

use serde_json::{Value, json};

use crate::{
    Db, Event, State,
    api::{Reply, Request, explained, header, ok, status},
    db::Deletion,
};

/// Marks a reply that a long poll should hold back.
#[derive(Clone)]
pub struct AtEnd;

pub struct Reader<'a> {
    pub request: &'a Request,
    pub origin: &'a str,
    /// A follower lacks the latest event.
    pub stale: bool,
}

struct Page<'a> {
    events: Vec<&'a Event>,
    /// Where newer events begin.
    previous: Option<String>,
    head_of_stream: bool,
}

impl Reader<'_> {
    pub fn feed(
        &self,
        state: &mut State,
        stream: &str,
        from: &str,
        direction: &str,
        count: &str,
    ) -> Reply {
        let forward = direction == "forward";
        match header(self.request, "Accept") {
            Some("application/vnd.eventstore.atom+json" | "application/json") => {}
            Some("*/*") | None if forward => {}
            _ => return status(406),
        }
        let count = match count.parse() {
            Ok(count @ 1..=4096) => count,
            Ok(4097..) => return explained(500, "Too many events for one read"),
            _ => return status(400),
        };
        let db = &state.db;
        let page = match stream {
            "$all" => self.log_page(db, from, forward, count),
            _ => self.stream_page(db, stream, from, forward, count),
        };
        let page = match page {
            Ok(page) => page,
            Err(refusal) => return *refusal,
        };
        if stream == "$all" {
            state.log_entries_served += page.events.len();
        }
        let link = |from| {
            let uri = format!("{}/streams/{stream}/{from}/forward/{count}", self.origin);
            json!({"uri": uri.replace('$', "%24"), "relation": "previous"})
        };
        let resolve = stream != "$all" || header(self.request, "ES-RequireMaster") == Some("true");
        let entries: Vec<_> =
            page.events.iter().rev().map(|e| self.entry(db, e, resolve)).collect();
        let links = Vec::from_iter(page.previous.as_ref().map(link));
        let mut reply =
            ok(json!({"headOfStream": page.head_of_stream, "links": links, "entries": entries}));
        if page.previous.is_none() {
            reply.extensions_mut().insert(AtEnd);
        }
        reply
    }

    fn stream_page<'a>(
        &self,
        db: &'a Db,
        name: &str,
        from: &str,
        forward: bool,
        count: usize,
    ) -> Result<Page<'a>, Box<Reply>> {
        let number = match from.parse::<usize>() {
            Ok(number) => Some(number),
            Err(_) if from == "head" && !forward => None,
            Err(_) => return Err(status(400).into()),
        };
        let stream = db.streams.get(name).ok_or_else(|| status(404))?;
        let length =
            stream.events.partition_point(|&at| at + usize::from(self.stale) < db.committed);
        match stream.deleted {
            Some(Deletion::Hard) => return Err(status(410).into()),
            None if length > 0 => {}
            _ => return Err(status(404).into()),
        }
        let (start, end) = match number {
            Some(first) if forward => (first, length.min(first + count)),
            last => {
                let end = last.map_or(length, |last| length.min(last + 1));
                (end.saturating_sub(count), end)
            }
        };
        let shown = stream.events.get(start.max(stream.truncated_before)..end).unwrap_or_default();
        Ok(Page {
            events: shown.iter().map(|&at| &db.log[at]).collect(),
            previous: (start < end).then(|| end.to_string()),
            head_of_stream: if forward { end == length } else { number.is_none() },
        })
    }

    fn log_page<'a>(
        &self,
        db: &'a Db,
        from: &str,
        forward: bool,
        count: usize,
    ) -> Result<Page<'a>, Box<Reply>> {
        let log = &db.log[..db.committed];
        let events = if forward {
            let position = u128::from_str_radix(from, 16).ok().filter(|_| from.len() == 32);
            let offset = (position.ok_or_else(|| status(400))? >> 64) as u64;
            let start = match log.binary_search_by_key(&offset, |event| event.end) {
                Ok(last) => last + 1,
                Err(start) if offset == 0 || start == log.len() => start,
                Err(_) => {
                    return Err(explained(500, "Log record at actual pos is malformed").into());
                }
            };
            &log[start..log.len().min(start + count)]
        } else {
            &log[log.len().saturating_sub(count)..]
        };
        let after =
            |last: &Event| format!("{:016X}{:016X}", last.end, if forward { 0 } else { last.end });
        Ok(Page {
            events: events.iter().collect(),
            previous: events.last().map(after),
            head_of_stream: false,
        })
    }

    fn entry(&self, db: &Db, at: &Event, resolve_links: bool) -> Value {
        let target = || {
            let (number, stream) = at.data.split_once('@')?;
            Some(&db.log[*db.streams.get(stream)?.events.get(number.parse::<usize>().ok()?)?])
        };
        let event = (resolve_links && at.kind == "$>").then(target).flatten().unwrap_or(at);
        // A name that was cut short takes the query with it.
        let uri = self.request.uri();
        let query =
            uri.query().filter(|_| !["%3F", "%23"].iter().any(|cut| uri.path().contains(cut)));
        let Some(embed) = query.and_then(|query| query.strip_prefix("embed=")) else {
            return json!({"summary": event.kind});
        };
        let mut entry = json!({
            "eventId": event.id,
            "eventType": event.kind,
            "eventNumber": event.number,
            "streamId": event.stream,
            "positionEventNumber": at.number,
            "positionStreamId": at.stream,
        });
        for (field, text) in [("data", &event.data), ("metaData", &event.metadata)] {
            if embed != "rich" && !text.is_empty() {
                entry[field] = text.as_str().into();
            }
        }
        entry
    }
}
