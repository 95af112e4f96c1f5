//! What only the view of one session has: its head, its work, and its waits.

use leasefs_api::{Overview, RepoPath, WaitView, WorkFile};

use super::pager::Paged;
use super::sessions::Card;
use super::viewer::{Viewer, Who};
use super::words::{NodeName, window_name};

const FILES_A_PAGE: usize = 20;
const WAITS_A_PAGE: usize = 10;

pub struct Profile {
    pub card: Card,
    pub team_link: String,
    pub window: String,
    pub cost_link: String,
    pub changes_link: String,
    /// Those that do not parse come first.
    pub files: Paged<File>,
    pub waits: Paged<Wait>,
}

pub struct File {
    pub path: RepoPath,
    pub fault: Option<&'static str>,
}

pub struct Wait {
    pub waiter: Who,
    pub holder: Who,
    pub subject: NodeName,
}

impl Profile {
    pub fn new(session: &str, overview: &Overview, viewer: &Viewer) -> Self {
        let address = viewer.address;
        let mut files: Vec<_> = overview
            .status
            .work
            .iter()
            .flat_map(|it| &it.files)
            .collect();
        files.sort_by_key(|file| (!file.broke_it, file.parses));
        let file = |file: &WorkFile| File {
            path: file.path.clone(),
            fault: match (file.parses, file.broke_it) {
                (true, _) => None,
                (false, true) => Some("left unparsable"),
                (false, false) => Some("unparsable since another's save"),
            },
        };
        let mut waits: Vec<_> = overview.survey.waits.iter().collect();
        waits.sort_by_key(|wait| wait.waiter != session);
        let wait = |wait: &WaitView| Wait {
            waiter: viewer.who(&wait.waiter),
            holder: viewer.who(&wait.holder),
            subject: NodeName::new(&wait.subject),
        };
        Self {
            card: Card::new(session, overview, viewer),
            team_link: address.afresh(&[]),
            window: window_name(address.window),
            cost_link: address.detail(
                "cost",
                &[
                    ("session", session),
                    ("window", &format!("{}s", address.window.as_secs())),
                ],
            ),
            changes_link: address.part("changes"),
            files: Paged::of(files, address, "files", FILES_A_PAGE, file),
            waits: Paged::of(waits, address, "waits", WAITS_A_PAGE, wait),
        }
    }
}
