//! The examples and two builds of one application, run as real processes.

#![cfg(unix)]

mod cancel_activity;
mod deploys;
mod kills;
mod logistics;
mod process;
mod reference_sagas;
mod web_app;
