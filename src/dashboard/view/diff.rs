//! Diffs: one of a draft or a node, and all of a session's.

use askama::Template;
use leasefs_api::wording::answers::file_change;
use leasefs_api::{AuthoredChange, DraftText, FileChange, printable, printable_lines, shell_word};
use leasefs_syntax::nodes::text::is_binary;
use leasefs_syntax::verdict::unified_diff;

use super::pager::Paged;
use super::words::{NodeName, counted};
use crate::address::Address;
use crate::observe::Work;

const MOST_LINES: usize = 300;
const LONGEST_LINE: usize = 2_000;
/// For all the files of one dialog together. Every file is named, whatever is left of this.
const MOST_LINES_OF_FILES: usize = 5_000;
const CHANGES_A_PAGE: usize = 10;

pub struct Diff {
    /// Each with its CSS class.
    pub lines: Vec<(&'static str, String)>,
    pub more_lines: usize,
    /// Shows it whole.
    pub command: String,
}

impl Diff {
    pub fn of_draft(text: &DraftText) -> Self {
        Self::new(
            &text.diff,
            MOST_LINES,
            format!("leasefs drafts {}", text.draft.id),
        )
    }

    pub fn of_change(change: &AuthoredChange) -> Self {
        Self::new(&change.diff, MOST_LINES, diff_command(&change.session))
    }

    fn new(unified: &str, most_lines: usize, command: String) -> Self {
        let is_file_header = |line: &&str| line.starts_with("--- ") || line.starts_with("+++ ");
        let lines = unified.lines().skip_while(is_file_header);
        let shown = |line: &str| {
            let class = match line.chars().next() {
                Some('+') => "added",
                Some('-') => "removed",
                Some('@') => "hunk",
                _ => "context",
            };
            let kept: String = line.chars().take(LONGEST_LINE).collect();
            let more = if kept.len() < line.len() { "…" } else { "" };
            (class, printable_lines(&kept) + more)
        };
        Self {
            more_lines: lines.clone().count().saturating_sub(most_lines),
            lines: lines.take(most_lines).map(shown).collect(),
            command,
        }
    }
}

pub fn diff_command(session: &str) -> String {
    format!("leasefs diff --session {}", shell_word(session))
}

pub struct ChangeRow {
    pub node: NodeName,
    pub diff: Diff,
}

impl ChangeRow {
    pub fn new(change: &AuthoredChange) -> Self {
        Self {
            node: NodeName::new(&change.address),
            diff: Diff::of_change(change),
        }
    }

    /// One row for each file's unified diff. `command` shows what does not fit.
    pub fn of_diffs(diffs: impl Iterator<Item = (String, String)>, command: &str) -> Vec<Self> {
        let mut room = MOST_LINES_OF_FILES;
        let row = |(name, unified): (String, String)| {
            // A large file leaves room for those after it.
            let diff = Diff::new(&unified, room / 2, command.to_owned());
            room -= diff.lines.len();
            let node = NodeName {
                name: printable(&name),
                file: String::new(),
            };
            Self { node, diff }
        };
        diffs.map(row).collect()
    }

    pub fn of_files(files: &[FileChange], command: &str) -> Vec<Self> {
        let diffs = files.iter().map(|it| (it.path.to_string(), file_diff(it)));
        Self::of_diffs(diffs, command)
    }
}

/// All that differs: the mode, and the lines or else the size and hash.
fn file_diff(FileChange { before, after, .. }: &FileChange) -> String {
    let [old_mode, new_mode] = [before, after].map(|side| side.as_ref().map(|it| it.mode));
    let [old, new] = [before, after].map(|side| side.as_ref().map_or(&[][..], |it| &it.text));
    let mut diff = file_change(old_mode, new_mode, None);
    if old == new || !(is_binary(old) || is_binary(new)) {
        return diff + &unified_diff(old, new);
    }
    for (sign, bytes, mode) in [('-', old, old_mode), ('+', new, new_mode)] {
        let (size, hash) = (counted(bytes.len(), "byte"), blake3::hash(bytes).to_hex());
        diff.extend(mode.map(|_| format!("{sign}binary, {size}, hash {}\n", &hash[..12])));
    }
    diff
}

#[derive(Template)]
#[template(path = "changes.html")]
pub struct Changes {
    changes: Paged<ChangeRow>,
}

impl Changes {
    pub fn new(work: &Work, address: &Address) -> Self {
        let found = (work.changes.iter())
            .filter(|it| address.scope.includes(&[&it.session], &[&it.address]));
        Self {
            changes: Paged::of(
                found.collect(),
                address,
                "changes",
                CHANGES_A_PAGE,
                ChangeRow::new,
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_stays_text() {
        let change = AuthoredChange {
            session: "ann".to_owned(),
            path: "a.py".to_owned().into(),
            node_id: "py:a.py::f".to_owned(),
            address: "py:a.py::f".to_owned(),
            diff: "--- a\n+++ a\ncrate:: -1 +1 crate::\n-old\n+<script>\u{202e}\n".to_owned(),
        };
        let work = Work {
            session: "ann".to_owned(),
            has_ended: false,
            changes: vec![change],
        };
        let html = Changes::new(&work, &Address::new([].into()).unwrap()).to_string();
        assert!(
            html.contains(r#"<span class="added">+&#60;script&#62;\u{202e}</span>"#),
            "{html}"
        );
        assert!(!html.contains("+++"));
    }
}
