//! Rebuilding the lock queue from a store, at a cost that grows with the open sagas only.

use super::{HistoryError, decode, saga_id};
use crate::Name;
use crate::model::{Event, LockQueue};
use crate::store::{OpenStreams, Record, Store, read_stream};

/// The store's live lock requests.
pub async fn lock_queue(store: &dyn Store) -> Result<LockQueue, HistoryError> {
    locks_at(store, &store.open_streams().await?).await
}

/// The live lock requests as of a listing's cursor.
pub(crate) async fn locks_at(
    store: &dyn Store,
    open: &OpenStreams,
) -> Result<LockQueue, HistoryError> {
    let mut queue = LockQueue::default();
    for stream in &open.streams {
        let Some(from) = stream.queued_at else { continue };
        let records = read_stream(store, &stream.name, from).await?;
        for record in records.iter().take_while(|record| record.version < stream.length) {
            change_locks(&mut queue, record)?;
        }
    }
    Ok(queue)
}

pub(crate) enum LockChange {
    None,
    /// The saga asked, and has something to do about the answer if it is first or impatient.
    Requested {
        id: Name,
        impatient: bool,
    },
    /// These sagas are now first.
    Released(Vec<Name>),
}

/// Folds the next record of the global log into the queue.
pub(crate) fn change_locks(
    queue: &mut LockQueue,
    record: &Record,
) -> Result<LockChange, HistoryError> {
    let Some(id) = saga_id(&record.stream) else { return Ok(LockChange::None) };
    if record.kind == "LockReleased" {
        return Ok(LockChange::Released(queue.release(id)));
    }
    if record.kind == "LockRequested"
        && let Event::LockRequested(request) = decode(record)?
    {
        let (id, impatient) = (Name::from(id), request.until.is_some());
        queue.request(&id, record.version, request.keys);
        return Ok(LockChange::Requested { id, impatient });
    }
    Ok(LockChange::None)
}
