//! Where a repository's folders are, and the way to each that stays beneath the mount.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

/// As many as the kernel follows in one path.
const MOST_SYMLINKS: u32 = 40;

/// The folder that a mount serves.
#[derive(Clone)]
pub struct Served {
    /// Canonical.
    pub root: PathBuf,
    /// Git names folders by way of this, when it runs in the mount.
    pub mount_point: PathBuf,
    /// Leads to `root`, beneath any mount that covers it.
    pub backing: PathBuf,
}

/// Every field but `served` is a path as users see it, to be opened only through [`Self::reach`].
pub(super) struct Layout {
    /// The served folder, or the top of a repository inside it.
    pub root: PathBuf,
    served: Served,
    /// The top of the working tree.
    pub top: PathBuf,
    /// From `top` to `root`.
    pub prefix: PathBuf,
    pub git_dir: PathBuf,
    pub common_dir: PathBuf,
}

impl Layout {
    /// Like git, this takes the nearest `.git` at or above `root` on the same filesystem.
    pub fn discover(root: &Path, backing: &Path) -> Option<Self> {
        let served = Served {
            root: root.to_owned(),
            mount_point: root.to_owned(),
            backing: backing.to_owned(),
        };
        let mut layout = Self::at(root.to_owned(), served);
        let device = |folder| Some(fs::metadata(layout.reach(folder)).ok()?.dev());
        let own_device = device(root)?;
        let (top, (git_dir, common_dir)) = root
            .ancestors()
            .take_while(|folder| device(folder) == Some(own_device))
            .find_map(|top| Some((top, layout.git_dirs_of(top)?)))?;
        top.clone_into(&mut layout.top);
        root.strip_prefix(top).ok()?.clone_into(&mut layout.prefix);
        (layout.git_dir, layout.common_dir) = (git_dir, common_dir);
        (!layout.prefix.starts_with(".git")).then_some(layout)
    }

    /// The repository whose `.git` is in `top`, a folder inside the served one.
    pub fn nested(served: &Served, top: &Path) -> Option<Self> {
        let mut layout = Self::at(served.root.join(top), served.clone());
        (layout.git_dir, layout.common_dir) = layout.git_dirs_of(&layout.top)?;
        Some(layout)
    }

    fn at(root: PathBuf, served: Served) -> Self {
        Self {
            top: root.clone(),
            root,
            served,
            prefix: PathBuf::new(),
            git_dir: PathBuf::new(),
            common_dir: PathBuf::new(),
        }
    }

    /// What `includeIf "gitdir:…"` is matched with. gix may `lstat` it, and a nested repository is
    /// first read while a request locks folders of the mount, so that one goes by the folder above.
    pub fn git_dir_for_includes(&self) -> PathBuf {
        let above = self.served.root.parent();
        let above = above.filter(|_| self.root != self.served.root);
        above.map_or_else(|| self.git_dir.clone(), |folder| folder.join(""))
    }

    fn git_dirs_of(&self, top: &Path) -> Option<(PathBuf, PathBuf)> {
        let dot_git = self.resolve(&top.join(".git"));
        let git_dir = self.named_in(&dot_git, b"gitdir: ", top).unwrap_or(dot_git);
        let common_dir = self
            .named_in(&git_dir.join("commondir"), b"", &git_dir)
            .unwrap_or_else(|| git_dir.clone());
        let has = |path: PathBuf| fs::symlink_metadata(self.reach(&path)).is_ok();
        (has(git_dir.join("HEAD")) && has(common_dir.join("objects")))
            .then_some((git_dir, common_dir))
    }

    /// The folder that a file of one line names.
    fn named_in(&self, file: &Path, label: &[u8], from: &Path) -> Option<PathBuf> {
        let line = fs::read(self.reach(file)).ok()?;
        let name = OsStr::from_bytes(line.strip_prefix(label)?.trim_ascii_end());
        Some(self.resolve(&from.join(name)))
    }

    /// The way to a path that holds no symlink.
    pub fn reach(&self, path: &Path) -> PathBuf {
        self.reach_by(self.backing(), path)
    }

    /// As [`Self::reach`], with another way to the served folder.
    pub fn reach_by(&self, backing: &Path, path: &Path) -> PathBuf {
        (path.strip_prefix(&self.served.root))
            .map_or_else(|_| path.to_owned(), |inside| backing.join(inside))
    }

    pub fn backing(&self) -> &Path {
        &self.served.backing
    }

    /// The way to any path, which need not exist yet.
    pub fn follow(&self, path: &Path) -> PathBuf {
        self.reach(&self.resolve(path))
    }

    pub fn in_git_dir(&self, name: impl AsRef<Path>) -> PathBuf {
        self.reach(&self.git_dir).join(name)
    }

    pub fn in_common_dir(&self, name: impl AsRef<Path>) -> PathBuf {
        self.reach(&self.common_dir).join(name)
    }

    /// As `canonicalize`, which would look inside the mount.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        let mut resolved = PathBuf::new();
        self.walk(&mut resolved, path, &mut 0);
        resolved
    }

    fn walk(&self, at: &mut PathBuf, path: &Path, symlinks: &mut u32) {
        for part in path.components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir => drop(at.pop()),
                _ => {
                    at.push(part);
                    if *at == self.served.mount_point {
                        at.clone_from(&self.served.root);
                    }
                    if *at != self.served.root
                        && *symlinks < MOST_SYMLINKS
                        && let Ok(target) = fs::read_link(self.reach(at))
                    {
                        *symlinks += 1;
                        at.pop();
                        self.walk(at, &target, symlinks);
                    }
                }
            }
        }
    }
}

/// Differs whenever one of the files has been made, replaced or written to.
pub(super) fn version(files: impl IntoIterator<Item = impl AsRef<Path>>) -> u64 {
    let mut hash = xxhash_rust::xxh3::Xxh3::new();
    for file in files {
        let facts = fs::metadata(file).map(|file| {
            let changed = [file.ctime(), file.ctime_nsec()].map(i64::cast_unsigned);
            [[file.ino(), file.size()], changed]
        });
        for fact in facts.unwrap_or_default().as_flattened() {
            hash.update(&fact.to_le_bytes());
        }
    }
    hash.digest()
}
