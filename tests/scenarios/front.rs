//! Stands in for the mount: turns system calls into changes, carries out the outcomes, and starts
//! the engine again when a fault has killed it.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use leasefs_api::{Envelope, Failure, FileMode, Reply, RepoPath, Request};
use leasefs_engine::{ClientRequest, Engine, Fleet, Input, Judging, Mount, Output, Parts, User};
use leasefs_host::policy::Policy;
use leasefs_host::sessions::Identity;
use leasefs_mount::protocol::{
    self, Change, Content, Draft, DraftId, Effect, Ending, Event, Landing, Outcome,
};
use leasefs_store::Journal;

use crate::steps::Fault;
use crate::world::{File, Machine, Tree, is_free, name, set};

pub type Who = Arc<Identity>;
/// The error is an OS error number.
pub type Called<T = ()> = Result<T, i32>;

const MOST_ASKED_AGAIN: usize = 20;

/// A file that is open for writing.
pub struct Handle {
    draft: Draft,
    appends: bool,
    written: String,
    /// So much of `written` has been sent.
    sent: usize,
    is_watched: bool,
    /// How often the file had landed when its open made it.
    landings: usize,
    /// The file that made way for it, and comes back since it was refused.
    old_file: Option<Effect>,
}

pub struct Front {
    pub machine: Machine,
    /// What callers have found on their standard error.
    pub told: Vec<String>,
    /// It strikes once this many system calls have passed.
    pub fault: Option<(Fault, u8)>,
    striking: Option<Fault>,
    engine: Option<(Engine, Arc<Fleet>)>,
    judging: Judging,
    unstored_reads: Vec<(Who, Event, Timestamp)>,
    drafts: u64,
    landed: Vec<String>,
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap()
}

impl Front {
    pub fn new(machine: Machine, judging: Judging) -> Self {
        let mut front = Self {
            machine,
            told: Vec::new(),
            fault: None,
            striking: None,
            engine: None,
            judging,
            unstored_reads: Vec::new(),
            drafts: 0,
            landed: Vec::new(),
        };
        front.start(Journal::in_memory().unwrap());
        front
    }

    fn start(&mut self, journal: Journal) {
        let (machine, clock) = (&self.machine, self.machine.clone());
        let fleet = Fleet::connect(
            Box::new(machine.clone()),
            false,
            crossbeam_channel::bounded(1).0,
            Box::new(move || clock.now()),
        );
        let fleet = Arc::new(fleet.join("host:/repo".into(), Policy::default()));
        let parts = Parts {
            mount: Mount {
                point: "/repo".into(),
                ..Mount::default()
            },
            world: Box::new(machine.clone()),
            fleet: Arc::clone(&fleet),
            journal,
            siblings: Default::default(),
            judging: self.judging,
        };
        self.engine = Some((
            std::rc::Rc::into_inner(Engine::open(parts, machine.now()).unwrap())
                .unwrap()
                .into_inner(),
            fleet,
        ));
        for (who, event, at) in self.unstored_reads.clone() {
            let repeats = Some(at);
            self.handle(Input::Event {
                who,
                event,
                repeats,
            });
        }
    }

    pub fn kill(&mut self) {
        let (engine, _) = self.engine.take().unwrap();
        self.start(engine.into_journal());
    }

    pub fn restart(&mut self) {
        self.handle(Input::Stop);
        self.kill();
    }

    /// What the engine deferred is stored before its next input, as its store thread would have it.
    fn handle(&mut self, input: Input) -> Output {
        let (engine, fleet) = self.engine.as_mut().unwrap();
        fleet.flush().unwrap();
        engine.handle(self.machine.now(), input)
    }

    fn tell(&mut self, who: &Who, event: Event) {
        let output = self.handle(Input::Event {
            who: Arc::clone(who),
            event,
            repeats: None,
        });
        (self.told).extend(output.tells.into_iter().map(|(_, text)| text));
    }

    fn strikes(&mut self, fault: Fault) -> bool {
        self.striking.take_if(|it| *it == fault).is_some()
    }

    /// A kill that finds no place in the call comes after it.
    fn call<T>(&mut self, call: impl FnOnce(&mut Self) -> T) -> T {
        self.machine.state().pass(1);
        match &mut self.fault {
            Some((_, calls @ 1..)) => *calls -= 1,
            due => self.striking = due.take().map(|(fault, _)| fault),
        }
        let result = call(self);
        match self.striking.take() {
            Some(Fault::DiskFull) => self.fault = Some((Fault::DiskFull, 0)),
            Some(_) => self.kill(),
            None => {}
        }
        result
    }

    /// `input` is told whether it is a repeat.
    fn ask_with(&mut self, input: impl Fn(bool) -> Input) -> Outcome {
        let mut output = self.handle(input(false));
        let is_final = !matches!(output.outcome, Some(Outcome::Again { .. }));
        if is_final && self.strikes(Fault::KillBeforeOutcome) {
            self.kill();
            output = self.handle(input(true));
        }
        (self.told).extend(output.tells.into_iter().map(|(_, text)| text));
        if output.tasks.has_edits {
            self.restore_files();
        }
        output.outcome.unwrap()
    }

    fn ask(&mut self, who: &Who, change: Change) -> Outcome {
        self.ask_with(|_| Input::Change(Arc::clone(who), change.clone()))
    }

    fn applied(&mut self, who: &Who, receipt: protocol::Receipt) {
        if self.strikes(Fault::KillBeforeApplied) {
            self.kill();
        } else {
            self.tell(who, Event::Applied(receipt));
        }
    }

    fn failed(&mut self, who: &Who, receipt: protocol::Receipt) -> Outcome {
        let failed = Change::Failed {
            receipt,
            applied: 0,
            errno: libc::ENOSPC,
        };
        self.ask(who, failed)
    }

    fn carry_out(
        &mut self,
        who: &Who,
        outcome: Outcome,
        apply: impl FnOnce(&mut Tree, Landing),
    ) -> Called {
        match outcome {
            Outcome::Fail(errno) => return Err(errno),
            Outcome::Proceed => apply(&mut self.machine.state().disk, Landing::AsAsked),
            Outcome::Land(receipt, _) if self.strikes(Fault::DiskFull) => {
                assert_eq!(self.failed(who, receipt), Outcome::Fail(libc::ENOSPC));
                return Err(libc::ENOSPC);
            }
            Outcome::Land(receipt, landing) => {
                apply(&mut self.machine.state().disk, landing);
                self.applied(who, receipt);
            }
            other => panic!("an outcome does not fit its change: {other}"),
        }
        Ok(())
    }

    pub fn read(&mut self, who: &Who, path: &str) -> Option<File> {
        self.machine.state().pass(1);
        let file = self.machine.file(path);
        if file.is_some() || path == ".git/HEAD" {
            let event = Event::Read { path: path.into() };
            self.unstored_reads
                .push((Arc::clone(who), event.clone(), self.machine.now()));
            self.tell(who, event);
        }
        file
    }

    /// Opens to append, or else to write from the start. A file that it creates gets `mode`.
    pub fn open(&mut self, who: &Who, path: &str, appends: bool, mode: FileMode) -> Called<Handle> {
        self.drafts += 1;
        let draft = Draft {
            id: DraftId(self.drafts),
            path: path.into(),
            is_new_file: self.machine.file(path).is_none(),
        };
        let is_watched = match self.call(|front| front.ask(who, Change::Open(draft.clone()))) {
            Outcome::Fail(errno) => return Err(errno),
            outcome => outcome == Outcome::Proceed,
        };
        if draft.is_new_file {
            let empty = Some(File::new("", mode));
            set(&mut self.machine.state().disk, path, empty);
        }
        Ok(Handle {
            draft,
            appends,
            written: String::new(),
            sent: 0,
            is_watched,
            landings: self.landed.len(),
            old_file: None,
        })
    }

    fn ask_about(
        &mut self,
        who: &Who,
        handle: &mut Handle,
        change: impl Fn(Draft, Content) -> Change,
    ) -> Outcome {
        match self.send_text(who, handle, change) {
            Outcome::Revert { errno, bytes, mode } => {
                let path = handle.draft.path.clone();
                handle.old_file = Some(Effect::Put { path, bytes, mode });
                Outcome::Fail(errno)
            }
            outcome => outcome,
        }
    }

    fn send_text(
        &mut self,
        who: &Who,
        handle: &Handle,
        change: impl Fn(Draft, Content) -> Change,
    ) -> Outcome {
        let on_disk = self.machine.file(name(&handle.draft.path));
        let before = on_disk.filter(|_| handle.appends);
        let (before, written) = (before.map_or(0, |it| it.text.len()), &handle.written);
        if handle.is_watched && handle.sent > 0 && !handle.appends {
            let content = Content::Continued {
                kept: handle.sent as u64,
                bytes: written[handle.sent..].into(),
            };
            let outcome = self.ask(who, change(handle.draft.clone(), content));
            if outcome != Outcome::Resend {
                return outcome;
            }
        }
        let content = match before {
            0 => Content::Whole(written.clone().into()),
            _ => Content::Appended(written.clone().into()),
        };
        self.ask(who, change(handle.draft.clone(), content))
    }

    pub fn write(&mut self, who: &Who, handle: &mut Handle, piece: &str) -> Called {
        handle.written += piece;
        self.call(|front| {
            if handle.is_watched {
                match front.ask_about(who, handle, Change::Write) {
                    Outcome::Fail(errno) => return Err(errno),
                    outcome => handle.is_watched = outcome == Outcome::Proceed,
                }
                handle.sent = handle.written.len();
            }
            Ok(())
        })
    }

    /// A writer that has stalled loses its turn to the next.
    pub fn stall(&mut self, handle: &mut Handle) {
        if !handle.written.is_empty() {
            self.wait(2_000);
            (handle.is_watched, handle.sent) = (true, 0);
        }
    }

    /// `so_far` is how the writes went. After one has failed, nothing lands.
    pub fn close(&mut self, who: &Who, mut handle: Handle, so_far: Called, end: Ending) -> Called {
        let path = name(&handle.draft.path).to_owned();
        let has_landed = self.landed[handle.landings..].contains(&path);
        let is_placeholder = handle.draft.is_new_file && !has_landed;
        let mut result = so_far;
        if result.is_ok() && !(handle.draft.is_new_file && handle.written.is_empty()) {
            result = self.call(|front| {
                let outcome =
                    front.ask_about(who, &mut handle, |it, text| Change::Save(it, text, end));
                front.carry_out(who, outcome, |disk, landing| {
                    let file = disk.entry(path.clone()).or_default();
                    match landing {
                        Landing::Merged(bytes) => file.text = text(bytes),
                        _ if handle.appends => file.text += &handle.written,
                        _ => file.text.clone_from(&handle.written),
                    }
                })
            });
            if result.is_ok() {
                handle.draft.is_new_file = false;
                self.landed.push(path.clone());
            }
        }
        if result.is_err() && is_placeholder {
            let removal = Effect::Remove {
                path: handle.draft.path.clone(),
            };
            let effect = handle.old_file.take().unwrap_or(removal);
            apply(&mut self.machine.state().disk, effect);
        }
        self.tell(who, Event::Closed(handle.draft));
        result
    }

    pub fn remove(&mut self, who: &Who, path: &str) -> Called {
        self.machine.file(path).ok_or(libc::ENOENT)?;
        let is_placeholder = self.machine.file(path).is_some_and(|it| it.text.is_empty());
        self.landed.extend(is_placeholder.then(|| path.to_owned()));
        self.call(|front| {
            let outcome = match is_free(path) {
                true => Outcome::Proceed,
                false => front.ask(who, Change::Remove { path: path.into() }),
            };
            front.carry_out(who, outcome, |disk, _| set(disk, path, None))
        })
    }

    /// Of a file or a folder.
    pub fn rename(&mut self, who: &Who, from: &str, to: &str) -> Called {
        let is_moved = |path: &String| path == from || path.starts_with(&format!("{from}/"));
        let moved: Vec<String> = self.machine.disk().into_keys().filter(is_moved).collect();
        moved.first().ok_or(libc::ENOENT)?;
        let change = Change::Rename {
            from: from.into(),
            to: to.into(),
        };
        self.call(|front| {
            let outcome = front.ask(who, change);
            front.carry_out(who, outcome, |disk, landing| {
                for path in moved {
                    let mut file = disk[&path].clone();
                    if let Landing::Merged(bytes) = &landing {
                        file.text = text(bytes.clone());
                    }
                    if landing != Landing::Copied {
                        disk.remove(&path);
                    }
                    disk.insert(path.replacen(from, to, 1), file);
                }
            })
        })?;
        self.landed.push(to.to_owned());
        Ok(())
    }

    pub fn symlink(&mut self, who: &Who, path: &str, target: &str) -> Called {
        let change = Change::Make {
            path: path.into(),
            target: Some(target.into()),
        };
        let link = Some(File::new(target, FileMode::Symlink));
        self.call(|front| {
            let outcome = front.ask(who, change);
            front.carry_out(who, outcome, |disk, _| set(disk, path, link))
        })
    }

    /// Makes a file executable, or takes that back.
    pub fn chmod(&mut self, who: &Who, path: &str) {
        let Some(file) = self.machine.file(path) else {
            return;
        };
        let (old_mode, mode) = match file.mode {
            FileMode::Regular => (0o644, FileMode::Executable),
            FileMode::Executable => (0o755, FileMode::Regular),
            FileMode::Symlink => return,
        };
        let changed = Some(File { mode, ..file });
        set(&mut self.machine.state().disk, path, changed);
        let path = path.into();
        self.call(|front| front.tell(who, Event::ModeChanged { path, old_mode }));
    }

    pub fn lock_index(&mut self, who: &Who) -> Called {
        self.read(who, ".git/HEAD");
        let path = ".git/index.lock".into();
        self.call(|front| {
            let outcome = front.ask(who, Change::OpenInPlace { path });
            front.carry_out(who, outcome, |_, _| ())
        })
    }

    /// Writes round the mount.
    pub fn bypass(&mut self, path: &str, file: File) {
        set(&mut self.machine.state().disk, path, Some(file));
        let event = Event::Bypassed { path: path.into() };
        self.call(|front| front.tell(&Identity::unknown(), event));
    }

    /// Asks until there is a reply. `input` gets the turns that are held.
    fn converse(&mut self, who: &Who, input: impl Fn(&[PathBuf], bool) -> Input) -> Vec<u8> {
        let mut held = Vec::new();
        for _ in 0..MOST_ASKED_AGAIN {
            match self.ask_with(|is_repeat| input(&held, is_repeat)) {
                Outcome::Reply(reply) => return reply,
                Outcome::Again { turns, .. } => held = turns.iter().map(PathBuf::from).collect(),
                Outcome::Edit { receipt, .. } if self.strikes(Fault::DiskFull) => {
                    return match self.failed(who, receipt) {
                        Outcome::Reply(reply) => reply,
                        _ => Vec::new(),
                    };
                }
                Outcome::Edit {
                    receipt,
                    effects,
                    reply,
                } => {
                    for effect in effects {
                        apply(&mut self.machine.state().disk, effect);
                    }
                    self.applied(who, receipt);
                    return reply;
                }
                other => panic!("an outcome does not fit its request: {other}"),
            }
        }
        panic!("a request is never answered");
    }

    pub fn request(&mut self, who: &Who, request: &Request) -> Result<Reply, Failure> {
        let input = |turns: &[PathBuf], is_repeat| {
            let envelope = Envelope {
                root: RepoPath("/repo".into()),
                directory: RepoPath::default(),
                chat: None,
                review: None,
                request: request.clone(),
            };
            Input::Request(Box::new(ClientRequest {
                who: Arc::clone(who),
                user: User::default(),
                envelope,
                turns: turns.to_vec(),
                is_repeat,
                is_text: false,
            }))
        };
        serde_json::from_slice(&self.call(|front| front.converse(who, input))).unwrap()
    }

    fn restore_files(&mut self) {
        let who = Identity::unknown();
        self.converse(&who, |turns, _| {
            let turns = turns.iter().map(Into::into).collect();
            let request = protocol::Request::RestoreFiles;
            Input::Change(Arc::clone(&who), Change::Request { request, turns })
        });
    }

    /// The engine ticks often at first, and once more at the end.
    pub fn wait(&mut self, milliseconds: i64) {
        let mut passed = 0;
        for moment in [0, 100, 300, 2_100].into_iter().chain([milliseconds]) {
            if moment > milliseconds {
                continue;
            }
            self.machine.state().pass(moment - passed);
            passed = moment;
            let tasks = self.handle(Input::Tick).tasks;
            if tasks.has_stored_reads {
                self.unstored_reads.clear();
            }
            if tasks.has_edits {
                self.restore_files();
            }
        }
    }
}

fn apply(disk: &mut Tree, effect: Effect) {
    match effect {
        Effect::Put { path, bytes, mode } => {
            let own = disk.get(name(&path)).map(|file| file.mode);
            let mode = match mode {
                Some(bits) if bits & 0o100 != 0 => FileMode::Executable,
                None if own == Some(FileMode::Executable) => FileMode::Executable,
                _ => FileMode::Regular,
            };
            set(disk, name(&path), Some(File::new(&text(bytes), mode)));
        }
        Effect::Symlink { path, target } => {
            let link = File::new(name(&target), FileMode::Symlink);
            set(disk, name(&path), Some(link));
        }
        Effect::Remove { path } => set(disk, name(&path), None),
    }
}
