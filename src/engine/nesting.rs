//! What a checkout is asked when it shares its mount with others: files cross between them, and a
//! nested one is moved or removed whole.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use leasefs_api::Refusal;
use leasefs_api::ids::SessionId;
use leasefs_api::wording::notices::Wording;
use leasefs_authorship::{FileMode, Text};
use leasefs_host::git::Plan;
use leasefs_host::sessions::{Identity, acts_for};
use leasefs_leases as leases;
use leasefs_mount::protocol::Outcome;

use crate::checkout::Checkout;
use crate::committed::settle_work;
use crate::drafts::grant;
use crate::error::{Result, report};
use crate::reconcile::{self, Asker};
use crate::world::FileContent;
use crate::{admission, git_guard, git_state, large_file, lease_sync, moves};

pub enum CrossCheckoutChange {
    /// A rename takes these files to another checkout. Gives `Land`.
    Out(Vec<PathBuf>),
    /// A rename brings these from another checkout. Gives `Land`.
    In(Vec<(PathBuf, FileContent)>),
    /// The whole checkout is about to be moved. Gives `Proceed`.
    Move,
    /// The whole checkout is about to be removed. Gives `Proceed`.
    Removal,
    /// Git has begun in a checkout around this one, and will come here too. Gives `Proceed`.
    Recursion(Plan),
    /// A session that works here is refused a change in another checkout. Gives `Fail`.
    Refusal(Box<Refusal>),
    /// A session that works here is to hear of what it did in another checkout. Gives `Proceed`.
    Notice(Wording),
}

/// A file as the last of its `owners` left it.
pub struct PeersFile {
    pub path: PathBuf,
    pub owners: Vec<SessionId>,
    pub text: Text,
}

pub fn cross(
    checkout: &mut Checkout,
    who: &Arc<Identity>,
    cross_change: CrossCheckoutChange,
) -> Result<Outcome> {
    git_state::follow_head(checkout);
    let steps = match cross_change {
        CrossCheckoutChange::Move | CrossCheckoutChange::Removal => {
            let top = Path::new("");
            admission::check(checkout, who, top, |tx| {
                leases::admit_checkout_removal(tx, who)
            })?;
            if matches!(cross_change, CrossCheckoutChange::Removal) && who.git.is_some() {
                git_guard::admit_wiping(checkout, who)?;
            }
            return Ok(Outcome::Proceed);
        }
        CrossCheckoutChange::Recursion(plan) => {
            git_guard::admit_recursion(checkout, who, &plan)?;
            return Ok(Outcome::Proceed);
        }
        CrossCheckoutChange::Refusal(refusal) => {
            return Err(admission::refuse_with(checkout, who, &refusal));
        }
        CrossCheckoutChange::Notice(wording) => {
            (checkout.fleet)
                .transact(|tx| leases::tell_session(tx, &who.session, wording.clone()))?;
            return Ok(Outcome::Proceed);
        }
        CrossCheckoutChange::Out(paths) => moves::planning(checkout, who, |checkout, steps| {
            for path in paths {
                if checkout.is_governed(&path) {
                    steps.push(moves::plan_removal(checkout, who, &path, None)?);
                }
            }
            Ok(())
        }),
        CrossCheckoutChange::In(files) => moves::planning(checkout, who, |checkout, steps| {
            for (path, file) in files {
                steps.push(moves::plan_arrival(checkout, who, &path, Some(file))?);
            }
            Ok(())
        }),
    };
    Ok(grant(checkout, who, steps?))
}

/// The uncommitted files of others that would go with the checkout, or that `who` has just removed.
pub fn work_of_peers(checkout: &mut Checkout, who: &Identity) -> Vec<PeersFile> {
    let is_peer = |owner: &SessionId| !acts_for(owner, &who.session);
    let paths = checkout.authorship.paths_of(is_peer);
    let file_at = |path: PathBuf| {
        let work = report("settling work", settle_work(checkout, &path, false))??;
        let (file, owners) = work
            .last_existing()
            .filter(|it| it.0.mode != FileMode::Symlink)?;
        let text = report("reading work", checkout.history.text(Some(file.text)))?;
        let owners = owners.into_iter().filter(|it| is_peer(it));
        let owners: Vec<_> = owners.cloned().collect();
        let is_worth_keeping = !owners.is_empty() && !large_file::is_stand_in(&text);
        is_worth_keeping.then_some(PeersFile { path, owners, text })
    };
    paths.into_iter().filter_map(file_at).collect()
}

/// The checkout is gone, and so are its leases and its uncommitted changes.
pub fn close(checkout: &mut Checkout) {
    git_state::follow_head(checkout);
    reconcile::settle_files(checkout, Asker::Stop);
    let recorded = checkout.authorship.all().map(|(path, _)| path.to_owned());
    for path in recorded.collect::<Vec<_>>() {
        checkout.authorship.put(&path, Default::default());
    }
    lease_sync::close(checkout);
}
