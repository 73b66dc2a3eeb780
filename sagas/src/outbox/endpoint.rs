//! An HTTP endpoint as a destination.

use reqwest::Url;
use reqwest::header::CONTENT_TYPE;
use sagafold::{Op, StepResult};

use super::{Delivery, Destination};
use crate::headers;
use crate::http::Http;

/// Posts each message's body to one URL. A 2xx delivers it, and anything else is a failure.
///
/// `Idempotency-Key` holds the message's id, and `Saga-Op` is `commit`, so a consumer can pass its
/// [`Call`](crate::Call) straight to the barrier. `Message-Topic` and `Message-Key` are
/// percent-encoded.
#[derive(Clone, Debug)]
pub struct Endpoint {
    http: Http,
    url: Url,
}

impl Endpoint {
    /// An endpoint at `url`.
    pub fn new(http: &Http, url: Url) -> Self {
        Self { http: http.clone(), url }
    }
}

impl Destination for Endpoint {
    async fn deliver(&self, message: Delivery) -> StepResult<()> {
        let mut request = (self.http.post(self.url.clone()))
            .with(|request| request.header(CONTENT_TYPE, "application/json").body(message.body))
            .text(headers::KEY, &message.id)
            .text(headers::OP, Op::Commit.as_str())
            .text("message-topic", &message.topic);
        if let Some(key) = &message.key {
            request = request.text("message-key", key);
        }
        request.exchange(Op::Commit).await?.done().await
    }
}
