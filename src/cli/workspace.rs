//! `workspace`.

use std::process::ExitCode;

use leasefs_api::Failure;
use leasefs_client::working_directory;
use leasefs_client::workspace::{self, Added, Error, Options, Project};
use serde_json::json;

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
    /// Show each workspace, and how it stands against its base
    List(Format),
    /// Print a workspace's path
    Path {
        #[arg(value_name = "WORKSPACE")]
        name: String,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(clap::Args)]
pub struct AddOptions {
    /// Start a new branch at this revision; a branch named here is the base [default: HEAD]
    #[arg(long, value_name = "REV")]
    from: Option<String>,
    /// Make a competing attempt at this workspace's task; rivals are not refused over each other
    #[arg(long, value_name = "WORKSPACE")]
    rival_of: Option<String>,
}

impl Workspace {
    pub fn run(self) -> Outcome {
        let project = Project::around(&working_directory()?)?;
        match self {
            Self::Add {
                name,
                options,
                format,
            } => {
                let added = add(&mounted(project)?, &name, options)?;
                show(&added.workspace, &added.notes, format)
            }
            Self::List(format) => {
                let listing = workspace::summaries(&project)?;
                if format.json {
                    say(json!(listing))?;
                } else {
                    say(listing)?;
                }
                Ok(ExitCode::SUCCESS)
            }
            Self::Path { name, format } => show(&project.find(&name)?, &[], format),
        }
    }
}

/// The workspace of that name, which is mounted and made as needed.
pub fn open(name: &str, options: AddOptions) -> Result<workspace::Workspace, Failure> {
    let project = mounted(Project::around(&working_directory()?)?)?;
    let found = project
        .find(name)
        .or_else(|_| match add(&project, name, options) {
            Err(Error::Exists(..)) => project.find(name),
            added => added.map(|it| it.workspace),
        })?;
    mount::ensure(&found.path)?;
    Ok(found)
}

fn mounted(project: Project) -> Result<Project, Failure> {
    mount::ensure(&project.main)?;
    Ok(project)
}

fn add(project: &Project, name: &str, options: AddOptions) -> Result<Added, Error> {
    let options = Options {
        from: options.from,
        rival_of: options.rival_of,
    };
    let added = progress::showing(|progress| workspace::add(project, name, &options, progress))?;
    for note in &added.notes {
        complain(format_args!("leasefs: {note}"));
    }
    Ok(added)
}

fn show(workspace: &workspace::Workspace, notes: &[String], format: Format) -> Outcome {
    if format.json {
        let mut summary = json!(workspace.summary(None)?);
        summary["notes"] = json!(notes);
        say(summary)?;
    } else {
        write_out(&[workspace.path.as_os_str().as_encoded_bytes(), b"\n"].concat())?;
    }
    Ok(ExitCode::SUCCESS)
}
