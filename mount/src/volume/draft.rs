//! A save in progress, and who it belongs to.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::gate::{Caller, Ending, Save};
use crate::process::{self, Phase, Status};
use crate::staging::{Bytes, Staging};
use crate::tree::NodeId;
use crate::turns::Turn;

/// How long a lookup waits for a draft that is landing at RELEASE, which no program waits for.
/// It is short because the lookup may come from a subprocess of the gate that decides the landing.
const RELEASE_PATIENCE: Duration = Duration::from_millis(250);

pub struct Draft {
    pub node: NodeId,
    /// The file as it was opened. It gives mode and owner when a peer has since removed the path.
    pub origin: Arc<File>,
    /// Held for as long as the gate takes, so only by workers. Every change holds it.
    pub judge: Mutex<Judge>,
    pub staging: Mutex<Staging>,
    pub state: Mutex<State>,
    released: Condvar,
}

pub struct Judge {
    pub save: Box<dyn Save>,
    pub turn: Option<Turn>,
}

#[derive(Default)]
pub struct State {
    pub handles: u32,
    pub writers: u32,
    /// The errno of the call that poisoned the draft.
    pub failure: Option<i32>,
    /// Until its text is read or changed, a draft follows what peers land.
    pub is_pinned: bool,
    /// The open created the file, and nothing has landed since.
    pub is_new_file: bool,
    /// The last write was an append, so the draft moves onto what peers land while it has no turn.
    pub is_appending: bool,
    pub is_releasing: bool,
    /// The processes whose last close lands the draft: the opener, or children it left it to.
    keepers: Vec<u32>,
    opener: Option<Caller>,
    has_opener_written: bool,
    ending: Option<Ending>,
}

impl Draft {
    pub fn new(node: NodeId, version: Bytes, save: Box<dyn Save>) -> Draft {
        Draft {
            node,
            origin: Arc::clone(&version.file),
            judge: Mutex::new(Judge { save, turn: None }),
            staging: Mutex::new(Staging::new(version)),
            state: Mutex::default(),
            released: Condvar::new(),
        }
    }

    /// Fails as the call that poisoned the draft did.
    pub fn check(&self) -> io::Result<()> {
        let failure = self.state.lock().failure;
        failure.map_or(Ok(()), |errno| Err(io::Error::from_raw_os_error(errno)))
    }

    /// Whether there are changes that may still land.
    pub fn is_pending(&self) -> bool {
        self.check().is_ok() && self.staging.lock().is_changed()
    }

    pub fn add_writer(&self, opener: Caller) {
        let process = Status::of(opener.thread).map(|status| status.process);
        let mut state = self.state.lock();
        state.writers += 1;
        state.keepers.extend(process);
        state.opener.get_or_insert(opener);
    }

    pub fn note_write(&self, writer: Caller, is_append: bool) {
        let mut state = self.state.lock();
        state.is_appending = is_append;
        state.has_opener_written |= state.opener == Some(writer);
    }

    pub fn is_kept_by(&self, process: u32) -> bool {
        self.state.lock().keepers.contains(&process)
    }

    /// Records that the caller closed a descriptor, and says whether that ends the save.
    pub fn note_close(&self, caller: Caller, device: u64) -> bool {
        let Some(status) = Status::of(caller.thread) else {
            return false;
        };
        let was_killed = status.phase == Phase::Exiting && process::was_killed(caller.thread);
        let mut state = self.state.lock();
        let is_keeper = state.keepers.contains(&status.process);
        if was_killed {
            state.ending = Some(Ending::WriterDied);
        } else if is_keeper {
            state.ending.get_or_insert(Ending::Finished);
        }
        let may_be_for_children = !state.has_opener_written;
        drop(state);

        let can_write =
            |thread| process::written_nodes(thread, device).map(|nodes| nodes.contains(&self.node));
        let has_let_go = is_keeper
            && match status.phase {
                Phase::Running => can_write(caller.thread).is_ok_and(|can| !can),
                Phase::Execing => false,
                Phase::Exiting => true,
            };
        if !has_let_go {
            return false;
        }
        // `Popen(stdout=file)` closes its copy while the child has yet to write.
        let mut heirs = Vec::new();
        if may_be_for_children {
            heirs = process::children(caller.thread);
            heirs.retain(|child| can_write(*child).unwrap_or(false));
        }
        let mut state = self.state.lock();
        state.keepers.retain(|keeper| *keeper != status.process);
        state.keepers.extend(heirs);
        state.keepers.is_empty()
    }

    pub fn ending(&self) -> Ending {
        self.state.lock().ending.unwrap_or(Ending::WriterDied)
    }

    pub fn note_released(&self) {
        self.state.lock().is_releasing = false;
        self.released.notify_all();
    }

    pub fn await_release(&self) {
        let mut state = self.state.lock();
        (self.released).wait_while_for(&mut state, |state| state.is_releasing, RELEASE_PATIENCE);
    }
}
