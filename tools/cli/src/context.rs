//! What every command is given.

use std::sync::Arc;

use sagafold::store::{Location, Store, StoreError};
use sagafold_projections::audit::{Audit, AuditError};

use crate::output::{Bar, Output};

/// The global options, and standard output.
pub struct Context {
    pub location: Location,
    /// Whether to print JSON Lines.
    pub json: bool,
    pub out: Output,
}

impl Context {
    /// Opens the store for reading, which never creates one.
    pub async fn read(&self) -> Result<Arc<dyn Store>, StoreError> {
        self.location.open_read_only().await
    }

    /// Opens the store to be looked into. Long work shows a bar until the audit is dropped.
    pub async fn audit(&self) -> Result<Audit, AuditError> {
        audit_of(self.read().await?).await
    }
}

pub async fn audit_of(store: Arc<dyn Store>) -> Result<Audit, AuditError> {
    let bar = Bar::new("");
    Ok(Audit::open(store).await?.on_progress(move |doing, share| bar.set_stage(doing, share)))
}
