//! Whether a session may change these nodes now, and the refusal when it may not.

use std::path::Path;

use super::collisions::{MOST_COLLISIONS, Meeting};
use super::edits::{Edit, short};
use super::holding::{Lease, NodeRef, Work};
use super::ledger::Step;
use super::zones::Zone;
use crate::api::{Cause, Kind, LogEntry, Refusal, RepoPath, shell_word};
use crate::policy::{Human, Mode, Unmanaged};
use crate::sessions::{Identity, Origin, acts_for};
use crate::verdict::{Change, Conflict};

/// Whose holds stand in a save's way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Ordinary,
    /// The save resolves a merge or rebase, or is a sync, which other checkouts never block.
    Merging,
}

impl Step<'_> {
    /// A person's change wins, unless the policy says otherwise.
    pub(super) fn overrides(&self, who: &Identity) -> bool {
        who.origin == Origin::Person && self.policy.human == Human::Override
    }

    /// Refuses a writer that the policy shuts out.
    pub fn admit_writer(&mut self, who: &Identity, path: &Path) -> Result<(), Box<Refusal>> {
        if who.origin != Origin::Unmanaged || self.policy.unmanaged != Unmanaged::Deny {
            return Ok(());
        }
        let reason = "this repository's policy denies writers that are no known agent or person";
        Err(self
            .refuse_plainly(
                who,
                Refusal::new(Cause::Policy, path.into(), reason, self.now),
            )
            .then("run it as a session: `leasefs run --name NAME -- COMMAND`")
            .then("as a person, on a terminal: `leasefs run --human -- COMMAND`")
            .into())
    }

    /// Logs a refusal that is no collision.
    pub fn refuse_plainly(&mut self, who: &Identity, refusal: Refusal) -> Refusal {
        self.greet(who);
        self.log(LogEntry {
            path: Some(refusal.path.clone()),
            ..self.entry(Kind::Refusal, &who.session, refusal.reason.clone())
        });
        refusal
    }

    /// Refuses a change to a path in a peer's zone.
    pub fn admit_path(&mut self, who: &Identity, path: &Path) -> Result<(), Box<Refusal>> {
        self.admit_writer(who, path)?;
        self.start_work(who);
        let zone = self.peer_zone_over(&who.session, path).cloned();
        match zone.filter(|zone| self.mode_of_holder(&zone.session) == Mode::Block) {
            Some(zone) if !self.overrides(who) && !who.checks_out() => {
                self.violate_zone(&who.session, &zone, &path.into(), true);
                Err(self.zone_refusal(&zone, path.into()).into())
            }
            _ => Ok(()),
        }
    }

    /// Grants all of the changes or none, and returns the ids of the leases that are new.
    /// An idle holder's lease moves here, where the policy allows it.
    pub fn admit(
        &mut self,
        who: &Identity,
        path: &Path,
        changes: &[Change],
        stage: Stage,
    ) -> Result<Vec<String>, Box<Refusal>> {
        self.admit_path(who, path)?;
        let wanted: Vec<(NodeRef, &Change)> = changes
            .iter()
            .filter(|change| self.policy.leases_kind(change.kind))
            .map(|change| (NodeRef::new(&change.id, &change.address, path), change))
            .collect();
        let counts = |checkout: &str| checkout == self.here || stage == Stage::Ordinary;
        let held: Vec<(Lease, Option<u64>)> = wanted
            .iter()
            .filter_map(|(node, change)| {
                Some((self.peer_lease_on(&who.session, node)?, short(change.after)))
            })
            .filter(|(lease, _)| counts(&lease.checkout) && self.blocks(lease, who))
            .map(|(lease, after)| (lease.clone(), after))
            .collect();
        let firm: Vec<_> = held
            .iter()
            .filter(|(lease, _)| !self.moves_by_itself(lease, &who.session))
            .cloned()
            .collect();
        self.refuse_held(who, path, &firm)?;
        if stage == Stage::Ordinary && !self.overrides(who) && !who.checks_out() {
            for (node, change) in &wanted {
                if let Some(edit) = self
                    .missing_edit(&who.session, node, short(change.before))
                    .cloned()
                {
                    return Err(self.refuse_lagging(who, node, &edit).into());
                }
            }
        }
        if who.checks_out() {
            // What git wrote is leased afterwards, and only where it differs from the new HEAD.
            return Ok(Vec::new());
        }
        for (lease, _) in &held {
            self.request(who, lease);
        }
        let here = self.here;
        let taken = wanted
            .into_iter()
            .filter(|(node, _)| self.hold(&who.session, node, here, who.job));
        Ok(taken.map(|(node, _)| node.id).collect())
    }

    /// Whether a grant of these changes would take a lease, and so has to be stored before it counts.
    pub fn needs_leases(&self, who: &Identity, changes: &[Change]) -> bool {
        let is_own = |lease: &Lease| {
            lease.session == who.session && lease.checkout == self.here && self.is_live(lease)
        };
        let mut leased = changes
            .iter()
            .filter(|change| self.policy.leases_kind(change.kind));
        !who.checks_out()
            && leased.any(|change| !self.ledger.leases.get(&change.id.0).is_some_and(is_own))
    }

    fn blocks(&self, lease: &Lease, who: &Identity) -> bool {
        let would_be_lost = lease.checkout == self.here && lease.work == Work::Uncommitted;
        self.mode_of_holder(&lease.session) == Mode::Block
            && !self.overrides(who)
            && (would_be_lost || !who.checks_out())
    }

    /// Refuses to delete, move or replace a file or folder with a peer's lease inside.
    pub fn admit_removal(
        &mut self,
        who: &Identity,
        path: &Path,
        is_dir: bool,
    ) -> Result<(), Box<Refusal>> {
        self.admit_path(who, path)?;
        let inside = self.blocking_leases(who, path, is_dir);
        self.refuse_held(
            who,
            path,
            &inside
                .into_iter()
                .map(|lease| (lease, None))
                .collect::<Vec<_>>(),
        )
    }

    pub fn blocking_leases(&self, who: &Identity, path: &Path, is_dir: bool) -> Vec<Lease> {
        let blocks = |lease: &Lease| {
            !acts_for(&who.session, &lease.session)
                && self.is_live(lease)
                && self.blocks(lease, who)
        };
        if is_dir {
            self.ledger
                .leases
                .select(|lease| lease.node.path.starts_with(path) && blocks(lease))
        } else {
            self.leases_in(&path.into())
                .filter(|lease| blocks(lease))
                .cloned()
                .collect()
        }
    }

    /// Stops a git command that discards changes across the tree, before it moves anything.
    pub fn admit_discard(&mut self, who: &Identity, command: &str) -> Result<(), Box<Refusal>> {
        self.admit_writer(who, Path::new(".git/index"))?;
        let Some(lease) = self
            .blocking_leases(who, Path::new(""), true)
            .into_iter()
            .next()
        else {
            return Ok(());
        };
        self.start_work(who);
        self.collide(
            &who.session,
            &lease.session,
            &lease.node,
            Meeting::Refused { wanted: None },
        );
        let reason = format!(
            "`git {command}` would discard a peer's uncommitted work, so nothing was touched"
        );
        Err(Refusal {
            cause: Cause::DiscardsWork,
            reason,
            next: Vec::new(),
            ..self.held_refusal(&lease, &lease.node.path)
        }
        .then("take back only your own edits: `leasefs undo --all`")
        .then(
            "name files that only you changed: `git checkout -- FILE` or `git stash push -- FILE`",
        )
        .into())
    }

    fn refuse_held(
        &mut self,
        who: &Identity,
        path: &Path,
        held: &[(Lease, Option<u64>)],
    ) -> Result<(), Box<Refusal>> {
        let Some((first, _)) = held.first() else {
            return Ok(());
        };
        for (lease, wanted) in held.iter().take(MOST_COLLISIONS) {
            self.collide(
                &who.session,
                &lease.session,
                &lease.node,
                Meeting::Refused { wanted: *wanted },
            );
            self.ask(&who.session, lease);
        }
        Err(self.held_refusal(first, path).into())
    }

    pub(super) fn held_refusal(&self, lease: &Lease, path: &Path) -> Refusal {
        let mut reason = format!("{} is held by {}", lease.node.address, lease.session);
        if lease.checkout != self.here {
            reason += &format!(
                " {}",
                self.whereabouts(&lease.checkout, self.branch_of(&lease.checkout))
            );
        }
        Refusal {
            node_id: Some(lease.node.id.clone()),
            address: Some(lease.node.address.clone()),
            holder: Some(self.party(&lease.session)),
            held_since: Some(lease.since),
            ..Refusal::new(Cause::Held, path.into(), reason, self.now)
        }
        .then(format!(
            "`leasefs wait {}`, then re-read the file and redo the edit",
            lease.node.argument()
        ))
        .then(format!(
            "agree with the holder: `leasefs send {} \"...\"`",
            shell_word(&lease.session)
        ))
        .then("edit another part of the file meanwhile; retrying or chmod will not help")
    }

    pub(super) fn zone_refusal(&self, zone: &Zone, path: RepoPath) -> Refusal {
        let reason = format!(
            "it is in the zone {}, claimed by {}",
            zone.glob.text(),
            zone.session
        );
        Refusal {
            holder: Some(self.party(&zone.session)),
            held_since: Some(zone.since),
            ..Refusal::new(Cause::Zone, path, reason, self.now)
        }
        .then(format!(
            "ask for it: `leasefs send {} \"...\"`",
            shell_word(&zone.session)
        ))
    }

    fn whereabouts(&self, checkout: &str, branch: Option<String>) -> String {
        match branch {
            Some(branch) => format!("on branch {branch} in {checkout}"),
            None => format!("in {checkout}"),
        }
    }

    fn refuse_lagging(&mut self, who: &Identity, node: &NodeRef, edit: &Edit) -> Refusal {
        self.collide(
            &who.session,
            &edit.session,
            node,
            Meeting::Refused { wanted: None },
        );
        let place = self.whereabouts(&edit.checkout, edit.branch.clone());
        let reason = format!(
            "{} was changed {place}, and this checkout lacks the change",
            node.address
        );
        let refusal = Refusal {
            node_id: Some(node.id.clone()),
            address: Some(node.address.clone()),
            holder: Some(self.party(&edit.session)),
            ..Refusal::new(Cause::ChangedElsewhere, node.path.clone(), reason, self.now)
        };
        let refusal = if edit.node.path == node.path {
            refusal.then(format!(
                "`leasefs sync {}`, then re-read the file and redo the edit",
                shell_word(&node.path.to_string())
            ))
        } else {
            refusal.then(format!(
                "it was also moved to {}, so only git can bring it in",
                edit.node.path
            ))
        };
        match &edit.branch {
            Some(branch) => refusal.then(format!(
                "once it is committed: `git merge {}`",
                shell_word(branch)
            )),
            None => refusal,
        }
    }

    /// Refuses a save that cannot be merged, and tells whoever made the change that it ran into.
    pub fn refuse_stale(&mut self, who: &Identity, path: &Path, conflict: &Conflict) -> Refusal {
        self.start_work(who);
        let mut refusal = Refusal::new(
            Cause::Stale,
            path.into(),
            conflict.reason.to_string(),
            self.now,
        );
        refusal.diff = Some(conflict.diff.clone()).filter(|diff| !diff.is_empty());
        let reread = format!(
            "re-read {} and redo the edit on its current text",
            refusal.path
        );
        let (Some(id), Some(address)) = (&conflict.id, &conflict.address) else {
            return self.refuse_plainly(who, refusal).then(reread);
        };
        let node = NodeRef::new(id, address, path);
        refusal.node_id = Some(node.id.clone());
        refusal.address = Some(node.address.clone());
        let lease = self.peer_lease_on(&who.session, &node).cloned();
        let author = self
            .edit_here(&node.id)
            .map(|edit| edit.session.clone())
            .filter(|author| *author != who.session);
        match lease.as_ref().map(|lease| lease.session.clone()).or(author) {
            Some(peer) => {
                self.collide(
                    &who.session,
                    &peer,
                    &node,
                    Meeting::Refused { wanted: None },
                );
                refusal.holder = Some(self.party(&peer));
            }
            None => refusal = self.refuse_plainly(who, refusal),
        }
        match lease
            .filter(|lease| self.blocks(lease, who) && !self.moves_by_itself(lease, &who.session))
        {
            Some(lease) => {
                self.ask(&who.session, &lease);
                Refusal {
                    held_since: Some(lease.since),
                    next: self.held_refusal(&lease, path).next,
                    ..refusal
                }
            }
            None => refusal
                .then(reread)
                .then("if you do mean to replace the newer text: `leasefs retry --exact`"),
        }
    }

    /// Whether a save by this session could meet anyone here, so that it must be judged as it is written.
    pub fn is_contested(&self, session: &str, path: &Path) -> bool {
        self.has_other_checkouts()
            || self.peer_zone_over(session, path).is_some()
            || self
                .leases_in(&path.into())
                .any(|lease| lease.session != session)
    }
}
