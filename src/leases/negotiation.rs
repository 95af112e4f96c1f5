//! What happens after a refusal: asking the holder, and moving the lease.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::holding::{Lease, NodeRef, Work};
use super::ledger::{DAY, Step, later};
use super::notices::Note;
use super::rows::{Row, number_key};
use crate::api::NegotiationState::{self, Accepted, Countered, Declined, Expired, Open, Resolved};
use crate::api::{Decision, Failure, Figure, Kind, LogEntry, Negotiation, Resolution, Turn};
use crate::policy::{Autonomy, OnRequest};
use crate::sessions::{Identity, Origin};

const MOST_TURNS: usize = 20;
/// The wait offered while a tool runs, when `protect_holder` is shorter.
const SHORTEST_WAIT: Duration = Duration::from_secs(1);
const AUTOMATIC: &str = "leasefs";

/// A stored negotiation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Talk {
    pub view: Negotiation,
    node: NodeRef,
    /// The requester's checkout, which a lease that moves takes on.
    checkout: String,
    last_asked: Timestamp,
    reached_out: Option<Timestamp>,
}

impl Row for Talk {
    const KIND: &str = "negotiation";

    fn key(&self) -> String {
        number_key(self.view.id)
    }

    fn group(&self) -> String {
        self.node.id.clone()
    }
}

impl Talk {
    fn is_live(&self) -> bool {
        self.view.state.is_live()
    }

    fn last_turn(&self) -> Timestamp {
        self.view
            .turns
            .last()
            .map_or(self.view.opened, |turn| turn.at)
    }
}

/// What the holder's side says to a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Answer {
    Decline,
    AskPerson,
    WaitUntil(Timestamp),
    Grant,
}

impl Step<'_> {
    /// In strict order: the policy, then the holder's activity, and only then a grant.
    fn answer(&self, lease: &Lease, requester: &str) -> Answer {
        let policy = self.policy;
        match policy.on_request {
            OnRequest::Decline => return Answer::Decline,
            OnRequest::AskHuman => return Answer::AskPerson,
            OnRequest::GrantIfIdle if policy.autonomy_level == Autonomy::Manual => {
                return Answer::AskPerson;
            }
            OnRequest::GrantIfIdle => {}
        }
        let last_save = self
            .ledger
            .sessions
            .get(&lease.session)
            .and_then(|holder| holder.last_save);
        let protected_until = later(
            lease.renewed.max(last_save.unwrap_or(lease.since)),
            policy.protect_holder,
        );
        let is_overtaking = self
            .first_waiter(&lease.node)
            .is_some_and(|waiter| waiter.session != requester);
        if self.has_tool_in_flight(&lease.session) || is_overtaking {
            Answer::WaitUntil(later(self.now, policy.protect_holder.max(SHORTEST_WAIT)))
        } else if self.now < protected_until {
            Answer::WaitUntil(protected_until)
        } else if policy.autonomy_level == Autonomy::Auto
            && !lease.claimed
            && self.peer_zone_over(requester, &lease.node.path).is_none()
        {
            Answer::Grant
        } else {
            Answer::AskPerson
        }
    }

    pub(super) fn moves_by_itself(&self, lease: &Lease, requester: &str) -> bool {
        self.answer(lease, requester) == Answer::Grant
    }

    /// Asks for a lease on behalf of a refused session, as far as the autonomy level allows.
    pub(super) fn ask(&mut self, requester: &str, lease: &Lease) {
        if self.policy.autonomy_level != Autonomy::Manual {
            self.negotiate(requester, lease);
        }
    }

    /// Asks for a lease at any level, and gives the negotiation as it then stands.
    pub fn request(&mut self, who: &Identity, lease: &Lease) -> Negotiation {
        self.negotiate(&who.session, lease)
    }

    fn negotiate(&mut self, requester: &str, lease: &Lease) -> Negotiation {
        let stands = |talk: &&Talk| {
            let just_declined = talk.view.state == Declined
                && self.is_within(self.policy.reach_out_cooldown, talk.last_turn());
            talk.view.requester == requester
                && talk.view.holder == lease.session
                && (talk.is_live() || just_declined)
        };
        let standing = self
            .ledger
            .talks
            .group(&lease.node.id)
            .find(stands)
            .cloned();
        let mut talk = standing.unwrap_or_else(|| self.open_talk(requester, lease));
        if !self.is_within(SHORTEST_WAIT, talk.last_asked) {
            talk.last_asked = self.now;
        }
        if talk.is_live() {
            self.advance(&mut talk, lease);
        }
        if talk.is_live() {
            self.reach_out(&mut talk);
        }
        self.ledger.talks.put(talk.clone());
        talk.view
    }

    fn open_talk(&mut self, requester: &str, lease: &Lease) -> Talk {
        let view = Negotiation {
            id: self.ledger.next_number("negotiation"),
            state: Open,
            node_id: lease.node.id.clone(),
            holder: lease.session.clone(),
            requester: requester.to_owned(),
            opened: self.now,
            wait_until: None,
            turns: Vec::new(),
        };
        let mut talk = Talk {
            view,
            node: lease.node.clone(),
            checkout: self.here.to_owned(),
            last_asked: self.now,
            reached_out: None,
        };
        self.turn(
            &mut talk,
            Open,
            requester,
            format!("{requester} asked {} for it", lease.session),
        );
        talk
    }

    /// Once for each requester, holder and file in the cooldown.
    fn reach_out(&mut self, talk: &mut Talk) {
        let Negotiation {
            id,
            holder,
            requester,
            ..
        } = talk.view.clone();
        let is_recent = |other: &Talk| {
            other.node.path == talk.node.path
                && (&other.view.holder, &other.view.requester) == (&holder, &requester)
                && other
                    .reached_out
                    .is_some_and(|at| self.is_within(self.policy.reach_out_cooldown, at))
        };
        if self.ledger.talks.iter().any(is_recent) {
            return;
        }
        talk.reached_out = Some(self.now);
        let detail = format!("{requester} needs {}, which you hold", talk.node.address);
        let action = format!(
            "if you can spare it: `leasefs handoff accept {id}`; if not: `leasefs handoff decline {id}`"
        );
        self.notify(
            &holder,
            Note::new(Kind::ReachOut, detail, action)
                .from(&requester)
                .about(&talk.node.id),
        );
    }

    /// Applies the holder's side's present answer.
    fn advance(&mut self, talk: &mut Talk, lease: &Lease) {
        match self.answer(lease, &talk.view.requester) {
            Answer::Grant => self.hand_over(talk, lease, AUTOMATIC),
            Answer::Decline => self.decline(talk, AUTOMATIC, "the policy declines requests"),
            Answer::AskPerson if talk.view.state != Open => {
                talk.view.wait_until = None;
                self.turn(
                    talk,
                    Open,
                    AUTOMATIC,
                    "the holder is idle; a person may approve".to_owned(),
                );
            }
            Answer::WaitUntil(until)
                if talk.view.wait_until.is_none_or(|agreed| agreed <= self.now) =>
            {
                talk.view.wait_until = Some(until);
                let seconds = until.duration_since(self.now).as_secs().max(1);
                self.turn(
                    talk,
                    Countered,
                    AUTOMATIC,
                    format!("the holder is at work; wait {seconds}s"),
                );
                let detail = format!(
                    "{} is still at work on {}; the request is looked at again in {seconds}s",
                    lease.session, lease.node.address
                );
                let action = format!("do other work, or `leasefs wait {}`", lease.node.argument());
                let note = Note::new(Kind::Negotiation, detail, action)
                    .from(&lease.session)
                    .about(&lease.node.id);
                self.notify(&talk.view.requester, note.once(talk.key()));
            }
            Answer::AskPerson | Answer::WaitUntil(_) => {}
        }
    }

    fn turn(&mut self, talk: &mut Talk, state: NegotiationState, by: &str, note: String) {
        // A wait that is offered again replaces the last offer.
        let repeats = state == Countered && talk.view.state == Countered;
        if repeats || talk.view.turns.len() >= MOST_TURNS {
            talk.view.turns.pop();
        }
        talk.view.state = state;
        if !repeats {
            self.log(LogEntry {
                peer_agent: Some(self.party(&talk.view.holder)),
                node_id: Some(talk.node.id.clone()),
                path: Some(talk.node.path.clone()),
                ..self.entry(
                    Kind::Negotiation,
                    &talk.view.requester,
                    format!("{} {state}: {note}", talk.view.id),
                )
            });
        }
        talk.view.turns.push(Turn {
            at: self.now,
            state,
            by: by.to_owned(),
            note,
        });
        self.ledger.talks.put(talk.clone());
    }

    fn decline(&mut self, talk: &mut Talk, by: &str, why: &str) {
        self.turn(talk, Declined, by, why.to_owned());
        let detail = format!("your request for {} was declined: {why}", talk.node.address);
        let action = format!("do other work, or `leasefs wait {}`", talk.node.argument());
        self.notify(
            &talk.view.requester,
            Note::new(Kind::Negotiation, detail, action)
                .from(&talk.view.holder)
                .about(&talk.node.id),
        );
    }

    fn hand_over(&mut self, talk: &mut Talk, lease: &Lease, by: &str) {
        let (from, to) = (&lease.session, talk.view.requester.clone());
        let how = if by == AUTOMATIC {
            format!("{from} was idle")
        } else {
            format!("{by} agreed")
        };
        talk.view.wait_until = None;
        self.turn(talk, Resolved, by, format!("handed over: {how}"));
        self.ledger.leases.remove(&lease.node.id);
        self.resolve_collisions(&lease.node.id, Resolution::Handoff);
        self.hold(&to, &lease.node, &talk.checkout, None);
        if lease.work == Work::Uncommitted && lease.checkout == talk.checkout {
            // The old holder's change is still in the file, and still needs guarding from git.
            self.ledger
                .leases
                .update(&lease.node.id, |lease| lease.work = Work::Uncommitted);
        }
        self.conclude_talks(lease);
        let detail = format!("{} passed from {from} to {to}: {how}", lease.node.address);
        for (session, peer, action) in [
            (
                from,
                &to,
                "your edit is still there; re-read it before you edit it again",
            ),
            (&to, from, "it is yours; re-read it, then make your edit"),
        ] {
            self.notify(
                session,
                Note::new(Kind::Handoff, detail.clone(), action)
                    .from(peer)
                    .about(&lease.node.id),
            );
        }
        self.log(LogEntry {
            figure: (by == AUTOMATIC).then_some(Figure::CoordinatedAutonomously),
            peer_agent: Some(self.party(from)),
            node_id: Some(lease.node.id.clone()),
            path: Some(lease.node.path.clone()),
            ..self.entry(Kind::Handoff, &to, detail)
        });
    }

    /// The lease has ended or moved: its requests are met, or go to the new holder.
    pub(super) fn conclude_talks(&mut self, old: &Lease) {
        let live: Vec<Talk> = self
            .ledger
            .talks
            .group(&old.node.id)
            .filter(|talk| talk.is_live())
            .cloned()
            .collect();
        let holder = self.lease_on(&old.node).map(|lease| lease.session.clone());
        for mut talk in live {
            talk.view.wait_until = None;
            if let Some(holder) = holder
                .clone()
                .filter(|holder| *holder != talk.view.requester)
            {
                let note = format!("it passed to {holder}");
                talk.view.holder = holder;
                self.turn(&mut talk, Open, AUTOMATIC, note);
                continue;
            }
            self.turn(
                &mut talk,
                Resolved,
                &old.session,
                "the lease ended".to_owned(),
            );
            let detail = format!("{} no longer holds {}", old.session, old.node.address);
            let note = Note::new(
                Kind::Negotiation,
                detail,
                "re-read it and redo your edit, or `leasefs retry`",
            );
            self.notify(
                &talk.view.requester,
                note.from(&old.session).about(&old.node.id),
            );
        }
    }

    /// A person's, holder's or requester's word on a negotiation.
    pub fn decide(
        &mut self,
        who: &Identity,
        id: u64,
        decision: Decision,
    ) -> Result<Negotiation, Failure> {
        let unknown = || {
            Failure::Error(format!(
                "there is no negotiation {id}; `leasefs handoff list` shows them"
            ))
        };
        let mut talk = self
            .ledger
            .talks
            .get(&number_key(id))
            .cloned()
            .ok_or_else(unknown)?;
        let lease = self
            .lease_on(&talk.node)
            .filter(|_| talk.is_live())
            .cloned();
        let Some(lease) = lease else {
            let state = talk.view.state;
            return Err(Failure::Error(format!(
                "negotiation {id} is over ({state}); `leasefs yield {}` asks again",
                talk.node.argument()
            )));
        };
        let is_person = who.origin == Origin::Person;
        let (is_holder, is_requester) = (
            who.session == lease.session,
            who.session == talk.view.requester,
        );
        match decision {
            Decision::Approve if is_person => self.hand_over(&mut talk, &lease, &who.session),
            Decision::Accept if is_holder => self.hand_over(&mut talk, &lease, &who.session),
            Decision::Accept if is_requester && talk.view.state != Open => {
                self.turn(
                    &mut talk,
                    Accepted,
                    &who.session,
                    "agreed to wait".to_owned(),
                );
            }
            Decision::Decline if is_person || is_holder || is_requester => {
                self.decline(&mut talk, &who.session, &format!("{} said no", who.session));
            }
            Decision::Approve => {
                return Err(Failure::Denied(format!(
                    "only a person can approve a handoff; ask one to run `leasefs handoff approve {id}` in a terminal"
                )));
            }
            Decision::Accept | Decision::Decline => {
                return Err(Failure::Denied(format!(
                    "negotiation {id} waits for its holder, {}, or for a person's `leasefs handoff approve {id}`",
                    lease.session
                )));
            }
        }
        Ok(talk.view)
    }

    pub(super) fn drop_requests_of(&mut self, session: &str) {
        for mut talk in self
            .ledger
            .talks
            .select(|talk| talk.is_live() && talk.view.requester == session)
        {
            self.turn(
                &mut talk,
                Expired,
                AUTOMATIC,
                "the requester left".to_owned(),
            );
        }
    }

    /// Expires old requests, and applies the level's rule again where an agreed wait has ended.
    /// Each checkout sees to its own requests, under its own policy.
    pub(super) fn sweep_talks(&mut self) {
        let live: Vec<String> = self
            .ledger
            .talks
            .iter()
            .filter(|talk| talk.is_live())
            .map(Row::key)
            .collect();
        for key in live {
            let Some(mut talk) = self
                .ledger
                .talks
                .get(&key)
                .filter(|talk| talk.is_live())
                .cloned()
            else {
                continue;
            };
            let lease = self
                .peer_lease_on(&talk.view.requester, &talk.node)
                .cloned();
            match lease.filter(|_| self.in_window(talk.last_asked)) {
                None => self.turn(
                    &mut talk,
                    Expired,
                    AUTOMATIC,
                    "nobody asked again".to_owned(),
                ),
                Some(lease)
                    if talk.checkout == self.here
                        && talk.view.wait_until.is_none_or(|until| until <= self.now) =>
                {
                    self.advance(&mut talk, &lease);
                }
                Some(_) => {}
            }
        }
        let now = self.now;
        self.ledger
            .talks
            .remove_where(|talk| !talk.is_live() && later(talk.last_turn(), DAY) <= now);
    }
}
