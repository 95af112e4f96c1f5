//! A keyed set of rows that remembers what changed, so that a transaction can be stored or taken back.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::ops::RangeBounds;
use std::sync::Arc;

use jiff::Timestamp;
use leasefs_store::Record;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub trait Row: Clone + PartialEq + Serialize + DeserializeOwned {
    /// Names the rows in the store, for good.
    const KIND: &str;

    /// The ways to find a row without a scan, besides its key.
    type Index: Ord;

    fn key(&self) -> String;

    fn indexes(&self) -> Vec<Self::Index> {
        Vec::new()
    }
}

/// Declares a state machine: a type whose rows all may read, and only its own file may change.
macro_rules! machine {
    ($name:ident, $row:ty) => {
        #[derive(Default)]
        pub struct $name {
            rows: $crate::rows::Rows<$row>,
        }

        impl std::ops::Deref for $name {
            type Target = $crate::rows::Rows<$row>;

            fn deref(&self) -> &Self::Target {
                &self.rows
            }
        }

        impl $name {
            pub(in $crate) fn table(&mut self) -> &mut dyn $crate::rows::Table {
                &mut self.rows
            }
        }
    };
}
pub(super) use machine;

/// Joins the parts of a key.
pub fn key(parts: &[&str]) -> String {
    parts.join("\u{1f}")
}

/// A key that sorts as its number does.
pub fn number_key(number: u64) -> String {
    format!("{number:020}")
}

/// The keys under one index. Most have one, for which a set would take ten times the room.
enum Keys {
    One(Arc<str>),
    Several(BTreeSet<Arc<str>>),
}

impl Keys {
    fn iter(&self) -> impl Iterator<Item = &Arc<str>> {
        let (one, several) = match self {
            Self::One(key) => (Some(key), None),
            Self::Several(keys) => (None, Some(keys)),
        };
        one.into_iter().chain(several.into_iter().flatten())
    }

    fn insert(&mut self, key: Arc<str>) {
        match self {
            Self::One(only) => *self = Self::Several([Arc::clone(only), key].into()),
            Self::Several(keys) => _ = keys.insert(key),
        }
    }

    /// Tells whether that was the last.
    fn remove(&mut self, key: &str) -> bool {
        match self {
            Self::One(only) => **only == *key,
            Self::Several(keys) => keys.remove(key) && keys.is_empty(),
        }
    }
}

pub struct Rows<T: Row> {
    /// Boxed, since a tree's nodes are about half empty.
    rows: BTreeMap<Arc<str>, Box<T>>,
    groups: BTreeMap<T::Index, Keys>,
    /// What each changed key held when the transaction began.
    before: BTreeMap<String, Option<T>>,
}

impl<T: Row> Default for Rows<T> {
    fn default() -> Self {
        Self {
            rows: BTreeMap::new(),
            groups: BTreeMap::new(),
            before: BTreeMap::new(),
        }
    }
}

impl<T: Row> Rows<T> {
    pub fn get(&self, key: &str) -> Option<&T> {
        self.rows.get(key).map(Box::as_ref)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.rows.values().map(Box::as_ref)
    }

    /// The rows whose key has this as its first part.
    pub fn starting_with<'a>(&'a self, part: &str) -> impl Iterator<Item = &'a T> + use<'a, T> {
        let start = key(&[part, ""]);
        let rows = self.rows.range(Arc::<str>::from(&*start)..);
        rows.take_while(move |(key, _)| key.starts_with(&start))
            .map(|(_, row)| &**row)
    }

    /// In key order.
    pub fn under<'a>(&'a self, index: &T::Index) -> impl Iterator<Item = &'a T> + use<'a, T> {
        self.groups
            .get(index)
            .into_iter()
            .flat_map(Keys::iter)
            .filter_map(|key| self.get(key))
    }

    /// Each index in the range, with the rows under it.
    pub fn groups(
        &self,
        range: impl RangeBounds<T::Index>,
    ) -> impl Iterator<Item = (&T::Index, impl Iterator<Item = &T>)> {
        self.groups
            .range(range)
            .map(|(index, keys)| (index, keys.iter().filter_map(|key| self.get(key))))
    }

    /// Copies, in key order, of the rows whose time in an index is at most `cutoff`.
    pub fn due(&self, index: fn(Timestamp) -> T::Index, cutoff: Timestamp) -> Vec<T> {
        let groups = self.groups(index(Timestamp::MIN)..=index(cutoff));
        let mut rows: Vec<T> = groups.flat_map(|(_, rows)| rows).cloned().collect();
        rows.sort_by_cached_key(T::key);
        rows
    }

    /// Copies, for a caller that goes on to change the rows.
    pub fn select(&self, wanted: impl Fn(&T) -> bool) -> Vec<T> {
        self.iter().filter(|row| wanted(row)).cloned().collect()
    }

    pub fn put(&mut self, row: T) {
        let key = row.key();
        if self.get(&key) != Some(&row) {
            let old = self.set(&key, Some(row));
            self.before.entry(key).or_insert(old);
        }
    }

    /// Changes a row, if it exists, in a way that leaves its key alone.
    pub fn update(&mut self, key: &str, change: impl FnOnce(&mut T)) {
        if let Some(mut row) = self.get(key).cloned() {
            change(&mut row);
            self.put(row);
        }
    }

    pub fn remove(&mut self, key: &str) -> Option<T> {
        let old = self.set(key, None)?;
        self.before
            .entry(key.to_owned())
            .or_insert_with(|| Some(old.clone()));
        Some(old)
    }

    pub fn remove_all(&mut self, rows: Vec<T>) -> Vec<T> {
        for row in &rows {
            self.remove(&row.key());
        }
        rows
    }

    pub fn remove_due(&mut self, index: fn(Timestamp) -> T::Index, cutoff: Timestamp) {
        self.remove_all(self.due(index, cutoff));
    }

    fn set(&mut self, key: &str, row: Option<T>) -> Option<T> {
        let (key, old) = match self.rows.remove_entry(key) {
            Some((key, old)) => (key, Some(*old)),
            None => (key.into(), None),
        };
        let was = old.as_ref().map(T::indexes).unwrap_or_default();
        let is = row.as_ref().map(T::indexes).unwrap_or_default();
        for index in was.iter().filter(|index| !is.contains(index)) {
            if (self.groups.get_mut(index)).is_some_and(|keys| keys.remove(&key)) {
                self.groups.remove(index);
            }
        }
        for index in is.into_iter().filter(|index| !was.contains(index)) {
            (self.groups.entry(index))
                .and_modify(|keys| keys.insert(key.clone()))
                .or_insert_with(|| Keys::One(key.clone()));
        }
        if let Some(row) = row {
            self.rows.insert(key, Box::new(row));
        }
        old
    }
}

/// [`Rows`] of any type, as the store sees them.
pub trait Table {
    fn kind(&self) -> &'static str;
    fn is_changed(&self) -> bool;
    fn changed(&self, records: &mut Vec<Record>) -> serde_json::Result<()>;
    fn load(&mut self, record: &Record) -> serde_json::Result<()>;
    fn keep(&mut self);
    fn take_back(&mut self);
}

impl<T: Row> Table for Rows<T> {
    fn kind(&self) -> &'static str {
        T::KIND
    }

    fn is_changed(&self) -> bool {
        !self.before.is_empty()
    }

    fn changed(&self, records: &mut Vec<Record>) -> serde_json::Result<()> {
        for (key, before) in &self.before {
            let row = self.get(key);
            if row != before.as_ref() {
                let value = row.map(serde_json::to_string).transpose()?;
                records.push(Record {
                    kind: T::KIND.to_owned(),
                    key: key.clone(),
                    value,
                });
            }
        }
        Ok(())
    }

    fn load(&mut self, record: &Record) -> serde_json::Result<()> {
        let row = record
            .value
            .as_deref()
            .map(serde_json::from_str)
            .transpose()?;
        self.set(&record.key, row);
        Ok(())
    }

    fn keep(&mut self) {
        self.before.clear();
    }

    fn take_back(&mut self) {
        for (key, row) in mem::take(&mut self.before) {
            self.set(&key, row);
        }
    }
}
