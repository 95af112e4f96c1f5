//! The daemon's calls of git: to read refs, to convert a file, and to repair an index.
//! It starts beneath the mount, and never runs for longer than a time-out.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use nix::unistd::User;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::layout::Layout;
use super::run::{Git, as_file};

const TIME_OUT: Duration = Duration::from_secs(20);
const NO_SIDE_EFFECTS: [(&str, &str); 3] = [
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("GIT_NO_LAZY_FETCH", "1"),
    ("GIT_TERMINAL_PROMPT", "0"),
];
/// The group of an owner who has no account here.
const NO_GROUP: u32 = 65534;

/// Asks a `question` that runs nothing of the repository's own. Its words are separated by spaces.
pub(super) fn read_refs(layout: &Layout, question: &str) -> io::Result<Option<Vec<u8>>> {
    let mut git = git();
    name_repository(&mut git, layout);
    output_at_top(git.args(question.split(' ')), layout)
}

/// Runs a `command` that takes `--path`.
pub(super) fn convert(
    layout: &Layout,
    command: &[&str],
    path: &Path,
    input: &[u8],
) -> io::Result<Option<Vec<u8>>> {
    let path = layout.prefix.join(path);
    let command = command
        .iter()
        .chain(&["--path"])
        .map(OsStr::new)
        .chain([path.as_os_str()]);
    run_as_owner(layout, &Vec::from_iter(command), input, None)
}

/// `index` names a file in the git folder to use in place of the index.
pub(super) fn run_as_owner(
    layout: &Layout,
    command: &[impl AsRef<OsStr>],
    input: &[u8],
    index: Option<&str>,
) -> io::Result<Option<Vec<u8>>> {
    let mut git = as_owner(layout)?;
    git.args(command).stdin(as_file(input)?);
    git.envs(index.map(|it| ("GIT_INDEX_FILE", git_dir_from_top(layout).join(it))));
    output_at_top(&mut git, layout)
}

/// Filters and hooks are programs of the owner's choosing, so root runs git as the repository's owner.
pub(super) fn as_owner(layout: &Layout) -> io::Result<Command> {
    let mut git = git();
    let me = rustix::process::geteuid();
    match other_owner(layout, me.as_raw())? {
        None => name_repository(&mut git, layout),
        Some(owner) if me.is_root() => {
            run_as(&mut git, owner)?;
            name_repository(&mut git, layout);
        }
        // Git trusts a repository that it is given. Left to find this one, it heeds `safe.directory`.
        Some(_) => {}
    }
    Ok(git)
}

/// Someone else who decides what the repository's config says.
fn other_owner(layout: &Layout, me: u32) -> io::Result<Option<u32>> {
    let config = layout.common_dir.join("config");
    for path in [&config, &layout.common_dir, &layout.git_dir, &layout.top] {
        let owner = fs::metadata(layout.reach(path))?.uid();
        if owner != me {
            return Ok(Some(owner));
        }
    }
    Ok(None)
}

/// The owner gets none of our groups, and nothing of our environment but `PATH`.
fn run_as(git: &mut Command, owner: u32) -> io::Result<()> {
    let account = User::from_uid(owner.into())?;
    let group = account.as_ref().map_or(NO_GROUP, |user| user.gid.as_raw());
    git.uid(owner).gid(group).env_clear().envs(NO_SIDE_EFFECTS);
    git.envs(env::var_os("PATH").map(|path| ("PATH", path)));
    git.envs(account.map(|user| ("HOME", user.dir)));
    Ok(())
}

/// A relative path stays beneath the mount.
fn git_dir_from_top(layout: &Layout) -> &Path {
    (layout.git_dir.strip_prefix(&layout.top)).unwrap_or(&layout.git_dir)
}

fn name_repository(git: &mut Command, layout: &Layout) {
    git.env("GIT_DIR", git_dir_from_top(layout))
        .env("GIT_WORK_TREE", ".");
}

fn output_at_top(git: &mut Command, layout: &Layout) -> io::Result<Option<Vec<u8>>> {
    start_at_top(git, layout)?.finish()
}

pub(super) fn start_at_top(git: &mut Command, layout: &Layout) -> io::Result<Running> {
    // Another user may not follow our entries in /proc, but the child can follow its own.
    let top = File::open(layout.reach(&layout.top))?;
    Running::start(git.current_dir(format!("/proc/self/fd/{}", top.as_raw_fd())))
}

/// `git`, unaffected by the repository that our own caller may have been in.
pub(super) fn git() -> Command {
    let settings = ["core.fsmonitor=false", "log.showSignature=false"];
    let mut git = Git::at(Path::new("/"))
        .with_settings(&settings)
        .command(&[""; 0]);
    for (name, _) in env::vars_os() {
        let finds_config = [
            "GIT_CONFIG_GLOBAL",
            "GIT_CONFIG_SYSTEM",
            "GIT_CONFIG_NOSYSTEM",
        ]
        .iter()
        .any(|kept| name == *kept);
        if name.as_bytes().starts_with(b"GIT_") && !finds_config {
            git.env_remove(name);
        }
    }
    git.envs(NO_SIDE_EFFECTS)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    git
}

/// A child whose output is read against a deadline. Dropping it ends the child.
pub(super) struct Running {
    child: Child,
    stdout: ChildStdout,
    deadline: Instant,
}

impl Running {
    fn start(command: &mut Command) -> io::Result<Self> {
        let mut child = command.spawn()?;
        let stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Self {
            child,
            stdout,
            deadline: Instant::now() + TIME_OUT,
        })
    }

    /// What it printed, or `None` when it exited with an error.
    fn finish(mut self) -> io::Result<Option<Vec<u8>>> {
        let mut printed = Vec::new();
        self.read_to_end(&mut printed)?;
        Ok(self.child.wait()?.success().then_some(printed))
    }

    /// Writes to its input, and gives it the full time to answer.
    pub fn send(&mut self, question: &[u8]) -> io::Result<()> {
        self.deadline = Instant::now() + TIME_OUT;
        (self.child.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?).write_all(question)
    }
}

impl Read for Running {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = Timespec::try_from(self.deadline.saturating_duration_since(Instant::now()))
            .map_err(io::Error::other)?;
        if poll(&mut [PollFd::new(&self.stdout, PollFlags::IN)], Some(&left))? == 0 {
            return Err(io::Error::new(
                io::ErrorKind::TimedOut,
                "git did not answer in time",
            ));
        }
        self.stdout.read(buffer)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
