//! The daemon's calls of git: to read refs, to convert a file, and to repair an index.
//! It stays out of the mount, and never runs for longer than a time-out.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use nix::unistd::User;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::config::Config;
use super::layout::Layout;
use super::links::Links;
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
    let links = Links::make(layout, false, layout.backing())?;
    start_in(links, git().args(question.split(' ')), layout)?.finish()
}

/// Runs a `command` that takes `--path`.
pub(super) fn convert(
    layout: &Layout,
    config: &Config,
    command: &[&str],
    path: &Path,
    input: &[u8],
) -> io::Result<Option<Vec<u8>>> {
    let mut git = git();
    git.args(command)
        .arg("--path")
        .arg(layout.prefix.join(path));
    start_converting(git.stdin(as_file(input)?), layout, config)?.finish()
}

pub(super) fn start_converting(
    git: &mut Command,
    layout: &Layout,
    config: &Config,
) -> io::Result<Running> {
    let owner = owner(layout)?;
    let (mut backing, mut holder) = (layout.backing().to_owned(), None);
    match owner {
        Owner::Us => {}
        Owner::Untrusted => return start_at_top(git, layout),
        // Another user may not follow our entries in /proc, so a process of theirs holds the folder.
        Owner::Other(user) => {
            let mut cat = Command::new("cat");
            run_as(cat.stdin(Stdio::piped()).stdout(Stdio::piped()), user)?;
            let cat = start_beneath(&mut cat, &backing)?;
            backing = PathBuf::from(format!("/proc/{}/cwd", cat.child.id()));
            holder = Some(Box::new(cat));
        }
    }
    let links = Links::make(layout, true, &backing)?;
    if let Owner::Other(user) = owner {
        links.give_to(user)?;
        run_as(git, user)?;
    }
    let included = &config.settings().included;
    git.env("GIT_CONFIG_COUNT", included.len().to_string());
    for (number, (key, value)) in included.iter().enumerate() {
        git.env(format!("GIT_CONFIG_KEY_{number}"), key);
        git.env(format!("GIT_CONFIG_VALUE_{number}"), value);
    }
    let mut running = start_in(links, git, layout)?;
    running.holder = holder;
    Ok(running)
}

/// For a command that writes in the git folder, and that no change waits for.
/// `index` names a file in that folder to use in place of the index.
pub(super) fn run_in_place(
    layout: &Layout,
    command: &[impl AsRef<OsStr>],
    input: &[u8],
    index: Option<&str>,
) -> io::Result<Option<Vec<u8>>> {
    let mut git = git();
    let owner = owner(layout)?;
    if let Owner::Other(user) = owner {
        run_as(&mut git, user)?;
    }
    // A relative path stays beneath the mount.
    let git_dir = (layout.git_dir.strip_prefix(&layout.top)).unwrap_or(&layout.git_dir);
    if owner != Owner::Untrusted {
        git.env("GIT_DIR", git_dir).env("GIT_WORK_TREE", ".");
    }
    git.args(command).stdin(as_file(input)?);
    git.envs(index.map(|it| ("GIT_INDEX_FILE", git_dir.join(it))));
    start_at_top(&mut git, layout)?.finish()
}

/// Who chooses the repository's filters and hooks.
#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Us,
    /// We are root, and run git as this user.
    Other(u32),
    /// Git trusts a repository that it is given. Left to find this one, it heeds `safe.directory`.
    Untrusted,
}

fn owner(layout: &Layout) -> io::Result<Owner> {
    let me = rustix::process::geteuid();
    Ok(match other_owner(layout, me.as_raw())? {
        None => Owner::Us,
        Some(user) if me.is_root() => Owner::Other(user),
        Some(_) => Owner::Untrusted,
    })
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

fn start_in(links: Links, git: &mut Command, layout: &Layout) -> io::Result<Running> {
    git.env("GIT_DIR", links.place_of(&layout.git_dir))
        .env("GIT_WORK_TREE", ".")
        .current_dir(links.place_of(&layout.top));
    let mut running = Running::start(git)?;
    running.links = Some(links);
    Ok(running)
}

fn start_at_top(git: &mut Command, layout: &Layout) -> io::Result<Running> {
    start_beneath(git, &layout.reach(&layout.top))
}

fn start_beneath(command: &mut Command, folder: &Path) -> io::Result<Running> {
    // Another user may not follow our entries in /proc, but the child can follow its own.
    let folder = File::open(folder)?;
    Running::start(command.current_dir(format!("/proc/self/fd/{}", folder.as_raw_fd())))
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
    /// Where it runs, and the process by way of which those links lead. Both go when it does.
    links: Option<Links>,
    holder: Option<Box<Running>>,
}

impl Running {
    fn start(command: &mut Command) -> io::Result<Self> {
        let mut child = command.spawn()?;
        let stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Self {
            child,
            stdout,
            deadline: Instant::now() + TIME_OUT,
            links: None,
            holder: None,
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
