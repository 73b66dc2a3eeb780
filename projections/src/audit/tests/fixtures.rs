//! What the first release stored, which every later one must read alike.

use std::fs;

use sagafold::model::Event;

use super::*;

fn files() -> Vec<(PathBuf, Vec<u8>)> {
    let paths = fs::read_dir(fixture("store/log")).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect();
    files.sort();
    files
}

#[tokio::test]
async fn the_stored_log_and_the_export_verify_against_their_seal_and_stay_as_they_are() {
    let before = files();
    let seal: Seal = fs::read_to_string(fixture("export.seal")).unwrap().parse().unwrap();
    let stored = audit(EmbeddedLog::open_read_only(fixture("store")).await.unwrap()).await;
    for audit in [stored, sample().await] {
        let verification = audit.verify(Some(&seal)).await.unwrap();
        assert_eq!(verification.findings, []);
        assert_eq!((verification.events, verification.open), (seal.events(), 4));
        assert_eq!(audit.seal().await.unwrap(), seal);
        assert!(whole_export(&audit).await == fs::read_to_string(fixture("export.jsonl")).unwrap());
    }
    assert!(files() == before);
}

#[tokio::test]
async fn the_stored_log_can_be_written_to() {
    let dir = TempDir::new().unwrap();
    fs::create_dir(dir.path().join("log")).unwrap();
    for (path, bytes) in files() {
        fs::write(dir.path().join("log").join(path.file_name().unwrap()), bytes).unwrap();
    }
    let engine = sagafold::Engine::builder(()).open(dir.path()).await.unwrap();
    engine.operator("tester", "a test").pause("register-4").await.unwrap();
    let audit = Audit::open(Arc::clone(engine.store())).await.unwrap();
    assert_eq!(audit.verify(None).await.unwrap().findings, []);
}

#[tokio::test]
async fn every_type_of_event_is_in_them() {
    let types = sample().await.stats().await.unwrap().types;
    let others = ["NamespaceCreated", "PlanStored", "WindowClaimed", "EventSkipped"];
    let missing = Event::KINDS.iter().chain(&others).filter(|kind| !types.contains_key(**kind));
    assert_eq!(missing.collect::<Vec<_>>(), [&""; 0]);
}
