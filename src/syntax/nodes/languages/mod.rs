//! The languages, as data. `docs/languages.md` says in words what these tables say.

mod c;
mod dart;
mod data;
mod elixir;
mod go;
mod javascript;
mod jvm;
mod lua;
mod python;
mod rust;
mod scripting;
mod styles;
mod swift;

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
    &javascript::VUE,
    &javascript::SVELTE,
    &styles::CSS,
    &go::GO,
    &jvm::JAVA,
    &jvm::KOTLIN,
    &jvm::SCALA,
    &dart::DART,
    &elixir::ELIXIR,
    &lua::LUA,
    &c::C,
    &c::CPP,
    &c::C_SHARP,
    &swift::SWIFT,
    &scripting::RUBY,
    &scripting::PHP,
    &scripting::BASH,
    &data::MARKDOWN,
    &data::JSON,
    &data::TOML,
    &data::YAML,
    &data::HCL,
    &data::NOTEBOOK,
];

pub fn by_name(path: &Path) -> Option<&'static Language> {
    ALL.iter()
        .copied()
        .find(|language| is_named(path, language.files))
}

/// Whether `path` ends in one of the extensions, or is one of the whole names, in any letter case.
pub fn is_named(path: &Path, files: &str) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    files
        .split('|')
        .filter(|file| !file.is_empty())
        .any(|file| {
            let start = if file.starts_with('.') {
                name.len().saturating_sub(file.len())
            } else {
                0
            };
            name[start..].eq_ignore_ascii_case(file.as_bytes())
        })
}

pub fn detect(path: &Path, source: &[u8]) -> Option<&'static Language> {
    by_name(path).or_else(|| by_interpreter(source))
}

/// Every kind that a node can have, sorted.
pub fn kinds() -> std::collections::BTreeSet<&'static str> {
    let rules = ALL
        .iter()
        .flat_map(|language| language.rules.iter().chain(language.lists.rules));
    let named = rules
        .filter(|rule| rule.role == super::Role::Node)
        .map(|rule| rule.kind);
    named
        .chain([
            "annotation",
            "entry",
            "field",
            "file",
            "method",
            "record",
            "statement",
            "template",
            "text",
        ])
        .collect()
}

/// Whether naming the kind `whole` names `part` too, since the one is cut into the other.
pub fn kind_includes(whole: &str, part: &str) -> bool {
    let parts = match whole {
        "file" => "text|record|entry|bullet|table|divider",
        "section" => "paragraph|bullet|table|row|code|link",
        "class" => "annotation",
        "variable" | "field" | "key" | "statement" => "entry|key",
        _ => "",
    };
    whole == part || is_one_of(parts, part)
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

#[cfg(test)]
mod tests {
    use super::*;

    /// Every kind and field that `path` names, as a name and whether it is a field.
    fn named_in(path: &str) -> Vec<(&str, bool)> {
        let mut names = Vec::new();
        for step in path.split(" or ").flat_map(|path| path.split('/')) {
            let step = step.split_once(" says ").map_or(step, |(step, _)| step);
            let (step, demanded) = step.split_once(" is ").unwrap_or((step, ""));
            names.extend(demanded.split('|').map(|kind| (kind, false)));
            match step.strip_prefix('.') {
                Some(field) => names.push((field, true)),
                None => names.extend(
                    step.trim_start_matches(['<', '!', '~', '*', '$', '^', '@', '-'])
                        .split('|')
                        .map(|kind| (kind, false)),
                ),
            }
        }
        names
    }

    #[test]
    fn every_kind_and_field_in_a_table_exists_in_a_grammar_that_uses_it() {
        let mut unknown = Vec::new();
        for language in ALL {
            let layout = &language.layout;
            let mut paths = vec![language.transparent, language.leading, language.trailing];
            let lists = &language.lists;
            paths.extend([
                lists.literals,
                lists.spaced,
                lists.arguments,
                lists.objects,
                lists.holders,
            ]);
            paths.extend([language.annotations, language.leading_when]);
            paths.extend(language.trailing_when);
            paths.extend(
                language
                    .ranks
                    .iter()
                    .flat_map(|&(_, kinds, when)| [kinds, when]),
            );
            paths.extend([
                layout.verbatim,
                layout.quoted,
                layout.caseless,
                layout.optional,
                layout.prose,
            ]);
            let tables = [
                language.wrappers,
                language.calls,
                layout.docstrings,
                layout.lone_comma,
                layout.significant,
                layout.redundant,
                layout.synonyms,
            ];
            paths.extend(tables.into_iter().flatten().flat_map(|&(a, b)| [a, b]));
            for rule in language.rules.iter().chain(lists.rules) {
                paths.extend([
                    rule.syntax,
                    rule.when,
                    rule.name,
                    rule.owner,
                    rule.suffix,
                    rule.opener,
                    rule.scope,
                ]);
            }
            let dialects = ALL
                .iter()
                .filter(|other| other.rules[0].syntax == language.rules[0].syntax);
            let grammars: Vec<_> = dialects.map(|dialect| (dialect.grammar)()).collect();
            for (name, is_field) in paths
                .into_iter()
                .flat_map(named_in)
                .filter(|(name, _)| !name.is_empty())
            {
                let exists = |grammar: &tree_sitter::Language| match is_field {
                    true => grammar.field_id_for_name(name).is_some(),
                    false => [true, false]
                        .iter()
                        .any(|&named| grammar.id_for_node_kind(name, named) != 0),
                };
                if !grammars.iter().any(exists) {
                    unknown.push(format!("{}: {name}", language.prefix));
                }
            }
        }
        assert_eq!(unknown, [""; 0]);
    }
}
