//! One open of a file for writing: judged at each write, so that programs which ignore an error
//! from `close()` still hear of a refusal.

use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leasefs_mount::{Content, Ending, Land};

use super::file::View;
use super::land::{Attempt, Base};
use super::refuse::{Refused, Stop};
use super::{Daemon, text};
use crate::nodes::NodeId;
use crate::sessions::Identity;
use crate::verdict::Progress;

/// A write that ends on a multiple of this probably came from a full buffer, with more to follow.
const BUFFER: usize = 1024;

pub struct Save {
    daemon: Arc<Daemon>,
    path: PathBuf,
    attempt: Attempt,
    is_new: bool,
    watch: Watch,
}

enum Watch {
    NotBegun,
    /// Nobody else has a stake in the file, so the judgement can wait for the whole text.
    Alone,
    Judging(Box<Judging>),
}

struct Judging {
    view: View,
    progress: Progress,
    prefix: Vec<u8>,
    admitted: Vec<NodeId>,
}

impl Save {
    pub fn begin(daemon: Arc<Daemon>, who: Arc<Identity>, path: &Path, creating: bool) -> Self {
        daemon.fleet.set_writing(&who.session, true);
        Self {
            daemon,
            path: path.to_owned(),
            attempt: Attempt::new(who, Base::Opened, creating),
            is_new: creating,
            watch: Watch::NotBegun,
        }
    }

    fn start_watching(&self) -> Result<Watch, Stop> {
        let (daemon, who, path) = (&self.daemon, &self.attempt.who, &self.path);
        if !daemon.needs_verdict(who, path) {
            return Ok(Watch::Alone);
        }
        let view = daemon.view_for(&self.attempt, path)?;
        let is_policy = path == Path::new(crate::policy::FILE_NAME);
        if is_policy
            || view.may_be_stale()
            || daemon.fleet.is_remote
            || daemon
                .fleet
                .peek(|step| crate::leases::is_contested(step, &who.session, path))
        {
            return Ok(Watch::Judging(Box::new(Judging {
                view,
                progress: Progress::default(),
                prefix: Vec::new(),
                admitted: Vec::new(),
            })));
        }
        Ok(Watch::Alone)
    }

    fn judge_so_far(
        &mut self,
        draft: &dyn Content,
        written: u64,
        unchanged: u64,
    ) -> Result<(), Stop> {
        if unchanged == 0 || matches!(self.watch, Watch::NotBegun) {
            self.watch = self.start_watching()?;
        }
        let Watch::Judging(judging) = &mut self.watch else {
            return Ok(());
        };
        if written > text::LARGEST_KEPT {
            self.watch = Watch::Alone;
            return Ok(());
        }
        if (unchanged as usize) < judging.prefix.len() {
            judging.prefix.truncate(unchanged as usize);
            judging.progress = Progress::default();
        }
        let known = judging.prefix.len();
        judging
            .prefix
            .extend(draft.read(known as u64, (written as usize).saturating_sub(known))?);
        judging
            .advance(&self.daemon, &mut self.attempt, &self.path, known == 0)
            .map_err(|stop| {
                let Judging { view, prefix, .. } = &**judging;
                let draft = Refused {
                    view: Some(view),
                    text: prefix,
                    is_partial: looks_cut_short(view, prefix),
                };
                self.daemon
                    .keep_draft(&self.attempt.who, &self.path, stop, &draft)
            })
    }
}

impl Judging {
    fn advance(
        &mut self,
        daemon: &Daemon,
        attempt: &mut Attempt,
        path: &Path,
        is_first: bool,
    ) -> Result<(), Stop> {
        let Self {
            view,
            progress,
            prefix,
            admitted,
        } = self;
        daemon.guard_policy(&attempt.who, path, view.current.text(), |allowed| {
            allowed.starts_with(prefix)
        })?;
        let proven = progress
            .advance(&view.context(), prefix, &mut view.allocator())
            .map_err(|conflict| daemon.refuse_stale(&attempt.who, path, &conflict))?;
        let mut changes = Vec::new();
        if let Some(proven) = proven {
            if let Some(landing) = &proven.whole {
                daemon.guard_revival(&attempt.who, path, view, landing)?;
            }
            attempt.judged = proven.whole.map(|landing| {
                let text = Arc::clone(landing.draft.as_ref().unwrap_or(&landing.version).text());
                (Arc::clone(&view.current), text, landing)
            });
            changes = proven.changes;
            changes.retain(|change| !admitted.contains(&change.id));
        }
        // The first write is put to the ledger whatever it holds, for a zone over the file.
        if is_first || !changes.is_empty() {
            daemon.admit(attempt, path, &changes)?;
            admitted.extend(changes.into_iter().map(|change| change.id));
        }
        Ok(())
    }
}

/// Whether a writer that was refused in mid-save probably had more to write.
fn looks_cut_short(view: &View, prefix: &[u8]) -> bool {
    let base = view.base();
    if prefix.len().is_multiple_of(BUFFER) || prefix.len() * 2 < base.text().len() {
        return true;
    }
    let written = base.next(prefix.into(), &mut view.allocator());
    let lost_the_end = base
        .nodes()
        .last()
        .is_some_and(|last| written.node(&last.id).is_none());
    let stops_mid_line = base.text().ends_with(b"\n") && !prefix.ends_with(b"\n");
    lost_the_end
        || stops_mid_line
        || (prefix.len() < base.text().len() && written.syntax_errors() > base.syntax_errors())
}

impl leasefs_mount::Save for Save {
    fn wrote(&mut self, draft: &dyn Content, written: u64, unchanged: u64) -> io::Result<()> {
        self.judge_so_far(draft, written, unchanged)
            .map_err(|stop| {
                self.daemon.give_back(&mut self.attempt);
                self.daemon.errno(&self.attempt.who, stop)
            })
    }

    fn finish(
        &mut self,
        path: &Path,
        draft: &dyn Content,
        ending: Ending,
        land: Land<'_>,
    ) -> io::Result<()> {
        self.watch = Watch::NotBegun;
        path.clone_into(&mut self.path);
        self.attempt.writer_died = ending == Ending::WriterDied;
        let landed = self
            .daemon
            .land(&mut self.attempt, path, Some(text::of_draft(draft)?), land);
        landed.map_err(|stop| self.daemon.errno(&self.attempt.who, stop))
    }
}

impl Drop for Save {
    fn drop(&mut self) {
        self.daemon.give_back(&mut self.attempt);
        let is_empty = |file: Metadata| file.len() == 0;
        if self.is_new && self.daemon.disk.metadata(&self.path).is_ok_and(is_empty) {
            self.daemon.record_textless(&self.attempt.who, &self.path);
        }
        self.daemon
            .fleet
            .set_writing(&self.attempt.who.session, false);
    }
}
