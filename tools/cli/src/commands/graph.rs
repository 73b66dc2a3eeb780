//! `sagafold graph`

use anyhow::Result;
use clap::Args;
use sagafold_projections::audit::SagaReport;
use serde_json::json;

use super::show::{SagaAt, check};
use crate::context::Context;

/// Draw a saga's plan, with each step's state, as a Mermaid flowchart
#[derive(Args)]
#[command(after_help = "\
Examples:
  sagafold graph order-17 > order-17.mmd
  sagafold graph order-17 --at 2h")]
pub struct Graph {
    #[command(flatten)]
    saga: SagaAt,
}

impl Graph {
    pub async fn run(self, cx: &mut Context) -> Result<()> {
        let (story, _) = self.saga.read(cx).await?;
        let (SagaReport { id, saga, status, .. }, graph) = (&story.report, story.graph());
        match cx.json {
            true => {
                cx.out.json(&json!({"id": id, "saga": saga, "status": status, "mermaid": graph}))?
            }
            false => graph.lines().try_for_each(|line| cx.out.line(line))?,
        }
        check(&story)
    }
}
