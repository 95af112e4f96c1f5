//! What a button asks before it acts: all that will happen, and to what.

use std::collections::BTreeSet;

use askama::Template;
use leasefs_api::{LONGEST_MESSAGE, Status, printable};

use super::diff::{ChangeRow, diff_command};
use super::viewer::oldest_first;
use super::words::{NodeName, counted, grouped};
use crate::observe::Work;

const MOST_CHANGES: usize = 100;

#[derive(Template)]
#[template(path = "dialog.html")]
pub struct Dialog {
    title: String,
    detail: String,
    confirm: &'static str,
    is_destructive: bool,
    fields: Fields,
    work: Option<Shown>,
}

enum Fields {
    None,
    Message {
        limit: usize,
        limit_text: String,
    },
    Commit {
        branch: String,
    },
    /// Each session's name and label.
    Successor(Vec<(String, String)>),
}

struct Shown {
    digest: String,
    summary: String,
    changes: Vec<ChangeRow>,
    more_changes: usize,
    command: String,
}

impl Dialog {
    fn new(title: &str, detail: &str, confirm: &'static str) -> Self {
        Self {
            title: printable(title),
            detail: printable(detail),
            confirm,
            is_destructive: false,
            fields: Fields::None,
            work: None,
        }
    }

    fn showing(self, work: &Work) -> Self {
        let files: BTreeSet<_> = work.changes.iter().map(|change| &change.path).collect();
        let count = work.changes.len();
        let shown = Shown {
            digest: work.digest(),
            summary: format!(
                "{} in {}",
                counted(count, "change"),
                counted(files.len(), "file")
            ),
            changes: work
                .changes
                .iter()
                .take(MOST_CHANGES)
                .map(ChangeRow::new)
                .collect(),
            more_changes: count.saturating_sub(MOST_CHANGES),
            command: diff_command(&work.session),
        };
        Self {
            work: Some(shown),
            ..self
        }
    }

    pub fn break_lease(address: &str, holder: &str) -> Self {
        let NodeName { name, file } = NodeName::new(address);
        let place = if file.is_empty() {
            file
        } else {
            format!(" in {file}")
        };
        let detail = format!(
            "This one lease{place} ends. Their edits stay in the file, but any session may then change it."
        );
        Self {
            is_destructive: true,
            ..Self::new(
                &format!("Take {name} from {holder}?"),
                &detail,
                "Break the lease",
            )
        }
    }

    pub fn break_zone(glob: &str, holder: &str) -> Self {
        let detail = format!(
            "Only the zone {glob} ends. Every lease and every other zone inside it stays, and so do their edits."
        );
        Self {
            is_destructive: true,
            ..Self::new(
                &format!("Take {glob} from {holder}?"),
                &detail,
                "Break the zone",
            )
        }
    }

    pub fn send(session: &str) -> Self {
        let detail =
            "It arrives with their next hook or MCP call. Messages shows when it has been read.";
        Self {
            fields: Fields::Message {
                limit: LONGEST_MESSAGE,
                limit_text: grouped(LONGEST_MESSAGE as u64),
            },
            ..Self::new(&format!("Message {session}"), detail, "Send")
        }
    }

    pub fn commit(work: &Work, status: &Status) -> Self {
        let detail = format!(
            "Peers' work stays uncommitted, apart from lines that this work cannot do without. The repository's hooks run.{}",
            still_running(work)
        );
        let branch = printable(status.mount.branch.as_deref().unwrap_or("HEAD"));
        let dialog = Self::new(
            &format!("Commit {}'s work?", work.session),
            &detail,
            "Commit",
        );
        Self {
            fields: Fields::Commit { branch },
            ..dialog.showing(work)
        }
    }

    pub fn hand_over(work: &Work, status: &Status) -> Self {
        let others = oldest_first(status).into_iter().map(|view| &view.party);
        let others =
            others.filter(|it| it.session != work.session && it.session != status.you.session);
        let choices = others.map(|it| {
            (
                it.session.clone(),
                format!("{} ({})", it.session, it.agent_kind),
            )
        });
        let you = (status.you.session.clone(), "You".to_owned());
        let choices = choices
            .chain([you])
            .map(|(name, label)| (name, printable(&label)));
        let detail = format!(
            "No file changes. The work and its leases become the other session's, to go on with or commit.{}",
            still_running(work)
        );
        let dialog = Self::new(
            &format!("Hand over {}'s work?", work.session),
            &detail,
            "Hand over",
        );
        Self {
            fields: Fields::Successor(choices.collect()),
            ..dialog.showing(work)
        }
    }

    pub fn discard(work: &Work) -> Self {
        let detail = format!(
            "These changes leave the files, and peers' work stays. You can take this back.{}",
            still_running(work)
        );
        let dialog = Self::new(
            &format!("Discard {}'s work?", work.session),
            &detail,
            "Discard",
        );
        Self {
            is_destructive: true,
            ..dialog.showing(work)
        }
    }

    pub fn take_back(work: &Work) -> Self {
        let detail = "These changes return to the files, merged with what has changed since.";
        Self::new(
            &format!("Bring back {}'s work?", work.session),
            detail,
            "Bring back",
        )
        .showing(work)
    }
}

fn still_running(work: &Work) -> &'static str {
    if work.has_ended {
        ""
    } else {
        " The session is still running, so its work may be half done."
    }
}
