//! The latest events of the window, or those behind one figure.

use super::{NodeName, Observed, Palette, When, Who, grouped, window_name, without_file};
use crate::api::{Figure, Kind, LogEntry, printable};
use crate::dashboard::observe::MOST_EVENTS;

pub struct Activity {
    pub figure: Option<Figure>,
    pub window: String,
    /// Newest first.
    pub events: Vec<Event>,
    /// Says so when there are more events than these.
    pub cut_off: Option<String>,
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
    pub fn new(observed: &Observed, palette: &Palette) -> Self {
        let figure = observed.selection.figure;
        let event = |entry: &LogEntry| Event {
            id: entry.id,
            label: label(entry),
            tone: tone(entry.kind),
            who: entry
                .agent
                .as_ref()
                .map(|agent| palette.who(&agent.session)),
            detail: entry.path.as_ref().map_or_else(
                || printable(&entry.detail),
                |path| without_file(&entry.detail, path),
            ),
            subject: subject(entry),
            when: When::new(entry.at, observed.now),
        };
        let of_all = figure.map(|figure| format!(" of {}", grouped(observed.report.count(figure))));
        let full = observed.events.len() >= MOST_EVENTS as usize;
        Self {
            figure,
            window: window_name(observed.selection.window),
            events: observed.events.iter().rev().map(event).collect(),
            cut_off: full
                .then(|| format!("The latest {MOST_EVENTS}{}.", of_all.unwrap_or_default())),
        }
    }
}

/// What the detail leaves unsaid: the file, and the node unless it is named already.
fn subject(entry: &LogEntry) -> Option<String> {
    let Some(node_id) = &entry.node_id else {
        return entry.path.as_ref().map(ToString::to_string);
    };
    let NodeName { name, file } = NodeName::new(node_id);
    Some(match &entry.path {
        Some(path) if entry.detail.contains(node_id) => path.to_string(),
        _ if file.is_empty() => name,
        _ => format!("{name} in {file}"),
    })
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
        | Kind::HumanEdit => "wary",
        Kind::Merged | Kind::Handoff | Kind::CollisionResolved => "good",
        Kind::ReachOut | Kind::Negotiation | Kind::Message | Kind::Impact => "talk",
        Kind::Edit | Kind::Claim | Kind::Release | Kind::Other => "plain",
    }
}
