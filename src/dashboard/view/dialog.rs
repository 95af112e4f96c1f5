//! What a button asks before it acts: all that will happen, and to what.

use std::collections::BTreeSet;

use askama::Template;
use leasefs_api::{LONGEST_MESSAGE, Overview, Preview, Status, printable};
use leasefs_host::sessions::acts_for;
use leasefs_host::workspace::removed::{DAYS_KEPT, Removed};

use super::diff::{ChangeRow, diff_command};
use super::viewer::oldest_first;
use super::words::{NodeName, around_code, counted, grouped, local_time};
use crate::observe::Work;
use crate::workspaces::{Landing, Removal};

#[derive(Template)]
#[template(path = "dialog.html")]
pub struct Dialog {
    title: String,
    detail: Vec<String>,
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
    Landing {
        commits: Vec<String>,
    },
    /// Only the digest, for a dialog that shows no files.
    Hidden(String),
    /// Each session's name and label.
    Successor(Vec<(String, String)>),
}

struct Shown {
    digest: String,
    summary: String,
    changes: Vec<ChangeRow>,
    notes: Vec<String>,
}

impl Dialog {
    fn new(title: &str, detail: &str, confirm: &'static str) -> Self {
        Self {
            title: printable(title),
            detail: around_code(&printable(detail)),
            confirm,
            is_destructive: false,
            fields: Fields::None,
            work: None,
        }
    }

    fn showing(self, work: &Work) -> Self {
        let files: BTreeSet<_> = work.changes.iter().map(|change| &change.path).collect();
        let changes = counted(work.changes.len(), "change");
        let diffs = work.changes.iter().map(|it| {
            let NodeName { name, file } = NodeName::new(&it.address);
            (
                if file.is_empty() {
                    name
                } else {
                    format!("{name} in {file}")
                },
                it.diff.clone(),
            )
        });
        let work = Some(Shown {
            digest: work.digest(),
            summary: format!("{changes} in {}", counted(files.len(), "file")),
            changes: ChangeRow::of_diffs(diffs, &diff_command(&work.session)),
            notes: Vec::new(),
        });
        Self { work, ..self }
    }

    fn previewing(self, preview: &Preview, command: &str) -> Self {
        let work = Some(Shown {
            digest: preview.digest.clone(),
            summary: match preview.files.len() {
                0 => "No file changes".to_owned(),
                files => format!("Changes to {}", counted(files, "file")),
            },
            changes: ChangeRow::of_files(&preview.files, command),
            notes: preview.notes.iter().map(|note| printable(note)).collect(),
        });
        Self { work, ..self }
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

    pub fn commit(session: &str, preview: &Preview, overview: &Overview) -> Self {
        let workers = overview.work.iter().map(|it| it.session.as_str());
        let helpers = Vec::from_iter(workers.filter(|it| *it != session && acts_for(it, session)));
        let whose = match &helpers[..] {
            [] => String::new(),
            _ => format!(
                " It includes the work of its subagents: {}.",
                helpers.join(", ")
            ),
        };
        let detail = format!(
            "The commit holds these changes, and the repository's hooks run.{whose}{}",
            still_running(is_running(session, overview))
        );
        let branch = printable(overview.status.mount.branch.as_deref().unwrap_or("HEAD"));
        let dialog = Self::new(&format!("Commit {session}'s work?"), &detail, "Commit");
        Self {
            fields: Fields::Commit { branch },
            ..dialog.previewing(preview, &diff_command(session))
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
            still_running(!work.has_ended)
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

    pub fn discard(session: &str, preview: &Preview, overview: &Overview) -> Self {
        let detail = format!(
            "The files change as shown here: the lines in red go. You can bring them back.{}",
            still_running(is_running(session, overview))
        );
        let dialog = Self::new(&format!("Discard {session}'s work?"), &detail, "Discard");
        Self {
            is_destructive: true,
            ..dialog.previewing(preview, &diff_command(session))
        }
    }

    pub fn take_back(session: &str, preview: &Preview) -> Self {
        let (detail, confirm) = match (preview.files.is_empty(), preview.notes.is_empty()) {
            (true, _) => (
                "The files have this work again already.",
                "Take it off the list",
            ),
            (false, true) => (
                "The files change as shown here, and keep what has changed since.",
                "Bring back",
            ),
            (false, false) => (
                "The files change as shown here, which undoes some later changes.",
                "Bring back anyway",
            ),
        };
        let dialog = Self::new(&format!("Bring back {session}'s work?"), detail, confirm);
        Self {
            is_destructive: !preview.notes.is_empty(),
            ..dialog.previewing(preview, "leasefs drafts --replaced")
        }
    }

    pub fn land(plan: &Landing, status: &Status) -> Self {
        let (name, base) = (&plan.summary.name, &plan.summary.base);
        let detail = match &plan.check_command {
            Some(command) => format!(
                "These commits are rebased onto {base}, and `{command}` runs on the result. If it passes, {base} moves there."
            ),
            None => format!(
                "These commits are rebased onto {base}, and {base} moves there. No test runs, because leasefs.toml has no `command` under [check]."
            ),
        };
        let conflicts = status
            .conflicts
            .iter()
            .filter(|it| it.between.contains(name));
        let mut notes = Vec::from_iter(conflicts.map(|it| printable(&it.detail)));
        let is_dirty = "It has uncommitted work, which is not shown here. It cannot land until that is committed or removed.";
        notes.extend(plan.summary.dirty.then(|| is_dirty.to_owned()));
        Self {
            fields: Fields::Landing {
                commits: plan.commits.iter().map(|it| printable(it)).collect(),
            },
            work: Some(Shown {
                digest: plan.digest(),
                summary: format!(
                    "{}, with changes to {}",
                    counted(plan.summary.ahead, "commit"),
                    counted(plan.diffs.len(), "file")
                ),
                changes: ChangeRow::of_diffs(plan.diffs.iter().cloned(), "git diff"),
                notes,
            }),
            ..Self::new(&format!("Land {name} on {base}?"), &detail, "Land")
        }
    }

    pub fn remove(plan: &Removal) -> Self {
        let summary = &plan.summary;
        let branch = match &summary.branch {
            Some(branch) if summary.landed && *branch != summary.base => {
                format!("So is its branch {branch}, which has landed.")
            }
            Some(branch) => format!("Its branch {branch} stays."),
            None => "It is on no branch.".to_owned(),
        };
        let detail = format!(
            "The folder {} is deleted. {branch} For {DAYS_KEPT} days you can restore it, with its uncommitted work.",
            summary.path
        );
        let running = format!(
            "It is in use by {}, whose files will be gone.",
            summary.sessions.join(" and ")
        );
        let mut notes = Vec::from_iter((!summary.sessions.is_empty()).then(|| printable(&running)));
        notes.extend(plan.warnings.iter().map(|it| (*it).to_owned()));
        let confirm = if plan.is_forced() {
            "Remove anyway"
        } else {
            "Remove"
        };
        Self {
            is_destructive: true,
            work: Some(Shown {
                digest: plan.digest(),
                summary: match plan.uncommitted.len() {
                    0 => "Nothing is uncommitted".to_owned(),
                    files => format!(
                        "Uncommitted changes to {} go with it",
                        counted(files, "file")
                    ),
                },
                changes: ChangeRow::of_diffs(plan.uncommitted.iter().cloned(), "git diff HEAD"),
                notes,
            }),
            ..Self::new(&format!("Remove {}?", summary.name), &detail, confirm)
        }
    }

    pub fn restore(removed: &Removed) -> Self {
        let detail = format!(
            "It comes back as it was on {}, with its commits and its uncommitted work. No other checkout changes.",
            local_time(removed.at, "%a %-d %b at %H:%M")
        );
        Self {
            fields: Fields::Hidden(removed.at.to_string()),
            ..Self::new(
                &format!("Restore {}?", removed.record.name),
                &detail,
                "Restore",
            )
        }
    }
}

fn is_running(session: &str, overview: &Overview) -> bool {
    (overview.status.sessions.iter()).any(|it| it.party.session == session)
}

fn still_running(is_running: bool) -> &'static str {
    if is_running {
        " The session is still running, so its work may be half done."
    } else {
        ""
    }
}
