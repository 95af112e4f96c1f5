//! What the daemon answers. The content of a reply is what `--json` prints, so its fields are kept for good.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::event::display_as_json_name;
use super::{Bytes, Event, Figure, LogEntry, Overview, Party, Preview, Refusal, RepoPath};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "reply", content = "content")]
pub enum Reply {
    Done(Done),
    Status(Status),
    Overview(Box<Overview>),
    Preview(Preview),
    Nodes(Vec<NodeView>),
    Why(Why),
    Inbox(Inbox),
    Log(Vec<LogEntry>),
    Report(Report),
    Trends(Trends),
    Wait(Wait),
    Snapshot(Snapshot),
    Drafts(Vec<DraftView>),
    Draft(DraftText),
    Diff(Vec<AuthoredChange>),
    CommitPlan(CommitPlan),
    Unowned(Unowned),
    Handoffs(Vec<Negotiation>),
    Started(Party),
    Checkout(RepoPath),
}

/// Lets `Client::ask` take a reply apart by the type of its content.
macro_rules! contents {
    ($($variant:ident($content:ty)),* $(,)?) => {$(
        impl TryFrom<Reply> for $content {
            type Error = ();

            fn try_from(reply: Reply) -> Result<Self, ()> {
                match reply {
                    Reply::$variant(content) => Ok(content),
                    _ => Err(()),
                }
            }
        }
    )*};
}
contents!(
    Done(Done),
    Overview(Box<Overview>),
    Preview(Preview),
    Diff(Vec<AuthoredChange>),
    Status(Status),
    Nodes(Vec<NodeView>),
    Why(Why),
    Inbox(Inbox),
    Log(Vec<LogEntry>),
    Report(Report),
    Trends(Trends),
    Wait(Wait),
    Snapshot(Snapshot),
    Drafts(Vec<DraftView>),
    Draft(DraftText),
    CommitPlan(CommitPlan),
    Unowned(Unowned),
    Handoffs(Vec<Negotiation>),
    Started(Party),
    Checkout(RepoPath),
);

#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Failure {
    /// Exit code 1. The text gives the cause and the cure.
    #[error("{0}")]
    Error(String),
    /// Exit code 3: the caller may not do this.
    #[error("{0}")]
    Denied(String),
    /// Exit code 3.
    #[error("{0}")]
    Refused(Box<Refusal>),
}

impl Failure {
    /// For an error whose text already gives the cause and the cure.
    pub fn from_error(error: impl std::error::Error) -> Self {
        Self::Error(error.to_string())
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Done {
    /// May span lines; other people's text in it is already escaped.
    pub message: String,
    /// The nodes, files or zones affected.
    pub targets: Vec<String>,
    /// After an undo: the first and last ids for `retry FIRST --through LAST`, which takes it back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub way_back: Option<[u64; 2]>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub mount: MountView,
    pub you: Party,
    pub you_are_a_person: bool,
    pub sessions: Vec<SessionView>,
    pub leases: Vec<LeaseView>,
    pub zones: Vec<ZoneView>,
    /// Each session with uncommitted work, ended ones too.
    #[serde(default)]
    pub work: Vec<WorkView>,
    #[serde(default)]
    pub conflicts: Vec<super::Conflict>,
    /// A broken policy, an unreachable store, a database set aside.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MountView {
    /// The process that holds the mount.
    pub pid: u32,
    /// The process that judges saves, which `restart` replaces.
    #[serde(default)]
    pub engine_pid: u32,
    /// The mount point.
    pub root: RepoPath,
    /// The folder that is served: `root` itself, unless it was mounted `--at` another.
    pub source: RepoPath,
    pub branch: Option<String>,
    /// `sqlite` or `postgresql`.
    pub store: String,
    pub mode: String,
    pub autonomy_level: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SessionView {
    #[serde(flatten)]
    pub party: Party,
    /// `host:path` of the checkout where it last acted.
    pub checkout: String,
    pub branch: Option<String>,
    pub started: Timestamp,
    pub last_active: Timestamp,
    /// The agent's own id for the chat, where known.
    pub chat_id: Option<String>,
    /// Several chats may be acting as this one session.
    pub may_be_several_chats: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LeaseView {
    pub node_id: String,
    pub address: String,
    pub session: String,
    pub path: RepoPath,
    pub checkout: String,
    pub claimed: bool,
    pub since: Timestamp,
    pub expires: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkView {
    pub session: String,
    pub ended: bool,
    pub files: Vec<WorkFile>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkFile {
    pub path: RepoPath,
    /// False when it has syntax errors that HEAD's has not.
    pub parses: bool,
    /// It has not parsed since a save by this session.
    pub broke_it: bool,
    /// The branches that `commit --branch` has put this work on.
    #[serde(default)]
    pub sent: Vec<SentTo>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SentTo {
    pub branch: String,
    /// The session has changes in the file that the branch lacks.
    pub has_changed_since: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ZoneView {
    pub glob: String,
    pub session: String,
    pub since: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeView {
    pub node_id: String,
    pub address: String,
    pub kind: String,
    pub start_byte: usize,
    pub end_byte: usize,
    pub start_line: usize,
    pub end_line: usize,
    pub holder: Option<String>,
    /// The session whose zone the node lies in.
    #[serde(default)]
    pub zone_holder: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Why {
    pub refusal: Option<Refusal>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inbox {
    pub sentinel_events: Vec<Event>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub collisions_prevented: u64,
    pub conflicts_caught: u64,
    pub edits_coordinated: u64,
    pub coordinated_autonomously: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trends {
    pub from: Timestamp,
    pub to: Timestamp,
    pub figures: Vec<(Figure, Vec<u64>)>,
    /// Nodes with five collisions or more in the last week, worst first.
    pub hotspots: Vec<(String, u64)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Wait {
    /// The caller now holds every node of the target.
    pub held: bool,
    pub targets: Vec<String>,
    /// Who is in the way, while not `held`.
    pub holder: Option<Party>,
    /// Once `held`: what changed in the target since the caller last read it, as a unified diff.
    pub diff: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    /// A peer's hold blocks part of the file: exit code 3.
    pub blocked: bool,
    pub held: Vec<NodeView>,
    pub free: Vec<NodeView>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DraftView {
    pub id: u64,
    pub at: Timestamp,
    pub path: RepoPath,
    /// Who was refused, or who replaced the version.
    pub session: String,
    /// `refused`, `partial` (the writer stopped early), `merged` (it landed without its echoes),
    /// `landed` or `replaced`.
    pub state: String,
    pub reason: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DraftText {
    #[serde(flatten)]
    pub draft: DraftView,
    pub text: Bytes,
    /// What landing it would change, from the version it was made against.
    pub diff: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AuthoredChange {
    pub session: String,
    pub path: RepoPath,
    pub node_id: String,
    pub address: String,
    /// The session's own lines.
    pub diff: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CommitPlan {
    pub files: Vec<PlannedFile>,
    /// Whose lines come along, because the work sits on them.
    pub notes: Vec<String>,
    /// Whose work it is.
    #[serde(default)]
    pub session: String,
    /// The commit that it is on, if there is one.
    #[serde(default)]
    pub head: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Unowned {
    /// The paths in which no session has work.
    pub paths: Vec<RepoPath>,
    /// The paths that the session last staged by name, and in which no peer has work.
    pub staged: Vec<RepoPath>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlannedFile {
    /// Relative to the root.
    pub path: RepoPath,
    /// `None` removes the file.
    pub content: Option<crate::FileContent>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NegotiationState {
    Open,
    Countered,
    Accepted,
    Declined,
    Resolved,
    Expired,
}
display_as_json_name!(NegotiationState);

impl NegotiationState {
    pub fn is_live(self) -> bool {
        matches!(self, Self::Open | Self::Countered | Self::Accepted)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Negotiation {
    pub id: u64,
    pub state: NegotiationState,
    pub node_id: String,
    #[serde(default)]
    pub address: String,
    pub holder: String,
    pub requester: String,
    pub opened: Timestamp,
    /// When the wait that the requester was offered ends.
    pub wait_until: Option<Timestamp>,
    pub turns: Vec<Turn>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub at: Timestamp,
    pub state: NegotiationState,
    pub by: String,
    pub note: String,
}
