//! Following the log.

use std::sync::Arc;

use sagafold::store::{Cursor, Record, Store, StoreError};

use super::{Audit, AuditError};

/// A reader of the global log that waits for more.
pub struct Tail {
    store: Arc<dyn Store>,
    cursor: Cursor,
    /// Where the log ended when this began.
    end: Cursor,
}

impl Audit {
    /// Follows the log from its present end.
    pub async fn tail(&self) -> Result<Tail, AuditError> {
        let end = self.store.head().await?;
        Ok(Tail { store: Arc::clone(&self.store), cursor: end, end })
    }
}

impl Tail {
    /// Goes back to the log's first event.
    pub fn rewind(&mut self) {
        self.cursor = Cursor::START;
    }

    /// Whether it has given all that the log held when it began.
    pub fn is_caught_up(&self) -> bool {
        self.cursor >= self.end
    }

    /// The next events, perhaps none. At the log's end it waits. After an error, or if the future
    /// is dropped, it can be called again and skips nothing.
    pub async fn next_page(&mut self) -> Result<Vec<Record>, StoreError> {
        if self.is_caught_up() {
            self.store.wait_for_log(self.cursor).await?;
        }
        let page = self.store.read_log(self.cursor).await?;
        self.cursor = page.cursor;
        Ok(page.records)
    }
}
