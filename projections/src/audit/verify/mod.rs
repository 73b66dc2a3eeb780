//! Replaying the whole log, and checking everything that can be checked without the application.

mod family;
mod finding;
mod index;
mod ledger;
mod locks;
mod records;

use std::ops::Range;
use std::sync::Arc;

use sagafold::store::{Cursor, OpenStreams, Record, StoreError};

pub use finding::{Check, Finding};
pub(super) use locks::Locks;

use super::seal::SealCheck;
use super::{Audit, AuditError, Seal, is_covered};
use crate::replay::Replay;
use records::Verifier;

/// The result of verifying a log.
#[derive(Clone, Debug, Default)]
#[must_use = "there may be findings"]
#[non_exhaustive]
pub struct Verification {
    /// How many events were checked.
    pub events: u64,
    /// How many sagas they belong to.
    pub sagas: u64,
    /// How many of those have not ended.
    pub open: u64,
    /// Everything that is wrong, by stream and version.
    ///
    /// Once a saga breaks a rule its state is unknown, so its later events are checked only for
    /// their versions, their data and their locks.
    pub findings: Vec<Finding>,
}

impl Verification {
    /// What is found of a store that is too damaged to open. Any other error comes back.
    pub fn of_unopened(error: AuditError) -> Result<Self, AuditError> {
        let AuditError::Store(error) = error else { return Err(error) };
        let findings = damage::<()>(Err(error), "nothing")?.err().into_iter().collect();
        Ok(Self { findings, ..Self::default() })
    }
}

impl Audit {
    /// Replays the log and makes every [`Check`]. With a seal, it also proves that what was sealed
    /// is unchanged; later events are accepted.
    pub async fn verify(&self, seal: Option<&Seal>) -> Result<Verification, AuditError> {
        let listing = unless_damaged(self.store.open_streams().await)?;
        let end = match &listing {
            Ok(listing) => listing.cursor,
            Err(_) => self.store.head().await?,
        };
        let (mut verifier, read) = self.check_log(end, seal, |_| ()).await?;
        match read.and_then(|last_page| Ok((last_page, listing?))) {
            Ok((last_page, listing)) => {
                self.check_index(&mut verifier, last_page, &listing).await?
            }
            Err(damage) => verifier.report.findings.push(damage),
        }
        Ok(verifier.finish())
    }

    /// Makes every check but that of the index, which a copy does not inherit. Shows each record
    /// that exports and seals cover.
    pub(super) async fn verify_log(
        &self,
        seal: Option<&Seal>,
        see: impl FnMut(&Record),
    ) -> Result<Verification, AuditError> {
        let (mut verifier, read) = self.check_log(self.store.head().await?, seal, see).await?;
        verifier.report.findings.extend(read.err());
        Ok(verifier.finish())
    }

    /// Also gives the place of the last page read, or the damage that ended the reading.
    async fn check_log(
        &self,
        end: Cursor,
        seal: Option<&Seal>,
        mut see: impl FnMut(&Record),
    ) -> Result<(Verifier, Result<Range<Cursor>, Finding>), StoreError> {
        let (mut verifier, mut seal) = (Verifier::default(), seal.map(SealCheck::new));
        let mut replay = Replay::new(Arc::clone(&self.store), Cursor::START);
        let mut read = Ok(Cursor::START..Cursor::START);
        while replay.cursor() < end && read.is_ok() {
            let start = replay.cursor();
            let page = replay.next_page(|record, seen| {
                verifier.add(record, seen);
                if is_covered(record) {
                    seal.iter_mut().for_each(|seal| seal.add(record));
                    see(record);
                }
            });
            read = unless_damaged(page.await)?.map(|_| start..replay.cursor());
            self.report("Verifying", replay.cursor(), end);
        }
        verifier.report.findings.extend(seal.and_then(SealCheck::finish));
        Ok((verifier, read))
    }

    async fn check_index(
        &self,
        Verifier { report, ledger, locks, samples, broken: exempt, .. }: &mut Verifier,
        mut last_page: Range<Cursor>,
        listing: &OpenStreams,
    ) -> Result<(), StoreError> {
        // A page that ran past the listing may hold events that were written after it.
        while last_page.end > listing.cursor && !last_page.is_empty() {
            let page = self.store.read_log(last_page.start).await?;
            exempt.extend(page.records.into_iter().map(|record| record.stream));
            last_page.start = page.cursor;
        }
        report.findings.extend(index::check_listing(listing, ledger, &locks.queue, exempt));
        let samples = std::mem::take(samples);
        report.findings.extend(index::check_reads(&*self.store, ledger, samples, exempt).await?);
        Ok(())
    }
}

/// Damage is a finding. Any other failure of the store says nothing about its log.
fn unless_damaged<T>(result: Result<T, StoreError>) -> Result<Result<T, Finding>, StoreError> {
    damage(result, "nothing after it")
}

fn damage<T>(
    result: Result<T, StoreError>,
    checked: &str,
) -> Result<Result<T, Finding>, StoreError> {
    match result {
        Err(StoreError::Damaged { place, problem }) => {
            let problem = format_args!("{place}: {problem}; {checked} could be checked");
            Ok(Err(Finding::general(Check::Damage, problem)))
        }
        other => other.map(Ok),
    }
}
