//! A scratch repository, its mount, and the programs that work in it.
//!
//! The test process never touches the mount itself. Everything goes through a child with a cleared
//! environment and a time-out, so a hung mount fails one test and is then taken down.

pub mod gits;
mod process;
mod session;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde_json::Value;

pub use process::{Ran, Running};
pub use session::{Saver, Session};

pub const BINARY: &str = env!("CARGO_BIN_EXE_leasefs");

/// How long anything may take. It is generous, because it only has to catch a hang.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// How often a long test repeats its round: all `full` times under `scripts/test --all`, and a
/// quarter of that otherwise.
pub fn rounds(full: usize) -> usize {
    match std::env::var_os("LEASEFS_SOAK") {
        Some(_) => full,
        None => full / 4,
    }
}

/// A file or folder among the tools that `scripts/test` installs.
pub fn tool(name: &str) -> PathBuf {
    let tools = std::env::var_os("LEASEFS_TOOLS").unwrap_or_default();
    let path = Path::new(&tools).join(name);
    assert!(path.exists(), "run scripts/test, which installs {name}");
    path
}

/// The `shop.py` of [`Repo::shop`].
pub const SHOP: &str = r#"import math

TAX = 0.2


class Cart:
    """What a customer is about to buy."""

    limit = 50

    def total(self):
        prices = [item.price for item in self.items]
        net = sum(prices)
        self.checks += 1
        return net * (1 + TAX)

    def add(self, item):
        self.items.append(item)


def checkout(cart):
    return "paid " + str(cart.total())


def greet(name):
    return "hello " + name
"#;

/// A git repository in a scratch folder, with its own home and state. Dropping it unmounts.
pub struct Repo {
    /// Holds the repository, and anything that must be outside it.
    pub scratch: PathBuf,
    pub root: PathBuf,
    /// `LEASEFS_HOME`. Give two repositories the same one before mounting, and they share state.
    pub state: PathBuf,
    /// `LEASEFS_DATABASE_URL`.
    pub database_url: Option<String>,
    daemons: Mutex<Vec<OwnedFd>>,
    /// Detached shells stay, as a terminal's does, until the test ends.
    lingering: Mutex<Vec<Running>>,
    files_made: AtomicU32,
}

impl Repo {
    /// Commits `files`, and a `.gitignore` for `build/` and `*.log`, on `main`. Nothing is mounted.
    pub fn new(files: &[(&str, &str)]) -> Self {
        let scratch = tempfile::Builder::new().prefix("leasefs-test-").tempdir();
        let scratch = scratch.unwrap().keep().canonicalize().unwrap();
        let repo = Self {
            root: scratch.join("repo"),
            state: scratch.join("state"),
            database_url: None,
            scratch,
            daemons: Mutex::default(),
            lingering: Mutex::default(),
            files_made: AtomicU32::new(0),
        };
        for (name, text) in [(".gitignore", "build/\n*.log\n")].iter().chain(files) {
            let path = repo.root.join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let identity = "[user]\nname = Test\nemail = test@example.com\n";
        fs::write(repo.scratch.join(".gitconfig"), identity).unwrap();
        repo.session("setup")
            .ok("git init -q -b main && git add -A && git commit -qm start");
        repo
    }

    pub fn mounted(files: &[(&str, &str)]) -> Self {
        let repo = Self::new(files);
        repo.mount();
        repo
    }

    /// [`SHOP`], mounted, with `policy` as its `leasefs.toml`.
    pub fn shop(policy: &str) -> Self {
        Self::mounted(&[("shop.py", SHOP), ("leasefs.toml", policy)])
    }

    pub fn mount(&self) {
        self.mount_folder(&self.root);
    }

    /// Mounts another checkout in the scratch folder, in place.
    pub fn mount_folder(&self, folder: &Path) {
        let mut mount = self.command(BINARY);
        let mounted = Running::start(mount.args(["mount", "--json"]).arg(folder)).finish();
        let pid = mounted.succeeded().json()["pid"].as_i64().unwrap();
        let pid = Pid::from_raw(pid.try_into().unwrap()).unwrap();
        let daemon = pidfd_open(pid, PidfdFlags::empty()).unwrap();
        self.daemons.lock().unwrap().push(daemon);
    }

    pub fn unmount(&self) {
        let mut unmount = self.command(BINARY);
        Running::start(unmount.arg("unmount").arg(&self.root))
            .finish()
            .succeeded();
    }

    /// Signals the daemon that was mounted last.
    pub fn signal_daemon(&self, signal: Signal) {
        pidfd_send_signal(self.daemons.lock().unwrap().last().unwrap(), signal).unwrap();
    }

    /// `kill -9` of that daemon. It returns once the mount is dead.
    pub fn kill_daemon(&self) {
        self.signal_daemon(Signal::KILL);
        let daemons = self.daemons.lock().unwrap();
        assert!(process::exits_in_time(daemons.last().unwrap()));
    }

    /// `program` in the scratch folder, with nothing of the test's own environment but `PATH`.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut path = Path::new(BINARY).parent().unwrap().as_os_str().to_owned();
        path.push(":");
        path.push(std::env::var_os("PATH").unwrap());
        let mut command = Command::new(program);
        command
            .current_dir(&self.scratch)
            .env_clear()
            .env("PATH", path)
            .env("HOME", &self.scratch)
            .env("LEASEFS_HOME", &self.state)
            .envs(
                self.database_url
                    .iter()
                    .map(|url| ("LEASEFS_DATABASE_URL", url)),
            )
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("LANG", "C.UTF-8");
        command
    }

    /// A named session that works at the repository's root.
    pub fn session(&self, name: &str) -> Session<'_> {
        Session::new(self, name)
    }

    /// Runs `script` in the scratch folder, outside the mount, with no session name.
    pub fn run_outside(&self, script: &str) -> Ran {
        Running::start(self.command("bash").args(["-c", script])).finish()
    }

    /// Runs `script` with no session name, no terminal and none of the test's ancestors.
    pub fn stranger(&self, script: &str) -> Ran {
        self.stranger_in("bash", script)
    }

    /// As `stranger`, below a copy of bash that is called `program`: a stand-in for an agent.
    pub fn stand_in(&self, program: &str, script: &str) -> Ran {
        let copy = quote(self.scratch.join(program).to_str().unwrap());
        self.run_outside(&format!("[ -e {copy} ] || cp \"$BASH\" {copy}"))
            .succeeded();
        self.stranger_in(self.scratch.join(program).to_str().unwrap(), script)
    }

    /// As `stranger`, on a terminal. Both output streams arrive as `stdout`.
    pub fn person(&self, script: &str) -> Ran {
        self.stranger(&on_a_terminal(script))
    }

    /// As `person`, left running. What is sent to it is typed at its terminal.
    pub fn start_person(&self, script: &str) -> Running {
        self.detach("bash", &on_a_terminal(script))
    }

    fn stranger_in(&self, shell: &str, script: &str) -> Ran {
        let mut running = self.detach(shell, script);
        let ran = running.wait();
        self.lingering.lock().unwrap().push(running);
        ran
    }

    fn detach(&self, shell: &str, script: &str) -> Running {
        let mut setsid = self.command("setsid");
        setsid.args(["--fork", shell]);
        Running::start_detached(setsid, &self.root, script, self.outside_file(""))
    }

    /// A new file outside the mount that holds `content`.
    pub fn outside_file(&self, content: impl AsRef<[u8]>) -> PathBuf {
        let number = self.files_made.fetch_add(1, Ordering::Relaxed);
        let path = self.scratch.join(format!("file-{number}"));
        fs::write(&path, content).unwrap();
        path
    }

    /// What a file holds now, read by a session that never writes.
    pub fn text(&self, path: &str) -> String {
        self.session("observer").read(path)
    }

    pub fn status(&self) -> Value {
        self.session("observer").json("leasefs status --json")
    }

    /// The names of the nodes that `session` holds, sorted, such as `Cart.total`.
    pub fn held(&self, session: &str) -> Vec<String> {
        let status = self.status();
        let leases = status["leases"].as_array().unwrap().iter();
        let mut names: Vec<_> = leases
            .filter(|lease| lease["session"] == session)
            .map(|lease| lease["address"].as_str().unwrap())
            .map(|address| address.split_once("::").map_or(address, |(_, name)| name))
            .map(str::to_owned)
            .collect();
        names.sort();
        names
    }

    /// The mounts in the scratch folder, however they were made, outermost first.
    pub fn mount_points(&self) -> Vec<PathBuf> {
        let table = fs::read("/proc/self/mounts").unwrap();
        let lines = table.split(|byte| *byte == b'\n');
        let points = lines.filter_map(|line| line.split(|byte| *byte == b' ').nth(1));
        let mut points: Vec<_> = points.map(without_octal_escapes).collect();
        points.retain(|point| point.starts_with(&self.scratch));
        points.sort();
        points
    }
}

impl Drop for Repo {
    fn drop(&mut self) {
        drop(self.lingering.get_mut().map(std::mem::take));
        if std::thread::panicking() {
            let logs = fs::read_dir(self.state.join("logs")).into_iter().flatten();
            for log in logs.flatten() {
                eprintln!("{}", fs::read_to_string(log.path()).unwrap_or_default());
            }
        }
        for point in self.mount_points().iter().rev() {
            let _ = self.command("fusermount3").arg("-uz").arg(point).output();
        }
        for daemon in self.daemons.get_mut().into_iter().flatten() {
            let _ = pidfd_send_signal(&daemon, Signal::KILL);
            process::exits_in_time(daemon);
        }
        if self.mount_points().is_empty() {
            let _ = fs::remove_dir_all(&self.scratch);
        }
    }
}

fn without_octal_escapes(field: &[u8]) -> PathBuf {
    let mut path = field.to_vec();
    for (escape, byte) in [(br"\040", b' '), (br"\011", b'\t'), (br"\012", b'\n')] {
        while let Some(at) = path.windows(4).position(|window| window == escape) {
            path.splice(at..at + 4, [byte]);
        }
    }
    OsString::from_vec(path).into()
}

fn on_a_terminal(script: &str) -> String {
    format!("SHELL=$BASH script -qfec {} /dev/null", quote(script))
}

/// One word of a shell command.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Waits for something that the daemon does in the background.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE / 2, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}
