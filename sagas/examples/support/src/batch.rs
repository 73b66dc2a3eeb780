//! Running many requests, and waiting for the dust to settle.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use sagafold::history::saga_id;
use sagafold::model::State;
use sagafold::store::Cursor;
use sagafold::{Data, Engine, Name, Saga, Start, Status, Wait};
use tokio::time::{Instant, sleep, timeout};

use crate::{Fallible, Request};

/// Up to this many requests are started in order, and each gets its story told.
pub(crate) const FEW: usize = 30;

const AT_ONCE: usize = 512;
const SECOND: Duration = Duration::from_secs(1);
const MOMENT: Duration = Duration::from_millis(20);

/// Starts each request, or attaches to its earlier run, and shows progress.
///
/// Many requests run side by side. A few take turns, so that the same story unfolds every time:
/// the next begins when the last has ended or awaits a callback.
pub async fn run_all<App, I: Data + Clone, O: Data, S>(
    engine: &Engine,
    saga: &Saga<App, I, O>,
    requests: &[Request<I, S>],
    start: impl Fn(&Request<I, S>) -> Start,
) -> Fallible {
    let (total, take_turns) = (requests.len(), requests.len() <= FEW);
    let run = async |request: &Request<I, S>| {
        let run = engine.start(saga, start(request), request.input.clone()).await?;
        let awaits_callback = |wait: &Wait| matches!(wait, Wait::Signal { .. });
        if take_turns {
            follow(engine, run.id(), MOMENT, |state| state.waits().iter().any(awaits_callback))
                .await
        } else {
            follow(engine, run.id(), SECOND, |_| false).await
        }
    };
    let at_once = if take_turns { 1 } else { AT_ONCE };
    let mut runs = stream::iter(requests).map(run).buffer_unordered(at_once);
    let (mut done, mut shown) = (0, Instant::now());
    eprintln!("Running {total} requests");
    while runs.try_next().await?.is_some() {
        done += 1;
        if done == total || shown.elapsed() >= SECOND {
            eprintln!("  {done} of {total}");
            shown = Instant::now();
        }
    }
    Ok(())
}

/// Waits until every run of `saga` in the store has ended or is stuck, and gives their states.
///
/// That includes the runs of earlier processes, since the services' books include them too.
pub async fn settle<App, I, O>(engine: &Engine, saga: &Saga<App, I, O>) -> Fallible<Vec<State>> {
    let (mut states, mut cursor) = (Vec::new(), Cursor::START);
    loop {
        let page = engine.store().read_log(cursor).await?;
        let starts = page.records.iter().filter(|record| record.kind == "SagaStarted");
        for id in starts.filter_map(|record| saga_id(&record.stream)) {
            let mut state = engine.state(id).await?;
            if state.saga() != saga.name() {
                continue;
            }
            if !state.is_ended() {
                follow(engine, state.id(), MOMENT, |_| false).await?;
                state = engine.state(id).await?;
            }
            states.push(state);
        }
        if !page.more {
            return Ok(states);
        }
        cursor = page.cursor;
    }
}

/// Waits for a saga to end, and looks this often whether it is stuck or has come far `enough`.
async fn follow(
    engine: &Engine,
    id: &Name,
    every: Duration,
    enough: impl Fn(&State) -> bool,
) -> Fallible {
    loop {
        if let Ok(ended) = timeout(every, engine.run_json(id).ended()).await {
            return Ok(ended.map(drop)?);
        }
        let state = engine.state(id).await?;
        if state.status() == Status::Stuck || enough(&state) {
            return Ok(());
        }
    }
}

/// Does `work`, and meanwhile gives a stand-in provider turns to send its callbacks. Its last turn
/// follows the work.
pub async fn with_callbacks<T>(
    turn: impl AsyncFn() -> Fallible,
    work: impl Future<Output = Fallible<T>>,
) -> Fallible<T> {
    let turns = async {
        loop {
            sleep(MOMENT).await;
            turn().await?;
        }
    };
    let done = tokio::select! {
        done = work => done?,
        failed = turns => return failed,
    };
    turn().await?;
    Ok(done)
}
