//! The tools. One enum gives their names, descriptions and schemas, and reads their arguments.

use std::time::Duration;

use leasefs_api::{Decision, LogQuery, RepoPath, Request, Scope, UndoScope};
use leasefs_client::{check, land};
use leasefs_host::policy::parse_duration;
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use rmcp::schemars::JsonSchema;
use rmcp::schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde_json::{Value, json};

use super::workspace;

/// Agents give up on a tool after about a minute.
const DEFAULT_WAIT: &str = "45s";
const DEFAULT_LIMIT: u32 = 20;
const READ_ONLY: [&str; 8] = [
    "status", "nodes", "why", "log", "report", "drafts", "diff", "inbox",
];
const DESTRUCTIVE: [&str; 4] = ["retry", "undo", "sync", "workspace"];

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum ToolCall {
    /// Who is working in this checkout, on what, and which nodes each holds.
    Status {},
    /// List a file's nodes (functions, classes, keys, sections) with their addresses and holders.
    Nodes { file: String },
    /// Explain your last refused save. Call this after "Permission denied", instead of retrying or
    /// changing permissions. There are three ways out: yield and rebase (`wait`, re-read, edit
    /// again), merge by conversation (`send`), or split the node (put your change in a new function).
    Why {},
    /// The latest edits, collisions and handoffs of all sessions, oldest first.
    Log {
        limit: Option<u32>,
        /// Only this session's, such as one whose work you adopt.
        session: Option<String>,
    },
    /// Count collisions prevented, conflicts caught and edits coordinated.
    Report {
        /// How far back, such as "90m" or "7d". Default "24h".
        window: Option<String>,
    },
    /// Hold a target before a long change. Ordinary edits need no claim: saving takes the lease.
    Claim {
        /// A node ("src/auth.py::User.login"), a file, a folder or a glob.
        target: String,
    },
    /// Give up what you hold, so that peers can edit it. Your edits stay.
    Release {
        /// A node, a file, a folder or a glob. Default: everything you hold.
        target: Option<String>,
    },
    /// Yield and rebase: queue for a target that a peer holds. Returns once you hold it, with the
    /// peer's change. Then re-read the file and make your edit on top.
    Wait {
        /// A node, a file, a folder or a glob.
        target: String,
        /// Default "45s".
        timeout: Option<String>,
    },
    /// Before planning work in a file: see which of its nodes are free, and hear when a peer turns
    /// to it. It blocks nobody.
    Snapshot { file: String },
    /// Say in one line what you are working on. Peers see it when they meet your leases.
    Intent { text: String },
    /// List your refused saves, which are kept, or show one as a diff.
    Drafts {
        /// The draft to show.
        id: Option<u64>,
        /// List versions that later saves replaced instead.
        replaced: Option<bool>,
    },
    /// Land a refused save again, once its node is free.
    Retry {
        /// From `drafts`. Default: your last refused save.
        id: Option<u64>,
        /// Land it as written, even where that reverts a peer's change.
        exact: Option<bool>,
        /// Also bring back all that the same session replaced, from `id` up to this one.
        through: Option<u64>,
    },
    /// Uncommitted changes by author. `git diff` shows everyone's together.
    Diff { session: Option<String> },
    /// Take back your own edits and leave your peers' in place. Use it instead of `git checkout`,
    /// `git restore` or `git stash`.
    Undo {
        /// A node, a file, a folder or a glob. Default: your last save.
        target: Option<String>,
        /// All your uncommitted edits.
        all: Option<bool>,
        /// With `all`: discard the work of this session, which has ended, instead.
        session: Option<String>,
    },
    /// Make an ended session's uncommitted work your own, to finish and commit it.
    Adopt {
        /// A name from `status`.
        session: String,
    },
    /// Commit only your own changes, even from files that peers have edited too. Git's hooks run.
    Commit {
        message: String,
        /// Commit to this branch, new or not, for a pull request. HEAD and the files stay as they are.
        branch: Option<String>,
        /// Where a new `branch` starts. Default: HEAD.
        onto: Option<String>,
        /// Commit the work of this session, which has ended, instead.
        session: Option<String>,
    },
    /// Bring upstream in beneath everyone's uncommitted work. Use it instead of `git pull`.
    Pull {
        /// Default: the branch's upstream.
        remote: Option<String>,
        /// The remote's branch.
        branch: Option<String>,
        /// Rebase local commits, or else merge them. Default: git's settings.
        rebase: Option<bool>,
    },
    /// Run the project's check command on everyone's changes together, committed or not, and name the
    /// smallest sets of changes that fail.
    Check {
        /// Workspaces or sessions, separated by spaces. Default: all.
        names: Option<String>,
        /// Run the command even on files that it has been run on.
        fresh: Option<bool>,
    },
    /// Rebase a workspace's commits onto its base, run the project's check command on the result, and
    /// move the base if it passes. Otherwise nothing changes.
    Land {
        /// The workspace.
        name: String,
        /// A local branch. Default: the workspace's base.
        onto: Option<String>,
        /// Make one commit of all the workspace's.
        squash: Option<bool>,
    },
    /// Make, list, remove or restore workspaces. A workspace is a worktree on a branch of its own, with
    /// the main checkout's ignored files, in which plain git and plain tests work. `add` gives its path.
    Workspace(workspace::Call),
    /// Bring in nodes that were changed in another checkout.
    Sync {
        /// A file or a folder. Default: the whole checkout.
        path: Option<String>,
    },
    /// Read your notices. Every other tool's result carries them too.
    Inbox {},
    /// Merge by conversation: message a peer, for example to ask it to make your change in a node
    /// that it holds, or to agree on how to split that node.
    Send {
        /// A name from `status`.
        session: String,
        text: String,
    },
    /// Get a notice when a target changes or is committed.
    Watch {
        /// A node, a file, a folder or a glob.
        target: String,
    },
    /// Ask the holder of a target to release it. Follow with `wait`.
    Yield {
        /// A node, a file, a folder or a glob.
        target: String,
    },
    /// List requests to hand a lease over, or answer one. As the holder, accept to hand over; as the
    /// requester, accept to agree to the wait that you were offered.
    Handoff {
        action: HandoffAction,
        /// From the list. Needed to accept or decline.
        id: Option<u64>,
    },
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(rename_all = "snake_case")]
pub(super) enum HandoffAction {
    List,
    Accept,
    Decline,
}

pub(super) enum Action {
    Ask(Request),
    Workspace(workspace::Call),
    Wait {
        target: RepoPath,
        timeout: Duration,
    },
    /// The arguments of a command that runs git.
    Run(Vec<String>),
    /// These take no command from the agent, since this server runs outside its sandbox.
    Check(check::Options),
    Land(land::Options),
}

fn option(name: &str, value: Option<impl std::fmt::Display>) -> Option<String> {
    value.map(|value| format!("--{name}={value}"))
}

fn run(command: &str, arguments: impl IntoIterator<Item = Option<String>>) -> Action {
    let start = [command, "--json"].map(str::to_owned);
    Action::Run(
        start
            .into_iter()
            .chain(arguments.into_iter().flatten())
            .collect(),
    )
}

/// What a call asks for, or what is wrong with its arguments.
pub(super) fn read(name: &str, mut arguments: JsonObject) -> Result<Action, String> {
    // Gemini CLI adds this to every tool's arguments, for its own scheduler.
    arguments.remove("wait_for_previous");
    let call =
        serde_json::from_value(json!({ name: arguments })).map_err(|error| error.to_string())?;
    let path = RepoPath::from;
    Ok(Action::Ask(match call {
        ToolCall::Status {} => Request::Status,
        ToolCall::Nodes { file } => Request::Nodes { path: path(file) },
        ToolCall::Why {} => Request::Why,
        ToolCall::Log { limit, session } => Request::Log(LogQuery {
            scope: Scope {
                session,
                ..Scope::default()
            },
            limit: limit.unwrap_or(DEFAULT_LIMIT),
            ..LogQuery::default()
        }),
        ToolCall::Report { window } => Request::Report {
            window: parse_duration(window.as_deref().unwrap_or("24h"))?,
        },
        ToolCall::Claim { target } => Request::Claim {
            target: path(target),
        },
        ToolCall::Release { target } => Request::Release {
            target: target.map(path),
            force: false,
        },
        ToolCall::Wait { target, timeout } => {
            let timeout = parse_duration(timeout.as_deref().unwrap_or(DEFAULT_WAIT))?;
            return Ok(Action::Wait {
                target: path(target),
                timeout,
            });
        }
        ToolCall::Snapshot { file } => Request::Snapshot { path: path(file) },
        ToolCall::Intent { text } => Request::Intent { text },
        ToolCall::Drafts { id: Some(id), .. } => Request::Draft { id },
        ToolCall::Drafts { id: None, replaced } => Request::Drafts {
            replaced: replaced == Some(true),
            path: None,
            limit: DEFAULT_LIMIT,
        },
        ToolCall::Retry {
            id: None,
            through: Some(_),
            ..
        } => return Err("`through` needs `id`".to_owned()),
        ToolCall::Retry { id, exact, through } => Request::Retry {
            through,
            id,
            exact: exact == Some(true),
        },
        ToolCall::Diff { session } => Request::Diff { session },
        ToolCall::Undo {
            target: None,
            all: Some(true),
            session: Some(session),
        } => Request::Undo(UndoScope::Session(session)),
        ToolCall::Undo {
            session: Some(_), ..
        } => return Err("`session` needs `all`, and no `target`".to_owned()),
        ToolCall::Adopt { session } => Request::Adopt { session, to: None },
        ToolCall::Undo { target, all, .. } => Request::Undo(match (target, all == Some(true)) {
            (Some(_), true) => return Err("give `target` or `all`, not both".to_owned()),
            (Some(target), false) => UndoScope::Target(path(target)),
            (None, true) => UndoScope::All,
            (None, false) => UndoScope::LastSave,
        }),
        ToolCall::Commit {
            branch: None,
            onto: Some(_),
            ..
        } => return Err("`onto` needs `branch`".to_owned()),
        ToolCall::Commit {
            message,
            branch,
            onto,
            session,
        } => {
            let options = [
                ("message", Some(message)),
                ("branch", branch),
                ("onto", onto),
                ("session", session),
            ];
            return Ok(run("commit", options.map(|(name, it)| option(name, it))));
        }
        ToolCall::Pull {
            remote: None,
            branch: Some(_),
            ..
        } => return Err("`branch` needs `remote`".to_owned()),
        ToolCall::Pull {
            remote,
            branch,
            rebase,
        } => {
            return Ok(run(
                "pull",
                [
                    option("rebase", rebase),
                    Some("--".to_owned()),
                    remote,
                    branch,
                ],
            ));
        }
        ToolCall::Check { names, fresh } => {
            return Ok(Action::Check(check::Options {
                names: names
                    .iter()
                    .flat_map(|it| it.split_whitespace())
                    .map(str::to_owned)
                    .collect(),
                fresh: fresh == Some(true),
                ..check::Options::default()
            }));
        }
        ToolCall::Land { name, onto, squash } => {
            let squash = squash == Some(true);
            return Ok(Action::Land(land::Options {
                name,
                onto,
                squash,
                ..land::Options::default()
            }));
        }
        ToolCall::Workspace(call) => return Ok(Action::Workspace(call)),
        ToolCall::Sync { path: given } => Request::Sync {
            path: given.map(path),
        },
        ToolCall::Inbox {} => Request::Inbox { peek: false },
        ToolCall::Send { session, text } => Request::Send { session, text },
        ToolCall::Watch { target } => Request::Watch {
            target: path(target),
        },
        ToolCall::Yield { target } => Request::Yield {
            target: path(target),
        },
        ToolCall::Handoff { action, id } => {
            let decision = match action {
                HandoffAction::List => return Ok(Action::Ask(Request::Handoffs)),
                HandoffAction::Accept => Decision::Accept,
                HandoffAction::Decline => Decision::Decline,
            };
            Request::Decide {
                negotiation: id.ok_or("missing field `id`; the action `list` gives it")?,
                decision,
            }
        }
    }))
}

pub(super) fn list() -> Vec<Tool> {
    let generator = SchemaSettings::draft2020_12()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator();
    let schema = generator.into_root_schema_for::<ToolCall>().to_value();
    schema["oneOf"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(describe)
        .collect()
}

/// A variant's schema is an object with one property, which is named for the tool.
fn describe(variant: &Value) -> Option<Tool> {
    let (name, input) = variant["properties"].as_object()?.iter().next()?;
    let mut input = input.as_object()?.clone();
    let properties = input
        .entry("properties")
        .or_insert(json!({}))
        .as_object_mut()?;
    // Several model APIs reject a list of types, and formats that they do not know.
    for property in properties.values_mut().filter_map(Value::as_object_mut) {
        property.remove("format");
        if let Some(first) = property.get("type").and_then(|types| types.get(0)).cloned() {
            property.insert("type".to_owned(), first);
        }
    }
    super::limit::offer(name, properties);
    let hints = ToolAnnotations::new()
        .read_only(READ_ONLY.contains(&name.as_str()))
        .destructive(DESTRUCTIVE.contains(&name.as_str()))
        .open_world(name == "pull");
    let description = variant["description"].as_str()?.replace('\n', " ");
    Some(Tool::new(name.clone(), description, input).with_annotations(hints))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tools_keep_their_names() {
        let names: Vec<_> = list().into_iter().map(|tool| tool.name).collect();
        assert_eq!(
            names.join(" "),
            "status nodes why log report claim release wait snapshot intent drafts retry diff undo \
             adopt commit pull check land workspace sync inbox send watch yield handoff"
        );
    }

    #[test]
    fn only_geminis_own_argument_is_overlooked() {
        let with = |key: &str| read("status", JsonObject::from_iter([(key.into(), true.into())]));
        assert!(with("wait_for_previous").is_ok() && with("wait").is_err());
    }

    #[test]
    fn every_argument_has_one_plain_type() {
        for tool in list() {
            assert_eq!(tool.input_schema["type"], "object");
            for (name, property) in tool.input_schema["properties"].as_object().unwrap() {
                assert!(
                    property["type"].is_string(),
                    "{}.{name}: {property}",
                    tool.name
                );
            }
        }
    }
}
