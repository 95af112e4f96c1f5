//! Every fixed span of time that a rule of the engine goes by, with its reason. Spans that a
//! repository can set are in its policy, and time-outs stand beside the waits that they end.

use std::time::Duration;

use jiff::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Timer {
    /// A session's activity, and a request that is repeated, are stored no more finely than this,
    /// so that polling writes nothing.
    ActivityGrain,
    /// A hook may never report a tool's end, so a tool counts as running for this long at most.
    LongestTool,
    /// How often a checkout shows the others that it is alive.
    Heartbeat,
    /// A checkout that has missed a few heartbeats may be working on, cut off, so its sessions
    /// keep their leases.
    Silence,
    /// A waiting client asks again and again; one that has not asked for this long has gone.
    WaiterPatience,
    /// The wait offered while the holder's tool runs, when `protect_holder` is shorter still.
    ShortestWait,
    /// Messages are counted over this span, to protect the reader's context.
    MessageRate,
    /// Collisions at a node are counted over this span, to advise splitting one that keeps colliding.
    CollisionTally,
    /// An ended negotiation stays this long, for `handoff list`.
    EndedNegotiation,
    /// A running agent stays listed this long while it idles, since its user may come back.
    IdleAgent,
    /// A mounted checkout that has gone quiet may be a sleeping laptop, so it is kept this long.
    QuietCheckout,
    /// An unread notice waits this long, for a chat that is resumed.
    UnreadNotice,
    /// An uncommitted change keeps its author this long, which outlasts a holiday.
    UncommittedEdit,
    /// The id of a deleted node is not reused while an uncommitted change may still name it.
    RetiredName,
    /// A new file may be a temporary one, and a removal half of a save. Nothing says when either
    /// has become what it seems, so it counts after this long.
    UnsettledFile,
    /// What git wrote is compared with HEAD when git exits, or once it has been quiet this long,
    /// as it is while it waits for an editor.
    LongestGit,
    /// A shell's next command comes within this long of a refusal that it did not notice.
    UnheardRefusal,
    /// A tool that is refused tries another way of saving within this long, before its model hears.
    ToolRetry,
    /// Reading shows that an agent is there, which the ledger is told at most this often.
    ReaderPresence,
    /// What a session read this long ago is not brought back after a restart.
    StoredRead,
    /// Discarded or stashed work keeps its owners for as long as the journal keeps its text.
    ShelvedWork,
    /// A commit is kept from being undone by a peer for this long, and then counts as history.
    RecentCommit,
    /// A checkout shares its text a moment after each save, so `sync` waits this long for it.
    SharedSource,
    /// A command that started this long before some news came is in the background, where nobody
    /// may be reading.
    BackgroundCommand,
    /// Nothing says that a session will run no more commands, so what waits for one goes after this.
    UndeliveredMail,
}

impl Timer {
    pub const fn duration(self) -> Duration {
        const MINUTE: u64 = 60;
        const DAY: u64 = 24 * 60 * MINUTE;
        Duration::from_secs(match self {
            Self::ActivityGrain => 1,
            Self::LongestTool => 10 * MINUTE,
            Self::Heartbeat => 3,
            Self::Silence => 10,
            Self::WaiterPatience => 5,
            Self::ShortestWait => 1,
            Self::MessageRate => MINUTE,
            Self::CollisionTally => DAY,
            Self::EndedNegotiation => DAY,
            Self::IdleAgent => DAY,
            Self::QuietCheckout => DAY,
            Self::UnreadNotice => 7 * DAY,
            Self::UncommittedEdit => 30 * DAY,
            Self::RetiredName => 30 * DAY,
            Self::UnsettledFile => 2,
            Self::LongestGit => 10,
            Self::UnheardRefusal => 10,
            Self::ToolRetry => 1,
            Self::ReaderPresence => 30,
            Self::StoredRead => DAY,
            Self::ShelvedWork => 30 * DAY,
            Self::RecentCommit => DAY,
            Self::SharedSource => 3,
            Self::BackgroundCommand => 1,
            Self::UndeliveredMail => 60 * MINUTE,
        })
    }

    pub fn is_running(self, since: Timestamp, now: Timestamp) -> bool {
        now < later(since, self.duration())
    }

    /// The latest start from which the timer has run out by `now`.
    pub fn cutoff(self, now: Timestamp) -> Timestamp {
        earlier(now, self.duration())
    }
}

pub fn later(moment: Timestamp, span: Duration) -> Timestamp {
    moment.checked_add(span).unwrap_or(Timestamp::MAX)
}

pub fn earlier(moment: Timestamp, span: Duration) -> Timestamp {
    moment.checked_sub(span).unwrap_or(Timestamp::MIN)
}
