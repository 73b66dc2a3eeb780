//! The worst moment for a step to fail: just after its update has committed.

use std::collections::HashSet;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use sagafold::StepError;
use sagafold_sagas::{Answer, Call};

pub const REASON: &str = "failed on purpose";

/// Makes a step fail in any saga whose id ends with `!` and the step's name.
///
/// The step does its work, but its reply is lost and its retry is rejected. The engine is left in
/// doubt, so it must undo this step as well as those before it.
pub fn inject(routes: Router) -> Router {
    routes.layer(from_fn_with_state(Arc::default(), sabotage))
}

async fn sabotage(
    State(lost): State<Arc<Mutex<HashSet<String>>>>,
    call: Call,
    request: Request,
    next: Next,
) -> Response {
    let mark = request.uri().path().replacen('/', "!", 1);
    let response = next.run(request).await;
    if !response.status().is_success() || !call.saga_id().is_some_and(|id| id.ends_with(&mark)) {
        return response;
    }
    let is_first = lost.lock().insert(call.action_key().to_owned());
    let error = if is_first { StepError::unknown("lost") } else { StepError::reject(REASON) };
    Answer::<()>(Err(error)).into_response()
}
