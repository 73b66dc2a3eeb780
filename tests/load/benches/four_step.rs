//! The four-step workload through the public API, with default durability. Prints one JSON line.

use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use sagafold::store::MemoryStore;
use sagafold::{Engine, Outcome, Plan, Saga, StepError};
use sagafold_projections::Views;
use workload::{Input, Output, act, calls, measure_at_most, undo, usage};

#[derive(Parser)]
struct Options {
    /// Sagas in flight.
    #[arg(default_value_t = 64)]
    callers: usize,
    /// How long to measure, after a second of warming up.
    #[arg(default_value_t = 5)]
    seconds: u64,
    /// A directory, a URL or `memory`. The default is a temporary directory.
    #[arg(long)]
    store: Option<String>,
    /// Stop after this many sagas in all.
    #[arg(long, default_value_t = u64::MAX, hide_default_value = true)]
    sagas: u64,
    /// Keep the built-in views up meanwhile, and report their greatest lag.
    #[arg(long)]
    views: bool,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

fn four_step() -> Saga<(), Input, Output> {
    let mut s = Plan::new("four-step");
    let input = s.input();
    let outputs = [1, 2, 3, 4].map(|step| {
        let action =
            move |_, input: Input| async move { act(step, &input).map_err(StepError::reject) };
        s.step(&format!("step{step}"), input, action).compensate(async |_, input, _| {
            undo(&input);
            Ok(())
        })
    });
    s.finish(outputs[3]).expect("the plan keeps the rules")
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let options = Options::parse();
    // Beside the build rather than in /tmp, which is often memory.
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let place = options.store.unwrap_or_else(|| scratch.path().display().to_string());
    let saga = four_step();
    let builder = Engine::builder(()).saga(&saga);
    let engine = match &*place {
        "memory" => builder.open_store(Arc::new(MemoryStore::new())).await?,
        place => builder.open(place).await?,
    };

    let views = if options.views { Views::builder().built_ins() } else { Views::builder() };
    let views = views.open(engine.store()).await?;

    let app = Arc::new((engine.clone(), saga));
    let run = move |input| {
        let app = Arc::clone(&app);
        async move {
            // Random ids are the harder case for an index.
            let ((engine, saga), id) = (&*app, format!("{:024x}", fastrand::u128(..1 << 96)));
            let run = engine.start(saga, id, input).await.expect("the saga starts");
            matches!(run.outcome().await.expect("the saga settles"), Outcome::Completed(_))
        }
    };
    let (time, mut lag) = (Duration::from_secs(options.seconds), Duration::ZERO);
    let mut report = tokio::select! {
        report = measure_at_most(options.sagas, options.callers, time, run) => report,
        never = watch_lag(&views, &mut lag) => match never {},
    };
    views.close().await;
    engine.shutdown(Duration::from_secs(10)).await?;

    let sagas = report["sagas"].as_u64().ok_or("no count")?;
    assert_eq!(calls(), (sagas * 4, sagas / 10 * 3));
    let on_disk = engine.store().directory().map(usage::disk_bytes);
    report["disk_bytes_per_saga"] = on_disk.map(|bytes| bytes / sagas.max(1)).into();
    report["view_lag_ms"] = options.views.then_some(lag.as_millis() as u64).into();
    println!("{report}");
    Ok(())
}

async fn watch_lag(views: &Views, greatest: &mut Duration) -> std::convert::Infallible {
    loop {
        tokio::time::sleep(Duration::from_millis(100)).await;
        for view in views.iter() {
            let status = view.status().await;
            *greatest =
                status.live.or(status.building).map_or(*greatest, |it| it.lag.max(*greatest));
        }
    }
}
