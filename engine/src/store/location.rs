//! Where a store is, as a person types it.

use std::{
    convert::Infallible,
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
    time::Duration,
};

#[cfg(any(feature = "eventstore", feature = "postgres"))]
use super::server::Access;
use super::{EmbeddedLog, ExportFile, Store, StoreError};

/// Where a store is. Make one from a string or a path; printing it never shows a password.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Location {
    /// The directory of an embedded log.
    Directory(PathBuf),
    /// An export, which can only be read: a path that ends in `.jsonl`, or `-` for standard input.
    Export(PathBuf),
    /// A PostgreSQL database: `postgres://…` or `postgresql://…`.
    Postgres(ServerUrl),
    /// An EventStoreDB server: `http://…` or `https://…`.
    EventStore(ServerUrl),
    /// Any other URL. Opening it fails, so that a typo does not become a directory.
    Unknown(ServerUrl),
}

impl Location {
    /// Opens the store for writing, and creates it if there is none.
    ///
    /// If only one process may write to it, this waits up to `wait` for a predecessor to let go,
    /// then fails with [`StoreError::InUse`].
    pub async fn open(&self, wait: Duration) -> Result<Arc<dyn Store>, StoreError> {
        match self {
            Self::Directory(dir) => Ok(Arc::new(EmbeddedLog::open(dir, wait).await?)),
            Self::Export(_) => Err(self.unusable("an export can only be read; import it first")),
            #[cfg(feature = "postgres")]
            Self::Postgres(url) => super::postgres::open(url, Access::Write).await,
            #[cfg(feature = "eventstore")]
            Self::EventStore(url) => super::eventstore::open(url, Access::Write).await,
            _ => Err(self.unsupported()),
        }
    }

    /// Opens the store for reading. This creates and changes nothing.
    pub async fn open_read_only(&self) -> Result<Arc<dyn Store>, StoreError> {
        match self {
            Self::Directory(dir) => Ok(Arc::new(EmbeddedLog::open_read_only(dir).await?)),
            Self::Export(file) => Ok(Arc::new(ExportFile::open(file).await?)),
            #[cfg(feature = "postgres")]
            Self::Postgres(url) => super::postgres::open(url, Access::Read).await,
            #[cfg(feature = "eventstore")]
            Self::EventStore(url) => super::eventstore::open(url, Access::Read).await,
            _ => Err(self.unsupported()),
        }
    }

    fn unsupported(&self) -> StoreError {
        self.unusable(match self {
            Self::Postgres(_) => "turn on the `postgres` feature of the sagafold crate",
            Self::EventStore(_) => "turn on the `eventstore` feature of the sagafold crate",
            _ => "give a directory, a .jsonl file, or a postgres://, http:// or https:// URL",
        })
    }

    fn unusable(&self, problem: &str) -> StoreError {
        StoreError::Unusable { place: self.to_string(), problem: problem.into() }
    }
}

impl<P: AsRef<Path> + ?Sized> From<&P> for Location {
    fn from(place: &P) -> Self {
        let path = place.as_ref();
        let Some((scheme, rest)) = path.to_str().and_then(|text| text.trim().split_once("://"))
        else {
            let export = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("jsonl"))
                || path == Path::new("-");
            return if export { Self::Export(path.into()) } else { Self::Directory(path.into()) };
        };
        let scheme = scheme.to_ascii_lowercase();
        let url = ServerUrl(format!("{scheme}://{rest}"));
        match &*scheme {
            "postgres" | "postgresql" => Self::Postgres(url),
            "http" | "https" => Self::EventStore(url),
            _ => Self::Unknown(url),
        }
    }
}

impl From<PathBuf> for Location {
    fn from(place: PathBuf) -> Self {
        Self::from(&place)
    }
}

impl From<String> for Location {
    fn from(place: String) -> Self {
        Self::from(&place)
    }
}

impl FromStr for Location {
    type Err = Infallible;

    fn from_str(place: &str) -> Result<Self, Infallible> {
        Ok(place.into())
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Directory(path) | Self::Export(path) => path.display().fmt(f),
            Self::Postgres(url) | Self::EventStore(url) | Self::Unknown(url) => url.fmt(f),
        }
    }
}

/// A server's URL. It prints without its credentials and query, where a password could be.
#[derive(Clone, PartialEq, Eq)]
pub struct ServerUrl(String);

impl ServerUrl {
    /// The whole URL, password included, to connect with.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for ServerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Not a URL parser's job: a password typed without escapes would parse as a path.
        let (scheme, rest) = self.0.split_once("://").unwrap_or_default();
        let host = rest.rfind('@').map_or(0, |at| at + 1);
        let query = rest.find('?').unwrap_or(rest.len());
        write!(f, "{scheme}://{}", rest.get(host..query).unwrap_or("…"))
    }
}

impl fmt::Debug for ServerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_place_is_recognised() {
        assert!(matches!("./data".into(), Location::Directory(_)));
        assert!(matches!(Path::new("audit.JSONL").into(), Location::Export(_)));
        assert!(matches!(" PostgreSQL://db/x.jsonl".into(), Location::Postgres(_)));
        assert!(matches!("https://127.0.0.1:2113".into(), Location::EventStore(_)));
        assert!(matches!("postgress://db".into(), Location::Unknown(_)));
    }

    #[test]
    fn passwords_are_never_shown() {
        for (url, shown) in [
            ("postgres://app:secret@db:5432/sagas", "postgres://db:5432/sagas"),
            ("postgres://app:a@b/secret#@db/sagas", "postgres://db/sagas"),
            ("postgres://db/sagas?password=secret", "postgres://db/sagas"),
            ("postgres://db/sagas?password=a@secret", "postgres://…"),
            ("mysql://app:secret?@db", "mysql://…"),
        ] {
            let location = Location::from(url);
            assert_eq!(location.to_string(), shown);
            assert!(!format!("{location:?}").contains("secret"));
        }
    }
}
