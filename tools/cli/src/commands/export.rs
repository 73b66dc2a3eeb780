//! `sagafold export`

use std::io::{IsTerminal, stdout};

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};
use sagafold::model::Time;
use sagafold::{Name, Status};
use sagafold_projections::audit::{self, Selection};

use crate::context::Context;
use crate::exit::Exit;
use crate::time;

/// Write the log, or some of its sagas, to standard output
#[derive(Args)]
#[command(after_help = "\
A saga is exported whole, with its parent, its children and its plan. So an export in JSON Lines,
filtered or not, can be used as a --store.

Examples:
  sagafold export > log.jsonl
  sagafold export --id order-17 > order-17.jsonl
  sagafold export --saga transfer --since 2027-03-01 --until 2027-04-01 --format csv > march.csv
  sagafold export | sagafold --store postgres://db/shop import -")]
pub struct Export {
    #[arg(long, value_enum, default_value = "jsonl")]
    /// What to write
    format: Format,
    /// Only the saga of this id; repeatable
    #[arg(long = "id", value_name = "ID")]
    ids: Vec<Name>,
    /// Only sagas of this name; repeatable
    #[arg(long = "saga", value_name = "NAME")]
    sagas: Vec<Name>,
    /// Only sagas that now have one of these statuses
    #[arg(long = "status", value_name = "STATUS", value_delimiter = ',')]
    statuses: Vec<Status>,
    /// Only sagas with this business key; repeatable
    #[arg(long = "key", value_name = "NAME=VALUE", value_parser = key)]
    keys: Vec<(Name, Name)>,
    /// Only sagas that started at or after this time (2027-03-01, 2027-03-01T14:30+02:00, 2h)
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    since: Option<Time>,
    /// Only sagas that started before this time
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    until: Option<Time>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// JSON Lines: exact, and can be verified and imported
    Jsonl,
    /// For spreadsheets and process mining
    Csv,
}

fn key(text: &str) -> Result<(Name, Name), &'static str> {
    let (name, value) = text.split_once('=').ok_or("give a name and a value, as in order=17")?;
    Ok((name.into(), value.into()))
}

impl Export {
    pub async fn run(self, cx: &mut Context) -> Result<()> {
        let format = match self.format {
            Format::Jsonl => audit::Format::JsonLines,
            Format::Csv if cx.json => bail!(Exit::Misuse("give --json or --format csv".into())),
            Format::Csv => audit::Format::Csv,
        };
        let mut selection = Selection::default();
        (selection.ids, selection.sagas) = (self.ids, self.sagas);
        (selection.statuses, selection.keys) = (self.statuses, self.keys);
        (selection.since, selection.until) = (self.since, self.until);

        let mut audit = cx.audit().await?;
        if stdout().is_terminal() {
            // A bar would be drawn among the lines.
            audit = audit.on_progress(|_, _| ());
        }
        audit.export(&selection, format, &mut cx.out).await?;
        Ok(())
    }
}
