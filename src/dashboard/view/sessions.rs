//! Who is at work or has left work, their zones, and their messages.

use std::collections::BTreeSet;

use leasefs_api::{
    MessageView, Overview, SessionView, WorkSummary, ZoneView, printable, printable_lines,
};

use super::pager::Paged;
use super::viewer::{Viewer, Who, oldest_first};
use super::words::{When, counted};

const ACTIVE_SECONDS: i64 = 60;
const CARDS_A_PAGE: usize = 20;
const ZONES_A_PAGE: usize = 10;

pub struct Card {
    pub who: Who,
    /// `None` once the session has ended.
    pub presence: Option<Presence>,
    pub kind: String,
    pub intent: Option<String>,
    pub leases: String,
    pub files: Option<String>,
    /// Which branches have that work.
    pub sent: Option<String>,
    pub workspace: Option<String>,
    pub unparsable: Option<String>,
    pub waits_for: Option<String>,
}

pub struct Presence {
    pub active: bool,
    pub last_active: When,
    /// Its checkout and branch, where sessions differ in them.
    pub place: Option<String>,
    pub may_be_several_chats: bool,
}

impl Card {
    pub fn new(session: &str, overview: &Overview, viewer: &Viewer) -> Self {
        let (status, survey) = (&overview.status, &overview.survey);
        let presence = |view: &SessionView| {
            let is_scattered = status.sessions.iter().any(|it| {
                it.checkout != view.checkout && viewer.branches.workspace_at(&it.checkout).is_none()
            });
            let branch = view.branch.as_deref().unwrap_or("no branch");
            Presence {
                active: viewer.now.duration_since(view.last_active).as_secs() < ACTIVE_SECONDS,
                last_active: viewer.when(view.last_active),
                place: match viewer.branches.workspace_at(&view.checkout) {
                    Some(workspace) => Some(printable(&format!("In workspace {}", workspace.name))),
                    None => {
                        is_scattered.then(|| printable(&format!("{branch} in {}", view.checkout)))
                    }
                },
                may_be_several_chats: view.may_be_several_chats,
            }
        };
        let work = overview.work.iter().find(|it| it.session == session);
        let waits = survey.waits.iter().filter(|wait| wait.waiter == session);
        let holders: BTreeSet<&str> = waits.map(|wait| wait.holder.as_str()).collect();
        let live = status
            .sessions
            .iter()
            .find(|it| it.party.session == session);
        let party = (live.map(|it| &it.party))
            .or_else(|| survey.ended.iter().find(|it| it.session == session));
        Self {
            who: party.map_or_else(|| viewer.who(session), |it| viewer.party(it)),
            kind: party.map_or_else(String::new, |it| printable(&it.agent_kind)),
            intent: party.and_then(|it| it.intent.as_deref()).map(printable),
            presence: live.map(presence),
            workspace: live
                .and_then(|it| viewer.branches.workspace_at(&it.checkout))
                .map(|it| printable(&it.name)),
            sent: work.and(viewer.branches.sent.get(session)).map(|sent| {
                let part = if sent.is_whole { "all" } else { "partly" };
                printable(&format!("{part} on branch {}", sent.branches.join(", ")))
            }),
            leases: counted(
                survey.lease_counts.get(session).copied().unwrap_or(0),
                "lease",
            ),
            files: work.map(|it| counted(it.files, "file")),
            unparsable: work
                .filter(|it| it.broken > 0)
                .map(|it| counted(it.broken, "file")),
            waits_for: holders.first().map(|first| match holders.len() {
                1 => viewer.who(first).name,
                many => counted(many, "session"),
            }),
        }
    }
}

fn is_viewer(session: &str, overview: &Overview) -> bool {
    overview.status.you_are_a_person && session == overview.status.you.session
}

/// Whether the work's files, or what its ended session said of itself, are in scope.
pub fn is_found(work: &WorkSummary, overview: &Overview, viewer: &Viewer) -> bool {
    let party = overview
        .survey
        .ended
        .iter()
        .find(|it| it.session == work.session);
    let intent = party
        .and_then(|it| it.intent.as_deref())
        .unwrap_or_default();
    work.is_in_scope || viewer.address.scope.includes(&[&work.session], &[intent])
}

/// A search finds a session by its name, kind or intent, and by what it holds or has changed.
pub fn cards(overview: &Overview, viewer: &Viewer) -> Paged<Card> {
    let has_stake = |session: &str| {
        overview.survey.holders.contains(session)
            || (overview.work.iter()).any(|it| it.session == session && it.is_in_scope)
    };
    let is_listed = |view: &&SessionView| {
        let (party, session) = (&view.party, view.party.session.as_str());
        let texts = [
            party.agent_kind.as_str(),
            party.intent.as_deref().unwrap_or_default(),
        ];
        // Looking at the page is not work.
        has_stake(session)
            || (!is_viewer(session, overview) && viewer.address.scope.includes(&[session], &texts))
    };
    let live = oldest_first(&overview.status).into_iter().filter(is_listed);
    let ended = (overview.work.iter()).filter(|it| it.ended && is_found(it, overview, viewer));
    let names = (live.map(|view| &view.party.session)).chain(ended.map(|it| &it.session));
    let card = |name: &String| Card::new(name, overview, viewer);
    Paged::of(
        names.collect(),
        viewer.address,
        "sessions",
        CARDS_A_PAGE,
        card,
    )
}

pub struct Zone {
    /// As the engine knows it.
    pub target: String,
    pub glob: String,
    pub who: Who,
    pub since: When,
}

pub fn zones(overview: &Overview, viewer: &Viewer) -> Paged<Zone> {
    let row = |zone: &ZoneView| Zone {
        target: zone.glob.clone(),
        glob: printable(&zone.glob),
        who: viewer.who(&zone.session),
        since: viewer.when(zone.since),
    };
    let all = overview.survey.zones.iter().collect();
    Paged::of(all, viewer.address, "zones", ZONES_A_PAGE, row)
}

pub struct Message {
    pub id: u64,
    pub from: Who,
    pub to: Who,
    pub can_be_answered: bool,
    pub text: String,
    pub when: When,
    pub state: &'static str,
    /// A CSS class.
    pub tone: &'static str,
}

impl Message {
    pub fn new(message: &MessageView, viewer: &Viewer) -> Self {
        let mut to = viewer.who(&message.to);
        if message.is_for_a_person && !to.is_viewer {
            to.name = "a person".to_owned();
        }
        let (state, tone) = match message {
            _ if message.is_read => ("read", "good"),
            _ if message.is_for_a_person => ("for you", "talk"),
            _ if viewer.is_live(&message.to) && !message.is_abandoned => ("not read yet", "wary"),
            _ => ("ended without reading it", "bad"),
        };
        Self {
            id: message.id,
            from: viewer.who(&message.from),
            can_be_answered: viewer.is_live(&message.from),
            to,
            text: printable_lines(&message.text),
            when: viewer.when(message.at),
            state,
            tone,
        }
    }
}

pub fn messages(overview: &Overview, viewer: &Viewer) -> Paged<Message> {
    let row = |message: &MessageView| Message::new(message, viewer);
    Paged::from_page(&overview.survey.messages, viewer.address, "messages", row)
}
