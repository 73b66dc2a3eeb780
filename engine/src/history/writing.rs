//! Giving events their ids and times.

use chrono::{SubsecRound, Utc};
use serde::Serialize;
use ulid::Ulid;

use super::listing;
use crate::model::{Payload, Time};
use crate::store::{Append, NewEvent, Store, StoreError, append_once};

/// The system's time, to the microsecond that stores keep.
pub(crate) fn now() -> Time {
    Utc::now().trunc_subsecs(6)
}

/// Ids for one append: a random one and its successors, which a store can keep compactly.
pub(crate) fn event_ids(time: Time) -> impl Iterator<Item = Ulid> {
    (Ulid::from_datetime(time.into()).0..).map(Ulid)
}

/// Appends one event at `version`, now, to a stream that no engine drives.
pub async fn append_event(
    store: &dyn Store,
    stream: &str,
    version: u64,
    kind: &str,
    data: &(impl Serialize + Sync),
) -> Result<(), StoreError> {
    append_once(store, &one_event(stream, version, kind, data)?).await
}

pub(super) fn one_event(
    stream: &str,
    version: u64,
    kind: &str,
    data: &impl Serialize,
) -> Result<Append, StoreError> {
    let time = now();
    let data = Payload::encode(data).map_err(|error| StoreError::BadAppend {
        stream: stream.into(),
        problem: error.to_string(),
    })?;
    let id = Ulid::from_datetime(time.into());
    let events = vec![NewEvent { id, time, kind: kind.into(), data: data.to_string().into() }];
    let listing = listing(stream, [kind]);
    Ok(Append { stream: stream.into(), version, events, listing })
}
