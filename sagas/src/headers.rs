//! The headers that identify a call.

pub const KEY: &str = "idempotency-key";
pub const ACTION_KEY: &str = "saga-step-key";
pub const SAGA_ID: &str = "saga-id";
pub const OP: &str = "saga-op";
