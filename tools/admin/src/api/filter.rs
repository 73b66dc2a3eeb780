//! Which sagas a list or a bulk action is about.

use sagafold::Status;
use sagafold::model::Time;
use sagafold_projections::sagas;
use serde::{Deserialize, Deserializer, Serialize};

use crate::problem::{Code, Result};
use crate::request::Query;

/// Someone who writes `false` means to leave the paused alone, and must not be ignored.
const ONLY_TRUE: &str =
    "`paused` can only be true; leave it out to find paused sagas and others alike";

/// Which sagas a list or a bulk action is about. A saga must meet every condition that is given.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    /// It has one of these statuses.
    #[serde(deserialize_with = "statuses")]
    pub status: Vec<Status>,
    /// It is a run of this saga.
    pub saga: Option<String>,
    /// It has each of these business keys: `NAME=VALUE`, or a `VALUE` under any name.
    #[serde(deserialize_with = "one_or_many")]
    pub key: Vec<String>,
    /// This caller started it.
    pub by: Option<String>,
    /// It started at this time or later.
    pub since: Option<Time>,
    /// It started before this time.
    pub until: Option<Time>,
    /// An operator has paused it. `false` is no condition, and is never written or read.
    #[serde(deserialize_with = "only_true", skip_serializing_if = "std::ops::Not::not")]
    pub paused: bool,
}

impl Filter {
    /// Reads statuses with commas between them. `open` is every status of a saga that has not ended.
    pub fn statuses(names: &str) -> Result<Vec<Status>, String> {
        let mut statuses = Vec::new();
        for name in names.split(',').map(|name| name.trim().to_lowercase()) {
            match &*name {
                "open" => statuses.extend(Status::ALL.into_iter().filter(|it| !it.is_ended())),
                _ => statuses.push(name.parse().map_err(|why| format!("{why}, `open`"))?),
            }
        }
        Ok(statuses)
    }

    /// Whether it has no condition, so that every saga meets it.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The same, as a query of the view `sagas`.
    pub fn query(&self) -> sagas::Query {
        use sagas::Query;
        let mut query = self.status.iter().copied().fold(Query::default(), Query::status);
        for key in &self.key {
            query = match key.split_once('=') {
                Some((name, value)) if !name.is_empty() => query.key(name, value),
                Some((_, value)) => query.any_key(value),
                None => query.any_key(key),
            };
        }
        query = self.saga.as_deref().into_iter().fold(query, Query::saga);
        query = self.by.as_deref().into_iter().fold(query, Query::by);
        query = self.since.into_iter().fold(query, Query::started_from);
        query = self.until.into_iter().fold(query, Query::started_before);
        if self.paused { query.paused() } else { query }
    }

    pub(crate) fn from_query(query: &Query) -> Result<Self> {
        let time = |key| {
            let hint = "give a time such as 2027-03-01T14:30:00Z, and write a `+` as `%2B`";
            query.one(key).map_err(|it| it.code.because(format_args!("{}; {hint}", it.detail)))
        };
        let status = all_statuses(query.all("status"));
        Ok(Self {
            status: status.map_err(|why| Code::Invalid.because(format_args!("status: {why}")))?,
            saga: query.one("saga")?,
            key: query.all("key").map(Into::into).collect(),
            by: query.one("by")?,
            since: time("since")?,
            until: time("until")?,
            paused: match query.one("paused")? {
                Some(false) => return Err(Code::Invalid.because(ONLY_TRUE)),
                paused => paused.is_some(),
            },
        })
    }
}

fn all_statuses<'a>(lists: impl Iterator<Item = &'a str>) -> Result<Vec<Status>, String> {
    Ok(lists.map(Filter::statuses).collect::<Result<Vec<_>, _>>()?.concat())
}

pub(super) fn statuses<'a, D: Deserializer<'a>>(from: D) -> Result<Vec<Status>, D::Error> {
    all_statuses(one_or_many(from)?.iter().map(String::as_str)).map_err(serde::de::Error::custom)
}

fn only_true<'a, D: Deserializer<'a>>(from: D) -> Result<bool, D::Error> {
    bool::deserialize(from)?.then_some(true).ok_or_else(|| serde::de::Error::custom(ONLY_TRUE))
}

fn one_or_many<'a, D: Deserializer<'a>>(from: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string or a list of strings")]
    enum Strings {
        One(String),
        Many(Vec<String>),
    }
    Ok(match Strings::deserialize(from)? {
        Strings::One(one) => vec![one],
        Strings::Many(many) => many,
    })
}
