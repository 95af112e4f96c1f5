//! `workspace`, and Claude Code's hooks for worktrees.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use leasefs_api::Failure;
use leasefs_client::working_directory;
use leasefs_client::workspace::{self, Added, Error, Options, Project, Take};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::folders::resolve;
use super::output::{complain, say, write_out};
use super::{Format, Outcome, mount, progress};

#[derive(clap::Subcommand)]
pub enum Workspace {
    /// Make a worktree on branch NAME, with the main checkout's ignored files, and print its path
    Add {
        /// The name of the workspace, and of its new or existing branch
        name: String,
        #[command(flatten)]
        options: AddOptions,
        #[command(flatten)]
        format: Format,
    },
    /// Make a worktree that another tool created into a workspace
    Attach {
        /// The worktree [default: the one around the working directory]
        #[arg(value_hint = clap::ValueHint::DirPath)]
        dir: Option<PathBuf>,
        #[command(flatten)]
        format: Format,
    },
    /// Show each workspace, and how it stands against its base
    List(Format),
    /// Print a workspace's path
    Path {
        #[arg(id = "workspace", value_name = "NAME")]
        name: String,
        #[command(flatten)]
        format: Format,
    },
    /// Remove a workspace, and its branch if that has landed
    Remove {
        #[arg(
            id = "workspace",
            value_name = "NAME",
            required_unless_present = "landed"
        )]
        name: Option<String>,
        /// Remove it even with uncommitted work or a running agent
        #[arg(long)]
        force: bool,
        /// Remove every idle workspace whose commits its base has, even squashed
        #[arg(long, conflicts_with_all = ["workspace", "force"])]
        landed: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Bring back a workspace that was removed in the last 14 days, with its uncommitted work
    Restore {
        #[arg(id = "removed", value_name = "NAME")]
        name: String,
        #[command(flatten)]
        format: Format,
    },
    /// Print the names that shell completion offers
    #[command(hide = true)]
    Names {
        #[arg(long)]
        removed: bool,
    },
}

#[derive(Clone, Default, clap::Args)]
pub struct AddOptions {
    /// Start a new branch at this revision; a branch named here is the base [default: HEAD]
    #[arg(long, value_name = "REV")]
    from: Option<String>,
    /// Move your uncommitted work, or this ended session's, out of this checkout into the workspace
    #[arg(long, value_name = "SESSION", num_args = 0..=1, default_missing_value = "")]
    take: Option<String>,
    /// Make a competing attempt at this workspace's task; rivals are not refused over each other
    #[arg(long, value_name = "WORKSPACE")]
    rival_of: Option<String>,
}

impl Workspace {
    pub fn run(self) -> Outcome {
        let directory = match &self {
            Self::Attach { dir: Some(dir), .. } => resolve(dir)?,
            _ => working_directory()?,
        };
        let project = &match self {
            Self::Add { .. } | Self::Restore { .. } => mounted(&directory)?,
            _ => Project::around(&directory)?,
        };
        match self {
            Self::Add {
                name,
                options,
                format,
            } => show(&add(project, &name, options)?, format),
            Self::Attach { format, .. } => {
                let attached = noted(progress::showing(|it| workspace::attach(project, it))?);
                mount::ensure(&attached.workspace.path)?;
                show(&attached, format)
            }
            Self::List(format) => print(&workspace::summaries(project)?, format),
            Self::Path { name, format } => {
                let (workspace, notes) = (project.find(&name)?, Vec::new());
                show(&Added { workspace, notes }, format)
            }
            Self::Remove {
                name,
                force,
                format,
                ..
            } => {
                let removal = progress::showing(|progress| match name {
                    Some(name) => workspace::remove(project, &name, force, progress),
                    None => workspace::remove_landed(project, progress),
                });
                print(&removal?, format)
            }
            Self::Restore { name, format } => {
                let restored = progress::showing(|it| workspace::restore(project, &name, it))?;
                show(&noted(restored), format)
            }
            Self::Names { removed } => {
                let records = match removed {
                    true => Vec::from_iter(
                        workspace::restorable(project)
                            .into_iter()
                            .map(|it| it.record),
                    ),
                    false => Vec::from_iter(project.workspaces().into_iter().map(|it| it.record)),
                };
                records.iter().try_for_each(|it| say(&it.name))?;
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

/// The workspace of that name, which is mounted and made as needed.
pub fn open(
    directory: &Path,
    name: &str,
    options: AddOptions,
) -> Result<workspace::Workspace, Failure> {
    let project = mounted(directory)?;
    // Running the same command again is fine, but work that was to be taken must not stay behind.
    let may_exist = options.take.is_none();
    let found = match project.find(name) {
        Ok(found) if may_exist => found,
        _ => match add(&project, name, options) {
            Err(Error::Exists(..)) if may_exist => project.find(name)?,
            added => added?.workspace,
        },
    };
    mount::ensure(&found.path)?;
    Ok(found)
}

#[derive(Deserialize)]
#[serde(tag = "hook_event_name")]
enum Hook {
    WorktreeCreate { cwd: PathBuf, name: String },
    WorktreeRemove { worktree_path: PathBuf },
}

/// Answers Claude Code's `WorktreeCreate` or `WorktreeRemove`.
pub fn hook() -> Outcome {
    let hook = serde_json::from_reader(io::stdin().lock()).map_err(|error| {
        Failure::Error(format!(
            "the input is no worktree event ({error}); this command is for Claude Code to run, as \
             set up by `leasefs init`"
        ))
    })?;
    match hook {
        Hook::WorktreeCreate { cwd, name } => {
            print_path(&open(&cwd, &name, AddOptions::default())?.path)
        }
        Hook::WorktreeRemove { worktree_path } => {
            let project = Project::around(&worktree_path)?;
            let mut all = project.workspaces().into_iter();
            if let Some(found) = all.find(|it| it.path == project.here.top) {
                complain(workspace::discard(&project, &found)?);
            }
            Ok(ExitCode::SUCCESS)
        }
    }
}

fn mounted(directory: &Path) -> Result<Project, Failure> {
    // Git cannot find the repository in a mount whose daemon has died.
    mount::revive(directory)?;
    let project = Project::around(directory)?;
    mount::ensure(&project.main)?;
    Ok(project)
}

fn add(project: &Project, name: &str, options: AddOptions) -> Result<Added, Error> {
    let take = |session: String| match session.is_empty() {
        true => Take::Own,
        false => Take::Session(session),
    };
    let options = Options {
        from: options.from,
        take: options.take.map(take),
        rival_of: options.rival_of,
    };
    progress::showing(|progress| workspace::add(project, name, &options, progress)).map(noted)
}

fn noted(added: Added) -> Added {
    for note in &added.notes {
        complain(format_args!("leasefs: {note}"));
    }
    added
}

fn show(added: &Added, format: Format) -> Outcome {
    if !format.json {
        return print_path(&added.workspace.path);
    }
    say(added.json()?)?;
    Ok(ExitCode::SUCCESS)
}

fn print_path(path: &Path) -> Outcome {
    write_out(&[path.as_os_str().as_encoded_bytes(), b"\n"].concat())?;
    Ok(ExitCode::SUCCESS)
}

fn print(answer: &(impl Serialize + std::fmt::Display), format: Format) -> Outcome {
    match format.json {
        true => say(json!(answer))?,
        false => say(answer)?,
    }
    Ok(ExitCode::SUCCESS)
}
