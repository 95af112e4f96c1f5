//! Whether a name in one file means a definition in another. There is no type checker here, so this
//! goes by imports, by the word before the dot, and by which types a file mentions.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use leasefs_syntax::nodes::{Node, Reference, Role, Version, family, text};

const IMPORT_WORDS: [&str; 7] = [
    "import",
    "require",
    "require_relative",
    "use",
    "using",
    "include",
    "alias",
];
/// Files that go by their folder's name.
const INDEX_FILES: [&str; 5] = ["__init__", "index", "init", "lib", "mod"];
/// Words that come before a module's name without naming its folder.
const NO_FOLDER: [&str; 5] = ["crate", "from", "self", "src", "super"];

/// Whether a file has to import another's function to call it.
pub fn needs_imports(family: &str) -> bool {
    matches!(family, "py" | "js" | "rs" | "lua")
}

/// What an import calls the file.
pub fn module_name(path: &Path) -> String {
    module_path(path).pop().unwrap_or_default()
}

/// Each part as its last word, since `date-utils` is two words of an import.
fn module_path(path: &Path) -> Vec<String> {
    let last_word = |part| words(part).pop();
    let path = path.with_extension("");
    let mut parts: Vec<String> = path
        .iter()
        .filter_map(|it| last_word(it.as_encoded_bytes()))
        .collect();
    parts.pop_if(|last| INDEX_FILES.contains(&last.as_str()));
    parts
}

fn words(source: &[u8]) -> Vec<String> {
    let words = text::words(source);
    words
        .map(|it| String::from_utf8_lossy(it).into_owned())
        .collect()
}

fn is_type(word: &str) -> bool {
    word.starts_with(char::is_uppercase)
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Definition {
    pub name: String,
    /// The class, type or module that it is a member of.
    pub owner: Option<String>,
    /// It is called by its class's name.
    pub is_constructor: bool,
}

impl Definition {
    pub fn of(version: &Version, node: &Node) -> Option<Self> {
        let shape = version.part(&node.id)?.shape();
        let is_named = shape.declared && matches!(node.kind, "class" | "type" | "variable");
        let name = shape
            .callable
            .clone()
            .or_else(|| is_named.then(|| shape.name.clone()))?;
        let (_, qualified) = node.address.split_once("::")?;
        let qualified = qualified.split(['(', '#']).next()?;
        let parts: Vec<&str> = qualified
            .split(['.', ':'])
            .filter(|it| *it != "self")
            .collect();
        let place = parts.iter().rposition(|it| *it == name);
        let owner = place.and_then(|at| parts.get(at.checked_sub(1)?));
        // A Rust function in a `mod` is imported like any other.
        let owner = owner.filter(|_| node.kind == "method" || version.prefix() != "rs");
        let constructs = |owner: &&&str| {
            matches!(&*name, "__init__" | "constructor")
                || (**owner == name && node.kind != "class")
        };
        Some(match owner.filter(constructs) {
            Some(class) => Self {
                name: (*class).to_owned(),
                owner: None,
                is_constructor: true,
            },
            None => Self {
                owner: owner.map(|it| (*it).to_owned()),
                name,
                is_constructor: false,
            },
        })
    }
}

/// What stands before a name.
#[derive(PartialEq, Eq)]
enum Receiver {
    None,
    /// `self` or `this`.
    Own,
    Name(String),
    /// Any other expression.
    Unknown,
}

/// One version of a file, as far as it says what its names mean.
#[derive(Clone, Debug)]
pub struct Scope {
    pub path: PathBuf,
    pub text: Arc<[u8]>,
    pub family: &'static str,
    /// Each with the place where it starts.
    definitions: Vec<(usize, Definition)>,
    /// The words of each import.
    imports: Vec<Vec<String>>,
}

impl Scope {
    pub fn new(path: &Path, version: &Version) -> Self {
        let definition = |node: &Node| Some((node.range.start, Definition::of(version, node)?));
        let parts = version.parts().filter(|it| it.shape().role == Role::Import);
        let mut imports: Vec<_> = parts.map(|it| import_words(it.head())).collect();
        // Imports inside a function are no parts of their own.
        let is_import = |line: &&[u8]| {
            let first = text::tokens(line).next().unwrap_or_default();
            first == b"from"
                || text::contains(line, "require")
                || IMPORT_WORDS.iter().any(|it| it.as_bytes() == first)
        };
        if !version.is_plain() && !version.is_whole() {
            imports.extend(
                text::lines(version.text())
                    .filter(is_import)
                    .map(import_words),
            );
        }
        Self {
            path: path.to_owned(),
            text: version.text().clone(),
            family: family(version.prefix()),
            definitions: version.nodes().iter().filter_map(definition).collect(),
            imports,
        }
    }

    pub fn definitions(&self) -> impl Iterator<Item = &Definition> {
        self.definitions.iter().map(|(_, definition)| definition)
    }

    pub fn has(&self, definition: &Definition) -> bool {
        self.definitions().any(|it| it == definition)
    }

    pub fn defines(&self, name: &str) -> bool {
        self.definitions().any(|it| it.name == name)
    }

    pub fn import_words(&self) -> impl Iterator<Item = &str> {
        self.imports.iter().flatten().map(String::as_str)
    }

    /// Whether the name is still to be had here, by an import, an alias or another class.
    pub fn provides(&self, Definition { name, owner, .. }: &Definition) -> bool {
        let is_alias = |line: &[u8]| {
            let tokens: Vec<&[u8]> = text::tokens(line).collect();
            let name = name.as_bytes();
            matches!(tokens[..], [it, b"=", ..] if it == name)
                || tokens.windows(2).any(|it| it == [b"as", name])
                || tokens.first().is_some_and(|it| it.starts_with(b"alias"))
                    && tokens.contains(&name)
        };
        (self.definitions()).any(|it| it.name == *name && it.owner.is_some() == owner.is_some())
            || (owner.is_none() && self.import_words().any(|it| it == name))
            || text::lines(&self.text).any(is_alias)
    }

    /// Whether an import here leads to the file at `path`, or to a package around it, and has `word`.
    fn imports_from(&self, path: &Path, word: &str) -> bool {
        let module = module_path(path);
        let leads_there = |import: &[String]| {
            (0..module.len()).any(|depth| {
                let mut places = (0..import.len()).filter(|&at| import[at] == module[depth]);
                places.any(|at| {
                    let (before, after) =
                        (at.checked_sub(1).map(|it| &*import[it]), import.get(at + 1));
                    // `other.shop` is another module than `store.shop`, and so is `store.other`.
                    let is_elsewhere = before == Some(".") && at >= 2 && {
                        let folder = &import[at - 2];
                        folder != "." && !NO_FOLDER.contains(&&**folder) && !module.contains(folder)
                    };
                    let goes_on = after.is_some_and(|it| it == ".")
                        && import.get(at + 2).is_some_and(|it| it != word && it != "*");
                    !is_elsewhere && (depth + 1 == module.len() || !goes_on)
                })
            })
        };
        let mut imports = self.imports.iter();
        imports.any(|import| import.iter().any(|it| it == word) && leads_there(import))
    }

    pub fn imports_file(&self, path: &Path) -> bool {
        self.imports_from(path, &module_name(path))
    }

    fn mentions(&self, word: &str) -> bool {
        text::words(&self.text).any(|it| it == word.as_bytes())
    }

    fn receiver(&self, at: usize) -> Receiver {
        let before = self.text[..at.min(self.text.len())].trim_ascii_end();
        let is_tight = before.len() == at;
        let marks: [&[u8]; 6] = [b"?.", b"&.", b".", b"::", b"->", b":"];
        let is_mark = |mark: &&[u8]| match *mark {
            b":" => self.family == "lua",
            b"->" => is_tight,
            _ => !before.ends_with(b".."),
        };
        let mut marks = marks.into_iter().filter(is_mark);
        let Some(rest) = marks.find_map(|mark| before.strip_suffix(mark)) else {
            return Receiver::None;
        };
        let rest = rest.trim_ascii_end();
        let start = rest.iter().rposition(|it| !text::is_word_byte(*it));
        match &*String::from_utf8_lossy(&rest[start.map_or(0, |it| it + 1)..]) {
            "" => Receiver::Unknown,
            "self" | "Self" | "this" | "cls" => Receiver::Own,
            name => Receiver::Name(name.to_owned()),
        }
    }

    /// Whether some line ties the variable to the type, and where none ties it to any, `otherwise`.
    fn is_of_type(&self, variable: &str, owner: &str, otherwise: bool) -> bool {
        let mut has_other_type = false;
        for line in text::lines(&self.text).filter(|it| text::contains(it, variable)) {
            let tokens: Vec<_> = text::tokens(line).map(String::from_utf8_lossy).collect();
            for at in (0..tokens.len()).filter(|&at| tokens[at] == variable) {
                let is_bound = tokens.get(at + 1).is_some_and(|it| it == "=" || it == ":");
                let after = tokens[at + 1..].iter().take(if is_bound { 6 } else { 2 });
                let after = after.take_while(|it| is_bound || *it == "*" || is_type(it));
                let before = tokens[..at]
                    .iter()
                    .rev()
                    .find(|it| !matches!(&***it, "*" | "&" | "$"));
                let mut types = after.chain(before).filter(|it| is_type(it)).peekable();
                has_other_type |= types.peek().is_some();
                if types.any(|it| it == owner) {
                    return true;
                }
            }
        }
        otherwise && !has_other_type
    }

    /// Whether `reference`, in this file, means `definition` in the file at `path`.
    pub fn means(&self, reference: &Reference, definition: &Definition, path: &Path) -> bool {
        let (name, receiver) = (&*definition.name, self.receiver(reference.at));
        let is_here = self.path == path;
        let is_beside = self.path.parent() == path.parent();
        let Some(owner) = definition.owner.as_deref() else {
            let is_shadowed = !is_here
                && self.definitions().any(|it| {
                    it.name == name && (it.owner.is_none() || !needs_imports(self.family))
                });
            return match receiver {
                Receiver::None if is_here => true,
                Receiver::None if is_shadowed => false,
                Receiver::None if self.import_words().any(|it| it == name) => {
                    self.imports_from(path, name)
                }
                Receiver::None if needs_imports(self.family) => self.imports_from(path, "*"),
                Receiver::None if self.family == "dart" => self.imports_file(path),
                Receiver::None if matches!(self.family, "go" | "java") => {
                    is_beside || self.imports_from(path, "*")
                }
                Receiver::None => true,
                Receiver::Name(module) if self.family == "go" => {
                    path.parent().is_some_and(|it| it.ends_with(&module))
                        && self.imports_from(path, &module)
                }
                Receiver::Name(module) => {
                    self.imports_from(path, &module)
                        || (self.family == "rs" && module == module_name(path))
                }
                Receiver::Own | Receiver::Unknown => false,
            };
        };
        let around = self
            .definitions
            .iter()
            .rfind(|(start, _)| *start <= reference.at);
        let is_inside = is_here && around.is_some_and(|(_, it)| it.owner.as_deref() == Some(owner));
        let has_namesake = self
            .definitions()
            .any(|it| it.name == name && it.owner.as_deref() != Some(owner));
        let is_other_type = !is_here && self.defines(owner);
        let knows_type = !is_other_type
            && (is_here || self.mentions(owner))
            && (is_here
                || !needs_imports(self.family)
                || self.imports_from(path, owner)
                || self.imports_file(path));
        match receiver {
            Receiver::None => is_inside && !needs_imports(self.family) && self.family != "go",
            Receiver::Own => is_inside || (knows_type && !is_here && !has_namesake),
            Receiver::Name(it) if it == owner => knows_type,
            // A Lua module's table has another name in each file.
            Receiver::Name(it) if self.family == "lua" => self.imports_from(path, &it),
            Receiver::Name(it) if is_type(&it) => false,
            Receiver::Name(it) => {
                let is_module = self.import_words().any(|word| word == it);
                knows_type
                    && self.is_of_type(
                        &it,
                        owner,
                        !has_namesake && !is_module && it.eq_ignore_ascii_case(owner),
                    )
            }
            Receiver::Unknown => {
                let line = &self.text[text::line_start(&self.text, reference.at)..reference.at];
                knows_type && !has_namesake && text::words(line).any(|it| it == owner.as_bytes())
            }
        }
    }
}

/// With `.` for each separator of a path, and `*` for an import of everything.
fn import_words(import: &[u8]) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    for token in text::tokens(import) {
        let word = match token {
            b"." | b"/" | b"\\" | b":" if words.last().is_some_and(|it| it == ".") => continue,
            b"." | b"/" | b"\\" | b":" => ".".into(),
            b"*" => "*".into(),
            // The group in `use a::{b, c}` is no further part of the path.
            b"{" => {
                words.pop_if(|it| it == ".");
                continue;
            }
            word if text::is_word_byte(word[0]) => String::from_utf8_lossy(word).into_owned(),
            _ => continue,
        };
        words.push(word);
    }
    words
}
