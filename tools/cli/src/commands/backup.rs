//! `sagafold backup`

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use sagafold::store::{EmbeddedLog, Location};
use sagafold_projections::audit::backup;
use serde_json::json;

use crate::context::Context;
use crate::exit::Exit;
use crate::output::Bar;
use crate::signature::Signature;

/// Copy an embedded store, even while it is in use; the copy is held until `release`
#[derive(Args)]
#[command(after_help = "\
Examples:
  sagafold backup /backups/monday
  sagafold --store /backups/monday verify")]
pub struct Backup {
    /// A new or empty directory
    dir: PathBuf,
    #[command(flatten)]
    signature: Signature,
}

impl Backup {
    pub async fn run(self, cx: &mut Context) -> Result<()> {
        let (Location::Directory(source), Location::Directory(dir)) =
            (&cx.location, self.dir.into())
        else {
            bail!(Exit::Misuse(
                "a backup goes from an embedded store to a directory; \
                 for anything else use `export` and `import`"
                    .into()
            ));
        };
        let (note, log) = (self.signature.note()?, EmbeddedLog::open_read_only(source).await?);
        let spinner = Bar::spinner("Copying");
        backup(&log, &dir, &note).await?;
        drop(spinner);

        let dir = dir.display().to_string();
        if cx.json {
            return Ok(cx.out.json(&json!({"backup": dir, "custody": "held"}))?);
        }
        cx.out.line(format!("Copied {} to {dir}.", cx.location))?;
        Ok(cx
            .out
            .line("The copy is held: it starts and calls nothing until `sagafold release`.")?)
    }
}
