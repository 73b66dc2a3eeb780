//! Persistent, confirmed messages into a durable queue: straight from memory, and out of an outbox.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Instant;

use futures_util::{StreamExt, TryStreamExt, stream};
use lapin::options::{BasicPublishOptions, QueueDeclareOptions};
use lapin::{BasicProperties, Channel, Connection};
use sagafold_sagas::Database;
use sagafold_sagas::outbox::{self, Delivery, Destination, Message, RabbitMq, Relay};
use serde_json::json;
use sqlx::Pool;
use tokio::sync::Notify;

use crate::{Fallible, per_second, postgres, server, sqlite, unique};

struct Broker {
    url: String,
    channel: Channel,
    queue: String,
    body: String,
}

pub async fn run(count: u32) -> Fallible {
    let url = server("SAGAFOLD_TEST_RABBITMQ")?;
    let connection = Connection::connect(&url, Default::default()).await?;
    let channel = connection.create_channel().await?;
    channel.confirm_select(Default::default()).await?;
    let broker = Broker { url, channel, queue: unique(), body: "x".repeat(200) };

    broker.bare(count).await?;
    let folder = tempfile::tempdir()?;
    for (count, keys) in [(count, count), (count / 25, 1)] {
        broker.relayed(postgres().await?, count, keys).await?;
        broker.relayed(sqlite(&folder).await?, count, keys).await?;
    }
    Ok(())
}

impl Broker {
    async fn bare(&self, count: u32) -> Fallible {
        self.declare().await?;
        let began = Instant::now();
        let publish = async |_| {
            let options = BasicPublishOptions { mandatory: true, immediate: false };
            let persistent = BasicProperties::default().with_delivery_mode(2);
            let (queue, body) = ((*self.queue).into(), self.body.as_bytes());
            self.channel.basic_publish("".into(), queue, options, body, persistent).await?.await
        };
        let confirms = stream::iter(0..count).map(publish).buffer_unordered(RabbitMq::CONCURRENCY);
        confirms.try_for_each(async |_| Ok(())).await?;
        self.report("none", count, count, began).await
    }

    async fn relayed<DB: Database>(&self, pool: Pool<DB>, count: u32, keys: u32) -> Fallible {
        self.declare().await?;
        outbox::install(&pool).await?;
        let mut tx = pool.begin().await?;
        for n in 0..count {
            let message = Message::new("bench", &self.body).topic(&self.queue);
            outbox::send(&mut *tx, message.key((n % keys).to_string())).await?;
        }
        tx.commit().await?;

        let progress = Arc::new((RabbitMq::new(&self.url, "")?, AtomicU32::new(0), Notify::new()));
        let shared = Arc::clone(&progress);
        let counting = move |message: Delivery| {
            let shared = Arc::clone(&shared);
            async move {
                let (rabbit, confirmed, all_confirmed) = &*shared;
                rabbit.deliver(message).await?;
                if confirmed.fetch_add(1, Relaxed) + 1 == count {
                    all_confirmed.notify_one();
                }
                Ok(())
            }
        };
        let began = Instant::now();
        let relay = Relay::new(pool, "bench", counting).concurrency(RabbitMq::CONCURRENCY);
        relay.run(progress.2.notified()).await;
        self.report(DB::NAME, count, keys, began).await
    }

    async fn declare(&self) -> Fallible {
        let durable = QueueDeclareOptions::durable();
        self.channel.queue_declare((*self.queue).into(), durable, Default::default()).await?;
        Ok(())
    }

    async fn report(&self, outbox: &str, count: u32, keys: u32, began: Instant) -> Fallible {
        let rate = per_second(count, began);
        let queued = self.channel.queue_delete((*self.queue).into(), Default::default()).await?;
        assert_eq!(queued, count, "the queue holds each message once");
        let line =
            json!({"outbox": outbox, "messages": count, "keys": keys, "messages_per_s": rate});
        println!("{line}");
        Ok(())
    }
}
