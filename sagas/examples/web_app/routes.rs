//! From requests to sagas, and from outcomes to status codes.

use std::time::Duration;

use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::put;
use axum::{Json, Router};
use sagafold::{Awaited, Engine, Error, Outcome, Run, Start};
use serde::Deserialize;
use serde_json::json;

use crate::ports::{Cancel, Refund, Refusal};
use crate::saga::CancelActivity;

pub const LONGEST_WAIT: Duration = Duration::from_secs(20);

type Sagas = State<(Engine, CancelActivity)>;

pub fn router(engine: Engine, saga: CancelActivity) -> Router {
    Router::new().route("/cancellations/{id}", put(start).get(fetch)).with_state((engine, saga))
}

/// `?wait_ms=`: how long the client will wait for the outcome before it takes a 202.
#[derive(Deserialize)]
struct Patience {
    wait_ms: Option<u64>,
}

/// The client chooses the id, so it can repeat the request as often as it likes. If it hangs up,
/// the saga goes on.
async fn start(
    State((engine, saga)): Sagas,
    Path(id): Path<String>,
    Query(patience): Query<Patience>,
    uri: Uri,
    Json(cancel): Json<Cancel>,
) -> Result<Response, Failed> {
    let start = Start::id(id).wait_at_most(Duration::from_secs(1));
    answer(engine.start(&saga, start, cancel).await?, patience, &uri).await
}

async fn fetch(
    State((engine, saga)): Sagas,
    Path(id): Path<String>,
    Query(patience): Query<Patience>,
    uri: Uri,
) -> Result<Response, Failed> {
    answer(engine.run(&saga, &id), patience, &uri).await
}

async fn answer(run: Run<Vec<Refund>>, patience: Patience, uri: &Uri) -> Result<Response, Failed> {
    let limit = Duration::from_millis(patience.wait_ms.unwrap_or(250)).min(LONGEST_WAIT);
    let (code, body) = match run.outcome_within(limit).await? {
        Awaited::Open(status) => {
            let (location, body) = ([(header::LOCATION, uri.path())], json!({ "status": status }));
            return Ok((StatusCode::ACCEPTED, location, Json(body)).into_response());
        }
        Awaited::Settled(Outcome::Completed(refunds)) => {
            (StatusCode::OK, json!({ "refunds": refunds }))
        }
        Awaited::Settled(Outcome::Compensated(failure)) => match failure.reason::<Refusal>() {
            Some(refusal) => (StatusCode::CONFLICT, json!({ "rejected": refusal })),
            None => (StatusCode::FAILED_DEPENDENCY, json!({ "rolled_back": failure.to_string() })),
        },
        Awaited::Settled(Outcome::Abandoned(note)) => {
            (StatusCode::FAILED_DEPENDENCY, json!({ "abandoned": note.why }))
        }
    };
    Ok((code, Json(body)).into_response())
}

/// The engine did not do what was asked. A saga that rolls back is an outcome, and not this.
struct Failed(Error);

impl From<Error> for Failed {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Failed {
    fn into_response(self) -> Response {
        let code = match self.0 {
            Error::Invalid(_) => StatusCode::BAD_REQUEST,
            Error::NotFound { .. } => StatusCode::NOT_FOUND,
            Error::Conflict { .. } => StatusCode::UNPROCESSABLE_ENTITY,
            Error::Busy | Error::ShutDown | Error::Store(_) => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (code, Json(json!({ "error": self.0.to_string() }))).into_response()
    }
}
