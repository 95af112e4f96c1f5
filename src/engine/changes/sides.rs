//! Lists the changes of a fleet, and reads each one's version of a file.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use leasefs_api::ids::{CheckoutId, CommitId, SessionId};
use leasefs_authorship::Text;
use leasefs_leases::{self as leases, CheckoutRow, Description};
use rustc_hash::FxBuildHasher;

use super::branches::{self, Paths, Tips, text_at, text_on_disk};
use crate::checkout::Checkout;
use crate::{requests, siblings};

/// So many of a shared checkout's latest commits still count as their makers' changes.
const MOST_RECENT: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Workspace,
    /// A session's uncommitted work in a shared checkout.
    Session,
    /// What a session has lately committed there.
    Commits,
    /// What a workspace's base has gained since the branch began.
    Base,
}

#[derive(Clone)]
pub struct Side {
    pub kind: Kind,
    pub name: String,
    /// For a base, that of the workspace.
    pub checkout: CheckoutId,
    pub git: Description,
    pub from: CommitId,
    /// The newest commit in it.
    pub to: CommitId,
    /// The tip of a workspace's base.
    pub lands_on: Option<CommitId>,
    pub paths: Paths,
}

/// One checkout, as far as is quick to tell.
pub struct Member {
    pub id: CheckoutId,
    git: Description,
    /// Differs whenever its changes may.
    pub stamp: u64,
}

/// Those that other daemons serve.
pub fn remote_checkouts(checkout: &Checkout) -> Vec<CheckoutRow> {
    (checkout.fleet).peek(|tx| {
        tx.ledger
            .checkouts
            .select(|it| it.mounted && !(tx.is_local)(&it.id))
    })
}

pub fn members(checkout: &mut Checkout) -> Vec<Member> {
    let mut found = Vec::new();
    siblings::each(checkout, |it| {
        if it.change.description.head != it.git.position().commit {
            super::describe(it);
        }
        let counts = [it.history.revision(), it.change.handovers];
        found.extend(
            (!it.change.has_left)
                .then(|| (it.fleet.here.clone(), it.change.description.clone(), counts)),
        );
    });
    for remote in remote_checkouts(checkout) {
        let shared = checkout.fleet.peek(|tx| {
            let sources = tx
                .ledger
                .sources
                .iter()
                .filter(|it| it.checkout == remote.id);
            let edits = tx
                .ledger
                .edits
                .iter()
                .filter(|it| it.uncommitted && it.checkout == remote.id);
            [
                FxBuildHasher.hash_one(Vec::from_iter(sources.map(|it| it.at))),
                edits.count() as u64,
            ]
        });
        found.push((remote.id, remote.git, shared));
    }
    let mut tips = BTreeMap::new();
    let member = |(id, git, counts): (CheckoutId, Description, [u64; 2])| {
        let record = git.workspace.as_ref();
        let tip = record.map(|it| {
            let find = || branches::tip(checkout, &it.base).map(|tip| tip.commit);
            tips.entry(it.base.clone()).or_insert_with(find).clone()
        });
        let stamp = FxBuildHasher.hash_one((
            counts,
            &git.head,
            tip,
            record.map(|it| (&it.name, &it.rivals)),
        ));
        Member { id, git, stamp }
    };
    found.into_iter().map(member).collect()
}

/// Each file with an uncommitted change, and the sessions that own it.
fn uncommitted(checkout: &mut Checkout, id: &CheckoutId) -> Vec<(PathBuf, Vec<SessionId>)> {
    let local = siblings::with(checkout, id, |it| {
        let records = it.authorship.all();
        records
            .map(|(path, work)| {
                (
                    path.to_owned(),
                    work.owners().into_iter().cloned().collect(),
                )
            })
            .collect()
    });
    local.unwrap_or_else(|| {
        checkout.fleet.peek(|tx| {
            let edits = tx
                .ledger
                .edits
                .iter()
                .filter(|it| it.uncommitted && it.checkout == *id);
            edits
                .map(|it| (it.node.path.0.clone(), vec![it.session.clone()]))
                .collect()
        })
    })
}

pub fn sides_of(checkout: &mut Checkout, member: &Member) -> Vec<Side> {
    // A clone's change can be read only if this repository has the commit that it starts from.
    let Some(head) = member
        .git
        .head
        .as_ref()
        .and_then(|it| branches::merge_base(checkout, [it, it]))
    else {
        return Vec::new();
    };
    let side = |kind, name: &str, from: &CommitId, paths| Side {
        kind,
        name: name.to_owned(),
        checkout: member.id.clone(),
        git: member.git.clone(),
        from: from.clone(),
        to: head.clone(),
        lands_on: None,
        paths,
    };
    let files = uncommitted(checkout, &member.id);
    let is_ours = checkout.change.description.is_same_repository(&member.git);
    if let Some(record) = member.git.workspace.as_ref().filter(|_| is_ours) {
        let Some(branch) = Tips::default().branch(checkout, &member.git) else {
            return Vec::new();
        };
        let paths = files
            .into_iter()
            .map(|(path, _)| path)
            .chain(branch.committed.iter().cloned());
        let own = Side {
            lands_on: Some(branch.tip.commit.clone()),
            ..side(
                Kind::Workspace,
                &record.name,
                &branch.fork,
                Rc::new(paths.collect()),
            )
        };
        let gained = branches::changed_paths(checkout, [&branch.fork, &branch.tip.commit]);
        let base = Side {
            to: branch.tip.commit,
            ..side(Kind::Base, &branch.tip.name, &branch.fork, gained)
        };
        return if own.paths.is_empty() {
            Vec::new()
        } else {
            vec![own, base]
        };
    }
    let mut by_session = BTreeMap::<SessionId, BTreeSet<PathBuf>>::new();
    for (path, owners) in files {
        for owner in owners {
            by_session.entry(owner).or_default().insert(path.clone());
        }
    }
    let (start, by_maker) = recent_commits(checkout, &head);
    let sessions = by_session
        .into_iter()
        .map(|(name, paths)| side(Kind::Session, &name, &head, paths.into()));
    let makers = by_maker
        .into_iter()
        .map(|(name, paths)| side(Kind::Commits, &name, &start, paths.into()));
    sessions.chain(makers).collect()
}

/// The commit before the latest ones that sessions made, and each file under the last to change it.
fn recent_commits(
    checkout: &Checkout,
    head: &CommitId,
) -> (CommitId, BTreeMap<SessionId, BTreeSet<PathBuf>>) {
    let (mut commit, mut makers) = (head.clone(), BTreeMap::<PathBuf, SessionId>::new());
    for _ in 0..MOST_RECENT {
        let maker = checkout
            .fleet
            .peek(|tx| tx.ledger.makers.of(&commit).cloned());
        let parent = || {
            checkout
                .world
                .repository()?
                .parents(&commit)
                .ok()?
                .into_iter()
                .next()
        };
        let Some((maker, parent)) = maker.and_then(|it| Some((it, parent()?))) else {
            break;
        };
        for path in branches::changed_paths(checkout, [&parent, &commit]).iter() {
            makers.entry(path.clone()).or_insert_with(|| maker.clone());
        }
        commit = parent;
    }
    let mut by_maker = BTreeMap::<_, BTreeSet<_>>::new();
    for (path, maker) in makers {
        by_maker.entry(maker).or_default().insert(path);
    }
    (commit, by_maker)
}

/// The file as another daemon's checkout last shared it, or else as it has committed it.
pub fn text_in_remote(
    checkout: &Checkout,
    id: &CheckoutId,
    git: &Description,
    path: &Path,
) -> Option<Text> {
    let shared = checkout.fleet.peek(|tx| {
        let mut edits = tx.ledger.edits.in_file(&path.into());
        let source = leases::source_in(tx, id, &path.into())?;
        edits
            .any(|it| it.uncommitted && it.checkout == *id)
            .then(|| source.text.clone())?
    });
    shared
        .map(|it| it.0.into())
        .or_else(|| text_at(checkout, git.head.as_ref()?, path))
}

impl Side {
    /// Differs whenever the side's version of the file may.
    pub fn stamp_of(&self, checkout: &mut Checkout, path: &Path, member: u64) -> u64 {
        let last_write = |it: &mut Checkout| {
            let owners = it.authorship.get(path).map(|work| work.owners().len());
            (
                it.history
                    .last_write(path)
                    .ok()
                    .flatten()
                    .map(|it| it.last.0),
                owners,
                it.change.handovers,
            )
        };
        let written = (self.kind != Kind::Base)
            .then(|| siblings::with(checkout, &self.checkout, last_write).ok_or(member));
        FxBuildHasher.hash_one((&self.from, &self.to, &self.lands_on, written))
    }

    pub fn text_in_tree(&self, checkout: &mut Checkout, path: &Path) -> Option<Text> {
        siblings::with(checkout, &self.checkout, |it| text_on_disk(it, path))
            .unwrap_or_else(|| text_in_remote(checkout, &self.checkout, &self.git, path))
    }

    /// The file with this change, and no other.
    pub fn text(&self, checkout: &mut Checkout, path: &Path) -> Option<Text> {
        match self.kind {
            Kind::Base | Kind::Commits => text_at(checkout, &self.to, path),
            Kind::Workspace => self.text_in_tree(checkout, path),
            Kind::Session => {
                let own = |it: &mut Checkout| requests::version_of_session(it, path, &self.name);
                siblings::with(checkout, &self.checkout, own)
                    .unwrap_or_else(|| self.text_in_tree(checkout, path))
            }
        }
    }
}
