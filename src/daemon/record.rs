//! What follows from a change that has reached the disk.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use super::file::{File, View};
use super::timeline::{Keep, Remark};
use super::{Daemon, report};
use crate::api::wording::some_of;
use crate::api::{RepoPath, printable};
use crate::leases::Saved;
use crate::nodes::Version;
use crate::sessions::{Identity, tell};
use crate::store::Fate;
use crate::verdict::{self, Change, Landing};

impl Daemon {
    /// Makes `version` the current one.
    pub(super) fn advance(
        &self,
        file: &mut File,
        version: Arc<Version>,
        entry: u64,
        by: Option<&str>,
        as_written: bool,
    ) {
        self.reads.publish(&file.path, entry);
        let before = Arc::clone(file.version());
        if file.names.follow(&before, &version, false) {
            self.store_names(file);
        }
        file.push(version, entry, by, as_written);
    }

    pub(super) fn store_names(&self, file: &File) {
        let names = file.names.clone();
        self.fleet
            .defer(move |step| crate::leases::store_names(step, &names));
    }

    /// Queues what follows from a landed change.
    pub(super) fn record(&self, file: &mut File, saved: Saved, is_new: bool) {
        let saved = Arc::new(saved);
        if saved.who.checks_out() {
            self.head.git_wrote(Arc::clone(&saved));
            return self
                .fleet
                .defer(move |step| crate::leases::record_checkout(step, &saved));
        }
        let is_held_back = self.hold_back_log(file, &saved, is_new);
        self.fleet.defer(move |step| {
            crate::leases::record_save(step, &saved);
            if !is_held_back {
                crate::leases::log_save(step, &saved);
            }
        });
        self.head.compare_soon(&file.path);
        self.calls.add(&file.path);
    }

    /// A file that is replaced as written is merged with nothing, so the peers whose work it may
    /// have cost are told: those with imports or comments in it, and those whom an old copy reverts.
    pub(super) fn warn_of_replacement(&self, file: &File, before: &Version, saved: &Saved) {
        let (who, after) = (Arc::clone(&saved.who), file.version());
        let lost_lines = loses_loose_lines(before, after);
        let seen = self.reads.sightings(&who.session, &file.path);
        // The save itself is the last sighting, and is no earlier version.
        let own_copy = (seen.iter().rev().filter(|_| who.git.is_none())).find_map(|seen| {
            file.earlier
                .iter()
                .position(|landed| landed.numbers.contains(&seen.version))
        });
        let mut reverted: Vec<crate::ids::SessionId> = Vec::new();
        if let Some([copy, since @ ..]) = own_copy.map(|index| &file.earlier[index..]) {
            let is_echo = |change: &Change| {
                copy.version.node(&change.id).map(|node| node.fingerprint) == change.after
            };
            if !after.text().is_empty() && saved.changes.iter().any(is_echo) {
                reverted.extend(
                    since
                        .iter()
                        .filter_map(|landed| landed.by.as_deref().map(crate::ids::SessionId::from))
                        .filter(|peer| *peer != who.session),
                );
            }
        }
        if !reverted.is_empty() {
            let (path, entry) = (&saved.path, saved.entry);
            tell(
                &who,
                &format!(
                    "leasefs: {path} was unlinked first, so it was replaced as written, from a copy older than a peer's change; `leasefs retry {entry}` takes that back\n"
                ),
            );
        }
        if lost_lines || !reverted.is_empty() {
            let saved = saved.clone();
            self.fleet.defer(move |step| {
                crate::leases::tell_of_replacement(step, &saved, lost_lines, &reverted)
            });
        }
    }

    /// Queues what follows from a landed change that takes no lease.
    pub(super) fn record_unparsed(&self, who: &Arc<Identity>, path: &Path, entry: u64) {
        self.reads.publish(path, entry);
        self.files.forget(path);
        let (who, saved) = (Arc::clone(who), path.into());
        if who.checks_out() {
            self.head.git_wrote(Arc::new(Saved {
                who,
                path: saved,
                changes: Vec::new(),
                kept: Vec::new(),
                entry: crate::ids::EntryId(entry),
            }));
        } else {
            self.fleet.defer(move |step| {
                crate::leases::record_touch(step, &who.session, &saved, crate::ids::EntryId(entry))
            });
            self.head.compare_soon(path);
        }
    }

    /// Notes a change that no text shows, so that `commit` takes it: a new empty file, a symlink or
    /// a mode.
    pub(super) fn record_textless(&self, who: &Identity, path: &Path) {
        if !who.checks_out() && self.repo.is_some() && self.is_governed(path) {
            let (session, path) = (who.session.clone(), path.into());
            let next_save = self.reads.newest() + 1;
            self.fleet.defer(move |step| {
                crate::leases::record_touch(step, &session, &path, crate::ids::EntryId(next_save))
            });
        }
    }

    /// The saver may have meant an echo, or an old copy, as a revert. So it is told, and its text is kept.
    pub(super) fn explain_merge(
        &self,
        who: &Identity,
        path: &Path,
        view: &View,
        landing: &Landing,
    ) {
        let Some(draft) = &landing.draft else { return };
        let did_nothing = landing.version.text() == view.current.text();
        let in_doubt = landing.kept.iter().filter(|kept| kept.echo || did_nothing);
        let nodes: Vec<&str> = in_doubt.map(|kept| &*kept.address).collect();
        if nodes.is_empty() {
            return;
        }
        let reason = format!(
            "kept a peer's newer text of {}, which your copy had as it was before",
            some_of(&nodes)
        );
        let (before, after) = (Some(&**landing.version.text()), Some(&**draft.text()));
        let remark = Remark {
            merged: true,
            ..Remark::saying(&reason)
        };
        let kept = self.keep(Keep {
            path,
            session: &who.session,
            fate: Fate::Refused,
            before,
            after,
            remark,
        });
        let way_out = report("keeping a merged draft", kept)
            .map(|id| format!("; if you meant that: `leasefs retry --exact {id}`"));
        tell(
            who,
            &format!(
                "leasefs: saved {}, but {}{}\n",
                RepoPath::from(path),
                printable(&reason),
                way_out.unwrap_or_default()
            ),
        );
    }

    /// Notes changes that the saver and a peer both made, so that either may commit them.
    pub(super) fn note_same_changes(&self, who: &Arc<Identity>, view: &View, landing: &Landing) {
        if view.exact || Arc::ptr_eq(view.base(), &view.current) {
            return;
        }
        let written = landing.draft.as_ref().unwrap_or(&landing.version);
        let made_too =
            |change: &Change| written.node(&change.id).map(|node| node.fingerprint) == change.after;
        let same: Vec<_> = verdict::changes(view.base(), &view.current)
            .iter()
            .filter(|change| made_too(change))
            .map(|change| change.id.clone())
            .collect();
        if !same.is_empty() {
            let who = Arc::clone(who);
            self.fleet
                .defer(move |step| crate::leases::record_same_change(step, &who.session, &same));
        }
    }
}

/// Whether a line that is in no node, such as an import or a comment, has gone.
fn loses_loose_lines(before: &Version, after: &Version) -> bool {
    fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
        text.split(|byte| *byte == b'\n')
            .map(<[u8]>::trim_ascii)
            .filter(|line| !line.is_empty())
    }
    let kept: HashSet<&[u8]> = lines(after.text()).collect();
    let (text, nodes) = (before.text(), before.nodes());
    let starts = [0]
        .into_iter()
        .chain(nodes.iter().map(|node| node.range.end));
    let ends = nodes
        .iter()
        .map(|node| node.range.start)
        .chain([text.len()]);
    let mut loose = starts
        .zip(ends)
        .filter_map(|(start, end)| text.get(start..end))
        .flat_map(lines);
    loose.any(|line| line.iter().any(u8::is_ascii_alphanumeric) && !kept.contains(line))
}
