use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use lapin::options::{BasicGetOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{Channel, Connection, ExchangeKind};
use sagafold_sagas::outbox::{self, RabbitMq};
use sqlx::Postgres;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::outbox::{WAITING, dead, drained, empty_outbox, message, relay, send, spawn};
use crate::support::{server, unique, until};

/// A new exchange, and a queue of the same name that gets the topic `bound`.
struct Broker {
    url: String,
    name: String,
    channel: Channel,
    _connection: Connection,
}

impl Broker {
    async fn new(queue_arguments: FieldTable) -> Self {
        let (url, name) = (server("SAGAFOLD_TEST_RABBITMQ"), unique("test"));
        let connection = Connection::connect(&url, Default::default()).await.unwrap();
        let channel = connection.create_channel().await.unwrap();
        let (kind, none) = (ExchangeKind::Direct, FieldTable::default());
        channel.exchange_declare((*name).into(), kind, Default::default(), none).await.unwrap();
        let durable = QueueDeclareOptions::durable();
        channel.queue_declare((*name).into(), durable, queue_arguments).await.unwrap();
        let broker = Self { url, name, channel, _connection: connection };
        broker.bind("bound").await;
        broker
    }

    async fn bind(&self, topic: &str) {
        let (name, none) = (|| self.name.as_str().into(), FieldTable::default());
        self.channel
            .queue_bind(name(), name(), topic.into(), Default::default(), none)
            .await
            .unwrap();
    }

    /// Empties the queue, and returns the ids that it held.
    async fn take(&self) -> Vec<String> {
        let get = || self.channel.basic_get((*self.name).into(), BasicGetOptions { no_ack: true });
        let mut ids = Vec::new();
        while let Some(message) = get().await.unwrap() {
            assert_eq!(*message.properties.delivery_mode(), Some(2), "persistent");
            ids.push(message.properties.message_id().as_ref().unwrap().to_string());
        }
        ids
    }

    /// A way to the broker that, while `cut` is set, drops the connection in place of a confirm.
    async fn unreliable_url(&self, cut: Arc<AtomicBool>) -> String {
        const BASIC_ACK: [u8; 4] = [0, 60, 0, 80];
        let (login, address) = self.url.rsplit_once('@').unwrap();
        let address = address.to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("{login}@{}", listener.local_addr().unwrap());
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let mut broker = TcpStream::connect(&address).await.unwrap();
                let (mut from_client, mut to_client) = client.split();
                let (mut from_broker, mut to_broker) = broker.split();
                let replies = async {
                    let mut bytes = [0; 4096];
                    while let Ok(n @ 1..) = from_broker.read(&mut bytes).await {
                        let lost =
                            cut.load(SeqCst) && bytes[..n].windows(4).any(|w| w == BASIC_ACK);
                        if lost || to_client.write_all(&bytes[..n]).await.is_err() {
                            break;
                        }
                    }
                };
                tokio::select! {
                    _ = tokio::io::copy(&mut from_client, &mut to_broker) => {}
                    () = replies => {}
                }
            }
        });
        url
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and RabbitMQ"]
async fn outbox_keeps_a_message_until_confirmed() {
    let (db, broker) = (empty_outbox::<Postgres>().await, Broker::new(Default::default()).await);
    let cut = Arc::new(AtomicBool::new(true));
    let url = broker.unreliable_url(Arc::clone(&cut)).await;
    spawn(relay(&db, RabbitMq::new(&url, &broker.name).unwrap()).attempts(u32::MAX));
    let failed_twice = async || db.run(&format!("{WAITING} WHERE failures >= 2")).await == 1;

    let mut tx = db.begin().await.unwrap();
    outbox::send(&mut *tx, message("rolled back").topic("bound")).await.unwrap();
    tx.rollback().await.unwrap();

    let unconfirmed = send(&db, [message(1).topic("bound")]).await;
    until("the connection to drop", failed_twice).await;
    cut.store(false, SeqCst);
    drained(&db).await;
    let mut copies = broker.take().await;
    assert!(copies.len() >= 3, "each attempt reached the queue");
    copies.dedup();
    assert_eq!(copies, unconfirmed);

    let unroutable = send(&db, [message(2).topic("unbound")]).await;
    until("the message to come back", failed_twice).await;
    broker.bind("unbound").await;
    drained(&db).await;
    assert_eq!(broker.take().await, unroutable);
}

#[tokio::test]
#[ignore = "needs PostgreSQL and RabbitMQ"]
async fn unroutable_messages_are_told_from_their_neighbours() {
    let (db, broker) = (empty_outbox::<Postgres>().await, Broker::new(Default::default()).await);
    let topics = ["bound", "bound", "unbound"];
    let ids = send(&db, (0..600).map(|n| message(n).topic(topics[n % 3]))).await;
    spawn(relay(&db, RabbitMq::new(&broker.url, &broker.name).unwrap()).attempts(1));

    let dead = dead(&db, 200).await;
    until("the rest to go", async || db.run(WAITING).await == 200).await;
    assert!(dead.iter().all(|dead| dead.message.topic == "unbound"));
    assert!(dead[0].error.contains("no queue is bound"), "{}", dead[0].error);
    let routed = ids.into_iter().enumerate().filter(|(n, _)| n % 3 < 2).map(|(_, id)| id);
    assert_eq!(HashSet::from_iter(broker.take().await), routed.collect::<HashSet<_>>());
}

#[tokio::test]
#[ignore = "needs PostgreSQL and RabbitMQ"]
async fn full_queue_missing_exchange_and_wrong_password_are_failures() {
    let mut full = FieldTable::default();
    full.insert("x-max-length".into(), AMQPValue::LongInt(0));
    full.insert("x-overflow".into(), AMQPValue::LongString("reject-publish".into()));
    let broker = Broker::new(full).await;
    let wrong_password = broker.url.replacen('@', "secret@", 1);
    for (url, exchange, cause) in [
        (&broker.url, &*broker.name, "is a queue full"),
        (&broker.url, "missing", "no exchange 'missing'"),
        (&wrong_password, &*broker.name, "ACCESS"),
    ] {
        let db = empty_outbox::<Postgres>().await;
        send(&db, [message(0).topic("bound")]).await;
        let rabbit = RabbitMq::new(url, exchange).unwrap();
        spawn(relay(&db, rabbit).attempts(2).timeout(Duration::from_secs(20)));
        let error = dead(&db, 1).await.remove(0).error;
        assert!(error.contains(cause) && !error.contains("secret"), "{error}");
    }
}
