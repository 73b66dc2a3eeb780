//! Carries one destination's messages out of the outbox.

use std::future::Future;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::FutureExt;
use sagafold::StepResult;
use sagafold::limits::MESSAGE_BYTES;
use sqlx::Pool;
use tokio::task::JoinSet;

use super::Delivery;
use super::queue::{self, Claim, Failure, Turn};
use crate::Database;

/// How long an idle relay waits before it looks again.
const POLL: Duration = Duration::from_millis(50);

/// How long it waits when the database has failed.
const RETRY: Duration = Duration::from_secs(1);

/// Where messages go. An async function of a [`Delivery`] is one.
pub trait Destination: Send + Sync + 'static {
    /// How many deliveries a relay has in flight, unless it is told otherwise.
    const CONCURRENCY: usize = 32;

    /// Succeeds once the message is safe on the other side. Any error is a failed attempt.
    fn deliver(&self, message: Delivery) -> impl Future<Output = StepResult<()>> + Send;
}

impl<F, Fut> Destination for F
where
    F: Fn(Delivery) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = StepResult<()>> + Send,
{
    fn deliver(&self, message: Delivery) -> impl Future<Output = StepResult<()>> + Send {
        self(message)
    }
}

/// Delivers the messages for one destination. Any number can run at once, in any processes.
#[must_use = "a relay does nothing until it is run"]
pub struct Relay<DB: Database, D> {
    pool: Pool<DB>,
    name: String,
    destination: D,
    attempts: u32,
    backoff: ExponentialBuilder,
    timeout: Duration,
    concurrency: usize,
}

type Finished = (Claim, Result<(), Failure>);

impl<DB: Database, D: Destination> Relay<DB, D> {
    /// A relay that gives `destination` the messages that were sent to `name`.
    pub fn new(pool: Pool<DB>, name: &str, destination: D) -> Self {
        Self {
            pool,
            name: name.to_owned(),
            destination,
            attempts: 10,
            backoff: ExponentialBuilder::new().with_jitter().without_max_times(),
            timeout: Duration::from_secs(30),
            concurrency: D::CONCURRENCY,
        }
        .backoff(Duration::from_secs(1), Duration::from_secs(300))
    }

    /// How many failures make a message [dead](super::dead()). The default is 10.
    pub fn attempts(self, attempts: u32) -> Self {
        Self { attempts, ..self }
    }

    /// The wait after a first failure, which doubles up to `longest`. Jitter can double it again.
    /// The default is from 1 second to 5 minutes.
    pub fn backoff(self, first: Duration, longest: Duration) -> Self {
        Self { backoff: self.backoff.with_min_delay(first).with_max_delay(longest), ..self }
    }

    /// How long an attempt may take; 30 seconds by default. If a relay dies, the messages that it
    /// had in flight are due again after twice as long.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How many deliveries can be in flight.
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency: concurrency.max(1), ..self }
    }

    /// Delivers messages until `stop` completes, then finishes the deliveries in flight.
    ///
    /// A database error is logged and retried. Dropping the future is as safe as a crash.
    pub async fn run(self, stop: impl Future) {
        let relay = Arc::new(self);
        let mut stop = pin!(stop);
        let (mut sending, mut finished) = (JoinSet::new(), Vec::new());
        let mut stopping = false;
        loop {
            finished.extend(std::iter::from_fn(|| sending.try_join_next()).flatten());
            let room = if stopping { 0 } else { relay.concurrency - sending.len() };
            let pause = match relay.take_turn(&finished, room).await {
                Ok(seen) => {
                    finished.clear();
                    let more_are_due = room > 0 && seen.len() == room;
                    for (claim, message) in seen.into_iter().flatten() {
                        sending.spawn(Arc::clone(&relay).deliver(claim, message));
                    }
                    if more_are_due && sending.len() < relay.concurrency {
                        stopping = stop.as_mut().now_or_never().is_some();
                        continue;
                    }
                    POLL
                }
                Err(error) => {
                    tracing::warn!(destination = relay.name, %error, "cannot use the outbox");
                    RETRY
                }
            };
            if stopping && sending.is_empty() {
                return;
            }
            tokio::select! {
                biased;
                _ = &mut stop, if !stopping => stopping = true,
                Some(done) = sending.join_next() => finished.extend(done),
                () = tokio::time::sleep(pause) => {}
            }
        }
    }

    /// Records finished attempts and claims more messages, in one transaction.
    async fn take_turn(
        &self,
        finished: &[Finished],
        room: usize,
    ) -> sqlx::Result<Vec<Option<(Claim, Delivery)>>> {
        if finished.is_empty() && (room == 0 || !queue::any_due(&self.pool, &self.name).await?) {
            return Ok(Vec::new());
        }
        let mut turn = Turn::take(&self.pool, &self.name).await?;
        let mut delivered = Vec::new();
        for (claim, result) in finished {
            match result {
                Ok(()) => delivered.push(claim),
                Err(failure) => turn.fail(claim, failure).await?,
            }
        }
        turn.remove(&delivered).await?;
        let seen = turn.claim(room, self.timeout.saturating_mul(2)).await?;
        turn.tx.commit().await.map(|()| seen)
    }

    async fn deliver(self: Arc<Self>, claim: Claim, message: Delivery) -> Finished {
        let id = message.id.clone();
        let attempt = AssertUnwindSafe(async { self.destination.deliver(message).await });
        let mut error = match tokio::time::timeout(self.timeout, attempt.catch_unwind()).await {
            Ok(Ok(Ok(()))) => return (claim, Ok(())),
            Ok(Ok(Err(error))) if error.failure().reason.is_some() => error.to_string(),
            Ok(Ok(Err(error))) => error.failure().message.clone(),
            Ok(Err(_)) => "the destination panicked".to_owned(),
            Err(_) => format!("no answer within {:?}", self.timeout),
        };
        // PostgreSQL stores no NUL, and a failure that cannot be recorded would stall the relay.
        error.retain(|c| c != '\0');
        error.truncate(error.floor_char_boundary(MESSAGE_BYTES));

        let retry_in = if claim.failures + 1 < self.attempts.into() {
            tracing::warn!(destination = self.name, id, error, "a delivery failed");
            self.backoff.build().nth(claim.failures.clamp(0, 64) as usize)
        } else {
            tracing::error!(destination = self.name, id, error, "a message is dead");
            None
        };
        (claim, Err(Failure { error, retry_in }))
    }
}
