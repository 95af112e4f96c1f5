//! What follows from a change that reached the disk: leases, authorship, notices and the log.

use std::collections::HashMap;
use std::sync::Arc;

use super::collisions::{MOST_COLLISIONS, Meeting};
use super::edits::short;
use super::holding::{Lease, NodeRef, Work};
use super::ledger::{Step, some_of};
use super::notices::Note;
use super::rows::key;
use crate::api::{Figure, Kind, LogEntry, RepoPath, Resolution};
use crate::sessions::{Identity, Origin};
use crate::verdict::Change;

/// A save that landed.
#[derive(Clone)]
pub struct Saved {
    pub who: Arc<Identity>,
    pub path: RepoPath,
    pub changes: Vec<Change>,
    /// Addresses of peers' changes that the merge kept.
    pub kept: Vec<String>,
    /// Its entry in the checkout's history.
    pub entry: u64,
}

impl Saved {
    fn nodes(&self) -> impl Iterator<Item = (NodeRef, &Change)> {
        self.changes.iter().map(|change| {
            (
                NodeRef::new(&change.id, &change.address, &self.path),
                change,
            )
        })
    }

    fn restore_hint(&self) -> String {
        format!(
            "re-read it before you edit it again; `leasefs drafts {}` shows the text it replaced",
            self.entry
        )
    }
}

/// A rewrite of a whole file tells each peer of a few nodes, and floods nobody.
#[derive(Default)]
struct Told(HashMap<String, usize>);

impl Told {
    fn has_room(&mut self, peer: &str) -> bool {
        let count = self.0.entry(peer.to_owned()).or_default();
        *count += 1;
        *count <= MOST_COLLISIONS
    }
}

impl Step<'_> {
    pub fn record_save(&mut self, saved: &Saved) {
        let (who, now) = (&*saved.who, self.now);
        self.start_work(who);
        self.ledger
            .sessions
            .update(&who.session, |session| session.last_save = Some(now));
        self.record_touch(&who.session, &saved.path, saved.entry);
        if let Some(zone) = self.peer_zone_over(&who.session, &saved.path).cloned() {
            self.violate_zone(&who.session, &zone, &saved.path, false);
        }
        let mut told = Told::default();
        let interested = self.interested_peers(&who.session, &saved.path);
        for (node, change) in saved.nodes() {
            match self.peer_lease_on(&who.session, &node).cloned() {
                Some(lease) => self.overrun(saved, &lease, &mut told),
                None => self.tell_author(saved, &node, &mut told),
            }
            self.adopt(who, &node, change, saved.entry);
            self.settle_collisions(&node.id, &who.session, short(change.after));
            for peer in interested.iter().filter(|peer| told.has_room(peer)) {
                self.collide(&who.session, peer, &node, Meeting::ChangedWatched);
            }
        }
        let changed: Vec<NodeRef> = saved.nodes().map(|(node, _)| node).collect();
        self.tell_watchers(&who.session, &changed, "changed");
        if !saved.kept.is_empty() {
            let detail = format!(
                "your save of {} was merged: it kept newer text of {}",
                saved.path,
                some_of(&saved.kept)
            );
            self.notify(
                &who.session,
                Note::new(
                    Kind::Merged,
                    detail,
                    "re-read the file before you edit those",
                ),
            );
        }
    }

    /// Makes the session the author of a change, and the holder unless a peer is.
    pub fn adopt(&mut self, who: &Identity, node: &NodeRef, change: &Change, entry: u64) {
        self.record_edit(&who.session, node, change, entry);
        if self
            .edit_here(&node.id)
            .is_some_and(|edit| edit.session != who.session)
        {
            // The session took its change back, and what is left is a peer's.
            let own = self
                .lease_on(node)
                .filter(|lease| lease.session == who.session)
                .cloned();
            return self.end_leases(
                own.as_slice(),
                Resolution::Release,
                "its change was taken back",
            );
        }
        if self.policy.leases_kind(change.kind) && self.peer_lease_on(&who.session, node).is_none()
        {
            self.hold(&who.session, node, self.here, who.job);
            self.ledger.leases.update(&node.id, |lease| {
                if lease.session == who.session {
                    lease.work = Work::Uncommitted;
                }
            });
        }
    }

    /// Logged apart from the rest, since a new file may turn out to be a temporary one.
    pub fn log_save(&mut self, saved: &Saved) {
        let addresses: Vec<&str> = saved
            .changes
            .iter()
            .map(|change| &*change.address)
            .collect();
        let Some(first) = saved.changes.first() else {
            return;
        };
        let merged = if saved.kept.is_empty() {
            ""
        } else {
            ", merged with a peer's changes"
        };
        self.log(LogEntry {
            figure: Some(Figure::EditsCoordinated),
            node_id: Some(first.id.to_string()),
            path: Some(saved.path.clone()),
            ..self.entry(
                Kind::Edit,
                &saved.who.session,
                format!("changed {}{merged}", some_of(&addresses)),
            )
        });
    }

    pub fn log_sync(&mut self, saved: &Saved) {
        let addresses: Vec<&str> = saved
            .changes
            .iter()
            .map(|change| &*change.address)
            .collect();
        let detail = format!("brought in {} from another checkout", some_of(&addresses));
        self.log(LogEntry {
            path: Some(saved.path.clone()),
            ..self.entry(Kind::Edit, &saved.who.session, detail)
        });
    }

    /// A save went over a peer's lease: a person's, or any in `warn` or `silent` mode.
    fn overrun(&mut self, saved: &Saved, lease: &Lease, told: &mut Told) {
        let (who, has_room) = (&saved.who, told.has_room(&lease.session));
        if who.origin == Origin::Person {
            if has_room {
                self.tell_of_person(
                    &who.session,
                    &lease.session,
                    &lease.node,
                    "changed",
                    saved.restore_hint(),
                );
            }
            return self.free(lease, Resolution::Release);
        }
        if has_room {
            self.collide(
                &who.session,
                &lease.session,
                &lease.node,
                Meeting::Overwrote,
            );
        }
        if lease.checkout == self.here {
            self.ledger.leases.remove(&lease.node.id);
        }
    }

    pub(super) fn tell_of_person(
        &mut self,
        person: &str,
        holder: &str,
        node: &NodeRef,
        verb: &str,
        action: String,
    ) {
        let detail = format!(
            "a person {verb} {}, which {holder} was working on",
            node.address
        );
        self.notify(
            holder,
            Note::new(Kind::HumanEdit, detail.clone(), action)
                .from(person)
                .about(&node.id),
        );
        self.log(LogEntry {
            peer_agent: Some(self.party(holder)),
            node_id: Some(node.id.clone()),
            path: Some(node.path.clone()),
            ..self.entry(Kind::HumanEdit, person, detail)
        });
    }

    /// The author of an uncommitted change hears when it is overwritten, lease or no lease.
    fn tell_author(&mut self, saved: &Saved, node: &NodeRef, told: &mut Told) {
        let saver = &saved.who.session;
        let edit = self
            .edit_here(&node.id)
            .filter(|edit| edit.uncommitted && edit.session != *saver);
        let Some(author) = edit
            .map(|edit| edit.session.clone())
            .filter(|author| told.has_room(author))
        else {
            return;
        };
        if saved.who.origin == Origin::Person {
            return self.tell_of_person(saver, &author, node, "changed", saved.restore_hint());
        }
        let detail = format!(
            "{saver} changed {}, which carried an uncommitted edit by {author}",
            node.address
        );
        self.notify(
            &author,
            Note::new(Kind::Impact, detail.clone(), saved.restore_hint())
                .from(saver)
                .about(&node.id),
        );
        if !saved.who.checks_out() && self.ledger.sessions.get(&author).is_some() {
            let note = Note::new(
                Kind::Impact,
                detail,
                "check that their change still works before you commit",
            );
            self.notify(
                saver,
                note.from(&author)
                    .about(&node.id)
                    .once(key(&[&author, &node.id])),
            );
        }
    }

    /// Git replaced a file. It leases nothing yet, and whoever holds a changed node is told.
    pub fn record_checkout(&mut self, saved: &Saved) {
        let who = &saved.who;
        let command = who.git.as_ref().map_or("", |git| git.subcommand.as_str());
        let is_merge = matches!(command, "merge" | "pull" | "rebase" | "cherry-pick" | "am");
        let zone_owner = self
            .peer_zone_over(&who.session, &saved.path)
            .map(|zone| zone.session.clone());
        let mut told = Told::default();
        for (node, change) in saved.nodes() {
            if is_merge {
                self.absorb_edits(&node);
            }
            let lease = self.lease_on(&node).cloned();
            let is_holders_own_text = lease.as_ref().is_some_and(|lease| {
                self.ledger
                    .edits
                    .get(&key(&[&lease.node.id, &lease.checkout]))
                    .is_some_and(|edit| edit.fingerprint == short(change.after))
            });
            let holder = lease
                .map(|lease| lease.session)
                .or_else(|| zone_owner.clone());
            match holder.filter(|holder| {
                (*holder != who.session || command == "pull") && !is_holders_own_text
            }) {
                Some(holder) if !told.has_room(&holder) => {}
                Some(holder) if command == "pull" || who.origin == Origin::Person => {
                    self.tell_of_person(
                        &who.session,
                        &holder,
                        &node,
                        &format!("changed, through `git {command}`,"),
                        saved.restore_hint(),
                    );
                }
                Some(holder) => {
                    let detail = format!(
                        "`git {command}` by {} changed {} in {}",
                        who.session, saved.path, self.here
                    );
                    let note = Note::new(
                        Kind::Impact,
                        detail,
                        "you still hold your part; re-read the file",
                    );
                    self.notify(&holder, note.from(&who.session).about(&node.id));
                }
                None => self.tell_author(saved, &node, &mut told),
            }
        }
    }

    /// Tells the `reverted` peers, and if lines outside any node were lost, every peer with
    /// uncommitted saves in the file.
    pub fn tell_of_replacement(&mut self, saved: &Saved, lost_lines: bool, reverted: &[String]) {
        let saver = &saved.who.session;
        let touches = self
            .ledger
            .touches
            .group(&saved.path.key())
            .filter(|touch| lost_lines && touch.checkout == self.here);
        let peers: Vec<String> = touches
            .map(|touch| &touch.session)
            .chain(reverted)
            .filter(|peer| *peer != saver)
            .cloned()
            .collect();
        for peer in peers {
            let detail = format!(
                "{saver} replaced or removed {} as a whole, which may have taken back a change of yours",
                saved.path
            );
            self.notify(
                &peer,
                Note::new(Kind::Impact, detail, saved.restore_hint()).from(saver),
            );
        }
    }

    /// Something wrote to the disk without going through the mount.
    pub fn record_bypass(&mut self, path: &RepoPath, changes: &[Change], entry: Option<u64>) {
        let detail = format!("{path} was changed without going through the mount");
        let action = match entry {
            Some(entry) => {
                format!("re-read it; `leasefs retry {entry}` brings back the text it replaced")
            }
            None => "re-read it; `leasefs doctor` names programs that bypass the mount".to_owned(),
        };
        let changed = |id: &str| changes.iter().any(|change| &*change.id.0 == id);
        let holders = self
            .leases_in(path)
            .filter(|lease| lease.checkout == self.here)
            .map(|lease| (lease.session.clone(), lease.node.id.clone()));
        let authors = self
            .edits_here(path)
            .into_iter()
            .filter(|edit| edit.uncommitted)
            .map(|edit| (edit.session, edit.node.id));
        let mut concerned: Vec<(String, String)> = holders.chain(authors).collect();
        // One notice each, about a node that changed if there is one.
        concerned.sort_by_key(|(session, node)| (session.clone(), !changed(node)));
        concerned.dedup_by(|one, other| one.0 == other.0);
        for (session, node) in &concerned {
            self.notify(
                session,
                Note::new(Kind::UnmanagedWrite, detail.clone(), action.clone()).about(node),
            );
        }
        self.log(LogEntry {
            at: self.now,
            kind: Kind::UnmanagedWrite,
            figure: Some(Figure::ConflictsCaught),
            peer_agent: concerned.first().map(|(session, _)| self.party(session)),
            node_id: changes.first().map(|change| change.id.to_string()),
            path: Some(path.clone()),
            detail,
            ..LogEntry::default()
        });
    }

    /// Forgets a temporary file without a trace.
    pub fn forget_file(&mut self, path: &RepoPath) {
        let leases: Vec<Lease> = self
            .leases_in(path)
            .filter(|lease| lease.checkout == self.here && !lease.claimed)
            .cloned()
            .collect();
        for lease in leases {
            self.free(&lease, Resolution::Release);
        }
        for edit in self.edits_here(path) {
            self.ledger.edits.remove(&key(&[&edit.node.id, self.here]));
        }
        self.clear_touches(path, |_| true);
        self.ledger.names.remove(&key(&[&path.key(), self.here]));
    }
}
