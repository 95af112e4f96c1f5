//! A keyed set of rows that remembers what changed, so that a step can be stored or taken back.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::store::Record;

pub trait Row: Clone + PartialEq + Serialize + DeserializeOwned {
    /// Names the rows in the store, for good.
    const KIND: &str;

    fn key(&self) -> String;

    /// Rows of one group are found without a scan.
    fn group(&self) -> String {
        String::new()
    }

    /// A second group, for the few rows that have another name.
    fn alias(&self) -> Option<String> {
        None
    }
}

/// Joins the parts of a key.
pub fn key(parts: &[&str]) -> String {
    parts.join("\u{1f}")
}

/// A key that sorts as its number does.
pub fn number_key(number: u64) -> String {
    format!("{number:020}")
}

pub struct Rows<T> {
    rows: BTreeMap<String, T>,
    groups: HashMap<String, BTreeSet<String>>,
    /// What each changed key held when the step began.
    before: BTreeMap<String, Option<T>>,
}

impl<T> Default for Rows<T> {
    fn default() -> Self {
        Self {
            rows: BTreeMap::new(),
            groups: HashMap::new(),
            before: BTreeMap::new(),
        }
    }
}

impl<T: Row> Rows<T> {
    pub fn get(&self, key: &str) -> Option<&T> {
        self.rows.get(key)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.rows.values()
    }

    /// The rows whose key has this as its first part.
    pub fn starting_with<'a>(&'a self, part: &str) -> impl Iterator<Item = &'a T> + use<'a, T> {
        let start = key(&[part, ""]);
        let rows = self.rows.range(start.clone()..);
        rows.take_while(move |(key, _)| key.starts_with(&start))
            .map(|(_, row)| row)
    }

    /// In key order.
    pub fn group<'a>(&'a self, group: &str) -> impl Iterator<Item = &'a T> + use<'a, T> {
        self.groups
            .get(group)
            .into_iter()
            .flatten()
            .filter_map(|key| self.rows.get(key))
    }

    /// Copies, for a caller that goes on to change the rows.
    pub fn select(&self, wanted: impl Fn(&T) -> bool) -> Vec<T> {
        self.iter().filter(|row| wanted(row)).cloned().collect()
    }

    pub fn put(&mut self, row: T) {
        let key = row.key();
        if self.rows.get(&key) != Some(&row) {
            let old = self.set(&key, Some(row));
            self.before.entry(key).or_insert(old);
        }
    }

    /// Changes a row, if it exists, in a way that leaves its key alone.
    pub fn update(&mut self, key: &str, change: impl FnOnce(&mut T)) {
        if let Some(mut row) = self.rows.get(key).cloned() {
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

    pub fn remove_where(&mut self, unwanted: impl Fn(&T) -> bool) -> Vec<T> {
        let rows = self.select(unwanted);
        for row in &rows {
            self.remove(&row.key());
        }
        rows
    }

    fn set(&mut self, key: &str, row: Option<T>) -> Option<T> {
        let old = self.rows.remove(key);
        self.regroup(key, old.as_ref().map(T::group), row.as_ref().map(T::group));
        self.regroup(
            key,
            old.as_ref().and_then(T::alias),
            row.as_ref().and_then(T::alias),
        );
        if let Some(row) = row {
            self.rows.insert(key.to_owned(), row);
        }
        old
    }

    fn regroup(&mut self, key: &str, from: Option<String>, to: Option<String>) {
        if from == to {
            return;
        }
        if let Some(from) = from
            && let Some(keys) = self.groups.get_mut(&from)
        {
            keys.remove(key);
            if keys.is_empty() {
                self.groups.remove(&from);
            }
        }
        if let Some(to) = to {
            self.groups.entry(to).or_default().insert(key.to_owned());
        }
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
            let row = self.rows.get(key);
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
