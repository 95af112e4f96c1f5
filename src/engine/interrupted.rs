//! Takes back a request that changed only some of its files, because the front died or the disk
//! failed in the middle of it.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use leasefs_api::ids::EntryId;
use leasefs_api::wording::history::EntryReason;
use leasefs_api::wording::work::TAKEN_BACK;
use leasefs_authorship::How;
use leasefs_host::sessions::Identity;
use leasefs_mount::protocol::Outcome;
use leasefs_store::{EntryState, Filter};

use crate::checkout::Checkout;
use crate::error::Result;
use crate::history::{EntryDetails, Landed};
use crate::requests::effect;
use crate::state::grants::{Grant, Step};
use crate::world::FileContent;
use crate::{bypass, large_file, moves};

/// A disk that keeps failing must not keep every command waiting.
const MOST_TRIES: u32 = 3;

/// The journal entries of each request that is to be taken back.
#[derive(Default)]
pub struct Interrupted {
    runs: Vec<RangeInclusive<u64>>,
    tries: u32,
}

impl Interrupted {
    pub fn add(&mut self, entries: RangeInclusive<u64>) {
        self.runs.push(entries);
    }

    pub fn runs(&self) -> &[RangeInclusive<u64>] {
        &self.runs
    }

    fn finish_last(&mut self) {
        self.runs.pop();
        self.tries = 0;
    }
}

/// A request stays on the list until a call finds nothing left to do, so this survives a crash too.
pub fn take_back(checkout: &mut Checkout, turns: &[PathBuf]) -> Result<Outcome> {
    let run = checkout.interrupted.runs.last().cloned().unwrap_or(0..=0);
    let found = checkout.history.journal().find(&Filter {
        states: EntryState::LANDINGS,
        after: Some(EntryId(run.start().saturating_sub(1))),
        before: Some(EntryId(run.end().saturating_add(1))),
        ..Filter::default()
    });
    let found = found.inspect_err(|_| checkout.interrupted.finish_last())?;
    let newest_first: Vec<Landed> = found.into_iter().map(Landed::from).collect();
    if turns.is_empty() && !newest_first.is_empty() {
        let paths = newest_first.iter().map(|it| it.entry.path.0.clone().into());
        return Ok(Outcome::Again {
            after: Duration::ZERO,
            turns: paths.collect(),
        });
    }
    checkout.interrupted.tries += 1;
    if checkout.interrupted.tries == MOST_TRIES {
        checkout.interrupted.finish_last();
    }
    let who = newest_first.first().and_then(|it| it.details.who.clone());
    let (who, mut effects) = (who.unwrap_or_else(Identity::unknown), Vec::new());
    let firsts: HashMap<&Path, &Landed> = newest_first
        .iter()
        .map(|it| (&*it.entry.path, it))
        .collect();
    let steps = moves::planning(checkout, &who, |checkout, steps| {
        let mut rest = newest_first.iter().peekable();
        while let Some(last) = rest.next() {
            let (path, first) = (&*last.entry.path, firsts[&*last.entry.path]);
            let now = bypass::read(checkout, path)?;
            if now.as_ref().map(FileContent::id) != last.states()[1] {
                continue;
            }
            let is_origin = |it: &&Landed| {
                last.details.moved_from == Some(it.entry.id)
                    && firsts[&*it.entry.path].entry.id == it.entry.id
                    && checkout.world.kind(&it.entry.path).is_none()
            };
            if let Some((file, left)) = now
                .as_ref()
                .and_then(|it| Some((it, rest.next_if(is_origin)?)))
            {
                let from = &*left.entry.path;
                moves::plan_move(checkout, &who, [path, from], file, steps)?;
                effects.extend([effect(from, None, Some(file)), effect(path, None, None)]);
                continue;
            }
            let permissions = first.details.permissions;
            let old = checkout.history.content(first.states()[0])?;
            let old = old.map(|it| FileContent { permissions, ..it });
            if old
                .as_ref()
                .is_some_and(|it| large_file::is_stand_in(&it.text))
            {
                continue;
            }
            let details = EntryDetails {
                reason: EntryReason::Interrupted.to_string(),
                merged: true,
                is_quiet: true,
                who: Some(who.clone()),
                how: if last.details.how == How::Pull {
                    How::Pull
                } else {
                    How::Undo
                },
                ..EntryDetails::default()
            };
            let (session, sides) = (&last.entry.session, [now.as_ref(), old.as_ref()]);
            let landed = Some(checkout.keep(path, session, EntryState::Undone, sides, details)?);
            effects.push(effect(path, None, old.as_ref()));
            steps.push(Step {
                landed,
                ..Step::at(path)
            });
        }
        Ok(())
    })?;
    if !steps.is_empty() {
        checkout.outbox.warn("interrupted", TAKEN_BACK.to_owned());
    } else if checkout.interrupted.tries > 0 {
        checkout.interrupted.finish_last();
    }
    let marks = newest_first
        .iter()
        .map(|it| (it.entry.id, EntryState::Undone));
    let receipt = checkout.grants.add(Grant {
        who,
        steps,
        marks: marks.collect(),
        is_request: false,
    });
    Ok(Outcome::Edit {
        receipt,
        effects,
        reply: Vec::new(),
    })
}
