//! The latest events of the window, or those behind one figure.

use leasefs_api::{Figure, Kind, LogEntry};

use super::viewer::{Viewer, Who};
use super::words::{NodeName, When, grouped, window_name, without_file};
use crate::observe::{MOST_EVENTS, Observed};

const EVENTS_A_PAGE: usize = 50;

pub struct Activity {
    pub figure: Option<Figure>,
    pub window: String,
    /// Newest first.
    pub events: Vec<Event>,
    /// How many there are beyond these.
    pub older: Option<String>,
    pub is_newest: bool,
    pub older_link: String,
    pub newest_link: String,
    pub unfiltered_link: String,
}

pub struct Event {
    pub id: u64,
    pub label: String,
    /// A CSS class.
    pub tone: &'static str,
    pub who: Option<Who>,
    pub detail: String,
    pub subject: Option<String>,
    pub when: When,
}

impl Activity {
    pub fn new(observed: &Observed, viewer: &Viewer) -> Self {
        let (address, all) = (viewer.address, &observed.events);
        let event = |entry: &LogEntry| {
            let renamed = &observed.overview.survey.addresses;
            let node = entry
                .node_id
                .as_ref()
                .map(|id| renamed.get(id).unwrap_or(id));
            Event {
                id: entry.id,
                label: label(entry),
                tone: tone(entry.kind),
                who: (entry.agent.as_ref()).map(|agent| viewer.party(agent)),
                detail: entry.path.as_ref().map_or_else(
                    || viewer.words(&entry.detail),
                    |path| without_file(&viewer.words(&entry.detail), path),
                ),
                subject: subject(entry, node),
                when: viewer.when(entry.at),
            }
        };
        let events: Vec<Event> = all.iter().rev().take(EVENTS_A_PAGE).map(event).collect();
        let older = (all.len() - events.len()) as u64;
        let bound = if all.len() < MOST_EVENTS as usize {
            ""
        } else {
            "at least "
        };
        let last = events.last().filter(|_| older > 0);
        Self {
            figure: address.figure,
            window: window_name(address.window),
            older: last.map(|_| format!("{bound}{}", grouped(older))),
            is_newest: address.before().is_none(),
            older_link: last.map_or_else(
                || address.with(&[]),
                |last| address.with(&[("before", &last.id.to_string())]),
            ),
            newest_link: address.with(&[("before", "")]),
            unfiltered_link: address.with(&[("before", ""), ("figure", "")]),
            events,
        }
    }
}

/// What the detail leaves unsaid: the file, and the node unless it is named already as it is now.
fn subject(entry: &LogEntry, address: Option<&String>) -> Option<String> {
    let Some(address) = address else {
        return entry.path.as_ref().map(ToString::to_string);
    };
    let NodeName { name, file } = NodeName::new(address);
    match &entry.path {
        path if entry.detail.contains(address) => path.as_ref().map(ToString::to_string),
        _ if file.is_empty() => Some(name),
        _ => Some(format!("{name} in {file}")),
    }
}

fn label(entry: &LogEntry) -> String {
    let label = entry.kind.to_string().replace('_', " ");
    if entry.simulated {
        format!("simulated {label}")
    } else {
        label
    }
}

fn tone(kind: Kind) -> &'static str {
    match kind {
        Kind::Collision | Kind::Refusal | Kind::ZoneViolation => "bad",
        Kind::UnmanagedWrite
        | Kind::BypassedCommit
        | Kind::BranchContention
        | Kind::BranchChanged
        | Kind::BrokenReference
        | Kind::Conflict
        | Kind::FailsTogether
        | Kind::HumanEdit => "wary",
        Kind::Merged | Kind::Restore | Kind::Handoff | Kind::CollisionResolved => "good",
        Kind::ReachOut | Kind::Negotiation | Kind::Message | Kind::Impact => "talk",
        Kind::Edit | Kind::Claim | Kind::Release | Kind::Other => "plain",
    }
}
