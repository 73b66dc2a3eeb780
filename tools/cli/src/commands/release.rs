//! `sagafold release`

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;
use sagafold::Name;
use sagafold::history::{Custody, HistoryError};
use sagafold::store::{Location, StoreError};
use sagafold_projections::audit::{SagaReport, excerpt, release};
use serde_json::json;

use crate::context::Context;
use crate::exit::Exit;
use crate::output::{Table, Text, agrees, count};
use crate::signature::Signature;
use crate::time;

/// Show the open sagas of a backup or an import, and let it act
#[derive(Args)]
#[command(after_help = "\
Its open sagas go on from where the copy has them. Make sure first that the original no longer runs,
and find out what became of them there. On a terminal, this asks before it acts.

Examples:
  sagafold --store ./restored release --dry-run
  sagafold --store ./restored release --why \"disk failed; old host is off\"")]
pub struct Release {
    /// Only show the open sagas
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    signature: Signature,
}

type OpenSaga = (Name, Result<SagaReport, HistoryError>);

impl Release {
    pub async fn run(self, cx: &mut Context) -> Result<()> {
        if let Location::Export(_) = cx.location {
            bail!(Exit::Misuse("an export never acts; import it, and release that store".into()));
        }
        let (note, audit) = (self.signature.note()?, cx.audit().await?);
        if audit.custody() != Custody::Held {
            return conclude(cx, Custody::Live, "The store is not held, so nothing was done.");
        }
        let open = audit.open_sagas().await?;
        drop(audit);
        // Whoever pipes this into `head` has not seen the sagas, and must learn that it stopped.
        if let Err(error) = print(cx, &open) {
            bail!(Exit::Finding(format!("cannot show the open sagas, so it stays held: {error}")));
        }
        if self.dry_run {
            return conclude(cx, Custody::Held, "The store is still held.");
        }
        let open = count(open.len() as u64, "open saga");
        let question = format!("Has the original stopped, and may this copy resume {open}?");
        if !self.yes && io::stdin().is_terminal() && !agrees(question)? {
            bail!("the store is still held");
        }
        let store = match cx.location.open(Duration::ZERO).await {
            Err(StoreError::InUse { .. }) => bail!(
                "an application holds this store; stop it and repeat this, or have it call \
                 `Operator::release_store`"
            ),
            store => store?,
        };
        release(&*store, &note).await?;
        store.close().await?;
        conclude(cx, Custody::Live, &format!("Released by {}: {}", note.by, note.why))
    }
}

fn print(cx: &mut Context, open: &[OpenSaga]) -> io::Result<()> {
    let mut table = Table::new(["ID", "SAGA", "STATUS", "STARTED", "WAITS FOR"]);
    for (id, report) in open {
        match report {
            Ok(report) if cx.json => cx.out.json(report)?,
            Err(fault) if cx.json => cx.out.json(&json!({"id": id, "fault": fault.to_string()}))?,
            Ok(SagaReport { saga, status, started_at, waits, .. }) => {
                let wait = waits.first().map(|wait| excerpt(&wait.to_string(), 100));
                let (started, wait) = (time::shown(*started_at), wait.unwrap_or_default());
                let [id, saga, started, wait] = [id, saga, &*started, &wait].map(Text::from);
                table.row([id, saga, (*status).into(), started, wait]);
            }
            Err(fault) => table.row([id, "?", "?", "?", &fault.to_string()].map(Text::from)),
        }
    }
    match (cx.json, open) {
        (true, _) => {}
        (false, []) => cx.out.line("No saga is open.")?,
        (false, _) => cx.out.table(&table)?,
    }
    cx.out.flush()
}

fn conclude(cx: &mut Context, custody: Custody, words: &str) -> Result<()> {
    Ok(if cx.json { cx.out.json(&json!({"custody": custody})) } else { cx.out.line(words) }?)
}
