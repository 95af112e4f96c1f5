//! What the engine asks of git. The scenario tests answer from a simulated repository.

use std::io;
use std::path::{Path, PathBuf};

use leasefs_api::ids::CommitId;
use leasefs_authorship::Text;
use leasefs_host::git::{Head, Index, Repo, Tip};
use leasefs_host::workspace::Record;

use crate::large_file;
use crate::world::FileContent;

pub trait Repository {
    /// Quick, and differs whenever HEAD, its branch or the stash has moved.
    fn refs_stamp(&self) -> u64;
    fn head(&self) -> Head;
    /// Newest first.
    fn stashes(&self) -> io::Result<Vec<CommitId>>;
    fn is_merging(&self) -> bool;
    /// From the top of the working tree to the checkout's root.
    fn prefix(&self) -> &Path;
    /// Whether git would take a word on its command line for a commit, and not for a path.
    fn is_revision(&self, word: &str) -> bool;
    fn parents(&self, commit: &str) -> io::Result<Vec<CommitId>>;
    /// Whether a branch or a tag has the commit already.
    fn is_on_a_ref(&self, commit: &str) -> io::Result<bool>;
    fn index(&self) -> io::Result<Index>;
    fn trusts_modes(&self) -> bool;
    /// Sorted.
    fn changed_paths(&self, from: &str, to: &str) -> io::Result<Vec<PathBuf>>;
    /// As checking out the commit would write it.
    fn file(&self, commit: &str, path: &Path) -> io::Result<Option<FileContent>>;
    /// Whether git's conversions, such as of line ends, make `text` into what the commit has.
    fn is_same_in_git(&self, commit: &str, path: &Path, text: &[u8]) -> io::Result<bool>;
    /// As checking it out at `path` would write it.
    fn blob(&self, id: &str, path: &Path) -> io::Result<Option<Text>>;

    /// `None` for a repository that has no branches to compare.
    fn ancestry(&self) -> Option<&dyn Ancestry> {
        None
    }
}

/// Where branches stand against each other.
pub trait Ancestry {
    fn workspace(&self) -> Option<Record>;
    fn tip(&self, base: &str) -> io::Result<Option<Tip>>;
    /// Quick, and differs whenever one of these refs has moved.
    fn stamp_of(&self, refs: &[String]) -> u64;
    fn merge_base(&self, commits: [&CommitId; 2]) -> io::Result<Option<CommitId>>;
    fn names_in(&self, commit: &str, folder: &Path) -> io::Result<Vec<String>>;
}

impl Ancestry for Repo {
    fn workspace(&self) -> Option<Record> {
        self.workspace()
    }

    fn tip(&self, base: &str) -> io::Result<Option<Tip>> {
        self.tip(base)
    }

    fn stamp_of(&self, refs: &[String]) -> u64 {
        self.stamp_of(refs)
    }

    fn merge_base(&self, commits: [&CommitId; 2]) -> io::Result<Option<CommitId>> {
        self.merge_base(commits)
    }

    fn names_in(&self, commit: &str, folder: &Path) -> io::Result<Vec<String>> {
        self.names_in(commit, folder)
    }
}

impl Repository for Repo {
    fn ancestry(&self) -> Option<&dyn Ancestry> {
        Some(self)
    }

    fn refs_stamp(&self) -> u64 {
        self.stamp().refs
    }

    fn head(&self) -> Head {
        self.head()
    }

    fn stashes(&self) -> io::Result<Vec<CommitId>> {
        self.stashes()
    }

    fn is_merging(&self) -> bool {
        self.is_merging()
    }

    fn prefix(&self) -> &Path {
        self.prefix()
    }

    fn is_revision(&self, word: &str) -> bool {
        self.is_revision(word)
    }

    fn parents(&self, commit: &str) -> io::Result<Vec<CommitId>> {
        self.parents(commit)
    }

    fn is_on_a_ref(&self, commit: &str) -> io::Result<bool> {
        self.is_on_a_ref(commit)
    }

    fn index(&self) -> io::Result<Index> {
        self.index()
    }

    fn trusts_modes(&self) -> bool {
        self.trusts_modes()
    }

    fn changed_paths(&self, from: &str, to: &str) -> io::Result<Vec<PathBuf>> {
        self.changed_paths(from, to)
    }

    fn file(&self, commit: &str, path: &Path) -> io::Result<Option<FileContent>> {
        Ok(self
            .file(commit, path)?
            .map(|it| FileContent::new(large_file::of_bytes(it.text), it.mode)))
    }

    fn is_same_in_git(&self, commit: &str, path: &Path, text: &[u8]) -> io::Result<bool> {
        self.is_same_in_git(commit, path, text)
    }

    fn blob(&self, id: &str, path: &Path) -> io::Result<Option<Text>> {
        Ok(self.blob_by_id(id, path)?.map(large_file::of_bytes))
    }
}
