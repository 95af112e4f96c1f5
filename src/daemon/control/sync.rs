//! Brings in nodes that were changed in another checkout.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::{Answer, Call, done, done_to};
use crate::api::{Failure, RepoPath, printable};
use crate::daemon::comparison::fingerprint_in;
use crate::daemon::land::Base;
use crate::daemon::text::Text;
use crate::leases::Edit;
use crate::nodes::NodeId;
use crate::store::Fate;
use crate::verdict;

/// A checkout shares its text a moment after each save.
const SOURCE_WAIT: Duration = Duration::from_secs(3);

impl Call<'_> {
    pub(super) fn sync(&self, typed: Option<&RepoPath>) -> Answer {
        let within = typed
            .map(|typed| self.path(typed))
            .transpose()?
            .unwrap_or_default();
        self.daemon.fleet.refresh()?;
        let paths: BTreeSet<RepoPath> = self.daemon.fleet.peek(|step| {
            let elsewhere =
                step.ledger.edits.iter().filter(|edit| {
                    edit.checkout != *step.here && edit.node.path.starts_with(&within)
                });
            elsewhere.map(|edit| edit.node.path.clone()).collect()
        });
        if paths.is_empty() && self.daemon.disk.metadata(&within).is_err() {
            self.file(typed.map_or(&within, |typed| typed))?;
        }
        let mut synced = Vec::new();
        // Another machine named these paths, so only plain ones inside the mount are taken.
        for path in paths.iter().filter(|path| {
            self.path(&self.root.join(&***path))
                .is_ok_and(|clean| clean == path.0)
                && self.daemon.is_leased(path)
        }) {
            let mut missing = self.missing_in(path)?;
            missing.sort_by(|one, other| one.checkout.cmp(&other.checkout));
            for edits in missing.chunk_by(|one, other| one.checkout == other.checkout) {
                self.bring_in(path, edits)?;
                synced.extend(edits.iter().map(|edit| edit.node.address.clone()));
            }
        }
        if synced.is_empty() {
            done("this checkout lacks no recent change", synced)
        } else {
            done_to("brought in", synced)
        }
    }

    fn missing_in(&self, path: &RepoPath) -> Result<Vec<Edit>, Failure> {
        let version = self
            .daemon
            .with_fresh_file(path, |file| Ok(Arc::clone(file.version())))?;
        Ok(self.daemon.fleet.peek(|step| {
            let is_missing = |edit: &&Edit| {
                crate::leases::missing_edit(
                    step,
                    &Default::default(),
                    &edit.node,
                    fingerprint_in(&version, &edit.node),
                ) == Some(*edit)
            };
            // A file that was moved there is not here under that name, and only git can move it.
            let is_placeable = |edit: &&Edit| !version.text().is_empty() || edit.node.is_at_home();
            step.ledger
                .edits
                .in_file(path)
                .filter(is_placeable)
                .filter(is_missing)
                .cloned()
                .collect()
        }))
    }

    /// `edits` all come from one checkout.
    fn bring_in(&self, path: &RepoPath, edits: &[Edit]) -> Result<(), Failure> {
        let Some(newest) = edits.iter().max_by_key(|edit| edit.at) else {
            return Ok(());
        };
        let (source, before) = self.source(newest)?;
        let brought = |file: &crate::daemon::file::File| {
            let (here, source) = (file.version(), file.read_as(Arc::clone(&source)));
            let ids: Vec<NodeId> = edits
                .iter()
                .map(|edit| {
                    let at_address = |version: &crate::nodes::Version| {
                        version
                            .nodes()
                            .iter()
                            .find(|node| *node.address == edit.node.address)
                            .map(|node| node.id.clone())
                    };
                    at_address(&source)
                        .or_else(|| at_address(here))
                        .unwrap_or_else(|| edit.node.id.clone())
                })
                .collect();
            // The imports that came with those nodes come too, or the nodes would not work.
            let imports_since = before.clone().map(|text| file.read_as(text));
            let text = verdict::transplant(here, &source, &ids, imports_since.as_deref());
            Ok(text
                .map(|text| (!text.is_empty() || !source.text().is_empty()).then(|| text.into())))
        };
        Ok(self.rewrite(path, Base::Synced, Fate::Saved, &brought)?)
    }

    /// The file in the edit's checkout, and here at HEAD.
    fn source(&self, edit: &Edit) -> Result<(Text, Option<Text>), Failure> {
        let asked = Instant::now();
        loop {
            if let Some(text) = self
                .daemon
                .fleet
                .peek(|step| crate::leases::source_of(step, edit).map(Text::from))
            {
                let committed = self
                    .daemon
                    .text_at_head(&edit.node.path)
                    .map_err(|error| Failure::Error(error.to_string()))?;
                return Ok((
                    text,
                    Some(committed.unwrap_or_else(crate::daemon::text::empty)),
                ));
            }
            if asked.elapsed() > SOURCE_WAIT {
                let branch = edit.branch.as_deref().unwrap_or("its branch");
                let problem = format!(
                    "{} has not shared its text of {} (it is unmounted, or the file is large); mount it, or merge {branch} with git",
                    edit.checkout, edit.node.path
                );
                return Err(Failure::Error(printable(&problem)));
            }
            thread::sleep(Duration::from_millis(50));
            self.daemon.fleet.refresh()?;
        }
    }
}
