//! Starts the front as a process of its own, and hears from it once: ready, or why not.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::thread;
use std::time::Duration;

use jiff::Timestamp;
use leasefs_api::{Failure, RepoPath};
use leasefs_daemon::front;
use leasefs_daemon::logging;
use leasefs_daemon::server;

use super::Outcome;
use super::output::say;
use super::run::SESSION_VARIABLES;

/// A log that has grown past this starts afresh at the next mount.
const LOG_LIMIT: u64 = 1 << 20;
/// How long another `mount` of the same folder may take. It may have been stopped.
const LOCK_PATIENCE: Duration = Duration::from_secs(8);
/// Longer than the front waits for its engine.
const START_PATIENCE: Duration = Duration::from_secs(90);

/// The one line that the daemon writes to stdout: its warnings, or its error.
type Greeting = Result<Vec<String>, String>;

/// The file that takes a daemon's stderr. Its lock makes two `mount` commands take turns.
pub struct Log {
    path: PathBuf,
    _lock: File,
}

impl Log {
    pub fn path(state_home: &Path, mount_point: &Path) -> PathBuf {
        let name = mount_point
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        let name: String = name
            .chars()
            .filter(char::is_ascii_alphanumeric)
            .take(40)
            .collect();
        let hash = blake3::hash(mount_point.as_os_str().as_bytes()).to_hex();
        state_home.join(format!("logs/{name}-{}.log", &hash[..12]))
    }

    pub fn lock(state_home: &Path, mount_point: &Path) -> Result<Self, Failure> {
        let path = Self::path(state_home, mount_point);
        let locked = || {
            fs::create_dir_all(state_home.join("logs"))?;
            let file = append_to(&path)?;
            let attempt = || match file.try_lock() {
                Ok(()) => Some(Ok(())),
                Err(TryLockError::Error(error)) => Some(Err(error)),
                Err(TryLockError::WouldBlock) => None,
            };
            let Some(taken) =
                leasefs_mount::poll(LOCK_PATIENCE, Duration::from_millis(10), attempt)
            else {
                return Ok::<_, std::io::Error>(None);
            };
            taken?;
            if file.metadata()?.len() > LOG_LIMIT {
                file.set_len(0)?;
            }
            Ok(Some(file))
        };
        match locked() {
            Ok(Some(_lock)) => Ok(Self { path, _lock }),
            Ok(None) => Err(Failure::Error(format!(
                "another `leasefs mount` of {} has not finished; wait for it, or end it",
                RepoPath::from(mount_point)
            ))),
            Err(error) => Err(Failure::Error(format!(
                "cannot write {}: {error}; make room there, or set LEASEFS_HOME to another folder",
                RepoPath(path)
            ))),
        }
    }
}

fn append_to(path: &Path) -> io::Result<File> {
    File::options().create(true).append(true).open(path)
}

pub struct Started {
    pub pid: u32,
    pub warnings: Vec<String>,
}

/// Returns once the mount is ready.
pub fn start(
    root: &Path,
    mount_point: &Path,
    state_home: &Path,
    log: &Log,
) -> Result<Started, Failure> {
    let spawn = || {
        let mut command = Command::new(std::env::current_exe()?);
        for name in SESSION_VARIABLES {
            command.env_remove(name);
        }
        command
            .arg("daemon")
            .args([root, mount_point])
            .current_dir("/")
            .env("LEASEFS_HOME", state_home)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(append_to(&log.path)?)
            .spawn()
    };
    let mut child = spawn().map_err(|error| {
        Failure::Error(format!(
            "cannot start the daemon: {error}; try `--foreground`"
        ))
    })?;
    let ((sender, first_line), pipe) = (crossbeam_channel::bounded(1), child.stdout.take());
    thread::spawn(move || sender.send(pipe.and_then(|pipe| BufReader::new(pipe).lines().next())));
    let line = first_line.recv_timeout(START_PATIENCE).unwrap_or_else(|_| {
        let _ = child.kill();
        None
    });
    match line.and_then(|line| serde_json::from_str::<Greeting>(&line.ok()?).ok()) {
        Some(Ok(warnings)) => Ok(Started {
            pid: child.id(),
            warnings,
        }),
        Some(Err(error)) => {
            let _ = child.wait();
            Err(Failure::Error(error))
        }
        None => Err(Failure::Error(format!(
            "the daemon stopped before the mount was ready; see {}",
            RepoPath(log.path.clone())
        ))),
    }
}

/// The other side of `start`.
#[derive(clap::Args)]
pub struct Daemon {
    root: PathBuf,
    mount_point: PathBuf,
}

impl Daemon {
    pub fn run(self) -> Outcome {
        // Whoever ran `mount` may be waiting for the end of a pipe that we inherited.
        // SAFETY: nothing has been opened yet, so nothing owns a descriptor above stderr.
        unsafe { libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, 0) };
        let _ = rustix::process::setsid();
        let ready = |warnings: &[String]| greet(&Ok(warnings.to_vec()));
        match front::serve(&self.root, &self.mount_point, ready) {
            Ok(()) => Ok(ExitCode::SUCCESS),
            Err(error) => {
                greet(&Err(error.to_string()));
                Err(Failure::Error(format!("{:.0}: {error}", Timestamp::now())))
            }
        }
    }
}

/// The hidden `leasefs engine`, which the front starts.
pub fn run_engine() -> Outcome {
    logging::init();
    server::serve().map_err(Failure::from_error)?;
    Ok(ExitCode::SUCCESS)
}

/// Tells the waiting `mount`, and lets go of its pipe.
fn greet(greeting: &Greeting) {
    let _ = say(serde_json::json!(greeting));
    let _ = rustix::stdio::dup2_stdout(io::stderr());
}
