//! What is said to the gate about one draft, from `Open` to `Closed`.

use std::io;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::caller::Caller;
use crate::disk::Bytes;
use crate::gate::Treatment;
use crate::gatekeeper::Gatekeeper;
use crate::protocol::{
    Change, Content, Draft, DraftId, Ending, Event, LARGEST_TEXT, Landing, Outcome,
};

/// A draft's text, with what the gate has of it already.
#[derive(Clone)]
pub struct Text {
    pub bytes: Bytes,
    /// So many of the first bytes are as in the last `Write`.
    pub known: u64,
    /// So many of the first bytes are the whole of the file on the disk.
    pub landed: u64,
}

impl Text {
    pub fn whole(bytes: Bytes) -> Text {
        Text {
            bytes,
            known: 0,
            landed: 0,
        }
    }

    fn content(&self) -> io::Result<Content> {
        let after = |offset| self.bytes.read(offset, usize::MAX);
        Ok(if self.bytes.size > LARGEST_TEXT {
            let mut hasher = blake3::Hasher::new();
            self.bytes.copy_to(0, &mut hasher)?;
            Content::Digest(hasher.finalize().into())
        } else if self.known > 0 {
            Content::Continued {
                kept: self.known,
                bytes: after(self.known)?,
            }
        } else if (1..=self.bytes.size).contains(&self.landed) {
            Content::Appended(after(self.landed)?)
        } else {
            Content::Whole(after(0)?)
        })
    }
}

pub struct Review {
    pub opener: Caller,
    keeper: Arc<Gatekeeper>,
    state: Mutex<State>,
}

struct State {
    draft: Draft,
    /// The gate wants to hear of each write.
    is_watched: bool,
    is_closed: bool,
    old_file: Option<OldFile>,
}

/// The bytes and mode of a file that made way for a save which was then refused.
pub type OldFile = (Vec<u8>, Option<u32>);

impl Review {
    pub fn open(
        keeper: &Arc<Gatekeeper>,
        opener: &Caller,
        id: DraftId,
        path: &Path,
        is_new_file: bool,
    ) -> io::Result<Review> {
        let draft = Draft {
            id,
            path: path.into(),
            is_new_file,
        };
        let is_watched = match keeper.gate.ask(opener, Change::Open(draft.clone())) {
            Outcome::Proceed => true,
            Outcome::Unwatched => false,
            other => return Err(keeper.error_for(opener, &other)),
        };
        Ok(Review {
            opener: opener.clone(),
            keeper: Arc::clone(keeper),
            state: Mutex::new(State {
                draft,
                is_watched,
                is_closed: false,
                old_file: None,
            }),
        })
    }

    pub fn is_new_file(&self) -> bool {
        self.state.lock().draft.is_new_file
    }

    pub fn is_watched(&self) -> bool {
        self.state.lock().is_watched
    }

    pub fn watch_again(&self) {
        self.state.lock().is_watched = true;
    }

    pub fn take_old_file(&self) -> Option<OldFile> {
        self.state.lock().old_file.take()
    }

    pub fn move_to(&self, path: &Path) {
        self.state.lock().draft.path = path.into();
    }

    /// `text` is as much as can be taken for the start of the file to come.
    pub fn write(&self, text: Text) -> io::Result<()> {
        let outcome = match text.bytes.size {
            0..=LARGEST_TEXT => self.ask(text, Change::Write)?,
            _ => Outcome::Unwatched,
        };
        match outcome {
            Outcome::Proceed => {}
            Outcome::Unwatched => self.state.lock().is_watched = false,
            other => return Err(self.keeper.error_for(&self.opener, &other)),
        }
        Ok(())
    }

    /// Calls `land` if the save is granted.
    pub fn save<T>(
        &self,
        mut text: Text,
        ending: Ending,
        land: impl FnOnce(Landing) -> io::Result<T>,
    ) -> io::Result<T> {
        if !self.is_watched() {
            text.known = 0;
        }
        let outcome = self.ask(text, |draft, content| Change::Save(draft, content, ending))?;
        let landed = self.keeper.carry_out(&self.opener, outcome, land)?;
        let mut state = self.state.lock();
        (state.draft.is_new_file, state.is_watched) = (false, true);
        Ok(landed)
    }

    pub fn close(&self) {
        let mut state = self.state.lock();
        if !std::mem::replace(&mut state.is_closed, true) {
            let closed = Event::Closed(state.draft.clone());
            drop(state);
            self.keeper.gate.tell(&self.opener, closed);
        }
    }

    fn ask(&self, text: Text, change: impl Fn(Draft, Content) -> Change) -> io::Result<Outcome> {
        let (gate, draft) = (&self.keeper.gate, self.state.lock().draft.clone());
        // Its writer may have moved it out of the gate's reach, as when a log is rotated.
        if gate.treatment(Path::new(&draft.path), false) == Treatment::Free {
            return Ok(Outcome::Proceed);
        }
        let ask = |text: &Text| Ok(gate.ask(&self.opener, change(draft.clone(), text.content()?)));
        let outcome: io::Result<_> = match ask(&text) {
            Ok(Outcome::Resend) => ask(&Text { known: 0, ..text }),
            outcome => outcome,
        };
        Ok(match outcome? {
            Outcome::Revert { errno, bytes, mode } => {
                self.state.lock().old_file = Some((bytes, mode));
                Outcome::Fail(errno)
            }
            outcome => outcome,
        })
    }
}

impl Drop for Review {
    fn drop(&mut self) {
        self.close();
    }
}
