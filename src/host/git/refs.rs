//! HEAD, the stash, and whether a merge is under way.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::{fs, io};

use gix_ref::Target;
use leasefs_api::ids::CommitId;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::config::Settings;
use super::layout::{Layout, version};
use super::process;
use super::ref_write::STASH;

/// As many as git follows.
const MOST_SYMBOLIC_REFS: usize = 5;

/// Compared with an earlier one, it says cheaply whether git has done anything since.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    /// Changes when HEAD, its branch or the stash moves.
    pub refs: u64,
    pub index: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Head {
    /// `None` before the first commit.
    pub commit: Option<CommitId>,
    /// `None` when HEAD is detached.
    pub branch: Option<String>,
}

pub(super) struct Refs {
    layout: Arc<Layout>,
    hash: gix_hash::Kind,
    /// gix reads no reftable, so git is asked, and each answer is kept until a ref moves.
    reftable: Option<Mutex<Answers>>,
}

#[derive(Default)]
struct Answers {
    stamp: u64,
    lines: FxHashMap<&'static str, Vec<String>>,
}

impl Refs {
    pub fn new(layout: &Arc<Layout>, settings: &Settings) -> Self {
        Self {
            layout: Arc::clone(layout),
            hash: settings.hash,
            reftable: settings.has_reftable.then(Mutex::default),
        }
    }

    pub fn stamp(&self) -> u64 {
        let layout = &self.layout;
        let head = fs::read(layout.in_git_dir("HEAD")).unwrap_or_default();
        let branch = (head.strip_prefix(b"ref: "))
            .and_then(|name| {
                fs::read(layout.in_common_dir(OsStr::from_bytes(name.trim_ascii()))).ok()
            })
            .unwrap_or_default();
        let tables = "reftable/tables.list";
        let shared = ["packed-refs", STASH, "logs/refs/stash", tables];
        let files = shared.map(|name| layout.in_common_dir(name));
        let files = version(files.into_iter().chain([layout.in_git_dir(tables)]));
        xxhash_rust::xxh3::xxh3_64_with_seed(&[head, branch].concat(), files)
    }

    pub fn head(&self) -> Head {
        let (commit, branch) = match &self.reftable {
            Some(answers) => (
                self.first_line(answers, "rev-parse -q --verify HEAD"),
                self.first_line(answers, "symbolic-ref -q HEAD"),
            ),
            None => self.head_in_files(),
        };
        Head {
            commit: commit.map(CommitId::from),
            branch: branch.map(|name| name.strip_prefix("refs/heads/").unwrap_or(&name).to_owned()),
        }
    }

    fn head_in_files(&self) -> (Option<String>, Option<String>) {
        let store = self.files();
        let mut found = store.try_find("HEAD");
        let mut branch = None;
        for _ in 0..MOST_SYMBOLIC_REFS {
            match found.ok().flatten().map(|reference| reference.target) {
                Some(Target::Symbolic(name)) => {
                    found = store.try_find(name.as_bstr());
                    branch = Some(name.to_string());
                }
                Some(Target::Object(id)) => return (Some(id.to_string()), branch),
                None => break,
            }
        }
        (None, branch)
    }

    /// Newest first.
    pub fn stashes(&self) -> io::Result<Vec<CommitId>> {
        if let Some(answers) = &self.reftable {
            let ids = self.lines(answers, "rev-list --walk-reflogs refs/stash --")?;
            return Ok(ids.into_iter().map(CommitId::from).collect());
        }
        let mut text = Vec::new();
        let log = self.files().reflog_iter(STASH, &mut text);
        let lines = log.map_err(io::Error::other)?.into_iter().flatten();
        // Like git, pass over a line that is damaged or still being written.
        let mut ids: Vec<CommitId> = (lines.flatten())
            .map(|line| line.new_oid.to_string().into())
            .collect();
        ids.reverse();
        Ok(ids)
    }

    /// Whether a name, which may be short, is a ref's.
    pub fn has(&self, name: &str) -> bool {
        if self.reftable.is_none() {
            return matches!(self.files().try_find(name), Ok(Some(_)));
        }
        let question = format!("rev-parse -q --verify --end-of-options {name}");
        !name.contains(' ') && matches!(process::read_refs(&self.layout, &question), Ok(Some(_)))
    }

    pub fn is_merging(&self) -> bool {
        let files = [
            "MERGE_HEAD",
            "CHERRY_PICK_HEAD",
            "REVERT_HEAD",
            "rebase-merge",
            "rebase-apply",
        ];
        let picks = [
            "rev-parse -q --verify CHERRY_PICK_HEAD",
            "rev-parse -q --verify REVERT_HEAD",
        ];
        (files.iter()).any(|name| self.layout.in_git_dir(name).exists())
            || self.reftable.as_ref().is_some_and(|answers| {
                (picks.iter()).any(|question| self.first_line(answers, question).is_some())
            })
    }

    /// Made for each question, since a store that stayed would keep `packed-refs` open.
    fn files(&self) -> gix_ref::file::Store {
        let Layout {
            git_dir,
            common_dir,
            ..
        } = &*self.layout;
        let [own, common] = [git_dir, common_dir].map(|folder| self.layout.reach(folder));
        if own == common {
            gix_ref::file::Store::at(own, self.hash)
        } else {
            gix_ref::file::Store::for_linked_worktree(own, common, self.hash)
        }
    }

    fn first_line(&self, answers: &Mutex<Answers>, question: &'static str) -> Option<String> {
        self.lines(answers, question).ok()?.into_iter().next()
    }

    fn lines(&self, answers: &Mutex<Answers>, question: &'static str) -> io::Result<Vec<String>> {
        let mut answers = answers.lock();
        let stamp = self.stamp();
        if std::mem::replace(&mut answers.stamp, stamp) != stamp {
            answers.lines.clear();
        }
        if let Some(known) = answers.lines.get(question) {
            return Ok(known.clone());
        }
        let printed = process::read_refs(&self.layout, question)?.unwrap_or_default();
        let printed = String::from_utf8_lossy(&printed);
        let lines: Vec<_> = printed.lines().map(str::to_owned).collect();
        answers.lines.insert(question, lines.clone());
        Ok(lines)
    }
}
