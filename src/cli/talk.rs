//! `inbox`, `send`, `handoff` and `simulate-collision`.

use leasefs_api::{Decision, Request};

use super::{Format, Outcome};

#[derive(clap::Args)]
pub struct Inbox {
    /// Leave the notices undelivered, to be read again
    #[arg(long)]
    peek: bool,
    #[command(flatten)]
    format: Format,
}

impl Inbox {
    pub fn run(self) -> Outcome {
        self.format.call(Request::Inbox { peek: self.peek })
    }
}

#[derive(clap::Args)]
pub struct Send {
    /// A name from `leasefs status`
    session: String,
    /// The message
    #[arg(required = true)]
    text: Vec<String>,
    #[command(flatten)]
    format: Format,
}

impl Send {
    pub fn run(self) -> Outcome {
        self.format.call(Request::Send {
            session: self.session,
            text: self.text.join(" "),
        })
    }
}

#[derive(clap::Subcommand)]
pub enum Handoff {
    /// List the negotiations
    List(Format),
    /// Move the lease to the session that asked for it; only a person may
    Approve(HandoffAnswer),
    /// As the holder, hand over; as the requester, agree to the wait you were offered
    Accept(HandoffAnswer),
    /// Turn the request down
    Decline(HandoffAnswer),
}

#[derive(clap::Args)]
pub struct HandoffAnswer {
    /// From `leasefs handoff list`
    id: u64,
    #[command(flatten)]
    format: Format,
}

impl Handoff {
    pub fn run(self) -> Outcome {
        let (answer, decision) = match self {
            Self::List(format) => return format.call(Request::Handoffs),
            Self::Approve(answer) => (answer, Decision::Approve),
            Self::Accept(answer) => (answer, Decision::Accept),
            Self::Decline(answer) => (answer, Decision::Decline),
        };
        answer.format.call(Request::Decide {
            negotiation: answer.id,
            decision,
        })
    }
}

#[derive(clap::Args)]
pub struct SimulateCollision {
    /// The node to name in the notice
    #[arg(long)]
    node: String,
    /// A name for the pretended peer
    #[arg(long, value_name = "NAME")]
    peer_agent: String,
    #[command(flatten)]
    format: Format,
}

impl SimulateCollision {
    pub fn run(self) -> Outcome {
        self.format.call(Request::SimulateCollision {
            node: self.node,
            peer_agent: self.peer_agent,
        })
    }
}
