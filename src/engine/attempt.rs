//! One change of one file, on its way to a verdict.

use std::sync::Arc;

use leasefs_api::ids::EntryId;
use leasefs_authorship::{How, Text};
use leasefs_host::git::GitEffect;
use leasefs_host::sessions::Identity;
use leasefs_store::EntryState;
use leasefs_syntax::nodes::{NodeId, Version};
use leasefs_syntax::verdict::Landing;

use crate::world::FileContent;

/// What a saver is taken to have started from.
#[derive(Clone)]
pub enum Base {
    /// What it has read.
    Read,
    /// These versions, as at an earlier refusal.
    Seen(Vec<EntryId>),
    /// The text lands as written.
    Exact,
    /// As `Exact`, by the saver's own word after a refusal.
    Insisted,
    /// The text is the current one and more, and the saver need not have seen the rest.
    Appended,
    /// The engine put the text together from the journal, so the saver has not seen it.
    Restored,
    /// As `Restored`, from another checkout: the change is not the saver's own.
    Synced,
}

pub struct Attempt {
    pub who: Arc<Identity>,
    pub base: Base,
    pub how: How,
    pub state: EntryState,
    /// Its own open made the empty file that is there.
    pub is_new_file: bool,
    pub writer_died: bool,
    /// The file, if it has just been read for this attempt.
    pub on_disk: Option<FileContent>,
    /// The judgement of this very text against that version, where a write already made it.
    pub judged: Option<(Arc<Version>, Text, Landing)>,
    /// Leases taken for it so far.
    pub taken: Vec<NodeId>,
}

impl Attempt {
    pub fn new(who: &Arc<Identity>, base: Base) -> Self {
        Self {
            who: Arc::clone(who),
            base,
            how: how(who),
            state: EntryState::Saved,
            is_new_file: false,
            writer_died: false,
            on_disk: None,
            judged: None,
            taken: Vec::new(),
        }
    }
}

/// Whether the caller is git bringing in other people's commits.
pub fn brings_upstream(who: &Identity) -> bool {
    who.git_effect() == Some(GitEffect::Merges)
}

/// What a program's changes are to authorship.
pub fn how(who: &Identity) -> How {
    match who.git_effect() {
        Some(GitEffect::Patches) => How::Restore,
        Some(GitEffect::Removes) => How::Replace,
        _ if who.checks_out() => How::Replace,
        _ => How::Edit,
    }
}
