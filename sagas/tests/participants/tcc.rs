use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sagafold::{Cx, Engine, Outcome, Plan, Retry, Saga, Status, StepError, StepResult};
use sagafold_sagas::tcc::Tcc;

use crate::support::{engine, until};

/// Logs each call, and fails those that it has been told to.
#[derive(Default)]
struct World {
    calls: Mutex<Vec<String>>,
    failures: Mutex<Vec<(&'static str, StepError)>>,
}

impl World {
    fn failing<const N: usize>(failures: [(&'static str, StepError); N]) -> Arc<Self> {
        Arc::new(Self { failures: Mutex::new(failures.into()), ..Self::default() })
    }

    fn call(&self, call: String) -> StepResult<()> {
        let mut failures = self.failures.lock();
        let failure = failures.iter().position(|(failing, _)| *failing == call);
        self.calls.lock().push(call);
        failure.map_or(Ok(()), |at| Err(failures.remove(at).1))
    }

    fn calls(&self) -> String {
        self.calls.lock().join(", ")
    }
}

fn pay(pause: Duration) -> Saga<World, u32, (u32, u32)> {
    let mut s = Plan::new("pay");
    let cents = s.input();
    let [a, b] = [("a", 1), ("b", 2)].map(|(name, hold)| {
        s.reserve(name, cents, move |cx: Cx<World>, _| async move {
            cx.app.call(format!("try {name}")).map(|()| hold)
        })
        .retry(Retry::attempts(2).every(pause))
        .confirm(move |cx, _, hold| async move { cx.app.call(format!("confirm {name} {hold}")) })
        .cancel(move |cx, _, hold| async move { cx.app.call(format!("cancel {name} {hold:?}")) })
    });
    s.finish((a, b)).unwrap()
}

async fn run<const N: usize>(failures: [(&'static str, StepError); N]) -> (Status, String) {
    let (world, saga) = (World::failing(failures), pay(Duration::ZERO));
    let engine = engine(Arc::clone(&world), &saga).await;
    (engine.start(&saga, "s", 5).await.unwrap().ended().await.unwrap(), world.calls())
}

#[tokio::test]
async fn confirms_follow_every_try_and_are_retried() {
    let (status, calls) = run([("confirm a 1", "down".into())]).await;
    assert_eq!(status, Status::Completed);
    assert_eq!(calls, "try a, try b, confirm a 1, confirm a 1, confirm b 2");
}

#[tokio::test]
async fn rejected_try_cancels_the_others() {
    let (status, calls) = run([("try b", StepError::reject("short"))]).await;
    assert_eq!((status, &*calls), (Status::Compensated, "try a, try b, cancel a Some(1)"));
}

#[tokio::test]
async fn try_in_doubt_is_cancelled_too() {
    let (_, calls) = run([("try b", "lost".into()), ("try b", "lost".into())]).await;
    assert_eq!(calls, "try a, try b, try b, cancel b None, cancel a Some(1)");
}

#[tokio::test]
async fn decision_to_confirm_survives_a_restart_and_a_cancel() {
    let (world, saga) = (World::failing([("confirm b 2", "down".into())]), pay(Duration::MAX));
    let store = tempfile::tempdir().unwrap();
    let open = || Engine::builder::<World>(Arc::clone(&world)).saga(&saga).open(store.path());

    let first = open().await.unwrap();
    let outcome = first.start(&saga, "s", 5).await.unwrap().outcome().await.unwrap();
    assert_eq!(outcome, Outcome::Completed((1, 2)));
    until("the confirm to fail", async || world.failures.lock().is_empty()).await;
    first.shutdown(Duration::from_secs(60)).await.unwrap();

    let second = open().await.unwrap();
    second.operator("ann", "changed her mind").cancel("s").await.unwrap_err();
    second.operator("ann", "b is back").retry("s").await.unwrap();
    assert_eq!(second.run(&saga, "s").ended().await.unwrap(), Status::Completed);
    assert_eq!(world.calls(), "try a, try b, confirm a 1, confirm b 2, confirm b 2");
}
