//! The shared stores, and their ways of failing.

use std::time::Duration;

use fake_eventstore::{Fake, Fault, Node};
use sagafold::store::Location;
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;
use tokio::sync::watch;
use url::Url;

pub enum Server {
    Fake(Fake),
    /// A server of the test's own, since it is restarted.
    Postgres {
        home: TempDir,
        url: String,
        relay: Relay,
    },
    /// Someone else's server, so only the connections to it are spoiled.
    EventStore {
        url: String,
        relay: Relay,
    },
}

impl Server {
    pub async fn postgres() -> Self {
        let home = tempfile::tempdir().unwrap();
        let exports = script(&home, "start").await;
        let url = exports.split('\'').nth(1).unwrap().to_owned();
        Self::Postgres { relay: Relay::to(&url).await, home, url }
    }

    pub async fn eventstore() -> Self {
        let url = std::env::var("SAGAFOLD_TEST_EVENTSTORE").expect("SAGAFOLD_TEST_EVENTSTORE");
        let mut url = Url::parse(&url).unwrap();
        url.query_pairs_mut().append_pair("prefix", &format!("workers{}", fastrand::u64(..)));
        Self::EventStore { relay: Relay::to(url.as_str()).await, url: url.into() }
    }

    /// Where the workers connect.
    pub fn url(&self) -> String {
        match self {
            Self::Fake(fake) => fake.url(),
            Self::Postgres { relay, .. } | Self::EventStore { relay, .. } => relay.url.clone(),
        }
    }

    /// Where the test itself looks.
    pub fn location(&self) -> Location {
        match self {
            Self::Fake(fake) => fake.url().into(),
            Self::Postgres { url, .. } | Self::EventStore { url, .. } => url.into(),
        }
    }

    pub fn drop_connections(&self) {
        match self {
            Self::Fake(fake) => [Fault::LoseReply, Fault::WriteThen(500), Fault::Refuse(503)]
                .into_iter()
                .for_each(|fault| fake.fail_next_append(fault)),
            Self::Postgres { relay, .. } | Self::EventStore { relay, .. } => relay.cut(),
        }
    }

    pub async fn restart(&self) {
        match self {
            Self::Fake(fake) => {
                fake.state().nodes.fill(Node::Down);
                // Longer than the workers' lease.
                tokio::time::sleep(Duration::from_millis(1500)).await;
                fake.state().nodes.fill(Node::Up);
                fake.elect(Some(1));
            }
            Self::Postgres { home, .. } => _ = script(home, "restart").await,
            Self::EventStore { relay, .. } => relay.cut(),
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Self::Postgres { home, .. } = self {
            _ = command(home, "stop").into_std().status();
        }
    }
}

fn command(home: &TempDir, verb: &str) -> Command {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/servers.sh"));
    command.args([verb, "postgres"]).env("SAGAFOLD_SERVERS", home.path());
    command
}

async fn script(home: &TempDir, verb: &str) -> String {
    let output = command(home, verb).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Carries connections to a server until they are cut.
pub struct Relay {
    url: String,
    cuts: watch::Sender<()>,
}

impl Relay {
    async fn to(server: &str) -> Self {
        let mut url = Url::parse(server).unwrap();
        let target = url.socket_addrs(|| None).unwrap()[0];
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        let cuts = watch::Sender::new(());
        let relay = Self { url: url.into(), cuts: cuts.clone() };
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, target, cuts.subscribe()));
            }
        });
        relay
    }

    fn cut(&self) {
        self.cuts.send_replace(());
    }
}

async fn carry(
    mut client: TcpStream,
    target: std::net::SocketAddr,
    mut cut: watch::Receiver<()>,
) -> std::io::Result<()> {
    let mut server = TcpStream::connect(target).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    tokio::select! {
        carried = tokio::io::copy_bidirectional(&mut client, &mut server) => carried.map(drop),
        _ = cut.changed() => Ok(()),
    }
}
