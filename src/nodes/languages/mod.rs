//! The languages, as data. `docs/languages.md` says in words what these tables say.

mod go;
mod javascript;
mod python;
mod rust;

use std::path::Path;

use super::language::Language;
use super::select::is_one_of;
use super::text;

static ALL: &[&Language] = &[
    &python::PYTHON,
    &rust::RUST,
    &javascript::JAVASCRIPT,
    &javascript::TYPESCRIPT,
    &javascript::TSX,
    &go::GO,
];

pub fn by_name(path: &Path) -> Option<&'static Language> {
    let key = path
        .extension()
        .or(path.file_name())?
        .to_str()
        .filter(|key| !key.is_empty())?;
    // Otherwise a program called `go` would pass for Go source.
    let key = if path.extension().is_some() {
        format!(".{key}")
    } else {
        key.to_owned()
    };
    ALL.iter()
        .copied()
        .find(|language| is_one_of(language.files, &key))
}

pub fn detect(path: &Path, source: &[u8]) -> Option<&'static Language> {
    by_name(path).or_else(|| by_interpreter(source))
}

/// Every kind that a node can have, sorted.
pub fn kinds() -> std::collections::BTreeSet<&'static str> {
    let rules = ALL.iter().flat_map(|language| language.rules);
    let named = rules
        .filter(|rule| rule.role == super::Role::Node)
        .map(|rule| rule.kind);
    named
        .chain(["field", "file", "method", "statement"])
        .collect()
}

fn by_interpreter(source: &[u8]) -> Option<&'static Language> {
    let command = text::lines(source.strip_prefix(b"#!")?).next()?;
    let words = std::str::from_utf8(command).ok()?.split_whitespace();
    let mut programs = words.filter_map(|word| word.rsplit('/').next());
    let program =
        programs.find(|word| *word != "env" && !word.starts_with('-') && !word.contains('='))?;
    let program = program.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    ALL.iter()
        .copied()
        .find(|language| !program.is_empty() && is_one_of(language.interpreters, program))
}
