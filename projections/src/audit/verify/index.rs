//! The store's other ways of reading, checked against its log. Recovery depends on them.

use foldhash::HashSet;
use futures_util::{StreamExt, TryStreamExt, stream};
use sagafold::Name;
use sagafold::history::saga_id;
use sagafold::model::LockQueue;
use sagafold::store::{OpenStreams, Record, Store, StoreError, StreamReader};

use super::ledger::Ledger;
use super::{Check, Finding};

/// How many ended streams are read back, at most. They are spread evenly over the log.
const SAMPLES: usize = 1024;
const READS_AT_ONCE: usize = 8;

/// The last records of some of the streams.
#[derive(Default)]
pub struct Samples {
    records: Vec<Record>,
    offered: u64,
    /// One in two to the power of this is kept.
    thinnings: u32,
}

impl Samples {
    pub fn offer(&mut self, last: &Record) {
        if self.offered.trailing_zeros() >= self.thinnings {
            if self.records.len() == SAMPLES {
                self.records = self.records.drain(..).step_by(2).collect();
                self.thinnings += 1;
            }
            // A copy, since the data would keep its whole page in memory.
            self.records.push(Record { data: last.data.to_vec().into(), ..last.clone() });
        }
        self.offered += 1;
    }
}

/// Reads back the sampled streams and every open one.
pub async fn check_reads(
    store: &dyn Store,
    ledger: &Ledger,
    samples: Samples,
    exempt: &HashSet<Name>,
) -> Result<Vec<Finding>, StoreError> {
    let open = ledger.open_streams().map(|name| (name.clone(), ledger.get(name).length, None));
    let ended = samples.records.into_iter().map(|it| (it.stream.clone(), it.version + 1, Some(it)));
    let streams: Vec<_> = open.chain(ended).filter(|(name, ..)| !exempt.contains(name)).collect();
    let reads = stream::iter(streams).map(|(name, length, last)| async move {
        let problem = match read_to(store, &name, length).await {
            Ok(None) => format!("read by itself, it has fewer than the {length} events in the log"),
            Ok(found) if last.is_none() || found == last => return Ok(None),
            Ok(_) => "read by itself, it differs from the log".into(),
            Err(error @ StoreError::Damaged { .. }) => error.to_string(),
            Err(error) => return Err(error),
        };
        Ok(Some(Finding::of_stream(&name, Check::Index, problem)))
    });
    let found: Vec<_> = reads.buffer_unordered(READS_AT_ONCE).try_collect().await?;
    Ok(found.into_iter().flatten().collect())
}

/// The last of a stream's first `length` records.
async fn read_to(store: &dyn Store, name: &str, length: u64) -> Result<Option<Record>, StoreError> {
    let mut reader = StreamReader::new(store, name, 0);
    while let Some(records) = reader.next_page().await? {
        if let Some(last) = records.into_iter().find(|record| record.version + 1 == length) {
            return Ok(Some(last));
        }
    }
    Ok(None)
}

/// Compares the list of open streams with the log, apart from the `exempt` streams.
pub fn check_listing(
    listing: &OpenStreams,
    ledger: &Ledger,
    queue: &LockQueue,
    exempt: &HashSet<Name>,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut flag = |name: &Name, problem: &str| {
        if !exempt.contains(name) {
            findings.push(Finding::of_stream(name, Check::Index, problem));
        }
    };
    for listed in &listing.streams {
        let tally = ledger.get(&listed.name);
        if !tally.open {
            flag(&listed.name, "the store lists it as open, and in the log it is not");
        } else if listed.length != { tally.length } {
            flag(&listed.name, "the store lists it with another length than it has in the log");
        }
    }
    let listed: HashSet<_> = listing.streams.iter().map(|stream| &stream.name).collect();
    for name in ledger.open_streams().filter(|name| !listed.contains(name)) {
        flag(name, "it is open and the store does not list it, so no engine would resume it");
    }

    let queued = listing.streams.iter().filter(|stream| stream.queued_at.is_some());
    let mut queued = queued.filter_map(|stream| saga_id(&stream.name));
    let mut requests = queue.sagas().into_iter().filter_map(|id| {
        let stream = sagafold::history::saga_stream(id);
        (listed.contains(&stream) && !exempt.contains(&stream)).then_some((id, stream))
    });
    if let Some((_, stream)) = requests.find(|(id, _)| !queued.any(|listed| listed == **id)) {
        flag(&stream, "the store does not list its lock request in the order of the log");
    }
    findings
}
