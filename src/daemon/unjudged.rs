//! Changes that land without a verdict: unleased files, and git's checkouts of files that nobody is working on.

use std::path::Path;
use std::sync::Arc;

use leasefs_mount::{Land, Landed};

use super::land::{Attempt, describe};
use super::refuse::{Refused, Stop};
use super::text::Text;
use super::timeline::{Keep, Remark};
use super::{Daemon, report};
use crate::sessions::Identity;
use crate::store::Entry;

impl Daemon {
    /// A switch of branch replaces thousands of files that nobody is working on, and parsing them
    /// would take longer than git does. They are parsed afterwards, if they differ from HEAD.
    pub(super) fn needs_verdict(&self, who: &Identity, path: &Path) -> bool {
        let is_untouched = || {
            !self.files.contains(path)
                && self
                    .fleet
                    .peek(|step| crate::leases::is_of_no_concern(step, &who.session, &path.into()))
        };
        self.is_leased(path) && !(who.checks_out() && is_untouched())
    }

    /// The last writer wins, and only the history is kept.
    pub(super) fn land_unjudged(
        &self,
        attempt: &Attempt,
        path: &Path,
        text: Option<Text>,
        write: Land,
    ) -> Result<(), Stop> {
        let who = Arc::clone(&attempt.who);
        if !self.is_governed(path) {
            return Ok(write(Landed::AsWritten)?);
        }
        self.ask(path, |step| {
            Ok((crate::leases::admit_writer(step, &who, path)?, false))
        })
        .map_err(|stop| match &text {
            Some(text) => self.keep_draft(
                &who,
                path,
                stop,
                &Refused {
                    view: None,
                    text,
                    is_partial: false,
                },
            ),
            None => stop,
        })?;
        // Git unlinks a file before it writes one, and the history should show one change.
        let is_half = |last: &Entry| {
            last.after.is_none()
                && *last.session == *who.session
                && attempt.creating
                && who.checks_out()
        };
        let unlink = self
            .landings(path, 1)?
            .pop()
            .filter(|last| is_half(last) && self.head.is_being_written(last.id));
        let before = match &unlink {
            Some(unlink) => Some(self.kept_text(unlink.before.as_ref())?),
            None => self.text_on_disk(path)?.filter(|_| !attempt.creating),
        };
        let keep = Keep {
            path,
            session: &who.session,
            fate: attempt.fate,
            before: before.as_deref(),
            after: text.as_deref(),
            remark: Remark::by(&who, describe(&who, &[])),
        };
        let entry = self.keep_then(keep, || write(Landed::AsWritten))?;
        if let Some(unlink) = unlink {
            report(
                "dropping the entry of a replaced file",
                self.history.remove(unlink.id),
            );
        }
        self.record_unparsed(&who, path, entry);
        Ok(())
    }
}
