//! `sagafold import`

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;
use sagafold::store::{ExportFile, Location};
use sagafold_projections::audit::{self, AuditError, Imported};

use super::verify::{SealFile, print_findings};
use crate::context::{Context, audit_of};
use crate::exit::Exit;
use crate::output::count;
use crate::signature::Signature;

/// Load an export into an empty store, which is then held until `release`
#[derive(Args)]
#[command(after_help = "\
The export is verified before anything is written. If an import is interrupted, run it again.

Examples:
  sagafold --store ./copy import log.jsonl --seal march.seal
  sagafold export | sagafold --store postgres://db/shop import -")]
pub struct Import {
    /// An export in JSON Lines; - is standard input
    file: PathBuf,
    #[command(flatten)]
    seal: SealFile,
    #[command(flatten)]
    signature: Signature,
}

impl Import {
    pub async fn run(self, cx: &mut Context) -> Result<()> {
        if let Location::Export(_) = cx.location {
            bail!(Exit::Misuse("--store is where the import goes; name a directory or URL".into()));
        }
        let (note, seal) = (self.signature.note()?, self.seal.read()?);
        let source = audit_of(Arc::new(ExportFile::open(&self.file).await?)).await?;
        let import = match audit::Import::check(source, seal.as_ref()).await {
            Err(ref error @ AuditError::Unsound(ref findings)) => {
                _ = print_findings(cx, findings);
                bail!(Exit::Finding(error.to_string()));
            }
            checked => checked?,
        };
        let target = cx.location.open(Duration::ZERO).await?;
        let imported = import.run(Arc::clone(&target), &note).await;
        drop(import);
        let closed = target.close().await;
        let imported @ Imported { events, already_there, sagas, open, .. } = imported?;
        closed?;

        if cx.json {
            return Ok(cx.out.json(&imported)?);
        }
        let (events, sagas) = (count(events, "event"), count(sagas, "saga"));
        cx.out.line(format!("Imported {events} of {sagas} ({open} open) into {}.", cx.location))?;
        if already_there > 0 {
            cx.out
                .line(format!("An earlier run had written {}.", count(already_there, "event")))?;
        }
        Ok(cx
            .out
            .line("The store is held: it starts and calls nothing until `sagafold release`.")?)
    }
}
