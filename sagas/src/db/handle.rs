//! Where work is done: in a transaction of its own, or inside the caller's.

use futures_util::future::BoxFuture;
use sqlx::{Connection as _, Pool, Transaction};

use super::Database;

/// A `&Pool`, to work in a new transaction, or a `&mut Transaction`, to work in a savepoint of
/// yours. Then nothing is durable until you commit, and that includes a rejection.
///
/// This is `sqlx::Acquire` without the lifetime parameter, which keeps the compiler from seeing
/// that a caller's future is `Send`.
pub trait Handle: Send {
    /// PostgreSQL or SQLite.
    type Db: Database;

    /// Begins a transaction or a savepoint.
    #[doc(hidden)]
    fn enter(&mut self) -> BoxFuture<'_, sqlx::Result<Transaction<'_, Self::Db>>>;
}

impl<DB: Database> Handle for &Pool<DB> {
    type Db = DB;

    fn enter(&mut self) -> BoxFuture<'_, sqlx::Result<Transaction<'_, DB>>> {
        Box::pin(async { self.begin().await })
    }
}

impl<DB: Database> Handle for &mut Transaction<'_, DB> {
    type Db = DB;

    fn enter(&mut self) -> BoxFuture<'_, sqlx::Result<Transaction<'_, DB>>> {
        Box::pin(DB::Connection::begin(self))
    }
}
