//! What the stores that live on a server have in common.

use std::{collections::BTreeMap, time::Duration};

use url::Url;

use super::{ServerUrl, StoreError};
use crate::Name;

/// How long a server may take to answer, unless the URL says otherwise.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Whether a store may be changed, and so created.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Write,
    Read,
}

impl Access {
    pub fn check_write(self) -> Result<(), StoreError> {
        if self == Self::Write { Ok(()) } else { Err(StoreError::ReadOnly) }
    }
}

/// A server as errors name it, without credentials.
#[derive(Clone)]
pub(super) struct Place(Name);

impl Place {
    pub fn unusable(&self, problem: impl ToString) -> StoreError {
        StoreError::Unusable { place: self.0.to_string(), problem: problem.to_string() }
    }

    pub fn unavailable(
        &self,
        cause: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> StoreError {
        StoreError::unavailable(&self.0, cause)
    }

    pub fn damaged(&self, part: impl std::fmt::Display, problem: impl ToString) -> StoreError {
        StoreError::Damaged { place: format!("{}, {part}", self.0), problem: problem.to_string() }
    }
}

/// A store's URL, taken apart. It holds the password, so it has no `Debug`.
pub(super) struct Address {
    pub place: Place,
    /// The URL without its query.
    pub url: Url,
    /// The query, less `timeout`.
    pub settings: BTreeMap<String, String>,
    pub timeout: Duration,
}

impl Address {
    /// Refuses any setting but `timeout` and the `known` ones, so that a typo cannot turn TLS off.
    pub fn parse(text: &ServerUrl, known: &[&str]) -> Result<Self, StoreError> {
        let place = Place(text.to_string().into());
        let malformed = |problem: &dyn std::fmt::Display| {
            place.unusable(format!(
                "the URL is malformed ({problem}); percent-encode any of / ? # @ % in a password"
            ))
        };
        let mut url = Url::parse(text.expose()).map_err(|error| malformed(&error))?;
        // Otherwise part of an unescaped password could be taken for a host, and shown or called.
        if url[url::Position::BeforePath..].contains('@') || url.fragment().is_some() {
            return Err(malformed(&"it has a stray @ or #"));
        }
        let mut settings: BTreeMap<_, _> = url.query_pairs().into_owned().collect();
        url.set_query(None);
        let timeout = take_seconds(&mut settings, "timeout", &place)?.unwrap_or(TIMEOUT);
        // The setting is not named, since it may be the tail of a password with an & in it.
        if settings.keys().any(|name| !known.contains(&name.as_str())) {
            let known = known.join(", ");
            return Err(place.unusable(format!("the URL may set only {known} and timeout")));
        }
        Ok(Self { place, url, settings, timeout })
    }

    /// Takes the setting that keeps one application's events apart from another's.
    pub fn take_namespace(&mut self, setting: &str) -> Result<String, StoreError> {
        let name = self.settings.remove(setting).unwrap_or_else(|| "sagafold".into());
        let plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        if plain && (1..=48).contains(&name.len()) {
            return Ok(name);
        }
        Err(self.place.unusable(format!("`{setting}` must be 1 to 48 of a-z, 0-9 and _")))
    }
}

/// Takes a setting that is a length of time.
pub(super) fn take_seconds(
    settings: &mut BTreeMap<String, String>,
    name: &str,
    place: &Place,
) -> Result<Option<Duration>, StoreError> {
    let parse = |text: String| match text.parse() {
        Ok(seconds @ 0.001..=3600.0) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err(place.unusable(format!("`{name}` must be 0.001 to 3600, in seconds"))),
    };
    settings.remove(name).map(parse).transpose()
}

#[cfg(test)]
mod tests {
    use crate::store::Location;

    use super::*;

    fn parse(url: &str) -> Result<(String, Duration), StoreError> {
        let Location::Postgres(url) = url.into() else { panic!("not a server") };
        let mut address = Address::parse(&url, &["schema"])?;
        Ok((address.take_namespace("schema")?, address.timeout))
    }

    #[test]
    fn settings_have_defaults() {
        assert_eq!(parse("postgres://db").unwrap(), ("sagafold".into(), TIMEOUT));
        let set = parse("postgres://u:p%2F@db/x?timeout=0.5&schema=shop_2").unwrap();
        assert_eq!(set, ("shop_2".into(), Duration::from_millis(500)));
    }

    #[test]
    fn bad_urls_are_refused_without_showing_the_password() {
        for (url, problem) in [
            ("postgres://app:secret/@db", "percent-encode"),
            ("postgres://app:12/secret@db", "percent-encode"),
            ("postgres://app:12#secret@db", "percent-encode"),
            ("postgres://app:secret@db?a&secret", "may set only schema and timeout"),
            ("postgres://app:secret@db?timeout=NaN", "in seconds"),
            ("postgres://app:secret@db?schema=a\"b", "1 to 48"),
        ] {
            let error = parse(url).unwrap_err();
            let shown = format!("{error} {error:?}");
            assert!(shown.contains(problem) && !shown.contains("secret"), "{shown}");
        }
    }
}
