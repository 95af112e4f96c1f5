//! Numbers that rise across the fleet, one series for each kind of row that needs them.

use serde::{Deserialize, Serialize};

use crate::rows::{Row, machine};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Counter {
    name: String,
    last: u64,
}

impl Row for Counter {
    const KIND: &str = "counter";
    type Index = ();

    fn key(&self) -> String {
        self.name.clone()
    }
}

machine!(Counters, Counter);

impl Counters {
    pub(crate) fn next(&mut self, name: &str) -> u64 {
        let last = self.rows.get(name).map_or(0, |counter| counter.last) + 1;
        self.rows.put(Counter {
            name: name.to_owned(),
            last,
        });
        last
    }
}
