//! Two workers on one server, each with views on a disk of its own.

use std::time::Duration;

use sagafold::model::{Event, Note};
use sagafold::store::Location;
use sagafold::{Delivery, Engine, Outcome, Plan, Signal};
use sagafold_projections::{Projection, Table, View, ViewError, Views};
use tempfile::tempdir;

const APPROVED: Signal<u64> = Signal::new("approved");
const TOTAL: Table<(), u64> = Table::new("total");

/// Adds up the approvals, and fails on one of 13.
fn approvals() -> Projection {
    Projection::new("approvals", 1, |fact, rows| {
        if let Event::SignalReceived(signal) = fact.event {
            match signal.value.read::<u64>()? {
                13 => Err("unlucky")?,
                cents => *rows.entry(TOTAL, &())? += cents,
            }
        }
        Ok(())
    })
}

async fn total(view: &View) -> Result<Option<u64>, ViewError> {
    view.caught_up().await?;
    view.read(|rows| rows.get(TOTAL, &())).await
}

pub async fn agree_across_workers(store: Location) {
    let mut s = Plan::<(), ()>::new("approve");
    let cents = s.wait("approval", APPROVED, Duration::from_secs(3600)).output();
    let saga = s.finish(cents).unwrap();
    let disks = [(); 3].map(|()| tempdir().unwrap());
    let worker = async |disk: usize| {
        let engine = Engine::builder(()).saga(&saga).open(store.clone()).await.unwrap();
        let views = Views::builder().view(approvals()).directory(disks[disk].path());
        let views = views.open(engine.store()).await.unwrap();
        (views.get("approvals").unwrap().clone(), views, engine)
    };
    let ((here, _views, first), (there, _others, second)) = (worker(0).await, worker(1).await);
    let approve = async |id, cents| {
        let run = first.start(&saga, id, ()).await.unwrap();
        assert_eq!(second.signal(id, APPROVED, "1", cents).await.unwrap(), Delivery::Accepted);
        assert_eq!(run.outcome().await.unwrap(), Outcome::Completed(cents));
    };

    approve("a", 5).await;
    assert_eq!((total(&here).await.unwrap(), total(&there).await.unwrap()), (Some(5), Some(5)));

    approve("b", 13).await;
    approve("c", 2).await;
    let Err(ViewError::Paused { pause, .. }) = total(&there).await else { panic!("not paused") };
    let note = Note::new("on-call", "a test payment").unwrap();
    there.skip(&pause.stream, pause.version, &note).await.unwrap();

    let (newcomer, _views, _engine) = worker(2).await;
    for view in [there, here, newcomer] {
        // A view that is paused on the event learns of the skip from the log.
        let heals = async {
            while !matches!(total(&view).await, Ok(Some(7))) {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), heals).await.expect("the skip holds here");
    }
}
