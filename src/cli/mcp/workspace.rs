//! The `workspace` tool. It runs outside the agent's sandbox, which may keep `.git` read-only.

use std::path::Path;

use leasefs_api::{Failure, RepoPath};
use leasefs_client::workspace::{self, Added, Options, Project, Take};
use rmcp::schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(deny_unknown_fields)]
pub(super) struct Call {
    action: Action,
    /// The workspace, and for `add` its branch.
    name: Option<String>,
    /// For `add`: where a new branch starts. Default: HEAD.
    from: Option<String>,
    /// For `add`: move your uncommitted work out of this checkout into the workspace.
    take: Option<bool>,
    /// For `add`: move the work of this session, which has ended, instead.
    session: Option<String>,
    /// For `add`: the workspace at whose task this is a competing attempt.
    rival_of: Option<String>,
    /// For `attach`: the worktree's folder.
    directory: Option<String>,
    /// For `remove`: even with uncommitted work or a running agent.
    force: Option<bool>,
    /// For `remove`, in place of `name`: every idle workspace that has landed.
    landed: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(rename_all = "snake_case")]
enum Action {
    Add,
    List,
    Path,
    Attach,
    Remove,
    Restore,
}

impl Call {
    /// Gives the answer as text and as JSON.
    pub fn perform(self, directory: &Path) -> Result<(String, Value), Failure> {
        let directory = directory.join(self.directory.as_deref().unwrap_or("."));
        let project = &Project::around(&crate::folders::resolve(&directory)?)?;
        let missing =
            || Failure::Error("bad arguments for `workspace`: missing field `name`".into());
        let (name, quietly) = (self.name.as_deref().ok_or_else(missing), &|_: &str| {});
        let added = match self.action {
            Action::Add => {
                let own = (self.take == Some(true)).then_some(Take::Own);
                let options = Options {
                    from: self.from,
                    take: self.session.map(Take::Session).or(own),
                    rival_of: self.rival_of,
                };
                workspace::add(project, name?, &options, quietly)?
            }
            Action::Path => Added {
                workspace: project.find(name?)?,
                notes: Vec::new(),
            },
            Action::Attach => {
                let attached = workspace::attach(project, quietly)?;
                crate::mount::ensure(&attached.workspace.path)?;
                attached
            }
            Action::Restore => workspace::restore(project, name?, quietly)?,
            Action::List => {
                let listing = workspace::summaries(project)?;
                return Ok((listing.to_string(), json!(listing)));
            }
            Action::Remove => {
                let removal = match (self.landed == Some(true), name) {
                    (true, Err(_)) => workspace::remove_landed(project, quietly),
                    (_, name) => {
                        workspace::remove(project, name?, self.force == Some(true), quietly)
                    }
                }?;
                return Ok((removal.to_string(), json!(removal)));
            }
        };
        let path = RepoPath::from(added.workspace.path.as_path()).to_string();
        Ok((
            [&added.notes[..], &[path]].concat().join("\n"),
            added.json()?,
        ))
    }
}
