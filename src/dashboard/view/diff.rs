//! Diffs: one of a draft or a node, and all of a session's.

use askama::Template;
use leasefs_api::{AuthoredChange, DraftText, printable_lines, shell_word};

use super::pager::Paged;
use super::words::NodeName;
use crate::address::Address;
use crate::observe::Work;

const MOST_LINES: usize = 300;
const LONGEST_LINE: usize = 400;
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
        Self::new(&text.diff, format!("leasefs drafts {}", text.draft.id))
    }

    pub fn of_change(change: &AuthoredChange) -> Self {
        Self::new(&change.diff, diff_command(&change.session))
    }

    fn new(unified: &str, command: String) -> Self {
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
            more_lines: lines.clone().count().saturating_sub(MOST_LINES),
            lines: lines.take(MOST_LINES).map(shown).collect(),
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
