//! The handlers. `openapi.json` describes them, and tests hold it to that.

mod about;
mod act;
mod bulk;
pub mod filter;
mod look;
pub mod metrics;
mod projections;
mod signal;
mod start;

use crate::auth::Access::{Any, Operate, Public, Read, Start};
use crate::routes::Route;

pub fn routes() -> Vec<Route> {
    const LIST: &[&str] =
        &["status", "saga", "key", "by", "since", "until", "paused", "order", "limit", "after"];
    vec![
        Route::get("/healthz", Public, about::health),
        Route::get("/metrics", Read, metrics::scrape),
        Route::get("/api/openapi.json", Public, about::openapi),
        Route::get("/api/proof", Public, about::proof).query(&["challenge"]),
        Route::get("/api/caller", Any, about::caller),
        Route::post("/api/sagas", Start, start::start).query(&["wait"]),
        Route::get("/api/sagas", Any, look::list).query(LIST),
        Route::get("/api/sagas/{id}", Any, look::show).query(&["id", "wait"]),
        Route::get("/api/sagas/{id}/events", Read, look::events).query(&["id", "limit", "after"]),
        Route::post("/api/sagas/{id}/signals/{name}", Start, signal::signal)
            .query(&["id", "signal_id"]),
        Route::post("/api/sagas/{id}/{name}", Operate, act::act).query(&["id"]),
        Route::post("/api/bulk/{name}", Operate, bulk::bulk),
        Route::get("/api/projections", Read, projections::list),
        Route::get("/api/projections/{name}", Read, projections::show),
        Route::post("/api/projections/{name}/retry", Operate, projections::retry),
        Route::post("/api/projections/{name}/skip", Operate, projections::skip),
        Route::post("/api/projections/{name}/rebuild", Operate, projections::rebuild),
        Route::post("/api/projections/{name}/check", Operate, projections::check),
    ]
}
