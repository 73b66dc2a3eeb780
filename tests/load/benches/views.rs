//! How fast a view is built from a store that `four_step` has filled. Prints one JSON line.

use std::path::PathBuf;
use std::time::Instant;

use clap::{Parser, ValueEnum};
use sagafold::store::Location;
use sagafold::{Name, Status};
use sagafold_projections::{Projection, Table, Views, sagas, steps};
use workload::usage;

#[derive(Parser)]
struct Options {
    /// The store, which is only read.
    store: Option<PathBuf>,
    /// The view to build.
    #[arg(default_value = "sagas")]
    view: Which,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Which {
    /// A small aggregate: endings by saga and status.
    Endings,
    /// A row for each saga, under its random id: sled's worst case.
    ById,
    Sagas,
    Steps,
}

const ENDINGS: Table<(Name, Status), u64> = Table::new("endings");
const BY_ID: Table<Name, Status> = Table::new("by-id");

impl Which {
    fn projection(self) -> Projection {
        match self {
            Self::Endings => Projection::new("endings", 1, |fact, rows| {
                if fact.state.is_ended() {
                    *rows.entry(ENDINGS, &(fact.state.saga().clone(), fact.state.status()))? += 1;
                }
                Ok(())
            }),
            Self::ById => Projection::new("by-id", 1, |fact, rows| {
                if fact.state.is_ended() {
                    rows.put(BY_ID, fact.state.id(), fact.state.status());
                }
                Ok(())
            }),
            Self::Sagas => sagas::projection(),
            Self::Steps => steps::projection(),
        }
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let options = Options::parse();
    let Some(store) = options.store else {
        eprintln!(
            "name a store, such as one left by `four_step 1024 600 --sagas 1000000 --store DIR`"
        );
        return Ok(());
    };
    let store = Location::from(store).open_read_only().await?;
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let projection = options.view.projection();
    let name = projection.name().clone();

    let began = Instant::now();
    let views = Views::builder().view(projection).directory(scratch.path()).open(&store).await?;
    let view = views.get(&name)?;
    view.caught_up().await?;
    let seconds = began.elapsed().as_secs_f64();
    let events = view.status().await.live.map_or(0, |live| live.events);
    views.close().await;
    let report = serde_json::json!({
        "view": name,
        "events": events,
        "events_per_s": (events as f64 / seconds).round(),
        "peak_memory_mb": usage::peak_memory_mb(),
        "disk_mb": usage::disk_bytes(scratch.path()) / 1_000_000,
    });
    println!("{report}");
    Ok(())
}
