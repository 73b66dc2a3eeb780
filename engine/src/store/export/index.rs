//! Where an export's streams are, learned by reading it once.

use std::collections::HashMap;

use twox_hash::XxHash3_64;

use super::lines::{Lines, PAGE_BYTES};
use crate::Name;
use crate::history::listing;
use crate::store::{Listing, OpenStream, Record, StoreError, StreamPage};

pub struct Index {
    /// By stream, then by place.
    runs: Vec<Run>,
    pub open: Vec<OpenStream>,
}

/// Lines in a row that are of one stream. A large export has millions, so this is kept small.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C, packed(4))]
struct Run {
    /// A hash of the stream's name, which another stream may share.
    stream: u32,
    start: u64,
    bytes: u32,
    last_version: u32,
}

fn hash(stream: &str) -> u32 {
    XxHash3_64::oneshot(stream.as_bytes()) as u32
}

fn narrow(version: u64) -> u32 {
    version.try_into().unwrap_or(u32::MAX)
}

impl Index {
    pub fn build(lines: &Lines) -> Result<Self, StoreError> {
        let (mut runs, mut open) = (Vec::<Run>::new(), HashMap::new());
        let mut position = 0;
        while position < lines.length {
            let mut previous = None;
            position = lines.page(position, |record, place| {
                let goes_on = previous.as_ref() == Some(&record.stream);
                let start = runs.pop_if(|_| goes_on).map_or(place.start, |run| run.start);
                let (bytes, last_version) = ((place.end - start) as u32, narrow(record.version));
                runs.push(Run { stream: hash(&record.stream), start, bytes, last_version });
                list(&mut open, &record, place.start);
                previous = Some(record.stream);
            })?;
        }
        runs.sort_unstable();
        let mut open: Vec<_> = open.into_values().collect();
        open.sort_unstable_by_key(|(position, _)| *position);
        Ok(Self { runs, open: open.into_iter().map(|(_, stream)| stream).collect() })
    }

    pub fn read(&self, lines: &Lines, stream: &str, from: u64) -> Result<StreamPage, StoreError> {
        let (key, mut page, mut bytes) = (hash(stream), StreamPage::default(), 0);
        let runs = self.runs[self.runs.partition_point(|run| run.stream < key)..].iter();
        let runs = runs.take_while(|run| run.stream == key);
        for &Run { start, bytes: size, .. } in runs.filter(|run| run.last_version >= narrow(from)) {
            if bytes >= 8 * PAGE_BYTES && !page.records.is_empty() {
                page.more = true;
                break;
            }
            bytes += u64::from(size);
            lines.at(start..start + u64::from(size), |record| {
                if record.stream == stream && record.version >= from {
                    page.records.push(record);
                }
            })?;
        }
        Ok(page)
    }
}

/// A line does not say how it lists its stream, so this one store must know what events mean.
fn list(open: &mut HashMap<Name, (u64, OpenStream)>, record: &Record, position: u64) {
    let Record { stream, version, kind, .. } = record;
    let listing = listing(stream, [kind.as_str()]);
    if listing == Listing::Closed {
        open.remove(stream);
        return;
    }
    let fresh = || (position, OpenStream { name: stream.clone(), length: 0, queued_at: None });
    let (place_in_queue, entry) = open.entry(stream.clone()).or_insert_with(fresh);
    entry.length = version.saturating_add(1);
    if listing == Listing::Queued {
        (*place_in_queue, entry.queued_at) = (position, Some(*version));
    }
}
