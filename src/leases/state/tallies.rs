//! Which nodes keep colliding.

use jiff::Timestamp;
use leasefs_syntax::nodes::NodeId;
use serde::{Deserialize, Serialize};

use crate::rows::{Row, machine};
use crate::timers::Timer;

/// From this many collisions, notices suggest claiming or splitting the node.
const HOT: usize = 3;

/// When a node's last few collisions were.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    node: NodeId,
    times: Vec<Timestamp>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Index {
    Latest(Timestamp),
}

impl Row for Tally {
    const KIND: &str = "tally";
    type Index = Index;

    fn key(&self) -> String {
        self.node.to_string()
    }

    fn indexes(&self) -> Vec<Index> {
        vec![Index::Latest(
            self.times.iter().copied().max().unwrap_or_default(),
        )]
    }
}

machine!(Tallies, Tally);

impl Tallies {
    /// Counts a collision. Returns whether the node keeps colliding.
    pub(crate) fn count(&mut self, node: &NodeId, now: Timestamp) -> bool {
        let all = self
            .rows
            .get(&node.0)
            .into_iter()
            .flat_map(|tally| &tally.times);
        let mut times = vec![now];
        times.extend(
            all.filter(|time| Timer::CollisionTally.is_running(**time, now))
                .take(HOT - 1),
        );
        let is_hot = times.len() >= HOT;
        self.rows.put(Tally {
            node: node.clone(),
            times,
        });
        is_hot
    }

    pub(crate) fn sweep(&mut self, now: Timestamp) {
        self.rows
            .remove_due(Index::Latest, Timer::CollisionTally.cutoff(now));
    }
}
