//! What the dashboard asks for and does. These values may change from one release to the next.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    DraftView, FileChange, LeaseView, Negotiation, NodeView, Page, Party, RepoPath, Scope, Status,
    ZoneView,
};

/// Long lists are narrowed and paged where they are kept, so that looking does not hold up saves.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OverviewQuery {
    pub scope: Scope,
    pub lease_page: usize,
    pub draft_page: usize,
    pub message_page: usize,
    /// Node ids whose present addresses are wanted.
    pub node_ids: BTreeSet<String>,
    /// Sessions whose kind and intent are wanted though they have ended.
    pub ended: BTreeSet<String>,
    pub wants_chats: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Overview {
    /// With no leases or zones, and only the work of the scope's session.
    pub status: Status,
    pub survey: Survey,
    /// The nodes of each file that the survey's leases are in.
    pub outlines: BTreeMap<RepoPath, Vec<NodeView>>,
    /// For every session that has any.
    pub work: Vec<WorkSummary>,
    /// Newest first.
    pub drafts: Page<Tries>,
    /// Of live sessions that keep being refused, whatever the scope. These count only the tries
    /// since the last landing.
    pub stuck: Vec<Tries>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkSummary {
    pub session: String,
    pub ended: bool,
    pub files: usize,
    /// How many of them it left unparsable.
    pub broken: usize,
    pub is_in_scope: bool,
}

/// One session's drafts of one file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tries {
    pub latest: DraftView,
    pub count: usize,
}

/// The ledger's part of an overview. Its lists are narrowed to the query's scope.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Survey {
    /// By path.
    pub leases: Page<LeaseView>,
    /// For every session that holds any.
    pub lease_counts: BTreeMap<String, usize>,
    /// The sessions with a lease or zone in scope.
    pub holders: BTreeSet<String>,
    /// Oldest first.
    pub zones: Vec<ZoneView>,
    /// The zone over each file of `leases` that lies in one.
    pub covered: BTreeMap<RepoPath, ZoneView>,
    /// Oldest first.
    pub handoffs: Vec<HandoffView>,
    /// How many wait for an answer, whatever the scope.
    pub open_handoffs: usize,
    /// The messages that a person has yet to read, whatever the scope. Oldest first.
    pub replies: Vec<MessageView>,
    /// Of the query's ended sessions, as they last were.
    pub ended: Vec<Party>,
    /// The session of each chat, past or present, if the query wants them.
    pub chats: BTreeMap<String, String>,
    pub waits: BTreeSet<WaitView>,
    /// Newest first.
    pub messages: Page<MessageView>,
    /// By id, for those of the query's nodes that have been renamed or moved.
    pub addresses: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HandoffView {
    pub negotiation: Negotiation,
    pub path: RepoPath,
    /// The requester wants the node freed, and does not want it.
    pub only_frees: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WaitView {
    pub waiter: String,
    pub holder: String,
    /// A node's address, or `zone:` and a glob.
    pub subject: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MessageView {
    pub id: u64,
    pub at: Timestamp,
    pub from: String,
    pub to: String,
    pub text: String,
    /// The addressee has been given it.
    pub is_read: bool,
    /// The addressee ended first.
    pub is_abandoned: bool,
    pub is_for_a_person: bool,
}

/// Ties a request that changes files to what a person has seen of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Review {
    /// Nothing changes, and the reply is a [`Preview`].
    Preview,
    /// It is carried out only if its preview would still have this digest.
    Confirm(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Preview {
    pub files: Vec<FileChange>,
    /// What the files alone do not show.
    pub notes: Vec<String>,
    pub digest: String,
}

/// What a person does to something that was on show. Nodes are named by id, never by address, and
/// nothing happens unless `holder` still holds it. Without one, whoever holds it is meant.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "action")]
pub enum Order {
    Approve {
        negotiation: u64,
        holder: Option<String>,
    },
    Decline {
        negotiation: u64,
        holder: Option<String>,
    },
    /// Asks the holder to free the node.
    Yield {
        target: String,
        holder: Option<String>,
    },
    Break {
        target: String,
        holder: Option<String>,
    },
    /// Ends that zone alone: no lease or zone inside it.
    BreakZone {
        glob: String,
        holder: Option<String>,
    },
    /// Unlike `Request::Send`, fails if the session has ended.
    Send {
        session: String,
        text: String,
    },
    MarkRead {
        message: u64,
    },
}
