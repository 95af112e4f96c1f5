//! What every part of a view shares: the address, the time, and each session's colour.

use std::collections::HashMap;

use jiff::Timestamp;
use leasefs_api::{Overview, Party, SessionView, Status, printable};
use leasefs_host::sessions::HUMAN_KIND;

use super::words::When;
use crate::address::Address;
use crate::branches::Branches;

/// As many as the style sheet has `.c0`, `.c1`, ... for.
const COLOURS: usize = 8;
const A_PERSON: &str = "a person";

pub struct Viewer<'a> {
    pub address: &'a Address,
    pub now: Timestamp,
    pub branches: &'a Branches,
    colours: HashMap<&'a str, usize>,
    /// The session of the person who looks.
    you: Option<&'a str>,
    /// Other people's sessions, whose names say nothing.
    people: Vec<&'a str>,
}

/// A session's name in its colour.
pub struct Who {
    /// As the engine knows it.
    pub session: String,
    pub name: String,
    /// A CSS class. Sessions that have ended are grey.
    pub colour: String,
    pub link: String,
    pub is_viewer: bool,
}

impl Who {
    pub fn possessive(&self) -> String {
        if self.is_viewer {
            "your".to_owned()
        } else {
            format!("{}'s", self.name)
        }
    }
}

impl<'a> Viewer<'a> {
    /// A name picks its colour, so that it mostly keeps it as others come and go. If an older
    /// session has that one, it takes the next that is free.
    pub fn new(
        overview: &'a Overview,
        branches: &'a Branches,
        address: &'a Address,
        now: Timestamp,
    ) -> Self {
        let mut colours = HashMap::new();
        let mut taken = [false; COLOURS];
        for view in oldest_first(&overview.status) {
            let name = view.party.session.as_str();
            let wish = usize::from(blake3::hash(name.as_bytes()).as_bytes()[0]) % COLOURS;
            let mut onward = (wish..COLOURS).chain(0..wish);
            let colour = onward.find(|colour| !taken[*colour]).unwrap_or(wish);
            taken[colour] = true;
            colours.insert(name, colour);
        }
        let status = &overview.status;
        let parties = status.sessions.iter().map(|view| &view.party);
        let people = parties.filter(|it| it.agent_kind == HUMAN_KIND);
        Self {
            address,
            now,
            branches,
            colours,
            you: status.you_are_a_person.then_some(&status.you.session),
            people: people.map(|it| it.session.as_str()).collect(),
        }
    }

    /// The engine's text, with people called what the page calls them.
    pub fn words(&self, text: &str) -> String {
        let mut text = printable(text);
        for session in self.you.iter().chain(&self.people) {
            let who = self.who(session);
            text = text.replace(&format!("{session}'s"), &who.possessive());
            text = text.replace(session, &who.name);
        }
        text
    }

    /// As `who`, for a session that may have ended since.
    pub fn party(&self, party: &Party) -> Who {
        let mut who = self.who(&party.session);
        if party.agent_kind == HUMAN_KIND && !who.is_viewer {
            who.name = A_PERSON.to_owned();
        }
        who
    }

    pub fn is_live(&self, session: &str) -> bool {
        self.colours.contains_key(session)
    }

    pub fn who(&self, session: &str) -> Who {
        let colour = self.colours.get(session);
        let is_viewer = self.you == Some(session);
        Who {
            is_viewer,
            session: session.to_owned(),
            name: match session {
                _ if is_viewer => "you".to_owned(),
                _ if self.people.contains(&session) => A_PERSON.to_owned(),
                _ => printable(session),
            },
            colour: colour.map_or_else(|| "ended".to_owned(), |colour| format!("c{colour}")),
            link: self.address.afresh(&[("session", session)]),
        }
    }

    pub fn when(&self, at: Timestamp) -> When {
        When::new(at, self.now)
    }
}

pub fn oldest_first(status: &Status) -> Vec<&SessionView> {
    let mut sessions: Vec<_> = status.sessions.iter().collect();
    sessions.sort_by_key(|view| (view.started, &view.party.session));
    sessions
}
