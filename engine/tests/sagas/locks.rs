//! Fair locks.

use sagafold::{FailureKind, LockWait, Outcome, Status};

use crate::rig::*;

/// Each set bit of the input is a key.
fn keys(bits: u64) -> Vec<String> {
    (0..8).filter(|bit| bits >> bit & 1 == 1).map(|bit| format!("key/{bit}")).collect()
}

fn locked(wait: LockWait) -> Numbers {
    let mut s = plan("move");
    s.lock(keys).wait(wait);
    s.step("a", s.input(), act).compensate(undo);
    let made = s.step("b", s.input(), act).compensate(undo);
    s.finish(made).unwrap()
}

#[tokio::test(start_paused = true)]
async fn the_queue_is_fair_and_survives_a_restart() {
    let mut rig = Rig::new(locked(LockWait::Forever)).await;
    rig.world.next("a", [Act::Hang]);
    for (id, bits) in [("z", 0b001), ("y", 0b011), ("x", 0b010), ("w", 0b001), ("free", 0b100)] {
        rig.start_with(id, bits).await;
    }
    assert_eq!(rig.waits("x").await, ["the lock on key/1, behind y (waiting)"]);
    rig.crash().await;
    assert_eq!(rig.outcome("w").await, Outcome::Completed(2));
    assert_eq!(
        rig.world.calls_by_saga()[..7],
        ["z a", "free a", "free b", "z a", "z b", "y a", "y b"]
    );
}

#[tokio::test(start_paused = true)]
async fn lock_passes_on_whichever_way_a_saga_ends() {
    let mut rig = Rig::new(locked(LockWait::Forever)).await;
    rig.world.next("b", [Act::Hang, Act::Reject, Act::Reject]);
    rig.world.next("undo a", [Act::Done, Act::Reject]);
    for id in ["crashes", "sticks", "last"] {
        rig.start_with(id, 1).await;
    }
    rig.crash().await;
    assert_eq!(rig.status("crashes").await, Status::Compensated);
    assert_eq!(rig.waits("last").await, ["the lock on key/0, behind sticks (stuck)"]);
    rig.operator().abandon("sticks").await.unwrap();
    assert_eq!(rig.outcome("last").await, Outcome::Completed(2));
}

#[tokio::test(start_paused = true)]
async fn a_saga_can_wait_a_while_or_not_at_all() {
    for (wait, second_wins) in [
        (LockWait::Never, false),
        (LockWait::AtMost(5 * SECOND), false),
        (LockWait::AtMost(15 * SECOND), true),
    ] {
        let rig = Rig::new(locked(wait)).await;
        rig.world.next("a", [Act::DoneAfter(10 * SECOND)]);
        rig.start_with("first", 1).await;
        match rig.start_with("second", 1).await.outcome().await.unwrap() {
            Outcome::Compensated(it) => assert!(!second_wins && it.kind == FailureKind::LockBusy),
            _ => assert!(second_wins),
        }
        assert_eq!(rig.outcome("first").await, Outcome::Completed(2));
        assert_eq!(
            rig.start_with("third", 1).await.outcome().await.unwrap(),
            Outcome::Completed(2)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_waiter_leaves_the_queue() {
    let rig = Rig::new(locked(LockWait::Forever)).await;
    rig.world.next("a", [Act::DoneAfter(10 * SECOND)]);
    for (id, bits) in [("holder", 0b01), ("cancelled", 0b11), ("behind", 0b10)] {
        rig.start_with(id, bits).await;
    }
    rig.operator().cancel("cancelled").await.unwrap();
    pass(MS).await;
    assert_eq!(rig.world.calls_by_saga(), ["holder a", "behind a", "behind b"]);
}

#[tokio::test(start_paused = true)]
async fn a_block_frees_its_lock_and_takes_it_again_to_be_undone() {
    let mut s = plan("refund");
    let n = s.input();
    s.lock_on("payment", n, keys).around(|s| s.step("mark", n, act).compensate(undo));
    let sent = s.step("send", n, act).compensate(undo);
    let rig = Rig::new(s.finish(sent).unwrap()).await;
    rig.world.next("send", [Act::RejectAfter(5 * SECOND)]);
    rig.world.next("mark", [Act::Done, Act::DoneAfter(10 * SECOND)]);
    rig.start_with("1", 1).await;
    rig.start_with("2", 1).await;
    pass(8 * SECOND).await;
    assert_eq!(rig.world.calls_by_saga(), ["1 mark", "1 send", "2 mark"]);
    assert_eq!(rig.waits("1").await, ["the lock on key/0, behind 2 (running)"]);
    failure(rig.outcome("1").await);
    assert_eq!(rig.world.count("undo mark"), 1);
}

#[tokio::test(start_paused = true)]
async fn inside_a_lock_only_held_keys_may_be_named() {
    let mut child = plan("inner");
    child.lock(keys);
    let made = child.step("deep", child.input(), act).compensate(undo);
    let child = child.finish(made).unwrap();

    let mut s = plan("outer");
    let n = s.input();
    s.lock(|_| keys(0b011));
    s.lock_on("block", n, |n| keys(n & 0b101)).around(|s| s.step("a", n, act).compensate(undo));
    let made = s.child("child", n, &child).output();
    let rig = Rig::new(s.finish(made).unwrap()).await;

    assert_eq!(rig.start_with("1", 0b011).await.outcome().await.unwrap(), Outcome::Completed(4));
    for (id, bits, key) in [("block", 0b100, "key/2"), ("child", 0b1000, "key/3")] {
        let refused = failure(rig.start_with(id, bits).await.outcome().await.unwrap());
        assert!(refused.step.as_deref() == Some(id) && refused.message.contains(key), "{refused}");
    }
    assert_eq!(rig.world.calls(), ["a", "deep", "a", "undo a"]);
}

#[tokio::test(start_paused = true)]
async fn parallel_blocks_in_opposite_orders_do_not_deadlock() {
    let mut s = plan("swap");
    let n = s.input();
    s.parallel(
        |s| s.lock_on("left", n, keys).around(|s| s.step("a", n, act).compensate(undo)),
        |s| s.lock_on("right", n, |n| keys(3 - n)).around(|s| s.step("b", n, act).compensate(undo)),
    );
    s.step("c", n, act).read_only();
    let rig = Rig::new(s.finish(()).unwrap()).await;
    for call in ["a", "b", "undo a", "undo b"] {
        rig.world.always(call, Act::DoneAfter(SECOND));
    }
    rig.world.always("c", Act::Reject);
    rig.start_with("1", 1).await;
    rig.start_with("2", 2).await;
    failure(rig.outcome("1").await);
    failure(rig.outcome("2").await);
    assert_eq!(rig.world.calls().len(), 10);
}
