//! What the saga needs of the world. Every call carries its idempotency key in `call`.
//!
//! An action must do nothing new when its key is repeated. An undo finds its action by
//! `call.action_key()`, succeeds if there was none, and refuses that key from then on.

use async_trait::async_trait;
use sagafold::{CallInfo, StepResult};
use serde::{Deserialize, Serialize};

pub struct App {
    pub activities: Box<dyn Activities>,
    pub payments: Box<dyn Payments>,
}

#[async_trait]
pub trait Activities: Send + Sync {
    async fn cancel(&self, call: &CallInfo, activity: &str) -> StepResult<()>;
    async fn reopen(&self, call: &CallInfo, activity: &str) -> StepResult<()>;
    async fn notify(&self, call: &CallInfo, about: &Cancel, refunds: &[Refund]) -> StepResult<()>;
}

#[async_trait]
pub trait Payments: Send + Sync {
    /// Records a refund for each payment for the activity. No money moves yet.
    async fn create_refunds(&self, call: &CallInfo, activity: &str) -> StepResult<Vec<Refund>>;
    async fn find_refunds(&self, call: &CallInfo) -> StepResult<Option<Vec<Refund>>>;
    async fn delete_refunds(&self, call: &CallInfo) -> StepResult<()>;

    /// Moves the money, or says "not yet" while the organiser's account is short of it.
    async fn pay(&self, call: &CallInfo, refund: &Refund) -> StepResult<()>;
    async fn reverse(&self, call: &CallInfo, refund: &Refund) -> StepResult<()>;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cancel {
    pub activity: String,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refund {
    pub id: i64,
    pub activity: String,
    pub member: String,
    pub cents: u32,
}

/// Why an activity cannot be cancelled. It reaches the caller with its type.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    NoSuchActivity,
    AlreadyCancelled,
}
