//! Who is at work, the colour that stands for each of them, and their zones.

use std::collections::HashMap;

use super::{Observed, When};
use crate::api::{SessionView, Status, printable};

/// As many as the style sheet has `.c0`, `.c1`, ... for.
const COLOURS: usize = 8;
const ACTIVE_SECONDS: i64 = 60;

/// A session's name in its colour.
#[derive(Clone)]
pub struct Who {
    pub name: String,
    /// A CSS class. Sessions that have ended are grey.
    pub colour: String,
}

pub struct Palette(HashMap<String, usize>);

impl Palette {
    /// A name picks its colour, so that it mostly keeps it as others come and go. If an older
    /// session has that one, it takes the next that is free.
    pub fn new(status: &Status) -> Self {
        let mut colours = HashMap::new();
        let mut taken = [false; COLOURS];
        for view in oldest_first(status) {
            let name = &view.party.session;
            let wish = usize::from(blake3::hash(name.as_bytes()).as_bytes()[0]) % COLOURS;
            let mut onward = (wish..COLOURS).chain(0..wish);
            let colour = onward.find(|colour| !taken[*colour]).unwrap_or(wish);
            taken[colour] = true;
            colours.insert(name.clone(), colour);
        }
        Self(colours)
    }

    pub fn who(&self, session: &str) -> Who {
        let colour = self.0.get(session);
        Who {
            name: printable(session),
            colour: colour.map_or_else(|| "ended".to_owned(), |colour| format!("c{colour}")),
        }
    }
}

fn oldest_first(status: &Status) -> Vec<&SessionView> {
    let mut sessions: Vec<_> = status.sessions.iter().collect();
    sessions.sort_by_key(|view| (view.started, &view.party.session));
    sessions
}

pub struct Card {
    pub session: String,
    pub who: Who,
    pub kind: String,
    pub intent: Option<String>,
    pub held: usize,
    pub active: bool,
    pub last_active: When,
    /// Its checkout and branch, where sessions differ in them.
    pub place: Option<String>,
    pub may_be_several_chats: bool,
    pub is_viewer: bool,
}

pub fn cards(observed: &Observed, palette: &Palette) -> Vec<Card> {
    let Observed { status, now, .. } = observed;
    let sessions = oldest_first(status);
    let scattered = sessions
        .iter()
        .any(|view| view.checkout != sessions[0].checkout);
    let card = |view: &&SessionView| {
        let session = &view.party.session;
        let branch = view.branch.as_deref().unwrap_or("no branch");
        Card {
            session: session.clone(),
            who: palette.who(session),
            kind: printable(&view.party.agent_kind),
            intent: view.party.intent.as_deref().map(printable),
            held: status
                .leases
                .iter()
                .filter(|lease| lease.session == *session)
                .count(),
            active: now.duration_since(view.last_active).as_secs() < ACTIVE_SECONDS,
            last_active: When::new(view.last_active, *now),
            place: scattered.then(|| printable(&format!("{branch} in {}", view.checkout))),
            may_be_several_chats: view.may_be_several_chats,
            is_viewer: status.you_are_a_person && *session == status.you.session,
        }
    };
    // Looking at the page is not work.
    let at_work = |card: &Card| !card.is_viewer || card.held > 0;
    sessions.iter().map(card).filter(at_work).collect()
}

pub struct Zone {
    /// As the daemon knows it.
    pub target: String,
    pub glob: String,
    pub who: Who,
    pub since: When,
}

pub fn zones(observed: &Observed, palette: &Palette) -> Vec<Zone> {
    let zones = observed.status.zones.iter().map(|zone| Zone {
        target: zone.glob.clone(),
        glob: printable(&zone.glob),
        who: palette.who(&zone.session),
        since: When::new(zone.since, observed.now),
    });
    zones.collect()
}
