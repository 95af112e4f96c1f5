//! Finds paths in commits, and remembers the trees on the way.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gix_hash::ObjectId;
use gix_object::tree::EntryKind;
use gix_object::{CommitRefIter, Kind, TreeRefIter};
pub use leasefs_api::FileMode;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::objects::Objects;

/// The cache starts afresh when it holds this many entries of trees.
const MOST_ENTRIES: usize = 100_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Entry {
    kind: EntryKind,
    pub id: ObjectId,
}

impl Entry {
    /// `None` for a folder or a submodule.
    pub fn file_mode(self) -> Option<FileMode> {
        match self.kind {
            EntryKind::Blob => Some(FileMode::Regular),
            EntryKind::BlobExecutable => Some(FileMode::Executable),
            EntryKind::Link => Some(FileMode::Symlink),
            EntryKind::Tree | EntryKind::Commit => None,
        }
    }

    fn is_folder(&self) -> bool {
        self.kind == EntryKind::Tree
    }
}

type Tree = FxHashMap<OsString, Entry>;

pub(super) struct Commit {
    tree: ObjectId,
    pub parents: Vec<ObjectId>,
}

pub(super) struct Trees {
    objects: Arc<Objects>,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    commits: FxHashMap<ObjectId, Arc<Commit>>,
    trees: FxHashMap<ObjectId, Arc<Tree>>,
    entries: usize,
}

impl Cache {
    fn with_room_for(&mut self, entries: usize) -> &mut Self {
        if self.entries > MOST_ENTRIES {
            *self = Self::default();
        }
        self.entries += entries;
        self
    }
}

impl Trees {
    pub fn new(objects: &Arc<Objects>) -> Self {
        Self {
            objects: Arc::clone(objects),
            cache: Mutex::default(),
        }
    }

    pub fn commit(&self, id: ObjectId) -> io::Result<Option<Arc<Commit>>> {
        if let Some(known) = self.cache.lock().commits.get(&id) {
            return Ok(Some(Arc::clone(known)));
        }
        let Some(content) = self.objects.read(&id, Kind::Commit)? else {
            return Ok(None);
        };
        let fields = || CommitRefIter::from_bytes(&content, id.kind());
        let commit = Arc::new(Commit {
            tree: fields().tree_id().map_err(io::Error::other)?,
            parents: fields().parent_ids().collect(),
        });
        let mut cache = self.cache.lock();
        (cache.with_room_for(1).commits).insert(id, Arc::clone(&commit));
        Ok(Some(commit))
    }

    /// `path` starts at the top of the working tree.
    pub fn entry(&self, commit: &Commit, path: &Path) -> io::Result<Option<Entry>> {
        let top = Entry {
            kind: EntryKind::Tree,
            id: commit.tree,
        };
        path.iter().try_fold(Some(top), |folder, name| {
            Ok(self.children(folder)?.get(name).copied())
        })
    }

    /// The files and submodules that differ between two folders, sorted.
    pub fn differences(&self, old: Option<Entry>, new: Option<Entry>) -> io::Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        let mut folders = vec![(PathBuf::new(), old, new)];
        while let Some((folder, old, new)) = folders.pop() {
            let (old, new) = (self.children(old)?, self.children(new)?);
            for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                let pair = [old.get(name).copied(), new.get(name).copied()];
                if pair[0] == pair[1] {
                    continue;
                }
                if pair.iter().flatten().any(Entry::is_folder) {
                    folders.push((folder.join(name), pair[0], pair[1]));
                }
                if !pair.iter().flatten().all(Entry::is_folder) {
                    paths.push(folder.join(name));
                }
            }
        }
        paths.sort();
        Ok(paths)
    }

    /// Empty for anything but a folder.
    pub fn children(&self, entry: Option<Entry>) -> io::Result<Arc<Tree>> {
        // Git knows the empty tree without storing it.
        let is_stored = |entry: &Entry| entry.is_folder() && !entry.id.is_empty_tree();
        let Some(Entry { id, .. }) = entry.filter(is_stored) else {
            return Ok(Arc::default());
        };
        if let Some(known) = self.cache.lock().trees.get(&id) {
            return Ok(Arc::clone(known));
        }
        let content = self.objects.read(&id, Kind::Tree)?;
        let content = content.ok_or_else(|| missing(id))?;
        let mut tree = Tree::default();
        for child in TreeRefIter::from_bytes(&content, id.kind()) {
            let child = child.map_err(io::Error::other)?;
            let (kind, id) = (child.mode.kind(), child.oid.to_owned());
            tree.insert(OsStr::from_bytes(child.filename).into(), Entry { kind, id });
        }
        let tree = Arc::new(tree);
        let mut cache = self.cache.lock();
        (cache.with_room_for(tree.len()).trees).insert(id, Arc::clone(&tree));
        Ok(tree)
    }
}

pub(super) fn missing(id: ObjectId) -> io::Error {
    io::Error::other(format!(
        "git's object {id} is missing; fetch it, or run `git fsck`"
    ))
}
