//! What sagas are built from.
//!
//! An engine can only call at least once. The books are right only if the services that it calls
//! cope with repeats, early undos and late arrivals, and this crate is that half.

#[cfg(any(feature = "postgres", feature = "sqlite"))]
pub mod barrier;
mod call;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod db;
#[cfg(feature = "axum")]
mod extract;
#[cfg(feature = "axum")]
mod headers;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
pub mod outbox;
mod outcome;
#[cfg(feature = "postgres")]
pub mod undo;

pub use call::Call;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
pub use db::{Database, Handle};
#[cfg(feature = "axum")]
pub use extract::{Answer, BadCall};
pub use outcome::{StepError, StepResult};
