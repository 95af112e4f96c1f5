//! A disk, a repository, a process table, a clock and a lease store, all in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use leasefs_api::ids::CommitId;
use leasefs_api::{FileMode, LogEntry};
use leasefs_authorship::Text;
use leasefs_engine::{Access, FileContent, Kind, Repository, User, World};
use leasefs_host::git::{Head, Index};
use leasefs_host::policy::Policy;
use leasefs_host::sessions::Process;
use leasefs_host::treatment::{is_inside_git, is_scratch};
use leasefs_mount::Treatment;
use leasefs_store::{Record, Store, StoreError, Update};
use parking_lot::{Mutex, MutexGuard};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct File {
    /// A symlink's is its target.
    pub text: String,
    pub mode: FileMode,
}

impl File {
    pub fn new(text: &str, mode: FileMode) -> Self {
        let text = text.to_owned();
        Self { text, mode }
    }

    fn found(&self) -> FileContent {
        FileContent::new(self.text.as_bytes().into(), self.mode)
    }
}

/// A folder is there for as long as it has a file.
pub type Tree = BTreeMap<String, File>;

pub fn text_at<'t>(tree: &'t Tree, path: &str) -> &'t str {
    tree.get(path).map_or("", |file| &file.text)
}

pub fn differing(one: &Tree, other: &Tree) -> BTreeSet<String> {
    let paths = one.keys().chain(other.keys());
    let differs = |path: &&String| one.get(*path) != other.get(*path);
    paths.filter(differs).cloned().collect()
}

pub fn set(tree: &mut Tree, path: &str, file: Option<File>) {
    match file {
        Some(file) => tree.insert(path.to_owned(), file),
        None => tree.remove(path),
    };
}

/// Commits are named by their places in `commits`.
#[derive(Clone, Copy)]
pub struct Stash {
    pub commit: usize,
    pub parent: usize,
}

#[derive(Default)]
pub struct State {
    pub now: Timestamp,
    pub disk: Tree,
    pub commits: Vec<Tree>,
    pub head: usize,
    /// Oldest first.
    pub stashes: Vec<Stash>,
    pub log: Vec<LogEntry>,
    /// By process id.
    is_alive: Vec<bool>,
    records: BTreeMap<(String, String), String>,
    revision: u64,
}

impl State {
    pub fn committed(&self) -> &Tree {
        &self.commits[self.head]
    }

    pub fn add_commit(&mut self, tree: Tree) -> usize {
        self.commits.push(tree);
        self.commits.len() - 1
    }

    pub fn spawn(&mut self) -> Process {
        self.is_alive.push(true);
        let pid = self.is_alive.len() as u32 - 1;
        Process { pid, started: 1 }
    }

    pub fn exit(&mut self, process: Process) {
        self.is_alive[process.pid as usize] = false;
    }

    pub fn pass(&mut self, milliseconds: i64) {
        self.now += SignedDuration::from_millis(milliseconds);
    }

    /// A stash keeps its untracked files with the rest, so it has no parents to look in.
    fn tree(&self, commit: &str) -> Option<&Tree> {
        self.commits.get(commit.parse::<usize>().ok()?)
    }
}

#[derive(Clone)]
pub struct Machine(Arc<Mutex<State>>);

impl Machine {
    pub fn new(committed: Tree) -> Self {
        Self(Arc::new(Mutex::new(State {
            now: Timestamp::constant(1_800_000_000, 0),
            disk: committed.clone(),
            commits: vec![committed],
            // Process 0 stands for an unknown caller.
            is_alive: vec![false],
            revision: 1,
            ..State::default()
        })))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    pub fn file(&self, path: &str) -> Option<File> {
        self.state().disk.get(path).cloned()
    }

    pub fn disk(&self) -> Tree {
        self.state().disk.clone()
    }

    pub fn committed(&self) -> Tree {
        self.state().committed().clone()
    }

    pub fn now(&self) -> Timestamp {
        self.state().now
    }
}

pub fn name(path: &(impl AsRef<Path> + ?Sized)) -> &str {
    path.as_ref().to_str().unwrap()
}

pub fn is_free(path: &str) -> bool {
    is_scratch(path.as_ref())
}

impl World for Machine {
    fn kind(&self, path: &Path) -> Option<Kind> {
        match self.file(name(path)) {
            Some(file) if file.mode == FileMode::Symlink => Some(Kind::Symlink),
            Some(_) => Some(Kind::File),
            None => (!self.list(path).ok()?.is_empty()).then_some(Kind::Folder),
        }
    }

    fn read(&self, path: &Path) -> io::Result<Option<FileContent>> {
        Ok(self.state().disk.get(name(path)).map(File::found))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, Kind)>> {
        let mut entries = Vec::new();
        for (path, file) in &self.state().disk {
            let rest = Path::new(path).strip_prefix(folder);
            let mut parts = rest.into_iter().flatten();
            let Some(first) = parts.next() else { continue };
            let kind = match (parts.next(), file.mode) {
                (Some(_), _) => Kind::Folder,
                (None, FileMode::Symlink) => Kind::Symlink,
                (None, _) => Kind::File,
            };
            entries.push((first.to_owned(), kind));
        }
        entries.dedup();
        Ok(entries)
    }

    fn allows(&self, _: User, _: &Path, _: Access) -> bool {
        true
    }

    fn treatment(&self, path: &Path, is_dir: bool, _: &Policy) -> Treatment {
        if is_inside_git(path) {
            Treatment::InPlace
        } else if !is_dir && is_scratch(path) {
            Treatment::Free
        } else {
            Treatment::Drafted
        }
    }

    fn is_leased(&self, path: &Path, policy: &Policy) -> bool {
        self.treatment(path, false, policy) == Treatment::Drafted && !policy.is_unleased(path)
    }

    fn forget_rules(&self) {}

    fn policy(&self) -> Result<Policy, String> {
        Ok(Policy::default())
    }

    fn is_alive(&self, process: Process) -> bool {
        self.state().is_alive[process.pid as usize]
    }

    fn repository(&self) -> Option<&dyn Repository> {
        Some(self)
    }
}

impl Repository for Machine {
    fn refs_stamp(&self) -> u64 {
        let state = self.state();
        let stash = state.stashes.last().map_or(0, |stash| stash.commit);
        (state.head << 16 | stash) as u64
    }

    fn head(&self) -> Head {
        Head {
            commit: Some(self.state().head.to_string().into()),
            branch: Some("main".to_owned()),
        }
    }

    fn stashes(&self) -> io::Result<Vec<CommitId>> {
        let id = |stash: &Stash| stash.commit.to_string().into();
        Ok(self.state().stashes.iter().rev().map(id).collect())
    }

    fn is_on_a_ref(&self, _: &str) -> io::Result<bool> {
        Ok(false)
    }

    fn is_merging(&self) -> bool {
        false
    }

    fn prefix(&self) -> &Path {
        Path::new("")
    }

    fn is_revision(&self, word: &str) -> bool {
        word.starts_with("HEAD")
    }

    fn parents(&self, _: &str) -> io::Result<Vec<CommitId>> {
        Ok(Vec::new())
    }

    /// Nothing is ever staged. A blob is named by its commit.
    fn index(&self) -> io::Result<Index> {
        let state = self.state();
        let entry = |path: &String| (path.into(), state.head.to_string());
        Ok(state.committed().keys().map(entry).collect())
    }

    fn trusts_modes(&self) -> bool {
        true
    }

    fn changed_paths(&self, from: &str, to: &str) -> io::Result<Vec<PathBuf>> {
        let state = self.state();
        let paths = differing(state.tree(from).unwrap(), state.tree(to).unwrap());
        Ok(paths.into_iter().map(PathBuf::from).collect())
    }

    fn file(&self, commit: &str, path: &Path) -> io::Result<Option<FileContent>> {
        let state = self.state();
        let file = state.tree(commit).and_then(|tree| tree.get(name(path)));
        Ok(file.map(File::found))
    }

    fn is_same_in_git(&self, commit: &str, path: &Path, text: &[u8]) -> io::Result<bool> {
        Ok(Repository::file(self, commit, path)?.is_some_and(|found| *found.text == *text))
    }

    fn blob(&self, id: &str, path: &Path) -> io::Result<Option<Text>> {
        Ok(Repository::file(self, id, path)?.map(|found| found.text))
    }
}

impl Store for Machine {
    fn changes(&mut self, since: u64) -> Result<Update, StoreError> {
        let state = self.state();
        let complete = since != state.revision;
        let records = state.records.iter().take_while(|_| complete);
        let records = records.map(|((kind, key), value)| Record {
            kind: kind.clone(),
            key: key.clone(),
            value: Some(value.clone()),
        });
        Ok(Update {
            revision: state.revision,
            now: state.now,
            complete,
            records: records.collect(),
        })
    }

    fn begin(&mut self, since: u64) -> Result<Update, StoreError> {
        self.changes(since)
    }

    fn commit(&mut self, records: &[Record], log: &[LogEntry]) -> Result<u64, StoreError> {
        let mut state = self.state();
        for Record { kind, key, value } in records.iter().cloned() {
            match value {
                Some(value) => state.records.insert((kind, key), value),
                None => state.records.remove(&(kind, key)),
            };
        }
        state.log.extend_from_slice(log);
        state.revision += u64::from(!records.is_empty() || !log.is_empty());
        Ok(state.revision)
    }
}
