//! What a change does to one file: the nodes that it alters, the functions that it breaks or adds,
//! and the calls that it adds.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leasefs_syntax::nodes::{Node, NodeId, Reference, Signature, Version, family, text};
use leasefs_syntax::verdict::{NodeChange, changes};

use crate::scope::{Definition, Scope};

#[derive(Clone, Debug)]
pub struct ChangedNode {
    /// As it was before the change, unless the node is new.
    pub address: Arc<str>,
    pub kind: &'static str,
    /// Fingerprints; `None` is absent.
    pub before: Option<u128>,
    pub after: Option<u128>,
}

/// A function that is gone, or has other parameters.
#[derive(Clone, Debug)]
pub(crate) struct Broken {
    pub definition: Definition,
    pub address: Arc<str>,
    /// One for each overload.
    pub old: Vec<Signature>,
    pub new: Vec<Signature>,
    pub renamed_to: Option<String>,
}

#[derive(Clone, Debug)]
pub struct FileDiff {
    pub nodes: Vec<ChangedNode>,
    pub(crate) is_new: bool,
    /// The file after the change.
    pub(crate) scope: Scope,
    pub(crate) broken: Vec<Broken>,
    pub(crate) added: Vec<Definition>,
    pub(crate) calls: Vec<Reference>,
    pub(crate) added_lines: Vec<Range<usize>>,
}

pub(crate) fn parse(path: &Path, text: Option<Arc<[u8]>>) -> Version {
    Version::first(path, text.unwrap_or_default(), &mut by_address)
}

fn by_address(address: &str, _: u128) -> NodeId {
    address.into()
}

impl FileDiff {
    /// `None` stands for a file that is not there.
    pub fn new(path: &Path, before: Option<Arc<[u8]>>, after: Option<Arc<[u8]>>) -> Self {
        let is_new = before.is_none() && after.is_some();
        let old = parse(path, before);
        // A new node must not get the id of an old one that has moved.
        let new = old.next(after.unwrap_or_default(), &mut |address, _| {
            format!("+{address}").as_str().into()
        });
        let changes = changes(&old, &new);
        let node = |change: &NodeChange| ChangedNode {
            address: (change.old_address.as_ref().unwrap_or(&change.address)).clone(),
            kind: change.kind,
            before: change.before,
            after: change.after,
        };
        let hunks = text::line_hunks(old.text(), new.text()).into_iter();
        let added_lines: Vec<_> = hunks.map(|it| it.new).filter(|it| !it.is_empty()).collect();
        let (was, scope) = (Scope::new(path, &old), Scope::new(path, &new));
        // Half-written code loses functions to the parser's error recovery.
        let is_sound = new.syntax_errors() <= old.syntax_errors();
        let added = scope.definitions().filter(|it| !was.has(it));
        Self {
            nodes: changes.iter().map(node).collect(),
            broken: match is_sound {
                true => broken([&old, &new], &scope, &changes),
                false => Vec::new(),
            },
            added: added.cloned().collect(),
            calls: new_calls([&old, &new], &added_lines),
            added_lines,
            is_new,
            scope,
        }
    }

    pub fn path(&self) -> &PathBuf {
        &self.scope.path
    }

    /// What is left of this change in `later`, a diff of the same file from the same start.
    #[must_use]
    pub fn still_in(&self, later: &Self) -> Self {
        let mut left = later.clone();
        (left.broken).retain(|it| self.broken.iter().any(|own| own.address == it.address));
        (left.calls).retain(|it| self.calls.iter().any(|own| own.name == it.name));
        left
    }
}

fn signatures(version: &Version, definition: &Definition) -> Vec<Signature> {
    let is_it = |node: &&Node| Definition::of(version, node).as_ref() == Some(definition);
    let nodes = version.nodes().iter().filter(is_it);
    nodes.filter_map(|node| version.signature(node)).collect()
}

fn broken([old, new]: [&Version; 2], after: &Scope, changes: &[NodeChange]) -> Vec<Broken> {
    let mut seen = BTreeSet::new();
    let broken = changes.iter().filter(|it| it.broken_name.is_some());
    let broken = broken.filter_map(|change| {
        let node = old.node(&change.id)?;
        let definition = Definition::of(old, node).filter(|it| seen.insert(it.clone()))?;
        let new_signatures = signatures(new, &definition);
        if new_signatures.is_empty() && may_live_on(old, node, &definition, after) {
            return None;
        }
        let renamed = new.node(&change.id).and_then(|it| Definition::of(new, it));
        Some(Broken {
            address: node.address.clone(),
            old: signatures(old, &definition),
            new: new_signatures,
            renamed_to: renamed
                .map(|it| it.name)
                .filter(|it| *it != definition.name),
            definition,
        })
    });
    broken.collect()
}

/// Whether calls may still work without this function: the name is now imported or assigned, or
/// the function only overrode another.
fn may_live_on(old: &Version, node: &Node, definition: &Definition, after: &Scope) -> bool {
    let overrides = |word: &[u8]| matches!(word, b"override" | b"Override" | b"super");
    let in_trait_impl = || {
        let parent = old.part(&node.id).and_then(|it| it.parent());
        family(old.prefix()) == "rs" && parent.is_some_and(|it| text::contains(it.head(), " for "))
    };
    definition.is_constructor && after.defines(&definition.name)
        || after.provides(definition)
        || text::words(old.node_text(node)).any(overrides)
        || in_trait_impl()
}

/// The calls on added lines, but for those that only moved or were rewritten around.
fn new_calls([old, new]: [&Version; 2], added_lines: &[Range<usize>]) -> Vec<Reference> {
    let is_added = |call: &Reference| {
        let next = added_lines.partition_point(|it| it.end <= call.at);
        added_lines
            .get(next)
            .is_some_and(|it| it.contains(&call.at))
    };
    let key = |call: &Reference| (call.name.clone(), format!("{:?}", call.arguments));
    let mut surplus = HashMap::<_, isize>::new();
    let calls = new.references();
    calls
        .iter()
        .for_each(|call| *surplus.entry(key(call)).or_default() += 1);
    old.references()
        .iter()
        .for_each(|call| *surplus.entry(key(call)).or_default() -= 1);
    let more: HashSet<_> = surplus
        .into_iter()
        .filter(|it| it.1 > 0)
        .map(|it| it.0)
        .collect();
    let is_new = |call: &Reference| is_added(call) && more.contains(&key(call));
    calls.into_iter().filter(is_new).collect()
}
