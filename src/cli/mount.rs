//! `mount`: checks the folders, starts the daemon, and says what the user should do next.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use leasefs_api::{Failure, RepoPath, Status};
use leasefs_client::{Client, setup};
use leasefs_daemon::front;
use leasefs_host::policy;
use leasefs_mount::MountState;
use serde_json::json;

use super::folders::{
    enclosing_mount, mount_points, nested_checkout, probe, repository_around, resolve, word,
};
use super::output::{complain, say, warn};
use super::{Format, Outcome, detach, occupants};

#[derive(clap::Args)]
pub struct Mount {
    /// The folder to govern [default: the repository around the working directory]
    #[arg(value_hint = clap::ValueHint::DirPath)]
    dir: Option<PathBuf>,
    /// Serve it at this empty folder, in place of over itself
    #[arg(long, value_name = "FOLDER", value_hint = clap::ValueHint::DirPath)]
    at: Option<PathBuf>,
    /// Stay attached until Ctrl-C or `leasefs unmount`
    #[arg(long)]
    foreground: bool,
    #[command(flatten)]
    format: Format,
}

/// A mount that has passed every check that can be made from outside the daemon.
struct Plan {
    root: PathBuf,
    mount_point: PathBuf,
    /// A dead mount was cleared away first.
    recovered: bool,
    lacks_git_hook: bool,
    /// The root is a subfolder of a checkout.
    is_below_git: bool,
}

impl Mount {
    pub fn run(self) -> Outcome {
        // Even resolving a path inside a mount waits for its front.
        let named = [
            Some(self.dir.as_deref().unwrap_or(Path::new("."))),
            self.at.as_deref(),
        ];
        for folder in named.into_iter().flatten() {
            require_answer(folder)?;
        }
        let root = match &self.dir {
            Some(dir) => resolve(dir)?,
            None => repository_around(&resolve(Path::new("."))?)?,
        };
        let mount_point = self.at.as_deref().map_or(Ok(root.clone()), resolve)?;
        let state_home = leasefs_host::folders::state_home().map_err(Failure::from_error)?;
        let state_home = resolve(&state_home)?;
        if state_home.starts_with(&root) || state_home.starts_with(&mount_point) {
            return Err(Failure::Error(format!(
                "leasefs keeps its state in {}, which this mount would cover; mount a repository \
                 further down, or set LEASEFS_HOME to a folder outside it",
                RepoPath(state_home)
            )));
        }
        if mount_point == root
            && let Some(status) = nested_checkout(&root)?
        {
            let plan = Plan {
                is_below_git: false,
                lacks_git_hook: false,
                recovered: false,
                root,
                mount_point,
            };
            return plan.announce_nested(&status, self.format);
        }
        let log = detach::Log::lock(&state_home, &mount_point)?;
        let plan = Plan::check(root, mount_point)?;
        if self.foreground {
            let ready = |warnings: &[String]| {
                drop(log);
                // The mount is up, whether or not anybody is listening.
                let _ = plan.announce(std::process::id(), warnings, self.format);
            };
            front::serve(&plan.root, &plan.mount_point, ready).map_err(Failure::from_error)?;
        } else {
            let started = detach::start(&plan.root, &plan.mount_point, &state_home, &log)?;
            plan.announce(started.pid, &started.warnings, self.format)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Mounts again the mount around `directory`, if its daemon has died.
pub fn revive(directory: &Path) -> Result<(), Failure> {
    let around = enclosing_mount(directory)?;
    let is_dead = |point: &PathBuf| leasefs_mount::state(point) == MountState::Dead;
    around.filter(is_dead).map_or(Ok(()), |it| ensure(&it))
}

/// Mounts the checkout at `root`, unless a live mount serves it. It prints nothing on stdout.
pub fn ensure(root: &Path) -> Result<(), Failure> {
    let is_served = || Client::find_from(root).is_ok();
    if is_served() {
        return Ok(());
    }
    let state_home = leasefs_host::folders::state_home().map_err(Failure::from_error)?;
    let log = detach::Log::lock(&state_home, root)?;
    // Another command may have mounted it while this one waited for the lock.
    if !is_served() {
        Plan::check(root.to_owned(), root.to_owned())?;
        let started = detach::start(root, root, &state_home, &log)?;
        started.warnings.iter().for_each(warn);
        complain(format_args!(
            "leasefs: mounted {}. Run `cd \"$PWD\"` in shells that were inside.",
            RepoPath::from(root)
        ));
    }
    Ok(())
}

impl Plan {
    fn check(root: PathBuf, mount_point: PathBuf) -> Result<Self, Failure> {
        let recovered = clear_dead_mount(&mount_point)? | clear_dead_mount(&root)?;
        require_folder(&root)?;
        // A repository that the mount around it leaves ungoverned can have a mount of its own.
        let is_governed = !root.join(".git").exists() || nested_checkout(&root)?.is_some();
        if let Some(outer) = enclosing_mount(&root)?.filter(|_| is_governed) {
            return Err(Failure::Error(format!(
                "{} is already governed, as part of the mount at {}; work in it as it is",
                RepoPath(root),
                RepoPath(outer)
            )));
        }
        if let Some(inner) = mount_points()?
            .iter()
            .find(|point| point.starts_with(&root))
        {
            return Err(Failure::Error(format!(
                "this mount would cover the one at {}; run `leasefs unmount {}` first",
                RepoPath::from(inner.as_path()),
                word(inner)
            )));
        }
        policy::load(&root).map_err(Failure::from_error)?;
        if mount_point != root {
            prepare_mount_point(&root, &mount_point)?;
        }
        Ok(Self {
            is_below_git: !root.join(".git").exists() && repository_around(&root)? != root,
            lacks_git_hook: setup::lacks_git_hook(&root),
            root,
            mount_point,
            recovered,
        })
    }

    fn announce_nested(&self, status: &Status, format: Format) -> Outcome {
        if format.json {
            self.announce(status.mount.pid, &status.warnings, format)?;
        } else {
            let root = &status.mount.root;
            say(format_args!(
                "{root} is governed already, by the mount around it."
            ))?;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn announce(&self, pid: u32, warnings: &[String], format: Format) -> Result<(), Failure> {
        let mut bypassing = occupants::bypassing(&self.root, &self.mount_point);
        bypassing.retain(|occupant| occupant.pid != pid);
        let root = RepoPath(self.root.clone());
        let mount_point = RepoPath(self.mount_point.clone());
        if format.json {
            return say(json!({
                "root": mount_point,
                "source": root,
                "pid": pid,
                "recovered": self.recovered,
                "warnings": warnings,
                "bypassing": bypassing,
            }));
        }
        if root == mount_point {
            say(format_args!("Mounted {root}."))?;
        } else {
            say(format_args!("Mounted {root} at {mount_point}."))?;
        }
        if self.recovered {
            say(
                "It replaces a mount whose daemon had stopped. Run `cd \"$PWD\"` in shells that were inside.",
            )?;
        }
        if self.is_below_git {
            say(
                "Git does not look above a mount for its repository; to use it inside, `export GIT_DISCOVERY_ACROSS_FILESYSTEM=1`.",
            )?;
        }
        if self.lacks_git_hook {
            say("`leasefs init` sets up your agents, so that they are told of collisions sooner.")?;
        }
        warnings.iter().for_each(warn);
        if !bypassing.is_empty() {
            warn(occupants::bypass_warning(&bypassing, &root, &mount_point));
        }
        Ok(())
    }
}

/// Fails if the folder is in a mount whose front has been stopped.
fn require_answer(folder: &Path) -> Result<(), Failure> {
    let touch = |folder: &Path| {
        let around = resolve(folder).and_then(|folder| enclosing_mount(&folder));
        around
            .ok()
            .flatten()
            .map(|point| leasefs_mount::state(&point))
    };
    probe(folder, touch).map(drop).ok_or_else(|| {
        Failure::Error(format!(
            "{} is in a mount that does not answer; if its daemon was stopped, continue it with \
             `kill -CONT`, or else end it and mount again",
            RepoPath::from(folder)
        ))
    })
}

/// Whether there was a dead mount to clear. A live one is an error.
fn clear_dead_mount(folder: &Path) -> Result<bool, Failure> {
    match leasefs_mount::state(folder) {
        MountState::NotMounted => Ok(false),
        MountState::Dead => {
            leasefs_mount::unmount(folder, true).map_err(Failure::from_error)?;
            Ok(true)
        }
        MountState::Live => Err(Failure::Error(format!(
            "{} is already mounted; work in it as it is, or run `leasefs unmount {}` first",
            RepoPath::from(folder),
            word(folder)
        ))),
    }
}

fn require_folder(root: &Path) -> Result<(), Failure> {
    fs::read_dir(root).map(drop).map_err(|error| {
        Failure::Error(format!(
            "cannot mount {}: {error}; give the folder that holds the repository",
            RepoPath::from(root)
        ))
    })
}

fn prepare_mount_point(root: &Path, mount_point: &Path) -> Result<(), Failure> {
    let unfit = |cause: &dyn std::fmt::Display| {
        Failure::Error(format!(
            "cannot mount at {}: {cause}; give --at an empty folder outside the repository",
            RepoPath::from(mount_point)
        ))
    };
    if mount_point.starts_with(root) {
        return Err(unfit(&"it is inside the folder that it would serve"));
    }
    let entries = fs::create_dir_all(mount_point).and_then(|()| fs::read_dir(mount_point));
    match entries.map_err(|error| unfit(&error))?.next() {
        Some(_) => Err(unfit(&"the mount would hide the files that are there")),
        None => Ok(()),
    }
}
