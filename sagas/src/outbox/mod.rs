//! Messages that are sent if, and only if, a transaction commits.
//!
//! [`send`] writes a message beside your own rows. A [`Relay`] delivers it after the commit: at
//! least once, always with the same id, and after every earlier message with the same key.
//! Consumers drop the repeats with the [barrier](crate::barrier).
//!
//! ```
//! use sagafold_sagas::outbox::{self, Message};
//!
//! async fn place(db: &sqlx::SqlitePool, order: &str) -> Result<(), Box<dyn std::error::Error>> {
//!     let mut tx = db.begin().await?;
//!     sqlx::query("INSERT INTO orders (id) VALUES ($1)").bind(order).execute(&mut *tx).await?;
//!     outbox::send(&mut *tx, Message::new("events", order).topic("order.placed").key(order)).await?;
//!     Ok(tx.commit().await?)
//! }
//! ```

mod dead;
#[cfg(feature = "http")]
mod endpoint;
mod message;
mod queue;
#[cfg(feature = "rabbitmq")]
mod rabbitmq;
mod relay;
mod sagas;

use sqlx::Pool;

use crate::db::{self, Database, Sql};
pub use dead::{Dead, dead, discard, resend};
#[cfg(feature = "http")]
pub use endpoint::Endpoint;
pub use message::{Delivery, Message, SendError, send};
#[cfg(feature = "rabbitmq")]
pub use rabbitmq::{RabbitMq, RabbitMqError};
pub use relay::{Destination, Relay};
pub use sagas::SAGAS;

/// Creates the table `sagafold_outbox`, unless it exists.
pub async fn install<DB: Database>(pool: &Pool<DB>) -> sqlx::Result<()> {
    const SCHEMA: Sql = Sql {
        postgres: include_str!("../../sql/postgres/outbox.sql"),
        sqlite: include_str!("../../sql/sqlite/outbox.sql"),
    };
    db::install(pool, SCHEMA).await
}
