//! Which sessions are there, and how recently each did anything.

use std::collections::BTreeMap;

use jiff::Timestamp;
use leasefs_api::Party;
use leasefs_api::ids::{CheckoutId, SessionId};
use leasefs_host::sessions::{Identity, Origin, Process};
use serde::{Deserialize, Serialize};

use crate::rows::{Row, machine};
use crate::timers::Timer;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub party: Party,
    pub origin: Origin,
    pub checkout: CheckoutId,
    pub anchor: Option<Process>,
    pub chat_id: Option<String>,
    pub may_be_several_chats: bool,
    pub started: Timestamp,
    pub last_active: Timestamp,
    pub last_save: Option<Timestamp>,
    /// It has tried to change or hold something, rather than only looked.
    pub working: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unheard_switch: Option<Switch>,
    /// Kept apart from the intent in force, so that `leasefs intent` outlasts the next save.
    inherited_intent: Option<String>,
    tools: BTreeMap<String, Timestamp>,
    messages_sent: Vec<Timestamp>,
}

/// A peer took the checkout off the branch that a session was working on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Switch {
    pub from: Option<String>,
    pub by: Option<SessionId>,
}

impl Session {
    pub fn id(&self) -> SessionId {
        self.party.session.as_str().into()
    }

    pub fn is_agent(&self) -> bool {
        matches!(self.origin, Origin::Named | Origin::Agent)
    }

    pub fn runs_tool(&self, now: Timestamp) -> bool {
        self.tools
            .values()
            .any(|since| Timer::LongestTool.is_running(*since, now))
    }
}

impl Row for Session {
    const KIND: &str = "session";
    type Index = ();

    fn key(&self) -> String {
        self.party.session.clone()
    }
}

machine!(Presence, Session);

impl Presence {
    pub(crate) fn mark_present(&mut self, who: &Identity, here: &CheckoutId, now: Timestamp) {
        let mut session = self
            .rows
            .get(&who.session)
            .cloned()
            .unwrap_or_else(|| Session {
                party: Party {
                    session: who.session.to_string(),
                    agent_kind: who.kind.clone(),
                    intent: None,
                },
                origin: who.origin,
                checkout: CheckoutId::default(),
                anchor: None,
                chat_id: None,
                may_be_several_chats: false,
                started: now,
                last_active: now,
                last_save: None,
                working: false,
                unheard_switch: None,
                inherited_intent: None,
                tools: BTreeMap::new(),
                messages_sent: Vec::new(),
            });
        if who.intent.is_some() && who.intent != session.inherited_intent {
            session.party.intent.clone_from(&who.intent);
            session.inherited_intent.clone_from(&who.intent);
        }
        if session.checkout != *here {
            session.checkout = here.clone();
            session.anchor = None;
        }
        session.party.agent_kind.clone_from(&who.kind);
        session.anchor = who.anchor.or(session.anchor);
        session.chat_id = who.chat_id.clone().or(session.chat_id);
        session.may_be_several_chats = who.may_be_several_chats;
        if !Timer::ActivityGrain.is_running(session.last_active, now) {
            session.last_active = now;
        }
        self.rows.put(session);
    }

    /// Returns whether the session had only looked until now.
    pub(crate) fn start_work(&mut self, session: &SessionId) -> bool {
        let is_new = self
            .rows
            .get(session)
            .is_some_and(|session| !session.working);
        if is_new {
            self.rows.update(session, |session| session.working = true);
        }
        is_new
    }

    pub(crate) fn set_unheard_switch(&mut self, session: &SessionId, switch: Option<Switch>) {
        if self
            .rows
            .get(session)
            .is_some_and(|it| it.unheard_switch != switch)
        {
            self.rows
                .update(session, |session| session.unheard_switch = switch);
        }
    }

    pub(crate) fn set_intent(&mut self, session: &SessionId, intent: Option<String>) {
        self.rows
            .update(session, |session| session.party.intent = intent);
    }

    pub(crate) fn set_tool(
        &mut self,
        session: &SessionId,
        id: &str,
        running: bool,
        now: Timestamp,
    ) {
        self.rows.update(session, |session| {
            session
                .tools
                .retain(|tool, since| tool != id && Timer::LongestTool.is_running(*since, now));
            if running {
                session.tools.insert(id.to_owned(), now);
            }
        });
    }

    pub(crate) fn record_save(&mut self, session: &SessionId, now: Timestamp) {
        self.rows
            .update(session, |session| session.last_save = Some(now));
    }

    /// Returns false, and counts nothing, once the session has reached the limit.
    pub(crate) fn count_message(
        &mut self,
        session: &SessionId,
        limit: usize,
        now: Timestamp,
    ) -> bool {
        let all = self
            .rows
            .get(session)
            .into_iter()
            .flat_map(|session| &session.messages_sent);
        let mut sent: Vec<_> = all
            .copied()
            .filter(|at| Timer::MessageRate.is_running(*at, now))
            .collect();
        if sent.len() >= limit {
            return false;
        }
        sent.push(now);
        self.rows
            .update(session, |session| session.messages_sent = sent);
        true
    }

    pub(crate) fn end(&mut self, session: &SessionId) {
        self.rows.remove(session);
    }
}
