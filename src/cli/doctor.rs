//! `doctor`: checks what leasefs depends on, and sweeps what crashed sessions left.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use leasefs_api::wording::outages::Outage;
use leasefs_api::{Done, RepoPath, Request, printable_lines};
use leasefs_client::Client;
use leasefs_client::setup;
use leasefs_host::folders;
use leasefs_host::policy;
use leasefs_mount::{MountError, MountState};
use rustix::fs::Access;
use rustix::io::Errno;
use serde::Serialize;

use super::detach::Log;
use super::folders::{
    enclosing_mount, mount_points, probe, repository_around, resolve, status_of, word,
};
use super::output::say;
use super::{Format, Outcome, hearing, occupants};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Health {
    Ok,
    Warning,
    /// Exit code 1.
    Problem,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    health: Health,
    /// With the cure, unless all is well.
    detail: String,
}

impl Health {
    fn of(self, check: &'static str, detail: impl ToString) -> Finding {
        Finding {
            check,
            health: self,
            detail: detail.to_string(),
        }
    }
}

impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let health = match self.health {
            Health::Ok => "ok",
            Health::Warning => "warning",
            Health::Problem => "PROBLEM",
        };
        let detail = printable_lines(&self.detail).replace('\n', &format!("\n{:20}", ""));
        write!(f, "{health:<9}{:<11}{detail}", self.check)
    }
}

pub fn run(format: Format) -> Outcome {
    let here = resolve(Path::new("."))?;
    let mount = enclosing_mount(&here)?;
    let mut findings = vec![fuse(), git(), state_folder()];
    findings.extend(hearing::socket_trouble().map(|it| Health::Warning.of("stderr", it)));
    match &mount {
        Some(mount_point) => findings.extend(this_mount(mount_point)),
        None => findings.extend([
            Health::Warning.of("mount", "this folder is not governed; run `leasefs mount`"),
            policy_in(&repository_around(&here)?),
        ]),
    }
    let others = mount_points()?.into_iter();
    let others = others.filter(|point| Some(point) != mount.as_ref());
    findings.extend(others.filter_map(|point| other_mount(&point)));

    if format.json {
        say(serde_json::json!(findings))?;
    } else {
        findings.iter().try_for_each(say)?;
    }
    let ill = findings
        .iter()
        .any(|finding| finding.health == Health::Problem);
    Ok(ExitCode::from(u8::from(ill)))
}

fn fuse() -> Finding {
    let problem = match rustix::fs::access("/dev/fuse", Access::READ_OK | Access::WRITE_OK) {
        Err(Errno::NOENT) => MountError::NoDevice,
        Err(_) => MountError::DeviceForbidden,
        Ok(()) => match version_of("fusermount3") {
            Some(version) => return Health::Ok.of("fuse", version),
            None if rustix::process::geteuid().is_root() => {
                return Health::Ok.of("fuse", "root mounts without fusermount3");
            }
            None => MountError::NoFusermount,
        },
    };
    Health::Problem.of("fuse", problem)
}

fn git() -> Finding {
    match version_of("git") {
        Some(version) => Health::Ok.of("git", version),
        None => Health::Problem.of("git", "git is not on PATH; install it"),
    }
}

fn version_of(program: &str) -> Option<String> {
    let mut command = Command::new(program);
    let output = command.arg("--version").current_dir("/").output().ok()?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn state_folder() -> Finding {
    let home = match folders::state_home() {
        Ok(home) => home,
        Err(error) => return Health::Problem.of("state", error),
    };
    let shown = RepoPath(home.clone());
    if let Err(error) = tempfile::tempfile_in(&home) {
        let cure = "fix that, or set LEASEFS_HOME to another folder";
        return Health::Problem.of("state", format!("cannot write in {shown}: {error}; {cure}"));
    }
    if home
        .metadata()
        .is_ok_and(|found| found.permissions().mode() & 0o077 != 0)
    {
        let cure = format!("run `chmod 700 {}`", word(&home));
        let detail = format!("{shown} holds copies of your code, and others can read it; {cure}");
        return Health::Warning.of("state", detail);
    }
    let files = ignore::WalkBuilder::new(&home)
        .standard_filters(false)
        .build();
    let bytes: u64 = files
        .flatten()
        .flat_map(|file| file.metadata())
        .map(|it| it.len())
        .sum();
    Health::Ok.of(
        "state",
        format!("{shown} holds {:.1} MiB", bytes as f64 / f64::from(1 << 20)),
    )
}

fn policy_in(root: &Path) -> Finding {
    match policy::load(root) {
        Ok(_) if root.join(policy::FILE_NAME).exists() => {
            Health::Ok.of("policy", "leasefs.toml is valid")
        }
        Ok(_) => Health::Ok.of("policy", "the defaults; there is no leasefs.toml"),
        Err(error) => Health::Problem.of("policy", error),
    }
}

fn this_mount(mount_point: &Path) -> Vec<Finding> {
    let status = match probe(mount_point, status_of) {
        Some(Ok(status)) => status,
        Some(Err(failure)) => {
            let detail = format!("{failure}{}", log_hint(mount_point));
            return vec![Health::Problem.of("mount", detail)];
        }
        // The front answers this one alone.
        None if probe(mount_point, leasefs_mount::state) == Some(MountState::Live) => {
            let detail = format!("{}{}", Outage::Silent, log_hint(mount_point));
            return vec![Health::Problem.of("mount", detail)];
        }
        None => return vec![Health::Problem.of("mount", hung(mount_point))],
    };
    let served = format!(
        "{} is served by process {}{}",
        status.mount.root,
        status.mount.pid,
        log_hint(mount_point)
    );
    let mut findings = vec![Health::Ok.of("mount", served)];
    findings.extend(
        status
            .warnings
            .iter()
            .map(|warning| Health::Warning.of("mount", warning)),
    );
    findings.push(policy_in(mount_point));
    if setup::lacks_git_hook(mount_point) {
        let detail =
            "no hook checks commits in worktrees that lie outside this mount; run `leasefs init`";
        findings.push(Health::Warning.of("git", detail));
    }
    findings.extend(hearing::hooks(mount_point).map(|hooks| match hooks {
        Ok(fired) => Health::Ok.of("hooks", fired),
        Err(cure) => Health::Warning.of("hooks", cure),
    }));

    let root = &status.mount.source;
    let mut bypassing = occupants::bypassing(root, mount_point);
    bypassing.retain(|occupant| occupant.pid != status.mount.pid);
    findings.push(if bypassing.is_empty() {
        Health::Ok.of("bypass", "no process is underneath the mount")
    } else {
        Health::Problem.of(
            "bypass",
            occupants::bypass_warning(&bypassing, root, mount_point),
        )
    });

    let swept =
        Client::find_from(mount_point).and_then(|client| client.ask::<Done>(Request::Sweep));
    findings.push(match swept {
        Ok(done) => Health::Ok.of("sessions", done.message),
        Err(failure) => Health::Problem.of("sessions", failure),
    });
    findings
}

/// Trouble elsewhere is worth knowing, but no problem for this folder.
fn other_mount(mount_point: &Path) -> Option<Finding> {
    let (shown, word) = (RepoPath::from(mount_point), word(mount_point));
    let (health, detail) = match probe(mount_point, leasefs_mount::state) {
        Some(MountState::NotMounted) => return None,
        Some(MountState::Live) => (Health::Ok, format!("{shown} is mounted")),
        Some(MountState::Dead) => (
            Health::Warning,
            format!("the daemon behind {shown} has stopped; run `leasefs mount {word}`"),
        ),
        None => (Health::Warning, hung(mount_point)),
    };
    Some(health.of("elsewhere", detail))
}

fn hung(mount_point: &Path) -> String {
    format!(
        "the daemon behind {} does not answer; run `leasefs unmount --lazy {}`, end the daemon, \
         and mount again{}",
        RepoPath::from(mount_point),
        word(mount_point),
        log_hint(mount_point)
    )
}

/// A mount in the foreground logs to its terminal, and leaves this file empty.
fn log_hint(mount_point: &Path) -> String {
    let log = folders::state_home().map(|home| RepoPath(Log::path(&home, mount_point)));
    log.map(|log| format!(". Its log is {log}"))
        .unwrap_or_default()
}
