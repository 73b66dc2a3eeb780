//! A TCP relay that can make a client look frozen, or a server dead.

use std::sync::Arc;

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
};
use url::Url;

/// Bytes in Sync, the message that ends a request and with it any implicit transaction.
const SYNC_BYTES: usize = 5;

pub struct Relay {
    /// The server's URL, through the relay.
    pub url: String,
    freezes: Arc<watch::Sender<()>>,
}

impl Relay {
    pub async fn to(server: &str) -> Self {
        let mut url = Url::parse(server).unwrap();
        let target = url.socket_addrs(|| Some(5432)).unwrap()[0];
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        let freezes = Arc::new(watch::Sender::new(()));
        let subscriptions = freezes.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let server = TcpStream::connect(target).await.unwrap();
                tokio::spawn(carry(client, server, subscriptions.subscribe()));
            }
        });
        Self { url: url.into(), freezes }
    }

    /// Each present connection passes on its next request, less the Sync, then stays silent.
    pub fn freeze(&self) {
        self.freezes.send_replace(());
    }
}

async fn carry(
    mut client: TcpStream,
    mut server: TcpStream,
    frozen: watch::Receiver<()>,
) -> std::io::Result<()> {
    let (mut request, mut reply) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    loop {
        tokio::select! {
            Ok(bytes @ 1..) = client.read(&mut request) => {
                if frozen.has_changed().unwrap_or(false) {
                    server.write_all(&request[..bytes.saturating_sub(SYNC_BYTES)]).await?;
                    return std::future::pending().await;
                }
                server.write_all(&request[..bytes]).await?;
            }
            Ok(bytes @ 1..) = server.read(&mut reply) => client.write_all(&reply[..bytes]).await?,
            else => return Ok(()),
        }
    }
}
