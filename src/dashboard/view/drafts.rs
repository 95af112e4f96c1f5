//! Refused saves, and the diff of one.

use askama::Template;

use super::{Observed, Palette, When, Who, without_file};
use crate::api::{RepoPath, printable_lines};

const MOST_LINES: usize = 300;
const LONGEST_LINE: usize = 400;

pub struct Row {
    pub id: u64,
    pub path: RepoPath,
    pub who: Who,
    pub state: String,
    pub reason: String,
    pub when: When,
}

pub fn rows(observed: &Observed, palette: &Palette) -> Vec<Row> {
    let rows = observed.drafts.iter().map(|draft| Row {
        id: draft.id,
        path: draft.path.clone(),
        who: palette.who(&draft.session),
        state: draft.state.clone(),
        reason: without_file(&draft.reason, &draft.path),
        when: When::new(draft.at, observed.now),
    });
    rows.collect()
}

#[derive(Template)]
#[template(path = "diff.html", config = "src/dashboard/askama.toml")]
pub struct Diff {
    id: u64,
    /// Each with its CSS class.
    lines: Vec<(&'static str, String)>,
    more_lines: usize,
}

impl Diff {
    pub fn new(id: u64, unified: &str) -> Self {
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
            id,
            more_lines: lines.clone().count().saturating_sub(MOST_LINES),
            lines: lines.take(MOST_LINES).map(shown).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_stays_text() {
        let html = Diff::new(1, "--- a\n+++ a\n@@ -1 +1 @@\n-old\n+<script>\u{202e}\n").to_string();
        assert!(
            html.contains(r#"<span class="added">+&#60;script&#62;\u{202e}</span>"#),
            "{html}"
        );
        assert!(!html.contains("+++"));
    }
}
