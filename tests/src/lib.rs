//! What the tests across crates and processes share with the benchmarks.

mod manual;

pub mod usage;
pub mod workload;
