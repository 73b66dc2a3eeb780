//! The embedded log alone, under appends shaped like a four-step saga's.
//!
//!     cargo bench -p sagafold --bench log -- write DIR CALLERS SAGAS [OPEN_SAGAS]
//!     cargo bench -p sagafold --bench log -- read DIR
//!     cargo bench -p sagafold --bench log -- long DIR EVENTS
//!
//! Each prints one JSON line. With no arguments, all three run in a temporary directory.

use std::{
    error::Error,
    fs,
    io::{Seek, Write},
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use chrono::{SubsecRound, Utc};
use futures_util::future::try_join_all;
use sagafold::{
    Name,
    store::{Append, EmbeddedLog, Listing, LogPage, NewEvent, Store, StoreError, read_stream},
};
use serde_json::json;
use ulid::Ulid;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// Each append's two events, by type and bytes of JSON: 640 in all.
const SAGA: [[(&str, usize); 2]; 5] = [
    [("SagaStarted", 250), ("StepStarted", 18)],
    [("StepCompleted", 75), ("StepStarted", 18)],
    [("StepCompleted", 75), ("StepStarted", 18)],
    [("StepCompleted", 75), ("StepStarted", 18)],
    [("StepCompleted", 75), ("SagaCompleted", 18)],
];
/// A tenth of sagas add three of these.
const UNDO: [(&str, usize); 2] = [("Compensated", 18), ("CompensationStarted", 18)];

#[tokio::main]
async fn main() -> Outcome {
    let args: Vec<_> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["write", dir, callers, sagas, ref open @ ..] => {
            let open = open.first().map_or(Ok(0), |open| open.parse())?;
            write(dir.as_ref(), callers.parse()?, sagas.parse()?, open).await
        }
        ["read", dir] => read(dir.as_ref()).await,
        ["long", dir, events] => long(dir.as_ref(), events.parse()?).await,
        [] => {
            let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
            for (callers, sagas) in [(1, 3_000), (64, 64_000), (1024, 512_000)] {
                write(dir.path(), callers, sagas, 0).await?;
            }
            read(dir.path()).await?;
            long(dir.path(), 300_000).await
        }
        _ => Err("usage: write DIR CALLERS SAGAS [OPEN_SAGAS] | read DIR | long DIR EVENTS".into()),
    }
}

fn append(stream: &Name, version: u64, shape: [(&'static str, usize); 2], last: bool) -> Append {
    static JSON: [u8; 256] = [b'0'; 256];
    let time = Utc::now().trunc_subsecs(6);
    let first = Ulid::from_parts(time.timestamp_millis() as u64, fastrand::u128(..) >> 49);
    let events = (first.0..).zip(shape).map(|(id, (kind, bytes))| {
        let (kind, data) = (Name::new_static(kind), Bytes::from_static(&JSON[..bytes]));
        NewEvent { id: Ulid(id), time, kind, data }
    });
    let listing = if last { Listing::Closed } else { Listing::Open };
    Append { stream: stream.clone(), version, events: events.collect(), listing }
}

/// Runs `sagas` in all from `callers` tasks, each saga for at most `appends` appends.
async fn drive(log: &Arc<EmbeddedLog>, callers: u64, sagas: u64, appends: usize) -> Outcome {
    let tasks = (0..callers).map(|caller| {
        let log: Arc<dyn Store> = log.clone();
        tokio::spawn(async move {
            for saga in (caller..sagas).step_by(callers as usize) {
                let stream = format!("saga-{}", Ulid::new()).into();
                let count = if saga % 10 == 9 { 8 } else { 5 };
                for at in 0..count.min(appends) {
                    let shape = *SAGA.get(at).unwrap_or(&UNDO);
                    log.append(&append(&stream, 2 * at as u64, shape, at + 1 == count)).await?;
                }
            }
            Ok::<_, StoreError>(())
        })
    });
    Ok(try_join_all(tasks).await?.into_iter().collect::<Result<(), _>>()?)
}

async fn write(dir: &Path, callers: u64, sagas: u64, open: u64) -> Outcome {
    let log = Arc::new(EmbeddedLog::open(dir, Duration::ZERO).await?);
    drive(&log, callers, open, 2).await?;
    let (bytes_before, bare_sync) = (size(dir)?, bare_sync(dir)?);
    let began = Instant::now();
    drive(&log, callers, sagas, usize::MAX).await?;
    let seconds = began.elapsed().as_secs_f64();
    log.close().await?;
    let appends = sagas as f64 * 5.3;
    let report = json!({
        "callers": callers,
        "sagas_per_s": (sagas as f64 / seconds).round(),
        "append_us": (seconds * 1e6 * callers as f64 / appends).round(),
        "bare_sync_us": bare_sync.as_micros(),
        "bytes_per_saga": size(dir)?.saturating_sub(bytes_before) / sagas.max(1),
    });
    println!("{report}");
    Ok(())
}

/// The mean time to write and sync one append's bytes over zeros, with no store at all.
fn bare_sync(dir: &Path) -> Outcome<Duration> {
    const WRITES: u32 = 1500;
    let mut file = tempfile::tempfile_in(dir)?;
    file.write_all(&vec![0; 1 << 18])?;
    file.sync_all()?;
    file.rewind()?;
    let began = Instant::now();
    for _ in 0..WRITES {
        file.write_all(&[1; 170])?;
        file.sync_data()?;
    }
    Ok(began.elapsed() / WRITES)
}

fn size(dir: &Path) -> Outcome<u64> {
    fs::read_dir(dir.join("log"))?.map(|entry| Ok(entry?.metadata()?.len())).sum()
}

/// Opens the store and reads its open streams, as recovery does, and then the whole log.
async fn read(dir: &Path) -> Outcome {
    let began = Instant::now();
    let log = EmbeddedLog::open(dir, Duration::ZERO).await?;
    let open = log.open_streams().await?.streams;
    let open_ms = began.elapsed().as_millis();
    for stream in &open {
        assert_eq!(read_stream(&log, &stream.name, 0).await?.len() as u64, stream.length);
    }
    let recover_ms = began.elapsed().as_millis();

    let began = Instant::now();
    let reader = EmbeddedLog::open_read_only(dir).await?;
    let mut page = reader.read_log(Default::default()).await?;
    let oldest = &page.records.first().ok_or("the store is empty")?.stream;
    assert!(!read_stream(&reader, oldest, 0).await?.is_empty());
    let reader_first_stream_ms = began.elapsed().as_millis();

    let (began, mut events) = (Instant::now(), 0);
    page = LogPage { more: true, ..LogPage::default() };
    while page.more {
        page = reader.read_log(page.cursor).await?;
        events += page.records.len();
    }
    let report = json!({
        "open_streams": open.len(),
        "open_ms": open_ms,
        "open_and_read_them_ms": recover_ms,
        "reader_first_stream_ms": reader_first_stream_ms,
        "events": events,
        "read_log_events_per_s": (events as f64 / began.elapsed().as_secs_f64()).round(),
    });
    println!("{report}");
    Ok(())
}

/// Reads one long stream from its start.
async fn long(dir: &Path, events: u64) -> Outcome {
    let log = EmbeddedLog::open(dir, Duration::ZERO).await?;
    let stream = format!("saga-{}", Ulid::new()).into();
    log.append(&append(&stream, 0, SAGA[0], false)).await?;
    let versions: Vec<_> = (2..events).step_by(2).collect();
    // An append to an open stream is accepted when first polled, so these keep their order.
    for burst in versions.chunks(30) {
        let appends: Vec<_> = burst.iter().map(|&at| append(&stream, at, SAGA[1], false)).collect();
        try_join_all(appends.iter().map(|append| log.append(append))).await?;
    }
    let began = Instant::now();
    let read = read_stream(&log, &stream, 0).await?.len();
    println!("{}", json!({ "events": read, "read_stream_ms": began.elapsed().as_millis() }));
    Ok(())
}
