//! A workspace's diff, and Land, Remove and Restore. Each button has a plan, which its dialog shows
//! and whose digest binds it.

use leasefs_api::{Failure, Request, Status, printable_lines};
use leasefs_client::git::{Console, copy_index};
use leasefs_client::workspace::{self, Obstacle, Project, Summary, Workspace};
use leasefs_client::{Client, land};
use leasefs_host::policy;
use leasefs_host::workspace::removed::Removed;
use serde::Deserialize;

use super::actions::{Cancel, Outcome, failure_after};

const MOST_COMMITS: &str = "--max-count=50";

/// Each file's name and unified diff.
pub type Diffs = Vec<(String, String)>;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", tag = "action")]
pub enum WorkspaceAction {
    Land {
        workspace: String,
        shown: String,
        /// Any value ticks it.
        squash: Option<String>,
    },
    Remove {
        workspace: String,
        shown: String,
    },
    Restore {
        workspace: String,
        shown: String,
    },
}

pub struct Landing {
    pub summary: Summary,
    pub tip: String,
    /// The subjects, newest first.
    pub commits: Vec<String>,
    pub diffs: Diffs,
    pub check_command: Option<String>,
}

pub struct Removal {
    pub summary: Summary,
    pub tip: String,
    pub uncommitted: Diffs,
    /// What else would stop a plain removal.
    pub warnings: Vec<&'static str>,
}

fn find(client: &Client, name: &str) -> Result<(Workspace, Summary), Failure> {
    let workspace = workspace::find(client.root(), name)?;
    let status: Status = client.ask(Request::BriefStatus)?;
    let mut summary = workspace.summary(Some(&status))?;
    // The dashboard's own git commands count as this session's.
    summary.sessions.retain(|it| *it != status.you.session);
    Ok((workspace, summary))
}

fn digest(parts: &impl serde::Serialize) -> String {
    blake3::hash(&serde_json::to_vec(parts).unwrap_or_default()).to_string()
}

impl Landing {
    pub fn plan(client: &Client, name: &str) -> Result<Self, Failure> {
        let (workspace, summary) = find(client, name)?;
        let git = workspace.git();
        let (tip, fork) = (git.word(&["rev-parse", "HEAD"])?, fork(&workspace));
        let log = [
            "log",
            "--no-show-signature",
            MOST_COMMITS,
            "--format=%s",
            &format!("{fork}..{tip}"),
            "--",
        ];
        let commits = String::from_utf8_lossy(&git.output(&log, b"")?).into_owned();
        Ok(Self {
            commits: commits.lines().map(str::to_owned).collect(),
            diffs: diffs(&workspace, &fork, Some(&tip))?,
            check_command: policy::load(client.root())
                .map_err(Failure::from_error)?
                .check_command,
            summary,
            tip,
        })
    }

    pub fn digest(&self) -> String {
        digest(&(
            &self.tip,
            &self.summary.base,
            &self.diffs,
            &self.check_command,
        ))
    }
}

impl Removal {
    pub fn plan(client: &Client, name: &str) -> Result<Self, Failure> {
        let (workspace, summary) = find(client, name)?;
        let tip = workspace.git().word(&["rev-parse", "HEAD"])?;
        let uncommitted = diffs(&workspace, &tip, None)?;
        let obstacles = workspace::obstacles(&workspace, &summary).into_iter();
        let warnings = obstacles.filter_map(|it| match it {
            Obstacle::OnNoBranch => Some("It has commits that no branch holds."),
            Obstacle::Locked => Some("Someone has locked it against removal."),
            // The summary has these.
            Obstacle::Uncommitted | Obstacle::InUse(_) => None,
        });
        Ok(Self {
            warnings: warnings.collect(),
            summary,
            tip,
            uncommitted,
        })
    }

    pub fn digest(&self) -> String {
        digest(&(
            &self.tip,
            self.summary.landed,
            &self.summary.sessions,
            &self.uncommitted,
            &self.warnings,
        ))
    }

    /// Its dialog has then warned of what would stop a plain removal.
    pub fn is_forced(&self) -> bool {
        self.summary.dirty || !self.summary.sessions.is_empty() || !self.warnings.is_empty()
    }
}

/// The one of that name which `restore` would bring back.
pub fn removed(client: &Client, name: &str) -> Result<Removed, Failure> {
    let mut all = workspace::restorable(&Project::around(client.root())?).into_iter();
    Ok((all.rfind(|it| it.record.name == name))
        .ok_or_else(|| workspace::Error::NotRemoved(name.to_owned()))?)
}

pub fn perform(
    client: &Client,
    action: WorkspaceAction,
    cancel: Cancel,
) -> Result<Outcome, Failure> {
    let project = Project::around(client.root())?;
    let message = match action {
        WorkspaceAction::Land {
            workspace,
            shown,
            squash,
        } => {
            let plan = Landing::plan(client, &workspace)?;
            if plan.digest() != shown {
                return Ok(Outcome::Changed);
            }
            let options = land::Options {
                name: workspace,
                squash: squash.is_some(),
                tip: Some(plan.tip),
                ..land::Options::default()
            };
            let console = Console::capturing(cancel).map_err(Failure::from_error)?;
            match land::land(client, &options, &console) {
                Ok(landed) => landed.to_string(),
                Err(land::LandError::Changed) => return Ok(Outcome::Changed),
                Err(error) => return Err(failure_after("", Failure::from(error))),
            }
        }
        WorkspaceAction::Remove { workspace, shown } => {
            let plan = Removal::plan(client, &workspace)?;
            if plan.digest() != shown {
                return Ok(Outcome::Changed);
            }
            workspace::remove(&project, &workspace, plan.is_forced(), &|_| {})?.to_string()
        }
        WorkspaceAction::Restore { workspace, shown } => {
            if removed(client, &workspace)?.at.to_string() != shown {
                return Ok(Outcome::Changed);
            }
            let notes = workspace::restore(&project, &workspace, &|_| {})?.notes;
            printable_lines(
                &[vec![format!("Restored {workspace}.")], notes]
                    .concat()
                    .join("\n"),
            )
        }
    };
    Ok(Outcome::Done(message))
}

/// All that the workspace differs by from its base, committed or not.
pub fn changes(client: &Client, name: &str) -> Result<Diffs, Failure> {
    let workspace = workspace::find(client.root(), name)?;
    diffs(&workspace, &fork(&workspace), None)
}

fn fork(workspace: &Workspace) -> String {
    let fork = workspace
        .git()
        .word(&["merge-base", &workspace.record.base, "HEAD"]);
    // The base may have been deleted.
    fork.unwrap_or_else(|_| workspace.record.start.clone())
}

/// Without `to`, it is up to the files as they are, new ones too. The workspace's index is left alone.
fn diffs(workspace: &Workspace, from: &str, to: Option<&str>) -> Result<Diffs, Failure> {
    let settings = [
        "core.quotePath=false",
        "core.splitIndex=false",
        "core.bigFileThreshold=1m",
    ];
    let scratch = tempfile::tempdir().map_err(Failure::from_error)?;
    let index = scratch.path().join("index");
    let git = workspace.git().with_settings(&settings).with_index(&index);
    copy_index(&workspace.git_dir.join("index"), &index).map_err(Failure::from_error)?;
    if to.is_none() {
        git.ask(
            &[
                "add",
                "--intent-to-add",
                "--ignore-removal",
                "--ignore-errors",
                ".",
            ],
            b"",
        )?;
    }
    // Plumbing, so that no setting of the user's changes the form.
    let command = if to.is_some() {
        "diff-tree"
    } else {
        "diff-index"
    };
    let arguments = [command, "--patch", "--no-prefix", "--full-index", from].into_iter();
    let patch = git.output(&Vec::from_iter(arguments.chain(to).chain(["--"])), b"")?;
    Ok(by_file(&String::from_utf8_lossy(&patch)))
}

fn by_file(patch: &str) -> Diffs {
    let file = |section: &str| {
        // The header has the name twice.
        let (names, rest) = section.split_once('\n')?;
        let name = names.get(..names.len() / 2)?;
        let (head, hunks) = rest.split_at(rest.find("\n@@").map_or(rest.len(), |at| at + 1));
        // Only the ids tell one version of a binary file from another.
        let is_noise = |line: &str| {
            line.starts_with("--- ")
                || line.starts_with("+++ ")
                || (line.starts_with("index ") && !hunks.is_empty())
        };
        let head = head.split_inclusive('\n').filter(|line| !is_noise(line));
        Some((name.to_owned(), String::from_iter(head) + hunks))
    };
    format!("\n{patch}")
        .split("\ndiff --git ")
        .filter_map(file)
        .collect()
}
