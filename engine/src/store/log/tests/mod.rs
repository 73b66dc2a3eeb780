use std::sync::Arc;

use tempfile::TempDir;

use super::*;

/// Small enough that a few appends span segments and reach the index.
const TINY: Sizes = Sizes { segment: 1000, checkpoint: 400 };

mod contract {
    use super::*;

    async fn empty_store() -> (Arc<dyn Store>, TempDir) {
        let dir = TempDir::new().unwrap();
        (Arc::new(EmbeddedLog::open(&dir, Duration::ZERO).await.unwrap()), dir)
    }

    crate::store_contract!(empty_store);
}

mod contract_with_constant_checkpoints {
    use super::*;

    async fn empty_store() -> (Arc<dyn Store>, TempDir) {
        let dir = TempDir::new().unwrap();
        let sizes = Sizes { segment: 500_000, checkpoint: 1 };
        let _ = TINY;
        (Arc::new(EmbeddedLog::write_to(&folder(dir.path()).unwrap(), sizes).unwrap()), dir)
    }

    crate::store_contract!(empty_store);
}
