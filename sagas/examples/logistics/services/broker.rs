//! The work service's end of RabbitMQ.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use futures_util::TryStreamExt;
use lapin::options::{ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{Connection, ExchangeKind};
use sagafold::StepResult;
use sagafold_sagas::Call;

use super::database::Db;
use super::work;
use crate::Setup;

pub fn exchange(setup: &Setup) -> String {
    format!("logistics-{}", setup.run)
}

/// Handles messages for ever. After any failure, the broker sends the unacknowledged ones again.
pub async fn consume(url: String, exchange: String, db: Db) {
    loop {
        if let Err(error) = session(&url, &exchange, &db).await {
            eprintln!("work: cannot consume from RabbitMQ: {error}");
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn session(url: &str, exchange: &str, db: &Db) -> StepResult<()> {
    let connection = Connection::connect(url, Default::default()).await?;
    let channel = connection.create_channel().await?;
    let (name, none) = (|| exchange.into(), FieldTable::default);

    // The broker deletes the queue, and with it the exchange, ten minutes after the run.
    let mut expiry = none();
    expiry.insert("x-expires".into(), AMQPValue::LongInt(600_000));
    let options = ExchangeDeclareOptions { durable: true, auto_delete: true, ..Default::default() };
    channel.exchange_declare(name(), ExchangeKind::Topic, options, none()).await?;
    channel.queue_declare(name(), QueueDeclareOptions::durable(), expiry).await?;
    channel.queue_bind(name(), name(), "order.*".into(), Default::default(), none()).await?;

    let mut messages = channel.basic_consume(name(), "".into(), Default::default(), none()).await?;
    while let Some(message) = messages.try_next().await? {
        let id = message.properties.message_id().as_ref().ok_or("a message has no id")?;
        let news = Json(serde_json::from_slice(&message.data)?);
        work::hear(State(db.clone()), Call::message("work", id.as_str()), news).await.0?;
        message.ack(Default::default()).await?;
    }
    Ok(())
}
