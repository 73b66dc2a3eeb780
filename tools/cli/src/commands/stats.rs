//! `sagafold stats`

use std::collections::BTreeSet;

use anyhow::Result;
use chrono::TimeDelta;
use clap::Args;
use indicatif::{HumanBytes, HumanCount};
use sagafold::history::Custody;
use sagafold_projections::audit::{self, span};

use crate::context::Context;
use crate::output::{Table, Text, count};
use crate::time;

/// Summarise the log: sagas by name and status, how long they took, events by type
#[derive(Args)]
#[command(after_help = "\
Examples:
  sagafold stats
  sagafold stats --json | jq .sagas.transfer.statuses")]
pub struct Stats {}

impl Stats {
    pub async fn run(self, cx: &mut Context) -> Result<()> {
        let stats = cx.audit().await?.stats().await?;
        if cx.json {
            return Ok(cx.out.json(&stats)?);
        }
        cx.out.table(&facts(&stats))?;
        if !stats.sagas.is_empty() {
            for table in [sagas(&stats), types(&stats)] {
                cx.out.line("")?;
                cx.out.table(&table)?;
            }
        }
        Ok(())
    }
}

fn facts(stats: &audit::Stats) -> Table {
    let mut table = Table::default();
    let mut fact = |name: &str, text: String| table.row([Text::dim(name), text.into()]);
    let (events, bytes) = (HumanCount(stats.events), HumanBytes(stats.data_bytes));
    fact("Events", format!("{events}, with {bytes} of data"));
    if let (Some(first), Some(last)) = (stats.first, stats.last) {
        fact("Written", format!("{} to {}", time::shown(first), time::shown(last)));
    }
    if let Some((id, started)) = &stats.oldest_open {
        fact("Oldest open", format!("{id}, since {}", time::shown(*started)));
    }
    if stats.custody == Custody::Held {
        fact("Held", "this store is a copy, and does not act until `sagafold release`".into());
    }
    if stats.faults > 0 {
        fact("Faults", format!("in {}; run `sagafold verify`", count(stats.faults, "stream")));
    }
    table
}

fn number(number: u64) -> Text {
    HumanCount(number).to_string().into()
}

fn sagas(stats: &audit::Stats) -> Table {
    let statuses: BTreeSet<_> = stats.sagas.values().flat_map(|it| it.statuses.keys()).collect();
    let names: Vec<_> = statuses.iter().map(|status| status.to_string().to_uppercase()).collect();
    let mut headings = vec!["SAGA"];
    headings.extend(names.iter().map(String::as_str).chain(["FAILURES", "P50", "P99", "MAX"]));
    let mut table = Table::new(headings.clone()).numbers(1..headings.len());
    for (name, saga) in &stats.sagas {
        let counts = statuses.iter().map(|status| saga.statuses.get(status).copied().unwrap_or(0));
        let seconds = saga.durations.into_iter().flat_map(|it| [it.p50, it.p99, it.max]);
        let spans = seconds.map(|it| span(TimeDelta::microseconds((it * 1e6) as i64)).into());
        let counts = counts.chain([saga.failed_attempts]).map(number);
        table.row([name.as_str().into()].into_iter().chain(counts).chain(spans));
    }
    table
}

fn types(stats: &audit::Stats) -> Table {
    let mut types: Vec<_> = stats.types.iter().collect();
    types.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    let mut table = Table::new(["EVENT", "COUNT"]).numbers([1]);
    types.into_iter().for_each(|(kind, &count)| table.row([kind.as_str().into(), number(count)]));
    table
}
