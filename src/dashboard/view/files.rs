//! The map: each file with a lease as a strip of its nodes, coloured by holder.

use std::collections::{HashMap, HashSet};

use super::{NodeName, Observed, Palette, When, Who};
use crate::api::{LeaseView, NodeView, RepoPath};

const MOST_HELD: usize = 12;
const MOST_FREE: usize = 10;
/// Past this many nodes the free ones are too thin to see, and are left to the strip's background.
const MOST_BLOCKS: usize = 150;
/// The thinnest that a held node is drawn, in percent of its file.
const THINNEST_HELD: f64 = 0.8;

pub struct Map {
    pub files: Vec<File>,
    pub more_files: usize,
    pub leases: usize,
}

pub struct File {
    pub key: String,
    pub path: RepoPath,
    pub blocks: Vec<Block>,
    pub held: Vec<Held>,
    pub more_held: usize,
    pub free: Vec<String>,
    pub more_free: usize,
}

/// A node's place on the strip, in percent of the file's lines.
pub struct Block {
    pub left: f64,
    pub width: f64,
    pub holder: Option<Who>,
    pub caption: String,
}

pub struct Held {
    pub node_id: String,
    pub name: String,
    pub who: Who,
    pub claimed: bool,
    pub since: When,
    pub expires: When,
    /// Somebody has asked for it.
    pub wanted: bool,
}

impl Map {
    pub fn new(observed: &Observed, palette: &Palette) -> Self {
        let leases = &observed.status.leases;
        let paths: HashSet<_> = leases.iter().map(|lease| &lease.path).collect();
        let outlines = observed.outlines.iter();
        Self {
            files: outlines
                .map(|(path, nodes)| file(path, nodes, observed, palette))
                .collect(),
            more_files: paths.len().saturating_sub(observed.outlines.len()),
            leases: leases.len(),
        }
    }
}

fn file(path: &RepoPath, nodes: &[NodeView], observed: &Observed, palette: &Palette) -> File {
    let leases = observed.status.leases.iter();
    let mut leases: Vec<_> = leases.filter(|lease| lease.path == *path).collect();
    let starts: HashMap<_, _> = nodes
        .iter()
        .map(|node| (&node.node_id, node.start_byte))
        .collect();
    leases.sort_by_key(|lease| {
        (
            starts.get(&lease.node_id).unwrap_or(&usize::MAX),
            &lease.node_id,
        )
    });
    let held = |lease: &&LeaseView| Held {
        node_id: lease.node_id.clone(),
        name: NodeName::new(&lease.address).name,
        who: palette.who(&lease.session),
        claimed: lease.claimed,
        since: When::new(lease.since, observed.now),
        expires: When::new(lease.expires, observed.now),
        wanted: observed
            .negotiations
            .iter()
            .any(|negotiation| negotiation.node_id == lease.node_id && negotiation.state.is_live()),
    };
    let free = nodes.iter().filter(|node| node.holder.is_none());
    File {
        key: path.key(),
        path: path.clone(),
        blocks: blocks(nodes, palette),
        held: leases.iter().take(MOST_HELD).map(held).collect(),
        more_held: leases.len().saturating_sub(MOST_HELD),
        more_free: free.clone().count().saturating_sub(MOST_FREE),
        free: free
            .take(MOST_FREE)
            .map(|node| NodeName::new(&node.address).name)
            .collect(),
    }
}

/// In drawing order: a container before its members, which cover it.
fn blocks(nodes: &[NodeView], palette: &Palette) -> Vec<Block> {
    let lines = nodes
        .iter()
        .map(|node| node.end_line)
        .max()
        .unwrap_or(1)
        .max(1);
    let percent = |count: usize| 100.0 * count as f64 / lines as f64;
    let block = |node: &NodeView| {
        let holder = node.holder.as_deref().map(|session| palette.who(session));
        let before = node.start_line.saturating_sub(1);
        let thinnest = if holder.is_some() { THINNEST_HELD } else { 0.0 };
        let width = percent(node.end_line.saturating_sub(before)).max(thinnest);
        Block {
            left: percent(before).min(100.0 - width),
            width,
            caption: format!(
                "{}, lines {}-{}: {}",
                NodeName::new(&node.address).name,
                node.start_line,
                node.end_line,
                holder.as_ref().map_or("free", |who| &who.name)
            ),
            holder,
        }
    };
    let drawn = nodes
        .iter()
        .filter(|node| node.holder.is_some() || nodes.len() <= MOST_BLOCKS);
    drawn.take(MOST_BLOCKS).map(block).collect()
}
