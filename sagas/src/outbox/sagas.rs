//! An engine as a destination, so that "commit my row and start the saga" is atomic.

use sagafold::{Engine, StepError, StepResult};
use serde::Serialize;

use super::{Delivery, Destination, Message};

/// The destination of [`Message::start`] and [`Message::signal`]. Serve it with
/// `Relay::new(pool, SAGAS, engine)`.
pub const SAGAS: &str = "sagas";

impl Message {
    /// Starts the saga of this name under `id`. If that id has the same saga and input already,
    /// nothing more starts.
    pub fn start(saga: &str, id: &str, input: impl Serialize) -> Self {
        Self::new(SAGAS, input).topic(format!("start/{saga}")).key(id)
    }

    /// Sends a signal to the saga `id`, after any earlier message that starts or signals it.
    ///
    /// A signal that the saga no longer waits for fails, and ends up [dead](super::dead()): it may
    /// tell of a payment that someone must now refund.
    pub fn signal(id: &str, signal: &str, value: impl Serialize) -> Self {
        Self::new(SAGAS, value).topic(format!("signal/{signal}")).key(id)
    }
}

impl Destination for Engine {
    /// The store syncs once for everything in flight.
    const CONCURRENCY: usize = 256;

    async fn deliver(&self, message: Delivery) -> StepResult<()> {
        let value = message.body.parse()?;
        match (message.topic.split_once('/'), &message.key) {
            (Some(("start", saga)), Some(id)) => drop(self.start_json(saga, id, value).await?),
            (Some(("signal", signal)), Some(id)) => {
                if self.signal_json(id, signal, &message.id, value).await?
                    == sagafold::Delivery::Late
                {
                    return Err(StepError::reject("the saga no longer waits for this signal"));
                }
            }
            _ => return Err(StepError::reject("write it with Message::start or Message::signal")),
        }
        Ok(())
    }
}
