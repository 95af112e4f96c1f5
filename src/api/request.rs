//! What a client can ask of the daemon. The daemon learns who asks from the kernel, never from here.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::wording::errors::Problem;
use super::{
    Bytes, Failure, FileContent, LogQuery, Order, OverviewQuery, PlannedFile, RepoPath, Review,
};

/// The mount takes a request of twice this, which leaves room for JSON's escapes.
const LARGEST_BATCH: usize = 32 << 20;

/// One request to `.leasefs/control`. The answer is a JSON `Result<Reply, Failure>`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Envelope {
    /// The mount point as the client sees it, for absolute paths.
    pub root: RepoPath,
    /// The client's working directory, relative to `root`.
    pub directory: RepoPath,
    /// Which of its process's chats an agent's hook or MCP call speaks for.
    pub chat: Option<Chat>,
    /// Only for `Undo` and `Retry`.
    #[serde(default)]
    pub review: Option<Review>,
    pub request: Request,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Chat {
    pub agent_kind: String,
    pub id: String,
    pub subagent: Option<String>,
}

/// Paths and targets are as the user typed them. A target is a node (address, id or `FILE::name`),
/// a file, a folder or a glob. The reply is [`Done`](super::Reply::Done) unless one is named.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Gives `Status`.
    Status,
    /// Gives `Status` with no leases, zones or work, which after a bulk change take long to list.
    BriefStatus,
    /// Gives `Overview`.
    Overview(OverviewQuery),
    /// Gives `Diff`: what the session's newest refused draft of the node would change in it.
    DraftOfNode {
        session: String,
        path: RepoPath,
        node_id: String,
    },
    /// Only a person may give one.
    Order(Order),
    /// Gives `Checkout`: the top of the one that the client is in, from the mount's root.
    Checkout,
    /// Gives `Nodes`.
    Nodes {
        path: RepoPath,
    },
    /// Gives `Why`: the caller's last refusal.
    Why,
    /// Gives `Inbox`, and marks it delivered unless `peek`.
    Inbox {
        peek: bool,
    },
    /// Gives `Log`.
    Log(LogQuery),
    /// Gives `Report`.
    Report {
        window: Duration,
    },
    /// Gives `Trends`: each figure in `buckets` equal steps, and the week's hotspots.
    Trends {
        window: Duration,
        buckets: u32,
    },

    Claim {
        target: RepoPath,
    },
    /// Without a target, all that the caller holds. Only a person may `force` a peer's lease.
    Release {
        target: Option<RepoPath>,
        force: bool,
    },
    /// Joins the queue, or stays in it, and gives `Wait` at once. A place that is not asked about
    /// for five seconds is given up.
    Wait {
        target: RepoPath,
    },
    StopWaiting,
    /// Gives `Snapshot`.
    Snapshot {
        path: RepoPath,
    },
    Intent {
        text: String,
    },

    /// Gives `Drafts`: refused drafts, or else replaced versions, newest first.
    Drafts {
        replaced: bool,
        path: Option<RepoPath>,
        limit: u32,
    },
    /// Gives `Draft`.
    Draft {
        id: u64,
    },
    /// Lands a draft (the caller's last by default) or brings back a replaced version.
    Retry {
        id: Option<u64>,
        exact: bool,
        /// Also brings back what the same session replaced from `id` up to this.
        #[serde(default)]
        through: Option<u64>,
    },
    /// Gives `Diff`.
    Diff {
        session: Option<String>,
    },
    /// Deletes all that is kept of a file's past. Only a person may.
    Purge {
        path: RepoPath,
    },
    Undo(UndoScope),
    /// Gives `CommitPlan`: HEAD's files with only the caller's changes, or `session`'s.
    CommitPlan {
        session: Option<String>,
    },
    /// Gives `CommitPlan`, only to be looked at: anyone's work, with any lines that it sits on.
    Work {
        session: Option<String>,
    },
    /// Lands all of the changes or none. A person may do so as `session`.
    Batch {
        files: Vec<FileChange>,
        session: Option<String>,
    },
    /// Merges the change between two commits into `paths`, which have uncommitted changes. The
    /// caller then has git check out the other files, and move HEAD.
    Pull {
        from: String,
        to: String,
        paths: Vec<RepoPath>,
        /// Files of `from`, with the work that went to a branch and that `to` has.
        returned: Vec<PlannedFile>,
    },
    /// Gives `Unowned`, for paths that git says have changed.
    Unowned {
        session: String,
        paths: Vec<RepoPath>,
    },
    /// Makes a session's work the caller's, or `to`'s.
    Adopt {
        session: String,
        to: Option<String>,
    },
    /// From the pre-commit hook. Refused when the commit holds a peer's leased node.
    CheckCommit {
        files: Vec<StagedFile>,
    },
    Sync {
        path: Option<RepoPath>,
    },

    Send {
        session: String,
        text: String,
    },
    Watch {
        target: RepoPath,
    },
    Yield {
        target: RepoPath,
    },
    /// Gives `Handoffs`.
    Handoffs,
    Decide {
        negotiation: u64,
        decision: Decision,
    },
    SimulateCollision {
        node: String,
        peer_agent: String,
    },

    /// Ties a session to the calling process until it exits. Gives `Started`.
    StartRun {
        name: Option<String>,
        kind: Option<String>,
        intent: Option<String>,
        human: bool,
    },
    EndRun {
        session: String,
    },
    /// A hook says that a tool is about to run, or has. `id` makes a repeated call harmless.
    Tool {
        id: String,
        running: bool,
        paths: Vec<RepoPath>,
    },
    /// Refused if the caller's save of `text` (`None`: its removal) would be. Nothing lands.
    Predict {
        path: RepoPath,
        text: Option<Bytes>,
    },
    /// Gives `Why`: the caller's last refusal, unless a hook has been given it already.
    NewRefusal,
    /// A hook says that the chat has ended.
    EndChat,
    /// Ends stale sessions and interest now.
    Sweep,
    /// What `check` found among the `checked` changes. It replaces what was known of those. A set of
    /// one fails by itself. Gives `Done`.
    Checked {
        checked: Vec<String>,
        failures: Vec<super::FailingSet>,
    },
    /// Replaces the engine with the installed binary's. The front answers this one itself.
    Restart,
}

impl Request {
    pub fn batch(files: Vec<FileChange>, session: Option<String>) -> Result<Self, Failure> {
        let sides = files
            .iter()
            .flat_map(|it| [&it.before, &it.after])
            .flatten();
        if sides.map(|it| it.text.len()).sum::<usize>() > LARGEST_BATCH {
            return Err(Problem::LargeBatch(LARGEST_BATCH >> 20).into());
        }
        Ok(Self::Batch { files, session })
    }
}

/// `None` is a file that is not there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileChange {
    /// Relative to the root.
    pub path: RepoPath,
    pub before: Option<FileContent>,
    pub after: Option<FileContent>,
    /// The permission bits, if the file is new or they have changed.
    #[serde(default)]
    pub permissions: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UndoScope {
    LastSave,
    Target(RepoPath),
    All,
    /// All of that session's work.
    Session(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    /// A person moves the lease.
    Approve,
    /// The holder hands over, or the requester agrees to the wait it was offered.
    Accept,
    Decline,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StagedFile {
    /// Relative to the root.
    pub path: RepoPath,
    /// The staged blob's object id; `None` for a deletion.
    pub blob: Option<String>,
}
