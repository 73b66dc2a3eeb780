//! The participant's side of an HTTP step, for axum.

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use percent_encoding::percent_decode_str;
use sagafold::limits::ID_BYTES;
use sagafold::{FailureKind, Op, StepResult};
use serde::Serialize;

use crate::{Call, headers};

const OPS: [Op; 4] = [Op::Action, Op::Compensate, Op::Lookup, Op::Commit];

/// Reads the call from its headers. A request with only an `Idempotency-Key` is an action.
impl<S: Sync> FromRequestParts<S> for Call {
    type Rejection = BadCall;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, BadCall> {
        let sent = &request.headers;
        let op = match header(sent, headers::OP)? {
            None => Op::Action,
            Some(name) => OPS.into_iter().find(|op| op.as_str() == name).ok_or(BadCall {
                header: headers::OP,
                must: "be action, compensate, lookup or commit",
            })?,
        };
        let name = match op {
            Op::Action | Op::Commit => headers::KEY,
            Op::Compensate | Op::Lookup => headers::ACTION_KEY,
        };
        let key = header(sent, name)?.ok_or(BadCall { header: name, must: "be sent" })?;
        let saga_id = header(sent, headers::SAGA_ID)?
            .map(|id| percent_decode_str(id).decode_utf8().map(Into::into))
            .transpose()
            .map_err(|_| BadCall { header: headers::SAGA_ID, must: "be percent-encoded UTF-8" })?;
        Ok(Self { op, action_key: key.into(), saga_id })
    }
}

fn header<'a>(sent: &'a HeaderMap, header: &'static str) -> Result<Option<&'a str>, BadCall> {
    let mut values = sent.get_all(header).into_iter();
    let Some(value) = values.next() else { return Ok(None) };
    match value.to_str() {
        // Percent-encoding can triple an id.
        Ok(text) if (1..=3 * ID_BYTES).contains(&text.len()) && values.next().is_none() => {
            Ok(Some(text))
        }
        _ => Err(BadCall { header, must: "be sent once, as short ASCII text that is not empty" }),
    }
}

/// A request's headers do not identify a call. As a response, it is a 400.
#[derive(Debug, thiserror::Error)]
#[error("the header {header} must {must}")]
pub struct BadCall {
    header: &'static str,
    must: &'static str,
}

impl IntoResponse for BadCall {
    fn into_response(self) -> Response {
        (StatusCode::BAD_REQUEST, Json(self.to_string())).into_response()
    }
}

/// An outcome as the response that an HTTP step reads back as the same outcome.
///
/// | Outcome | Response |
/// |---|---|
/// | Done | 200 with the result |
/// | Rejected | 422 with the reason |
/// | Not yet | 425 with the message |
/// | Unknown | 500; the cause is logged, and not sent |
#[derive(Debug)]
pub struct Answer<T>(pub StepResult<T>);

impl<T: Serialize> IntoResponse for Answer<T> {
    fn into_response(self) -> Response {
        let error = match self.0 {
            Ok(result) => return Json(result).into_response(),
            Err(error) => error,
        };
        let failure = error.failure();
        let status = match failure.kind {
            FailureKind::Rejected => StatusCode::UNPROCESSABLE_ENTITY,
            FailureKind::NotYet => StatusCode::TOO_EARLY,
            _ => {
                tracing::error!(%failure, "a call failed");
                return StatusCode::INTERNAL_SERVER_ERROR.into_response();
            }
        };
        match &failure.reason {
            Some(reason) => (status, Json(reason)).into_response(),
            None => (status, Json(&failure.message)).into_response(),
        }
    }
}
