//! How leases and authorship follow HEAD.

use super::edits::{Edit, Touch};
use super::holding::{Lease, NodeRef, Work};
use super::ledger::Step;
use super::notices::Note;
use super::rows::Row;
use crate::api::{Cause, Figure, Kind, LogEntry, Refusal, RepoPath, Resolution};
use crate::policy::Mode;
use crate::sessions::{Identity, Origin};

/// Fingerprints of one node; `None` where it is absent.
#[derive(Clone, Debug, Default)]
pub struct NodeState {
    pub on_disk: Option<u64>,
    pub at_head: Option<u64>,
    pub in_stashes: Vec<Option<u64>>,
}

/// The sessions that may have moved HEAD since it was last looked at. Empty when none is known.
#[derive(Clone, Debug, Default)]
pub struct Committers {
    pub agents: Vec<String>,
    pub person: Option<String>,
    /// The pre-commit hook saw the commit and let it pass.
    pub checked: bool,
    /// The newest history entry when HEAD was seen to move.
    pub last_save: u64,
}

impl Committers {
    fn any(&self) -> Option<&String> {
        self.person.as_ref().or(self.agents.last())
    }

    /// Whether the session has committed since its last save of the file.
    pub fn covers(&self, touch: &Touch) -> bool {
        self.includes(&touch.session) && touch.last_save <= self.last_save
    }

    fn includes(&self, session: &str) -> bool {
        self.agents
            .iter()
            .chain(&self.person)
            .any(|committer| committer == session)
    }
}

impl Step<'_> {
    /// Settles every node of a file that matches HEAD again.
    pub fn compare_with_head(
        &mut self,
        path: &RepoPath,
        state_of: &dyn Fn(&NodeRef) -> NodeState,
        by: &Committers,
    ) {
        let mut committed = Vec::new();
        let mut ended = Vec::new();
        let leases: Vec<Lease> = self
            .leases_in(path)
            .filter(|lease| lease.checkout == self.here && lease.work != Work::NotStarted)
            .cloned()
            .collect();
        for lease in leases {
            let state = state_of(&lease.node);
            match self.work_after(&lease, &state, by) {
                Some(work) => self.ledger.leases.put(Lease { work, ..lease }),
                None => ended.push(lease),
            }
        }
        for edit in self
            .edits_here(path)
            .into_iter()
            .filter(|edit| edit.uncommitted)
        {
            let state = state_of(&edit.node);
            if state.on_disk != state.at_head || is_stashed(&edit, &state) {
                continue;
            }
            if is_committed(&edit, &state) {
                committed.push(edit.node.clone());
                self.ledger
                    .edits
                    .update(&edit.key(), |edit| edit.uncommitted = false);
            } else if edit.base_is_recent {
                self.ledger.edits.update(&edit.key(), |edit| {
                    (edit.uncommitted, edit.fingerprint) = (false, state.at_head)
                });
            } else {
                self.ledger.edits.remove(&edit.key());
            }
        }
        self.end_leases(&ended, Resolution::Release, "it matches HEAD");
        self.tell_watchers(
            by.any().map_or("unknown", String::as_str),
            &committed,
            "committed",
        );
    }

    /// What a lease's work has become, or `None` when the lease is over.
    fn work_after(&mut self, lease: &Lease, state: &NodeState, by: &Committers) -> Option<Work> {
        if state.on_disk != state.at_head {
            return Some(Work::Uncommitted);
        }
        if lease.work == Work::Swept {
            return (!by.includes(&lease.session)).then_some(Work::Swept);
        }
        let edit = self.edit_here(&lease.node.id)?;
        if is_stashed(edit, state) {
            return Some(Work::Stashed);
        }
        if !is_committed(edit, state) || by.includes(&lease.session) {
            return None;
        }
        if let Some(person) = &by.person {
            let action = "your lease has ended; re-read it before you go on".to_owned();
            self.tell_of_person(person, &lease.session, &lease.node, "committed", action);
            return None;
        }
        self.report_sweep(by.any()?, lease, by.checked);
        Some(Work::Swept)
    }

    fn report_sweep(&mut self, committer: &str, lease: &Lease, checked: bool) {
        let kind = if checked {
            Kind::Impact
        } else {
            Kind::BypassedCommit
        };
        let detail = format!(
            "a commit by {committer} took in unfinished work of {} in {}",
            lease.session, lease.node.path
        );
        let note = |action| Note::new(kind, detail.clone(), action).about(&lease.node.id);
        if self.mode_of_holder(&lease.session) != Mode::Silent {
            self.notify(
                &lease.session,
                note("you still hold it; check `git show`, and commit the rest when done")
                    .from(committer),
            );
            self.notify(
                committer,
                note("tell them, and use `leasefs commit -m ...` to commit only your own")
                    .from(&lease.session),
            );
        }
        let is_logged = self
            .ledger
            .log
            .iter()
            .any(|entry| entry.kind == kind && entry.detail == detail);
        if !is_logged {
            self.log(LogEntry {
                figure: (!checked).then_some(Figure::ConflictsCaught),
                peer_agent: Some(self.party(&lease.session)),
                node_id: Some(lease.node.id.clone()),
                path: Some(lease.node.path.clone()),
                ..self.entry(kind, committer, detail.clone())
            });
        }
    }

    pub fn clear_touches(&mut self, path: &RepoPath, of: impl Fn(&Touch) -> bool) {
        let touches = self.ledger.touches.group(&path.key());
        let cleared: Vec<String> = touches
            .filter(|touch| touch.checkout == self.here && of(touch))
            .map(Row::key)
            .collect();
        for key in cleared {
            self.ledger.touches.remove(&key);
        }
    }

    /// The pre-commit rule. `is_staged` says whether the commit changes a node.
    pub fn admit_commit(
        &mut self,
        who: &Identity,
        path: &RepoPath,
        is_staged: &dyn Fn(&NodeRef) -> bool,
    ) -> Result<(), Box<Refusal>> {
        if who.origin == Origin::Person {
            return Ok(());
        }
        let swept_in = |lease: &&Lease| {
            lease.session != who.session
                && lease.checkout == self.here
                && lease.work == Work::Uncommitted
                && self.mode_of_holder(&lease.session) == Mode::Block
                && is_staged(&lease.node)
                && !self.wanted_the_same(&who.session, lease)
        };
        let Some(lease) = self.leases_in(path).find(swept_in).cloned() else {
            return Ok(());
        };
        let reason = format!(
            "this commit holds {}, which {} is still working on",
            lease.node.address, lease.session
        );
        let refusal = Refusal {
            cause: Cause::Held,
            reason,
            next: Vec::new(),
            ..self.held_refusal(&lease, path)
        };
        Err(self
            .refuse_plainly(who, refusal)
            .then("commit only your own changes: `leasefs commit -m MESSAGE`")
            .into())
    }

    fn wanted_the_same(&self, session: &str, lease: &Lease) -> bool {
        self.edit_here(&lease.node.id).is_some_and(|edit| {
            edit.session == session || edit.also_by.iter().any(|other| other == session)
        })
    }

    /// The session made, on its own, the very change that a peer had already landed.
    pub fn record_same_change(&mut self, session: &str, nodes: &[String]) {
        for node in nodes {
            let Some(edit) = self
                .edit_here(node)
                .filter(|edit| edit.uncommitted && edit.session != session)
            else {
                continue;
            };
            if !edit.also_by.iter().any(|other| other == session) {
                self.ledger
                    .edits
                    .update(&edit.key(), |edit| edit.also_by.push(session.to_owned()));
                self.resolve_collision(session, node, Resolution::IdenticalResult);
            }
        }
    }
}

fn is_committed(edit: &Edit, state: &NodeState) -> bool {
    edit.fingerprint == state.at_head && edit.fingerprint != edit.base
}

fn is_stashed(edit: &Edit, state: &NodeState) -> bool {
    edit.fingerprint != state.at_head && state.in_stashes.contains(&edit.fingerprint)
}
