//! Changes that reached the disk without going through the mount.

use std::path::Path;
use std::sync::Arc;

use leasefs_mount::Treatment;

use super::Daemon;
use super::file::File;
use super::refuse::Stop;
use super::text::{self, Text};
use super::timeline::{Keep, Remark};
use crate::store::{Fate, TextId};
use crate::verdict;

/// Stands for the unknown writer in the history.
const OUTSIDER: &str = "(outside the mount)";

impl Daemon {
    /// Takes in whatever the disk now holds that the daemon did not put there.
    pub(super) fn catch_up(&self, file: &mut File) -> Result<(), Stop> {
        let on_disk = self.text_on_disk(&file.path)?;
        let now = on_disk.as_deref().unwrap_or_default();
        if file.vacancy.is_some() && !now.is_empty() {
            self.confirm_removal(file);
        }
        if file.vacancy.is_some()
            || now == &**file.version().text()
            || self.keeper.is_moving(&file.path)
        {
            return Ok(());
        }
        let before = Arc::clone(file.version());
        self.take_in(file, &before, on_disk)
    }

    fn take_in(
        &self,
        file: &mut File,
        before: &crate::nodes::Version,
        on_disk: Option<Text>,
    ) -> Result<(), Stop> {
        let remark = Remark::saying("it was changed without going through the mount");
        let entry = self.keep(Keep {
            path: &file.path,
            session: OUTSIDER,
            fate: Fate::Saved,
            before: Some(before.text()),
            after: on_disk.as_deref(),
            remark,
        })?;
        let after = file.read_as(on_disk.unwrap_or_else(text::empty));
        let changes = verdict::changes(before, &after);
        self.advance(file, after, entry, None, false);
        self.head.compare_soon(&file.path);
        // A database is written in place, and an unleased file belongs to its last writer.
        if self.treatment_of(&file.path, false) == Treatment::Drafted && self.is_leased(&file.path)
        {
            let path = file.path.as_path().into();
            self.fleet.defer(move |step| {
                crate::leases::record_bypass(
                    step,
                    &path,
                    &changes,
                    Some(crate::ids::EntryId(entry)),
                )
            });
        }
        Ok(())
    }

    /// The watcher saw the path change. An empty path stands for any.
    pub(super) fn check_bypass(&self, path: &Path) -> Result<(), Stop> {
        let is_folder = self
            .disk
            .metadata(path)
            .map_or(!self.files.contains(path), |found| found.is_dir());
        if is_folder {
            self.ignores.forget_rules();
            for inside in self
                .files
                .paths()
                .iter()
                .filter(|inside| inside.starts_with(path) && *inside != path)
            {
                self.with_fresh_file(inside, |_| Ok(()))?;
            }
        }
        self.changed(None, path);
        if !self.is_leased(path)
            || self.disk.metadata(path).is_ok_and(|found| !found.is_file())
            || path.as_os_str().is_empty()
        {
            return Ok(());
        }
        if self.files.contains(path) {
            return self.with_fresh_file(path, |_| Ok(()));
        }
        // Nothing is in memory, so what was overwritten is the last text that was kept, or HEAD's.
        let on_disk = self.text_on_disk(path)?;
        let last = self.landings(path, 1)?.pop();
        if last
            .as_ref()
            .is_some_and(|last| last.after == on_disk.as_deref().map(TextId::of))
        {
            return Ok(());
        }
        let before = match last {
            Some(last) => Some(self.kept_text(last.after.as_ref())?),
            None => self.text_at_head(path)?,
        };
        if before == on_disk {
            return Ok(());
        }
        self.with_file(path, |file| {
            file.current.version = file.read_as(before.unwrap_or_else(text::empty));
            let before = Arc::clone(file.version());
            self.take_in(file, &before, self.text_on_disk(path)?)
        })
    }
}
