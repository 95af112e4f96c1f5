//! The mount's questions: those that the front can answer itself, and the way to the engine for the rest.

use std::io;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use leasefs_api::wording::outages::{self, Outage};
use leasefs_api::{Done, Envelope, Failure, Reply};
use leasefs_host::git::GitEffect;
use leasefs_host::policy::Unmanaged;
use leasefs_host::sessions::{Origin, Program, Programs, resolve, tell};
use leasefs_host::treatment::{
    INDEX_LOCK, guarded_by_lock, holds_rules, is_git_entrance, is_inside_git,
};
use leasefs_host::workspace::{is_internal, source_of_bytecode};
use leasefs_mount::protocol::{Change, Event, Outcome, RawPath, Request};
use leasefs_mount::{Caller, CallerRelation, Treatment};
use parking_lot::Mutex;

use super::binary::Installation;
use super::fence::Fences;
use super::git_locks::GitLocks;
use super::relay::{Grant, Relay};
use super::rules::Rules;
use super::supervisor::Supervisor;
use super::workspaces::Workspaces;
use super::worktree_removal::Removals;
use crate::link;

const STALE_LOCK_POLL: std::time::Duration = std::time::Duration::from_millis(250);
const MOST_CLEANERS: usize = 8;

type Lineage = Option<Arc<Program>>;

pub struct Gate {
    rules: Arc<Rules>,
    relay: Arc<Relay>,
    supervisor: Supervisor,
    installation: Installation,
    programs: Arc<Programs>,
    git_locks: Arc<GitLocks>,
    /// The process ids of the last few runs of `git clean` that the engine has yet to admit.
    cleaners: Mutex<Vec<u32>>,
    workspaces: Arc<Workspaces>,
    removals: Removals,
    fences: Fences,
}

impl Gate {
    pub fn new(
        rules: Arc<Rules>,
        relay: Arc<Relay>,
        supervisor: Supervisor,
        installation: Installation,
        workspaces: Arc<Workspaces>,
        mount_point: &Path,
    ) -> Self {
        let programs = Arc::new(Programs::using(mount_point));
        let git_locks = Arc::new(GitLocks::new(Arc::clone(&rules)));
        let (locks, of_locks) = (Arc::clone(&git_locks), Arc::clone(&programs));
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(STALE_LOCK_POLL);
                locks.remove_stale(&of_locks, true);
            }
        });
        Self {
            fences: Fences::new(workspaces.disk.clone(), Arc::clone(&rules)),
            rules,
            relay,
            supervisor,
            installation,
            programs,
            git_locks,
            cleaners: Mutex::default(),
            removals: Removals::new(Arc::clone(&workspaces)),
            workspaces,
        }
    }

    /// What the caller ran when this was first asked. Not for FUSE threads.
    fn program<'a>(&self, caller: &'a Caller) -> Option<&'a Arc<Program>> {
        let capture = || Box::new(self.programs.of_thread(caller.thread)) as _;
        let lineage = caller.lineage().get_or_init(capture);
        lineage.downcast_ref::<Lineage>()?.as_ref()
    }

    /// *Quick.* The caller is opening a file.
    fn deliver_mail(&self, caller: &Caller) {
        let mailboxes = &self.relay.mailboxes;
        if !mailboxes.is_empty()
            && let Some(program) = self.programs.of_reader(caller.thread)
        {
            mailboxes.deliver(&program, &self.rules.policy());
        }
    }

    fn is_git_looking(&self, program: Option<&Arc<Program>>, change: &Change) -> bool {
        let is =
            |path: &RawPath, name| self.rules.in_its_checkout(path.as_ref()) == Path::new(name);
        let is_about_the_lock = match change {
            Change::OpenInPlace { path } | Change::Remove { path } => is(path, INDEX_LOCK),
            Change::Rename { from, to } => is(from, INDEX_LOCK) && is(to, ".git/index"),
            _ => false,
        };
        let git = || resolve(program?, &self.rules.policy()).git;
        is_about_the_lock && git().is_some_and(|git| git.effect() == GitEffect::Reads)
    }

    /// *Quick.* Every git command reads HEAD first, and so finds no stale lock in its way.
    fn follow_git(&self, event: &Event, program: Option<&Program>) {
        match event {
            Event::Touched { path } => self.git_locks.note(path.as_ref(), program),
            Event::Read { path } if is_inside_git(path.as_ref()) => {
                self.git_locks.remove_stale(&self.programs, false);
                if let Some(git) =
                    program.filter(|it| it.as_git().is_some_and(|it| it.subcommand == "clean"))
                {
                    let mut cleaners = self.cleaners.lock();
                    cleaners.insert(0, git.stat.process.pid);
                    cleaners.truncate(MOST_CLEANERS);
                }
            }
            _ => {}
        }
    }

    /// Whether the engine has any use for the event.
    fn matters(&self, event: &Event) -> bool {
        let rules = &self.rules;
        let is_of_git = |path: &Path| {
            is_inside_git(path) && !rules.in_its_checkout(path).starts_with(".git/objects")
        };
        match event {
            Event::Read { path } | Event::Touched { path } | Event::Bypassed { path }
                if is_internal(path.as_ref()) =>
            {
                false
            }
            Event::Read { path, .. } => {
                let path = Path::new(path);
                rules.is_governed(source_of_bytecode(path).as_deref().unwrap_or(path))
                    || (is_inside_git(path) && is_git_entrance(&rules.in_its_checkout(path)))
            }
            Event::ModeChanged { path, .. } => rules.is_governed(Path::new(path)),
            Event::Touched { path } => {
                let path = Path::new(path);
                holds_rules(path) || is_of_git(path) || rules.is_governed(path)
            }
            Event::Bypassed { path } => {
                let path = Path::new(path);
                (holds_rules(path) || is_of_git(path) || rules.is_governed(path))
                    || rules.treatment(path, true) != Treatment::Free
            }
            Event::Locked { path, .. } | Event::Unlocked { path, .. } => {
                guarded_by_lock(Path::new(path)).any(|path| rules.is_governed(path))
            }
            Event::Closed(_) | Event::Applied(_) => true,
        }
    }

    fn restart(&self, caller: &Caller) -> Outcome {
        let program = self.program(caller).map(Arc::as_ref);
        let binary = (self.installation.binary_for(caller.thread, program))
            .map_err(|(path, error)| outages::not_restarted(&path, &outages::cannot_run(&error)));
        let message = binary.and_then(|binary| self.supervisor.restart(binary));
        let done = |message| {
            let targets = Vec::new();
            Reply::Done(Done {
                message,
                targets,
                way_back: None,
            })
        };
        reply(&message.map(done).map_err(Failure::Error))
    }

    fn ask_engine(&self, caller: &Caller, who: link::Caller, change: Change) -> Outcome {
        let path = change.paths().last().map(|path| path.to_path_buf());
        let wants_json = match &change {
            Change::Request { request, .. } => Some(matches!(request, Request::Control(_))),
            _ => None,
        };
        // A save is seen through, since a program cannot try a `close` again.
        let is_withdrawn = || wants_json.is_some() && caller.is_told_to_stop();
        let outage = match self.relay.ask(who, change, &is_withdrawn) {
            Ok(outcome) => return outcome,
            Err(Outage::Interrupted) => return Outcome::Fail(libc::EINTR),
            Err(outage) => outage,
        };
        match wants_json {
            Some(true) => reply(&Err(Failure::Error(outage.to_string()))),
            Some(false) => Outcome::Reply(format!("{outage}\n").into_bytes()),
            None => {
                if let (Some(program), Some(path)) = (self.program(caller), path) {
                    let who = resolve(program, &self.rules.policy());
                    tell(&who, &outages::unchanged(&path, &outage));
                }
                Outcome::Fail(libc::EIO)
            }
        }
    }
}

impl leasefs_mount::Gate for Gate {
    fn treatment(&self, path: &Path, is_dir: bool) -> Treatment {
        self.rules.treatment(path, is_dir)
    }

    fn ask(&self, caller: &Caller, change: Change) -> Outcome {
        let who = describe(caller, self.program(caller).cloned());
        if matches!(change, Change::Open(_)) {
            self.deliver_mail(caller);
        }
        if let Change::Request {
            request: Request::Control(request),
            ..
        } = &change
            && let Some(answer) = self.workspaces.answer(caller, request, &self.rules)
        {
            return Outcome::Reply(answer);
        }
        match &change {
            Change::Open(draft)
                if !draft.is_new_file && self.rules.policy().unmanaged != Unmanaged::Deny =>
            {
                self.relay.post(who, change);
                Outcome::Proceed
            }
            Change::Request {
                request: Request::Control(request),
                ..
            } if is_restart(request) => self.restart(caller),
            &Change::Failed {
                receipt,
                applied,
                errno,
            } => match self.relay.report_failure(who, receipt, change) {
                Ok(outcome) => outcome,
                Err(Grant::Land) => Outcome::Fail(errno),
                Err(Grant::Edit) => {
                    let error = io::Error::from_raw_os_error(errno);
                    reply(&Err(Failure::Error(outages::half_done(applied, &error))))
                }
            },
            _ if self.is_git_looking(who.program.as_ref(), &change) => Outcome::Proceed,
            _ => self.ask_engine(caller, who, change),
        }
    }

    fn tell(&self, caller: &Caller, event: Event) {
        if let Event::Read { path } = &event {
            (self.fences).note_read(path.as_ref(), || self.programs.of_reader(caller.thread));
            self.deliver_mail(caller);
        }
        if !self.matters(&event) {
            return;
        }
        match &event {
            Event::Touched { path } => self.rules.changed(Path::new(path), false),
            Event::Bypassed { path } => self.rules.changed_unseen(Path::new(path)),
            _ => {}
        }
        let program = match caller.lineage().get() {
            Some(_) => self.program(caller).cloned(),
            None if caller.thread == 0 => None,
            None => self.programs.of_reader(caller.thread),
        };
        self.follow_git(&event, program.as_deref());
        self.relay.tell(describe(caller, program), event);
    }

    fn changed(&self, path: &Path, is_dir: bool) {
        self.rules.changed(path, is_dir);
    }

    fn restricts_callers(&self) -> bool {
        !self.fences.is_empty()
    }

    fn allows(&self, caller: &Caller, path: &Path, is_change: bool) -> bool {
        (self.fences).allows(path, is_change, || self.programs.of_reader(caller.thread))
    }

    fn watches_removal(&self, caller: &Caller, path: &Path) -> bool {
        self.cleaners.lock().contains(&caller.thread)
            || (self.removals).is_undecided(path, || self.programs.of_reader(caller.thread))
    }

    fn before_removal(&self, caller: &Caller, path: &Path) -> io::Result<()> {
        let Some(program) = self.program(caller) else {
            return Ok(());
        };
        let ask = |change| self.ask_engine(caller, describe(caller, Some(program.clone())), change);
        let say = |text: &str| _ = tell(&resolve(program, &self.rules.policy()), text);
        // `git clean` takes no lock, and may come to an ignored file before any other.
        let is_cleaner = self.cleaners.lock().contains(&caller.thread);
        if is_cleaner && self.rules.treatment(path, false) == Treatment::Free {
            if let Outcome::Fail(errno) = ask(Change::Remove { path: path.into() }) {
                return Err(io::Error::from_raw_os_error(errno));
            }
            self.cleaners.lock().retain(|it| *it != caller.thread);
        }
        if is_cleaner
            && !self
                .removals
                .is_undecided(path, || Some(Arc::clone(program)))
        {
            return Ok(());
        }
        self.removals.decide(path, program, ask, say)
    }

    fn relation(&self, one: &Caller, other: &Caller) -> CallerRelation {
        let (Some(one), Some(other)) = (self.program(one), self.program(other)) else {
            return CallerRelation::Strangers;
        };
        let policy = self.rules.policy();
        let [first, second] = [one, other].map(|program| resolve(program, &policy));
        let [chats, other_chats] = [one, other].map(|program| &program.variables.chat_ids);
        let are_two_chats = !chats.is_empty() && !other_chats.is_empty() && chats != other_chats;
        // Only the engine can tell an agent's chats apart for sure, and jobs in one terminal may be
        // agents that nobody knows.
        match first.origin {
            _ if first.session != second.session => CallerRelation::Strangers,
            Origin::Named => CallerRelation::SameSession,
            Origin::Agent if are_two_chats => CallerRelation::Strangers,
            Origin::Unmanaged | Origin::Person if first.job == second.job => {
                CallerRelation::SameSession
            }
            _ => CallerRelation::SameAgent,
        }
    }
}

fn describe(caller: &Caller, program: Lineage) -> link::Caller {
    link::Caller {
        program,
        uid: caller.uid,
        gid: caller.gid,
        seen_at: Timestamp::now(),
    }
}

fn is_restart(request: &[u8]) -> bool {
    let parse = || serde_json::from_slice::<Envelope>(request);
    // Most requests need not be parsed twice.
    memchr::memmem::find(request, b"\"restart\"").is_some()
        && parse().is_ok_and(|envelope| matches!(envelope.request, leasefs_api::Request::Restart))
}

fn reply(answer: &Result<Reply, Failure>) -> Outcome {
    Outcome::Reply(serde_json::to_vec(answer).unwrap_or_default())
}
