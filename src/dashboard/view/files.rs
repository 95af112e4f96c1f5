//! The map: each file with a lease as a strip of its nodes, coloured by holder.

use std::collections::HashMap;

use leasefs_api::{LeaseView, NodeView, Overview, RepoPath, printable};

use super::pager::Pager;
use super::viewer::{Viewer, Who};
use super::words::{NodeName, When};

const MOST_FREE: usize = 10;
/// Past this many nodes the free ones are too thin to see, and are left to the strip's background.
const MOST_BLOCKS: usize = 150;
/// The thinnest that a held node is drawn, in percent of its file.
const THINNEST_HELD: f64 = 0.8;

pub struct Map {
    pub files: Vec<File>,
    pub pager: Pager,
}

pub struct File {
    pub key: String,
    pub path: RepoPath,
    pub blocks: Vec<Block>,
    pub held: Vec<Held>,
    /// The zone that the file lies in, and its holder. The nodes in `free` are then covered by it.
    pub zone: Option<(String, Who)>,
    pub free: Vec<String>,
    pub more_free: usize,
}

/// A node's place on the strip, in percent of the file's lines.
pub struct Block {
    pub left: f64,
    pub width: f64,
    /// CSS classes.
    pub class: String,
    pub caption: String,
}

pub struct Held {
    pub node_id: String,
    pub name: String,
    pub address: String,
    pub who: Who,
    pub claimed: bool,
    pub since: When,
    pub expires: When,
    /// Somebody has asked for it.
    pub wanted: bool,
}

impl Map {
    pub fn new(overview: &Overview, viewer: &Viewer) -> Self {
        let leases = &overview.survey.leases;
        let files = leases.rows.chunk_by(|one, other| one.path == other.path);
        Self {
            files: files.map(|leases| file(leases, overview, viewer)).collect(),
            pager: Pager::new(leases, viewer.address, "leases"),
        }
    }
}

fn file(leases: &[LeaseView], overview: &Overview, viewer: &Viewer) -> File {
    let (survey, path) = (&overview.survey, &leases[0].path);
    // A file may be gone, or exist only in another checkout. Its leases still show.
    let nodes = overview.outlines.get(path).map_or(&[][..], Vec::as_slice);
    let starts: HashMap<_, _> = nodes
        .iter()
        .map(|node| (&node.node_id, node.start_byte))
        .collect();
    let mut leases: Vec<_> = leases.iter().collect();
    leases.sort_by_key(|lease| starts.get(&lease.node_id).unwrap_or(&usize::MAX));
    let held = |lease: &LeaseView| Held {
        node_id: lease.node_id.clone(),
        name: NodeName::new(&lease.address).name,
        address: lease.address.clone(),
        who: viewer.who(&lease.session),
        claimed: lease.claimed,
        since: viewer.when(lease.since),
        expires: viewer.when(lease.expires),
        wanted: (survey.handoffs.iter().map(|handoff| &handoff.negotiation))
            .any(|asked| asked.node_id == lease.node_id && asked.state.is_live()),
    };
    let zone = survey.covered.get(path);
    let zone = zone.map(|zone| (printable(&zone.glob), viewer.who(&zone.session)));
    let free = nodes.iter().filter(|node| node.holder.is_none());
    File {
        key: path.key(),
        path: path.clone(),
        blocks: blocks(nodes, zone.as_ref().map(|(_, who)| who), viewer),
        held: leases.into_iter().map(held).collect(),
        zone,
        more_free: free.clone().count().saturating_sub(MOST_FREE),
        free: (free
            .take(MOST_FREE)
            .map(|node| NodeName::new(&node.address).name))
        .collect(),
    }
}

/// In drawing order: a container before its members, which cover it.
fn blocks(nodes: &[NodeView], zone_holder: Option<&Who>, viewer: &Viewer) -> Vec<Block> {
    let lines = nodes
        .iter()
        .map(|node| node.end_line)
        .max()
        .unwrap_or(1)
        .max(1);
    let percent = |count: usize| 100.0 * count as f64 / lines as f64;
    let block = |node: &NodeView| {
        let holder = node.holder.as_deref().map(|session| viewer.who(session));
        let before = node.start_line.saturating_sub(1);
        let thinnest = if holder.is_some() { THINNEST_HELD } else { 0.0 };
        let width = percent(node.end_line.saturating_sub(before)).max(thinnest);
        let (class, state) = match (holder, zone_holder) {
            (Some(who), _) => (format!("held {}", who.colour), who.name),
            (None, Some(who)) => (
                format!("covered {}", who.colour),
                format!("in {} zone", who.possessive()),
            ),
            (None, None) => (String::new(), "free".to_owned()),
        };
        Block {
            left: percent(before).min(100.0 - width),
            width,
            caption: format!(
                "{}, lines {}-{}: {state}",
                NodeName::new(&node.address).name,
                node.start_line,
                node.end_line,
            ),
            class,
        }
    };
    let drawn = nodes
        .iter()
        .filter(|node| node.holder.is_some() || nodes.len() <= MOST_BLOCKS);
    drawn.take(MOST_BLOCKS).map(block).collect()
}
