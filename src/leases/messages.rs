//! Messages between sessions, within limits that protect the reader's context.

use std::time::Duration;

use super::ledger::Step;
use super::notices::Note;
use crate::api::{Failure, Kind, LogEntry, shell_word};
use crate::sessions::Identity;

const LONGEST: usize = 2_000;
const MOST_A_MINUTE: usize = 20;
const MINUTE: Duration = Duration::from_secs(60);

impl Step<'_> {
    pub fn send(&mut self, who: &Identity, to: &str, text: &str) -> Result<(), Failure> {
        let length = text.chars().count();
        if text.trim().is_empty() {
            return Err(Failure::Error(
                "the message is empty; say what you need".to_owned(),
            ));
        }
        if length > LONGEST {
            return Err(Failure::Error(format!(
                "the message has {length} characters and the limit is {LONGEST}; shorten it, or point to a file"
            )));
        }
        self.greet(who);
        let earlier = self
            .ledger
            .sessions
            .get(&who.session)
            .into_iter()
            .flat_map(|session| &session.messages_sent);
        let mut sent: Vec<_> = earlier
            .copied()
            .filter(|at| self.is_within(MINUTE, *at))
            .collect();
        if sent.len() >= MOST_A_MINUTE {
            return Err(Failure::Denied(format!(
                "the limit is {MOST_A_MINUTE} messages a minute; wait, then send one that says it all"
            )));
        }
        sent.push(self.now);
        self.ledger
            .sessions
            .update(&who.session, |session| session.messages_sent = sent);
        let action = format!(
            "answer with `leasefs send {} \"...\"`",
            shell_word(&who.session)
        );
        let mut note = Note::new(
            Kind::Message,
            format!("a message from {}", who.session),
            action,
        )
        .from(&who.session);
        note.text = Some(text.to_owned());
        self.notify(to, note);
        self.note_message(&who.session, to);
        self.log(LogEntry {
            peer_agent: Some(self.party(to)),
            ..self.entry(Kind::Message, &who.session, text.to_owned())
        });
        Ok(())
    }
}
