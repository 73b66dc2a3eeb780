//! Plans that `finish` refuses.

use sagafold::Plan;

use crate::rig::*;

#[track_caller]
fn refused(step: &str, cause: &str, declare: impl FnOnce(&mut Plan<World, u64>)) {
    let mut s = plan("pay");
    declare(&mut s);
    let error = s.finish(()).unwrap_err();
    assert!(error.step.as_deref() == Some(step) && error.problem.contains(cause), "{error}");
}

#[test]
fn a_plan_that_cannot_keep_the_rules_is_refused() {
    refused("a", "used twice", |s| {
        s.step("a", s.input(), act).read_only();
        s.step("a", s.input(), act).read_only();
    });
    refused("a", "no ending", |s| _ = s.step("a", s.input(), act));
    refused("pivot", "could never be compensated", |s| {
        s.step("pivot", s.input(), act).pivot();
        s.step("a", s.input(), act).compensate(undo);
    });
    refused("pivot", "cannot fan out", |s| {
        let items = s.compute("items", (), |()| vec![1]);
        s.for_each("pivot", items, act).pivot();
    });
    refused("ship", "can still roll back", |s| {
        let n = s.input();
        s.parallel(|s| s.step("ship", n, act).until_done(), |s| s.step("a", n, act).read_only());
    });
    refused("exit", "while a parallel branch runs", |s| {
        s.parallel(|s| s.finish_if("exit", (), |()| Some(())), |s| s.sleep("nap", HOUR));
    });
}

#[test]
fn a_value_must_be_sure_to_exist() {
    refused("b", "does not come before it", |s| {
        let mut made = None;
        s.parallel_over(["a", "b"], |s, name| {
            made = Some(s.step(name, made.unwrap_or(s.input()), act).read_only());
        });
    });
    refused("b", "may have been skipped", |s| {
        let mut made = None;
        s.when("if", (), |()| true, |s| made = Some(s.step("a", s.input(), act).read_only()));
        s.step("b", made.unwrap(), act).read_only();
    });
    refused("b", "only after the commit", |s| {
        let sent = s.step("a", s.input(), act).on_commit();
        s.step("b", sent, act).read_only();
    });
    refused("exit", "gives u64, but the saga's output is ()", |s| {
        s.finish_if("exit", s.input(), Some)
    });
    refused("lock", "declare it first", |s| {
        s.sleep("nap", HOUR);
        s.lock(|_| "key");
    });
    let foreign = plan("other").input();
    assert!(plan("pay").finish(foreign).unwrap_err().problem.contains("another plan"));
}

#[test]
fn irreversible_steps_may_share_what_cannot_roll_back() {
    let mut s = plan("pay");
    let n = s.input();
    let pay = |s: &mut Plan<World, u64>| s.step("pivot", n, act).pivot();
    s.branch("if", n, |n| n > 0, pay, |s| s.step("hold", n, act).compensate(undo));
    s.step("commit", n, act).until_done();
    s.parallel(|s| s.step("ship", n, act).until_done(), |s| s.step("read", n, act).read_only());
    assert!(s.finish(()).is_ok());
}

#[test]
fn the_fingerprint_covers_structure_and_not_settings() {
    let mut s = plan("pay");
    let made = s.step("a", s.input(), act).timeout(HOUR).limit_concurrency(1).compensate(undo);
    let fingerprint = |saga: Numbers| saga.plan().fingerprint().clone();
    assert_eq!(fingerprint(s.finish(made).unwrap()), fingerprint(chain("pay", &["a"])));
    assert_ne!(fingerprint(chain("pay", &["b"])), fingerprint(chain("pay", &["a"])));
}
