//! Makes the creation or removal of a workspace whole or nothing.
//!
//! A note beside the new folder says what to take back. Its maker keeps it locked, so a note that
//! is not locked belongs to a command that was killed, and the next command cleans up after it.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use leasefs_host::workspace::{FOLDER, Job, note_of, noted_by};
use serde::{Deserialize, Serialize};

use super::{Error, Project};
use crate::Client;

#[derive(Serialize, Deserialize)]
struct Note {
    /// The branch that is being made, and the commit that it starts at.
    new_branch: Option<(String, String)>,
}

/// While this lives, no other command chooses a name, a folder or ports.
pub struct Turn {
    _lock: File,
}

impl Turn {
    pub fn take(project: &Project) -> Result<Self, Error> {
        let folder = make_folder(&project.main)?;
        let lock = File::create(folder.join(".lock")).and_then(|it| it.lock().map(|()| it));
        let _lock = lock.map_err(Error::writing(&folder))?;
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            if let Some(path) = noted_by(&entry.path())
                && let Ok(note) = File::options().read(true).write(true).open(entry.path())
                && note.try_lock().is_ok()
            {
                take_back(project, &path);
            }
        }
        Ok(Self { _lock })
    }
}

/// Dropping it before [`Self::finish`] removes the worktree, and the branch if that is new.
pub struct Creation<'a> {
    project: &'a Project,
    path: PathBuf,
    _note: File,
}

impl<'a> Creation<'a> {
    pub fn begin(
        project: &'a Project,
        _: &Turn,
        path: &Path,
        new_branch: Option<(String, String)>,
    ) -> Result<Self, Error> {
        let write = || {
            let mut note = File::create(note_of(path))?;
            note.lock()?;
            note.write_all(&serde_json::to_vec(&Note { new_branch })?)?;
            Ok(note)
        };
        let _note = write().map_err(|error| {
            let _ = fs::remove_file(note_of(path));
            Error::writing(path)(error)
        })?;
        let path = path.to_owned();
        Ok(Self {
            project,
            path,
            _note,
        })
    }

    pub fn finish(self) -> Result<(), Error> {
        fs::remove_file(note_of(&self.path)).map_err(Error::writing(&self.path))
    }
}

impl Drop for Creation<'_> {
    fn drop(&mut self) {
        take_back(self.project, &self.path);
    }
}

pub fn is_unfinished(path: &Path) -> bool {
    note_of(path).exists()
}

/// Returns once the command that is making a workspace at `path` has finished or died.
pub fn await_finish(path: &Path) {
    let _ = File::open(note_of(path)).and_then(|note| note.lock_shared());
}

/// Makes the folder for a main checkout's workspaces, which git ignores, and gives its path.
pub fn make_folder(main: &Path) -> Result<PathBuf, Error> {
    let (folder, rules) = (main.join(FOLDER), main.join(FOLDER).join(".gitignore"));
    if !fs::read(&rules).is_ok_and(|it| it == b"*\n") {
        let made = fs::create_dir_all(&folder).and_then(|()| fs::write(rules, "*\n"));
        made.map_err(Error::writing(&folder))?;
    }
    Ok(folder)
}

/// The note stays for the next command unless the folder has gone.
fn take_back(project: &Project, path: &Path) {
    let Ok(note) = fs::read(note_of(path)) else {
        return;
    };
    if let Ok(client) = Client::find_from(&project.main)
        && let Ok(inside) = path.strip_prefix(client.mount_point())
    {
        let _ = client.run(&Job::DeleteWorkspace(inside.into()));
    }
    // Without its `.git` it is no checkout, so removing its files is nobody's change.
    let _ = fs::remove_file(path.join(".git"));
    let _ = fs::remove_dir_all(path);
    for tree in project.worktrees().iter().filter(|tree| tree.top == path) {
        let _ = fs::remove_dir_all(&tree.git_dir);
    }
    let new_branch = serde_json::from_slice(&note).map(|note: Note| note.new_branch);
    if let Ok(Some((branch, commit))) = new_branch
        && project.git().commit(&format!("refs/heads/{branch}")) == Some(commit)
    {
        let _ = project.git().run(&["branch", "-q", "-D", &branch]);
    }
    if !path.exists() {
        let _ = fs::remove_file(note_of(path));
    }
}
