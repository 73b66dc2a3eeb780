//! New code meeting sagas in flight.

use sagafold::{Outcome, Status};
use serde::{Deserialize, Serialize};

use crate::rig::*;

/// Leaves saga `1` waiting in step `b`, with no engine running.
async fn mid_flight(saga: Numbers) -> Site {
    let rig = Rig::new(saga).await;
    rig.world.next("b", [Act::Hang]);
    rig.start("1").await;
    rig.site.clone()
}

async fn problems<O>(site: &Site, saga: &Numbers<O>) -> Vec<String> {
    let found = site.builder().saga(saga).check(&*site.store).await.unwrap();
    found.iter().map(ToString::to_string).collect()
}

fn independent(steps: &[&str]) -> Numbers {
    let mut s = plan("pay");
    let outputs = steps.iter().map(|step| s.step(step, s.input(), act).compensate(undo));
    let last = outputs.last().unwrap();
    s.finish(last).unwrap()
}

#[tokio::test(start_paused = true)]
async fn open_saga_finishes_on_its_own_plan() {
    let site = mid_flight(independent(&["a", "b", "c"])).await;
    let inserted = independent(&["a", "b", "new", "c"]);
    assert!(problems(&site, &inserted).await.is_empty());
    let rig = Rig::on(site, inserted).await;
    assert_eq!(rig.outcome("1").await, Outcome::Completed(1));
    assert_eq!(rig.world.calls(), ["a", "b", "b", "c"]);

    // A build without `c` parks the saga that needs it, and no other.
    let site = mid_flight(independent(&["a", "b", "c"])).await;
    let removed = independent(&["a", "b"]);
    assert!(
        problems(&site, &removed).await[0].starts_with(r#"saga "1", step "c": this build has no"#)
    );
    let rig = Rig::on(site.clone(), removed).await;
    assert_eq!(rig.run("2").await, Outcome::Completed(1));
    assert_eq!(rig.status("1").await, Status::Stuck);
    assert!(rig.waits("1").await[0].contains("keep the old step under `retired`"));
    drop(rig);

    let mut s = plan("pay");
    let n = s.input();
    s.step("a", n, act).compensate(undo);
    let b = s.step("b", n, act).compensate(undo);
    s.retired(|s| s.step("c", n, act).compensate(undo));
    let rig = Rig::on(site, s.finish(b).unwrap()).await;
    assert_eq!(rig.outcome("1").await, Outcome::Completed(1));
}

#[tokio::test(start_paused = true)]
async fn a_changed_step_needs_a_new_version() {
    let site = mid_flight(independent(&["a", "b"])).await;
    let rewired = chain("pay", &["a", "b"]);
    assert!(problems(&site, &rewired).await[0].contains("takes other arguments"));

    let mut s = plan("pay");
    let n = s.input();
    let a = s.step("a", n, act).compensate(undo);
    let b = s.step("b", a, act).version(2).compensate(undo);
    s.retired(|s| s.step("b", n, act).compensate(undo));
    let rig = Rig::on(site, s.finish(b).unwrap()).await;
    assert_eq!(
        (rig.outcome("1").await, rig.run("2").await),
        (Outcome::Completed(1), Outcome::Completed(2))
    );
}

#[derive(Serialize, Deserialize)]
struct Cents {
    cents: u64,
}

/// `a` now gives [`Cents`], where it gave a number of whole units.
fn in_cents(upcast: bool) -> Numbers {
    let mut s = plan("pay");
    let a = s.step("a", s.input(), async |_, n| Ok(Cents { cents: n }));
    let a = if upcast { a.upcast(|units: u64| Cents { cents: units * 100 }) } else { a };
    let a = a.compensate(undo);
    let b = s.step("b", a, async |cx, made: Cents| act(cx, made.cents).await).compensate(undo);
    s.finish(b).unwrap()
}

#[tokio::test(start_paused = true)]
async fn one_unreadable_saga_does_not_stop_recovery() {
    let site = mid_flight(chain("pay", &["a", "b"])).await;
    let early = Rig::on(site.clone(), chain("pay", &["a", "b"])).await;
    early.world.next("b", [Act::Hang]);
    early.world.next("a", [Act::Hang]);
    early.start("2").await;
    drop(early);

    assert_eq!(problems(&site, &in_cents(false)).await.len(), 1);
    let rig = Rig::on(site.clone(), in_cents(false)).await;
    assert_eq!(rig.outcome("2").await, Outcome::Completed(1));
    pass(HOUR).await;
    assert_eq!(rig.status("1").await, Status::Stuck);
    assert!(rig.waits("1").await[0].contains("does not read as sagas::deploys::Cents"));
    assert!(!rig.world.calls().iter().any(|call| call.starts_with("undo")));
    drop(rig);

    assert!(problems(&site, &in_cents(true)).await.is_empty());
    assert_eq!(Rig::on(site, in_cents(true)).await.outcome("1").await, Outcome::Completed(101));
}

#[tokio::test(start_paused = true)]
async fn an_old_build_never_misreads_a_newer_value() {
    let site = mid_flight(in_cents(true)).await;
    let rig = Rig::on(site, in_cents(false)).await;
    pass(HOUR).await;
    assert!(rig.waits("1").await[0].contains("a newer build stored it as version 2"));
}

#[tokio::test(start_paused = true)]
async fn a_saga_that_the_build_does_not_know_waits_and_can_be_abandoned() {
    let rig = Rig::on(mid_flight(chain("old", &["a", "b"])).await, chain("new", &[])).await;
    pass(HOUR).await;
    assert!(rig.waits("1").await[0].contains(r#"no saga named "old""#));
    rig.operator().abandon("1").await.unwrap();
    assert_eq!(rig.status("1").await, Status::Abandoned);
}

#[tokio::test(start_paused = true)]
async fn what_blocks_a_saga_is_recorded_again_only_when_it_changes() {
    let site = mid_flight(independent(&["a", "b"])).await;
    let blockages = async |build: Numbers| {
        let rig = Rig::on(site.clone(), build).await;
        pass(HOUR).await;
        let events = site.events("1").await;
        (events.iter().filter(|it| *it == "StepBlocked b").count(), rig.waits("1").await.concat())
    };
    assert_eq!(blockages(independent(&["a"])).await.0, 1);
    assert_eq!(blockages(independent(&["a"])).await.0, 1);
    let (count, why) = blockages(chain("other", &[])).await;
    assert!(count == 2 && why.contains(r#"no saga named "pay""#), "{count}: {why}");
}

#[tokio::test(start_paused = true)]
async fn a_step_that_no_longer_gives_a_list_is_undone_rather_than_fanned_out() {
    let mut s = plan("pay");
    let n = s.input();
    let list = s.step("b", n, async |cx, n| Ok(vec![act(cx, n).await?])).compensate(undo);
    s.for_each("each", list, act).read_only();
    let site = mid_flight(s.finish(n).unwrap()).await;
    let rig = Rig::on(site, independent(&["b"])).await;
    assert!(failure(rig.outcome("1").await).message.contains("list"));
    assert_eq!(rig.world.calls(), ["b", "b", "undo b blind"]);
}

#[tokio::test(start_paused = true)]
async fn a_check_passes_over_a_branch_not_taken_that_the_saga_has_yet_to_come_to() {
    let mut s = plan("pay");
    let n = s.input();
    let a = s.step("a", n, act).tolerate_failure().read_only();
    s.step("b", n, act).read_only();
    s.fallback(a, |s, _| s.step("fallback", n, act).read_only());
    let site = mid_flight(s.finish(n).unwrap()).await;
    let found = site.builder().saga(&chain("pay", &["other"])).check(&*site.store).await.unwrap();
    assert_eq!(found.into_iter().filter_map(|it| it.step).collect::<Vec<_>>(), ["b"]);
}

#[tokio::test(start_paused = true)]
async fn a_check_names_just_the_steps_that_may_yet_be_called() {
    let mut s = plan("pay");
    let n = s.input();
    s.step("looked", n, act).read_only();
    s.when("never", n, |_| false, |s| _ = s.step("skipped", n, act).compensate(undo));
    s.child("child", n, &chain("child", &["x"])).output();
    s.step("held", n, act).compensate(undo);
    s.step("failed", n, act).tolerate_failure().compensate(undo);
    s.step("flying", n, act).compensate(undo);
    s.step("pivot", n, act).pivot();
    s.step("later", n, act).on_commit();
    s.step("last", n, act).until_done();
    let saga = s.finish(n).unwrap();

    let needed = async |script: &[(&str, Act)], then: &str| {
        let rig = Rig::new(saga.clone()).await;
        rig.world.always("failed", Act::Reject);
        script.iter().for_each(|&(call, act)| rig.world.always(call, act));
        rig.start("1").await;
        match then {
            "cancel" => rig.operator().cancel("1").await.unwrap(),
            "abandon" => rig.operator().abandon("1").await.unwrap(),
            _ => {}
        }
        let build =
            rig.site.builder().saga(&chain("pay", &["other"])).saga(&chain("child", &["x"]));
        let found = build.check(&*rig.site.store).await.unwrap();
        found.into_iter().filter_map(|it| it.step).collect::<Vec<_>>().join(" ")
    };
    let hangs = |step| [(step, Act::Hang)];
    assert_eq!(needed(&hangs("flying"), "").await, "held flying pivot later last");
    assert_eq!(needed(&hangs("flying"), "cancel").await, "held flying");
    assert_eq!(needed(&hangs("flying"), "abandon").await, "");
    assert_eq!(needed(&hangs("last"), "").await, "later last");
    assert_eq!(needed(&[("flying", Act::Reject), ("undo held", Act::Hang)], "").await, "held");
}
