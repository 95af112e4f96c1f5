//! What a person does with a session's work. Each action names the diff that they were shown.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::sync::Arc;

use jiff::Timestamp;
use leasefs_api::{Done, Failure, Request, UndoScope, printable_lines};
use leasefs_client::Client;
use parking_lot::Mutex;
use serde::Deserialize;

use super::observe::{Work, overview_of};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", tag = "action")]
pub enum WorkAction {
    /// To the current branch, unless one is named.
    Commit {
        session: String,
        shown: String,
        message: String,
        branch: String,
    },
    HandOver {
        session: String,
        shown: String,
        to: String,
    },
    Discard {
        session: String,
        shown: String,
    },
    TakeBack {
        discard: u64,
    },
}

pub enum Outcome {
    Done(String),
    /// The work is not as it was shown, so nothing was done.
    Changed,
}

/// Work that was discarded from this dashboard, and has not been taken back.
pub struct Discard {
    /// The first and last entries of the journal that made it.
    pub entries: [u64; 2],
    pub at: Timestamp,
    pub work: Work,
}

/// By each one's first entry.
#[derive(Default)]
pub struct Discards(Mutex<BTreeMap<u64, Arc<Discard>>>);

impl Discards {
    /// Newest first.
    pub fn all(&self) -> Vec<Arc<Discard>> {
        self.0.lock().values().rev().cloned().collect()
    }

    pub fn get(&self, id: u64) -> Result<Arc<Discard>, Failure> {
        self.0.lock().get(&id).cloned().ok_or_else(|| {
            Failure::Denied(
                "That has been taken back already, or the dashboard was restarted. \
                 `leasefs drafts --replaced` lists what can be brought back."
                    .to_owned(),
            )
        })
    }
}

pub fn perform(
    client: &Client,
    discards: &Discards,
    action: WorkAction,
) -> Result<Outcome, Failure> {
    let as_shown = |session: &str, shown: &str| {
        let work = Work::observe(client, &overview_of(client, Some(session))?, session)?;
        Ok::<_, Failure>(Some(work).filter(|work| work.digest() == shown))
    };
    let message = match action {
        WorkAction::Commit {
            session,
            shown,
            message,
            branch,
        } => as_shown(&session, &shown)?.map(|_| commit(client, &session, &message, branch.trim())),
        WorkAction::HandOver { session, shown, to } => as_shown(&session, &shown)?.map(|_| {
            let done: Done = client.ask(Request::Adopt {
                session,
                to: Some(to),
            })?;
            Ok(done.message)
        }),
        WorkAction::Discard { session, shown } => {
            as_shown(&session, &shown)?.map(|work| discard(client, discards, work))
        }
        WorkAction::TakeBack { discard } => Some(take_back(client, discards, discard)),
    };
    Ok(message.transpose()?.map_or(Outcome::Changed, Outcome::Done))
}

/// In a child, so that what git and its hooks print can be shown, and their signals stay there.
fn commit(client: &Client, session: &str, message: &str, branch: &str) -> Result<String, Failure> {
    if message.trim().is_empty() {
        return Err(Failure::Denied("A commit needs a message.".to_owned()));
    }
    let run = || {
        Command::new(std::env::current_exe()?)
            .arg("commit")
            .args([
                format!("--session={session}"),
                format!("--message={message}"),
            ])
            .args((!branch.is_empty()).then(|| format!("--branch={branch}")))
            .current_dir(client.root())
            .env("PWD", client.root())
            .stdin(Stdio::null())
            .output()
    };
    let output = run().map_err(|error| {
        Failure::Error(format!(
            "Cannot run `leasefs commit`: {error}. If leasefs was upgraded, start the dashboard again."
        ))
    })?;
    let said = [output.stdout, output.stderr].concat();
    let said = printable_lines(String::from_utf8_lossy(&said).trim());
    if output.status.success() {
        Ok(said)
    } else {
        Err(Failure::Denied(said))
    }
}

fn discard(client: &Client, discards: &Discards, work: Work) -> Result<String, Failure> {
    let done: Done = client.ask(Request::Undo(UndoScope::Session(work.session.clone())))?;
    if let Some(entries) = done.way_back {
        let discard = Discard {
            entries,
            at: Timestamp::now(),
            work,
        };
        discards.0.lock().insert(entries[0], Arc::new(discard));
    }
    Ok(done.message)
}

fn take_back(client: &Client, discards: &Discards, id: u64) -> Result<String, Failure> {
    let [first, last] = discards.get(id)?.entries;
    let done: Done = client.ask(Request::Retry {
        id: Some(first),
        exact: false,
        through: Some(last),
    })?;
    discards.0.lock().remove(&id);
    Ok(done.message)
}
