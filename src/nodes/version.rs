//! One text of one file, with its outline and ids.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use tree_sitter::Tree;

use super::identity::{Lineage, inherit};
use super::language::Language;
use super::piece::{self, Part, Piece, Role, Shape};
use super::{Allocate, Node, NodeId, address, languages, outline, parse, patch, project, text};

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
}

/// What parsing made of a text.
#[derive(Default)]
struct Reading {
    /// `None` for a file that is one node.
    language: Option<&'static Language>,
    pieces: Vec<Piece>,
    /// The last tree, with any edits since marked in it but not parsed.
    tree: Mutex<Option<Tree>>,
    errors: usize,
    /// For an outline carried over a line diff, how many errors the last parsed outline had.
    carried_from_errors: Option<usize>,
}

impl Version {
    /// A file with no past. An absent file is an empty one, and has no nodes.
    pub fn first(path: &Path, text: Arc<[u8]>, allocate: Allocate) -> Version {
        let reading = Reading::of(path, &text, None);
        let ids = vec![None; reading.pieces.len()];
        Self::label(path.into(), text, reading, ids, allocate)
    }

    /// The version that follows this one.
    pub fn next(&self, text: Arc<[u8]>, allocate: Allocate) -> Version {
        self.derive(text, &Lineage::of(self), allocate)
    }

    /// The same text at another path.
    pub fn moved(&self, to: &Path, allocate: Allocate) -> Version {
        let reading = Reading::of(to, &self.text, Some((self, self)));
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
    pub(crate) fn derive(&self, text: Arc<[u8]>, lineage: &Lineage, allocate: Allocate) -> Version {
        let reading = Reading::of(&self.path, &text, Some((self, lineage.base)));
        let ids = inherit(&reading.pieces, &text, lineage);
        // Two sessions' additions may have one address and still be different nodes.
        let taken = |id: &NodeId| {
            lineage
                .others
                .iter()
                .chain([&lineage.base])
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
    pub(crate) fn spliced(
        &self,
        text: Arc<[u8]>,
        id_of: impl Fn(&Range<usize>, Role) -> Option<NodeId>,
        allocate: Allocate,
    ) -> Version {
        let reading = Reading::of(&self.path, &text, Some((self, self)));
        let ids = reading
            .pieces
            .iter()
            .map(|piece| id_of(&piece.head, piece.shape.role))
            .collect();
        Self::label(self.path.clone(), text, reading, ids, allocate)
    }

    /// A copy whose imports and comments have the ids of their counterparts in `lineage`. Only the
    /// ids of nodes are stored, so versions that were loaded apart agree on no others.
    pub(crate) fn aligned(&self, lineage: &Lineage) -> Version {
        let mut ids = inherit(self.pieces(), &self.text, lineage);
        for part in self.parts().filter(|part| part.is_node()) {
            ids[part.index] = Some(part.id().clone());
        }
        let reading = Reading {
            pieces: self.pieces().to_vec(),
            tree: Mutex::new(self.reading.tree.lock().clone()),
            ..self.reading
        };
        Self::label(
            self.path.clone(),
            self.text.clone(),
            reading,
            ids,
            &mut |address, _| address.into(),
        )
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
        let addresses = address::addresses(&file_address(&path, reading.language), pieces);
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
        }
    }

    pub(crate) fn parts(&self) -> impl DoubleEndedIterator<Item = Part<'_>> {
        (0..self.ids.len()).map(|index| Part {
            version: self,
            index,
        })
    }

    pub(crate) fn part(&self, id: &NodeId) -> Option<Part<'_>> {
        let index = self
            .index
            .get_or_init(|| self.ids.iter().cloned().zip(0..).collect());
        index.get(id).map(|&index| Part {
            version: self,
            index,
        })
    }

    /// This version's piece with the id of `other`, which most saves leave at the same index.
    pub(crate) fn counterpart(&self, other: Part) -> Option<Part<'_>> {
        match self.ids.get(other.index) == Some(other.id()) {
            true => Some(Part {
                version: self,
                index: other.index,
            }),
            false => self.part(other.id()),
        }
    }

    /// The pieces directly inside the container `parent`, or at the top of the file.
    pub(crate) fn members(&self, parent: Option<&NodeId>) -> Vec<Part<'_>> {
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

    /// The file is one node, or empty and without a grammar.
    pub(crate) fn is_whole(&self) -> bool {
        self.reading.language.is_none()
    }

    /// The outline was carried over a line diff, because the text does not parse.
    pub(crate) fn is_carried(&self) -> bool {
        self.reading.carried_from_errors.is_some()
    }

    pub(crate) fn is_indented(&self) -> bool {
        self.reading
            .language
            .is_some_and(|language| language.indented)
    }

    pub(crate) fn has_overloads(&self) -> bool {
        self.reading
            .language
            .is_some_and(|language| language.overloads)
    }

    pub(super) fn has_import_frames(&self) -> bool {
        let rules = self
            .reading
            .language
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
        let file = file_address(&self.path, self.reading.language);
        format!("{file}::{} {}", shape.kind, shape.name)
            .trim_end()
            .to_owned()
    }

    pub(super) fn syntax(&self) -> Option<(&'static Language, Tree)> {
        let language = self.reading.language?;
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

impl Reading {
    /// `past` is the version whose tree is nearest to `text`, and the one it was written from.
    fn of(path: &Path, text: &[u8], past: Option<(&Version, &Version)>) -> Self {
        let parsed =
            languages::detect(path, text).and_then(|language| Self::parsed(language, text, past));
        parsed.unwrap_or_else(|| {
            let shape = Shape {
                declared: true,
                ..Shape::opaque("file", String::new(), text)
            };
            let whole =
                (!text.is_empty()).then(|| Piece::leaf(Arc::new(shape), None, 0..text.len(), text));
            Self {
                pieces: whole.into_iter().collect(),
                ..Self::default()
            }
        })
    }

    fn parsed(
        language: &'static Language,
        text: &[u8],
        past: Option<(&Version, &Version)>,
    ) -> Option<Self> {
        let speaks = |version: &&Version| {
            version
                .reading
                .language
                .is_some_and(|its| its.prefix == language.prefix)
        };
        let near = past.map(|(near, _)| near).filter(speaks);
        let base = past
            .map(|(_, base)| base)
            .filter(speaks)
            .filter(|base| !text::is_blank(&base.text));
        let patched = |old: &Version| {
            (old.reading.errors == 0)
                .then(|| patch::patch(language, old.pieces(), &old.text, text))?
        };
        // A stale draft differs from its base by the saver's edits alone. It will be merged, so
        // nothing would use its tree.
        let is_stale = |base: &&Version| near.is_none_or(|near| !std::ptr::eq(near, *base));
        if let Some(pieces) = base.filter(is_stale).and_then(patched) {
            return Some(Self {
                language: Some(language),
                pieces,
                ..Self::default()
            });
        }
        let earlier = near.and_then(|near| Some((near.reading.tree.lock().clone()?, &*near.text)));
        if let Some(pieces) = near.and_then(patched) {
            let tree = earlier.map(|(tree, old)| parse::edit(language, tree, old, text));
            return Some(Self {
                language: Some(language),
                pieces,
                tree: Mutex::new(tree),
                ..Self::default()
            });
        }
        let tree = parse::parse(language, text, earlier)?;
        let errors = parse::count_errors(&tree);
        let outline = outline::outline(language, text, &tree, near.map_or(&[], Version::pieces));
        let mut pieces = project::covering(outline.ok()?, text);
        let mut carried_from_errors = None;
        if let Some(base) = base.filter(|base| base.reading.distrusts(errors)) {
            let carried = project::project(base.pieces(), &base.text, text);
            if !project::agrees(&pieces, &carried, base.pieces()) {
                pieces = carried;
                carried_from_errors = base
                    .reading
                    .carried_from_errors
                    .or(Some(base.reading.errors));
            }
        }
        Some(Self {
            language: Some(language),
            pieces,
            tree: Mutex::new(Some(tree)),
            errors,
            carried_from_errors,
        })
    }

    /// Whether the tree of a later text with so many errors must be checked against this outline.
    /// Some valid files never parse cleanly, so a repair is a return to the usual count, not to zero.
    fn distrusts(&self, errors: usize) -> bool {
        match self.carried_from_errors {
            Some(usual) => errors > usual,
            None => errors >= self.errors.max(1),
        }
    }
}

fn file_address(path: &Path, language: Option<&Language>) -> String {
    let prefix = language.map_or("file", |language| language.prefix);
    format!("{prefix}:{}", address::path_label(path))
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
