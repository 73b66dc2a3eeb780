//! What every command is given.

use std::sync::Arc;

use anyhow::Result;
use sagafold::store::{Location, Store};

use crate::output::Output;

/// The global options, and standard output.
pub struct Context {
    pub location: Location,
    /// Whether to print JSON Lines.
    pub json: bool,
    pub out: Output,
}

impl Context {
    /// Opens the store for reading, which never creates one.
    pub async fn read(&self) -> Result<Arc<dyn Store>> {
        Ok(self.location.open_read_only().await?)
    }
}
