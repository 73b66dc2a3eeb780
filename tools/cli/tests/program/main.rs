//! The `sagafold` program, run as people run it.

mod auditing;
mod live;
mod looking;
mod shell;
