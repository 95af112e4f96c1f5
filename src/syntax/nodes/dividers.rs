//! Some members decide what the members below them mean, without being containers.

use rustc_hash::FxHashMap;

use super::Version;
use super::piece::{Part, Piece};

/// For each piece, the sibling that starts its part of the file, which may be the piece itself:
/// `---` in YAML, `FROM` in a Dockerfile, or the `[[a]]` that a TOML table `[a.b]` belongs to.
pub fn dividers(pieces: &[Piece], text: &[u8]) -> Vec<Option<usize>> {
    let head = |at: usize| &text[pieces[at].head.clone()];
    let mut last: Option<usize> = None;
    let of_piece = |(at, piece): (usize, &Piece)| {
        piece.parent.is_none().then_some(())?;
        let is_under = |divider: &usize| {
            pieces[*divider].shape.kind == "divider" || is_subtable(head(at), head(*divider))
        };
        let above = last.filter(is_under);
        let starts_one = match piece.shape.kind {
            "table" => head(at).starts_with(b"[[") && above.is_none(),
            kind => kind == "divider",
        };
        if starts_one {
            last = Some(at);
            return last;
        }
        above
    };
    pieces.iter().enumerate().map(of_piece).collect()
}

fn is_subtable(table: &[u8], element: &[u8]) -> bool {
    fn name(header: &[u8]) -> &[u8] {
        let mut parts = header.split(|byte| b"[]".contains(byte));
        parts.find(|part| !part.is_empty()).unwrap_or_default()
    }
    table.starts_with(b"[")
        && (name(table).strip_prefix(name(element))).is_some_and(|rest| rest.starts_with(b"."))
}

/// The dividers of one version, and its labels such as `private:`.
pub struct Dividers<'v> {
    version: &'v Version,
    dividers: Vec<Option<usize>>,
    labels: Vec<Option<usize>>,
}

impl<'v> Dividers<'v> {
    pub fn of(version: &'v Version) -> Self {
        let mut last = FxHashMap::default();
        let label = |(at, piece): (usize, &Piece)| {
            if piece.shape.kind == "label" {
                last.insert(piece.parent, at);
            }
            last.get(&piece.parent).copied()
        };
        Self {
            version,
            dividers: dividers(version.pieces(), version.text()),
            labels: version.pieces().iter().enumerate().map(label).collect(),
        }
    }

    pub fn divider(&self, part: Part) -> Option<Part<'v>> {
        self.part(self.dividers[part.index])
    }

    pub fn label(&self, part: Part) -> Option<Part<'v>> {
        self.part(self.labels[part.index])
    }

    fn part(&self, index: Option<usize>) -> Option<Part<'v>> {
        let version = self.version;
        index.map(|index| Part { version, index })
    }
}
