//! What is said when git meets a peer's work, stash entry or commit.

use std::fmt::{self, Display, Formatter};

use jiff::Timestamp;

use super::answers::way_back;
use super::notices::Wording;
use super::{send, some_of};
use crate::ids::{EntryId, SessionId};
use crate::{Cause, Kind, Refusal, RepoPath, printable, shell_word};

const COMMIT_OWN: &str = "commit only your own changes: `leasefs commit -m MESSAGE`";

/// A next step for a pull that an ended session's work is in the way of.
pub fn move_work_out(owner: &str) -> String {
    format!(
        "move that work to a checkout of its own, then pull again: `leasefs workspace add NAME --take {}`",
        shell_word(owner)
    )
}

/// The next steps for a pull that the puller's own work is in the way of.
pub fn take_own_work_back(place: &str) -> Vec<String> {
    vec![
        format!("take your change back with `leasefs undo {}`, pull, and make it again", shell_word(place)),
        "move your work to a checkout of its own, and pull there: `leasefs workspace add NAME --take`".into(),
    ]
}

pub enum GitReason<'a> {
    Discards {
        command: &'a str,
        owner: &'a str,
        /// The owner has no lease on it.
        is_finished: bool,
        /// Git has changed no file yet.
        is_early: bool,
    },
    TakesStash {
        entry: usize,
        owner: &'a str,
        own_entry: Option<usize>,
    },
    /// `what` is a node's address, or a path.
    CommitTakesWork {
        what: &'a str,
        owner: &'a str,
    },
    Switched(Switched<'a>),
    /// The caller is about to switch the checkout to another branch.
    SwitchesUnder {
        peer: &'a str,
        /// Without work here, the peer is in the way because it switched to this branch.
        has_work: bool,
        branch: Option<&'a str>,
        start: Option<&'a str>,
    },
    UndoesCommit(Undone<'a>),
    PatchDeletes(NotDeleted<'a>),
    /// A commit's hook has taken uncommitted work out of the tree.
    SetAside {
        by: &'a str,
    },
}

#[derive(Clone, Copy)]
pub struct Switched<'a> {
    pub by: Option<&'a str>,
    pub from: Option<&'a str>,
    pub to: Option<&'a str>,
}

#[derive(Clone, Copy)]
pub struct Undone<'a> {
    pub commit: &'a str,
    pub maker: &'a str,
    /// The commit stays, and this file goes back to what it was before. Else it leaves the branch.
    pub reverted: Option<&'a RepoPath>,
}

#[derive(Clone, Copy)]
pub struct NotDeleted<'a> {
    pub path: &'a RepoPath,
    pub holder: &'a str,
}

impl Display for NotDeleted<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { path, holder } = self;
        write!(
            f,
            "`git apply` did not delete or move {path}, as {holder} holds part of it"
        )
    }
}

impl NotDeleted<'_> {
    fn next_step(&self) -> String {
        let path = self.path.to_string();
        format!("`leasefs wait {}`, and then remove it", shell_word(&path))
    }

    pub fn notice(&self) -> Wording {
        Wording {
            kind: Kind::Impact,
            detail: self.to_string(),
            action: self.next_step(),
        }
    }
}

fn short(commit: &str) -> &str {
    commit.get(..12).unwrap_or(commit)
}

impl Display for Switched<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let [from, to] = [self.from, self.to].map(|it| it.unwrap_or("a detached HEAD"));
        let by = self.by.unwrap_or("someone");
        write!(
            f,
            "{by} switched this checkout from {from} to {to} while you worked"
        )
    }
}

impl Display for Undone<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (commit, maker) = (short(self.commit), self.maker);
        match self.reverted {
            Some(path) => write!(f, "takes back what {maker} committed to {path} in {commit}"),
            None => write!(f, "takes {maker}'s commit {commit} off the branch"),
        }
    }
}

impl Undone<'_> {
    fn way_back(&self) -> String {
        format!("`git cherry-pick {}` brings it back", short(self.commit))
    }

    pub fn notice(&self, by: &str) -> Wording {
        let action = match self.reverted {
            Some(_) => {
                "the working tree still has your change; `git add` it and commit again".into()
            }
            None => self.way_back(),
        };
        Wording {
            kind: Kind::Impact,
            detail: format!("a git command by {by} {self}"),
            action,
        }
    }
}

impl GitReason<'_> {
    pub fn refusal(&self, path: &RepoPath, at: Timestamp) -> Refusal {
        let cause = match self {
            Self::Discards { .. } | Self::TakesStash { .. } | Self::UndoesCommit(_) => {
                Cause::DiscardsWork
            }
            Self::CommitTakesWork { .. }
            | Self::SwitchesUnder { .. }
            | Self::SetAside { .. }
            | Self::PatchDeletes(_) => Cause::Held,
            Self::Switched(_) => Cause::Stale,
        };
        Refusal {
            next: self.next_steps(),
            is_of_git: !matches!(self, Self::SetAside { .. }),
            ..Refusal::new(cause, path.clone(), self.sentence(), at)
        }
    }

    fn sentence(&self) -> String {
        match self {
            Self::Discards {
                command,
                owner,
                is_early,
                ..
            } => {
                let what = if *is_early {
                    "nothing was"
                } else {
                    "this file was not"
                };
                format!(
                    "`git {command}` would discard uncommitted work of {owner}, so {what} touched"
                )
            }
            Self::TakesStash { entry, owner, .. } => {
                format!(
                    "stash@{{{entry}}} is {owner}'s, as all sessions share one stash, so nothing was touched"
                )
            }
            Self::CommitTakesWork { what, owner } => {
                format!(
                    "this commit includes changes to {what}, which {owner} is still working on, so nothing was committed"
                )
            }
            Self::Switched(switched) => format!("{switched}, so nothing was committed"),
            Self::SwitchesUnder { peer, has_work, .. } => format!(
                "{peer} {} and shares this checkout's HEAD with you, so the branch was not switched",
                if *has_work {
                    "has uncommitted work here"
                } else {
                    "switched to this branch"
                }
            ),
            Self::UndoesCommit(undone) => format!("this {undone}, so nothing was committed"),
            Self::PatchDeletes(kept) => format!("{kept}, so nothing was staged"),
            Self::SetAside { by } => format!(
                "{by} is committing, and a commit hook has put all unstaged work aside; restoring it would overwrite this save"
            ),
        }
    }

    /// Best first.
    fn next_steps(&self) -> Vec<String> {
        let again = || "to do it anyway, run the same command again".to_owned();
        match self {
            Self::Discards { command, owner, is_finished, .. } => {
                let mut steps = match *command {
                    "merge" | "pull" | "rebase" => {
                        vec!["pull, and keep everyone's uncommitted changes: `leasefs pull`".into()]
                    }
                    "stash" => vec![
                        "stash files that only you changed: `git stash push -- FILE`".into(),
                        "to run a command without other sessions' changes: `leasefs try -- COMMAND`".into(),
                        "take back only your own edits: `leasefs undo --all`".into(),
                    ],
                    _ => vec![
                        "take back only your own edits: `leasefs undo --all`".into(),
                        "name files that only you changed: `git checkout -- FILE` or `git stash push -- FILE`".into(),
                    ],
                };
                steps.push(match is_finished {
                    true => format!("see that work with `leasefs diff --session {0}`; `leasefs adopt {0}` makes it yours", shell_word(owner)),
                    false => format!("send them a message: {}", send(owner)),
                });
                steps
            }
            Self::TakesStash { entry, own_entry, .. } => vec![
                match own_entry {
                    Some(own) => format!("name your own entry, as in `git stash pop stash@{{{own}}}`"),
                    None => "you have no entry in it; `git stash list` shows what there is".into(),
                },
                format!("use theirs and leave it there: `git stash apply stash@{{{entry}}}`"),
            ],
            Self::CommitTakesWork { .. } => vec![COMMIT_OWN.into()],
            Self::SwitchesUnder { branch, start, .. } => {
                let branch = branch.map_or("NAME".into(), |it| shell_word(it).to_string());
                let from = start.map_or(String::new(), |it| format!(" --from {}", shell_word(it)));
                vec![
                    format!("move your work to a checkout of its own, and go on in the folder that this prints: `leasefs workspace add {branch}{from} --take`"),
                    format!("stay here, and commit to the branch without switching: `leasefs commit --branch {branch} -m MESSAGE`"),
                ]
            }
            Self::Switched(Switched { from, .. }) => {
                let branch = from.map_or("NAME".into(), |it| shell_word(it).to_string());
                let own = format!("commit to your own branch: `leasefs commit --branch {branch} -m MESSAGE`");
                vec![own, again()]
            }
            Self::UndoesCommit(Undone { reverted: Some(_), .. }) => vec![
                COMMIT_OWN.into(),
                "your index is older than HEAD: `git reset`, then stage your changes again".into(),
                again(),
            ],
            Self::UndoesCommit(_) => vec![
                "HEAD is not your commit, as `git log -3` shows; make a new one: `leasefs commit -m MESSAGE`".into(),
                again(),
            ],
            Self::PatchDeletes(kept) => vec![kept.next_step()],
            Self::SetAside { .. } => vec!["wait a few seconds, then re-read the file and redo the edit".into()],
        }
    }
}

/// For the standard error of a git command that was let through.
pub enum GitHint<'a> {
    TookWork {
        command: &'a str,
        owners: &'a [SessionId],
        paths: &'a [String],
        entries: [EntryId; 2],
    },
    TookStash {
        owner: &'a str,
        commit: &'a str,
    },
    CommitsWork(&'a [SessionId]),
    Switched(Switched<'a>),
    UndidCommit(Undone<'a>),
    PatchKeepsFile(NotDeleted<'a>),
    /// Git's own advice is to stash or commit everyone's work.
    PullInstead {
        rebases: bool,
    },
}

impl GitHint<'_> {
    pub fn notice(&self) -> Wording {
        Wording {
            kind: Kind::Impact,
            detail: self.sentence(),
            action: "run that command, unless you meant to remove the work".into(),
        }
    }

    fn sentence(&self) -> String {
        match self {
            Self::TookWork {
                command,
                owners,
                paths,
                entries: [first, last],
            } => format!(
                "`git {command}` took the uncommitted work of {} out of {}; {} brings all of it back, owners included",
                some_of(owners),
                some_of(paths),
                way_back(*first, *last)
            ),
            Self::TookStash { owner, commit } => format!(
                "this takes {owner}'s entry off the stash; `git stash store {commit}` puts it back"
            ),
            Self::CommitsWork(owners) => {
                format!(
                    "this commit takes in the uncommitted work of {}",
                    some_of(owners)
                )
            }
            Self::PatchKeepsFile(NotDeleted { path, holder }) => format!(
                "{holder} holds part of {path}, so a patch may change the rest, but does not delete or move it; `leasefs status` shows the lease"
            ),
            Self::PullInstead { rebases } => format!(
                "if git refuses because of uncommitted changes, do not stash them; `leasefs pull{}` keeps everyone's in place",
                if *rebases {
                    " --rebase [REMOTE BRANCH]"
                } else {
                    ""
                }
            ),
            Self::Switched(switched) => switched.to_string(),
            Self::UndidCommit(undone) if undone.reverted.is_some() => format!("this {undone}"),
            Self::UndidCommit(undone) => format!("this {undone}; {}", undone.way_back()),
        }
    }
}

impl Display for GitHint<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "leasefs: {}", printable(&self.sentence()))
    }
}
