//! The state of read models, and their remedies.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use futures_util::future::join_all;
use sagafold_projections::{Comparison, View, ViewStatus};
use serde::{Deserialize, Serialize};

use crate::Caller;
use crate::problem::{Code, Result};
use crate::request::{Body, Named};
use crate::service::{Service, Shared};

/// The view takes the request up in its own time.
type Accepted = (StatusCode, Json<ViewStatus>);

async fn accepted(view: &View) -> Result<Accepted> {
    Ok((StatusCode::ACCEPTED, Json(view.status().await)))
}

impl Service {
    pub async fn view_statuses(&self) -> Vec<ViewStatus> {
        join_all(self.views().map(View::status).collect::<Vec<_>>()).await
    }

    fn view(&self, name: &str) -> Result<&View> {
        self.views().find(|view| view.name() == name).ok_or_else(|| {
            let names: Vec<_> = self.views().map(View::name).collect();
            Code::NotFound.because(format_args!("this server has no view {name:?}, only {names:?}"))
        })
    }

    fn view_to_operate(&self, name: &str) -> Result<&View> {
        self.engine().and_then(|_| self.view(name))
    }
}

#[derive(Serialize)]
pub struct Listed {
    projections: Vec<ViewStatus>,
}

pub async fn list(State(service): Shared) -> Json<Listed> {
    Json(Listed { projections: service.view_statuses().await })
}

pub async fn show(State(service): Shared, Named(name): Named) -> Result<Json<ViewStatus>> {
    Ok(Json(service.view(&name)?.status().await))
}

pub async fn retry(State(service): Shared, caller: Caller, Named(name): Named) -> Result<Accepted> {
    let view = service.view_to_operate(&name)?;
    tracing::info!(view = %name, by = %caller.name, "a view is asked to retry");
    view.retry();
    accepted(view).await
}

pub async fn rebuild(
    State(service): Shared,
    caller: Caller,
    Named(name): Named,
) -> Result<Accepted> {
    let view = service.view_to_operate(&name)?;
    tracing::info!(view = %name, by = %caller.name, "a view is asked to rebuild");
    view.start_rebuild();
    accepted(view).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Skip {
    stream: String,
    version: u64,
    why: String,
    by: Option<String>,
}

pub async fn skip(
    State(service): Shared,
    caller: Caller,
    Named(name): Named,
    body: Body,
) -> Result<Accepted> {
    let (view, Skip { stream, version, why, by }) =
        (service.view_to_operate(&name)?, body.fields()?);
    view.skip(&stream, version, &caller.note(by.as_deref(), &why)?).await?;
    accepted(view).await
}

pub async fn check(State(service): Shared, Named(name): Named) -> Result<Json<Comparison>> {
    Ok(Json(service.view_to_operate(&name)?.check(|_| ()).await?))
}
