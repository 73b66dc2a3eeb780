//! `sagafold seal`

use anyhow::Result;
use clap::Args;

use crate::context::Context;

/// Print a small digest of the log so far, to keep elsewhere
#[derive(Args)]
#[command(after_help = "\
A seal holds for the store, its export, and a store imported from that export.

Examples:
  sagafold seal > march.seal
  sagafold verify --seal march.seal")]
pub struct Seal {}

impl Seal {
    pub async fn run(self, cx: &mut Context) -> Result<()> {
        let seal = cx.audit().await?.seal().await?;
        Ok(cx.out.json(&seal)?)
    }
}
