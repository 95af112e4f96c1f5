//! What the dashboard keeps while it runs, and each part of the page as it is now. These calls block.

use std::collections::HashMap;

use jiff::Timestamp;
use leasefs_api::{Failure, Overview, RepoPath};
use leasefs_client::Client;
use leasefs_client::usage::Usage;
use parking_lot::Mutex;
use serde::Deserialize;

use super::access::Access;
use super::actions::Discards;
use super::address::Address;
use super::observe::{self, Work, observe, overview_of};
use super::view::{Changes, Dialog, Draft, Evidence, Live, Spend, Viewer};

pub struct Site {
    pub access: Access,
    pub client: Client,
    pub usage: Mutex<Usage>,
    pub discards: Discards,
    /// The session of each chat that has been seen, so that its cost outlasts it.
    pub chats: Mutex<HashMap<String, String>>,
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
}

impl Site {
    pub fn live(&self, address: &Address) -> Result<Live, Failure> {
        let observed = observe(&self.client, address)?;
        self.note_chats(&observed.overview);
        Ok(Live::new(&observed, address, &self.discards.all()))
    }

    fn note_chats(&self, overview: &Overview) {
        let mut sessions: Vec<_> = overview.status.sessions.iter().collect();
        // A chat's subagents come after it, and share its id.
        sessions.sort_by_key(|view| std::cmp::Reverse(view.started));
        let bound = sessions
            .into_iter()
            .filter_map(|view| Some((view.chat_id.clone()?, view.party.session.clone())));
        self.chats.lock().extend(bound);
    }

    pub fn spend(&self, address: &Address) -> Result<Spend, Failure> {
        let mut report = self.usage.lock().refresh(address.start());
        let overview = overview_of(&self.client, address.scope.session.as_deref())?;
        self.note_chats(&overview);
        let chats = self.chats.lock();
        for chat in &mut report.chats {
            chat.session = (chat.session.take()).or_else(|| chats.get(&chat.chat_id).cloned());
        }
        Ok(Spend::new(
            &report,
            &Viewer::new(&overview, address, Timestamp::now()),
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
        let (_, mut work) = self.work(holder)?;
        work.changes.retain(|change| change.node_id == *node);
        let drafts = observe::drafts_of(&self.client, requester, path)?;
        let draft = drafts.first().filter(|draft| draft.state != "landed");
        let draft = draft.map(|draft| observe::draft(&self.client, draft.id));
        Ok(Evidence::new(&work, requester, draft.transpose()?.as_ref()))
    }

    pub fn dialog(&self, question: &Question) -> Result<Dialog, Failure> {
        Ok(match question {
            Question::Break { name, holder } => Dialog::break_lease(name, holder),
            Question::BreakZone { glob, holder } => Dialog::break_zone(glob, holder),
            Question::Send { session } => Dialog::send(session),
            Question::Commit { session } => {
                let (overview, work) = self.work(session)?;
                Dialog::commit(&work, &overview.status)
            }
            Question::HandOver { session } => {
                let (overview, work) = self.work(session)?;
                Dialog::hand_over(&work, &overview.status)
            }
            Question::Discard { session } => Dialog::discard(&self.work(session)?.1),
            Question::TakeBack { discard } => {
                Dialog::take_back(&self.discards.get(discard.parse().unwrap_or_default())?.work)
            }
        })
    }
}
