//! What `/proc` says about a process and its ancestors.
//!
//! Nothing here follows a link such as `cwd` or `exe`, which could lead back into the mount.

use std::fs::{self, File};
use std::io::Read;
use std::iter;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use procfs::{FromBufRead, FromRead};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::agents::{AGENT_TERMINAL_VARIABLES, AGENTS};
use crate::git::Invocation;

const CACHE_LIMIT: usize = 4096;
const DEEPEST_ANCESTOR: usize = 128;
const ARGUMENT_BYTES: u64 = 4096;
/// Git is judged by every path that it is given. The kernel allows no longer command line.
const GIT_ARGUMENT_BYTES: u64 = 6 << 20;
const ENVIRONMENT_BYTES: u64 = 2 << 20;
const STATUS_BYTES: u64 = 1 << 20;
const READER_LIMIT: usize = 1024;
const READER_TRUSTED_FOR: Duration = Duration::from_secs(1);
/// A new process often opens a script in the mount and then execs it, as someone else.
const CHECKS_OF_A_NEW_READER: u8 = 4;
const WAIT_FOR_PROC: Duration = Duration::from_secs(2);

/// A process, told apart from later ones with its id by when it started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    /// In clock ticks since boot.
    pub started: u64,
}

impl Process {
    pub(super) fn of(pid: u32) -> Option<Self> {
        Stat::read(pid).map(|stat| stat.process)
    }

    pub(super) fn is_ancestor_of(&self, pid: u32) -> bool {
        let lineage = iter::successors(Stat::read(pid), |stat| Stat::read(stat.parent));
        (lineage.take(DEEPEST_ANCESTOR)).any(|stat| stat.process == *self)
    }

    /// A zombie counts as dead.
    pub fn is_alive(&self) -> bool {
        Stat::read(self.pid).is_some_and(|stat| stat.process == *self && !stat.has_exited)
    }

    pub fn is_one_of(&self, programs: &[&str]) -> bool {
        Stat::read(self.pid).is_some_and(|stat| programs.contains(&stat.name.as_str()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stat {
    pub process: Process,
    /// The kernel's short name for it.
    pub name: String,
    pub group: u32,
    pub terminal_session: u32,
    pub has_terminal: bool,
    pub parent: u32,
    pub has_exited: bool,
    pub is_thread: bool,
    /// Where its stack, arguments and environment lie, which an exec changes.
    pub image: [u64; 3],
}

impl Stat {
    fn read(pid: u32) -> Option<Self> {
        let stat = procfs::process::Stat::from_read(&*read(pid, "stat", 2048)).ok()?;
        Some(Self {
            process: Process {
                pid,
                started: stat.starttime,
            },
            parent: stat.ppid.try_into().ok()?,
            group: stat.pgrp.try_into().ok()?,
            terminal_session: stat.session.try_into().ok()?,
            has_terminal: stat.tty_nr != 0,
            // A process whose first thread has ended shows as a zombie while the others run.
            has_exited: matches!(stat.state, 'Z' | 'X') && stat.num_threads <= 1,
            is_thread: stat.exit_signal? == -1,
            image: [stat.startstack, stat.arg_start?, stat.env_end?],
            name: stat.comm,
        })
    }

    /// The process that `thread` belongs to.
    fn of_thread(thread: u32) -> Option<Self> {
        let stat = Self::read(thread)?;
        if !stat.is_thread {
            return Some(stat);
        }
        // A thread's name need not be UTF-8.
        let status = read(thread, "status", STATUS_BYTES);
        let status = String::from_utf8_lossy(&status);
        let status = procfs::process::Status::from_buf_read(status.as_bytes()).ok()?;
        Self::read(status.tgid.try_into().ok()?)
    }

    /// A change of parent does not count: an orphan stays whose it was.
    fn is_same_program(&self, other: &Self) -> bool {
        let facts = |stat: &Self| {
            (
                stat.process,
                stat.image,
                stat.group,
                stat.terminal_session,
                stat.has_terminal,
            )
        };
        facts(self) == facts(other) && self.name == other.name
    }
}

/// The only variables that are kept from a process's environment.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Variables {
    pub session: Option<String>,
    pub kind: Option<String>,
    pub intent: Option<String>,
    pub chat_ids: Vec<String>,
    pub agent_pid: Option<u32>,
    /// An editor's agent, not a person, types in this terminal.
    pub agent_terminal: bool,
    /// Where it was started, if whatever started it keeps `PWD` right.
    pub directory: Option<String>,
    /// What `leasefs run --human` handed down.
    pub person_token: Option<String>,
    /// `_`, which a shell sets to the command that it starts.
    pub command: Option<String>,
}

impl Variables {
    pub fn parse(environment: &[u8]) -> Self {
        let mut found = Self::default();
        for entry in environment.split(|byte| *byte == 0) {
            let Some(equals) = memchr::memchr(b'=', entry) else {
                continue;
            };
            let name = str::from_utf8(&entry[..equals]).ok();
            let value = || {
                Some(String::from_utf8_lossy(entry[equals + 1..].trim_ascii()).into_owned())
                    .filter(|value| !value.is_empty())
            };
            match name {
                Some("LEASEFS_SESSION") => found.session = value(),
                Some("PWD") => found.directory = value(),
                Some("LEASEFS_HUMAN") => found.person_token = value(),
                Some("_") => found.command = value(),
                Some("LEASEFS_KIND") => found.kind = value(),
                Some("LEASEFS_INTENT") => found.intent = value(),
                Some(name) if AGENT_TERMINAL_VARIABLES.contains(&name) => {
                    found.agent_terminal |= value().is_some()
                }
                Some(_) if AGENTS.iter().any(|agent| agent.chat_variable == name) => {
                    found.chat_ids.extend(value())
                }
                Some(_) if AGENTS.iter().any(|agent| agent.pid_variable == name) => {
                    found.agent_pid = value().and_then(|pid| pid.parse().ok())
                }
                _ => {}
            }
        }
        found
    }
}

/// A process from one exec to the next. The link sends its ancestors apart, each of them once.
#[derive(Debug, Serialize, Deserialize)]
pub struct Program {
    pub stat: Stat,
    pub arguments: Vec<String>,
    pub variables: Variables,
    /// Its working directory was in the mount when it was first seen.
    pub works_in_mount: bool,
    /// For git, where it was when first seen. It reads HEAD before it moves to the top of the tree.
    pub first_directory: Option<String>,
    #[serde(skip)]
    pub parent: Option<Arc<Program>>,
    /// The agent that its environment names, which an orphan has no other way back to.
    #[serde(skip)]
    pub launcher: Option<Arc<Program>>,
    /// The chat that it was first seen working for.
    #[serde(skip)]
    pub chat: OnceLock<String>,
    #[serde(skip)]
    pub git: OnceLock<Invocation>,
}

impl Program {
    /// Itself, then its ancestors.
    pub fn lineage(&self) -> impl Iterator<Item = &Self> + Clone {
        iter::successors(Some(self), |program| program.parent.as_deref())
    }

    pub fn directory_now(&self) -> Option<PathBuf> {
        directory_of(self.stat.process.pid)
    }
}

/// The programs behind requests, each read once.
#[derive(Default)]
pub struct Programs {
    mount_point: Option<PathBuf>,
    by_process: Mutex<FxHashMap<u32, Arc<Program>>>,
    by_thread: Mutex<FxHashMap<u32, Reader>>,
    /// Reading `/proc` waits for a process that is inside an exec or a page fault, which may in turn
    /// wait for this mount. Letting one FUSE thread in at a time leaves the others to answer it.
    reading_proc: Mutex<()>,
}

struct Reader {
    program: Arc<Program>,
    checked: Instant,
    checks: u8,
}

impl Programs {
    pub fn using(mount_point: &Path) -> Self {
        Self {
            mount_point: Some(mount_point.to_owned()),
            ..Self::default()
        }
    }

    /// What `thread` runs now. Not for FUSE threads.
    pub fn of_thread(&self, thread: u32) -> Option<Arc<Program>> {
        let program = self.load(Stat::of_thread(thread)?, DEEPEST_ANCESTOR);
        let mut readers = self.by_thread.lock();
        if readers.len() >= READER_LIMIT {
            readers.clear();
        }
        let before = (readers.get(&thread)).filter(|reader| Arc::ptr_eq(&reader.program, &program));
        let reader = Reader {
            program: Arc::clone(&program),
            checked: Instant::now(),
            checks: before.map_or(1, |reader| reader.checks.saturating_add(1)),
        };
        readers.insert(thread, reader);
        Some(program)
    }

    /// As `of_thread`, up to a second out of date, for FUSE threads.
    pub fn of_reader(&self, thread: u32) -> Option<Arc<Program>> {
        let is_trusted = |reader: &&Reader| {
            reader.checks >= CHECKS_OF_A_NEW_READER && reader.checked.elapsed() < READER_TRUSTED_FOR
        };
        let recent = (self.by_thread.lock().get(&thread))
            .filter(is_trusted)
            .map(|reader| Arc::clone(&reader.program));
        recent.or_else(|| {
            let _alone = self.reading_proc.try_lock_for(WAIT_FOR_PROC)?;
            self.of_thread(thread)
        })
    }

    /// Whether a program has exited, and so have all its children. For FUSE threads too.
    pub fn has_ended(&self, program: &Stat) -> bool {
        let Some(_alone) = self.reading_proc.try_lock_for(WAIT_FOR_PROC) else {
            return false;
        };
        // An orphan has lost its parent, and is known by the process group that it keeps.
        let is_its_orphan = |it: Stat| {
            it.group == program.group
                && it.process.started >= program.process.started
                && ![it.group, program.process.pid].contains(&it.process.pid)
                && !it.has_exited
                && it.parent != program.parent
                && (it.parent == 1
                    || Stat::read(it.parent).is_none_or(|parent| parent.group != it.group))
        };
        let stat = |entry: fs::DirEntry| Stat::read(entry.file_name().to_str()?.parse().ok()?);
        !program.process.is_alive()
            && fs::read_dir("/proc")
                .is_ok_and(|all| !all.flatten().filter_map(stat).any(is_its_orphan))
    }

    /// Reads nothing.
    pub fn known(&self, process: Process) -> Option<Arc<Program>> {
        self.by_process
            .lock()
            .get(&process.pid)
            .filter(|program| program.stat.process == process)
            .cloned()
    }

    fn load(&self, stat: Stat, depth_left: usize) -> Arc<Program> {
        let Process { pid, started } = stat.process;
        let before = self.known(stat.process);
        if let Some(same) = before
            .as_ref()
            .filter(|before| before.stat.is_same_program(&stat))
        {
            return Arc::clone(same);
        }
        let elder = |id| {
            let stat =
                Stat::read(id).filter(|elder| id != pid && elder.process.started <= started)?;
            Some(self.load(stat, depth_left.checked_sub(1)?))
        };
        let environment = read(pid, "environ", ENVIRONMENT_BYTES);
        let variables = Variables::parse(&environment);
        let directory = directory_of(pid);
        let of_git = directory.as_ref().filter(|_| stat.name == "git");
        let program = Arc::new(Program {
            first_directory: of_git.and_then(|it| it.to_str()).map(str::to_owned),
            arguments: arguments_of(&stat, &environment),
            parent: before.map_or_else(|| elder(stat.parent), |before| before.parent.clone()),
            launcher: variables.agent_pid.and_then(elder),
            works_in_mount: (directory.as_ref().zip(self.mount_point.as_ref()))
                .is_some_and(|(directory, mount_point)| directory.starts_with(mount_point)),
            variables,
            stat,
            chat: OnceLock::new(),
            git: OnceLock::new(),
        });
        let mut known = self.by_process.lock();
        if known.len() >= CACHE_LIMIT {
            // Those that others refer to are ancestors or recent readers, and likely to come again.
            known.retain(|_, program| Arc::strong_count(program) > 1);
        }
        known.insert(pid, Arc::clone(&program));
        program
    }
}

fn arguments_of(stat: &Stat, environment: &[u8]) -> Vec<String> {
    let is_git = stat.name == "git";
    let limit = if is_git {
        GIT_ARGUMENT_BYTES
    } else {
        ARGUMENT_BYTES
    };
    let line = read(stat.process.pid, "cmdline", limit);
    let line = String::from_utf8_lossy(&line);
    let mut arguments = Vec::from_iter(line.trim_end_matches('\0').split('\0').map(str::to_owned));
    // To git, this variable means the same as the option.
    let mut entries = environment.split(|byte| *byte == 0);
    if is_git && let Some(folder) = entries.find_map(|it| it.strip_prefix(b"GIT_WORK_TREE=")) {
        arguments.insert(
            1,
            format!("--work-tree={}", String::from_utf8_lossy(folder)),
        );
    }
    arguments
}

/// Only the link's text is read.
fn directory_of(pid: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/cwd")).ok()
}

/// Empty when the process is gone or not ours to read.
fn read(id: u32, name: &str, limit: u64) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(limit.min(8192) as usize);
    if let Ok(file) = File::open(format!("/proc/{id}/{name}")) {
        let _ = file.take(limit).read_to_end(&mut bytes);
    }
    bytes
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};
    use std::thread;

    use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

    use super::*;

    #[test]
    fn a_thread_resolves_to_its_process() {
        let of_thread = || Stat::of_thread(rustix::thread::gettid().as_raw_pid() as u32);
        let stat = thread::spawn(of_thread).join().unwrap().unwrap();
        assert_eq!(stat.process.pid, std::process::id());
        assert!(stat.process.is_alive());
    }

    #[test]
    fn an_exec_is_noticed_and_a_zombie_is_dead() {
        let script = "echo; read a; LEASEFS_SESSION=second exec sh -c 'echo; read a'";
        let mut command = Command::new("sh");
        command
            .args(["-c", script])
            .env("LEASEFS_SESSION", "first")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let programs = Programs::default();
        for session in ["first", "second"] {
            child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
            assert_eq!(
                programs
                    .of_thread(child.id())
                    .unwrap()
                    .variables
                    .session
                    .as_deref(),
                Some(session)
            );
            child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
        }
        waitid(
            WaitId::Pid(Pid::from_child(&child)),
            WaitIdOptions::EXITED | WaitIdOptions::NOWAIT,
        )
        .unwrap();
        assert!(!Stat::read(child.id()).unwrap().process.is_alive());
        child.wait().unwrap();
    }
}
