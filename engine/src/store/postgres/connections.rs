//! Connections to the server, each used under a deadline.

use std::{io, sync::Arc, time::Duration};

use futures_util::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use sqlx::{ConnectOptions, Connection, Executor, PgConnection, postgres::PgConnectOptions};
use tokio::{sync::Semaphore, time::timeout};
use tracing::subscriber::{NoSubscriber, with_default};

use crate::store::{
    StoreError,
    server::{Address, Place, take_seconds},
};

/// What the URL may set. All but `schema` are libpq's.
pub const SETTINGS: &[&str] = &[
    "schema",
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "options",
    "application_name",
    "connect_timeout",
];

/// How to reach the server. It holds the password, so it has no `Debug`.
pub struct Server {
    pub place: Place,
    pub options: PgConnectOptions,
    pub timeout: Duration,
    connect_timeout: Duration,
}

impl Server {
    pub fn new(address: Address) -> Result<Self, StoreError> {
        let Address { place, mut url, mut settings, timeout } = address;
        let connect_timeout = take_seconds(&mut settings, "connect_timeout", &place)?;
        settings.entry("application_name".into()).or_insert("sagafold".into());
        // Whoever names a CA means it to be checked, but sqlx does so only in the verify modes.
        if settings.contains_key("sslrootcert") {
            let mode = settings.entry("sslmode".into()).or_insert("verify-full".into());
            if mode == "require" {
                *mode = "verify-ca".into();
            }
        }
        for (name, path) in &settings {
            if matches!(&**name, "sslrootcert" | "sslcert" | "sslkey") {
                // Later this would pass for a network fault.
                std::fs::metadata(path)
                    .map_err(|error| place.unusable(format!("cannot read `{name}`: {error}")))?;
            }
        }
        url.query_pairs_mut().extend_pairs(settings);
        // sqlx would log a malformed line of ~/.pgpass, password and all.
        let options = with_default(NoSubscriber::new(), || PgConnectOptions::from_url(&url));
        let options = options.map_err(|error| place.unusable(error))?.disable_statement_logging();
        Ok(Self { place, options, timeout, connect_timeout: connect_timeout.unwrap_or(timeout) })
    }

    /// Settings for our sessions, whatever the database's defaults are.
    pub fn session(&self) -> sqlx::AssertSqlSafe<String> {
        let timeout = self.timeout.as_millis();
        sqlx::AssertSqlSafe(format!(
            "-- A writer must see what was committed while it waited for its turn.
             SET default_transaction_isolation = 'read committed';
             -- A timeout during the wait for a synchronous standby would pass for success.
             SET statement_timeout = 0;
             -- The server lets go of a client that has given up, or that no longer reads.
             SET lock_timeout = {timeout};
             SET tcp_user_timeout = 60000;
             -- Plan once, and not for the empty tables of a new store.
             SET plan_cache_mode = force_generic_plan;
             SET enable_seqscan = off;
             SET enable_bitmapscan = off;
             SET jit = off"
        ))
    }

    async fn connect(&self) -> Result<PgConnection, StoreError> {
        self.within(self.connect_timeout, async {
            let mut connection = self.options.connect().await?;
            connection.execute(self.session()).await?;
            Ok(connection)
        })
        .await
    }

    async fn within<T>(
        &self,
        limit: Duration,
        request: impl Future<Output = sqlx::Result<T>>,
    ) -> Result<T, StoreError> {
        match timeout(limit, request).await {
            Ok(reply) => reply.map_err(|error| self.explain(error)),
            Err(_) => Err(self.place.unavailable(format!("no answer within {limit:?}"))),
        }
    }

    /// Sorts an error by whether trying again can help.
    fn explain(&self, error: sqlx::Error) -> StoreError {
        match &error {
            // Only the message is kept, since an error's detail can quote a row.
            sqlx::Error::Database(refusal) => {
                let (code, message) = (refusal.code().unwrap_or_default(), refusal.message());
                // Connection, read-only standby, rollback, resources, lock wait, shutdown, I/O.
                let passing = ["08", "25006", "40", "53", "55", "57", "58"];
                if passing.iter().any(|class| code.starts_with(class)) {
                    self.place.unavailable(message)
                } else if matches!(&*code, "XX001" | "XX002") {
                    self.place.damaged("in PostgreSQL's files", message)
                } else {
                    self.place.unusable(message)
                }
            }
            // That is how rustls reports a certificate that it does not trust.
            sqlx::Error::Io(cause) if cause.kind() == io::ErrorKind::InvalidData => {
                self.place.unusable(cause)
            }
            sqlx::Error::Io(_) | sqlx::Error::Protocol(_) => self.place.unavailable(error),
            _ => self.place.unusable(error),
        }
    }
}

/// A few connections, made when needed.
///
/// sqlx's pool pings a connection after each use, which costs a round trip and, on a dead one,
/// never ends. Here a connection is kept only if its request succeeded.
pub struct Connections {
    server: Arc<Server>,
    idle: Mutex<Vec<PgConnection>>,
    turns: Semaphore,
}

impl Connections {
    pub fn new(server: &Arc<Server>, most: usize) -> Self {
        Self { server: server.clone(), idle: Mutex::default(), turns: Semaphore::new(most) }
    }

    pub fn place(&self) -> &Place {
        &self.server.place
    }

    pub fn check_open(&self) -> Result<(), StoreError> {
        if self.turns.is_closed() { Err(StoreError::Closed) } else { Ok(()) }
    }

    /// Makes a request once.
    pub async fn once<T>(
        &self,
        request: impl FnOnce(&mut PgConnection) -> BoxFuture<'_, sqlx::Result<T>>,
    ) -> Result<T, StoreError> {
        let _turn = self.turns.acquire().await.map_err(|_| StoreError::Closed)?;
        let idle = self.idle.lock().pop();
        let mut connection = match idle {
            Some(connection) => connection,
            None => Box::pin(self.server.connect()).await?,
        };
        let reply = self.server.within(self.server.timeout, request(&mut connection)).await;
        match reply {
            Ok(_) => self.idle.lock().push(connection),
            // After a restart or a failover, the others are as dead as this one.
            Err(_) => self.idle.lock().clear(),
        }
        reply
    }

    /// Makes a request that is safe to repeat, and repeats it if its connection had gone stale.
    pub async fn repeatable<T>(
        &self,
        request: impl Fn(&mut PgConnection) -> BoxFuture<'_, sqlx::Result<T>>,
    ) -> Result<T, StoreError> {
        let reused = !self.idle.lock().is_empty();
        match self.once(&request).await {
            Err(error) if reused && error.is_transient() => self.once(&request).await,
            reply => reply,
        }
    }

    pub async fn close(&self) {
        self.turns.close();
        let idle = std::mem::take(&mut *self.idle.lock());
        // Only a courtesy, which keeps complaints out of the server's log.
        _ = timeout(self.server.timeout, join_all(idle.into_iter().map(Connection::close))).await;
    }
}
