//! Text that waits for a session's next shell command, and goes on that command's standard error.

use std::collections::VecDeque;
use std::time::Duration;

use leasefs_api::ids::SessionId;
use leasefs_engine::Mail;
use leasefs_host::policy::Policy;
use leasefs_host::sessions::{Identity, Origin, Process, Program, resolve, tell};
use leasefs_leases::timers::Timer;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use rustix::time::{ClockId, clock_gettime};

const MOST_UNHEARD: usize = 5;
const MOST_REMEMBERED: usize = 4_096;

struct Letter {
    /// A notice's id.
    notice: Option<u64>,
    /// Programs that only share a terminal do not get each other's mail.
    job: Option<Process>,
    text: String,
    /// Since boot.
    posted: Duration,
}

#[derive(Default)]
struct State {
    waiting: FxHashMap<SessionId, Vec<Letter>>,
    /// A notice stays in its inbox, so the engine lists it again.
    shown: VecDeque<u64>,
    /// The last reader that took nothing, which may go on to open thousands of files.
    passed_over: Option<(Process, [u64; 3])>,
}

impl State {
    fn note_shown(&mut self, notices: impl IntoIterator<Item = u64>) {
        self.shown.extend(notices);
        let excess = self.shown.len().saturating_sub(MOST_REMEMBERED);
        self.shown.drain(..excess);
    }

    /// While anything waits, every open costs more.
    fn sweep(&mut self) {
        let oldest = since_boot().saturating_sub(Timer::UndeliveredMail.duration());
        let is_wanted = |it: &Letter| it.posted >= oldest && it.job.is_none_or(may_run);
        self.waiting.retain(|_, it| it.iter().any(is_wanted));
    }
}

#[derive(Default)]
pub struct Mailboxes(Mutex<State>);

/// A tool that tries again is refused again, in the same words but for the draft's number.
fn is_about_the_same(one: &str, other: &str) -> bool {
    one.lines().next() == other.lines().next()
}

/// Unlike a look at `/proc`, this never waits.
fn may_run(job: Process) -> bool {
    Pid::from_raw(job.pid.cast_signed())
        .is_some_and(|pid| test_kill_process(pid) != Err(Errno::SRCH))
}

fn since_boot() -> Duration {
    clock_gettime(ClockId::Boottime)
        .try_into()
        .unwrap_or_default()
}

impl Mailboxes {
    pub fn post(&self, mail: &Mail) {
        let is_shown_now = self.show_if_due(mail);
        let (state, posted) = (&mut *self.0.lock(), since_boot());
        let letter = |notice, job, text: &String| Letter {
            notice,
            job,
            text: text.clone(),
            posted,
        };
        let (Mail::Unheard { session, .. }
        | Mail::Withdrawn(session, _)
        | Mail::Notices(session, _)
        | Mail::Due { session, .. }) = mail;
        let letters = state.waiting.entry(session.clone()).or_default();
        match mail {
            Mail::Unheard { job, text, .. } => {
                letters.retain(|it| !is_about_the_same(&it.text, text));
                let mut unheard = (0..letters.len()).filter(|&at| letters[at].notice.is_none());
                if let Some(oldest) = unheard.nth_back(MOST_UNHEARD - 1) {
                    letters.remove(oldest);
                }
                letters.push(letter(None, *job, text));
            }
            Mail::Withdrawn(_, text) => letters.retain(|it| !is_about_the_same(&it.text, text)),
            Mail::Notices(_, notices) => {
                letters.retain(|it| it.notice.is_none());
                let new = notices.iter().filter(|(id, _)| !state.shown.contains(id));
                letters.extend(new.map(|(id, text)| letter(Some(*id), None, text)));
            }
            Mail::Due {
                notice: (id, _), ..
            } if is_shown_now => {
                letters.retain(|it| it.notice != Some(*id));
                state.note_shown([*id]);
            }
            Mail::Due { .. } => {}
        }
        state.passed_over = None;
        state.sweep();
    }

    /// Tells whether a model gets to read it. Otherwise it waits like any other notice.
    fn show_if_due(&self, mail: &Mail) -> bool {
        let Mail::Due {
            session,
            process,
            run,
            is_shell_command,
            notice: (id, text),
        } = mail
        else {
            return false;
        };
        let is_new = !self.0.lock().shown.contains(id);
        let who = Identity {
            process: *process,
            run: *run,
            ..Identity::new(session.clone(), "", Origin::Named)
        };
        is_new && tell(&who, text) && *is_shell_command
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().waiting.is_empty()
    }

    /// `program` is opening a file in the mount, and has not been answered.
    pub fn deliver(&self, program: &Program, policy: &Policy) {
        let reader = Some((program.stat.process, program.stat.image));
        if std::mem::replace(&mut self.0.lock().passed_over, reader) == reader {
            return;
        }
        self.0.lock().sweep();
        let who = resolve(program, policy);
        let command = program.shell_command(&who, policy);
        let Some(command) = command.filter(|_| who.origin != Origin::Person) else {
            return;
        };
        let mut state = self.0.lock();
        let Some(letters) = state.waiting.get_mut(&who.session) else {
            return;
        };
        let latest = command.started + Timer::BackgroundCommand.duration();
        let is_due =
            |it: &mut Letter| (it.job.is_none() || it.job == who.job) && it.posted < latest;
        let due: Vec<Letter> = letters.extract_if(.., is_due).collect();
        state.sweep();
        drop(state);
        // Otherwise a refusal would seem to be this command's.
        let word = |it: &Letter| match it.notice {
            Some(_) => it.text.trim_end().to_owned(),
            None => format!("(earlier) {}", it.text.trim_end()),
        };
        let texts = Vec::from_iter(due.iter().map(word));
        if due.is_empty() {
            return;
        }
        let is_shown = command.tell(&who, &texts.join("\n"));
        let mut state = self.0.lock();
        if is_shown {
            state.note_shown(due.iter().flat_map(|it| it.notice));
        } else {
            let letters = state.waiting.entry(who.session).or_default();
            letters.splice(..0, due);
        }
    }
}
