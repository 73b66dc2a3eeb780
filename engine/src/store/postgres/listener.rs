//! Wakes followers when the log grows.

use std::{convert::Infallible, sync::Arc, time::Duration};

use sqlx::{
    Executor, SqlStr,
    postgres::{PgListener, PgPoolOptions},
};
use tokio::{
    sync::watch,
    task::AbortHandle,
    time::{sleep, timeout},
};

use super::connections::Server;
use crate::store::Cursor;

/// A follower looks for itself this often, since notifications can be lost and a standby has none.
const POLL: Duration = Duration::from_millis(500);

/// After this long without a notification, the listener checks that its connection lives.
const SILENCE: Duration = Duration::from_secs(5);

/// A handle on the task that listens for commits. The task ends when this is stopped or dropped.
pub struct Listener {
    head: watch::Receiver<Cursor>,
    task: AbortHandle,
}

impl Listener {
    pub fn start(server: Arc<Server>, channel: String, read_head: SqlStr) -> Self {
        let (heard, head) = watch::channel(Cursor::START);
        let task = tokio::spawn(async move {
            loop {
                let Err(error) = listen(&server, &channel, &read_head, &heard).await;
                tracing::debug!(%error, "not listening to PostgreSQL; followers poll meanwhile");
                // The server that comes back may have a shorter log.
                heard.send_replace(Cursor::START);
                sleep(2 * POLL).await;
            }
        });
        Self { head, task: task.abort_handle() }
    }

    pub async fn wait_past(&self, after: Cursor) {
        _ = timeout(POLL, self.head.clone().wait_for(|head| *head > after)).await;
    }

    pub fn stop(&self) {
        self.task.abort();
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.stop();
    }
}

async fn listen(
    server: &Server,
    channel: &str,
    read_head: &SqlStr,
    heard: &watch::Sender<Cursor>,
) -> Result<Infallible, Box<dyn std::error::Error + Send + Sync>> {
    let pool = PgPoolOptions::new().max_connections(1).connect_lazy_with(server.options.clone());
    let mut listener = timeout(server.timeout, async {
        let mut listener = PgListener::connect_with(&pool).await?;
        listener.eager_reconnect(false);
        listener.execute(server.session()).await?;
        listener.listen(channel).await.map(|()| listener)
    })
    .await??;
    loop {
        let head = sqlx::query_scalar(read_head.clone()).fetch_one(&mut listener);
        let head: i64 = timeout(server.timeout, head).await??;
        heard.send_replace(Cursor(head as u128));
        while let Ok(notification) = timeout(SILENCE, listener.try_recv()).await {
            let notification = notification?.ok_or("the connection was lost")?;
            heard.send_replace(Cursor(notification.payload().parse()?));
        }
    }
}
