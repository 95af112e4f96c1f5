//! Lets a wrapper stand in for its child: signals go down, and the manner of its death comes up.

use std::io;
use std::mem::MaybeUninit;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::ptr;

use libc::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, c_int, sigset_t};
use rustix::process::{Pid, Signal, getpid, getsid, kill_process};

const WATCHED: [c_int; 8] = [
    SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2,
];

/// While this lives, the signals that would end a single-threaded process wait to be asked for.
pub struct Held {
    watched: sigset_t,
    mask_before: sigset_t,
}

impl Held {
    pub fn hold() -> io::Result<Self> {
        // SAFETY: all zeroes is a valid signal set, and each call gets pointers to live ones.
        unsafe {
            let mut held: Self = std::mem::zeroed();
            for signal in WATCHED {
                libc::sigaddset(&raw mut held.watched, signal);
            }
            // A parent may have left it ignored, and then a child's exit would go unreported.
            libc::signal(SIGCHLD, libc::SIG_DFL);
            let (watched, before) = (&raw const held.watched, &raw mut held.mask_before);
            if libc::sigprocmask(libc::SIG_BLOCK, watched, before) != 0 {
                return Err(io::Error::last_os_error());
            }
            Ok(held)
        }
    }

    /// Runs the command to its end, and passes on the signals that were meant for it.
    pub fn supervise(&self, command: &mut Command) -> io::Result<ExitStatus> {
        let mut child = self.spawn(command)?;
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            if let Some(signal) = self.next_for_child() {
                kill_process(Pid::from_child(&child), signal)?;
            }
        }
    }

    /// Starts a child for which nothing is held back.
    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        let mask = self.mask_before;
        let restore = move || {
            set_mask(&mask);
            Ok(())
        };
        // SAFETY: `sigprocmask` may be called between fork and exec.
        unsafe { command.pre_exec(restore) }.spawn()
    }

    /// Waits for one signal, and gives it unless the child has had it too or is its subject.
    pub fn next_for_child(&self) -> Option<Signal> {
        let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
        // SAFETY: both pointers are to live values, and all zeroes is a valid `siginfo_t`.
        let (signal, info) = unsafe {
            let signal = libc::sigwaitinfo(&raw const self.watched, info.as_mut_ptr());
            (signal, info.assume_init())
        };
        // A terminal sends Ctrl-C to its whole foreground group, but a hang-up to the leader alone.
        let leader_hung_up = signal == SIGHUP && getsid(None) == Ok(getpid());
        let for_us_alone = info.si_code != libc::SI_KERNEL || leader_hung_up;
        Signal::from_named_raw(signal).filter(|it| *it != Signal::CHILD && for_us_alone)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // A Ctrl-C that is still pending would otherwise end us before we report the child's exit.
        let now = libc::timespec::default();
        // SAFETY: the pointers are to live values; the signal's details may be null.
        while unsafe {
            libc::sigtimedwait(&raw const self.watched, ptr::null_mut(), &raw const now)
        } > 0
        {}
        set_mask(&self.mask_before);
    }
}

fn set_mask(mask: &sigset_t) {
    // SAFETY: the set is valid, and the old one may be null.
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, mask, ptr::null_mut()) };
}

/// Ends this process by `signal` if that is how programs are asked to stop: a shell leaves a loop
/// only for a child that died of Ctrl-C. It returns for the rest, which would dump our core.
pub fn die_of(signal: c_int) {
    if let Some(signal @ (Signal::HUP | Signal::INT | Signal::TERM)) =
        Signal::from_named_raw(signal)
    {
        let _ = kill_process(getpid(), signal);
    }
}
