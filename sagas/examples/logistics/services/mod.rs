//! The two participants. Each owns a database that no other process writes to while sagas run.

mod broker;
pub mod database;
pub mod faults;
pub mod orders;
pub mod work;
