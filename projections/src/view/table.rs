//! Typed tables, and how their rows are stored.

use std::fmt;
use std::marker::PhantomData;

use sagafold::Payload;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Key;

/// What a [`Table`] can hold: anything that serde can write and read back.
pub trait Row: Serialize + DeserializeOwned + 'static {}

impl<T: Serialize + DeserializeOwned + 'static> Row for T {}

/// The name and types of one of a view's tables. Declare it as a constant, and use it both to
/// write and to read.
pub struct Table<K, V> {
    pub(super) name: &'static str,
    pub(super) format: Format,
    types: PhantomData<fn() -> (K, V)>,
}

impl<K: Key, V: Row> Table<K, V> {
    /// A table whose rows are kept as JSON.
    pub const fn new(name: &'static str) -> Self {
        Self { name, format: Format::Json, types: PhantomData }
    }

    /// A table whose rows are kept in a binary form, which is smaller and quicker but has no field
    /// names: no `flatten`, `untagged`, `skip_serializing_if` or raw JSON.
    pub const fn compact(name: &'static str) -> Self {
        Self { name, format: Format::Postcard, types: PhantomData }
    }

    /// Adds what the stored keys of all its rows begin with.
    pub(super) fn write_name(self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.name.as_bytes());
        out.push(NAME_END);
    }

    pub(super) fn stored_key(self, key: &K) -> Vec<u8> {
        let mut stored = Vec::new();
        self.write_name(&mut stored);
        key.write(&mut stored);
        stored
    }
}

/// A byte that no name holds.
const NAME_END: u8 = 0xFE;

/// The table's name in a stored key, and the rest.
pub(super) fn split_key(stored: &[u8]) -> (&str, &[u8]) {
    let mut parts = stored.splitn(2, |&byte| byte == NAME_END);
    let name = parts.next().and_then(|name| str::from_utf8(name).ok());
    (name.unwrap_or_default(), parts.next().unwrap_or_default())
}

impl<K, V> Clone for Table<K, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, V> Copy for Table<K, V> {}

impl<K, V> fmt::Debug for Table<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Table").field(&self.name).finish()
    }
}

/// The first byte of a stored row.
#[derive(Clone, Copy)]
pub(super) enum Format {
    Json,
    Postcard,
}

impl Format {
    pub fn encode(self, row: &impl Row) -> Result<Vec<u8>, String> {
        let mut stored = vec![self as u8];
        match self {
            Self::Json => {
                let json = Payload::new(row).map_err(|error| error.to_string())?;
                stored.extend_from_slice(json.as_str().as_bytes());
                Ok(stored)
            }
            Self::Postcard => postcard::to_extend(row, stored).map_err(|error| error.to_string()),
        }
    }

    pub fn decode<V: Row>(self, stored: &[u8]) -> Result<V, String> {
        let row = stored.strip_prefix(&[self as u8]).ok_or("it is in another format")?;
        match self {
            Self::Json => serde_json::from_slice(row).map_err(|error| error.to_string()),
            Self::Postcard => postcard::from_bytes(row).map_err(|error| error.to_string()),
        }
    }
}

/// A stored row's JSON, if that is its format.
pub(super) fn json(stored: &[u8]) -> Option<Payload> {
    Format::Json.decode(stored).ok()
}
