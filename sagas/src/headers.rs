//! The headers that identify a call.

pub const KEY: &str = "idempotency-key";
pub const ACTION_KEY: &str = "saga-step-key";
pub const SAGA_ID: &str = "saga-id";
#[cfg(feature = "http")]
pub const STEP: &str = "saga-step";
pub const OP: &str = "saga-op";
