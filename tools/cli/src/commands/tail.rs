//! `sagafold tail`

use std::collections::VecDeque;
use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use clap::builder::PossibleValuesParser;
use sagafold::history::saga_id;
use sagafold::model::{Event, Time};
use sagafold::store::{ExportedEvent, Location, Record};
use sagafold_projections::audit::Moment;

use super::show::step_of;
use crate::context::Context;
use crate::output::{Text, remark};
use crate::time;

/// How many events are shown of a log that is not followed, unless told otherwise.
const LAST: usize = 10;
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Follow the log as it grows
#[derive(Args)]
#[command(after_help = "\
--last and --since read through the whole log first.

Examples:
  sagafold tail
  sagafold tail --type StepFailed,CompensationFailed --since 2h
  sagafold tail --json                              The lines of an export")]
pub struct Tail {
    /// Begin with the last N events so far
    #[arg(long, short = 'n', value_name = "N")]
    last: Option<usize>,
    /// Begin with the events since this time (2027-03-01, 2027-03-01T14:30+02:00, 2h)
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    since: Option<Time>,
    /// Only the events of this saga; repeatable
    #[arg(long = "id", value_name = "ID")]
    ids: Vec<String>,
    /// Only events of these types
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',', hide_possible_values = true)]
    #[arg(value_parser = PossibleValuesParser::new(Event::KINDS))]
    types: Vec<String>,
    /// Stop at the log's present end, as on an export
    #[arg(long)]
    no_follow: bool,
}

impl Tail {
    pub async fn run(self, cx: &mut Context) -> Result<()> {
        let follows = !self.no_follow && !matches!(cx.location, Location::Export(_));
        let last = self.last.or((!follows && self.since.is_none()).then_some(LAST));
        let mut tail = cx.audit().await?.tail().await?;
        if last.is_some() || self.since.is_some() {
            tail.rewind();
        }
        let mut latest = VecDeque::new();
        while !tail.is_caught_up() {
            latest.extend(tail.next_page().await?.into_iter().filter(|it| self.admits(it)));
            match last {
                Some(last) => drop(latest.drain(..latest.len().saturating_sub(last))),
                None => self.print(cx, latest.drain(..))?,
            }
        }
        self.print(cx, latest)?;
        if !follows {
            return Ok(());
        }
        remark(format_args!("Following {}. Press Ctrl-C to stop.", cx.location));
        loop {
            match tail.next_page().await {
                Ok(records) => self.print(cx, records)?,
                Err(error) if error.is_transient() => {
                    remark(format_args!("{error}; trying again"));
                    tokio::time::sleep(RETRY_AFTER).await;
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn admits(&self, record: &Record) -> bool {
        let is_named = |id: &str| self.ids.iter().any(|named| named == id);
        (self.ids.is_empty() || saga_id(&record.stream).is_some_and(is_named))
            && (self.types.is_empty() || self.types.iter().any(|kind| record.kind == *kind))
            && self.since.is_none_or(|since| since <= record.time)
    }

    fn print(&self, cx: &mut Context, records: impl IntoIterator<Item = Record>) -> Result<()> {
        for record in records.into_iter().filter(|record| self.admits(record)) {
            if cx.json {
                cx.out.json(&ExportedEvent::new(&record)?)?;
                continue;
            }
            let moment = Moment::new(record);
            let Record { stream, time, .. } = &moment.record;
            let place =
                format!("  {:<16}  {:<12}  ", saga_id(stream).unwrap_or(stream), step_of(&moment));
            cx.out.line(Text::dim(time.format("%F %T%.3f")) + place + &moment)?;
        }
        Ok(cx.out.flush()?)
    }
}
