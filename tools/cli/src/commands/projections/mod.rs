//! `sagafold projections`

mod pauses;
mod shelf;

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{Args, Subcommand};
use indicatif::{HumanCount, HumanDuration};
use sagafold_projections::{Comparison, Progress, View, ViewStatus};
use serde::Serialize;
use serde_json::json;

use crate::cache;
use crate::context::Context;
use crate::exit::Exit;
use crate::link::Remote;
use crate::output::{Bar, Table, Text, count};
use shelf::{Keeper, Place, Shelf, built_in, built_ins};

/// See, mend, rebuild and check read models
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
    #[arg(long, global = true, value_name = "DIR", conflicts_with = "url")]
    views: Option<PathBuf>,

    #[command(flatten)]
    remote: Remote,
}

#[derive(Subcommand)]
enum Action {
    /// List the application's views and this program's own, with their lag
    #[command(after_help = "\
Examples:
  sagafold projections list
  sagafold projections list --url http://127.0.0.1:7411 --json")]
    List,
    /// Give a paused view its event again, once the cause is mended
    #[command(after_help = "\
Examples:
  sagafold projections retry refunds-by-activity")]
    Retry {
        /// The view
        name: String,
    },
    /// Leave out, for good, the event at which a view is paused
    #[command(after_help = "\
Examples:
  sagafold projections skip refunds-by-activity saga-order-17 4 --why \"a test order\"")]
    Skip(pauses::Skip),
    /// Build a view afresh from the log; the old rows are served meanwhile
    #[command(after_help = "\
Examples:
  sagafold projections rebuild refunds-by-activity")]
    Rebuild {
        /// The view
        name: String,
    },
    /// Build a view aside, and compare it with the live one
    #[command(after_help = "\
Examples:
  sagafold projections check refunds-by-activity")]
    Check {
        /// The view
        name: String,
    },
}

impl Projections {
    pub async fn run(self, cx: &mut Context) -> Result<()> {
        let is_local = !self.remote.is_given();
        let mut shelves = match self.remote.find(&cx.location).await {
            Ok(Some(link)) => vec![Shelf::served(link).await?],
            // Views also report in files, which a user who may not act can still read.
            Err(_) if is_local && matches!(self.action, Action::List) => Vec::new(),
            found => found.map(|_| Vec::new())?,
        };
        if is_local {
            shelves.extend(Shelf::on_disk(cx, self.views, shelves.first()).await?);
        }
        let is_known = |name: &str| {
            (is_local && built_in(name).is_some())
                || shelves.iter().any(|it| it.view(name).is_some())
        };
        match self.action {
            Action::List => list(cx, &shelves, is_local),
            Action::Retry { name }
            | Action::Skip(pauses::Skip { name, .. })
            | Action::Rebuild { name }
            | Action::Check { name }
                if !is_known(&name) =>
            {
                let remedy = "`sagafold projections list` names them, and finds a worker's own \
                              with --url or --views";
                bail!(Exit::Misuse(format!("there is no view {name:?}; {remedy}")))
            }
            Action::Retry { name } => pauses::retry(cx, &shelves, &name).await,
            Action::Skip(skip) => skip.run(cx, &shelves).await,
            Action::Rebuild { name } => rebuild(cx, &shelves, &name).await,
            Action::Check { name } => check(cx, &shelves, &name).await,
        }
    }
}

fn list(cx: &mut Context, shelves: &[Shelf], has_cache: bool) -> Result<()> {
    #[derive(Serialize)]
    struct Line<'a> {
        #[serde(flatten)]
        view: &'a ViewStatus,
        kept_by: Keeper,
    }
    let is_kept = |name: &str| shelves.iter().any(|shelf| shelf.view(name).is_some());
    let unbuilt = built_ins().map(|it| ViewStatus::unbuilt(&it));
    let unbuilt =
        unbuilt.iter().filter(|it| has_cache && !is_kept(&it.name)).map(|it| (it, Keeper::Cache));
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

async fn rebuild(cx: &mut Context, shelves: &[Shelf], name: &str) -> Result<()> {
    let work = async |view: &View| cache::watch(view, "Rebuilding", view.rebuild()).await;
    let mut found = false;
    for shelf in shelves {
        // A cache that nobody has needed yet is built only if there is nothing else to build.
        let is_wanted = shelf.view(name).is_some() || !found;
        let rebuilt = is_wanted && shelf.open(name, work).await?.is_some();
        let whose = shelf.keeper.of(name);
        let news = match (shelf.view(name), &shelf.place) {
            _ if rebuilt => format!("Rebuilt {whose}."),
            (Some(_), Place::Served(api)) => {
                let path = format!("/api/projections/{name}/rebuild");
                api.post::<ViewStatus>(&path, &json!({})).await?;
                format!("Began a rebuild of {whose}.")
            }
            (Some(view), Place::Files { directory, .. }) => {
                view.request_rebuild(directory)?;
                format!(
                    "Asked for a rebuild of {whose}. It begins now, or when the application starts."
                )
            }
            (None, _) => continue,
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

async fn check(cx: &mut Context, shelves: &[Shelf], name: &str) -> Result<()> {
    if let Some(api) = shelves.iter().find_map(|shelf| shelf.api_of(name)) {
        let spinner = Bar::spinner("The application is rebuilding it aside");
        let found = api.post(&format!("/api/projections/{name}/check"), &json!({})).await?;
        drop(spinner);
        return report(cx, Keeper::Application, name, &found);
    } else if built_in(name).is_none() {
        bail!(
            "only the application has the code of view {name:?}; run it with an admin API that \
             is given its views, or call `View::check` there"
        );
    }
    let work = async |view: &View| {
        cache::watch(view, "Catching up", view.caught_up()).await?;
        let bar = Bar::new("Rebuilding aside");
        view.check(|share| bar.set(share)).await
    };
    for shelf in shelves {
        if let Some(found) = shelf.open(name, work).await? {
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
            "Replayed {}: {whose} is right, with {rows}.",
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
