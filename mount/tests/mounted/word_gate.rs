//! A gate that goes by words in the text, and checks that the mount keeps to the protocol.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::Path;
use std::time::Duration;

use leasefs_mount::protocol::{
    Change, Content, Draft, DraftId, Effect, Ending, Event, Landing, Outcome, RawPath, Receipt,
    Request,
};
use leasefs_mount::{Caller, CallerRelation, Disk, Gate, Treatment};
use parking_lot::Mutex;
use procfs::process::Process;

const REFUSAL: Outcome = Outcome::Fail(libc::EACCES);

/// Paths that start with `free` or end in `~` are free, and those that end in `.db` are written in
/// place. Text with `REFUSE` in it is refused, `PANIC` panics, and `MERGE` lands with a line added.
/// Files named `held` cannot be removed, and a rename of one copies it.
///
/// Programs with the same `SESSION` or `AGENT` in their environment are kin.
pub struct WordGate {
    disk: Disk,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    calls: Vec<String>,
    /// What each open draft's last `Write` stood for.
    drafts: HashMap<DraftId, Option<Vec<u8>>>,
    receipts_out: HashSet<Receipt>,
    receipts_issued: u64,
}

fn has(text: &[u8], word: &str) -> bool {
    text.windows(word.len()).any(|part| part == word.as_bytes())
}

/// `None` refuses.
fn judge(text: &[u8]) -> Option<Landing> {
    assert!(!has(text, "PANIC"), "the gate was told to panic");
    match (has(text, "REFUSE"), has(text, "MERGE")) {
        (true, _) => None,
        (_, true) => Some(Landing::Merged([text, b"peer\n"].concat())),
        _ => Some(Landing::AsAsked),
    }
}

fn is_held(path: &RawPath) -> bool {
    Path::new(path).file_stem().is_some_and(|it| it == "held")
}

/// The caller's `SESSION` and `AGENT`. Only the tests' own children use the mount.
fn names(caller: &Caller) -> &[Option<RawPath>; 2] {
    let read = || {
        let process = Process::new(caller.thread.cast_signed());
        let mut variables = process.and_then(|it| it.environ()).unwrap_or_default();
        Box::new(["SESSION", "AGENT"].map(|name| variables.remove(&RawPath::from(name)))) as _
    };
    caller.lineage().get_or_init(read).downcast_ref().unwrap()
}

impl WordGate {
    pub fn new(disk: Disk) -> Self {
        let state = Mutex::default();
        Self { disk, state }
    }

    pub fn calls(&self) -> Vec<String> {
        self.state.lock().calls.clone()
    }

    pub fn assert_settled(&self) {
        assert!(std::thread::panicking() || self.state.lock().receipts_out.is_empty());
    }

    fn record(&self, call: &str, about: impl AsRef<Path>) {
        let call = format!("{call} {}", about.as_ref().display());
        self.state.lock().calls.push(call);
    }

    fn receipt(&self) -> Receipt {
        let mut state = self.state.lock();
        state.receipts_issued += 1;
        let receipt = Receipt(state.receipts_issued);
        state.receipts_out.insert(receipt);
        receipt
    }

    fn grant(&self, landing: Option<Landing>) -> Outcome {
        landing.map_or(REFUSAL, |landing| Outcome::Land(self.receipt(), landing))
    }

    fn on_disk(&self, path: &RawPath) -> Vec<u8> {
        let mut text = Vec::new();
        let _ =
            (self.disk.open_file(Path::new(path))).and_then(|mut it| io::copy(&mut it, &mut text));
        text
    }

    /// With how many of its bytes were not sent, or `None` when those are unknown.
    fn text(&self, draft: &Draft, content: Content) -> Option<(Vec<u8>, u64)> {
        let last = self.state.lock().drafts[&draft.id].clone();
        match content {
            Content::Whole(text) => Some((text, 0)),
            Content::Appended(more) => Some(([self.on_disk(&draft.path), more].concat(), 0)),
            Content::Continued { kept, bytes } => {
                let last = last.filter(|last| !has(last, "FORGET"));
                if last.is_none() {
                    self.record("resend", &draft.path);
                }
                Some(([&last?[..kept as usize], &bytes].concat(), kept))
            }
            Content::Digest(digest) => Some((digest.to_vec(), 0)),
        }
    }

    /// A list of `PATH=TEXT` for a file, `PATH@TARGET` for a symlink and `PATH` for a removal.
    fn edit(&self, request: &str, turns: &[RawPath]) -> Outcome {
        let parts = request.split(',');
        let wanted = parts.clone().flat_map(|part| part.split(['=', '@']).next());
        if turns.is_empty() {
            return Outcome::Again {
                after: Duration::ZERO,
                turns: wanted.map(RawPath::from).collect(),
            };
        }
        let effect = |part: &str| match (part.split_once('='), part.split_once('@')) {
            (Some((path, text)), _) => Effect::Put {
                path: path.into(),
                bytes: text.into(),
                mode: None,
            },
            (_, Some((path, target))) => Effect::Symlink {
                path: path.into(),
                target: target.into(),
            },
            _ => Effect::Remove { path: part.into() },
        };
        Outcome::Edit {
            receipt: self.receipt(),
            effects: parts.map(effect).collect(),
            reply: b"done\n".into(),
        }
    }
}

impl Gate for WordGate {
    fn treatment(&self, path: &Path, _: bool) -> Treatment {
        let name = path.to_string_lossy();
        let is_free = |end| name.ends_with(end);
        if name.starts_with("free") || ["~", "-wal", "-shm", "-journal"].into_iter().any(is_free) {
            Treatment::Free
        } else if name.ends_with(".db") {
            Treatment::InPlace
        } else {
            Treatment::Drafted
        }
    }

    fn ask(&self, caller: &Caller, change: Change) -> Outcome {
        names(caller);
        match change {
            Change::Open(draft) => {
                self.state.lock().drafts.insert(draft.id, None);
                Outcome::Proceed
            }
            Change::Write(draft, content) => {
                let Some((text, kept)) = self.text(&draft, content) else {
                    return Outcome::Resend;
                };
                self.record("wrote", format!("{} {kept}", text.len()));
                let outcome = match judge(&text) {
                    None => REFUSAL,
                    Some(_) if has(&text, "UNWATCH") => Outcome::Unwatched,
                    Some(_) => Outcome::Proceed,
                };
                self.state.lock().drafts.insert(draft.id, Some(text));
                outcome
            }
            Change::Save(draft, content, ending) => {
                let Some((text, _)) = self.text(&draft, content) else {
                    return Outcome::Resend;
                };
                self.record(&format!("{ending:?}"), &draft.path);
                let is_cut =
                    ending == Ending::WriterDied || (text.is_empty() && is_held(&draft.path));
                self.grant(judge(&text).filter(|_| !is_cut))
            }
            Change::OpenInPlace { path } | Change::Remove { path } if is_held(&path) => REFUSAL,
            Change::OpenInPlace { path } => {
                self.record("admitted", path);
                Outcome::Proceed
            }
            Change::WriteInPlace { .. } => Outcome::Proceed,
            Change::Make { .. } | Change::Remove { .. } => self.grant(Some(Landing::AsAsked)),
            Change::Rename { from, .. } => self.grant(match judge(&self.on_disk(&from)) {
                Some(Landing::AsAsked) if is_held(&from) => Some(Landing::Copied),
                landing => landing,
            }),
            Change::Request { request, turns } => match request {
                Request::Control(request) => self.edit(str::from_utf8(&request).unwrap(), &turns),
                Request::RestoreFiles => self.edit("chores=done", &turns),
                Request::File(name) => {
                    self.record("asked", &name);
                    Outcome::Reply(format!("this is {name}\n").into_bytes())
                }
            },
            Change::Failed {
                receipt, applied, ..
            } => {
                assert!(self.state.lock().receipts_out.remove(&receipt));
                Outcome::Reply(format!("failed after {applied}\n").into_bytes())
            }
        }
    }

    fn tell(&self, _: &Caller, event: Event) {
        match event {
            Event::Touched { path } => self.record("touched", path),
            Event::Bypassed { path } => self.record("bypassed", path),
            Event::Closed(draft) => drop(self.state.lock().drafts.remove(&draft.id).unwrap()),
            Event::Applied(receipt) => assert!(self.state.lock().receipts_out.remove(&receipt)),
            Event::Read { .. }
            | Event::ModeChanged { .. }
            | Event::Locked { .. }
            | Event::Unlocked { .. } => {}
        }
    }

    fn changed(&self, _: &Path, _: bool) {}

    fn relation(&self, one: &Caller, other: &Caller) -> CallerRelation {
        let share = |n: usize| names(one)[n].is_some() && names(one)[n] == names(other)[n];
        match (share(0), share(1)) {
            (true, _) => CallerRelation::SameSession,
            (_, true) => CallerRelation::SameAgent,
            _ => CallerRelation::Strangers,
        }
    }
}
