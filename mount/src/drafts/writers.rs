//! Who has a draft open for writing, and which `close` ends their save.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::caller::Caller;
use crate::inodes::InodeId;
use crate::process::{self, Phase, Program, Status};
use crate::protocol::Ending;

/// How long a lookup waits for a draft that is landing at RELEASE, which no program waits for.
/// It is short because the lookup may come from a subprocess of the gate that decides the landing.
const LANDING_PATIENCE: Duration = Duration::from_millis(250);
/// The kernel queues a RELEASE before the last `close` returns. If none comes, it was not the last.
const RELEASE_LAG: Duration = Duration::from_millis(20);

pub type HandleId = u64;

/// One open of the draft.
struct Writer {
    handle: HandleId,
    opener: u32,
    /// The processes whose last close ends it: the opener, or children it left the file to.
    keepers: Vec<u32>,
    has_opener_written: bool,
    /// Since the last landing.
    has_changes: bool,
}

#[derive(Default)]
struct State {
    writers: Vec<Writer>,
    /// Who opened it last.
    saver: Option<Program>,
    ending: Option<Ending>,
    /// A descriptor has been closed, and it may have been the last.
    may_be_closed: bool,
    releasing: u32,
}

impl State {
    /// Whether to land now that some writers are done, while others may not be. Half of another
    /// writer's rewrite must not land, but half of its additions may.
    fn is_due(&self, only_adds: bool) -> bool {
        let is_done = |writer: &Writer| writer.keepers.is_empty();
        let has_changes = |done| {
            let mut writers = self.writers.iter();
            writers.any(|writer| is_done(writer) == done && writer.has_changes)
        };
        self.writers.iter().all(is_done)
            || (self.ending == Some(Ending::Finished)
                && has_changes(true)
                && (only_adds || !has_changes(false)))
    }

    fn writer(&mut self, handle: HandleId) -> Option<&mut Writer> {
        (self.writers.iter_mut()).find(|writer| writer.handle == handle)
    }
}

#[derive(Default)]
pub struct Writers {
    state: Mutex<State>,
    released: Condvar,
}

impl Writers {
    pub fn add(&self, handle: HandleId, opener: &Caller, program: Option<Program>) {
        let mut state = self.state.lock();
        (state.saver, state.may_be_closed) = (program, false);
        state.writers.push(Writer {
            handle,
            opener: opener.thread,
            keepers: program.iter().map(|it| it.process).collect(),
            has_opener_written: false,
            has_changes: false,
        });
    }

    pub fn is_empty(&self) -> bool {
        let state = self.state.lock();
        state.writers.is_empty() && state.releasing == 0
    }

    pub fn saver(&self) -> Option<Program> {
        self.state.lock().saver
    }

    pub fn ending(&self) -> Ending {
        self.state.lock().ending.unwrap_or(Ending::WriterDied)
    }

    pub fn is_kept_by(&self, process: u32) -> bool {
        let state = self.state.lock();
        (state.writers.iter()).any(|writer| writer.keepers.contains(&process))
    }

    /// `by` is given for a write, and not for a change of size.
    pub fn note_change(&self, handle: HandleId, by: Option<&Caller>) {
        if let Some(writer) = self.state.lock().writer(handle) {
            writer.has_changes = true;
            writer.has_opener_written |= by.is_some_and(|by| by.thread == writer.opener);
        }
    }

    pub fn note_landed(&self) {
        for writer in &mut self.state.lock().writers {
            writer.has_changes = false;
        }
    }

    pub fn note_flush(&self) {
        self.state.lock().may_be_closed = true;
    }

    /// Records that the caller closed a descriptor, and says whether the draft should land now.
    pub fn note_close(
        &self,
        caller: &Caller,
        inode: InodeId,
        device: u64,
        only_adds: bool,
    ) -> bool {
        let Some(status) = Status::of(caller.thread) else {
            return false;
        };
        let was_killed = status.phase == Phase::Exiting && process::was_killed(caller.thread);
        let is_keeper = self.is_kept_by(status.program.process);
        let mut state = self.state.lock();
        if was_killed {
            state.ending = Some(Ending::WriterDied);
        } else if is_keeper {
            state.ending.get_or_insert(Ending::Finished);
        }
        let is_kept = |writer: &Writer| writer.keepers.contains(&status.program.process);
        let may_be_for_children =
            (state.writers.iter()).any(|writer| is_kept(writer) && !writer.has_opener_written);
        drop(state);

        let can_write =
            |thread| process::written_inodes(thread, device).map(|open| open.contains(&inode));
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
        for writer in state.writers.iter_mut().filter(|writer| is_kept(writer)) {
            writer
                .keepers
                .retain(|keeper| *keeper != status.program.process);
            writer.keepers.extend(&heirs);
        }
        state.is_due(only_adds)
    }

    /// Says whether the draft should land now. `note_released` must follow.
    pub fn begin_release(&self, handle: HandleId, only_adds: bool) -> bool {
        let mut state = self.state.lock();
        if let Some(writer) = state.writer(handle) {
            writer.keepers.clear();
        }
        let is_due = state.is_due(only_adds);
        state.writers.retain(|writer| writer.handle != handle);
        state.releasing += 1;
        self.released.notify_all();
        is_due
    }

    pub fn note_released(&self) {
        self.state.lock().releasing -= 1;
        self.released.notify_all();
    }

    pub fn await_release(&self) {
        let mut state = self.state.lock();
        (self.released).wait_while_for(&mut state, |state| state.releasing > 0, LANDING_PATIENCE);
    }

    /// Whether anyone really has it open still. This may wait for a moment.
    pub fn is_open(&self) -> bool {
        let mut state = self.state.lock();
        let is_unsure = |state: &mut State| state.may_be_closed && !state.writers.is_empty();
        (self.released).wait_while_for(&mut state, is_unsure, RELEASE_LAG);
        state.may_be_closed = false;
        !state.writers.is_empty()
    }
}
