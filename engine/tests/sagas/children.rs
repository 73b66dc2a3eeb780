//! Child sagas.

use sagafold::{Outcome, Resolution, Status};

use crate::rig::*;

/// parent: `before`, child (`x`, `y`, then `told` on commit), `after`.
fn family() -> Numbers {
    let mut child = plan("child");
    let x = child.step("x", child.input(), act).compensate(undo);
    let y = child.step("y", x, act).compensate(undo);
    child.step("told", y, act).on_commit();
    parent_of(&child.finish(y).unwrap())
}

fn parent_of(child: &Numbers) -> Numbers {
    let mut s = plan("parent");
    let before = s.step("before", s.input(), act).compensate(undo);
    let made = s.child("child", before, child).output();
    let after = s.step("after", made, act).read_only();
    s.finish(after).unwrap()
}

async fn child_id(rig: &Rig) -> String {
    let state = rig.engine.state("1").await.unwrap();
    state.step("child").unwrap().task(None).unwrap().child().unwrap().to_string()
}

#[tokio::test(start_paused = true)]
async fn a_child_stays_open_until_its_root_commits() {
    let rig = Rig::new(family()).await;
    rig.world.next("after", [Act::DoneAfter(10 * SECOND)]);
    rig.start("1").await;
    let child = child_id(&rig).await;
    assert_eq!(rig.waits(&child).await, ["its parent 1 to commit or roll back"]);
    assert!(rig.operator().cancel(&child).await.unwrap_err().to_string().contains("its parent"));
    assert_eq!(rig.outcome("1").await, Outcome::Completed(4));
    assert_eq!(rig.engine.run_json("1").ended().await.unwrap(), Status::Completed);
    assert_eq!(rig.world.calls(), ["before", "x", "y", "after", "told"]);
    assert!(rig.engine.open_sagas().await.unwrap().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_parents_rollback_undoes_a_child_that_succeeded() {
    let mut rig = Rig::new(family()).await;
    rig.world.next("after", [Act::Reject]);
    rig.world.next("undo x", [Act::Hang]);
    rig.start("1").await;
    rig.crash().await;
    failure(rig.outcome("1").await);
    assert_eq!(rig.world.calls()[4..], ["undo y", "undo x", "undo x", "undo before"]);
}

#[tokio::test(start_paused = true)]
async fn a_childs_rejection_reaches_the_roots_caller() {
    let rig = Rig::new(family()).await;
    rig.world.next("y", [Act::Reject]);
    let failure = failure(rig.run("1").await);
    assert_eq!(failure.reason::<String>().as_deref(), Some("declined"));
    assert!(!failure.message.contains("declined"), "it would be shown twice");
    assert_eq!(rig.world.calls(), ["before", "x", "y", "undo x", "undo before"]);
}

#[tokio::test(start_paused = true)]
async fn one_child_for_each_item() {
    let mut s = plan("parent");
    let items = s.compute("items", s.input(), |n| (0..n).collect::<Vec<_>>());
    let made = s.for_each_child("child", items, &chain("child", &["x"])).concurrency(2).output();
    let rig = Rig::new(s.finish(made).unwrap()).await;
    assert_eq!(
        rig.start_with("1", 3).await.outcome().await.unwrap(),
        Outcome::Completed(vec![1, 2, 3])
    );

    rig.world.next("x", [Act::Done, Act::Done, Act::Done, Act::Reject]);
    failure(rig.start_with("2", 4).await.outcome().await.unwrap());
    assert_eq!(rig.world.count("undo x"), 3);
    assert!(rig.engine.open_sagas().await.unwrap().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_child_with_a_point_of_no_return_is_its_parents_pivot() {
    let mut child = plan("child");
    child.step("x", child.input(), act).compensate(undo);
    let paid = child.step("pivot", child.input(), act).pivot();
    let rig = Rig::new(parent_of(&child.finish(paid).unwrap())).await;

    rig.world.next("x", [Act::DoneAfter(SECOND)]);
    rig.start("early").await;
    rig.operator().cancel("early").await.unwrap();
    failure(rig.outcome("early").await);
    assert_eq!(rig.world.calls(), ["before", "x", "undo x", "undo before"]);

    rig.world.next("pivot", [Act::DoneAfter(SECOND)]);
    rig.start("late").await;
    rig.operator().cancel("late").await.unwrap();
    assert_eq!(rig.outcome("late").await, Outcome::Completed(3));
}

#[tokio::test(start_paused = true)]
async fn abandoning_a_parent_abandons_its_children() {
    let rig = Rig::new(family()).await;
    rig.world.always("y", Act::Hang);
    rig.start("1").await;
    let child = child_id(&rig).await;
    rig.start("2").await;
    rig.operator().abandon(&child).await.unwrap();
    for id in ["1", "2"] {
        rig.operator().abandon(id).await.unwrap();
    }
    for id in ["1", "2"] {
        assert!(matches!(rig.outcome(id).await, Outcome::Abandoned(_)));
    }
    assert!(rig.engine.open_sagas().await.unwrap().is_empty());
    assert_eq!(rig.status(&child).await, Status::Abandoned);
    assert_eq!(
        rig.site.events(&child).await.iter().filter(|it| *it == "AbandonRequested").count(),
        1
    );
}

#[tokio::test(start_paused = true)]
async fn an_abandoned_child_leaves_its_parent_to_an_operator() {
    let rig = Rig::new(family()).await;
    rig.world.always("y", Act::NotYet);
    rig.start("1").await;
    assert!(rig.operator().resolve("1", Resolution::not_done("child")).await.is_err());
    rig.operator().abandon(&child_id(&rig).await).await.unwrap();
    pass(HOUR).await;
    assert_eq!(rig.status("1").await, Status::Stuck);
    rig.operator().resolve("1", Resolution::not_done("child")).await.unwrap();
    pass(HOUR).await;
    assert_eq!(rig.status("1").await, Status::Stuck, "what the child did is still to be undone");
    rig.operator().resolve("1", Resolution::compensated("child")).await.unwrap();
    failure(rig.outcome("1").await);
}

#[tokio::test(start_paused = true)]
async fn what_an_operator_did_in_a_childs_place_an_operator_must_undo() {
    let mut s = plan("parent");
    let made = s.child("child", s.input(), &chain("child", &["x"])).park_failures().output();
    let after = s.step("after", made, act).read_only();
    let rig = Rig::new(s.finish(after).unwrap()).await;
    rig.world.always("x", Act::Reject);
    rig.world.always("after", Act::Reject);
    rig.start("1").await;
    rig.operator().resolve("1", Resolution::done("child", &1).unwrap()).await.unwrap();
    pass(HOUR).await;
    assert!(rig.waits("1").await[0].contains("must undo it too"));
}
