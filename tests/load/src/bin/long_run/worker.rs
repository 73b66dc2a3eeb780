//! The application: an engine, its views, its callers, and participants that often fail.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use sagafold::{Cx, Engine, Op, Outcome, Plan, Retry, Saga, Start, StepError, StepResult};
use sagafold_projections::Views;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use workload::usage;

use crate::books::{Books, STEPS};
use crate::{Fallible, Options};

/// A line of a worker's output.
#[derive(Serialize, Deserialize)]
pub struct Progress {
    /// Sagas whose caller has the outcome.
    pub done: u64,
    pub peak_memory_mb: u64,
    /// How many events the slowest view has taken in.
    pub events_in_views: u64,
    pub finished: bool,
}

struct App {
    books: Books,
    seed: u64,
    next: AtomicU64,
    done: AtomicU64,
    views: OnceLock<Views>,
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Ids are in no order, which is the harder case for an index.
fn id(index: u64) -> String {
    format!("{:08x}-{index}", hash(index) as u32)
}

pub fn index(id: &str) -> Option<u64> {
    id.split_once('-')?.1.parse().ok()
}

fn is_declined(index: u64) -> bool {
    index % 10 == 9
}

/// About one call in fifty goes wrong, before or after it takes effect.
async fn call(cx: Cx<App>, step: usize, index: u64) -> StepResult<u64> {
    let undo = cx.op() == Op::Compensate;
    let luck = hash((cx.app.seed, index, step, undo, cx.attempt())) % 10_000;
    match luck {
        ..50 => return Err(StepError::not_yet("busy")),
        50..100 => return Err(StepError::unknown("the request was lost")),
        _ if !undo && step == STEPS - 1 && is_declined(index) => {
            Err(StepError::reject("declined"))?
        }
        _ => {}
    }
    if let Err(breach) = cx.app.books.book(index, step, cx.action_key(), undo) {
        // A panic would only be retried.
        eprintln!("{breach}");
        std::process::exit(1);
    }
    match luck {
        100..190 => Err(StepError::unknown("the reply was lost")),
        190..195 => std::future::pending().await,
        195..200 => std::panic::resume_unwind(Box::new("a bug")),
        _ => Ok(index),
    }
}

fn saga(name: &str, locks: bool) -> Saga<App, u64, ()> {
    let mut s = Plan::new(name);
    if locks {
        s.lock(|index| format!("account/{}", hash(index) % 100));
    }
    let retry = Retry::attempts(30).every(Duration::from_millis(1));
    for step in 0..STEPS {
        s.step(&format!("step{step}"), s.input(), move |cx, index| call(cx, step, index))
            .timeout(Duration::from_millis(20))
            .retry(retry)
            .retry_compensation(retry)
            .compensate(move |cx, index, _| async move { call(cx, step, index).await.map(drop) });
    }
    s.finish(()).expect("the plan keeps the rules")
}

impl App {
    async fn report(&self, finished: bool) {
        let mut events = Vec::new();
        for view in self.views.get().into_iter().flat_map(Views::iter) {
            let status = view.status().await;
            events.push(status.building.or(status.live).map_or(0, |progress| progress.events));
        }
        let progress = Progress {
            done: self.done.load(Relaxed),
            peak_memory_mb: usage::peak_memory_mb().unwrap_or(0),
            events_in_views: events.into_iter().min().unwrap_or(0),
            finished,
        };
        println!("{}", serde_json::json!(progress));
    }
}

pub async fn run(options: Options) -> Fallible {
    std::thread::spawn(|| {
        _ = std::io::stdin().read_line(&mut String::new());
        std::process::exit(1)
    });
    let books = options.books()?;
    let first = books.told_so_far();
    let (next, done, views) = (first.into(), first.into(), OnceLock::new());
    let app = Arc::new(App { books, seed: options.seed, next, done, views });
    let sagas = [saga("order", false), saga("transfer", true)];
    let engine = Engine::builder::<App>(app.clone()).saga(&sagas[0]).saga(&sagas[1]);
    let engine = engine.open(options.store()).await?;

    let mut callers = JoinSet::new();
    for _ in 0..options.callers {
        let (engine, app, sagas, all) = (engine.clone(), app.clone(), sagas.clone(), options.sagas);
        callers.spawn(async move {
            while let index = app.next.fetch_add(1, Relaxed)
                && index < all
            {
                if !app.books.was_told(index) {
                    let saga = &sagas[usize::from(index.is_multiple_of(7))];
                    let start = Start::id(id(index)).key("order", index);
                    let outcome = engine.start(saga, start, index).await?.outcome().await?;
                    assert_eq!(
                        outcome != Outcome::Completed(()),
                        is_declined(index),
                        "{outcome:?}"
                    );
                    app.books.tell(index, !is_declined(index));
                }
                if (app.done.fetch_add(1, Relaxed) + 1).is_multiple_of(all.div_ceil(1000)) {
                    app.report(false).await;
                }
            }
            Ok::<_, sagafold::Error>(())
        });
    }
    // After a kill the views check their rows as they open, which callers need not wait for.
    let views = Views::builder().built_ins().open(engine.store()).await?;
    let views = app.views.get_or_init(|| views);
    while let Some(caller) = callers.join_next().await {
        caller??;
    }
    app.report(false).await;
    for view in views.iter() {
        view.caught_up().await?;
    }
    app.report(true).await;
    views.close().await;
    Ok(engine.shutdown(Duration::from_secs(10)).await?)
}
