//! Reading a response.

use std::time::{Duration, SystemTime};

use reqwest::header::RETRY_AFTER;
use reqwest::{Response, StatusCode};
use sagafold::limits::VALUE_BYTES;
use sagafold::{Payload, StepError, StepResult};

use super::Outcome;

/// The most that one `Retry-After` can hold up a saga.
const LONGEST_PAUSE: Duration = Duration::from_secs(24 * 60 * 60);

/// How much of a failure's body goes into its message.
const EXCERPT_BYTES: usize = 300;

/// A response whose status has been judged, and whose body has not been read.
pub struct Reply {
    pub outcome: Outcome,
    pub response: Response,
}

impl Reply {
    /// Succeeds if the call is done, whatever its body holds.
    pub async fn done(mut self) -> StepResult<()> {
        if self.outcome != Outcome::Done {
            return Err(self.failure().await);
        }
        // The connection can be used again only once the body is read. A stalled one is not worth
        // turning a call that is done into one in doubt.
        let _ = tokio::time::timeout(Duration::from_millis(100), self.body(VALUE_BYTES)).await;
        Ok(())
    }

    /// The body of a call that is done, or `None` if it is empty.
    pub async fn output(mut self, limit: usize) -> StepResult<Option<Payload>> {
        if self.outcome != Outcome::Done {
            return Err(self.failure().await);
        }
        as_json(&self.body(limit).await?)
    }

    async fn failure(mut self) -> StepError {
        let status = self.response.status();
        let body = self.body(VALUE_BYTES).await.unwrap_or_default();
        if self.outcome == Outcome::Rejected {
            return match as_json(&body) {
                Ok(Some(reason)) => StepError::reject(reason),
                _ => StepError::reject(status.to_string()),
            };
        }
        // Messages are stored, so they leave out what may hold a secret: the rest of the URL, and
        // what a server says of the credentials that it refused.
        let mut why =
            format!("{} answered {status}", self.response.url().origin().ascii_serialization());
        if !body.is_empty() && !matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            let excerpt = String::from_utf8_lossy(&body[..body.len().min(EXCERPT_BYTES)]);
            why = format!("{why}: {}", excerpt.replace(char::is_control, " "));
        }
        let error = match self.outcome {
            Outcome::NotYet => StepError::not_yet(why),
            _ => StepError::unknown(why),
        };
        match self.retry_after() {
            Some(pause) => error.retry_after(pause.min(LONGEST_PAUSE)),
            None => error,
        }
    }

    fn retry_after(&self) -> Option<Duration> {
        let value = self.response.headers().get(RETRY_AFTER)?.to_str().ok()?;
        match value.parse() {
            Ok(seconds) => Some(Duration::from_secs(seconds)),
            Err(_) => httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok(),
        }
    }

    async fn body(&mut self, limit: usize) -> StepResult<Vec<u8>> {
        let mut body = Vec::new();
        while let Some(chunk) = self.response.chunk().await.map_err(reqwest::Error::without_url)? {
            if body.len() + chunk.len() > limit {
                return Err(StepError::unknown(format_args!(
                    "the reply is over {limit} bytes; have the service answer with a reference"
                )));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }
}

/// Text that is not JSON, such as `OK`, becomes a JSON string.
fn as_json(body: &[u8]) -> StepResult<Option<Payload>> {
    let text = String::from_utf8_lossy(body);
    match text.trim_start_matches('\u{feff}').trim() {
        "" => Ok(None),
        text if serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok() => {
            Ok(Some(text.parse()?))
        }
        text => Ok(Some(Payload::new(&text.to_owned())?)),
    }
}
