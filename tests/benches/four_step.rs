//! The four-step workload through the public API, with default durability. Prints one JSON line.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use clap::Parser;
use sagafold::Engine;
use sagafold::store::MemoryStore;
use sagafold_projections::Views;
use sagafold_tests::usage;
use sagafold_tests::workload::{Callers, Counts, four_step};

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

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let options = Options::parse();
    // Beside the build rather than in /tmp, which is often memory.
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let place = options.store.unwrap_or_else(|| scratch.path().display().to_string());
    let (saga, counts) = (four_step(), Arc::new(Counts::default()));
    let builder = Engine::builder(Arc::clone(&counts)).saga(&saga);
    let engine = match &*place {
        "memory" => builder.open_store(Arc::new(MemoryStore::new())).await?,
        place => builder.open(place).await?,
    };

    let views = if options.views { Views::builder().built_ins() } else { Views::builder() };
    let views = views.open(engine.store()).await?;

    let callers = Callers::new(&engine, &saga);
    callers.run(options.callers.min(8), Duration::from_secs(1), options.sagas).await;
    let began = Instant::now();
    let time = Duration::from_secs(options.seconds);
    let mut lag = Duration::ZERO;
    let latencies = tokio::select! {
        latencies = callers.run(options.callers, time, options.sagas) => latencies,
        never = watch_lag(&views, &mut lag) => match never {},
    };
    let elapsed = began.elapsed();
    views.close().await;
    engine.shutdown(Duration::from_secs(10)).await?;

    let sagas = callers.started();
    assert_eq!(counts.steps.load(Relaxed), sagas * 4);
    assert_eq!(counts.undos.load(Relaxed), sagas / 10 * 3);
    let ms = |quantile| latencies.value_at_quantile(quantile) as f64 / 1000.0;
    let report = serde_json::json!({
        "concurrency": options.callers,
        "sagas_per_s": (latencies.len() as f64 / elapsed.as_secs_f64()).round(),
        "p50_ms": ms(0.5),
        "p99_ms": ms(0.99),
        "sagas": sagas,
        "view_lag_ms": options.views.then_some(lag.as_millis()),
        "peak_memory_mb": usage::peak_memory_mb(),
        "disk_bytes_per_saga": engine.store().directory().map(|store| usage::disk_bytes(store) / sagas.max(1)),
    });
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
