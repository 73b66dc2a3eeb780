//! Stories, graphs, the tail and statistics.

use sagafold::model::Time;
use sagafold::{Cx, Engine, Plan, Retry, Status, StepError, Wait};

use super::*;

fn blocker(story: &Story) -> Option<(&str, Status)> {
    story.report.waits.iter().find_map(|wait| match wait {
        Wait::Lock { behind, .. } => behind.as_ref().map(|(id, status)| (id.as_str(), *status)),
        _ => None,
    })
}

#[tokio::test]
async fn a_story_names_who_blocks_the_lock_now_and_then() {
    let audit = sample().await;
    let now = audit.show("transfer-5", At::Now).await.unwrap();
    assert_eq!(blocker(&now), Some(("transfer-4", Status::Stuck)));

    let then = audit.show("transfer-2", At::Version(1)).await.unwrap();
    assert_eq!((then.report.status, then.timeline.len()), (Status::Waiting, 2));
    assert_eq!(blocker(&then), Some(("transfer-1", Status::Running)));
    let by_time = audit.show("transfer-2", At::Time(then.report.updated_at)).await;
    assert!(matches!(&by_time, Ok(it) if blocker(it) == blocker(&then)), "{by_time:?}");

    let duplicate = audit.show("transfer-2-again", At::Now).await.unwrap();
    assert_eq!(duplicate.report.id, "transfer-2");
}

#[tokio::test]
async fn a_point_outside_a_sagas_history_is_refused() {
    let audit = sample().await;
    for at in [At::Version(99), At::Time(Default::default())] {
        assert!(matches!(audit.show("cancel-2", at).await, Err(AuditError::NoSuchPoint { .. })));
    }
    assert!(matches!(audit.show("cancel-9", At::Now).await, Err(AuditError::NotFound(_))));
}

#[tokio::test]
async fn a_saga_that_breaks_the_rules_is_still_told() {
    let mut log = Log::sample().await;
    let length = sample().await.show("transfer-1", At::Now).await.unwrap().timeline.len();
    log.insert(log.find("transfer-1", "StepStarted", "debit"), "SagaCompleted", "{}");
    let story = audit(log.in_memory().await).await.show("transfer-1", At::Now).await.unwrap();
    assert_eq!((story.report.status, story.timeline.len()), (Status::Running, length + 1));
    assert!(story.fault.unwrap().contains("SagaCompleted is not allowed"));
}

#[tokio::test(start_paused = true)]
async fn a_wide_fan_out_and_a_long_outage_are_abridged_and_their_cause_is_kept() {
    let mut s = Plan::<(), Vec<u32>>::new("refund-all");
    let outage = async |cx: Cx<()>, ()| match cx.attempt() {
        ..500 => Err(StepError::not_yet("down")),
        _ => Ok(()),
    };
    s.step("wake", (), outage)
        .retry(Retry::attempts(500).every(Duration::from_millis(1)))
        .read_only();
    let refund =
        async |_, item| if item == 1234 { Err(StepError::reject("expired")) } else { Ok(()) };
    s.for_each("refund", s.input(), refund).concurrency(8).compensate(async |_, _, _| Ok(()));
    let saga = s.finish(()).unwrap();
    let store = Arc::new(MemoryStore::new());
    let epoch = tokio::time::Instant::now();
    let builder = Engine::builder(()).clock(move || Time::UNIX_EPOCH + epoch.elapsed());
    let engine = builder.saga(&saga).open_store(store.clone()).await.unwrap();
    engine.start(&saga, "1", (0..2000).collect()).await.unwrap().ended().await.unwrap();

    let story = Audit::open(store).await.unwrap().show("1", At::Now).await.unwrap();
    let (mut shown, mut left_out) = (Vec::new(), 0);
    for line in story.abridged() {
        match line {
            Line::Shown(moment) => shown.push(moment.summary()),
            Line::LeftOut(moments) => left_out += moments.len(),
        }
    }
    assert!(shown.len() < 60 && shown.len() + left_out == story.timeline.len(), "{shown:#?}");
    for kept in ["called (attempt 500)", r#": "expired""#, "saga compensated"] {
        assert!(shown.iter().any(|line| line.ends_with(kept)), "{kept} in {shown:#?}");
    }
}

#[tokio::test]
async fn names_cannot_break_out_of_a_graph() {
    let name = r#"a"] --> x["<b>`*direction TB*` #1; é"#;
    let mut s = Plan::<(), ()>::new("odd");
    s.when("ask", (), |()| false, |s| _ = s.step(name, (), async |_, ()| Ok(())).read_only());
    let saga = s.finish(()).unwrap();
    let store = Arc::new(MemoryStore::new());
    let engine = Engine::builder(()).saga(&saga).open_store(store.clone()).await.unwrap();
    engine.start(&saga, "%%{init}", ()).await.unwrap().ended().await.unwrap();

    let graph = Audit::open(store).await.unwrap().show("%%{init}", At::Now).await.unwrap().graph();
    let escaped = "a#34;#93;#32;#45;#45;#62;#32;x#91;#34;#60;b#62;#96;#42;direction#32;TB#42;#96;#32;#35;1#59;#32;é";
    let expected = [
        "flowchart TD",
        r#"    saga(["odd #37;#37;#123;init#125;<br/>completed"])"#,
        r#"    s0{"ask<br/>done"}:::done"#,
        &format!(r#"    s1["{escaped}<br/>skipped"]:::skipped"#),
        "    saga --> s0",
        "    s0 -->|yes| s1",
    ];
    assert_eq!(graph.lines().take(6).collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn statistics_count_sagas_by_status() {
    use Status::*;
    let stats = sample().await.stats().await.unwrap();
    let transfers = &stats.sagas["transfer"];
    assert_eq!(
        transfers.statuses,
        [(Waiting, 2), (Stuck, 1), (Completed, 2), (Compensated, 1)].into()
    );
    assert_eq!(transfers.failed_attempts, 8);
    let Durations { p50, p99, max } = transfers.durations.unwrap();
    assert!(p50 < 1.0 && p99 > 0.98 * max && max.round() == 15.0 * 60.0, "{p50} {p99} {max}");
    assert_eq!(stats.oldest_open.unwrap().0, "transfer-4");
    assert_eq!(stats.types.values().sum::<u64>(), stats.events);
}
