//! RabbitMQ as a destination.

use std::collections::HashSet;

use futures_util::future::{join_all, try_join_all};
use lapin::options::{BasicPublishOptions, ConfirmSelectOptions};
use lapin::types::ShortString;
use lapin::uri::AMQPUri;
use lapin::{BasicProperties, Channel, Connection, ConnectionProperties};
use sagafold::StepResult;
use tokio::sync::{mpsc, oneshot};

use super::{Delivery, Destination};

const PERSISTENT: u8 = 2;

/// Publishes to an exchange, with the message's topic as the routing key and its id as the
/// `message_id`.
///
/// Messages are persistent. One is delivered when the broker has confirmed it and has routed it
/// to at least one queue. The connection is made when it is needed, and made again when it breaks.
#[derive(Clone, Debug)]
pub struct RabbitMq {
    requests: mpsc::UnboundedSender<(Publish, Reply)>,
}

/// Why RabbitMQ did not take a message. No variant's text holds a password.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RabbitMqError {
    /// The URL cannot be read.
    #[error("the RabbitMQ URL is not valid; write it as amqp://user:password@host:5672/vhost")]
    BadUrl,
    /// A name is longer than AMQP allows.
    #[error("RabbitMQ takes at most 255 bytes in {0}")]
    TooLong(&'static str),
    /// The connection or the channel failed.
    #[error("cannot publish to RabbitMQ: {0}")]
    Broken(String),
    /// No queue took the message.
    #[error("no queue is bound to exchange {exchange:?} for the routing key {topic:?}")]
    Unroutable {
        /// The exchange.
        exchange: String,
        /// The routing key.
        topic: String,
    },
    /// The broker answered with a nack.
    #[error("RabbitMQ refused the message; is a queue full?")]
    Refused,
}

struct Publish {
    id: ShortString,
    topic: ShortString,
    body: String,
}

type Reply = oneshot::Sender<Result<(), RabbitMqError>>;

fn short(text: &str, what: &'static str) -> Result<ShortString, RabbitMqError> {
    ShortString::try_new(text).map_err(|_| RabbitMqError::TooLong(what))
}

impl RabbitMq {
    /// A publisher to `exchange`, which you declare. Call this inside a tokio runtime.
    pub fn new(url: &str, exchange: &str) -> Result<Self, RabbitMqError> {
        let publisher = Publisher {
            url: url.parse().map_err(|_| RabbitMqError::BadUrl)?,
            exchange: short(exchange, "an exchange's name")?,
            link: None,
        };
        let (requests, queue) = mpsc::unbounded_channel();
        tokio::spawn(publisher.run(queue));
        Ok(Self { requests })
    }
}

impl Destination for RabbitMq {
    /// The broker syncs once for everything in flight.
    const CONCURRENCY: usize = 1024;

    async fn deliver(&self, message: Delivery) -> StepResult<()> {
        let publish = Publish {
            id: short(&message.id, "a message's id")?,
            topic: short(&message.topic, "a routing key")?,
            body: message.body,
        };
        let (reply, answer) = oneshot::channel();
        // If the publisher has gone, so has `reply`, and the next line says so.
        let _ = self.requests.send((publish, reply));
        Ok(answer.await??)
    }
}

/// Publishes a batch at a time, and judges its messages when all are confirmed.
///
/// The broker confirms an unroutable message too, after sending it back, and lapin attaches what
/// came back to whichever confirm it sees next. Only the whole batch shows which ones were routed.
struct Publisher {
    url: AMQPUri,
    exchange: ShortString,
    link: Option<(Connection, Channel)>,
}

impl Publisher {
    async fn run(mut self, mut queue: mpsc::UnboundedReceiver<(Publish, Reply)>) {
        let mut requests = Vec::new();
        while queue.recv_many(&mut requests, RabbitMq::CONCURRENCY).await > 0 {
            let (batch, mut replies): (Vec<_>, Vec<_>) =
                requests.drain(..).filter(|(_, reply)| !reply.is_closed()).unzip();
            let results = tokio::select! {
                biased;
                // Every attempt has timed out, so the connection is not worth waiting for.
                _ = join_all(replies.iter_mut().map(Reply::closed)) => continue,
                results = self.publish(&batch) => results,
            };
            let broken = |error: lapin::Error| Err(RabbitMqError::Broken(error.to_string()));
            let results = results.unwrap_or_else(|error| vec![broken(error); batch.len()]);
            for (reply, result) in replies.into_iter().zip(results) {
                let _ = reply.send(result);
            }
        }
    }

    /// Keeps the connection only if it sees the batch through.
    async fn publish(
        &mut self,
        batch: &[Publish],
    ) -> lapin::Result<Vec<Result<(), RabbitMqError>>> {
        let (connection, channel) = match self.link.take() {
            Some(link) if link.1.status().connected() => link,
            _ => self.connect().await?,
        };
        let confirms = try_join_all(batch.iter().map(|message| async {
            let properties = BasicProperties::default()
                .with_message_id(message.id.clone())
                .with_content_type("application/json".into())
                .with_delivery_mode(PERSISTENT);
            let options = BasicPublishOptions { mandatory: true, immediate: false };
            let (exchange, topic) = (self.exchange.clone(), message.topic.clone());
            let body = message.body.as_bytes();
            channel.basic_publish(exchange, topic, options, body, properties).await?.await
        }))
        .await?;
        self.link = Some((connection, channel));

        let acked: Vec<bool> = confirms.iter().map(|confirm| confirm.is_ack()).collect();
        let returned: HashSet<ShortString> = confirms
            .into_iter()
            .filter_map(|confirm| confirm.take_message()?.properties.message_id().clone())
            .collect();
        let judge = |(message, acked): (&Publish, bool)| match acked {
            false => Err(RabbitMqError::Refused),
            true if returned.contains(&message.id) => Err(RabbitMqError::Unroutable {
                exchange: self.exchange.to_string(),
                topic: message.topic.to_string(),
            }),
            true => Ok(()),
        };
        Ok(batch.iter().zip(acked).map(judge).collect())
    }

    async fn connect(&self) -> lapin::Result<(Connection, Channel)> {
        let properties = ConnectionProperties::default().with_connection_name("sagafold".into());
        let connection = Connection::connect_uri(self.url.clone(), properties).await?;
        let channel = connection.create_channel().await?;
        channel.confirm_select(ConfirmSelectOptions::default()).await?;
        Ok((connection, channel))
    }
}
