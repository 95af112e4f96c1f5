//! Makes the commits that a landing would add to the base. No ref moves and no file changes.

use leasefs_api::RepoPath;

use crate::git::{Git, GitError};
use crate::merge::Merger;

/// The last of the new commits, or the files that conflict.
pub type Rebased = Result<String, Vec<RepoPath>>;

pub struct Rebase<'a> {
    pub merger: &'a Merger<'a>,
    /// The workspace's HEAD.
    pub tip: &'a str,
    /// The newest commit below `tip` that is not the workspace's own.
    pub fork: &'a str,
    pub onto: &'a str,
}

impl Rebase<'_> {
    /// One commit for each of the workspace's, as `git rebase` makes them.
    pub fn each_commit(&self) -> Result<Rebased, GitError> {
        if self.fork == self.onto {
            return Ok(Ok(self.tip.to_owned()));
        }
        let whole = self.pick(self.fork, self.tip, self.onto)?;
        // After a squash merge, the commits would conflict with their own result.
        if whole == Ok(self.tree_of(self.onto)?) {
            return Ok(Ok(self.onto.to_owned()));
        }
        // A rebase would drop the merges, and with them the conflicts that they resolved.
        if !self.own_commits("--merges")?.is_empty() {
            return self.squashed();
        }
        let mut head = self.onto.to_owned();
        for commit in self.own_commits("--no-merges")? {
            let tree = match self.pick(&format!("{commit}^"), &commit, &head)? {
                Ok(tree) => tree,
                conflicts => return Ok(conflicts),
            };
            if tree != self.tree_of(&head)? {
                head = self.commit(&tree, &head, &[commit])?;
            }
        }
        Ok(Ok(head))
    }

    /// One commit, with the first one's author and the messages of all.
    pub fn squashed(&self) -> Result<Rebased, GitError> {
        Ok(match self.pick(self.fork, self.tip, self.onto)? {
            Ok(tree) if tree == self.tree_of(self.onto)? => Ok(self.onto.to_owned()),
            Ok(tree) => {
                let commits = Some(self.own_commits("--no-merges")?).filter(|it| !it.is_empty());
                Ok(self.commit(
                    &tree,
                    self.onto,
                    &commits.unwrap_or_else(|| vec![self.tip.to_owned()]),
                )?)
            }
            conflicts => conflicts,
        })
    }

    fn git(&self) -> &Git {
        self.merger.git
    }

    fn tree_of(&self, commit: &str) -> Result<String, GitError> {
        self.git()
            .word(&["rev-parse", &format!("{commit}^{{tree}}")])
    }

    /// Oldest first, without those whose patch the base has.
    fn own_commits(&self, kind: &str) -> Result<Vec<String>, GitError> {
        let (range, not_fork) = (
            format!("{}...{}", self.onto, self.tip),
            format!("^{}", self.fork),
        );
        let listed = self.git().word(&[
            "rev-list",
            "--reverse",
            "--topo-order",
            "--right-only",
            "--cherry-pick",
            kind,
            &range,
            &not_fork,
        ])?;
        Ok(listed.lines().map(str::to_owned).collect())
    }

    /// The tree of `head`, with the change from `from` to its descendant `to`.
    fn pick(&self, from: &str, to: &str, head: &str) -> Result<Rebased, GitError> {
        let ours = self
            .merger
            .commit_for(&format!("{head}^{{tree}}"), &[from])?;
        self.merger.merge([&ours, to], |_| None)
    }

    fn commit(&self, tree: &str, parent: &str, originals: &[String]) -> Result<String, GitError> {
        let show = |format: &str, commit: &str| {
            self.git().line(&[
                "show",
                "-s",
                "--no-show-signature",
                "--date=raw",
                format,
                commit,
                "--",
            ])
        };
        let mut git = self.git().clone();
        for (name, format) in [
            ("GIT_AUTHOR_NAME", "--format=%an"),
            ("GIT_AUTHOR_EMAIL", "--format=%ae"),
            ("GIT_AUTHOR_DATE", "--format=@%ad"),
        ] {
            git = git.with_env(name, show(format, &originals[0])?);
        }
        let messages = originals
            .iter()
            .map(|it| Ok(show("--format=%B", it)?.into_encoded_bytes()));
        let message = messages.collect::<Result<Vec<_>, GitError>>()?.join(&b'\n');
        let mut arguments = vec!["commit-tree", "-p", parent, tree];
        // `commit-tree` does not read this setting.
        let signs = git
            .word(&["config", "--type=bool", "commit.gpgSign"])
            .is_ok_and(|it| it == "true");
        arguments.extend(signs.then_some("--gpg-sign"));
        let id = git.output(&arguments, &message)?;
        Ok(String::from_utf8_lossy(id.trim_ascii()).into_owned())
    }
}
