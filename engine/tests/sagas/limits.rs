//! The constants of `sagafold::limits`: the manual's table, what happens past them, and growth below.

use std::collections::BTreeMap;

use sagafold::limits::*;
use sagafold::store::{Append, Listing, NewEvent, Record, read_stream};
use sagafold::{Delivery, Error, FailureKind, Payload, Retry, Signal, Start, Status};

use crate::rig::*;

macro_rules! by_name {
    ($($name:ident)*) => { BTreeMap::from([$((stringify!($name), $name)),*]) };
}

#[test]
fn the_manual_gives_every_limit() {
    let limits = by_name!(
        VALUE_BYTES LIST_BYTES FAN_OUT_ITEMS VALUE_DEPTH ID_BYTES NAME_BYTES MESSAGE_BYTES
        TRACE_STATE_BYTES KEYS STEPS SAGA_FILE_BYTES SIGNALS CHILD_DEPTH STREAM_EVENTS RUNNING_SAGAS
        STREAM_NAME_BYTES EVENT_BYTES APPEND_BYTES APPEND_EVENTS
    );
    for line in include_str!("../../src/limits.rs").lines() {
        let name = line.strip_prefix("pub const ").and_then(|rest| rest.split(':').next());
        assert!(name.is_none_or(|name| limits.contains_key(name)), "add to this test: {line}");
    }
    let row = |line: &'static str| {
        let [_, _, name, limit, ..] = line.split('|').collect::<Vec<_>>()[..] else { return None };
        let name = name.trim().strip_prefix('`')?.strip_suffix('`')?;
        let mut words = limit.split_whitespace();
        let number: f64 = words.next()?.replace(',', "").parse().ok()?;
        Some((
            name,
            (number * if words.next() == Some("MiB") { 1_048_576.0 } else { 1.0 }) as usize,
        ))
    };
    let manual = include_str!("../../../docs/limits.md").lines().filter_map(row);
    assert_eq!(manual.collect::<BTreeMap<_, _>>(), limits);
}

/// The most bytes that were allocated at once, and all that ever were, which stands in for time.
fn cost(work: impl Future<Output = ()>) -> [u64; 2] {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let used = allocation_counter::measure(|| runtime.block_on(work));
    [used.bytes_max, used.bytes_total]
}

#[test]
fn a_start_past_a_limit_is_refused_without_being_stored_or_multiplied() {
    let long = "x".repeat(4 * VALUE_BYTES);
    let [peak, _] = cost(async {
        let rig = Rig::new(chain("pay", &["a"])).await;
        let (before, one) = (rig.site.store.head().await.unwrap(), "1".parse::<Payload>().unwrap());
        let keyed = (0..=KEYS).fold(Start::id("1"), |start, key| start.key(&key.to_string(), 1));
        for (start, input, remedy) in [
            (Start::id(&long), one.clone(), "shorten it to at most 256"),
            (keyed, one, "over 256 business keys"),
            (Start::id("1"), Payload::new(&long).unwrap(), "the limit is 1048576"),
        ] {
            let error = rig.engine.start_json("pay", start, input).await.unwrap_err();
            assert!(matches!(error, Error::Invalid(_)) && error.to_string().len() < 200);
            assert!(error.to_string().contains(remedy), "{error}");
        }
        assert_eq!(rig.site.store.head().await.unwrap(), before);
    });
    assert!(peak < 6 * long.len() as u64, "{peak}");
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    assert!(deep.parse::<Payload>().unwrap_err().to_string().contains("flatten it"));
}

fn fan_out() -> Numbers<()> {
    let mut s = plan("refunds");
    let list = async |_, items| Ok(vec![0u8; items as usize]);
    let list = s.step("list", s.input(), list).compensate(undo);
    s.for_each("refund", list, async |_, _| Ok(())).read_only();
    s.finish(()).unwrap()
}

#[test]
fn too_wide_a_fan_out_is_refused_before_its_items_take_memory() {
    let [peak, _] = cost(async {
        let rig = Rig::new(fan_out()).await;
        let run = rig.start_with("1", FAN_OUT_ITEMS as u64 + 1).await;
        let refusal = failure(run.outcome().await.unwrap());
        assert_eq!(refusal.kind, FailureKind::Unusable);
        assert!(refusal.message.contains("1000001 items"), "{refusal}");
        assert_eq!(rig.world.calls(), ["undo list blind"]);
    });
    assert!(peak < 12 * FAN_OUT_ITEMS as u64, "{peak}");
}

#[test]
fn plans_are_limited_in_steps_and_in_depth_of_children() {
    let long = |steps| {
        let mut s = plan("long");
        (0..steps).for_each(|step: usize| s.sleep(&step.to_string(), MS));
        s.finish(())
    };
    long(STEPS).unwrap();
    assert!(long(STEPS + 1).unwrap_err().to_string().contains("over 4096 steps"));

    let parent = |child: Numbers, depth: usize| {
        let mut s = plan(&format!("level{depth}"));
        let made = s.child("child", s.input(), &child).output();
        s.finish(made)
    };
    let deepest = (0..CHILD_DEPTH).try_fold(chain("leaf", &["a"]), parent).unwrap();
    let error = parent(deepest.clone(), CHILD_DEPTH).unwrap_err().to_string();
    assert!(error.contains("more than 32 deep"), "{error}");
    cost(async {
        assert_eq!(Rig::new(deepest).await.run("1").await, sagafold::Outcome::Completed(1))
    });
}

const GO: Signal<u64> = Signal::new("go");

/// Sleeps, and then waits for so many signals.
async fn flooded(waits: u64) -> Rig<()> {
    let mut s = plan("waits");
    s.sleep("nap", HOUR);
    (0..waits).for_each(|wait| _ = s.wait(&wait.to_string(), GO, HOUR).output());
    let rig = Rig::new(s.finish(()).unwrap()).await;
    rig.start("1").await;
    for sent in 0..2 * waits {
        let delivery = rig.engine.signal("1", GO, &sent.to_string(), 0).await.unwrap();
        assert_eq!(delivery, if sent < waits { Delivery::Accepted } else { Delivery::Late });
    }
    rig
}

#[tokio::test(start_paused = true)]
async fn a_saga_keeps_no_more_signals_than_it_has_waits() {
    const { assert!(SIGNALS == STEPS) };
    let events = flooded(3).await.site.events("1").await;
    assert_eq!(events.iter().filter(|event| *event == "SignalReceived").count(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_grows_too_long_is_slowed_and_nothing_is_dropped() {
    let mut s = plan("pay");
    s.step("a", s.input(), act)
        .retry_compensation(Retry::attempts(99).every(SECOND))
        .compensate(undo);
    s.step("b", s.input(), act).read_only();
    let mut rig = Rig::new(s.finish(()).unwrap()).await;
    rig.world.always("b", Act::Reject);
    rig.world.always("undo a", Act::NotYet);
    rig.start("1").await;
    rig.engine.shutdown(MS).await.unwrap();

    // Half a year of attempts, but for the last few.
    let mut stream = read_stream(&*rig.site.store, "saga-1", 0).await.unwrap();
    let Record { id, time, version, .. } = stream.pop().unwrap();
    let (kind, data) = ("SagaResumed".into(), r#"{"by":"x","why":"y"}"#.into());
    let events = vec![NewEvent { id, time, kind, data }; 1000];
    for version in (version + 1..).step_by(1000).take(STREAM_EVENTS / 1000) {
        let (stream, events, listing) = ("saga-1".into(), events.clone(), Listing::Open);
        rig.site.store.append(&Append { stream, version, events, listing }).await.unwrap();
    }
    rig.crash().await;
    pass(59 * MINUTE).await;
    let attempts = rig.world.count("undo a");
    assert!((15..20).contains(&attempts), "its two steps allow 40 more events, not {attempts}");
    assert_eq!(rig.status("1").await, Status::Stuck);

    rig.world.always("undo a", Act::Done);
    pass(2 * MINUTE).await;
    assert!(rig.engine.open_sagas().await.unwrap().is_empty());
}

#[test]
fn ten_times_the_work_takes_no_more_than_ten_times_the_memory_and_allocation() {
    fn check(what: &str, usual: u64, work: impl AsyncFn(u64)) {
        let [small, large] = [usual, 10 * usual].map(|size| cost(work(size)));
        // A vector or table that has just doubled accounts for the rest.
        assert!((0..2).all(|at| large[at] <= 16 * small[at]), "{what}: {small:?}, then {large:?}");
    }
    check("fan-out items", 300, async |items| {
        Rig::new(fan_out()).await.start_with("1", items).await.ended().await.unwrap();
    });
    check("steps and signals", 20, async |waits| _ = flooded(waits).await.outcome("1").await);
    check("sagas in flight", 100, async |sagas| {
        let rig = Rig::new(chain("pay", &["a"])).await;
        rig.world.always("a", Act::DoneAfter(20 * SECOND));
        for id in 0..sagas {
            rig.start(&id.to_string()).await;
        }
        pass(MINUTE).await;
    });
    check("events in a stream", 100, async |attempts| {
        let mut s = plan("pay");
        s.step("a", s.input(), act).retry(Retry::attempts(attempts as u32).every(MS)).read_only();
        let rig = Rig::new(s.finish(()).unwrap()).await;
        rig.world.always("a", Act::NotYet);
        failure(rig.run("1").await);
    });
    check("bytes in a value", 100_000, async |bytes| {
        let mut s = plan("pay");
        let text = s.compute("text", s.input(), |bytes| "x".repeat(bytes as usize));
        let rig = Rig::new(s.finish(text).unwrap()).await;
        rig.start_with("1", bytes).await.ended().await.unwrap();
    });
}

#[test]
fn a_value_may_be_exactly_as_long_as_the_limit() {
    let saga = sagafold::Plan::<World, String>::new("echo").finish(()).unwrap();
    let fits = |bytes| saga.check_start("1", &"x".repeat(bytes - r#""""#.len())).is_ok();
    assert!(fits(VALUE_BYTES) && !fits(VALUE_BYTES + 1));
}
