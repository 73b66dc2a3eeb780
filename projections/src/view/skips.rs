//! Events that an operator told a projection to leave out. They are recorded in the log, so that
//! every worker and every rebuild leaves them out too.

use sagafold::Name;
use sagafold::history::{HistoryError, append_event};
use sagafold::model::Note;
use sagafold::store::{Record, Store, StoreError, read_stream};
use serde::{Deserialize, Serialize};

/// What the names of the streams that hold projections' skips begin with.
pub const SKIPS_PREFIX: &str = "projection-";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct EventAt {
    pub stream: Name,
    pub version: u64,
}

impl EventAt {
    pub fn of(record: &Record) -> Self {
        Self { stream: record.stream.clone(), version: record.version }
    }

    pub fn is(&self, record: &Record) -> bool {
        self.version == record.version && self.stream == record.stream
    }

    /// The event that this record tells the view to skip, if it is such a record.
    pub fn skipped_by(record: &Record, view: &str) -> Option<Self> {
        let is_ours = record.stream.strip_prefix(SKIPS_PREFIX) == Some(view);
        is_ours.then(|| serde_json::from_slice(&record.data).ok())?
    }
}

pub(super) async fn load(store: &dyn Store, view: &str) -> Result<Vec<EventAt>, HistoryError> {
    let records = read_stream(store, &format!("{SKIPS_PREFIX}{view}"), 0).await?;
    let read = |record| {
        let newer = || HistoryError::unreadable(record, "a newer release wrote this; upgrade");
        EventAt::skipped_by(record, view).ok_or_else(newer)
    };
    records.iter().map(read).collect()
}

pub(super) async fn record(
    store: &dyn Store,
    view: &str,
    event: &EventAt,
    note: &Note,
) -> Result<(), HistoryError> {
    let stream = format!("{SKIPS_PREFIX}{view}");
    let data = serde_json::json!({
        "stream": event.stream, "version": event.version, "by": note.by, "why": note.why,
    });
    loop {
        let skips = load(store, view).await?;
        if skips.contains(event) {
            return Ok(());
        }
        match append_event(store, &stream, skips.len() as u64, "EventSkipped", &data).await {
            Err(StoreError::Conflict { .. }) => {}
            appended => return Ok(appended?),
        }
    }
}
