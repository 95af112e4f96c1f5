//! The one classification of git's commands.

/// What a git command does to the working tree and to HEAD.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GitEffect {
    /// It locks the index only to refresh the times in it. A file that it writes is its output.
    Reads,
    /// It changes the index, and no file.
    Stages,
    /// It changes files as any edit tool does.
    Edits,
    /// It applies a patch.
    Patches,
    /// It deletes files.
    Removes,
    /// It writes files as the index or a commit has them, and HEAD stays.
    Restores,
    /// It takes unchanged files out of the tree, or puts them back.
    Narrows,
    /// It moves HEAD to a commit that exists, and may write that commit's files.
    Switches,
    /// It makes a commit from the index.
    Commits,
    /// It makes the changes of other commits again, as the caller's commits.
    Replays,
    /// It joins HEAD with another branch.
    Merges,
    /// It points a ref at any commit, and leaves the index and the files alone.
    SetsRef,
    /// An alias, a misspelling that git corrects, or a command that needs no rule of its own.
    Unknown,
}

impl GitEffect {
    pub fn of(subcommand: &str) -> Self {
        match subcommand {
            "archive" | "blame" | "describe" | "diff" | "diff-files" | "diff-index"
            | "format-patch" | "grep" | "log" | "ls-files" | "show" | "status" => Self::Reads,
            "add" | "stage" | "update-index" => Self::Stages,
            "config" | "merge-file" | "mv" => Self::Edits,
            "apply" => Self::Patches,
            "clean" | "rm" => Self::Removes,
            "checkout-index" | "clone" | "read-tree" | "restore" | "worktree" => Self::Restores,
            "sparse-checkout" => Self::Narrows,
            "bisect" | "checkout" | "reset" | "stash" | "switch" => Self::Switches,
            "commit" => Self::Commits,
            "am" | "cherry-pick" | "revert" => Self::Replays,
            "merge" | "pull" | "rebase" => Self::Merges,
            "update-ref" => Self::SetsRef,
            _ => Self::Unknown,
        }
    }

    /// Whether the files that it writes are versions that git has, and not the caller's edits.
    pub fn checks_out(self) -> bool {
        !matches!(
            self,
            Self::Reads | Self::Edits | Self::Patches | Self::Removes
        )
    }

    pub fn may_move_head(self) -> bool {
        self.makes_commits() || matches!(self, Self::Switches | Self::SetsRef)
    }

    /// Such a command puts its commits on the HEAD of the checkout that it runs in.
    pub fn makes_commits(self) -> bool {
        matches!(self, Self::Commits | Self::Replays | Self::Merges)
    }
}
