//! Chooses how a text is cut: by its grammar, as plain text, or not at all.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use tree_sitter::Tree;

use super::language::Language;
use super::piece::{Piece, Shape};
use super::plain::{self, Dialect};
use super::{MAX_PARSED_BYTES, component, languages, outline, parse, patch, project, text};

/// How many units may be appended to a text that is too long to cut afresh.
const MAX_APPENDED_UNITS: usize = 10 * plain::MAX_UNITS;

#[derive(Clone, Copy, Default)]
pub enum Method {
    /// One node, as every later version must be.
    AlwaysWhole,
    /// One node, because this text is binary or in a format that cannot be merged.
    #[default]
    Whole,
    Plain(&'static Dialect),
    Grammar(&'static Language),
}

/// What was made of a text.
#[derive(Default)]
pub struct Reading {
    pub method: Method,
    pub pieces: Vec<Piece>,
    /// The last tree, with any edits since marked in it but not parsed.
    pub tree: Mutex<Option<Tree>>,
    pub errors: usize,
    /// For an outline carried over a line diff, how many errors the last parsed outline had.
    pub carried_from_errors: Option<usize>,
}

impl Clone for Reading {
    fn clone(&self) -> Self {
        Self {
            pieces: self.pieces.clone(),
            tree: Mutex::new(self.tree.lock().clone()),
            ..*self
        }
    }
}

/// An earlier text of the file.
#[derive(Clone, Copy)]
pub struct Earlier<'a> {
    pub text: &'a [u8],
    pub reading: &'a Reading,
}

impl Reading {
    /// `past` is the text whose tree is nearest to `text`, and the one it was written from.
    pub fn of(path: &Path, text: &[u8], past: Option<[Earlier; 2]>) -> Self {
        if past.is_some_and(|[near, _]| matches!(near.reading.method, Method::AlwaysWhole)) {
            return Self::whole(text, Method::AlwaysWhole);
        }
        let parsed =
            languages::detect(path, text).and_then(|language| Self::parsed(language, text, past));
        parsed.unwrap_or_else(|| match plain::dialect(path) {
            Some(dialect) => Self::plain(dialect, text, past),
            None => Self::whole(text, Method::Whole),
        })
    }

    pub fn whole(text: &[u8], method: Method) -> Self {
        let shape = Shape {
            declared: true,
            ..Shape::opaque("file", String::new(), text)
        };
        let whole =
            (!text.is_empty()).then(|| Piece::leaf(Arc::new(shape), None, 0..text.len(), text));
        Self {
            method,
            pieces: whole.into_iter().collect(),
            ..Self::default()
        }
    }

    pub fn language(&self) -> Option<&'static Language> {
        match self.method {
            Method::Grammar(language) => Some(language),
            _ => None,
        }
    }

    /// Whether the same text would be read this way after any other.
    pub fn is_clean_parse(&self) -> bool {
        self.language().is_some() && self.errors == 0 && self.carried_from_errors.is_none()
    }

    pub fn is_whole(&self) -> bool {
        matches!(self.method, Method::Whole | Method::AlwaysWhole)
            || matches!(&self.pieces[..], [only] if only.shape.kind == "file")
    }

    /// What the file's addresses start with.
    pub fn prefix(&self) -> &'static str {
        match self.method {
            Method::Grammar(language) => language.prefix,
            Method::Plain(dialect) if !self.is_whole() => dialect.prefix,
            _ => "file",
        }
    }

    fn plain(dialect: &'static Dialect, text: &[u8], past: Option<[Earlier; 2]>) -> Self {
        let method = Method::Plain(dialect);
        let is_short = text.len() <= MAX_PARSED_BYTES;
        if text::is_binary(text) || (is_short && plain::looks_binary(text)) {
            return Self::whole(text, Method::Whole);
        }
        let afresh = || plain::cut(dialect, text, text::start(text)..text.len());
        let appended = || {
            let is_plain = |it: &Earlier| matches!(it.reading.method, Method::Plain(_));
            let past = past?.into_iter().filter(is_plain);
            let ways = [
                Earlier::extended,
                Earlier::with_new_end,
                Earlier::with_new_start,
            ];
            (ways.iter()).find_map(|way| past.clone().find_map(|it| way(&it, dialect, text)))
        };
        match is_short.then(afresh).flatten().or_else(appended) {
            Some(pieces) => Self {
                method,
                pieces,
                ..Self::default()
            },
            None => Self::whole(text, method),
        }
    }

    fn parsed(
        language: &'static Language,
        text: &[u8],
        past: Option<[Earlier; 2]>,
    ) -> Option<Self> {
        let speaks = |earlier: &Earlier| {
            earlier
                .reading
                .language()
                .is_some_and(|its| its.prefix == language.prefix)
        };
        let near = past.map(|[near, _]| near).filter(speaks);
        let base = past
            .map(|[_, base]| base)
            .filter(speaks)
            .filter(|base| !text::is_blank(base.text));
        let read = |pieces, tree| Self {
            method: Method::Grammar(language),
            pieces,
            tree: Mutex::new(tree),
            ..Self::default()
        };
        let patched = |old: Earlier| {
            (old.reading.errors == 0)
                .then(|| patch::patch(language, &old.reading.pieces, old.text, text))?
        };
        // A stale draft differs from its base by the saver's edits alone. It will be merged, so
        // nothing would use its tree.
        let is_stale =
            |base: &Earlier| near.is_none_or(|near| !std::ptr::eq(near.reading, base.reading));
        if let Some(pieces) = base.filter(is_stale).and_then(patched) {
            return Some(read(pieces, None));
        }
        // Marking all of a tree as deleted would copy all of it.
        let reusable = near.filter(|_| !text.is_empty());
        let earlier =
            reusable.and_then(|near| Some((near.reading.tree.lock().clone()?, near.text)));
        if let Some(pieces) = near.and_then(patched) {
            let tree = earlier.map(|(tree, old)| parse::edit(language, tree, old, text));
            return Some(read(pieces, tree));
        }
        let tree = parse::parse(language, text, earlier)?;
        let errors = parse::count_errors(&tree);
        let mut pieces = cut(
            language,
            text,
            &tree,
            near.map_or(&[], |near| &near.reading.pieces),
        )?;
        let mut carried_from_errors = None;
        if let Some(Earlier {
            text: old,
            reading: base,
        }) = base.filter(|base| base.reading.distrusts(errors))
        {
            let carried = project::project(&base.pieces, old, text);
            if !project::agrees(&pieces, &carried, &base.pieces) {
                pieces = carried;
                carried_from_errors = base.carried_from_errors.or(Some(base.errors));
            }
        }
        Some(Self {
            errors,
            carried_from_errors,
            ..read(pieces, Some(tree))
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

impl Earlier<'_> {
    /// The pieces of `text`, if it only adds lines to the end of this plain one. A journal can thus
    /// be appended to however long it is.
    fn extended(&self, dialect: &Dialect, text: &[u8]) -> Option<Vec<Piece>> {
        let appended = text.strip_prefix(self.text)?;
        let is_bounded =
            appended.len() <= MAX_PARSED_BYTES && self.reading.pieces.len() < MAX_APPENDED_UNITS;
        if !(self.text.ends_with(b"\n") && is_bounded) {
            return None;
        }
        let more = plain::cut(dialect, text, self.text.len()..text.len())?;
        let mut pieces = self.reading.pieces.clone();
        component::append(&mut pieces, more, None);
        Some(pieces)
    }

    /// The pieces of `text`, if it changes only the lines that were appended to this one's long start.
    fn with_new_end(&self, dialect: &Dialect, text: &[u8]) -> Option<Vec<Piece>> {
        let start = (self.reading.pieces.first()).filter(|it| it.shape.kind == "file")?;
        let start = &self.text[start.head.clone()];
        (start.ends_with(b"\n") && text.starts_with(start))
            .then(|| whole_then_units(dialect, text, start.len()))?
    }

    /// The pieces of `text`, if it ends with units of this one, which then stay their writers'.
    fn with_new_start(&self, dialect: &Dialect, text: &[u8]) -> Option<Vec<Piece>> {
        let pairs = self.text.iter().rev().zip(text.iter().rev());
        let shared = pairs.take_while(|(old, new)| old == new).count();
        let units = (self.reading.pieces.iter()).filter(|it| it.parent.is_none());
        let mut lengths =
            units.map(|it| self.text.len() - text::line_start(self.text, it.head.start));
        // The line end before the unit must be shared too.
        let length = lengths.find(|length| *length < shared)?;
        whole_then_units(dialect, text, text.len() - length)
    }
}

/// One node up to `at`, which starts a line, and units from there on.
fn whole_then_units(dialect: &Dialect, text: &[u8], at: usize) -> Option<Vec<Piece>> {
    let is_bounded = text.len() - at <= MAX_PARSED_BYTES;
    let units = is_bounded.then(|| plain::cut(dialect, text, at..text.len()))??;
    let mut pieces = Reading::whole(&text[..at], Method::Whole).pieces;
    component::append(&mut pieces, units, None);
    Some(pieces)
}

/// The pieces of a parsed text, which leave out none of it.
fn cut(language: &Language, text: &[u8], tree: &Tree, earlier: &[Piece]) -> Option<Vec<Piece>> {
    let nodes = parse::top_level(tree);
    let root = tree.root_node();
    let gave_up =
        root.is_error() || !text::is_blank(text.get(root.end_byte()..).unwrap_or_default());
    let ended = &*parse::ended(text);
    let pieces = if language.is_component {
        component::outline(language, ended, &nodes)?
    } else if gave_up && language.prefix == "yaml" {
        let mut pieces = plain::cut(&plain::YAML, text, text::start(text)..text.len())?;
        for piece in &mut pieces {
            Arc::make_mut(&mut piece.shape).broken = true;
        }
        pieces
    } else {
        outline::outline(language, ended, &nodes, earlier).ok()?
    };
    Some(project::covering(pieces, text))
}
