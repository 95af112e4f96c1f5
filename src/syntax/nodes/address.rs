//! Spells out where a node is.

use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::piece::{Piece, Role};

/// The path as it stands in addresses. Backslashes, control characters and bytes that are not
/// UTF-8 are escaped, so that two paths never share a label.
pub fn path_label(path: &Path) -> String {
    let mut label = String::new();
    let escape = |label: &mut String, bytes: &[u8]| {
        for byte in bytes {
            let _ = write!(label, "\\x{byte:02x}");
        }
    };
    for chunk in path.as_os_str().as_bytes().utf8_chunks() {
        for letter in chunk.valid().chars() {
            match letter {
                '\\' => label.push_str("\\\\"),
                _ if letter.is_control() => {
                    escape(&mut label, letter.encode_utf8(&mut [0; 4]).as_bytes())
                }
                _ => label.push(letter),
            }
        }
        escape(&mut label, chunk.invalid());
    }
    label
}

/// The address of all of a file, however it is cut.
pub fn file_address(path: &Path) -> String {
    format!("file:{}", path_label(path))
}

/// The address of each piece that is a node. `file` is the part before `::`.
pub fn addresses(file: &str, pieces: &[Piece]) -> Vec<Option<Arc<str>>> {
    let mut uses: FxHashMap<Arc<str>, usize> = FxHashMap::default();
    uses.reserve(pieces.len());
    let mut address = format!("{file}::");
    let top = address.len();
    // For each piece, how much of `address` its members share.
    let mut scope_ends: Vec<usize> = Vec::with_capacity(pieces.len());
    let mut next = |piece: &Piece| {
        let shape = &piece.shape;
        let scope_end = piece.parent.map_or(top, |parent| scope_ends[parent]);
        address.truncate(scope_end);
        address.push_str(&shape.name);
        let unique = (shape.role == Role::Node).then(|| match shape.kind {
            "file" => file.into(),
            _ => number(&address, &mut uses),
        });
        address.truncate(scope_end);
        if shape.container && !shape.scope.is_empty() {
            address.push_str(&shape.scope);
            address.push('.');
        }
        scope_ends.push(address.len());
        unique
    };
    pieces.iter().map(&mut next).collect()
}

/// `address`, or from its second use on `address#2` and so forth.
fn number(address: &str, uses: &mut FxHashMap<Arc<str>, usize>) -> Arc<str> {
    let mut unique: Arc<str> = address.into();
    while let Some(count) = uses.get_mut(&unique) {
        *count += 1;
        unique = format!("{unique}#{count}").into();
    }
    uses.insert(unique.clone(), 1);
    unique
}

/// A piece's kind, which for functions and variables depends on what holds them.
pub fn kind(pieces: &[Piece], piece: &Piece) -> &'static str {
    let in_class = piece
        .parent
        .is_some_and(|parent| matches!(pieces[parent].shape.kind, "class" | "impl"));
    match piece.shape.kind {
        "function" if in_class => "method",
        "variable" if in_class => "field",
        kind => kind,
    }
}
