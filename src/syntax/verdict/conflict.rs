//! Why a save cannot be merged, and the diff that shows it.

use std::fmt;
use std::sync::Arc;

use similar::TextDiff;

use crate::nodes::{NodeId, Part, text};

const MAX_DIFF_LINES: usize = 40;
const MAX_DIFF_LINE_CHARS: usize = 200;
/// Larger texts are not compared for the sake of a message.
const MAX_DIFFED_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    pub reason: Reason,
    pub id: Option<NodeId>,
    pub address: Option<Arc<str>>,
    /// A short unified diff of what the peer changed.
    pub diff: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Stale,
    RestoresReplacedLines,
    /// Nothing shows that the saver saw the peer's change that it replaces.
    Unseen,
    AddedTwice,
    WouldBreakSyntax,
    /// A text is past the size up to which it is cut into units.
    TooLarge,
    /// One side removed a container, and the other added to it.
    ContainerRemoved,
    /// What one side added would land where it means something else, such as inside a release.
    Displaced,
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Stale => "another session changed it since you read it, so your copy is out of date",
            Self::RestoresReplacedLines => {
                "your text undoes another session's change to it, so it seems to come from an older copy"
            }
            Self::Unseen => "another session changed or removed it after you first read it, and your text keeps none of that change; if you mean to replace it, re-read the file and save again",
            Self::AddedTwice => "another session added the same name with different text",
            Self::WouldBreakSyntax => "merging your text with another session's would break the syntax",
            Self::TooLarge => "another session has changed it too, and it is too large to merge (over 2 MiB or 20,000 lines)",
            Self::ContainerRemoved => "one session added this to a class, list or section that another removed",
            Self::Displaced => "one session added this where another changed the heading or label above it, so it would end up in the wrong place",
        })
    }
}

impl Conflict {
    /// A conflict over `subject`, which a peer took from `before` to `after`.
    pub(super) fn over(
        reason: Reason,
        subject: Part,
        before: Option<Part>,
        after: Option<Part>,
    ) -> Self {
        Self {
            reason,
            id: subject.is_node().then(|| subject.id().clone()),
            address: Some(subject.address()),
            diff: short_diff(&whole_lines(before), &whole_lines(after)),
        }
    }

    /// A conflict over no node in particular.
    pub(super) fn in_file(reason: Reason, before: &[u8], after: &[u8]) -> Self {
        Self {
            reason,
            id: None,
            address: None,
            diff: short_diff(before, after),
        }
    }
}

/// The hunks of a unified diff, without file headers. Empty for equal texts.
pub fn unified_diff(old: &[u8], new: &[u8]) -> String {
    if old != new && (text::is_binary(old) || text::is_binary(new)) {
        return "Binary contents differ\n".to_owned();
    }
    TextDiff::from_lines(old, new).unified_diff().to_string()
}

fn whole_lines(part: Option<Part>) -> Vec<u8> {
    let Some(part) = part else { return Vec::new() };
    let source = &part.version.text()[part.span()];
    let line_end: &[u8] = if source.ends_with(b"\n") { b"" } else { b"\n" };
    [part.indent().unwrap_or_default(), source, line_end].concat()
}

fn short_diff(old: &[u8], new: &[u8]) -> String {
    if old.len().max(new.len()) > MAX_DIFFED_BYTES {
        return "The contents are too large to compare here\n".to_owned();
    }
    let diff = unified_diff(old, new);
    let mut short = String::new();
    for line in diff.lines().take(MAX_DIFF_LINES) {
        short.extend(line.chars().take(MAX_DIFF_LINE_CHARS).chain(['\n']));
    }
    match diff.lines().count().saturating_sub(MAX_DIFF_LINES) {
        0 => short,
        more => format!("{short}... and {more} more lines\n"),
    }
}
