//! `sagafold projections`

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::{Args, Subcommand};
use indicatif::{HumanCount, HumanDuration};
use sagafold::store::Store;
use sagafold_projections::{
    Comparison, Progress, Projection, View, ViewError, ViewStatus, Views, sagas, steps,
};
use serde::Serialize;
use serde_json::json;

use crate::cache;
use crate::context::Context;
use crate::exit::Exit;
use crate::output::{Bar, Table, Text, count};

/// How long to wait for another command to let go of the cache.
const PATIENCE: Duration = Duration::from_secs(60);

/// See, rebuild and check read models
#[derive(Args)]
#[command(after_help = "\
Examples:
  sagafold projections list
  sagafold projections rebuild refunds-by-activity
  sagafold projections check sagas")]
pub struct Projections {
    #[command(subcommand)]
    action: Action,

    /// Where the application keeps its views [default: `views` in an embedded store's directory]
    #[arg(long, global = true, value_name = "DIR")]
    views: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Action {
    /// List the application's views and this program's own, with their lag
    List,
    /// Build a view afresh from the log; the old rows are served meanwhile
    Rebuild {
        /// The view
        name: String,
    },
    /// Build a built-in view aside, and compare it with the live one
    Check {
        /// The view
        name: String,
    },
}

/// Whose copy of a view it is.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Keeper {
    Application,
    Cache,
}

impl Keeper {
    fn name(self) -> &'static str {
        if self == Self::Application { "application" } else { "cache" }
    }

    fn of(self, view: &str) -> String {
        format!("the {}'s view {view:?}", self.name())
    }
}

/// One of the places where a store's views are kept.
struct Shelf {
    keeper: Keeper,
    directory: PathBuf,
    views: Vec<ViewStatus>,
}

impl Shelf {
    fn view(&self, name: &str) -> Option<&ViewStatus> {
        self.views.iter().find(|view| view.name == name)
    }

    /// Opens a built-in view here, unless the application has it open or has none of this version.
    async fn open<T>(
        &self,
        store: &Arc<dyn Store>,
        projection: Projection,
        work: impl AsyncFnOnce(&View) -> Result<T, ViewError>,
    ) -> Result<Option<T>> {
        let is_cache = self.keeper == Keeper::Cache;
        let version = self.view(projection.name()).map(|view| view.version);
        if !is_cache && (version != Some(projection.version()) || !cache::is_ours(&self.directory))
        {
            return Ok(None);
        }
        let patience = if is_cache { PATIENCE } else { Duration::ZERO };
        match cache::with_view(store, &self.directory, projection, patience, work).await {
            Err(ViewError::InUse { .. }) if !is_cache => Ok(None),
            done => Ok(Some(done??)),
        }
    }
}

fn built_ins() -> [Projection; 2] {
    [sagas::projection(), steps::projection()]
}

fn built_in(name: &str) -> Option<Projection> {
    built_ins().into_iter().find(|projection| projection.name() == name)
}

impl Projections {
    pub async fn run(self, cx: &mut Context) -> Result<()> {
        let store = cx.read().await?;
        if let Some(given) = self.views.as_ref().filter(|given| !given.is_dir()) {
            bail!(Exit::Misuse(format!("there is no directory {}", given.display())));
        }
        let application = self.views.or(store.directory().map(Views::default_directory));
        let places =
            [(Keeper::Application, application), (Keeper::Cache, cache::directory(&cx.location))];
        let mut shelves = Vec::new();
        for (keeper, directory) in places {
            let Some(directory) = directory else { continue };
            let views = ViewStatus::read_all(&directory, &*store).await?;
            shelves.push(Shelf { keeper, directory, views });
        }
        match self.action {
            Action::List => list(cx, &shelves),
            Action::Rebuild { name } | Action::Check { name }
                if built_in(&name).is_none()
                    && shelves.iter().all(|it| it.view(&name).is_none()) =>
            {
                let remedy = "`sagafold projections list` names them";
                bail!(Exit::Misuse(format!("there is no view {name:?}; {remedy}")))
            }
            Action::Rebuild { name } => rebuild(cx, &store, &shelves, &name).await,
            Action::Check { name } => check(cx, &store, &shelves, &name).await,
        }
    }
}

fn list(cx: &mut Context, shelves: &[Shelf]) -> Result<()> {
    #[derive(Serialize)]
    struct Line<'a> {
        #[serde(flatten)]
        view: &'a ViewStatus,
        kept_by: Keeper,
    }
    let is_kept = |name: &str| shelves.iter().any(|shelf| shelf.view(name).is_some());
    let unbuilt = built_ins().map(|it| ViewStatus::unbuilt(&it));
    let unbuilt = unbuilt.iter().filter(|it| !is_kept(&it.name)).map(|it| (it, Keeper::Cache));
    let kept = shelves.iter().flat_map(|shelf| shelf.views.iter().map(|view| (view, shelf.keeper)));

    let headings = ["VIEW", "VERSION", "KEPT BY", "EVENTS", "LAG", "STATE"];
    let mut table = Table::new(headings).numbers([1, 3]);
    for (view, kept_by) in kept.chain(unbuilt) {
        if cx.json {
            cx.out.json(&Line { view, kept_by })?;
            continue;
        }
        let (events, lag) = match view.live.as_ref().or(view.building.as_ref()) {
            None => (0, "-".into()),
            Some(it) if it.lag.is_zero() => (it.events, "none".into()),
            Some(it) => (it.events, HumanDuration(it.lag).to_string()),
        };
        let (name, version) = (view.name.to_string(), view.version.to_string());
        let cells = [name, version, kept_by.name().into(), HumanCount(events).to_string(), lag];
        table.row(cells.into_iter().chain([state(view)]).map(Text::from));
    }
    if !cx.json {
        cx.out.table(&table)?;
    }
    Ok(())
}

fn state(view: &ViewStatus) -> String {
    let paused = |it: &Progress| it.pause.as_ref().map(|pause| format!("paused at {pause}"));
    let live = view.live.iter().map(|it| paused(it).unwrap_or("built".into()));
    let building = view.building.iter().map(|it| {
        let doing = if view.live.is_some() { "rebuilding" } else { "catching up" };
        format!("{doing}, {}", paused(it).unwrap_or(format!("{:.0}%", it.fraction * 100.0)))
    });
    let parts: Vec<_> = live.chain(building).chain(view.trouble.clone()).collect();
    if parts.is_empty() { "not built yet".into() } else { parts.join("; ") }
}

async fn rebuild(
    cx: &mut Context,
    store: &Arc<dyn Store>,
    shelves: &[Shelf],
    name: &str,
) -> Result<()> {
    let work = async |view: &View| cache::watch(view, "Rebuilding", view.rebuild()).await;
    let mut found = false;
    for shelf in shelves {
        // A cache that nobody has needed yet is built only if there is nothing else to build.
        let is_wanted = shelf.view(name).is_some() || !found;
        let rebuilt = match built_in(name).filter(|_| is_wanted) {
            Some(projection) => shelf.open(store, projection, work).await?.is_some(),
            None => false,
        };
        let whose = shelf.keeper.of(name);
        let news = match shelf.view(name) {
            _ if rebuilt => format!("Rebuilt {whose}."),
            Some(view) => {
                view.request_rebuild(&shelf.directory)?;
                format!(
                    "Asked for a rebuild of {whose}. It begins now, or when the application starts."
                )
            }
            None => continue,
        };
        found = true;
        match cx.json {
            true => cx
                .out
                .json(&json!({ "name": name, "kept_by": shelf.keeper, "rebuilt": rebuilt }))?,
            false => cx.out.line(news)?,
        }
    }
    if found { Ok(()) } else { Err(nothing_kept(name)) }
}

async fn check(
    cx: &mut Context,
    store: &Arc<dyn Store>,
    shelves: &[Shelf],
    name: &str,
) -> Result<()> {
    let Some(projection) = built_in(name) else {
        bail!("only the application has the code of view {name:?}; call `View::check` there");
    };
    let work = async |view: &View| {
        cache::watch(view, "Catching up", view.caught_up()).await?;
        let bar = Bar::new("Rebuilding aside");
        view.check(|share| bar.set(share)).await
    };
    for shelf in shelves {
        if let Some(found) = shelf.open(store, projection.clone(), work).await? {
            return report(cx, shelf.keeper, name, &found);
        } else if shelf.view(name).is_some() && !cx.json {
            let whose = shelf.keeper.of(name);
            cx.out.line(Text::dim(format!("Only the application can check {whose} now.")))?;
        }
    }
    Err(nothing_kept(name))
}

fn report(cx: &mut Context, keeper: Keeper, name: &str, found: &Comparison) -> Result<()> {
    let Comparison { events, rows, different, differences, .. } = found;
    if cx.json {
        cx.out.json(&json!({
            "name": name, "kept_by": keeper, "events": events, "rows": rows,
            "different": different, "differences": differences,
        }))?;
    }
    let (whose, rows) = (keeper.of(name), count(*rows, "row"));
    if *different > 0 {
        let remedy = format!("run `sagafold projections rebuild {name}`");
        bail!(Exit::Finding(format!("{whose} is wrong in {different} of {rows}; {remedy}")));
    } else if !cx.json {
        cx.out.line(format!(
            "Replayed {}: {whose} is right in all {rows}.",
            count(*events, "event")
        ))?;
    }
    Ok(())
}

fn nothing_kept(name: &str) -> anyhow::Error {
    anyhow::anyhow!(
        "there is no copy of view {name:?} that you can open: an export has none, and an embedded \
         store's are its owner's; `sagafold list` reads the log instead"
    )
}
