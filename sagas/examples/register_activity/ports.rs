//! What the sagas need of the world. Actions and undos keep the barrier's contract.

use async_trait::async_trait;
use sagafold::{CallInfo, StepResult};
use serde::{Deserialize, Serialize};

pub struct App {
    pub seats: Box<dyn Seats>,
    pub payments: Box<dyn Payments>,
}

#[async_trait]
pub trait Seats: Send + Sync {
    /// Checks the capacity and takes the seat in one transaction, so no lock is needed.
    async fn hold(&self, call: &CallInfo, who: &Register) -> StepResult<Seat>;
    async fn free(&self, call: &CallInfo) -> StepResult<()>;
    async fn confirm(&self, call: &CallInfo, seat: Seat) -> StepResult<()>;
}

/// A provider that calls back when it is paid. Money can arrive even after a payment is closed.
#[async_trait]
pub trait Payments: Send + Sync {
    async fn open(&self, call: &CallInfo, cents: u32) -> StepResult<PaymentId>;
    /// The amount, if it has been paid.
    async fn paid(&self, call: &CallInfo, payment: PaymentId) -> StepResult<Option<u32>>;
    /// Undoes `open`, and gives back any money that has arrived.
    async fn close(&self, call: &CallInfo) -> StepResult<()>;
    /// Gives back any money that has arrived and has not been given back.
    async fn give_back(&self, call: &CallInfo, payment: PaymentId) -> StepResult<()>;
}

pub type PaymentId = i64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Register {
    pub activity: String,
    pub member: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seat {
    pub id: i64,
    pub cents: u32,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    NoSuchActivity,
    AlreadyRegistered,
    SoldOut,
}
