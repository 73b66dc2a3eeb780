//! Copies that do not act, and letting one act.

use std::path::Path;

use sagafold::Name;
use sagafold::history::{Custody, HistoryError, Plans, load_saga, saga_id};
use sagafold::model::Note;
use sagafold::store::{EmbeddedLog, Store};

use super::{Audit, AuditError, SagaReport, finished_custody};

/// Copies an embedded store, which may be in use, into a directory that is missing or empty.
///
/// The copy is [held](Custody::Held) from the moment that it is a store at all.
pub async fn backup(
    log: &EmbeddedLog,
    dir: impl AsRef<Path>,
    note: &Note,
) -> Result<(), AuditError> {
    finished_custody(log).await?;
    log.backup(dir, &[Custody::Held.change(log, note).await?]).await?;
    Ok(())
}

/// Lets a backup or an imported log act, and says whether it was held.
///
/// Its [open sagas](Audit::open_sagas) go on from where the copy has them. So make sure first that
/// its original no longer runs, and find out what became of them there.
pub async fn release(store: &dyn Store, note: &Note) -> Result<bool, AuditError> {
    let held = finished_custody(store).await? == Custody::Held;
    if held {
        Custody::Live.record(store, note).await?;
    }
    Ok(held)
}

impl Audit {
    /// The ids of the sagas that have not ended, each with its state or why that is unreadable.
    pub async fn open_sagas(
        &self,
    ) -> Result<Vec<(Name, Result<SagaReport, HistoryError>)>, AuditError> {
        let (plans, mut sagas) = (Plans::default(), Vec::new());
        let open = self.store.open_streams().await?.streams;
        for id in open.iter().filter_map(|stream| saga_id(&stream.name)) {
            let report = match load_saga(&*self.store, &plans, id).await {
                Ok(Some(state)) => Ok(SagaReport::new(&state, state.waits())),
                Ok(None) => continue,
                Err(HistoryError::Store(error)) => return Err(error.into()),
                Err(fault) => Err(fault),
            };
            sagas.push((Name::from(id), report));
            (self.progress)("Reading the open sagas", sagas.len() as f64 / open.len() as f64);
        }
        sagas.sort_by_key(|(_, report)| report.as_ref().ok().map(|report| report.started_at));
        Ok(sagas)
    }
}
