//! The examples and two builds of one application, run as real processes, and the
//! examples' sagas under the test kit.

#![cfg(unix)]

mod cancel_activity;
mod deploys;
mod explored;
mod kills;
mod logistics;
mod process;
mod reference_sagas;
mod web_app;
