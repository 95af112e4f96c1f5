//! What every part of a view shares: the address, the time, and each session's colour.

use std::collections::HashMap;

use jiff::Timestamp;
use leasefs_api::{Overview, SessionView, Status, printable};

use super::words::When;
use crate::address::Address;

/// As many as the style sheet has `.c0`, `.c1`, ... for.
const COLOURS: usize = 8;

pub struct Viewer<'a> {
    pub address: &'a Address,
    pub now: Timestamp,
    colours: HashMap<&'a str, usize>,
}

/// A session's name in its colour.
pub struct Who {
    /// As the engine knows it.
    pub session: String,
    pub name: String,
    /// A CSS class. Sessions that have ended are grey.
    pub colour: String,
    pub link: String,
}

impl<'a> Viewer<'a> {
    /// A name picks its colour, so that it mostly keeps it as others come and go. If an older
    /// session has that one, it takes the next that is free.
    pub fn new(overview: &'a Overview, address: &'a Address, now: Timestamp) -> Self {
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
        Self {
            address,
            now,
            colours,
        }
    }

    pub fn is_live(&self, session: &str) -> bool {
        self.colours.contains_key(session)
    }

    pub fn who(&self, session: &str) -> Who {
        let colour = self.colours.get(session);
        Who {
            session: session.to_owned(),
            name: printable(session),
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
