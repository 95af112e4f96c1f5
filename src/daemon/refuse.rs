//! Gets a refusal to the one who was refused, and keeps what they wrote.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::path::Path;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::file::View;
use super::text::is_stand_in;
use super::timeline::{DRAFTS, Keep, Remark};
use super::{Daemon, report};
use crate::api::{Cause, Failure, Refusal};
use crate::leases::Transaction;
use crate::sessions::{Identity, Process, tell};
use crate::store::{Fate, Filter, StoreError};

const MOST_REMEMBERED: usize = 1_024;

/// Why a change did not happen.
#[derive(Debug, thiserror::Error)]
pub enum Stop {
    #[error("{0}")]
    Refused(Box<Refusal>),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl From<Box<Refusal>> for Stop {
    fn from(refusal: Box<Refusal>) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal.into())
    }
}

impl From<Stop> for Failure {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Refused(refusal) => Self::Refused(refusal),
            other => Self::Error(other.to_string()),
        }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::Error(error.to_string())
    }
}

#[derive(Default)]
pub struct Refusals {
    /// By session.
    last: Mutex<HashMap<String, Remembered>>,
    /// The last git commands that were refused.
    gits: Mutex<VecDeque<Process>>,
}

impl Refusals {
    pub fn stopped_git(&self, git: Process) -> bool {
        self.gits.lock().contains(&git)
    }
}

struct Remembered {
    refusal: Refusal,
    given_to_a_hook: bool,
}

/// What a refused saver wrote.
pub struct Refused<'a> {
    pub view: Option<&'a View>,
    pub text: &'a [u8],
    /// The writer was stopped before the end of the file.
    pub is_partial: bool,
}

impl Daemon {
    /// Asks the ledger. A refusal that the copy in memory foresees may rest on a lease that a
    /// commit or an exit has just ended, so the keeper looks first.
    ///
    /// `rule` says whether its grant has to be stored. One that need not be costs no round trip.
    pub(super) fn ask<R>(
        &self,
        path: &Path,
        rule: impl Fn(&mut Transaction) -> Result<(R, bool), Box<Refusal>>,
    ) -> Result<R, Stop> {
        if !self.fleet.is_remote
            && self
                .fleet
                .peek(|step| crate::leases::has_other_checkouts(step))
        {
            self.fleet.refresh()?;
        }
        let foreseen = match self.fleet.peek(&rule) {
            Ok((granted, false)) => return Ok(granted),
            Ok(_) => None,
            Err(refusal) => {
                self.keeper.settle();
                Some(refusal)
            }
        };
        match self.fleet.transact(&rule) {
            Ok(ruling) => Ok(ruling?.0),
            Err(error) => Err(foreseen.map_or_else(|| unavailable(path, error), Stop::Refused)),
        }
    }

    /// Makes a refusal that the ledger has to know of, even while the store cannot be reached.
    pub(super) fn refusal_by(&self, make: impl Fn(&mut Transaction) -> Refusal) -> Stop {
        self.fleet
            .transact(&make)
            .unwrap_or_else(|_| self.fleet.peek(&make))
            .into()
    }

    /// Refuses for a reason that is no collision.
    pub(super) fn refuse_plainly(&self, who: &Identity, refusal: &Refusal) -> Stop {
        self.refusal_by(|step| crate::leases::refuse_plainly(step, who, refusal.clone()))
    }

    /// Keeps the draft of a refused save, and names it in the refusal.
    pub(super) fn keep_draft(
        &self,
        who: &Identity,
        path: &Path,
        stop: Stop,
        draft: &Refused,
    ) -> Stop {
        let Stop::Refused(mut refusal) = stop else {
            return stop;
        };
        if !is_stand_in(draft.text) {
            let kept = self.keep(Keep {
                path,
                session: &who.session,
                fate: if draft.is_partial {
                    Fate::Partial
                } else {
                    Fate::Refused
                },
                before: draft.view.map(|view| &**view.base().text()),
                after: Some(draft.text),
                remark: Remark {
                    seen: draft
                        .view
                        .iter()
                        .flat_map(|view| &view.sightings)
                        .map(|seen| seen.version)
                        .collect(),
                    refusal: Some((*refusal).clone()),
                    ..Remark::saying(&refusal.reason)
                },
            });
            refusal.draft = report("keeping a refused draft", kept);
        }
        Stop::Refused(refusal)
    }

    /// The error for a system call, explained on the caller's stderr.
    pub(super) fn errno(&self, who: &Identity, stop: Stop) -> io::Error {
        match stop {
            Stop::Io(error) => error,
            Stop::Refused(refusal) => {
                self.remember_refusal(who, &refusal);
                tell(who, &format!("{refusal}\n"));
                io::Error::from_raw_os_error(libc::EACCES)
            }
            Stop::Store(error) => {
                tell(who, &format!("leasefs: nothing was changed: {error}\n"));
                io::Error::from_raw_os_error(if matches!(error, StoreError::Full) {
                    libc::ENOSPC
                } else {
                    libc::EIO
                })
            }
        }
    }

    pub(super) fn remember_refusal(&self, who: &Identity, refusal: &Refusal) {
        if who.git.is_some() {
            let mut gits = self.refusals.gits.lock();
            gits.truncate(MOST_REMEMBERED);
            gits.push_front(who.process);
        }
        let mut last = self.refusals.last.lock();
        if last.len() >= MOST_REMEMBERED {
            let oldest = last
                .iter()
                .min_by_key(|(_, remembered)| remembered.refusal.at)
                .map(|(session, _)| session.clone());
            last.remove(&oldest.unwrap_or_default());
        }
        last.insert(
            who.session.to_string(),
            Remembered {
                refusal: refusal.clone(),
                given_to_a_hook: false,
            },
        );
    }

    /// The session's last refusal, once.
    pub(super) fn refusal_for_hook(&self, session: &str) -> Option<Refusal> {
        let mut last = self.refusals.last.lock();
        let new = last.get_mut(session).filter(|last| !last.given_to_a_hook)?;
        new.given_to_a_hook = true;
        Some(new.refusal.clone())
    }

    /// After a restart, the refusal that is stored with the session's last draft.
    pub(super) fn last_refusal(&self, session: &str) -> Option<Refusal> {
        let remembered = self
            .refusals
            .last
            .lock()
            .get(session)
            .map(|last| last.refusal.clone());
        remembered.or_else(|| {
            let filter = Filter {
                fates: DRAFTS,
                session: Some(session),
                limit: 1,
                ..Filter::default()
            };
            let entry = self.history.find(&filter).ok()?.pop()?;
            Some(Refusal {
                draft: Some(entry.id),
                ..Remark::of(&entry).refusal?
            })
        })
    }
}

fn unavailable(path: &Path, error: StoreError) -> Stop {
    if !matches!(error, StoreError::Unreachable(_)) {
        return error.into();
    }
    Refusal::new(Cause::StoreUnavailable, path.into(), format!("it needs a new lease, and {error}"), Timestamp::now())
        .then("go on with the nodes you already hold, and run `leasefs retry` when `leasefs status` no longer warns")
        .into()
}
