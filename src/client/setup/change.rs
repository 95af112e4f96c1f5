//! Changes to other programs' files: planned in memory, shown, and only then made.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use leasefs_api::{Failure, RepoPath, printable_lines};

const BOM: &str = "\u{feff}";

/// `None` is a file that does not exist.
pub struct SetupEdit {
    path: PathBuf,
    before: Option<String>,
    after: Option<String>,
    executable: bool,
    /// `after` is the target of a symbolic link.
    is_link: bool,
}

pub struct Plan {
    root: PathBuf,
    changes: Vec<SetupEdit>,
    /// What the user has to do by hand.
    pub notes: Vec<String>,
}

impl Plan {
    pub fn new(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            changes: Vec::new(),
            notes: Vec::new(),
        }
    }

    pub(super) fn root(&self) -> &Path {
        &self.root
    }

    /// Plans an edit of the file as earlier edits leave it. `edit` sees text with plain line ends and
    /// no BOM, which is empty for a missing file; a file that it empties is removed.
    pub(super) fn edit(
        &mut self,
        path: impl AsRef<Path>,
        edit: impl FnOnce(&str) -> Result<String, String>,
    ) -> Result<&mut SetupEdit, Failure> {
        // CLAUDE.md is often a link to AGENTS.md.
        let path = self.root.join(path);
        let path = path.canonicalize().unwrap_or(path);
        let name = self.name(&path);
        let failed =
            |problem: String| Failure::Error(format!("{name}: {problem}. Nothing was changed"));
        let index = match self.changes.iter().position(|change| change.path == path) {
            Some(index) => index,
            None => {
                let before = match fs::read_to_string(&path) {
                    Ok(text) => Some(text),
                    Err(error)
                        if matches!(
                            error.kind(),
                            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
                        ) =>
                    {
                        None
                    }
                    Err(error) => return Err(failed(format!("cannot read it as text: {error}"))),
                };
                self.changes.push(SetupEdit {
                    path,
                    after: before.clone(),
                    before,
                    executable: false,
                    is_link: false,
                });
                self.changes.len() - 1
            }
        };
        let change = &mut self.changes[index];
        let written = change.after.as_deref().unwrap_or_default();
        let plain = written.trim_start_matches(BOM).replace("\r\n", "\n");
        let edited = edit(&plain).map_err(failed)?;
        if edited != plain {
            let bom = if written.starts_with(BOM) { BOM } else { "" };
            let line_end = if written.contains("\r\n") {
                "\r\n"
            } else {
                "\n"
            };
            change.after = (!edited.trim().is_empty())
                .then(|| bom.to_owned() + &edited.replace('\n', line_end));
        }
        Ok(change)
    }

    /// Plans to make `name` a symbolic link, or without a target to remove it.
    pub(super) fn link(&mut self, name: &str, target: Option<&str>) {
        let path = self.root.join(name);
        self.changes.push(SetupEdit {
            before: link_or_text(&path),
            after: target.map(str::to_owned),
            path,
            executable: false,
            is_link: true,
        });
    }

    fn changes(&self) -> impl Iterator<Item = &SetupEdit> {
        self.changes
            .iter()
            .filter(|change| change.before != change.after)
    }

    fn name(&self, path: &Path) -> RepoPath {
        path.strip_prefix(&self.root).unwrap_or(path).into()
    }

    /// The files that would change.
    pub fn files(&self) -> Vec<String> {
        self.changes()
            .map(|change| self.name(&change.path).to_string())
            .collect()
    }

    pub fn diff(&self) -> String {
        let diffs = self.changes().map(
            |SetupEdit {
                 path,
                 before,
                 after,
                 is_link,
                 ..
             }| {
                if let (true, Some(target)) = (is_link, after) {
                    return format!("{} becomes a link to {target}\n", self.name(path));
                }
                let [(old_name, old), (new_name, new)] = [before, after].map(|text| match text {
                    Some(text) => (self.name(path).to_string(), text.replace("\r\n", "\n")),
                    None => ("/dev/null".to_owned(), String::new()),
                });
                similar::TextDiff::from_lines(&old, &new)
                    .unified_diff()
                    .context_radius(2)
                    .header(&old_name, &new_name)
                    .to_string()
            },
        );
        printable_lines(&diffs.collect::<String>())
    }

    pub fn apply(&self) -> Result<(), Failure> {
        self.changes().try_for_each(|change| {
            change.apply(&self.root).map_err(|error| {
                let name = self.name(&change.path);
                Failure::Error(format!("cannot change {name}: {error}; in a mount, `leasefs why` has the reason. Run this again to finish"))
            })
        })
    }
}

impl SetupEdit {
    pub(super) fn make_executable(&mut self) {
        self.executable = true;
    }

    fn apply(&self, root: &Path) -> io::Result<()> {
        // The user may have taken a while to say yes.
        if link_or_text(&self.path) != self.before {
            return Err(io::Error::other("it has changed in the meantime"));
        }
        let Some(text) = &self.after else {
            fs::remove_file(&self.path)?;
            let folders = self.path.ancestors().skip(1).take_while(|folder| {
                folder.starts_with(root) && !folder.starts_with(root.join(".git"))
            });
            // Only empty folders go.
            let _ = folders
                .filter(|folder| *folder != root)
                .try_for_each(fs::remove_dir);
            return Ok(());
        };
        if self.is_link {
            if self.before.is_some() {
                fs::remove_file(&self.path)?;
            }
            return symlink(text, &self.path);
        }
        self.path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut file = fs::File::create(&self.path)?;
        file.write_all(text.as_bytes())?;
        // A refusal that comes as late as the close would go unseen.
        file.sync_all()?;
        if self.executable && self.before.is_none() {
            file.set_permissions(Permissions::from_mode(0o755))?;
        }
        Ok(())
    }
}

fn link_or_text(path: &Path) -> Option<String> {
    match fs::read_link(path) {
        Ok(target) if path.exists() => Some(target.to_string_lossy().into_owned()),
        _ => fs::read_to_string(path).ok(),
    }
}

/// Lines of ours in a file of someone else's, between two marks.
pub(super) struct Block {
    pub start: &'static str,
    pub body: &'static str,
    pub end: &'static str,
}

impl Block {
    pub fn text(&self) -> String {
        format!("{}\n{}{}\n", self.start, self.body, self.end)
    }

    /// The text before and after the block, if it is there.
    pub fn around<'a>(&self, text: &'a str) -> Result<Option<(&'a str, &'a str)>, String> {
        let Some((before, rest)) = text.split_once(self.start) else {
            return Ok(None);
        };
        let (_, after) = rest.split_once(self.end).ok_or_else(|| {
            format!(
                "`{}` has no `{}` after it; add that line, or remove both",
                self.start, self.end
            )
        })?;
        Ok(Some((before, after.strip_prefix('\n').unwrap_or(after))))
    }
}
