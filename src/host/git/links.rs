//! A temporary folder of symlinks in which git sees the repository without passing through the mount.
//!
//! Git and its filters make their paths absolute, and the repository's absolute path leads into the
//! mount. The kernel keeps a folder there locked while the engine decides a change in it, so a git
//! that looked into that folder would wait for the engine, and the engine for git.

use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::layout::Layout;
use super::rules::ATTRIBUTES;

/// Git does not follow a symlink to these.
const COPIED: [&str; 2] = ["HEAD", ATTRIBUTES];

/// Each folder is at its own absolute path below this one, so that relative paths keep their meaning.
pub(super) struct Links(TempDir);

impl Links {
    /// Links the git folders' entries, and those of the working tree if `has_tree`.
    /// `backing` is the way by which git can reach the served folder.
    pub fn make(layout: &Layout, has_tree: bool, backing: &Path) -> io::Result<Self> {
        let links = Self(
            (tempfile::Builder::new().prefix("leasefs-git-"))
                .permissions(fs::Permissions::from_mode(0o700))
                .tempdir()?,
        );
        for folder in [&layout.root, &layout.git_dir, &layout.common_dir] {
            fs::create_dir_all(links.place_of(folder))?;
        }
        if layout.git_dir != layout.common_dir {
            fs::write(
                links.place_of(&layout.git_dir).join("commondir"),
                links.place_of(&layout.common_dir).as_os_str().as_bytes(),
            )?;
        }
        let tree =
            (layout.root.ancestors()).take_while(|it| has_tree && it.starts_with(&layout.top));
        for folder in tree.chain([layout.git_dir.as_path(), &layout.common_dir]) {
            for entry in fs::read_dir(layout.reach(folder))? {
                let entry = entry?;
                let path = folder.join(entry.file_name());
                let place = links.place_of(&path);
                let made = if COPIED.iter().any(|it| entry.file_name() == *it)
                    && entry.file_type()?.is_file()
                {
                    fs::read(entry.path()).and_then(|text| fs::write(place, text))
                } else {
                    symlink(layout.reach_by(backing, &path), place)
                };
                made.or_else(|error| match error.kind() {
                    io::ErrorKind::AlreadyExists | io::ErrorKind::NotFound => Ok(()),
                    _ => Err(error),
                })?;
            }
        }
        Ok(links)
    }

    pub fn place_of(&self, path: &Path) -> PathBuf {
        self.0.path().join(path.strip_prefix("/").unwrap_or(path))
    }

    /// Inner folders go first, so that the new owner cannot redirect a path that is still to be changed.
    pub fn give_to(&self, owner: u32) -> io::Result<()> {
        fn give(folder: &Path, owner: u32) -> io::Result<()> {
            for entry in fs::read_dir(folder)? {
                let entry = entry?;
                match entry.file_type()? {
                    kind if kind.is_dir() => give(&entry.path(), owner)?,
                    kind if kind.is_file() => chown(entry.path(), Some(owner), None)?,
                    _ => {}
                }
            }
            chown(folder, Some(owner), None)
        }
        give(self.0.path(), owner)
    }
}
