//! What an engine shows of itself: traces, spans, metrics and health.

use metrics_exporter_prometheus::PrometheusBuilder;
use sagafold::{Awaited, Error, Start, Status, Trace};

use crate::log::Log;
use crate::rig::*;

const TRACEPARENT: &str = "00-0123456789abcdef0123456789abcdef-00000000000000a1-00";

fn traces(world: &World) -> Vec<Trace> {
    world.seen().into_iter().map(|seen| seen.trace).collect()
}

#[tokio::test(start_paused = true)]
async fn the_callers_trace_reaches_every_call_across_a_restart() {
    let mut rig = Rig::new(chain("pay", &["a", "b"])).await;
    rig.world.next("a", [Act::Hang]);
    rig.world.next("b", [Act::Reject]);
    let trace = Trace::parse(TRACEPARENT, Some("vendor=7")).unwrap();
    rig.start_with(Start::id("1").trace(trace.clone()), 0).await;
    rig.crash().await;
    failure(rig.outcome("1").await);
    assert_eq!(trace.tracestate(), Some("vendor=7"));
    assert_eq!(traces(&rig.world), vec![trace; 4]);
}

#[tokio::test(start_paused = true)]
async fn a_saga_with_no_trace_begins_one_and_shares_it_with_its_children() {
    let mut s = plan("order");
    let made = s.step("a", s.input(), act).compensate(undo);
    let made = s.child("ship", made, &chain("ship", &["b"])).output();
    let rig = Rig::new(s.finish(made).unwrap()).await;
    _ = (rig.run("1").await, rig.run("2").await);
    let [parent, child, other, _] = &traces(&rig.world)[..] else { panic!("not four calls") };
    assert!(parent == child && parent.id() != other.id());
    assert_eq!(Trace::parse(parent.traceparent(), None).as_ref(), Some(parent));
}

#[tokio::test(start_paused = true)]
async fn spans_name_the_saga_and_the_attempt_and_hold_no_payload() {
    let log = Log::capture();
    let rig = Rig::new(chain("pay", &["a", "b"])).await;
    rig.world.next("b", [Act::Unknown, Act::Reject]);
    rig.start_with(Start::id("1").trace(Trace::parse(TRACEPARENT, None).unwrap()), 424_242_424)
        .await;
    failure(rig.outcome("1").await);

    let log = log.text();
    let saga = format!(r#"saga{{id="1" saga="pay" trace_id="{}"}}"#, &TRACEPARENT[3..35]);
    assert!(log.contains(&format!(r#"{saga}:attempt{{step="b" op="action" attempt=2}}"#)), "{log}");
    for private in ["42424242", "declined", "connection reset"] {
        assert!(!log.contains(private), "{log}");
    }
}

#[tokio::test(start_paused = true)]
async fn metrics_count_what_happened_from_when_the_recorder_came() {
    let rig = Rig::new(chain("pay", &["a", "b"])).await;
    _ = rig.run("before").await;
    let recorder = PrometheusBuilder::new().build_recorder();
    let _guard = metrics::set_default_local_recorder(&recorder);
    sagafold::describe_metrics();
    rig.world.next("a", [Act::DoneAfter(2 * SECOND)]);
    _ = (rig.run("1").await, rig.run("1").await);
    rig.world.next("b", [Act::Reject]);
    rig.world.next("undo a", [Act::Reject]);
    rig.start("2").await;

    let page = recorder.handle().render();
    for line in [
        r#"sagafold_sagas_started_total{saga="pay"} 2"#,
        r#"sagafold_sagas_ended_total{saga="pay",status="completed"} 1"#,
        r#"sagafold_saga_duration_seconds_sum{saga="pay"} 2"#,
        r#"sagafold_calls_total{saga="pay",step="a",op="action",outcome="done"} 2"#,
        r#"sagafold_calls_total{saga="pay",step="a",op="compensate",outcome="rejected"} 1"#,
        r#"sagafold_call_duration_seconds_sum{saga="pay",step="a",op="action"} 2"#,
        r#"sagafold_stuck_events_total{saga="pay",step="a"} 1"#,
        "sagafold_append_duration_seconds_count 7",
    ] {
        assert!(page.lines().any(|it| it == line), "no {line} in {page}");
    }
    let manual = include_str!("../../../docs/monitoring.md");
    let described = page.lines().filter_map(|line| line.strip_prefix("# HELP ")?.split(' ').next());
    assert_eq!(described.filter(|name| manual.contains(&format!("`{name}`"))).count(), 7);
}

#[tokio::test(start_paused = true)]
async fn a_caller_can_stop_waiting_when_its_saga_is_stuck() {
    let rig = Rig::new(chain("pay", &["a", "b"])).await;
    rig.world.always("b", Act::Reject);
    rig.world.next("undo a", [Act::Reject; 2]);
    let stuck = rig.start_with("1", 0).await.outcome_or_stuck().await.unwrap();
    assert_eq!(stuck, Awaited::Open(Status::Stuck));
    assert!(rig.engine.health().await.is_ok());

    let mended = rig.start_with("2", 0).await;
    rig.operator().retry("2").await.unwrap();
    pass(MS).await;
    assert!(matches!(mended.outcome_or_stuck().await.unwrap(), Awaited::Settled(_)));
}

#[tokio::test(start_paused = true)]
async fn an_engine_that_shuts_down_is_unhealthy() {
    let rig = Rig::new(chain("pay", &["a"])).await;
    rig.engine.shutdown(SECOND).await.unwrap();
    assert!(matches!(rig.engine.health().await, Err(Error::ShutDown)));
}
