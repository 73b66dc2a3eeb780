//! Cursors, followers and the index.

use futures_util::{FutureExt, future::join_all};

use super::*;
use crate::store::log::index::{Entry, RunWriter};

#[tokio::test]
async fn cursor_from_elsewhere_is_refused() {
    let disk = SimDisk::new(0);
    let log = disk.writer().unwrap();
    log.append(&note("a", 0, Listing::Open)).await.unwrap();
    let (shared, restored) = (log.head().await.unwrap(), disk.fork().writer().unwrap());
    log.append(&note("a", 1, Listing::Open)).await.unwrap();
    let later = log.head().await.unwrap();

    let refused = async |log: &EmbeddedLog, cursor| {
        log.wait_for_log(cursor).await.unwrap();
        matches!(log.read_log(cursor).await, Err(StoreError::BadCursor))
    };
    assert!(refused(&restored, later).await, "past the end");
    restored.append(&note("a", 1, Listing::Open)).await.unwrap();
    assert!(refused(&restored, later).await, "the same position in another history");
    assert!(!refused(&restored, shared).await);

    let other = SimDisk::new(0).writer().unwrap();
    Workload::new(0).run(&other, 3).await.unwrap();
    for cursor in [shared, Cursor(1), Cursor(9 << 32), Cursor(u128::MAX)] {
        assert!(refused(&other, cursor).await, "{cursor:?}");
    }
}

#[tokio::test]
async fn follower_keeps_up_across_writers() {
    let (disk, mut workload) = (SimDisk::new(0), Workload::new(0));
    drop(disk.writer().unwrap());
    let follower = disk.reader().unwrap();
    for bursts in 1..12 {
        let (log, head) = (disk.writer().unwrap(), follower.head().await.unwrap());
        let (woken, ran) = tokio::join!(follower.wait_for_log(head), workload.run(&log, bursts));
        woken.and(ran).unwrap();
        workload.check(&follower, "following").await;
    }
}

#[tokio::test]
async fn reader_of_a_long_log_without_a_checkpoint_still_answers() {
    let (disk, mut workload) = (SimDisk::new(0), Workload::new(0));
    workload.run(&disk.writer().unwrap(), 60).await.unwrap();
    disk.store().child("log").remove_where(|name| name == "checkpoint").unwrap();
    workload.check(&disk.reader().unwrap(), "no checkpoint").await;
}

#[tokio::test]
async fn every_closed_stream_is_remembered_in_few_runs() {
    let disk = SimDisk::new(0);
    let appends: Vec<_> = (0..1500).map(|n| note(&format!("s{n}"), 0, Listing::Closed)).collect();
    let log = disk.writer().unwrap();
    for burst in appends.chunks(10) {
        append_all(&log, burst).await;
    }
    drop(log);
    for rebuilt in [false, true] {
        disk.store().child("log").remove_where(|name| rebuilt && name == "checkpoint").unwrap();
        let log = disk.writer().unwrap();
        for append in &appends {
            assert!(matches!(
                log.append(append).await,
                Err(StoreError::Conflict { length: 1, .. })
            ));
        }
    }
    assert!(disk.paths_ending(".index").len() < 16);
}

#[test]
fn run_finds_equal_hashes_across_blocks() {
    let segments = directory::claim(&SimDisk::new(0).store(), 1000).unwrap().0;
    let mut rng = fastrand::Rng::with_seed(1);
    let crowded = [0, u64::MAX / 3, u64::MAX].into_iter().flat_map(|hash| [hash; 600]);
    let hashes = (0..3000).map(|_| rng.u64(..) & !1).chain(crowded);
    let mut entries: Vec<_> =
        hashes.zip(0..).map(|(hash, position)| Entry { hash, position }).collect();
    entries.sort();
    let mut writer = RunWriter::new(&segments, entries.len() as u64).unwrap();
    entries.iter().for_each(|&entry| writer.push(entry).unwrap());
    let run = writer.finish().unwrap();
    for equal in entries.chunk_by(|a, b| a.hash == b.hash) {
        let positions = equal.iter().map(|entry| entry.position).collect();
        assert_eq!(run.find(equal[0].hash).ok(), Some(positions));
        assert_eq!(run.find(equal[0].hash ^ 1).ok(), Some(Vec::new()));
    }
}

#[tokio::test]
async fn lone_append_that_is_dropped_still_lands() {
    let log = SimDisk::new(0).writer().unwrap();
    for version in 0..40 {
        let (append, head) = (note("a", version, Listing::Open), log.head().await.unwrap());
        if version % 8 == 7 {
            drop(log.append(&append).now_or_never());
            log.wait_for_log(head).await.unwrap();
        } else {
            log.append(&append).await.unwrap();
        }
    }
}

async fn append_all(log: &EmbeddedLog, appends: &[Append]) {
    let outcomes = join_all(appends.iter().map(|append| log.append(append))).await;
    assert!(outcomes.iter().all(Result::is_ok), "{outcomes:?}");
}

fn large_note(stream: &str, version: u64, bytes: usize) -> Append {
    let mut append = note(stream, version, Listing::Open);
    append.events[0].data = format!(r#"{{"":"{}"}}"#, "x".repeat(bytes)).into();
    append
}

#[tokio::test]
async fn reads_cost_by_what_is_asked_for_and_not_by_history() {
    let disk = SimDisk::new(0);
    let sizes = Sizes { checkpoint: 100_000, ..SIZES };
    let log = EmbeddedLog::write_to(&disk.store(), sizes).unwrap();
    for version in 0..40 {
        log.append(&large_note("long", version, 200_000)).await.unwrap();
    }
    drop(log);
    disk.bytes_read();

    let log = EmbeddedLog::write_to(&disk.store(), sizes).unwrap();
    assert_eq!(log.open_streams().await.unwrap().streams.len(), 1);
    assert!(disk.bytes_read() < 2_000_000, "opening read the history");
    assert_eq!(read_stream(&log, "long", 0).await.unwrap().len(), 40);
    assert!(disk.bytes_read() < 3 * 40 * 200_000, "each page went back from the end");
}

#[tokio::test]
async fn appends_wait_for_room_in_a_group() {
    let log = EmbeddedLog::write_to(&SimDisk::new(0).store(), SIZES).unwrap();
    let appends: Vec<_> = (0..20).map(|n| large_note(&format!("s{n}"), 0, 1 << 20)).collect();
    append_all(&log, &appends).await;
    assert_eq!(log.open_streams().await.unwrap().streams.len(), 20);
}
