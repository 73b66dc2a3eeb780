//! The commands, one to a file. Each is its `clap` arguments, with a `run` method.

use anyhow::Result;
use clap::Subcommand;

use crate::context::Context;

#[derive(Subcommand)]
pub enum Command {}

impl Command {
    pub async fn run(self, _cx: &mut Context) -> Result<()> {
        match self {}
    }
}
