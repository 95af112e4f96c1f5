//! What the dashboard keeps while it runs, and each part of the page as it is now. These calls block.

use std::sync::Arc;

use jiff::Timestamp;
use leasefs_api::{AuthoredChange, Failure, Overview, RepoPath, Request};
use leasefs_client::Client;
use leasefs_client::usage::Usage;
use parking_lot::Mutex;
use serde::Deserialize;

use super::access::Access;
use super::actions::Jobs;
use super::address::Address;
use super::branches::{Branches, Watcher};
use super::discards::Discards;
use super::observe::{self, Work, client_at, observe, overview_of, overview_with_chats};
use super::preview;
use super::view::{Changes, Dialog, Draft, Evidence, Live, Spend, Viewer};
use super::workspaces::{self, Landing, Removal};

pub struct Site {
    pub access: Access,
    pub client: Client,
    pub usage: Mutex<Usage>,
    pub discards: Discards,
    pub jobs: Jobs,
    pub branches: Arc<Watcher>,
    /// The users who may look without the token.
    pub owners: Vec<u32>,
    /// The session of the person who started the dashboard, if one did.
    pub person: Option<String>,
}

/// A handoff, as the page showed it.
#[derive(Deserialize)]
pub struct Contest {
    holder: String,
    requester: String,
    path: RepoPath,
    node: String,
}

/// What a button asks before it acts.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case", tag = "action")]
pub enum Question {
    Break { name: String, holder: String },
    BreakZone { glob: String, holder: String },
    Send { session: String },
    Commit { session: String },
    HandOver { session: String },
    Discard { session: String },
    TakeBack { discard: String },
    Land { workspace: String },
    Remove { workspace: String },
    Restore { workspace: String },
}

impl Site {
    pub fn live(&self, address: &Address) -> Result<Live, Failure> {
        let observed = observe(&self.client, address)?;
        Ok(Live::new(
            &observed,
            &self.branches.latest(),
            address,
            &self.discards.all(),
        ))
    }

    pub fn spend(&self, address: &Address) -> Result<Spend, Failure> {
        let mut report = self.usage.lock().refresh(address.start());
        let overview = overview_with_chats(&self.client)?;
        let chats = &overview.survey.chats;
        for chat in &mut report.chats {
            chat.session = (chat.session.take()).or_else(|| chats.get(&chat.chat_id).cloned());
        }
        Ok(Spend::new(
            &report,
            &Viewer::new(&overview, &Branches::default(), address, Timestamp::now()),
        ))
    }

    fn work(&self, session: &str) -> Result<(Overview, Work), Failure> {
        let overview = overview_of(&self.client, Some(session))?;
        let work = Work::observe(&self.client, &overview, session)?;
        Ok((overview, work))
    }

    pub fn changes(&self, address: &Address) -> Result<Changes, Failure> {
        let (_, work) = self.work(address.scope.session.as_deref().unwrap_or_default())?;
        Ok(Changes::new(&work, address))
    }

    pub fn draft(&self, id: u64, lists_earlier: bool, address: &Address) -> Result<Draft, Failure> {
        let text = observe::draft(&self.client, id)?;
        let mut earlier = Vec::new();
        if lists_earlier {
            earlier = observe::drafts_of(&self.client, &text.draft.session, &text.draft.path)?;
            earlier.retain(|draft| draft.id < id);
        }
        Ok(Draft::new(&text, &earlier, address, Timestamp::now()))
    }

    pub fn evidence(&self, contest: &Contest) -> Result<Evidence, Failure> {
        let Contest {
            holder,
            requester,
            path,
            node,
        } = contest;
        let overview = overview_of(&self.client, Some(holder))?;
        let diff = Request::Diff {
            session: Some(holder.clone()),
        };
        // It fails for a session that has ended and left nothing.
        let held = client_at(&self.client, &overview, holder).ask(diff);
        let mut held: Vec<AuthoredChange> = held.unwrap_or_default();
        held.retain(|change| change.node_id == *node);
        let draft = Request::DraftOfNode {
            session: requester.clone(),
            path: path.clone(),
            node_id: node.clone(),
        };
        let wanted: Vec<AuthoredChange> =
            client_at(&self.client, &overview, requester).ask(draft)?;
        let address = Address::new([].into()).map_err(Failure::Error)?;
        let branches = Branches::default();
        let viewer = Viewer::new(&overview, &branches, &address, Timestamp::now());
        Ok(Evidence::new(
            (viewer.who(holder), &held),
            (viewer.who(requester), &wanted),
        ))
    }

    pub fn dialog(&self, question: &Question) -> Result<Dialog, Failure> {
        Ok(match question {
            Question::Break { name, holder } => Dialog::break_lease(name, holder),
            Question::BreakZone { glob, holder } => Dialog::break_zone(glob, holder),
            Question::Land { workspace } => {
                let status = overview_of(&self.client, None)?.status;
                Dialog::land(&Landing::plan(&self.client, workspace)?, &status)
            }
            Question::Remove { workspace } => {
                Dialog::remove(&Removal::plan(&self.client, workspace)?)
            }
            Question::Restore { workspace } => {
                Dialog::restore(&workspaces::removed(&self.client, workspace)?)
            }
            Question::Send { session } => Dialog::send(session),
            Question::Commit { session } => {
                let overview = overview_of(&self.client, Some(session))?;
                Dialog::commit(
                    session,
                    &preview::of_commit(&self.client, session)?,
                    &overview,
                )
            }
            Question::HandOver { session } => {
                let (overview, work) = self.work(session)?;
                Dialog::hand_over(&work, &overview.status)
            }
            Question::Discard { session } => {
                let preview = preview::of_request(&self.client, preview::discard(session))?;
                Dialog::discard(
                    session,
                    &preview,
                    &overview_of(&self.client, Some(session))?,
                )
            }
            Question::TakeBack { discard } => {
                let discard = self.discards.get(discard.parse().unwrap_or_default())?;
                let preview = preview::of_request(&self.client, preview::bring_back(&discard))?;
                Dialog::take_back(&discard.session, &preview)
            }
        })
    }
}
