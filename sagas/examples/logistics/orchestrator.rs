//! The orchestrator: `PUT /{saga}/{request id}` runs a saga, and answers with its outcome.

use std::time::Duration;

use axum::extract::{Path, State};
use axum::routing::{get, put};
use axum::{Json, Router};
use sagafold::{Engine, Outcome, Payload, Start, StepError, StepResult};
use sagafold_sagas::Answer;
use sagafold_sagas::http::Http;

use crate::api::NewOrder;
use crate::sagas::{self, App};
use crate::{Fallible, Setup};

/// A member who orders between the same addresses twice in this time has clicked twice.
const WINDOW: Duration = Duration::from_secs(30);

pub async fn start(setup: Setup) -> Fallible<Router> {
    let store = setup.data.clone();
    let engine = Engine::builder(App { http: Http::with(|client| client.no_proxy())?, setup })
        .saga(&sagas::place_order()?)
        .saga(&sagas::cancel_order()?)
        .saga(&sagas::pick_up()?)
        .saga(&sagas::hand_in()?)
        .saga(&sagas::pay_freight()?)
        .open(&*store)
        .await?;
    let run = async |State(engine), Path((saga, id)), Json(input)| {
        Answer(run(engine, saga, id, input).await)
    };
    let open = async |State(engine): State<Engine>| {
        Answer(engine.open_sagas().await.map_err(StepError::from))
    };
    Ok(Router::new().route("/{saga}/{id}", put(run)).route("/open", get(open)).with_state(engine))
}

async fn run(engine: Engine, saga: String, id: String, input: Payload) -> StepResult<Payload> {
    let mut start = Start::id(id);
    if saga == "place-order" {
        let new: NewOrder = input.read().map_err(|error| StepError::reject(error.to_string()))?;
        start = start.dedup(format!("{:?}", [new.member, new.origin, new.destination]), WINDOW);
    }
    match engine.start_json(&saga, start, input).await?.outcome().await? {
        Outcome::Completed(output) => Ok(output),
        Outcome::Compensated(failure) => Err(StepError::reject(failure)),
        _ => Err(StepError::unknown("an operator abandoned the saga")),
    }
}
