//! Files that are open for writing. While a peer is at work in one, they are judged at each write, so that
//! programs which ignore an error from `close()` still hear of a refusal.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use leasefs_api::wording::history::EntryReason;
use leasefs_api::wording::refusals::Reason;
use leasefs_authorship::Text;
use leasefs_host::policy::FILE_NAME;
use leasefs_host::sessions::Identity;
use leasefs_leases as leases;
use leasefs_mount::protocol::{Content, Draft, DraftId, Ending, LARGEST_TEXT, Landing, Outcome};
use leasefs_syntax::nodes::NodeId;
use leasefs_syntax::verdict::Progress;

use crate::admission::{self, Refused};
use crate::attempt::{Attempt, Base};
use crate::checkout::Checkout;
use crate::error::{Result, SaveError};
use crate::history::PendingDeleteKind;
use crate::lease_sync::SaverView;
use crate::state::grants::Step;
use crate::state::open_files::Writer;
use crate::world::{FileContent, source_text};
use crate::{append, apply, bypass, large_file, lease_sync, open_editor, save, unseen};

/// A write that ends on a multiple of this probably came from a full buffer, with more to follow.
const BUFFER: usize = 1024;

/// What a save takes on the state disk, besides its text.
const SPACE_FOR_AN_ENTRY: u64 = 64 << 10;

/// The free space on the state disk, if a save might not fit. Each write is then checked, since a
/// shell misses an error from `close()`.
fn little_space(checkout: &Checkout) -> Option<u64> {
    (checkout.history.journal().free_space()).filter(|free| *free < LARGEST_TEXT)
}

/// The drafts that are being judged as they are written. It only saves work: after a restart each
/// is judged from its start.
#[derive(Default)]
pub struct Drafts(HashMap<DraftId, JudgedDraft>);

struct JudgedDraft {
    attempt: Attempt,
    view: SaverView,
    progress: Progress,
    prefix: Vec<u8>,
    admitted: Vec<NodeId>,
    is_first_write: bool,
}

fn note_open(checkout: &mut Checkout, who: &Arc<Identity>, draft: &Draft) {
    let deleted = checkout.file_states.deleted(draft.path.as_ref());
    let replaces = deleted.is_some_and(|it| it.removal.entry.session == who.session);
    let writer = Writer {
        replaces,
        who: Arc::clone(who),
        path: draft.path.clone().into(),
        is_new_file: draft.is_new_file,
    };
    if checkout.open_files.open(draft.id, writer) {
        checkout.fleet.set_writing(&who.session, true);
    }
}

fn attempt_of(who: &Arc<Identity>, draft: &Draft, content: Option<&Content>) -> Attempt {
    let is_append = matches!(content, Some(Content::Appended(_))) && !draft.is_new_file;
    Attempt {
        is_new_file: draft.is_new_file,
        ..Attempt::new(
            who,
            if is_append {
                Base::Appended
            } else {
                Base::Read
            },
        )
    }
}

/// A shell misses an error from `close()`. What it then appends was meant for the refused text.
fn guard_append(
    checkout: &mut Checkout,
    attempt: &Attempt,
    path: &Path,
    content: &Content,
) -> Result<()> {
    let (who, Content::Appended(added)) = (&attempt.who, content) else {
        return Ok(());
    };
    if !checkout
        .refusals
        .is_unheard(&who.session, path, checkout.now)
    {
        return Ok(());
    }
    let error = admission::refuse(checkout, who, path, &Reason::AppendAfterRefusal);
    let refused = Refused {
        view: None,
        text: &Text::from(&added[..]),
        is_partial: true,
    };
    Err(admission::keep_draft(checkout, who, path, error, refused))
}

impl Drafts {
    pub fn open(
        &mut self,
        checkout: &mut Checkout,
        who: &Arc<Identity>,
        draft: &Draft,
    ) -> Result<Outcome> {
        let path = Path::new(&draft.path);
        if draft.is_new_file && who.is_sandbox() {
            checkout.open_files.add_placeholder(path);
            return Ok(Outcome::Proceed);
        }
        // A new file is there from its open on, so a zone cannot wait for the first write.
        if draft.is_new_file && checkout.is_leased(path) {
            admission::admit_path(checkout, who, path)?;
        } else {
            admission::admit_writer(checkout, who, path)?;
        }
        note_open(checkout, who, draft);
        let is_alone = draft.is_new_file
            && little_space(checkout).is_none()
            && !save::needs_verdict(checkout, &attempt_of(who, draft, None), path)?;
        Ok(if is_alone {
            Outcome::Unwatched
        } else {
            Outcome::Proceed
        })
    }

    pub fn write(
        &mut self,
        checkout: &mut Checkout,
        who: &Arc<Identity>,
        draft: &Draft,
        content: Content,
    ) -> Result<Outcome> {
        let path = Path::new(&draft.path);
        note_open(checkout, who, draft);
        if let Some(free) = little_space(checkout) {
            let written = match &content {
                Content::Whole(bytes) | Content::Appended(bytes) => bytes.len() as u64,
                Content::Continued { kept, bytes } => kept + bytes.len() as u64,
                Content::Digest(_) => 0,
            };
            if free < written + SPACE_FOR_AN_ENTRY {
                return Err(leasefs_store::StoreError::Full.into());
            } else if !save::needs_verdict(checkout, &attempt_of(who, draft, Some(&content)), path)?
            {
                return Ok(Outcome::Proceed);
            }
        }
        let mut judging = match (self.0.remove(&draft.id), content) {
            (Some(mut judging), Content::Continued { kept, bytes })
                if judging.can_continue(checkout, path, kept) =>
            {
                if (kept as usize) < judging.prefix.len() {
                    judging.prefix.truncate(kept as usize);
                    judging.progress = Progress::default();
                }
                judging.prefix.extend(bytes);
                judging
            }
            (earlier, content) => {
                let attempt = attempt_of(who, draft, Some(&content));
                let taken = earlier.map(|it| it.attempt.taken).unwrap_or_default();
                apply::give_back(checkout, &who.session, taken);
                guard_append(checkout, &attempt, path, &content)?;
                let prefix = match content {
                    Content::Whole(bytes) | Content::Appended(bytes) => bytes,
                    Content::Continued { .. } => return Ok(Outcome::Resend),
                    Content::Digest(_) => return Ok(Outcome::Unwatched),
                };
                match JudgedDraft::begin(checkout, attempt, path, prefix)? {
                    Some(judging) => judging,
                    None => return Ok(Outcome::Unwatched),
                }
            }
        };
        let is_too_large = judging.prefix.len() as u64 > LARGEST_TEXT;
        if !is_too_large && let Err(error) = judging.advance(checkout, path) {
            return Err(judging.give_up(checkout, path, error));
        }
        self.0.insert(draft.id, judging);
        Ok(if is_too_large {
            Outcome::Unwatched
        } else {
            Outcome::Proceed
        })
    }

    pub fn save(
        &mut self,
        checkout: &mut Checkout,
        who: &Arc<Identity>,
        draft: &Draft,
        (content, ending): (Content, Ending),
    ) -> Result<Outcome> {
        let path = Path::new(&draft.path);
        let known = self.0.get(&draft.id).map_or(0, |it| it.prefix.len() as u64);
        if matches!(content, Content::Continued { kept, .. } if kept > known) {
            return Ok(Outcome::Resend);
        }
        note_open(checkout, who, draft);
        let mut attempt = attempt_of(who, draft, Some(&content));
        guard_append(checkout, &attempt, path, &content)?;
        let mut prefix = Vec::new();
        if let Some(judging) = self.0.remove(&draft.id) {
            if matches!(content, Content::Continued { .. }) {
                attempt.base = judging.attempt.base;
            }
            (attempt.judged, attempt.taken) = (judging.attempt.judged, judging.attempt.taken);
            prefix = judging.prefix;
        }
        attempt.writer_died = ending == Ending::WriterDied;
        if let Content::Appended(added) = &content
            && attempt.taken.is_empty()
            && let Some(step) = append::plan(checkout, &attempt, path, added)?
        {
            checkout.open_files.note_saved(draft.id);
            return Ok(grant(checkout, who, vec![step]));
        }
        let on_disk = checkout.world.read(path)?;
        let text = match content {
            Content::Whole(bytes) => bytes.into(),
            Content::Appended(added) => {
                large_file::of_bytes([&source_text(on_disk.as_ref())[..], &added].concat())
            }
            Content::Continued { kept, bytes } => {
                large_file::of_bytes([&prefix[..kept as usize], &bytes].concat())
            }
            Content::Digest(digest) => large_file::stand_in(digest.into()),
        };
        attempt.on_disk.clone_from(&on_disk);
        let mode = on_disk.filter(|it| !it.is_symlink()).map(|it| it.mode);
        let new = FileContent::new(text, mode.unwrap_or_default());
        let step = save::plan(checkout, &mut attempt, path, Some(new)).inspect_err(|_| {
            checkout
                .refusals
                .note_unheard(&who.session, path, checkout.now);
        })?;
        checkout.refusals.forget_unheard(&who.session, path);
        checkout.open_files.note_saved(draft.id);
        Ok(grant(checkout, who, vec![step]))
    }

    pub fn close(
        &mut self,
        checkout: &mut Checkout,
        who: &Arc<Identity>,
        draft: &Draft,
    ) -> Result<()> {
        if let Some(judging) = self.0.remove(&draft.id) {
            apply::give_back(checkout, &who.session, judging.attempt.taken);
        }
        let writer = checkout.open_files.close(draft.id);
        if let Some(writer) = &writer {
            checkout.fleet.set_writing(&writer.who.session, false);
        }
        let path = Path::new(&draft.path);
        if checkout.file_states.deleted(path).is_some() {
            // A refused save may have had the old file put back.
            bypass::read(checkout, path)?;
        }
        // The empty file may be another writer's, unless this one has just emptied a peer's path.
        let has_emptied = checkout.file_states.deleted(path).is_some()
            && !checkout.refusals.has_stopped(who.process);
        let is_rival = |it: &Writer| !has_emptied || it.who.session == who.session;
        let mut writers = checkout.open_files.writers().filter(|it| it.path == path);
        let is_contested = checkout.grants.covers(path) || writers.any(is_rival);
        if !draft.is_new_file || who.is_sandbox() || is_contested || !checkout.is_governed(path) {
            return Ok(());
        }
        // Nothing was written, so no save has said that the file is there.
        let Some(empty) = checkout.world.read(path)?.filter(|it| it.text.is_empty()) else {
            if writer.is_some_and(|it| it.replaces) && !checkout.refusals.has_stopped(who.process) {
                let error = admission::refuse(checkout, who, path, &Reason::EmptyingOvertaken);
                admission::explain(checkout, who, &error);
            }
            return Ok(());
        };
        if checkout.file_states.deleted(path).is_some() {
            // Its close has succeeded, so a refusal can only be told, and the file put back.
            match save::plan(
                checkout,
                &mut attempt_of(who, draft, None),
                path,
                Some(empty),
            ) {
                Ok(step) => apply::take_in_all(checkout, Some(who), vec![step]),
                Err(error) => _ = admission::explain(checkout, who, &error),
            }
        } else if checkout
            .history
            .last_write(path)?
            .is_none_or(|it| it.text.is_none())
        {
            bypass::record_quietly(checkout, who, path, [None, Some(&empty)], EntryReason::Made)?;
        }
        Ok(())
    }
}

/// The answer to a refused write or save. A file that made way for it comes back at once.
pub fn refusal(checkout: &mut Checkout, path: &Path, errno: i32) -> Outcome {
    let removal = checkout.file_states.deleted(path).map(|it| &it.removal);
    let removal = removal.filter(|it| it.details.pending_delete != Some(PendingDeleteKind::Unlink));
    let Some((state, mode)) = removal.map(|it| (it.states()[0], it.details.permissions)) else {
        return Outcome::Fail(errno);
    };
    match checkout.history.content(state) {
        Ok(Some(old)) if !large_file::is_stand_in(&old.text) && !old.is_symlink() => {
            let bytes = old.text.to_vec();
            Outcome::Revert { errno, bytes, mode }
        }
        _ => Outcome::Fail(errno),
    }
}

/// Hands steps to the front. The last is the one whose text may have been merged.
pub fn grant(checkout: &mut Checkout, who: &Arc<Identity>, steps: Vec<Step>) -> Outcome {
    let merged = steps.last().and_then(Step::merged);
    let landing = merged.map_or(Landing::AsAsked, |text| Landing::Merged(text.to_vec()));
    Outcome::Land(checkout.grants.issue(who, steps), landing)
}

impl JudgedDraft {
    /// `None` where no peer has changed the file or holds part of it, so the judgement can wait for the whole text.
    fn begin(
        checkout: &mut Checkout,
        attempt: Attempt,
        path: &Path,
        mut prefix: Vec<u8>,
    ) -> Result<Option<Self>> {
        if !save::needs_verdict(checkout, &attempt, path)? {
            return Ok(None);
        }
        let current = save::current(checkout, &attempt, path)?;
        let view = save::view(checkout, &attempt, path)?;
        let is_changed_elsewhere = crate::changes::is_changed_elsewhere(checkout, path);
        let (fleet, session) = (&checkout.fleet, &attempt.who.session);
        let is_watched = path == Path::new(FILE_NAME)
            || view.may_be_stale()
            || fleet.is_remote
            || is_changed_elsewhere
            || checkout.set_aside_by(&attempt.who).is_some()
            || fleet.peek(|tx| leases::is_contested(tx, session, path));
        if matches!(attempt.base, Base::Appended) {
            prefix = [&source_text(current.as_ref())[..], &prefix].concat();
        }
        Ok(is_watched.then(|| Self {
            attempt,
            view,
            progress: Progress::default(),
            prefix,
            admitted: Vec::new(),
            is_first_write: true,
        }))
    }

    fn can_continue(&self, checkout: &mut Checkout, path: &Path, kept: u64) -> bool {
        let is_current = |file: &mut crate::lease_sync::ParsedFile| {
            Arc::ptr_eq(file.version(), &self.view.current)
        };
        kept <= self.prefix.len() as u64 && lease_sync::file(checkout, path).is_ok_and(is_current)
    }

    fn advance(&mut self, checkout: &mut Checkout, path: &Path) -> Result<()> {
        let Self {
            attempt,
            view,
            progress,
            prefix,
            admitted,
            is_first_write,
        } = self;
        let who = Arc::clone(&attempt.who);
        admission::guard_policy(checkout, &who, path, view.current.text(), |it| {
            it.starts_with(prefix)
        })?;
        let proven = progress
            .advance(&view.context(), prefix, &mut view.allocator())
            .or_else(|it| {
                open_editor::merge(&who, view, prefix, &it)
                    .map(|_| None)
                    .ok_or(it)
            })
            .map_err(|conflict| admission::refuse_stale(checkout, &who, path, &conflict))?;
        let (mut changes, mut finished) = (Vec::new(), None);
        if let Some(proven) = proven {
            if let Some(landing) = &proven.whole {
                save::guard_revival(checkout, &who, path, view, landing)?;
                finished = Some((Arc::clone(&landing.version), proven.changes.clone()));
            }
            attempt.judged = proven.whole.map(|landing| {
                let text = landing
                    .draft
                    .as_ref()
                    .unwrap_or(&landing.version)
                    .text()
                    .clone();
                (Arc::clone(&view.current), text, landing)
            });
            changes = proven.changes;
            changes.retain(|change| !admitted.contains(&change.id));
        }
        // A write is put to the ledger whatever it holds, for a zone over the file.
        admission::admit(checkout, attempt, path, &changes)?;
        admitted.extend(changes.into_iter().map(|change| change.id));
        if let Some((landed, changes)) = finished {
            unseen::guard(checkout, attempt, path, view, (&landed, &changes))?;
        }
        if std::mem::take(is_first_write) && !prefix.len().is_multiple_of(BUFFER) {
            unseen::guard_first_write(checkout, attempt, path, view, prefix)?;
        }
        Ok(())
    }

    fn give_up(self, checkout: &mut Checkout, path: &Path, error: SaveError) -> SaveError {
        let is_partial = looks_cut_short(&self.view, &self.prefix);
        let who = &self.attempt.who;
        apply::give_back(checkout, &who.session, self.attempt.taken);
        let refused = Refused {
            view: Some(&self.view),
            text: &self.prefix.into(),
            is_partial,
        };
        admission::keep_draft(checkout, who, path, error, refused)
    }
}

/// Whether a writer that was refused in mid-save probably had more to write.
fn looks_cut_short(view: &SaverView, prefix: &[u8]) -> bool {
    let base = view.base();
    if prefix.len().is_multiple_of(BUFFER) || prefix.len() * 2 < base.text().len() {
        return true;
    }
    let written = base.next(prefix.into(), &mut view.allocator());
    let lost_the_end = (base.nodes().last()).is_some_and(|last| written.node(&last.id).is_none());
    let stops_mid_line = base.text().ends_with(b"\n") && !prefix.ends_with(b"\n");
    lost_the_end
        || stops_mid_line
        || (prefix.len() < base.text().len() && written.syntax_errors() > base.syntax_errors())
}
