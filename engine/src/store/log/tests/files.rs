//! The log on a real file system.

use std::fs;

use super::{workload::whole_log, *};

async fn open(dir: impl AsRef<Path>) -> Result<EmbeddedLog> {
    EmbeddedLog::open(dir, Duration::ZERO).await
}

fn names(dir: impl AsRef<Path>) -> Vec<String> {
    let mut names = folder(dir.as_ref()).unwrap().list().unwrap();
    names.sort();
    names
}

#[tokio::test]
async fn directory_that_is_not_a_store_is_refused_untouched() {
    for file in ["notes.txt", "log", "log/app.log", "log/head"] {
        let dir = TempDir::new().unwrap();
        let path = dir.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, "someone's text").unwrap();
        for error in [open(&dir).await, EmbeddedLog::open_read_only(&dir).await, open(&path).await]
        {
            assert!(matches!(error, Err(StoreError::Unusable { .. })), "{file}: {error:?}");
        }
        assert_eq!((names(&dir).len(), names(path.parent().unwrap()).len()), (1, 1));
        assert_eq!(fs::read(path).unwrap(), b"someone's text");
    }
}

#[tokio::test]
async fn store_is_made_in_an_empty_directory_and_then_shares_it() {
    let dir = TempDir::new().unwrap();
    fs::create_dir(dir.path().join("lost+found")).unwrap();
    fs::write(dir.path().join(".gitkeep"), "").unwrap();
    open(&dir).await.unwrap().append(&note("a", 0, Listing::Open)).await.unwrap();
    fs::write(dir.path().join("payments.db"), "").unwrap();
    assert_eq!(whole_log(&open(&dir).await.unwrap()).await.unwrap().len(), 1);
    assert_eq!(names(dir.path().join("log")), ["00000000.segment", "head"]);
}

#[tokio::test]
async fn reading_creates_nothing() {
    let dir = TempDir::new().unwrap();
    let error = EmbeddedLog::open_read_only(dir.path().join("missing")).await.unwrap_err();
    assert!(error.to_string().contains("no store there"), "{error}");
    assert!(names(&dir).is_empty());
}

#[tokio::test]
async fn second_writer_waits_for_the_first() {
    let dir = TempDir::new().unwrap();
    let first = open(&dir).await.unwrap();
    let impatient = EmbeddedLog::open(&dir, Duration::from_millis(30)).await;
    assert!(matches!(impatient, Err(StoreError::InUse { .. })));

    let (second, closed) = tokio::join!(EmbeddedLog::open(&dir, Duration::MAX), first.close());
    closed.unwrap();
    assert!(matches!(first.append(&note("a", 0, Listing::Open)).await, Err(StoreError::Closed)));
    second.unwrap().append(&note("a", 0, Listing::Open)).await.unwrap();
}

#[cfg(unix)]
#[tokio::test]
async fn files_are_private_and_readers_need_no_write_access() {
    use std::os::unix::fs::PermissionsExt;

    let dir = TempDir::new().unwrap();
    let (store, mut workload) = (dir.path().join("new/store"), Workload::new(0));
    workload.run(&EmbeddedLog::write_to(&folder(&store).unwrap(), TINY).unwrap(), 9).await.unwrap();
    let files = names(store.join("log")).into_iter().map(|name| store.join("log").join(name));
    for path in files.chain([store.clone(), store.join("log")]) {
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0, "{path:?}");
        if path.is_file() {
            fs::set_permissions(path, fs::Permissions::from_mode(0o400)).unwrap();
        }
    }
    let reader = EmbeddedLog::open_read_only(&store).await.unwrap();
    workload.check(&reader, "read-only").await;
    assert!(matches!(reader.append(&note("a", 0, Listing::Open)).await, Err(StoreError::ReadOnly)));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn readers_and_backups_race_a_live_writer() {
    let dir = TempDir::new().unwrap();
    let store = folder(&dir.path().join("store")).unwrap();
    let log = EmbeddedLog::write_to(&store, TINY).unwrap();
    let steady = EmbeddedLog::read_from(&store, TINY).unwrap();
    let writing = tokio::spawn(async move {
        let mut workload = Workload::new(3);
        workload.run(&log, 200).await.map(|()| workload)
    });

    let mut seen = Vec::new();
    for copy in (0..).map(|n| dir.path().join(format!("copy-{n}"))) {
        let fresh = EmbeddedLog::read_from(&store, TINY).unwrap();
        seen.extend([contents(&fresh).await.unwrap().log, contents(&steady).await.unwrap().log]);
        if seen.len() < 8 {
            let end = fresh.backup(&copy, &[]).await.unwrap();
            let copy = open(copy).await.unwrap();
            assert_eq!(copy.head().await.unwrap(), end);
            seen.push(contents(&copy).await.unwrap().log);
        }
        if writing.is_finished() {
            break;
        }
    }
    writing.await.unwrap().unwrap().check(&steady, "a reader that followed").await;
    let all = whole_log(&steady).await.unwrap();
    assert!(seen.iter().all(|part| all.starts_with(part)));
    assert!(matches!(steady.backup(&dir, &[]).await, Err(StoreError::Unusable { .. })));
}
