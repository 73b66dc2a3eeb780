//! The API's list, narrowed to a group in trouble if need be, and never waiting for its view.

use std::collections::BTreeSet;

use axum::Json;
use axum::extract::State;
use sagafold::FailureKind;
use sagafold_projections::Reader;
use sagafold_projections::sagas::{self, Summary};
use serde_json::json;

use super::Reply;
use crate::Filter;
use crate::problem::{Code, Result};
use crate::request::Query;
use crate::service::Shared;

pub const KEYS: &[&str] = &[
    "status", "saga", "key", "by", "since", "until", "order", "limit", "after", "stuck_at",
    "failure", "paused",
];

pub async fn list(State(service): Shared, query: Query) -> Reply {
    let (wanted, after, limit) = (wanted(&query)?, query.one("after")?, query.limit()?);
    let read =
        |rows: Reader<'_>| Ok((sagas::list(rows, &wanted, after, limit)?, sagas::totals(rows)?));
    let (page, totals) = service.read_sagas(read).await?;
    let line = |saga: &Summary| {
        let mut line = json!(saga);
        line["why"] = json!(saga.cause.as_ref().map(ToString::to_string));
        line
    };
    Ok(Json(json!({
        "sagas": Vec::from_iter(page.rows.iter().map(line)),
        "next": page.next.map(|next| next.to_string()),
        "names": BTreeSet::from_iter(totals.keys().map(|(saga, _)| saga)),
    })))
}

fn wanted(query: &Query) -> Result<sagas::Query> {
    let mut wanted = Filter::from_query(query)?.query();
    if let Some(step) = query.one::<String>("stuck_at")? {
        let kind =
            serde_json::from_value::<Option<FailureKind>>(json!(query.one::<String>("failure")?));
        let kind = kind.map_err(|why| Code::Invalid.because(format_args!("failure: {why}")))?;
        wanted = wanted.cause(Some(&step), kind);
    }
    let is_oldest_first = query.all("order").any(|order| order == "oldest");
    Ok(if is_oldest_first { wanted.oldest_first() } else { wanted })
}
