//! Which sessions and checkouts are there, and how recently each did anything.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ledger::{Step, later};
use super::notices::Note;
use super::rows::{Row, key};
use crate::api::{Figure, Kind, LogEntry, Party, Resolution};
use crate::policy::Autonomy;
use crate::sessions::{Identity, Origin, Process, acts_for};

/// A newcomer to a branch meets only its most recently active peers, or a large fleet's notices
/// would grow with the square of its size.
const MOST_INTRODUCED: usize = 4;

/// A hook may never report a tool's end, so a tool counts as running for this long at most.
const LONGEST_TOOL: Duration = Duration::from_secs(10 * 60);
/// Activity is stored no more finely than this, so that polling writes nothing.
const ACTIVITY_GRAIN: Duration = Duration::from_secs(1);
const HEARTBEAT: Duration = Duration::from_secs(3);
const SILENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub party: Party,
    pub origin: Origin,
    pub checkout: String,
    pub anchor: Option<Process>,
    pub chat_id: Option<String>,
    pub may_be_several_chats: bool,
    pub started: Timestamp,
    pub last_active: Timestamp,
    pub(super) last_save: Option<Timestamp>,
    /// It has tried to change or hold something, rather than only looked.
    pub(super) working: bool,
    /// Kept apart from the intent in force, so that `leasefs intent` outlasts the next save.
    inherited_intent: Option<String>,
    tools: BTreeMap<String, Timestamp>,
    pub(super) messages_sent: Vec<Timestamp>,
}

impl Row for Session {
    const KIND: &str = "session";

    fn key(&self) -> String {
        self.party.session.clone()
    }
}

impl Session {
    fn is_agent(&self) -> bool {
        matches!(self.origin, Origin::Named | Origin::Agent)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkout {
    pub id: String,
    pub branch: Option<String>,
    pub mounted: bool,
    pub(super) seen: Timestamp,
    /// Sessions with a file open for writing.
    writing: Vec<String>,
}

impl Row for Checkout {
    const KIND: &str = "checkout";

    fn key(&self) -> String {
        self.id.clone()
    }
}

impl Step<'_> {
    pub fn party(&self, session: &str) -> Party {
        self.ledger.sessions.get(session).map_or_else(
            || Party {
                session: session.to_owned(),
                agent_kind: "ended".to_owned(),
                intent: None,
            },
            |known| known.party.clone(),
        )
    }

    /// Notes that a session is there.
    pub fn greet(&mut self, who: &Identity) {
        let mut session = self
            .ledger
            .sessions
            .get(&who.session)
            .cloned()
            .unwrap_or_else(|| Session {
                party: Party {
                    session: who.session.clone(),
                    agent_kind: who.kind.clone(),
                    intent: None,
                },
                origin: who.origin,
                checkout: String::new(),
                anchor: None,
                chat_id: None,
                may_be_several_chats: false,
                started: self.now,
                last_active: self.now,
                last_save: None,
                working: false,
                inherited_intent: None,
                tools: BTreeMap::new(),
                messages_sent: Vec::new(),
            });
        if who.intent.is_some() && who.intent != session.inherited_intent {
            session.party.intent.clone_from(&who.intent);
            session.inherited_intent.clone_from(&who.intent);
        }
        if session.checkout != self.here {
            session.checkout = self.here.to_owned();
            session.anchor = None;
        }
        session.party.agent_kind.clone_from(&who.kind);
        session.anchor = who.anchor.or(session.anchor);
        session.chat_id = who.chat_id.clone().or(session.chat_id);
        session.may_be_several_chats = who.may_be_several_chats;
        if !self.is_within(ACTIVITY_GRAIN, session.last_active) {
            session.last_active = self.now;
        }
        self.ledger.sessions.put(session);
    }

    /// Notes that a session is about to change or hold something.
    pub fn start_work(&mut self, who: &Identity) {
        self.greet(who);
        if self
            .ledger
            .sessions
            .get(&who.session)
            .is_some_and(|session| !session.working)
        {
            self.ledger
                .sessions
                .update(&who.session, |session| session.working = true);
            self.warn_of_shared_branch(&who.session);
        }
    }

    fn warn_of_shared_branch(&mut self, newcomer: &str) {
        let Some(branch) = self.branch_of(self.here) else {
            return;
        };
        let is_agent = self
            .ledger
            .sessions
            .get(newcomer)
            .is_some_and(Session::is_agent);
        if self.policy.autonomy_level == Autonomy::Manual || !is_agent {
            return;
        }
        let mut peers = self.ledger.sessions.select(|peer| {
            !acts_for(newcomer, &peer.party.session)
                && !acts_for(&peer.party.session, newcomer)
                && peer.working
                && peer.is_agent()
                && self.in_window(peer.last_active)
                && self.branch_of(&peer.checkout).as_ref() == Some(&branch)
        });
        peers.sort_by_key(|peer| std::cmp::Reverse(peer.last_active));
        for peer in peers.iter().take(MOST_INTRODUCED) {
            let peer = &peer.party.session;
            let mut is_news = false;
            for (to, about) in [(newcomer, peer.as_str()), (peer, newcomer)] {
                let note = Note::new(
                    Kind::BranchContention,
                    format!("{about} is also working on branch {branch}"),
                    "carry on; commit with `leasefs commit`, and tell them before you switch branch",
                );
                is_news |= self.notify(to, note.from(about).once(key(&[about, &branch])));
            }
            if is_news {
                self.log(LogEntry {
                    figure: Some(Figure::ConflictsCaught),
                    peer_agent: Some(self.party(peer)),
                    ..self.entry(
                        Kind::BranchContention,
                        newcomer,
                        format!("both are on branch {branch}"),
                    )
                });
            }
        }
    }

    pub fn set_intent(&mut self, who: &Identity, intent: Option<String>) {
        self.greet(who);
        self.ledger
            .sessions
            .update(&who.session, |session| session.party.intent = intent);
    }

    pub fn set_tool(&mut self, who: &Identity, id: &str, running: bool) {
        self.greet(who);
        let now = self.now;
        self.ledger.sessions.update(&who.session, |session| {
            session
                .tools
                .retain(|tool, since| tool != id && now < later(*since, LONGEST_TOOL));
            if running {
                session.tools.insert(id.to_owned(), now);
            }
        });
    }

    /// True also when its daemon has gone quiet, since it may be working on, cut off.
    pub(super) fn has_tool_in_flight(&self, name: &str) -> bool {
        let Some(session) = self.ledger.sessions.get(name) else {
            return false;
        };
        let elsewhere = self
            .ledger
            .checkouts
            .get(&session.checkout)
            .filter(|c| c.id != self.here && c.mounted);
        (self.is_writing)(name)
            || session
                .tools
                .values()
                .any(|since| self.is_within(LONGEST_TOOL, *since))
            || elsewhere.is_some_and(|c| {
                c.writing.iter().any(|w| w == name) || !self.is_within(SILENCE, c.seen)
            })
    }

    pub fn end_session(&mut self, name: &str, how: Resolution) {
        self.stop_waiting(name);
        self.drop_requests_of(name);
        let held = self.ledger.leases.select(|lease| lease.session == name);
        self.end_leases(&held, how, "its session ended");
        self.end_zones(|zone| zone.session == name, how);
        self.ledger
            .interests
            .remove_where(|interest| interest.session == name);
        self.ledger
            .watches
            .remove_where(|watch| watch.session == name);
        self.ledger.sessions.remove(name);
    }

    pub fn branch_of(&self, checkout: &str) -> Option<String> {
        self.ledger.checkouts.get(checkout)?.branch.clone()
    }

    pub fn has_other_checkouts(&self) -> bool {
        self.ledger
            .checkouts
            .iter()
            .any(|checkout| checkout.id != self.here)
    }

    pub fn set_checkout(&mut self, branch: Option<String>, mounted: bool) {
        let id = self.here.to_owned();
        self.ledger.checkouts.put(Checkout {
            id,
            branch,
            mounted,
            seen: self.now,
            writing: Vec::new(),
        });
    }

    /// Shows other checkouts that this one is alive, and who is writing in it.
    pub fn beat(&mut self, branch: Option<String>) {
        // After a long sleep, another checkout may have given this one up.
        let Some(mine) = self.ledger.checkouts.get(self.here) else {
            return self.set_checkout(branch, true);
        };
        let names = self
            .ledger
            .sessions
            .iter()
            .map(|session| &session.party.session);
        let writing: Vec<String> = names
            .filter(|name| (self.is_writing)(name))
            .cloned()
            .collect();
        let due = !self.is_within(HEARTBEAT, mine.seen) || writing != mine.writing;
        if due && self.has_other_checkouts() {
            self.ledger.checkouts.put(Checkout {
                seen: self.now,
                writing,
                ..mine.clone()
            });
        }
    }

    /// Tells those at work in this checkout that the branch moved under them.
    pub fn switch_branch(&mut self, branch: Option<String>, by: Option<&str>) {
        let old = self.branch_of(self.here);
        if old == branch {
            return;
        }
        let name = |branch: &Option<String>| {
            branch
                .clone()
                .unwrap_or_else(|| "a detached HEAD".to_owned())
        };
        let detail = format!(
            "this checkout went from {} to {}",
            name(&old),
            name(&branch)
        );
        self.set_checkout(branch, true);
        let peers = self.ledger.sessions.select(|peer| {
            peer.checkout == self.here && peer.working && Some(peer.party.session.as_str()) != by
        });
        for peer in &peers {
            let mut note = Note::new(
                Kind::BranchChanged,
                detail.clone(),
                "re-read the files you are editing, and check `git status` before you commit",
            );
            note.peer = by.map(str::to_owned);
            self.notify(&peer.party.session, note);
        }
        if !peers.is_empty() {
            self.log(self.entry(Kind::BranchChanged, by.unwrap_or("unknown"), detail));
        }
    }
}
