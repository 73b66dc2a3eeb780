//! A handler's rows. They change in memory, and each is written once a batch.

use std::any::Any;

use indexmap::IndexMap;

use super::generation::Change;
use super::table::{Format, split_key};
use super::{Key, Reader, Result, Row, Table, ViewError};

/// A view's rows, for its handler to change. It sees its own changes at once; readers see all of
/// an event's changes or none.
pub struct Rows<'a> {
    stored: Reader<'a>,
    slots: IndexMap<Box<[u8]>, Slot, foldhash::fast::RandomState>,
    /// The key last asked for.
    key: Vec<u8>,
}

struct Slot {
    row: Option<Box<dyn AnyRow>>,
    format: Format,
    changed: bool,
    may_be_stored: bool,
}

trait AnyRow: Any {
    fn encode(&self, format: Format) -> Result<Vec<u8>, String>;
}

impl<V: Row> AnyRow for V {
    fn encode(&self, format: Format) -> Result<Vec<u8>, String> {
        format.encode(self)
    }
}

impl<'a> Rows<'a> {
    pub(super) fn over(stored: Reader<'a>) -> Self {
        Self { stored, slots: IndexMap::default(), key: Vec::new() }
    }

    /// The row with this key.
    pub fn get<K: Key, V: Row>(&mut self, table: Table<K, V>, key: &K) -> Result<Option<&V>> {
        let row = self.load(table, key)?.row.as_deref_mut();
        row.map(|row| typed(table, row).map(|row| &*row)).transpose()
    }

    /// The row with this key, to change. A missing one begins as the default.
    pub fn entry<K: Key, V: Row + Default>(
        &mut self,
        table: Table<K, V>,
        key: &K,
    ) -> Result<&mut V> {
        let slot = self.load(table, key)?;
        slot.changed = true;
        typed(table, &mut **slot.row.get_or_insert_with(|| Box::new(V::default())))
    }

    /// Adds or replaces a row.
    pub fn put<K: Key, V: Row>(&mut self, table: Table<K, V>, key: &K, row: V) {
        self.replace(table, key, Some(Box::new(row)));
    }

    /// Removes a row, if there is one.
    pub fn remove<K: Key, V: Row>(&mut self, table: Table<K, V>, key: &K) {
        self.replace(table, key, None);
    }

    fn replace<K: Key, V: Row>(
        &mut self,
        table: Table<K, V>,
        key: &K,
        row: Option<Box<dyn AnyRow>>,
    ) {
        let may_be_stored = self.find(table, key).is_none_or(|at| self.slots[at].may_be_stored);
        if row.is_some() || may_be_stored {
            let slot = Slot { row, format: table.format, changed: true, may_be_stored };
            self.slots.insert(self.key[..].into(), slot);
        } else {
            self.slots.swap_remove(&self.key[..]);
        }
    }

    fn find<K: Key, V: Row>(&mut self, table: Table<K, V>, key: &K) -> Option<usize> {
        self.key.clear();
        table.write_name(&mut self.key);
        key.write(&mut self.key);
        self.slots.get_index_of(&self.key[..])
    }

    fn load<K: Key, V: Row>(&mut self, table: Table<K, V>, key: &K) -> Result<&mut Slot> {
        if let Some(at) = self.find(table, key) {
            return Ok(&mut self.slots[at]);
        }
        let row = self.stored.get(table, key)?.map(|row| Box::new(row) as _);
        let slot = Slot { may_be_stored: row.is_some(), row, format: table.format, changed: false };
        Ok(self.slots.entry(self.key[..].into()).or_insert(slot))
    }

    /// How many rows are in memory.
    pub(super) fn held(&self) -> usize {
        self.slots.len()
    }

    /// Takes the changes, and forgets the rows.
    pub(super) fn take_changes(&mut self) -> Result<Vec<Change>> {
        let encode = |(key, Slot { row, format, .. }): (Box<[u8]>, Slot)| {
            let unfit = |problem| ViewError::Row { table: split_key(&key).0.into(), problem };
            let row = row.map(|row| row.encode(format)).transpose().map_err(unfit)?;
            Ok((key, row))
        };
        self.slots.drain(..).filter(|(_, slot)| slot.changed).map(encode).collect()
    }
}

fn typed<K, V: Row>(table: Table<K, V>, row: &mut dyn AnyRow) -> Result<&mut V> {
    (row as &mut dyn Any).downcast_mut().ok_or_else(|| ViewError::Row {
        table: table.name.into(),
        problem: "two tables have this name; rename one".into(),
    })
}
