//! Loading a log into an empty store.

use std::sync::Arc;

use sagafold::history::{Custody, listing};
use sagafold::limits;
use sagafold::model::Note;
use sagafold::store::{Append, Listing, NewEvent, Record, Store, StoreError};
use tokio::task::JoinHandle;

use super::scan::{Scan, joined};
use super::seal::{Sealer, seal_of};
use super::{Audit, AuditError, Seal, Verification};

/// How much is handed to the store at once.
const BATCH_EVENTS: usize = 16_384;
const BATCH_BYTES: usize = 4 << 20;

/// A log that has been checked, and can be loaded into a store of any kind.
///
/// The source is usually an [export](sagafold::store::ExportFile), and can be any store.
pub struct Import {
    source: Audit,
    seal: Seal,
    verification: Verification,
}

/// What an import did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Imported {
    /// How many events the store now holds.
    pub events: u64,
    /// How many of them an earlier try had written.
    pub already_there: u64,
    /// How many sagas they belong to.
    pub sagas: u64,
    /// How many of those have not ended.
    pub open: u64,
}

impl Import {
    /// [Verifies](Audit::verify) the source, and refuses it if there is any finding.
    ///
    /// Only a seal can show that an export was not cut short between two lines.
    pub async fn check(source: Audit, seal: Option<&Seal>) -> Result<Self, AuditError> {
        let mut sealer = Sealer::default();
        let verification = source.verify_log(seal, |record| sealer.add(record)).await?;
        if !verification.findings.is_empty() {
            return Err(AuditError::Unsound(verification.findings));
        }
        if verification.events == 0 {
            return Err(AuditError::EmptyExport);
        }
        Ok(Self { source, seal: sealer.seal(), verification })
    }

    /// Writes every event to an empty store, with its id, its time and its place in the log, reads
    /// them back, and leaves the store [held](Custody::Held).
    ///
    /// Until then engines and audits refuse the store. If this is interrupted, run it again.
    pub async fn run(&self, target: Arc<dyn Store>, note: &Note) -> Result<Imported, AuditError> {
        let custody = Custody::of(&*target).await?;
        let present = match custody {
            Custody::Live if is_empty(&*target).await? => {
                Custody::Importing.record(&*target, note).await?;
                Sealer::default().seal()
            }
            Custody::Live => return Err(AuditError::NotEmpty),
            Custody::Importing | Custody::Held => self.seal_of(&target, "Resuming").await?,
        };
        if custody != Custody::Held {
            self.copy(&target, &present).await?;
            if self.seal_of(&target, "Reading back").await? != self.seal {
                return Err(AuditError::CopyDiffers);
            }
            Custody::Held.record(&*target, note).await?;
        } else if present != self.seal {
            return Err(AuditError::NotEmpty);
        }
        let Verification { events, sagas, open, .. } = self.verification;
        Ok(Imported { events, already_there: present.events(), sagas, open })
    }

    async fn seal_of(
        &self,
        store: &Arc<dyn Store>,
        doing: &'static str,
    ) -> Result<Seal, AuditError> {
        seal_of(Scan::new(&self.source, store, doing).await?).await
    }

    /// Writes the events that follow those `present`, if those are how the source begins.
    async fn copy(&self, target: &Arc<dyn Store>, present: &Seal) -> Result<(), AuditError> {
        if present.events() > self.seal.events() {
            return Err(AuditError::OtherImport);
        }
        let mut scan = self.source.scan("Importing").await?.take(self.seal.events());
        let (mut skipped, mut loader) = (Sealer::default(), Loader::default());
        while let Some(records) = scan.next_page().await? {
            for record in records {
                if skipped.events() == present.events() {
                    loader.add(record);
                    continue;
                }
                skipped.add(&record);
                if skipped.events() == present.events() && skipped.seal() != *present {
                    return Err(AuditError::OtherImport);
                }
            }
            if loader.events >= BATCH_EVENTS || loader.bytes >= BATCH_BYTES {
                loader.send(target).await?;
            }
        }
        loader.send(target).await?;
        Ok(loader.settle().await?)
    }
}

async fn is_empty(store: &dyn Store) -> Result<bool, StoreError> {
    let (mut cursor, end) = (Default::default(), store.head().await?);
    while cursor < end {
        let page = store.read_log(cursor).await?;
        if !page.records.is_empty() {
            return Ok(false);
        }
        cursor = page.cursor;
    }
    Ok(true)
}

/// Gathers the next batch of appends while the one before is written.
#[derive(Default)]
struct Loader {
    appends: Vec<Append>,
    events: usize,
    bytes: usize,
    /// Bytes of data in the last append.
    last_bytes: usize,
    writing: Option<JoinHandle<Result<(), StoreError>>>,
}

impl Loader {
    /// Only neighbours in the log share an append, which keeps the log's order and so the locks'.
    fn add(&mut self, Record { stream, version, id, time, kind, data }: Record) {
        let (listed, size) = (listing(&stream, [kind.as_str()]), data.len());
        let event = NewEvent { id, time, kind, data };
        let has_room = |last: &Append| {
            last.events.len() < limits::APPEND_EVENTS
                && self.last_bytes + size <= limits::APPEND_BYTES
        };
        match self.appends.last_mut() {
            Some(last) if last.stream == stream && has_room(last) => {
                last.events.push(event);
                last.listing = if listed == Listing::Open { last.listing } else { listed };
                self.last_bytes += size;
            }
            _ => {
                self.appends.push(Append { stream, version, events: vec![event], listing: listed });
                self.last_bytes = size;
            }
        }
        (self.events, self.bytes) = (self.events + 1, self.bytes + size);
    }

    async fn send(&mut self, target: &Arc<dyn Store>) -> Result<(), StoreError> {
        self.settle().await?;
        let (target, Self { appends, .. }) = (Arc::clone(target), std::mem::take(self));
        self.writing = Some(tokio::spawn(async move { target.append_all(&appends).await }));
        Ok(())
    }

    async fn settle(&mut self) -> Result<(), StoreError> {
        let Some(writing) = self.writing.take() else { return Ok(()) };
        joined(writing).await
    }
}
