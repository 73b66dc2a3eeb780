//! What the saga needs of the world. Actions and undos keep the barrier's contract.

use async_trait::async_trait;
use sagafold::{CallInfo, StepResult};
use serde::{Deserialize, Serialize};

pub struct App {
    pub ledger: Box<dyn Ledger>,
    pub provider: Box<dyn Provider>,
}

/// Our own record of payments and their refunds.
#[async_trait]
pub trait Ledger: Send + Sync {
    /// Marks the payment "refunding" and adds to its refunded total, never past what was paid.
    async fn reserve(&self, call: &CallInfo, refund: &Refund) -> StepResult<()>;
    async fn release(&self, call: &CallInfo, refund: &Refund) -> StepResult<()>;
    /// Closes the refund. One that bounced comes off the total again.
    async fn settle(&self, call: &CallInfo, refund: &Refund, verdict: Verdict) -> StepResult<()>;
}

/// Takes a refund at once, and says later what became of it.
#[async_trait]
pub trait Provider: Send + Sync {
    async fn submit(&self, call: &CallInfo, refund: &Refund) -> StepResult<Ticket>;
    async fn find(&self, call: &CallInfo) -> StepResult<Option<Ticket>>;
    async fn verdict(&self, call: &CallInfo, ticket: Ticket) -> StepResult<Option<Verdict>>;
}

/// The provider's number for a refund.
pub type Ticket = i64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Refund {
    pub payment: String,
    pub cents: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Paid,
    Bounced,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    NoSuchPayment,
    MoreThanIsLeft { cents: u32 },
    Declined,
}
