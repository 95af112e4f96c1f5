//! The ways in which plain text is cut, as data.

use std::path::Path;

use crate::nodes::languages::is_named;

pub struct Dialect {
    /// Starts every address in such a file.
    pub prefix: &'static str,
    /// Extensions, and whole names of files.
    files: &'static str,
    /// The kind of its units. Those that are entries form a set, in which no line recurs.
    pub kind: &'static str,
    /// Each line is a unit, whatever its indentation.
    pub by_line: bool,
    /// The first line names the columns of the others.
    pub has_columns: bool,
    /// A mark that both opens and closes a body.
    pub fence: Option<&'static str>,
    /// `name: value` declares a name. In prose it would be a label that recurs.
    pub has_keys: bool,
    /// Whether a unit with this first line is a container. It must never hold a function's body.
    pub opens: fn(&[u8]) -> bool,
    /// Words that start a new part of the file, and words that change what all below them does.
    pub dividers: [&'static str; 2],
    /// Whether a line is the last of a container's header.
    pub ends_header: fn(&[u8]) -> bool,
}

pub const PLAIN: Dialect = Dialect {
    prefix: "file",
    files: "",
    kind: "text",
    by_line: false,
    has_columns: false,
    fence: None,
    has_keys: false,
    opens: |_| false,
    dividers: [""; 2],
    ends_header: |_| true,
};

const SET: Dialect = Dialect {
    kind: "entry",
    ..PLAIN
};

const JOURNAL: Dialect = Dialect {
    files: ".jsonl|.ndjson|.log",
    kind: "record",
    by_line: true,
    ..PLAIN
};

pub const STYLES: Dialect = Dialect {
    prefix: "scss",
    files: ".scss",
    kind: "rule",
    opens: |line| {
        starts_with(line, "@media|@supports|@layer|@container|:root") && line.ends_with(b"{")
    },
    ..PLAIN
};

/// For what the grammar gives up on, such as a Helm template.
pub const YAML: Dialect = Dialect {
    kind: "key",
    has_keys: true,
    opens: |line| line.ends_with(b":"),
    ..PLAIN
};

static DIALECTS: &[Dialect] = &[
    STYLES,
    JOURNAL,
    Dialect {
        files: ".csv|.tsv",
        has_columns: true,
        ..JOURNAL
    },
    Dialect {
        files: ".sql|.pgsql",
        fence: Some("$$"),
        ..PLAIN
    },
    Dialect {
        files: ".xml|.csproj|.fsproj|.props|.targets|.plist|.resx|.nuspec|.iml",
        opens: |line| {
            matches!(line, [b'<', first, ..] if first.is_ascii_alphabetic())
                && !line.ends_with(b"/>")
                && !crate::nodes::text::contains(line, "</")
        },
        ends_header: |line| line.ends_with(b">"),
        ..PLAIN
    },
    Dialect {
        files: ".cfg|.ini",
        opens: |line| line.ends_with(b"="),
        ..PLAIN
    },
    Dialect {
        files: ".rst",
        opens: |line| line == b".. toctree::",
        ..PLAIN
    },
    Dialect {
        files: "go.mod|go.work",
        opens: |line| line.ends_with(b"("),
        ..PLAIN
    },
    Dialect {
        files: "Dockerfile|Containerfile|.dockerfile",
        dividers: ["from", "user|workdir|shell"],
        ..PLAIN
    },
    Dialect {
        files: ".gradle",
        opens: |line| {
            starts_with(line, "dependencies {|plugins {|repositories {") && line.ends_with(b"{")
        },
        ..PLAIN
    },
];

/// Formats in which lines count or sum each other, so that no merge of them is sound.
const WHOLE: &str = ".patch|.diff|.pdf|.eps|.pem|.crt|.key|.asc";

/// `None` for a file that is held whole.
pub fn dialect(path: &Path) -> Option<&'static Dialect> {
    let name = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_ascii_lowercase();
    let is_requirements = is_named(path, ".txt|.in")
        && (name.contains("requirements")
            || name.starts_with("constraints")
            || path
                .parent()
                .is_some_and(|folder| folder.ends_with("requirements")));
    // `Dockerfile.dev`
    let path = match name.starts_with("dockerfile.") && !name.ends_with("ignore") {
        true => Path::new("Dockerfile"),
        false => path,
    };
    match DIALECTS
        .iter()
        .find(|dialect| is_named(path, dialect.files))
    {
        _ if is_named(path, WHOLE) => None,
        None if is_requirements || name.ends_with("ignore") => Some(&SET),
        found => found.or(Some(&PLAIN)),
    }
}

fn starts_with(line: &[u8], starts: &str) -> bool {
    starts
        .split('|')
        .any(|start| line.starts_with(start.as_bytes()))
}
