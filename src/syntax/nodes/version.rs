//! One text of one file, with its outline and ids.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use rustc_hash::{FxHashMap, FxHashSet};
use tree_sitter::Tree;

use super::identity::{Lineage, inherit};
use super::language::Language;
use super::piece::{self, Part, Piece, Role, Shape};
use super::reading::{Earlier, Method, Reading};
use super::{Allocate, Node, NodeId, address, last_parse, parse};

/// What a piece takes with its id, its node and its address.
const BYTES_PER_PIECE: usize = 320;
/// A syntax tree takes about this many times its text.
const TREE_FACTOR: usize = 48;

pub struct Version {
    path: Arc<Path>,
    text: Arc<[u8]>,
    reading: Reading,
    /// For each piece, its id. Those of pieces that are no nodes never leave this crate's merging.
    ids: Vec<NodeId>,
    nodes: Vec<Node>,
    /// For each piece, its place in `nodes`.
    node_places: Vec<Option<usize>>,
    index: OnceLock<FxHashMap<NodeId, usize>>,
    by_address: OnceLock<FxHashMap<Arc<str>, usize>>,
}

impl Version {
    /// A file with no past. An absent file is an empty one, and has no nodes.
    pub fn first(path: &Path, text: Arc<[u8]>, allocate: Allocate) -> Version {
        let reading = last_parse::read(path, &text);
        let ids = vec![None; reading.pieces.len()];
        Self::label(path.into(), text, reading, ids, allocate)
    }

    /// As [`Version::first`], for a text that takes no leases, so that addresses will do as ids.
    pub fn of(path: &Path, text: Arc<[u8]>) -> Version {
        Self::first(path, text, &mut |address, _| address.into())
    }

    /// As [`Version::next`], after [`Version::of`].
    pub fn then(&self, text: Arc<[u8]>) -> Version {
        self.next(text, &mut |address, _| address.into())
    }

    /// As [`Version::first`], for a file that is one node in this version and all that follow.
    pub fn first_whole(path: &Path, text: Arc<[u8]>, allocate: Allocate) -> Version {
        let reading = Reading::whole(&text, Method::AlwaysWhole);
        let ids = vec![None; reading.pieces.len()];
        Self::label(path.into(), text, reading, ids, allocate)
    }

    /// Whether this stems from [`Version::first_whole`].
    pub fn is_always_whole(&self) -> bool {
        matches!(self.reading.method, Method::AlwaysWhole)
    }

    /// The version that follows this one.
    pub fn next(&self, text: Arc<[u8]>, allocate: Allocate) -> Version {
        self.derive(text, &Lineage::of(self), allocate)
    }

    /// As [`Version::next`] with the text of `known`, which it may not have to parse again.
    pub fn back_to(&self, known: &Version, allocate: Allocate) -> Version {
        let text = known.text.clone();
        if known.reading.is_clean_parse() && known.path == self.path && !self.is_always_whole() {
            return self.descend(text, known.reading.clone(), &Lineage::of(self), allocate);
        }
        self.next(text, allocate)
    }

    /// The same text at another path, where it may have to stay one node.
    pub fn moved(&self, to: &Path, is_whole: bool, allocate: Allocate) -> Version {
        let past = (!self.is_always_whole()).then(|| [self.earlier(); 2]);
        let reading = match is_whole {
            true => Reading::whole(&self.text, Method::AlwaysWhole),
            false => Reading::of(to, &self.text, past),
        };
        let ids = inherit(&reading.pieces, &self.text, &Lineage::of(self));
        Self::label(to.into(), self.text.clone(), reading, ids, allocate)
    }

    /// Replaces the id of each node for whose address `id_of` has one.
    pub fn relabel(&mut self, id_of: &dyn Fn(&str) -> Option<NodeId>) {
        let stored: Vec<_> = self.nodes.iter().map(|node| id_of(&node.address)).collect();
        let mut used: FxHashSet<NodeId> = stored.iter().flatten().cloned().collect();
        for (node, stored) in self.nodes.iter_mut().zip(stored) {
            node.id = stored.unwrap_or_else(|| unused(node.id.clone(), &mut used));
        }
        for (id, place) in self.ids.iter_mut().zip(&self.node_places) {
            if let Some(place) = *place {
                *id = self.nodes[place].id.clone();
            }
        }
        self.index = OnceLock::new();
    }

    pub fn text(&self) -> &Arc<[u8]> {
        &self.text
    }

    /// What can be leased, in file order.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn node(&self, id: &NodeId) -> Option<&Node> {
        self.part(id)?.node()
    }

    /// The first node with this address.
    pub fn node_by_address(&self, address: &str) -> Option<&Node> {
        let places = self.nodes.iter().enumerate().rev();
        let all = || {
            places
                .map(|(place, node)| (node.address.clone(), place))
                .collect()
        };
        self.nodes
            .get(*self.by_address.get_or_init(all).get(address)?)
    }

    pub fn node_text(&self, node: &Node) -> &[u8] {
        self.text.get(node.range.clone()).unwrap_or_default()
    }

    pub fn syntax_errors(&self) -> usize {
        self.reading.errors
    }

    /// Roughly the bytes that it keeps alive.
    pub fn weight(&self) -> usize {
        let has_tree = self.reading.tree.lock().is_some();
        let tree = self.text.len() * TREE_FACTOR * usize::from(has_tree);
        size_of::<Self>() + self.text.len() + self.ids.len() * BYTES_PER_PIECE + tree
    }

    /// Frees the syntax tree, which only speeds up [`Version::next`] and is most of the memory.
    pub fn shed_tree(&self) {
        self.reading.tree.lock().take();
    }

    /// Reads `text` with the help of this version's tree, and takes its ids from `lineage`.
    pub fn derive(&self, text: Arc<[u8]>, lineage: &Lineage, allocate: Allocate) -> Version {
        let reading = Reading::of(
            &self.path,
            &text,
            Some([self.earlier(), lineage.base.earlier()]),
        );
        self.descend(text, reading, lineage, allocate)
    }

    fn descend(
        &self,
        text: Arc<[u8]>,
        reading: Reading,
        lineage: &Lineage,
        allocate: Allocate,
    ) -> Version {
        let ids = inherit(&reading.pieces, &text, lineage);
        // Two sessions' additions may have one address and still be different nodes.
        let taken = |id: &NodeId| {
            let others = lineage.copies.iter().copied().chain(lineage.current);
            others
                .chain([lineage.base])
                .any(|other| other.part(id).is_some())
        };
        let distinct = &mut |address: &str, fingerprint| {
            let id = allocate(address, fingerprint);
            if taken(&id) {
                NodeId(format!("{id}~{:08x}", fingerprint as u32).into())
            } else {
                id
            }
        };
        Self::label(self.path.clone(), text, reading, ids, distinct)
    }

    /// Reads a merged `text`, whose ids `id_of` knows from where the merge put each piece.
    pub fn spliced(
        &self,
        text: Arc<[u8]>,
        id_of: impl Fn(&Range<usize>, Role) -> Option<NodeId>,
        allocate: Allocate,
    ) -> Version {
        let reading = Reading::of(&self.path, &text, Some([self.earlier(); 2]));
        let ids = reading
            .pieces
            .iter()
            .map(|piece| id_of(&piece.head, piece.shape.role))
            .collect();
        Self::label(self.path.clone(), text, reading, ids, allocate)
    }

    /// A copy whose imports and comments have the ids of their counterparts in `lineage`. Only the
    /// ids of nodes are stored, so versions that were loaded apart agree on no others.
    pub fn aligned(&self, lineage: &Lineage) -> Version {
        let mut ids = inherit(self.pieces(), &self.text, lineage);
        for part in self.parts().filter(|part| part.is_node()) {
            ids[part.index] = Some(part.id().clone());
        }
        Self::label(
            self.path.clone(),
            self.text.clone(),
            self.reading.clone(),
            ids,
            &mut |address, _| address.into(),
        )
    }

    fn earlier(&self) -> Earlier<'_> {
        Earlier {
            text: &self.text,
            reading: &self.reading,
        }
    }

    fn label(
        path: Arc<Path>,
        text: Arc<[u8]>,
        reading: Reading,
        inherited: Vec<Option<NodeId>>,
        allocate: Allocate,
    ) -> Version {
        let pieces = &reading.pieces;
        let mut used: FxHashSet<NodeId> = match inherited.contains(&None) {
            true => inherited.iter().flatten().cloned().collect(),
            false => FxHashSet::default(),
        };
        let addresses = address::addresses(&address_start(&path, &reading), pieces);
        let (mut ids, mut nodes, mut node_places) = (Vec::new(), Vec::new(), Vec::new());
        for ((piece, inherited), address) in pieces.iter().zip(inherited).zip(addresses) {
            let fingerprint = piece.shape.fingerprint;
            let id = inherited.unwrap_or_else(|| {
                let fresh = match &address {
                    Some(address) => allocate(address, fingerprint),
                    None => loose_id(piece, &ids),
                };
                unused(fresh, &mut used)
            });
            node_places.push(address.is_some().then_some(nodes.len()));
            if let Some(address) = address {
                let kind = address::kind(pieces, piece);
                nodes.push(Node {
                    id: id.clone(),
                    address,
                    kind,
                    range: piece.head.clone(),
                    fingerprint,
                });
            }
            ids.push(id);
        }
        Version {
            path,
            text,
            reading,
            ids,
            nodes,
            node_places,
            index: OnceLock::new(),
            by_address: OnceLock::new(),
        }
    }

    pub fn parts(&self) -> impl DoubleEndedIterator<Item = Part<'_>> {
        (0..self.ids.len()).map(|index| Part {
            version: self,
            index,
        })
    }

    pub fn part(&self, id: &NodeId) -> Option<Part<'_>> {
        let index = self
            .index
            .get_or_init(|| self.ids.iter().cloned().zip(0..).collect());
        index.get(id).map(|&index| Part {
            version: self,
            index,
        })
    }

    /// This version's piece with the id of `other`, which most saves leave at the same index.
    pub fn counterpart(&self, other: Part) -> Option<Part<'_>> {
        match self.ids.get(other.index) == Some(other.id()) {
            true => Some(Part {
                version: self,
                index: other.index,
            }),
            false => self.part(other.id()),
        }
    }

    /// The pieces directly inside the container `parent`, or at the top of the file.
    pub fn members(&self, parent: Option<&NodeId>) -> Vec<Part<'_>> {
        let parent = match parent.map(|id| self.part(id)) {
            Some(None) => return Vec::new(),
            found => found.flatten().map(|part| part.index),
        };
        piece::members(self.pieces(), parent)
            .map(|index| Part {
                version: self,
                index,
            })
            .collect()
    }

    /// The file is one node.
    pub fn is_whole(&self) -> bool {
        self.reading.is_whole()
    }

    /// What the file's addresses start with, which names its language.
    pub fn prefix(&self) -> &'static str {
        self.reading.prefix()
    }

    /// The file is Markdown.
    pub fn is_prose(&self) -> bool {
        self.reading
            .language()
            .is_some_and(|language| language.is_prose)
    }

    /// The first line names the columns of the others.
    pub fn has_columns(&self) -> bool {
        matches!(self.reading.method, Method::Plain(dialect) if dialect.has_columns)
    }

    /// The file is cut by indentation and brackets.
    pub fn is_plain(&self) -> bool {
        matches!(self.reading.method, Method::Plain(_))
    }
    /// The outline was carried over a line diff, because the text does not parse.
    pub fn is_carried(&self) -> bool {
        self.reading.carried_from_errors.is_some()
    }

    pub fn is_indented(&self) -> bool {
        self.reading
            .language()
            .is_some_and(|language| language.indented)
    }

    pub fn has_overloads(&self) -> bool {
        self.reading
            .language()
            .is_some_and(|language| language.overloads)
    }

    pub(super) fn has_import_frames(&self) -> bool {
        let rules = self
            .reading
            .language()
            .map_or(&[][..], |language| language.rules);
        rules
            .iter()
            .any(|rule| rule.role == Role::Frame && rule.syntax.starts_with("import"))
    }

    pub(super) fn pieces(&self) -> &[Piece] {
        &self.reading.pieces
    }

    pub(super) fn id_at(&self, index: usize) -> &NodeId {
        &self.ids[index]
    }

    pub(super) fn node_at(&self, index: usize) -> Option<&Node> {
        self.node_places[index].map(|place| &self.nodes[place])
    }

    pub(super) fn describe(&self, shape: &Shape) -> String {
        let file = address_start(&self.path, &self.reading);
        format!("{file}::{} {}", shape.kind, shape.name)
            .trim_end()
            .to_owned()
    }

    pub(super) fn syntax(&self) -> Option<(&'static Language, Tree)> {
        let language = self.reading.language()?;
        let cached = self.reading.tree.lock().clone();
        Some((
            language,
            parse::parse(language, &self.text, cached.map(|tree| (tree, &*self.text)))?,
        ))
    }
}

impl fmt::Debug for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "Version({:?}, {} bytes)",
            self.path,
            self.text.len()
        )
    }
}

fn address_start(path: &Path, reading: &Reading) -> String {
    format!("{}:{}", reading.prefix(), address::path_label(path))
}

/// An id for an import or comment, which no address can equal.
fn loose_id(piece: &Piece, ids: &[NodeId]) -> NodeId {
    let parent = piece.parent.map_or("", |parent| &ids[parent].0);
    let hash =
        xxhash_rust::xxh3::xxh3_64_with_seed(parent.as_bytes(), piece.shape.fingerprint as u64);
    NodeId(format!("~{hash:x}").into())
}

/// `id`, with a suffix if the version has it already.
fn unused(id: NodeId, used: &mut FxHashSet<NodeId>) -> NodeId {
    let mut candidate = id.clone();
    let mut suffix = used.len();
    while !used.insert(candidate.clone()) {
        suffix += 1;
        candidate = NodeId(format!("{id}~{suffix}").into());
    }
    candidate
}
