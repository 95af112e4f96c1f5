//! A tool's change to one file, and the text that it would leave.

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Edit {
    /// As the tool gave it.
    pub path: String,
    pub change: ToolEdit,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum ToolEdit {
    Write(String),
    Replace(Vec<Replacement>),
    Patch(Vec<Hunk>),
    Delete,
    /// It names the file, and may do anything or nothing to it.
    Unknown,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Replacement {
    pub old: String,
    pub new: String,
    pub everywhere: bool,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Hunk {
    /// The line after `crate::`, below which the hunk applies.
    pub below: Option<String>,
    pub old: Vec<String>,
    pub new: Vec<String>,
    pub at_end: bool,
}

impl ToolEdit {
    /// The file's text afterwards: `Some(None)` when it is gone, and `None` when there is no telling.
    pub fn outcome(&self, read: impl FnOnce() -> Option<String>) -> Option<Option<String>> {
        let edit_lines = |edit: &dyn Fn(String) -> Option<String>| {
            let before = read()?;
            // Tools show the model plain line ends, and put the file's own back.
            let is_crlf = before.contains("\r\n")
                && before.matches("\r\n").count() == before.matches('\n').count();
            if is_crlf {
                Some(edit(before.replace("\r\n", "\n"))?.replace('\n', "\r\n"))
            } else {
                edit(before)
            }
        };
        match self {
            Self::Write(text) => Some(Some(text.clone())),
            Self::Replace(steps) => {
                edit_lines(&|text| steps.iter().try_fold(text, |text, step| step.apply(&text)))
                    .map(Some)
            }
            Self::Patch(hunks) => edit_lines(&|text| apply_hunks(&text, hunks)).map(Some),
            Self::Delete => Some(None),
            Self::Unknown => None,
        }
    }
}

impl Replacement {
    fn apply(&self, text: &str) -> Option<String> {
        let found = text.matches(&self.old).count();
        (found == 1 || (found > 1 && self.everywhere)).then(|| text.replace(&self.old, &self.new))
    }
}

/// `None` when a hunk does not fit.
fn apply_hunks(text: &str, hunks: &[Hunk]) -> Option<String> {
    let mut lines: Vec<&str> = text.split_terminator('\n').collect();
    let mut from = 0;
    for hunk in hunks {
        if let Some(below) = &hunk.below {
            from += 1 + lines
                .get(from..)?
                .iter()
                .position(|line| line.trim() == below)?;
        }
        let new = hunk.new.iter().map(String::as_str);
        if hunk.old.is_empty() {
            lines.extend(new);
            continue;
        }
        let fits = |window: &[&str]| {
            window
                .iter()
                .zip(&hunk.old)
                .all(|(line, old)| line.trim_end() == old.trim_end())
        };
        let mut windows = lines.get(from..)?.windows(hunk.old.len());
        let start = from
            + if hunk.at_end {
                windows.rposition(fits)
            } else {
                windows.position(fits)
            }?;
        lines.splice(start..start + hunk.old.len(), new);
        from = start + hunk.new.len();
    }
    Some(lines.into_iter().flat_map(|line| [line, "\n"]).collect())
}
