//! What this thread logs.

use std::sync::Arc;

use tempfile::NamedTempFile;
use tracing::Dispatch;
use tracing::subscriber::{DefaultGuard, NoSubscriber, set_default};

pub struct Log {
    file: NamedTempFile,
    _subscribers: (DefaultGuard, Dispatch),
}

impl Log {
    pub fn capture() -> Self {
        let file = NamedTempFile::new().unwrap();
        let log = tracing_subscriber::fmt()
            .with_max_level(tracing::Level::TRACE)
            .with_writer(Arc::new(file.reopen().unwrap()));
        // With one subscriber, tracing asks only the thread that first meets a call site whether it
        // is wanted, and that may be another test's. With two it asks both.
        let _subscribers = (set_default(log.finish()), Dispatch::new(NoSubscriber::new()));
        tracing::callsite::rebuild_interest_cache();
        Self { file, _subscribers }
    }

    pub fn text(&self) -> String {
        std::fs::read_to_string(&self.file).unwrap()
    }
}
