//! All that the page can make leasefs do. An action on files names the digest of what was shown.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use leasefs_api::{CommitPlan, Done, Failure, Order, Request, Review, printable_lines};
use leasefs_client::Client;
use leasefs_client::commit::{self, CommitError};
use leasefs_client::git::Console;
use parking_lot::Mutex;
use serde::Deserialize;

use super::discards::Discard;
use super::observe::{Work, overview_of};
use super::preview;
use super::site::Site;
use super::workspaces::{self, WorkspaceAction};

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Action {
    Order(Order),
    Work(WorkAction),
    Workspace(WorkspaceAction),
}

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
        shown: String,
    },
}

pub enum Outcome {
    Done(String),
    /// It is not as it was shown, so nothing was done.
    Changed,
}

/// Set when the person cancels the action.
pub type Cancel = Arc<AtomicBool>;

/// The actions under way, by the names that the page gave them.
#[derive(Default)]
pub struct Jobs(Mutex<HashMap<String, Cancel>>);

impl Jobs {
    /// A cancellation may overtake its action, so either makes the flag.
    fn flag(&self, job: &str) -> Cancel {
        self.0.lock().entry(job.to_owned()).or_default().clone()
    }

    pub fn cancel(&self, job: &str) {
        self.flag(job).store(true, Ordering::Relaxed);
    }

    pub fn run<T>(&self, job: &str, work: impl FnOnce(Cancel) -> T) -> T {
        let outcome = work(self.flag(job));
        self.0.lock().remove(job);
        outcome
    }
}

pub fn perform(site: &Site, action: Action, cancel: Cancel) -> Result<Outcome, Failure> {
    let outcome = match action {
        Action::Order(order) => {
            Outcome::Done(site.client.ask::<Done>(Request::Order(order))?.message)
        }
        Action::Work(action) => on_work(site, action, cancel)?,
        Action::Workspace(action) => workspaces::perform(&site.client, action, cancel)?,
    };
    site.branches.note_change();
    Ok(match (outcome, &site.person) {
        (Outcome::Done(message), Some(person)) => Outcome::Done(
            message
                .replace(&format!("{person}'s"), "yours")
                .replace(person, "you"),
        ),
        (outcome, _) => outcome,
    })
}

fn on_work(site: &Site, action: WorkAction, cancel: Cancel) -> Result<Outcome, Failure> {
    let client = &site.client;
    match action {
        WorkAction::Commit {
            session,
            shown,
            message,
            branch,
        } => {
            if message.trim().is_empty() {
                return Err(Failure::Denied("A commit needs a message.".to_owned()));
            }
            let is_as_shown = |plan: &CommitPlan| {
                preview::of_plan(client, plan).is_ok_and(|it| it.digest == shown)
            };
            let options = commit::Options {
                messages: vec![message.into()],
                branch: Some(branch.trim().to_owned()).filter(|it| !it.is_empty()),
                session: Some(session),
                accept: Some(&is_as_shown),
                ..commit::Options::default()
            };
            let console = Console::capturing(cancel).map_err(Failure::from_error)?;
            match commit::commit(client, &options, &console) {
                Ok(done) => Ok(Outcome::Done(done.message)),
                Err(CommitError::Changed) => Ok(Outcome::Changed),
                Err(error) if console.is_cancelled() => Err(error.into()),
                Err(error) => Err(failure_after(&console.output(), error)),
            }
        }
        WorkAction::HandOver { session, shown, to } => {
            let overview = overview_of(client, Some(&session))?;
            if Work::observe(client, &overview, &session)?.digest() != shown {
                return Ok(Outcome::Changed);
            }
            let to = Some(to);
            Ok(Outcome::Done(
                client.ask::<Done>(Request::Adopt { session, to })?.message,
            ))
        }
        WorkAction::Discard { session, shown } => {
            let Some(done) = as_shown(client, preview::discard(&session), shown)? else {
                return Ok(Outcome::Changed);
            };
            let (at, files) = (Timestamp::now(), done.targets.len());
            let discard = done.way_back.map(|entries| Discard {
                entries,
                at,
                session,
                files,
            });
            // The message names the way back too, so a list that cannot be stored loses nothing.
            let _ = site.discards.change(|all| drop(all.splice(..0, discard)));
            Ok(Outcome::Done(done.message))
        }
        WorkAction::TakeBack { discard, shown } => {
            let request = preview::bring_back(&site.discards.get(discard)?);
            let Some(done) = as_shown(client, request, shown)? else {
                return Ok(Outcome::Changed);
            };
            let _ = site
                .discards
                .change(|all| all.retain(|it| it.entries[0] != discard));
            Ok(Outcome::Done(done.message))
        }
    }
}

/// `None` if the request would now do something else.
fn as_shown(client: &Client, request: Request, shown: String) -> Result<Option<Done>, Failure> {
    match client
        .reviewing(Review::Confirm(shown.clone()))
        .ask(request.clone())
    {
        Err(_) if preview::of_request(client, request)?.digest != shown => Ok(None),
        answer => answer.map(Some),
    }
}

/// What a hook or a check printed, and then why that stopped the action.
pub fn failure_after(output: &str, error: impl std::fmt::Display) -> Failure {
    Failure::Denied(
        format!("{}\n{error}", without_colours(output))
            .trim()
            .to_owned(),
    )
}

pub fn without_colours(output: &str) -> String {
    let plain = anstream::adapter::strip_str(output).to_string();
    // A progress line is written over, so only its last state counts.
    let lines = plain
        .lines()
        .filter_map(|line| line.trim_end().rsplit('\r').next());
    printable_lines(Vec::from_iter(lines).join("\n").trim())
}
