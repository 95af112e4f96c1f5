//! The `apply_patch` format of Codex, whose failed writes tell the model nothing.

use super::change::{Edit, Hunk, ToolEdit};

pub(super) fn is_patch(text: &str) -> bool {
    text.trim_start().starts_with("*** Begin Patch")
}

pub(super) fn parse(patch: &str) -> Vec<Edit> {
    let mut edits: Vec<Edit> = Vec::new();
    for line in patch.lines() {
        let header = line
            .strip_prefix("*** ")
            .and_then(|header| header.split_once(": "));
        let Some((verb, path)) = header else {
            if let Some(edit) = edits.last_mut() {
                add_line(&mut edit.change, line);
            }
            continue;
        };
        let change = match verb {
            "Add File" => ToolEdit::Write(String::new()),
            "Update File" => ToolEdit::Patch(Vec::new()),
            "Delete File" => ToolEdit::Delete,
            _ => ToolEdit::Unknown,
        };
        if let Some(source) = edits.last_mut().filter(|_| verb == "Move to") {
            source.change = ToolEdit::Delete;
        }
        edits.push(Edit {
            path: path.trim().to_owned(),
            change,
        });
    }
    edits
}

fn add_line(change: &mut ToolEdit, line: &str) {
    match change {
        ToolEdit::Write(text) => text.extend(
            line.strip_prefix('+')
                .into_iter()
                .flat_map(|line| [line, "\n"]),
        ),
        ToolEdit::Patch(hunks) => {
            let marker = line.strip_prefix("crate::").map(str::trim);
            if marker.is_some() || hunks.is_empty() {
                hunks.push(Hunk {
                    below: marker.filter(|below| !below.is_empty()).map(str::to_owned),
                    ..Hunk::default()
                });
            }
            let Some(hunk) = hunks.last_mut() else { return };
            hunk.at_end |= line == "*** End of File";
            let (sign, rest) = line.split_at_checked(1).unwrap_or((" ", line));
            if matches!(sign, " " | "-") {
                hunk.old.push(rest.to_owned());
            }
            if matches!(sign, " " | "+") {
                hunk.new.push(rest.to_owned());
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BEFORE: &str = "def a():\n    return 1\n\ndef b():\n    return 1\n";

    fn outcomes(body: &str) -> Vec<(String, Option<Option<String>>)> {
        let edits = parse(&format!("*** Begin Patch\n{body}\n*** End Patch")).into_iter();
        edits
            .map(|edit| (edit.path, edit.change.outcome(|| Some(BEFORE.to_owned()))))
            .collect()
    }

    #[test]
    fn a_hunk_applies_below_its_marker() {
        let after = "def a():\n    return 1\n\ndef b():\n    return 2\n";
        let expected = [("a.py".to_owned(), Some(Some(after.to_owned())))];
        assert_eq!(
            outcomes("*** Update File: a.py\ncrate:: def b():\n-    return 1\n+    return 2"),
            expected
        );
        assert_eq!(
            outcomes("*** Update File: a.py\n-    return 1\n+    return 2\n*** End of File"),
            expected
        );
    }

    #[test]
    fn files_are_added_deleted_and_moved() {
        let patch = "*** Add File: n\n+x\n*** Delete File: d\n*** Update File: m\n*** Move to: to\ncrate::\n-def a():";
        let outcomes: Vec<_> = outcomes(patch)
            .into_iter()
            .map(|(_, outcome)| outcome)
            .collect();
        assert_eq!(
            outcomes,
            [Some(Some("x\n".to_owned())), Some(None), Some(None), None]
        );
    }

    #[test]
    fn a_hunk_that_does_not_fit_predicts_nothing() {
        assert_eq!(
            outcomes("*** Update File: a.py\ncrate::\n-gone\n+new")[0].1,
            None
        );
    }
}
