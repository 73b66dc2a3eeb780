//! Rebuilding the lock queue from a store, at a cost that grows with the open sagas only.

use super::{HistoryError, decode, saga_id};
use crate::Name;
use crate::model::{Event, LockQueue};
use crate::store::{OpenStreams, Record, Store, read_stream};

/// The store's live lock requests.
pub async fn lock_queue(store: &dyn Store) -> Result<LockQueue, HistoryError> {
    Ok(locks_at(store, &store.open_streams().await?).await?.0)
}

/// The live lock requests as of a listing's cursor, and the sagas that can act on them.
pub(crate) async fn locks_at(
    store: &dyn Store,
    open: &OpenStreams,
) -> Result<(LockQueue, Vec<Name>), HistoryError> {
    let (mut queue, mut concerned) = (LockQueue::default(), Vec::new());
    for stream in &open.streams {
        let Some(from) = stream.queued_at else { continue };
        let records = read_stream(store, &stream.name, from).await?;
        for record in records.iter().take_while(|record| record.version < stream.length) {
            concerned.extend(change_locks(&mut queue, record)?);
        }
    }
    concerned.retain(|id| queue.contains(id));
    Ok((queue, concerned))
}

/// Folds the next record of the global log into the queue, and returns the sagas that can act on
/// the change: those that are now first, and one that asked and will not wait for ever.
pub(crate) fn change_locks(
    queue: &mut LockQueue,
    record: &Record,
) -> Result<Vec<Name>, HistoryError> {
    let Some(id) = saga_id(&record.stream) else { return Ok(Vec::new()) };
    if record.kind == "LockReleased" {
        return Ok(queue.release(id));
    }
    if record.kind == "LockRequested"
        && let Event::LockRequested(request) = decode(record)?
    {
        let id = Name::from(id);
        queue.request(&id, record.version, request.keys);
        if request.until.is_some() || queue.ahead_of(&id).is_none() {
            return Ok(vec![id]);
        }
    }
    Ok(Vec::new())
}
