//! An event-sourced saga engine that lives inside your application.

pub mod limits;
pub mod store;

/// A short immutable string that is cheap to clone: an id, or the name of a saga, step or stream.
pub type Name = smol_str::SmolStr;
