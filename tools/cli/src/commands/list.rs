//! `sagafold list`

use std::io::{Write, stderr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;
use sagafold::history::Custody;
use sagafold::model::Time;
use sagafold::store::Store;
use sagafold_admin::Filter;
use sagafold_projections::sagas::{self, Query, Summary};
use sagafold_projections::{View, ViewError};

use crate::context::Context;
use crate::exit::Exit;
use crate::filter::Conditions;
use crate::output::{Bar, Table, Text, count};
use crate::{cache, time};

/// Sagas printed at a time. Columns line up within so many.
const PAGE: usize = 10_000;

/// How long to wait for another command to let go of the cache. That one may be waiting for us, in
/// a pipeline, so after this we read the log instead.
const PATIENCE: Duration = Duration::from_secs(1);

/// List sagas, newest first
#[derive(Args)]
#[command(mut_arg("started_by", |option| option.visible_alias("by")))]
#[command(after_help = "\
Examples:
  sagafold list --status stuck
  sagafold list --key order=123
  sagafold list --status open --until 2h          Still open after two hours
  sagafold list --as-of 2027-03-01 --all --json")]
pub struct List {
    #[command(flatten)]
    conditions: Conditions,

    /// As they were at this time
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    as_of: Option<Time>,

    /// At most this many
    #[arg(long, value_name = "N", default_value = "50")]
    limit: std::num::NonZeroUsize,

    /// All of them
    #[arg(long, conflicts_with = "limit")]
    all: bool,
}

impl List {
    pub async fn run(self, cx: &mut Context) -> Result<()> {
        let store = cx.read().await?;
        if Custody::of(&*store).await? == Custody::Importing {
            bail!(sagafold::Error::Importing);
        }
        let cache = cache::directory(&cx.location).filter(|_| self.as_of.is_none());
        let limit = if self.all { usize::MAX } else { self.limit.get() };
        let query = Filter::from(self.conditions).query();
        let mut listing = Listing { cx, query, limit, printed: 0 };
        if let Some(cache) = cache {
            let from_view = async |view: &View| listing.read_view(view).await;
            match cache::with_view(&store, &cache, sagas::projection(), PATIENCE, from_view).await {
                Ok(Err(error)) if error.is::<ViewError>() && listing.printed == 0 => {}
                Ok(listed) => return listed,
                // Whatever is wrong with the cache, the log has the answer.
                Err(_) => {}
            }
        }
        listing.read_log(store, self.as_of).await
    }
}

struct Listing<'a> {
    cx: &'a mut Context,
    query: Query,
    limit: usize,
    printed: usize,
}

impl Listing<'_> {
    async fn read_view(&mut self, view: &View) -> Result<()> {
        let update = async || cache::watch(view, "Updating the cache", view.caught_up()).await;
        update().await?;
        let mut after = None;
        loop {
            let size = PAGE.min(self.limit - self.printed);
            let read = || view.read(|rows| sagas::list(rows, &self.query, after, size));
            let page = match read().await {
                Err(ViewError::Damaged { .. }) => update().await.and(read().await),
                page => page,
            }?;
            self.print(&page.rows)?;
            after = page.next;
            if after.is_none() || self.printed == self.limit {
                return self.finish(after.is_some());
            }
        }
    }

    async fn read_log(&mut self, store: Arc<dyn Store>, as_of: Option<Time>) -> Result<()> {
        let bar = Bar::new("Reading the log");
        let progress = move |share| bar.set(share);
        let found = sagas::replay(store, &self.query, as_of, self.limit, progress).await?;
        found.sagas.chunks(PAGE).try_for_each(|page| self.print(page))?;
        self.finish(found.more)?;
        if let Some(first) = found.faults.first() {
            let streams = count(found.faults.len() as u64, "stream");
            let problem = format!("{streams} could not be read to the end, such as {first}");
            bail!(Exit::Finding(format!("{problem}; `sagafold verify` lists them")));
        }
        Ok(())
    }

    fn print(&mut self, sagas: &[Summary]) -> Result<()> {
        let is_first = self.printed == 0 && !sagas.is_empty();
        self.printed += sagas.len();
        if self.cx.json {
            return Ok(sagas.iter().try_for_each(|saga| self.cx.out.json(saga))?);
        }
        let headings = ["ID", "SAGA", "STATUS", "STARTED", "DETAILS"];
        let mut table = if is_first { Table::new(headings) } else { Table::default() };
        for saga in sagas {
            let (id, name, started) = (&*saga.id, &*saga.saga, time::shown(saga.started_at));
            table.row([id.into(), name.into(), saga.status.into(), started.into(), details(saga)]);
        }
        Ok(self.cx.out.table(&table)?)
    }

    fn finish(&mut self, more: bool) -> Result<()> {
        self.cx.out.flush()?;
        if more {
            _ = writeln!(stderr(), "These are the newest {}; --all lists the rest.", self.printed);
        } else if self.printed == 0 && !self.cx.json {
            _ = writeln!(stderr(), "No sagas found.");
        }
        Ok(())
    }
}

fn details(saga: &Summary) -> Text {
    let keys = saga.keys.iter().map(|(name, value)| format!("{name}={value}"));
    let by = saga.by.iter().map(|by| format!("by {by}"));
    let parent = saga.parent.iter().map(|parent| format!("child of {parent}"));
    let cause = saga.cause.iter().map(ToString::to_string);
    let paused = saga.paused.then(|| "paused".into());
    let details = paused.into_iter().chain(keys).chain(by).chain(parent).chain(cause);
    details.collect::<Vec<_>>().join(", ").into()
}
