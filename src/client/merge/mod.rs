//! Merges commits without a working tree. Git merges first, and leasefs then merges by node the
//! files in which git found a conflict.

pub mod driver;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use leasefs_api::RepoPath;
use leasefs_host::policy::Policy;
use leasefs_syntax::nodes::has_grammar;
use leasefs_syntax::verdict::merge_file;

use crate::git::{Git, GitError, RawChange, checked};

/// Commits that only stand for a tree need an author, also where the user has set none.
const IDENTITY: [(&str, &str); 4] = [
    ("GIT_AUTHOR_NAME", "leasefs"),
    ("GIT_AUTHOR_EMAIL", "leasefs@localhost"),
    ("GIT_COMMITTER_NAME", "leasefs"),
    ("GIT_COMMITTER_EMAIL", "leasefs@localhost"),
];

/// The merge that two saves of the file would get, if any.
pub fn by_node(policy: &Policy, path: &Path, [base, ours, theirs]: [&[u8]; 3]) -> Option<Vec<u8>> {
    let is_merged = !policy.is_whole(path) && !policy.is_unleased(path);
    is_merged.then(|| merge_file(path, base, ours, theirs).ok())?
}

/// The id of the merged tree, or the files that conflict.
pub type Merged = Result<String, Vec<RepoPath>>;

/// A mode and an object's id.
type Entry = (String, String);
/// A file in the merge base, in ours and in theirs.
type Sides = [Option<Entry>; 3];

pub struct Merger<'a> {
    /// Runs at the top of the repository.
    pub git: &'a Git,
    pub policy: &'a Policy,
}

fn is_file(mode: &str) -> bool {
    mode.starts_with("100")
}

impl Merger<'_> {
    /// A commit that is never kept, for git commands that take no tree.
    pub fn commit_for(&self, tree: &str, parents: &[&str]) -> Result<String, GitError> {
        let git = IDENTITY
            .iter()
            .fold(self.git.clone(), |git, (name, value)| {
                git.with_env(name, value)
            });
        let mut arguments = vec!["commit-tree", "--no-gpg-sign", "-m", "leasefs check", tree];
        arguments.extend(parents.iter().flat_map(|it| ["-p", it]));
        git.word(&arguments)
    }

    /// Stores the tree that is `tree` with these changes.
    pub fn apply<'a>(
        &self,
        tree: &str,
        changes: impl IntoIterator<Item = &'a RawChange>,
    ) -> Result<String, GitError> {
        let scratch = tempfile::tempdir()?;
        let git = self.git.with_index(&scratch.path().join("index"));
        let git = git.with_settings(&["core.splitIndex=false", "core.fsmonitor=false"]);
        git.run(&["read-tree", tree])?;
        git.output(
            &["update-index", "-z", "--index-info"],
            &RawChange::index_info(changes),
        )?;
        git.word(&["write-tree", "--missing-ok"])
    }

    /// `settled` gives the entry to take for a file that does not merge.
    pub fn merge<'a>(
        &self,
        [ours, theirs]: [&str; 2],
        settled: impl Fn(&Path) -> Option<&'a RawChange>,
    ) -> Result<Merged, GitError> {
        let ran = self
            .git
            .ask(&["merge-tree", "--write-tree", "-z", ours, theirs], b"")?;
        let has_conflicts = ran.status.code() == Some(1) && !ran.stdout.is_empty();
        let printed = if has_conflicts {
            ran.stdout
        } else {
            checked(Ok(ran))?
        };
        let (tree, files, is_only_text) = parse_merge(&printed);
        if !has_conflicts {
            return Ok(Ok(tree));
        }
        let (mut merged, mut taken, mut conflicts) = (Vec::new(), Vec::new(), Vec::new());
        for (path, sides) in &files {
            match (self.merge_sides(path, sides)?, settled(path)) {
                (Some(change), _) => merged.push(change),
                (None, Some(change)) => taken.push(change),
                (None, None) => conflicts.push(RepoPath(path.clone())),
            }
        }
        if !is_only_text && taken.is_empty() {
            return Ok(Err(files.into_keys().map(RepoPath).collect()));
        }
        if !conflicts.is_empty() {
            return Ok(Err(conflicts));
        }
        Ok(Ok(self.apply(&tree, merged.iter().chain(taken))?))
    }

    fn merge_sides(&self, path: &Path, sides: &Sides) -> Result<Option<RawChange>, GitError> {
        let [base, Some((our_mode, ours)), Some((their_mode, theirs))] = sides else {
            return Ok(None);
        };
        if !sides.iter().flatten().all(|(mode, _)| is_file(mode)) {
            return Ok(None);
        }
        let base_text = base.as_ref().map(|(_, id)| self.text(id)).transpose()?;
        let texts = [
            base_text.unwrap_or_default(),
            self.text(ours)?,
            self.text(theirs)?,
        ];
        let Some(text) = by_node(self.policy, path, texts.each_ref().map(Vec::as_slice)) else {
            return Ok(None);
        };
        let id = self.git.output(&["hash-object", "-w", "--stdin"], &text)?;
        let is_ours_unchanged = base.as_ref().is_some_and(|(mode, _)| mode == our_mode);
        Ok(Some(RawChange {
            path: path.to_owned(),
            mode: if is_ours_unchanged {
                their_mode
            } else {
                our_mode
            }
            .clone(),
            id: String::from_utf8_lossy(id.trim_ascii()).into_owned(),
        }))
    }

    fn text(&self, id: &str) -> Result<Vec<u8>, GitError> {
        self.git.output(&["cat-file", "blob", id], b"")
    }

    /// The addresses of the nodes that both sides have changed since `base`, one for each file.
    pub fn changed_twice(
        &self,
        base: &str,
        [ours, theirs]: [&str; 2],
    ) -> Result<Vec<String>, GitError> {
        let (ours, theirs) = (
            self.edited_files(base, ours)?,
            self.edited_files(base, theirs)?,
        );
        let mut addresses = Vec::new();
        for (path, [old, ours]) in ours.iter().filter(|(path, _)| has_grammar(path)) {
            if let Some([_, theirs]) = theirs.get(path)
                && let Err(conflict) = merge_file(
                    path,
                    &self.text(old)?,
                    &self.text(ours)?,
                    &self.text(theirs)?,
                )
                && !self.policy.is_unleased(path)
            {
                let whole_file = || RepoPath(path.clone()).to_string();
                addresses.push(
                    conflict
                        .address
                        .map_or_else(whole_file, |it| it.to_string()),
                );
            }
        }
        Ok(addresses)
    }

    /// The old and new blob of each file that was changed or renamed, by its old path.
    fn edited_files(
        &self,
        from: &str,
        to: &str,
    ) -> Result<BTreeMap<PathBuf, [String; 2]>, GitError> {
        let listed = self.git.output(
            &["diff-tree", "-r", "-z", "-M", "--diff-filter=MR", from, to],
            b"",
        )?;
        let (mut fields, mut files) = (listed.split(|byte| *byte == 0), BTreeMap::new());
        while let (Some(change), Some(path)) = (fields.next(), fields.next()) {
            let change = String::from_utf8_lossy(change);
            if let [_, mode, old, new, status] = Vec::from_iter(change.split(' '))[..] {
                if status.starts_with('R') {
                    fields.next();
                }
                if is_file(mode) {
                    files.insert(
                        OsStr::from_bytes(path).into(),
                        [old, new].map(str::to_owned),
                    );
                }
            }
        }
        Ok(files)
    }
}

/// Reads what `merge-tree -z` prints: the tree, the sides of each file with a conflict, and whether
/// every conflict is about a file's text.
fn parse_merge(printed: &[u8]) -> (String, BTreeMap<PathBuf, Sides>, bool) {
    let mut fields = printed.split(|byte| *byte == 0);
    let tree = String::from_utf8_lossy(fields.next().unwrap_or_default()).into_owned();
    let mut files = BTreeMap::<PathBuf, Sides>::new();
    for field in fields.by_ref().take_while(|it| !it.is_empty()) {
        let mut parts = field.splitn(4, |byte| matches!(byte, b' ' | b'\t'));
        let mut word = || String::from_utf8_lossy(parts.next().unwrap_or_default()).into_owned();
        let (entry, stage) = ((word(), word()), word());
        let sides = files
            .entry(OsStr::from_bytes(parts.next().unwrap_or_default()).into())
            .or_default();
        if let Some(side) = ["1", "2", "3"].iter().position(|it| *it == stage) {
            sides[side] = Some(entry);
        }
    }
    let mut kinds = fields.filter(|it| it.starts_with(b"CONFLICT") && it.ends_with(b")"));
    let is_only_text = kinds.all(|it| it == b"CONFLICT (contents)") && !files.is_empty();
    (tree, files, is_only_text)
}
