//! `check`: runs the project's tests on everyone's changes together, and finds the smallest sets of
//! changes that fail.

mod changes;
mod command;
mod memory;
mod report;
mod search;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{env, io};

use jiff::Timestamp;
use leasefs_api::{FailingSet, Failure, Request, printable, quoted};
use leasefs_host::policy::{self, Policy, PolicyError};

use crate::git::{Console, Git, GitError};
use crate::merge::{Merged, Merger};
use crate::view::{Shows, View, ViewError};
use crate::workspace::Project;
use crate::{Client, workspace};
use changes::{Group, Snapshot};
pub use command::CommandOptions;
pub(crate) use command::{CheckCommand, quote};
use memory::{KnownRuns, Runs};
pub use memory::{LastResult, last_results};
pub use report::{Outcome, Problem, Report};
use search::{Set, Tester};

/// How long edits must have paused before `watch` checks them.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// While nothing changes, `watch` rests for as long as a look takes, up to this.
const LONGEST_REST: Duration = Duration::from_secs(10);
const STEP: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Workspaces, or sessions of the main checkout. With none, every change is checked.
    pub names: Vec<String>,
    pub command: CommandOptions,
    /// Runs the command even on files for which the result is known.
    pub fresh: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum CheckError {
    #[error(
        "there is no command to check with; give one, as in `leasefs check -- npm test`, or set \
         `command` under `[check]` in leasefs.toml"
    )]
    NoCommand,
    #[error("the check command cannot be run; check its spelling and your PATH\n{}", quote(.0))]
    NotStarted(String),
    #[error(
        "there is no workspace or session named {}; `leasefs workspace list` and `leasefs status` show them",
        quoted(.0)
    )]
    UnknownName(String),
    #[error(
        "the base of {}, {}, no longer exists; create that branch again, or name the other changes",
        printable(name),
        printable(base)
    )]
    NoBase { name: String, base: String },
    #[error("it was cancelled")]
    Cancelled,
    #[error("cannot run the check: {0}")]
    Io(io::Error),
    #[error(transparent)]
    Policy(#[from] PolicyError),
    #[error(transparent)]
    View(#[from] ViewError),
    #[error(transparent)]
    Git(#[from] GitError),
    #[error(transparent)]
    Workspace(#[from] workspace::Error),
    #[error(transparent)]
    Request(#[from] Failure),
}

impl From<io::Error> for CheckError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::Interrupted => Self::Cancelled,
            _ => Self::Io(error),
        }
    }
}

impl From<CheckError> for Failure {
    fn from(error: CheckError) -> Self {
        Self::from_error(error)
    }
}

/// The main checkout, wherever the caller is, and the check that applies to it.
pub(crate) struct Context {
    pub client: Client,
    pub project: Project,
    pub policy: Policy,
    pub command: Option<CheckCommand>,
}

impl Context {
    pub fn around(caller: &Client, options: &CommandOptions) -> Result<Self, CheckError> {
        let project = Project::around(caller.root())?;
        let client = match project.main == project.here.top {
            true => caller.clone(),
            false => Client::find_from(&project.main)?,
        };
        let policy = policy::load(client.root())?;
        let directory = caller.directory();
        let inside = directory.strip_prefix(caller.root()).map(PathBuf::from);
        let folders = [PathBuf::new(), inside.unwrap_or_default()];
        let folders = folders.map(|it| client.root().join(it).components().collect());
        let command = CheckCommand::choose(options, &policy, folders);
        Ok(Self {
            client,
            project,
            policy,
            command,
        })
    }
}

pub fn check(caller: &Client, options: &Options, console: &Console) -> Result<Report, CheckError> {
    Check::prepare(caller, options)?.run(console)
}

/// Checks again whenever edits have paused, until the console is cancelled.
pub fn watch(
    caller: &Client,
    options: &Options,
    console: &Console,
    mut on_report: impl FnMut(&Report),
) -> Result<(), CheckError> {
    let (mut seen, mut checked) = (None, None);
    loop {
        let start = Instant::now();
        let check = Check::prepare(caller, options);
        let look = start.elapsed();
        let report = check.and_then(|check| {
            let now = Some(check.snapshot.fingerprint());
            let is_due = std::mem::replace(&mut seen, now) == now
                && std::mem::replace(&mut checked, now) != now;
            is_due.then(|| check.run(console)).transpose()
        });
        match report {
            Ok(report) => report.iter().for_each(&mut on_report),
            Err(CheckError::Cancelled) => return Ok(()),
            // A workspace may have been removed while it was being read.
            Err(error @ (CheckError::Git(_) | CheckError::Workspace(_)))
                if seen.is_some() && caller.root().join(".git").exists() =>
            {
                console.say(format_args!("leasefs: warning: {error}"));
            }
            Err(error) => return Err(error),
        }
        let rest = match seen == checked {
            true => look.clamp(SHORTEST_PAUSE, LONGEST_REST),
            false => SHORTEST_PAUSE,
        };
        if leasefs_mount::poll(rest, STEP, || console.is_cancelled().then_some(())).is_some() {
            return Ok(());
        }
    }
}

/// The changes as they were at one moment, and a view to test them in.
struct Check<'a> {
    options: &'a Options,
    context: Context,
    view: View,
    snapshot: Snapshot,
}

impl<'a> Check<'a> {
    fn prepare(caller: &Client, options: &'a Options) -> Result<Self, CheckError> {
        let context = Context::around(caller, &options.command)?;
        context.command.as_ref().ok_or(CheckError::NoCommand)?;
        let view = View::take(&context.client)?;
        let snapshot = Snapshot::take(&context, view.repository(), &options.names)?;
        Ok(Self {
            options,
            context,
            view,
            snapshot,
        })
    }

    fn run(mut self, console: &Console) -> Result<Report, CheckError> {
        let (client, repository) = (&self.context.client, self.view.repository());
        let git = repository
            .git
            .moved_to(&repository.git_dir, &repository.top);
        let mut known = if self.options.fresh {
            KnownRuns::new()
        } else {
            memory::known_runs(client)
        };
        let mut report = Report::default();
        for group in &self.snapshot.groups {
            let mut runner = Runner {
                context: &self.context,
                git: &git,
                view: &mut self.view,
                known: &mut known,
                report: &mut report,
                trees: BTreeMap::new(),
                failed_now: BTreeSet::new(),
                has_run_base: false,
                group,
                console,
            };
            runner.find_problems()?;
        }
        let names = self.snapshot.groups.iter().flat_map(|it| &it.changes);
        report.checked = Vec::from_iter(BTreeSet::from_iter(names.map(|it| it.name.clone())));
        memory::store_runs(client, &known);
        memory::store_results(client, &report, self.options.names.is_empty());

        let of = |outcomes: &'static [Outcome]| {
            report
                .problems
                .iter()
                .filter(|it| outcomes.contains(&it.outcome))
        };
        let mut checked = self.snapshot.names;
        checked.retain(|name| !of(&[Outcome::BaseFails]).any(|it| it.names.contains(name)));
        let failing = of(&[Outcome::FailsAlone, Outcome::FailsTogether]).map(|it| FailingSet {
            names: it.names.clone(),
            output: it.output.clone(),
        });
        client.call(Request::Checked {
            checked,
            failures: failing.collect(),
        })?;
        Ok(report)
    }
}

/// Tests sets of one group's changes.
struct Runner<'a> {
    context: &'a Context,
    git: &'a Git,
    group: &'a Group,
    console: &'a Console,
    view: &'a mut View,
    known: &'a mut KnownRuns,
    report: &'a mut Report,
    trees: BTreeMap<Set, Merged>,
    /// The keys of the runs that have failed in this check.
    failed_now: BTreeSet<String>,
    has_run_base: bool,
}

impl Runner<'_> {
    fn find_problems(&mut self) -> Result<(), CheckError> {
        let group = self.group;
        let found = search::search(group.changes.len(), group.rivals(), self)?;
        let problem = |outcome, set: &Set, paths, output| Problem {
            outcome,
            names: group.names(set),
            base: group.base_name.clone(),
            paths,
            output,
        };
        for set in &found.unmergeable {
            let paths = self.tree(set)?.err().unwrap_or_default();
            self.report
                .add(problem(Outcome::Unmergeable, set, paths, String::new()));
        }
        for set in &found.failing {
            let outcome = if group.names(set).len() == 1 {
                Outcome::FailsAlone
            } else {
                Outcome::FailsTogether
            };
            let output = self.last_failure(set)?.map(|it| it.output);
            self.report.add(problem(
                outcome,
                set,
                Vec::new(),
                output.unwrap_or_default(),
            ));
        }
        if found.base_fails
            && let Some(failure) = self.last_failure(&Set::new())?
        {
            if failure.could_not_start {
                return Err(CheckError::NotStarted(failure.output));
            }
            let all = (0..group.changes.len()).collect();
            self.report.add(problem(
                Outcome::BaseFails,
                &all,
                Vec::new(),
                failure.output,
            ));
            // The cause may lie outside the files, as when a database is down.
            self.known.retain(|key, _| !self.failed_now.contains(key));
        }
        Ok(())
    }

    fn merger(&self) -> Merger<'_> {
        Merger {
            git: self.git,
            policy: &self.context.policy,
        }
    }

    fn tree(&mut self, set: &Set) -> Result<Merged, GitError> {
        if let Some(known) = self.trees.get(set) {
            return Ok(known.clone());
        }
        let merged = self.group.merge(&self.merger(), set)?;
        self.trees.insert(set.clone(), merged.clone());
        Ok(merged)
    }

    fn show(&mut self, tree: &str) -> Result<(), CheckError> {
        let commit = self.merger().commit_for(tree, &[self.group.base()])?;
        Ok(self.view.show(Some(&commit), Shows::Nothing)?)
    }

    /// Stands for all that a run depends on, as far as leasefs can know it. The view must have been shown.
    fn key(&self, tree: &str) -> String {
        let inputs = (
            tree,
            &self.context.command,
            self.view.ignored_stamp(),
            env::var_os("PATH"),
        );
        blake3::hash(format!("{inputs:?}").as_bytes()).to_hex()[..32].to_owned()
    }

    fn last_failure(&mut self, set: &Set) -> Result<Option<command::FailedRun>, GitError> {
        let key = self.tree(set)?.map(|it| self.key(&it)).unwrap_or_default();
        Ok(self.known.get(&key).and_then(|it| it.last_failure.clone()))
    }
}

impl Tester for Runner<'_> {
    type Error = CheckError;

    fn merges(&mut self, set: &Set) -> Result<bool, CheckError> {
        Ok(self.tree(set)?.is_ok())
    }

    fn fails(&mut self, set: &Set, runs: u32) -> Result<bool, CheckError> {
        let command = self.context.command.as_ref().ok_or(CheckError::NoCommand)?;
        let Ok(tree) = self.tree(set)? else {
            return Ok(false);
        };
        let mut is_shown = self.view.ignored_stamp().is_none();
        if is_shown {
            self.show(&tree)?;
        }
        let key = self.key(&tree);
        // Nobody is blamed for a new failure unless the base still passes.
        if set.is_empty()
            && !self.failed_now.is_empty()
            && !std::mem::replace(&mut self.has_run_base, true)
        {
            self.known.remove(&key);
        }
        loop {
            let failures = match self.known.get(&key) {
                Some(known) if known.last_failure.is_none() => return Ok(false),
                Some(known) if known.failures >= runs => return Ok(true),
                known => known.map_or(0, |it| it.failures),
            };
            self.report.runs += 1;
            let (base, names) = (
                printable(&self.group.base_name),
                report::listed(&self.group.names(set)),
            );
            let with = if set.is_empty() {
                "alone".to_owned()
            } else {
                format!("with {names}")
            };
            self.console.say(format_args!(
                "leasefs: run {}: {base} {with}",
                self.report.runs
            ));
            if !std::mem::take(&mut is_shown) {
                self.show(&tree)?;
            }
            let last_failure = command.run(self.view, self.console)?;
            self.report.flaky |= last_failure.is_none() && failures > 0;
            self.failed_now
                .extend(last_failure.as_ref().map(|_| key.clone()));
            let failures = failures + u32::from(last_failure.is_some());
            self.known.insert(
                key.clone(),
                Runs {
                    at: Timestamp::now(),
                    failures,
                    last_failure,
                },
            );
        }
    }
}
