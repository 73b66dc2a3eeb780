//! Appends a second on a shared store, shaped like the four-step workload.
//!
//!     cargo bench -p sagafold --features postgres,eventstore --bench shared_store -- \
//!         URL CALLERS FOLLOWERS SECONDS

use std::{
    error::Error,
    sync::Arc,
    time::{Duration, Instant},
};

use chrono::{SubsecRound, Utc};
use sagafold::store::{Append, Cursor, Listing, Location, NewEvent, Store, StoreError};
use tokio::task::JoinSet;
use ulid::Ulid;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|a| a != "--bench").collect();
    let [url, callers, followers, seconds] = &arguments[..] else {
        eprintln!("usage: shared_store URL CALLERS FOLLOWERS SECONDS");
        return Ok(());
    };
    let store = Location::from(url).open(Duration::ZERO).await?;
    let cursor = store.open_streams().await?.cursor;
    let mut following: JoinSet<_> =
        (0..followers.parse::<usize>()?).map(|_| follow(store.clone(), cursor)).collect();

    let began = Instant::now();
    let end = began + Duration::from_secs(seconds.parse()?);
    let running: JoinSet<_> =
        (0..callers.parse::<usize>()?).map(|_| call(store.clone(), end)).collect();
    let sagas = running.join_all().await.into_iter().sum::<Result<u64, _>>()?;
    let rate = sagas as f64 / began.elapsed().as_secs_f64();
    if let Some(failed) = following.try_join_next() {
        failed??;
    }
    println!(
        "{callers} callers, {followers} following: {:.0} appends/s, enough for {rate:.0} sagas/s",
        5.0 * rate
    );
    Ok(store.close().await?)
}

/// Makes the five appends of one saga after another, and returns how many sagas that was.
async fn call(store: Arc<dyn Store>, end: Instant) -> Result<u64, StoreError> {
    let event = |kind: &str, bytes: usize| NewEvent {
        id: Ulid::new(),
        time: Utc::now().trunc_subsecs(6),
        kind: kind.into(),
        data: format!(r#"{{"x":"{}"}}"#, "x".repeat(bytes - 8)).into(),
    };
    let mut sagas = 0;
    while Instant::now() < end {
        let stream = format!("saga-{}", Ulid::new());
        for step in 0..5 {
            let first =
                if step == 0 { event("SagaStarted", 280) } else { event("StepCompleted", 80) };
            let (second, listing) = match step {
                4 => (event("SagaCompleted", 60), Listing::Closed),
                _ => (event("StepStarted", 30), Listing::Open),
            };
            let (stream, events) = (stream.as_str().into(), vec![first, second]);
            store.append(&Append { stream, version: 2 * step, events, listing }).await?;
        }
        sagas += 1;
    }
    Ok(sagas)
}

/// Reads the log as a worker does.
async fn follow(store: Arc<dyn Store>, mut cursor: Cursor) -> Result<(), StoreError> {
    loop {
        let page = store.read_log(cursor).await?;
        cursor = page.cursor;
        if !page.more {
            store.wait_for_log(cursor).await?;
        }
    }
}
