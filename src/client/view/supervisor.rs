//! The process that stands between leasefs and a view's command. It puts the view at the checkout's
//! path, and ends whatever the command leaves running, even if leasefs itself has been killed.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

use rustix::mount::{self, MountFlags, MountPropagationFlags};
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use crate::signals::Held;

/// Tells a supervisor to end its command and everything that the command started.
pub const STOP: Signal = Signal::ALARM;
/// How long processes get to clean up after SIGTERM, and then to go after SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
const STEP: Duration = Duration::from_millis(5);

/// The arguments of the hidden command `leasefs supervise`. Each mount is a source and a target.
#[derive(clap::Args)]
pub struct Supervisor {
    #[arg(long)]
    parent: Option<i32>,
    /// Locked for as long as any of the command's processes may run.
    #[arg(long)]
    lock: Option<PathBuf>,
    /// Opening this file asks the mount to keep our descendants out of the real checkouts.
    #[arg(long)]
    fence: Option<PathBuf>,
    #[arg(long, num_args = 2)]
    mount_read_only: Vec<PathBuf>,
    /// These are made in order, after the read-only ones.
    #[arg(long, num_args = 2)]
    mount: Vec<PathBuf>,
    #[arg(long)]
    directory: Option<PathBuf>,
    /// For git, which may start an agent for signing that should stay.
    #[arg(long)]
    keep_leftovers: bool,
    /// With none, it only tries the mounts.
    #[arg(last = true)]
    command: Vec<OsString>,
}

#[derive(Debug, thiserror::Error)]
pub enum SupervisorError {
    #[error("cannot enter the scratch workspace: {0}")]
    SetUp(#[from] io::Error),
    #[error("cannot run {}: {}", .0.display(), .1)]
    NotStarted(PathBuf, io::Error),
}

/// A command line for a supervisor, to which the caller adds the options.
pub fn command() -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("leasefs").arg("supervise");
    command
}

/// Whether the system lets this process mount a folder where only its own children see it.
pub fn can_mount(folder: &Path) -> bool {
    static ANSWER: OnceLock<bool> = OnceLock::new();
    *ANSWER.get_or_init(|| {
        let mut probe = command();
        probe.arg("--mount-read-only").args([folder, folder]);
        let probe = probe.stdin(Stdio::null()).output();
        probe.is_ok_and(|it| it.status.success())
    })
}

impl Supervisor {
    /// Gives the command's exit status. The process must have one thread.
    pub fn run(self) -> Result<ExitStatus, SupervisorError> {
        let signals = Held::hold()?;
        let lock = self.lock.as_ref().map(File::create).transpose()?;
        lock.iter().try_for_each(File::lock_shared)?;
        if let Some(fence) = &self.fence {
            File::create(fence).and_then(|_| File::open(fence))?;
        }
        self.mount_all()?;
        let Some((program, arguments)) = self.command.split_first() else {
            return Ok(ExitStatus::default());
        };
        process::set_child_subreaper(Some(process::getpid())).map_err(io::Error::from)?;
        process::set_parent_process_death_signal(Some(STOP)).map_err(io::Error::from)?;
        if self.parent != process::getppid().map(Pid::as_raw_pid) {
            return Err(io::Error::other("the caller has exited").into());
        }

        let mut command = Command::new(program);
        command.args(arguments);
        if let Some(directory) = &self.directory {
            command.current_dir(directory).env("PWD", directory);
        }
        let die_with_us = || {
            Ok(process::set_parent_process_death_signal(Some(
                Signal::KILL,
            ))?)
        };
        // SAFETY: that is one system call, which may be made between fork and exec.
        let child = signals.spawn(unsafe { command.pre_exec(die_with_us) });
        let child = child.map_err(|error| SupervisorError::NotStarted(program.into(), error))?;
        let status = wait_for(&child, &signals);
        if !self.keep_leftovers || !matches!(status, Ok(Some(_))) {
            end_descendants();
        }
        // The mount would learn of a mere close too late for the next command to reuse the view.
        lock.iter().try_for_each(File::unlock)?;
        Ok(status?.unwrap_or(ExitStatus::from_raw(libc::SIGKILL)))
    }

    fn mount_all(&self) -> io::Result<()> {
        if self.mount.is_empty() && self.mount_read_only.is_empty() {
            return Ok(());
        }
        enter_namespace()?;
        for [source, target] in self.mount_read_only.as_chunks().0 {
            mount::mount_bind_recursive(source, target)?;
            // In a user namespace, a remount fails if it drops a restriction that the source has.
            let restrictions = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
            let flags = MountFlags::BIND | MountFlags::RDONLY | restrictions;
            mount::mount_remount(target, flags, "")?;
        }
        for [source, target] in self.mount.as_chunks().0 {
            mount::mount_bind_recursive(source, target)?;
        }
        Ok(())
    }
}

/// Without the right to mount, it takes a user namespace, in which the user stays the same.
fn enter_namespace() -> io::Result<()> {
    let (user, group) = (process::geteuid().as_raw(), process::getegid().as_raw());
    // SAFETY: the table of descriptors is not among what is unshared.
    if unsafe { unshare_unsafe(UnshareFlags::NEWNS) }.is_err() {
        // SAFETY: as above.
        unsafe { unshare_unsafe(UnshareFlags::NEWUSER | UnshareFlags::NEWNS) }?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    let one_way = MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC;
    Ok(mount::mount_change("/", one_way)?)
}

/// Reaps orphans meanwhile. Gives `None` when told to stop first.
fn wait_for(child: &Child, signals: &Held) -> io::Result<Option<ExitStatus>> {
    let child = Pid::from_child(child);
    loop {
        while let Some((pid, status)) = process::wait(WaitOptions::NOHANG)? {
            if pid == child {
                return Ok(Some(ExitStatus::from_raw(status.as_raw())));
            }
        }
        match signals.next_for_child() {
            Some(STOP) => return Ok(None),
            Some(signal) => process::kill_process(child, signal)?,
            None => {}
        }
    }
}

/// The children of a process that ends become ours, so signalling our own children reaches them all.
fn end_descendants() {
    for signal in [Signal::TERM, Signal::KILL] {
        let mut signalled = HashSet::new();
        leasefs_mount::poll(GRACE, STEP, || {
            while process::wait(WaitOptions::NOHANG).is_ok_and(|it| it.is_some()) {}
            let children = own_children();
            for child in children.iter().filter(|it| signalled.insert(**it)) {
                let _ = process::kill_process(*child, signal);
            }
            children.is_empty().then_some(())
        });
    }
}

fn own_children() -> Vec<Pid> {
    let listed = fs::read_to_string("/proc/thread-self/children").unwrap_or_default();
    let pid = |word: &str| Pid::from_raw(word.parse().ok()?);
    // In a sandbox, `/proc` may give the ids of another namespace.
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let is_ours = |pid: &Pid| process::waitid(WaitId::Pid(*pid), peek).is_ok();
    Vec::from_iter(listed.split_whitespace().filter_map(pid).filter(is_ours))
}
