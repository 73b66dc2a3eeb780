//! Queries.

use std::ops::{Bound, RangeBounds};

use super::generation::{Generation, get, weighed};
use super::table::split_key;
use super::{Key, Prefix, Result, Row, Table};

/// A view's tables, all as they were after one and the same event.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub(super) generation: &'a Generation,
    pub(super) db: &'a sled::Db,
}

impl<'a> Reader<'a> {
    /// The row with this key.
    pub fn get<K: Key, V: Row>(self, table: Table<K, V>, key: &K) -> Result<Option<V>> {
        let key = table.stored_key(key);
        let stored = self.generation.guard(|| get(self.db, &key))?;
        stored.map(|stored| self.decode(table, &stored)).transpose()
    }

    /// The rows whose keys are in a range; `..` gives all.
    pub fn range<K: Key, V: Row>(
        self,
        table: Table<K, V>,
        keys: impl RangeBounds<K>,
    ) -> Scan<'a, K, V> {
        let mut scan = self.beginning_with(table, |_| ());
        match keys.start_bound() {
            Bound::Included(key) => scan.from = table.stored_key(key),
            Bound::Excluded(key) => scan.from = just_after(table.stored_key(key)),
            Bound::Unbounded => {}
        }
        match keys.end_bound() {
            Bound::Included(key) => scan.until = just_after(table.stored_key(key)),
            Bound::Excluded(key) => scan.until = table.stored_key(key),
            Bound::Unbounded => {}
        }
        scan
    }

    /// The rows whose keys begin with these parts of a tuple, or with this text.
    pub fn prefix<K: Key, V: Row>(
        self,
        table: Table<K, V>,
        prefix: &(impl Prefix<K> + ?Sized),
    ) -> Scan<'a, K, V> {
        self.beginning_with(table, |key| prefix.write_prefix(key))
    }

    fn beginning_with<K: Key, V: Row>(
        self,
        table: Table<K, V>,
        write: impl FnOnce(&mut Vec<u8>),
    ) -> Scan<'a, K, V> {
        let mut from = Vec::new();
        table.write_name(&mut from);
        write(&mut from);
        let mut until = from.clone();
        while until.pop_if(|byte| *byte == u8::MAX).is_some() {}
        *until.last_mut().expect("a table's name ends in a smaller byte") += 1;
        Scan { reader: self, table, from, until, descending: false, after: None, rows: None }
    }

    fn decode<K, V: Row>(self, table: Table<K, V>, stored: &[u8]) -> Result<V> {
        table.format.decode(stored).map_err(|problem| self.generation.unfit(table.name, problem))
    }
}

fn just_after(mut key: Vec<u8>) -> Vec<u8> {
    key.push(0);
    key
}

/// Rows in the order of their keys. Iterate over it, or take a [`page`](Self::page).
#[must_use]
pub struct Scan<'a, K, V> {
    reader: Reader<'a>,
    table: Table<K, V>,
    from: Vec<u8>,
    until: Vec<u8>,
    descending: bool,
    after: Option<Vec<u8>>,
    rows: Option<sled::Iter>,
}

/// Part of an answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Page<T, K> {
    /// The rows.
    pub rows: Vec<T>,
    /// What to ask for the next page `after`, if there is more.
    pub next: Option<K>,
}

impl<K: Key, V: Row> Scan<'_, K, V> {
    /// Goes from the greatest key to the least.
    pub fn descending(self) -> Self {
        Self { descending: true, ..self }
    }

    /// Goes on from the page whose [`next`](Page::next) this is.
    pub fn after(self, key: Option<&K>) -> Self {
        Self { after: key.map(|key| self.table.stored_key(key)), ..self }
    }

    /// The first `size` rows, and at least one if there is any.
    pub fn page(mut self, size: usize) -> Result<Page<(K, V), K>>
    where
        K: Clone,
    {
        let rows: Vec<_> = self.by_ref().take(size.max(1)).collect::<Result<_>>()?;
        let more = self.next().transpose()?.is_some();
        Ok(Page { next: rows.last().filter(|_| more).map(|(key, _)| key.clone()), rows })
    }

    fn next_stored(&mut self) -> Option<sled::Result<(sled::IVec, sled::IVec)>> {
        match self.after.take() {
            Some(after) if self.descending => self.until = after.min(self.until.clone()),
            Some(after) => self.from = just_after(after).max(self.from.clone()),
            None => {}
        }
        if self.from >= self.until {
            return None;
        }
        let keys = &self.from[..]..&self.until[..];
        let rows = self.rows.get_or_insert_with(|| self.reader.db.range(keys));
        if self.descending { rows.next_back() } else { rows.next() }
    }
}

impl<K: Key, V: Row> Iterator for Scan<'_, K, V> {
    type Item = Result<(K, V)>;

    fn next(&mut self) -> Option<Self::Item> {
        let (reader, table) = (self.reader, self.table);
        let stored = reader.generation.guard(|| weighed(reader.db, self.next_stored()));
        let row = stored.transpose()?.and_then(|(key, row)| {
            let mut rest = split_key(&key).1;
            let key = K::read(&mut rest).filter(|_| rest.is_empty());
            let unfit = || reader.generation.unfit(table.name, "its key is of another type".into());
            Ok((key.ok_or_else(unfit)?, reader.decode(table, &row)?))
        });
        if row.is_err() {
            self.until.clear();
        }
        Some(row)
    }
}
