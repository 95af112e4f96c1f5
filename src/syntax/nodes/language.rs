//! The vocabulary of the language tables. Paths are in the notation of [`super::select`], and
//! lists of syntax kinds are joined by `|`.

use super::piece::{Form, Rank, Role};

pub struct Language {
    /// Starts every address in such a file.
    pub prefix: &'static str,
    pub grammar: fn() -> tree_sitter::Language,
    /// Extensions, and whole names of files that have none.
    pub files: &'static str,
    /// Programs on a `#!` line, without their version.
    pub interpreters: &'static str,
    /// The first rule that fits a member decides what it is. With none, it is a statement.
    pub rules: &'static [Rule],
    /// Syntax that only wraps a declaration, and the path to what it wraps.
    pub wrappers: &'static [(&'static str, &'static str)],
    /// Syntax whose children count as members of the container around it.
    pub transparent: &'static str,
    /// The path that must exist for that to hold.
    pub transparent_when: &'static str,
    /// Syntax that belongs to the member after it, such as attributes.
    pub leading: &'static str,
    /// The path that must exist for that to hold.
    pub leading_when: &'static str,
    /// Syntax that belongs to the member before it, such as the text of a here-document.
    pub trailing: &'static str,
    /// The paths that must exist for that to hold, from that syntax and from the member.
    pub trailing_when: [&'static str; 2],
    /// Syntax at the start of a type that is a node of its own, such as a derive.
    pub annotations: &'static str,
    /// Members that must come early or late, each with the path that must exist.
    pub ranks: &'static [(Rank, &'static str, &'static str)],
    pub lists: Lists,
    /// Call syntax, and the path to what it calls.
    pub calls: &'static [(&'static str, &'static str)],
    /// Functions of one name are told apart by their parameters.
    pub overloads: bool,
    /// Indentation decides nesting.
    pub indented: bool,
    /// The grammar's scanner aborts the process on a few hundred open blocks.
    pub shallow_scanner: bool,
    /// What must come before an excerpt for it to be read as code.
    pub preamble: &'static str,

    /// The grammar puts a comment inside the member before it, even if it is about the next.
    pub swallows_comments: bool,
    /// Blank lines part the blocks, and any text parses, so an excerpt proves nothing.
    pub is_prose: bool,
    /// The grammar is only for what stands between `<script>` tags.
    pub is_component: bool,
    pub layout: Layout,
}

/// Where a value outside any function has entries that are held one by one.
pub struct Lists {
    /// Arrays, maps and the like, with commas between their entries.
    pub literals: &'static str,
    /// Literals that need no commas, whose every child is an entry.
    pub spaced: &'static str,
    pub arguments: &'static str,
    /// Those of the above whose entries go by the language's own rules, as an object's methods do.
    pub objects: &'static str,
    /// Syntax in which a list is looked for. No function is among it, so none is ever split.
    pub holders: &'static str,
    /// The rules for entries that have a name.
    pub rules: &'static [Rule],
}

impl Lists {
    pub const NONE: Self = Self {
        literals: "",
        spaced: "",
        arguments: "",
        objects: "",
        holders: "",
        rules: &[],
    };
}

/// What a formatter may change without changing a node. Blank space and trailing commas always.
pub struct Layout {
    /// Syntax inside which every byte counts.
    pub verbatim: &'static str,
    /// Strings whose kind of quote does not matter.
    pub quoted: &'static str,
    /// The kind of quote does matter to a string with an escape or an interpolation in it.
    pub quotes_differ: bool,
    /// A key means the same with or without quotes.
    pub bare_keys: bool,
    /// Running text, which may be wrapped anew.
    pub prose: &'static str,
    /// A string that may be indented anew as a whole, with the path that must exist for that.
    pub docstrings: &'static [(&'static str, &'static str)],
    /// Literals whose letter case does not matter.
    pub caseless: &'static str,
    /// Tokens that add nothing to the tree around them.
    pub optional: &'static str,
    /// Brackets around a single child that mean nothing, with the path that must exist.
    pub redundant: &'static [(&'static str, &'static str)],
    /// Brackets that count all the same, because the tree is no different without them.
    pub significant: &'static [(&'static str, &'static str)],
    /// Syntax in which a trailing comma counts when it is the only comma, as in `(a,)`.
    pub lone_comma: &'static [(&'static str, &'static str)],
    /// Space before an operator or bracket may end a statement or start an argument, and the
    /// grammar does not always show it.
    pub spacing_counts: bool,
    /// Pairs of kinds that mean the same.
    pub synonyms: &'static [(&'static str, &'static str)],
}

impl Layout {
    pub const PLAIN: Self = Self {
        verbatim: "",
        quoted: "",
        quotes_differ: false,
        bare_keys: false,
        prose: "",
        docstrings: &[],
        caseless: "",
        optional: "",
        redundant: &[],
        significant: &[],
        lone_comma: &[],
        spacing_counts: false,
        synonyms: &[],
    };
}

impl Language {
    pub const fn new(prefix: &'static str, grammar: fn() -> tree_sitter::Language) -> Self {
        Self {
            prefix,
            grammar,
            files: "",
            interpreters: "",
            rules: &[],
            wrappers: &[],
            transparent: "",
            transparent_when: "@",
            leading: "",
            leading_when: "@",
            trailing: "",
            trailing_when: ["@"; 2],
            annotations: "",
            ranks: &[],
            lists: Lists::NONE,
            calls: &[],
            overloads: false,
            indented: false,
            shallow_scanner: false,
            preamble: "",

            swallows_comments: false,
            is_prose: false,
            is_component: false,
            layout: Layout::PLAIN,
        }
    }
}

/// Says what one form of syntax is, and where its name and members are.
#[derive(Clone, Copy)]
pub struct Rule {
    pub syntax: &'static str,
    pub kind: &'static str,
    pub role: Role,
    /// The rule fits only if this path leads somewhere.
    pub when: &'static str,
    /// Without a name, a node is called after its first words and known only by its text.
    pub name: &'static str,
    /// Goes before the name, as a Go method's receiver does.
    pub owner: &'static str,
    /// Goes after the name, to tell a setter from its getter.
    pub suffix: &'static str,
    /// A fixed word after the name, to tell a prototype from its definition.
    pub tag: &'static str,
    /// The parameter list, or the first of several parameters.
    pub parameters: &'static str,
    /// Makes this a container: the last token of its header. What follows it are members.
    /// With `@`, all of the syntax is the header, and what trails it are the members.
    pub opener: &'static str,
    /// What the members' addresses start with, if not the name.
    pub scope: &'static str,
    /// Members are separated by commas.
    pub commas: bool,
    /// A container only if it holds a definition or an import, and otherwise one node.
    pub only_if_defining: bool,
    pub form: Form,
    /// The members are the entries of one value.
    pub is_list: bool,
    /// The language lets a second declaration of this name add to the first.
    pub reopens: bool,
}

pub const fn node(kind: &'static str, syntax: &'static str) -> Rule {
    Rule {
        syntax,
        kind,
        role: Role::Node,
        when: "@",
        name: ".name",
        owner: "",
        suffix: "",
        tag: "",
        parameters: ".parameters",
        opener: "",
        scope: "",
        commas: false,
        only_if_defining: false,
        form: Form::Member,
        is_list: false,
        reopens: false,
    }
}

/// An entry with a name.
pub const fn key(syntax: &'static str, name: &'static str) -> Rule {
    node("key", syntax).named(name)
}

/// An entry with none.
pub const fn entry(syntax: &'static str) -> Rule {
    Rule {
        form: Form::Entry,
        ..node("entry", syntax).named("")
    }
}

/// A block of prose.
pub const fn prose(kind: &'static str, syntax: &'static str) -> Rule {
    Rule {
        form: Form::Text,
        ..node(kind, syntax).named("")
    }
}

pub const fn function(syntax: &'static str) -> Rule {
    node("function", syntax)
}

/// A nameless container, such as a conditional around definitions.
pub const fn block(syntax: &'static str, opener: &'static str) -> Rule {
    node("block", syntax).named("").opens(opener)
}

/// An `else` or the like. It is a member of its conditional, and ends what comes before it.
pub const fn branch(syntax: &'static str, opener: &'static str) -> Rule {
    node("branch", syntax)
        .named("")
        .opens(opener)
        .only_if_defining()
}

/// An import. Its name is the module, by which two statements are known to be versions of one.
pub const fn import(syntax: &'static str, module: &'static str) -> Rule {
    unleased(Role::Import, "import", syntax).named(module)
}

pub const fn docstring(syntax: &'static str) -> Rule {
    unleased(Role::Prose, "docstring", syntax)
}

/// Brackets that belong to nobody, such as those around a JSON document.
pub const fn frame(syntax: &'static str, opener: &'static str) -> Rule {
    unleased(Role::Frame, "frame", syntax).opens(opener)
}

const fn unleased(role: Role, kind: &'static str, syntax: &'static str) -> Rule {
    Rule {
        role,
        ..node(kind, syntax).named("")
    }
}

impl Rule {
    pub const fn when(self, when: &'static str) -> Self {
        Self { when, ..self }
    }

    pub const fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    pub const fn owner(self, owner: &'static str) -> Self {
        Self { owner, ..self }
    }

    pub const fn suffix(self, suffix: &'static str) -> Self {
        Self { suffix, ..self }
    }

    pub const fn tagged(self, tag: &'static str) -> Self {
        Self { tag, ..self }
    }

    pub const fn parameters(self, parameters: &'static str) -> Self {
        Self { parameters, ..self }
    }

    pub const fn opens(self, opener: &'static str) -> Self {
        Self { opener, ..self }
    }

    pub const fn scope(self, scope: &'static str) -> Self {
        Self { scope, ..self }
    }

    pub const fn commas(self) -> Self {
        Self {
            commas: true,
            ..self
        }
    }

    pub const fn list(self) -> Self {
        Self {
            is_list: true,
            ..self
        }
    }

    pub const fn reopens(self) -> Self {
        Self {
            reopens: true,
            ..self
        }
    }

    pub const fn only_if_defining(self) -> Self {
        Self {
            only_if_defining: true,
            ..self
        }
    }
}
