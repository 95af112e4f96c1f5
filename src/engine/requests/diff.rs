//! Shows each session's own lines, node by node.

use std::collections::HashSet;
use std::path::Path;

use leasefs_api::ids::SessionId;
use leasefs_api::wording::answers::file_change;
use leasefs_api::wording::work::shared_with;
use leasefs_api::{AuthoredChange, Reply};
use leasefs_authorship::{State, Work, views};
use leasefs_leases::NodeRef;
use leasefs_syntax::nodes::{Node, Version, text};
use leasefs_syntax::verdict::unified_diff;

use super::call::{Answered, Call};
use super::target;
use crate::checkout::Checkout;
use crate::committed::settle_work;
use crate::error::{Result, SaveError};
use crate::lease_sync::node_in;
use crate::world::{Access, source_text};
use crate::{bypass, lease_sync};

/// A node ends before its line does, which a diff would remark on.
fn as_lines(text: &[u8]) -> Vec<u8> {
    let needs_end = !text.is_empty() && !text.ends_with(b"\n");
    [text, if needs_end { b"\n" } else { b"" }].concat()
}

/// Empty where the node is the same in both.
pub fn node_diff(before: &Version, after: &Version, node: &NodeRef) -> String {
    let [old, new] =
        [before, after].map(|it| node_in(it, node).map_or(&[][..], |node| it.node_text(node)));
    if old == new {
        return String::new();
    }
    unified_diff(&as_lines(old), &as_lines(new))
}

/// As [`node_diff`], with the node's parts.
pub fn whole_diff(before: &Version, after: &Version, node: &NodeRef) -> String {
    if node.is_file() {
        return unified_diff(before.text(), after.text());
    }
    let parts = target::with_entries([after, before], node);
    let diffs = parts.iter().map(|part| node_diff(before, after, part));
    diffs.collect()
}

/// What lies between the nodes, such as imports and comments, with the first line of each node that
/// both versions have. Where two of these differ is what the nodes' own diffs do not show.
fn outline(version: &Version, other: &Version, newer: &Version) -> Vec<u8> {
    let is_in = |one: &Version, node: &Node| one.node(&node.id).is_some();
    // Blank lines and brackets come and go with nodes.
    let has_same_nodes = version.nodes().len() == other.nodes().len()
        && version.nodes().iter().all(|it| is_in(other, it));
    let (source, mut lines, mut at) = (version.text(), Vec::new(), 0);
    for node in version.nodes().iter().map(Some).chain([None]) {
        let range = node.map_or(source.len()..source.len(), |it| it.range.clone());
        let gap = text::lines(source.get(at..range.start).unwrap_or_default());
        for (place, line) in gap.enumerate() {
            let is_whole_line =
                line.ends_with(b"\n") && (place > 0 || text::line_start(source, at) == at);
            if (has_same_nodes && is_whole_line) || line.iter().copied().any(text::is_word_byte) {
                lines.extend(as_lines(line));
            }
        }
        let common = node
            .filter(|it| is_in(other, it))
            .and_then(|it| newer.node(&it.id));
        let first_line = common.and_then(|it| text::lines(newer.node_text(it)).next());
        lines.extend(as_lines(first_line.unwrap_or_default()));
        at = range.end;
    }
    lines
}

/// The file's work as it stands, if it is still governed.
pub fn current_work(checkout: &mut Checkout, path: &Path) -> Result<Option<Work>> {
    if !checkout.is_governed(path) {
        return Ok(None);
    }
    bypass::read(checkout, path)?;
    settle_work(checkout, path, false)
}

pub fn diff(call: &mut Call, session: Option<&str>) -> Answered {
    let session = session
        .map(|name| target::session(call.checkout, name))
        .transpose()?;
    let is_wanted = |owner: &SessionId| session.as_ref().is_none_or(|it| it == owner);
    let mut changes = Vec::new();
    for path in call.checkout.authorship.paths_of(is_wanted) {
        let work = current_work(call.checkout, &path)?;
        let Some(work) = work.filter(|_| call.may(&path, Access::Read)) else {
            continue;
        };
        for owner in work.owners().into_iter().filter(|owner| is_wanted(owner)) {
            let texts = &mut call.checkout.history.texts();
            let own =
                views::only(&path, &work, &|it| it == owner, texts).map_err(SaveError::from)?;
            let mut others = own.entangled.clone();
            others.retain(|it| {
                !work.moved.iter().any(|moved| moved.by.contains(it)) || !own.nodes.is_empty()
            });
            let states = [views::base_for(&work, owner), own.state];
            for (node, mut diff) in parts(call.checkout, &path, &work, states)? {
                if !others.is_empty() && (node.is_file() || own.nodes.contains(&node.address)) {
                    diff.insert_str(0, &shared_with(&others));
                }
                changes.push(AuthoredChange {
                    session: owner.to_string(),
                    path: node.path,
                    node_id: node.id.to_string(),
                    address: node.address,
                    diff,
                });
            }
        }
    }
    Ok(Reply::Diff(changes).into())
}

/// One diff for each node that differs, after one under the file's own address for all the rest.
fn parts(
    checkout: &mut Checkout,
    path: &Path,
    work: &Work,
    states: [State; 2],
) -> Result<Vec<(NodeRef, String)>> {
    let [before, after] = [
        checkout.history.content(states[0])?,
        checkout.history.content(states[1])?,
    ];
    let [old_mode, new_mode] = states.map(|state| state.map(|file| file.mode));
    let [old, new] = [&before, &after].map(|it| it.clone().map(|it| it.text).unwrap_or_default());
    let is_moved = work.moved.is_some() && before.is_none();
    let (mut parts, mut rest) = (Vec::new(), String::new());
    if checkout.is_leased(path) {
        let file = lease_sync::file(checkout, path)?;
        let [before, after] = file.read_pair([&before, &after].map(|it| source_text(it.as_ref())));
        let mut seen = HashSet::new();
        let nodes = [&after, &before].map(|version| target::refs(path, version));
        for node in nodes
            .into_iter()
            .flatten()
            .filter(|it| seen.insert(it.address.clone()))
        {
            let is_renamed = after
                .node(&node.id)
                .is_some_and(|it| *it.address != node.address);
            let diff = node_diff(&before, &after, &node);
            parts.extend((!diff.is_empty() && !is_renamed).then_some((node, diff)));
        }
        rest = unified_diff(
            &outline(&before, &after, &after),
            &outline(&after, &before, &after),
        );
    }
    if parts.is_empty() {
        rest = unified_diff(&old, &new);
    }
    // Its nodes show well enough that a plain file came or went.
    let is_told = !parts.is_empty() && !is_moved && (old_mode.is_none() || new_mode.is_none());
    if !is_told {
        rest.insert_str(
            0,
            &file_change(old_mode, new_mode, work.moved.as_ref().map(|it| &it.from)),
        );
    }
    if !rest.is_empty() {
        parts.insert(0, (NodeRef::of_file(path), rest));
    }
    Ok(parts)
}
