//! Each agent's project files for MCP servers and hooks.

use std::path::Path;
use std::{env, fs};

use leasefs_api::Failure;
use serde_json::{Map, Value, json};
use toml_edit::{Array, DocumentMut, Item, Table, value};

use super::json::{self, Object};
use super::{Goal, Plan};
use crate::hooks::Vendor;

const HOOK_SECONDS: u32 = 10;
/// Codex allows no more.
const CODEX_END_SECONDS: u32 = 3;
const CLAUDE_EVENTS: &[&str] = &[
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
    "SubagentStop",
    "SessionEnd",
];
/// Copilot CLI has the same.
const CURSOR_EVENTS: &[&str] = &[
    "sessionStart",
    "preToolUse",
    "postToolUse",
    "postToolUseFailure",
    "subagentStop",
    "sessionEnd",
];

const WORKTREE_EVENTS: [&str; 2] = ["WorktreeCreate", "WorktreeRemove"];
const WORKTREE_SECONDS: u32 = 600;
/// These replace Claude Code's own worktrees, so a teammate without leasefs gets git's.
const CREATE_WORKTREE: &str = r#"if command -v leasefs >/dev/null; then leasefs hook worktree; else n=$(sed -n 's/.*"name" *: *"\([^"]*\)".*/\1/p'); d="$PWD/.claude/worktrees/$n"; { test -d "$d" || git worktree add -b "worktree-$n" "$d" >&2; } && echo "$d"; fi"#;
const REMOVE_WORKTREE: &str = r#"if command -v leasefs >/dev/null; then leasefs hook worktree; else git worktree remove "$(sed -n 's/.*"worktree_path" *: *"\([^"]*\)".*/\1/p')"; fi"#;

/// What git needs to sign, name its author and reach a remote, and where leasefs keeps its state.
/// Codex gives an MCP server none of these unless it is told to.
const CODEX_VARIABLES: [&str; 16] = [
    "SSH_AUTH_SOCK",
    "GNUPGHOME",
    "GPG_TTY",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "DBUS_SESSION_BUS_ADDRESS",
    "XDG_CONFIG_HOME",
    "XDG_RUNTIME_DIR",
    "XDG_STATE_HOME",
    "GIT_CONFIG_GLOBAL",
    "GIT_SSH_COMMAND",
    "GIT_AUTHOR_NAME",
    "GIT_AUTHOR_EMAIL",
    "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL",
    "LEASEFS_HOME",
];

struct Setup {
    /// Any of these on `PATH`, or of `traces` in the repository, means that the agent is in use.
    programs: &'static [&'static str],
    traces: &'static [&'static str],
    mcp_file: Option<&'static str>,
    hooks_file: &'static str,
    hooks: Hooks,
}

enum Hooks {
    /// The agent runs `leasefs hook` at these.
    Events(&'static [&'static str]),
    /// A file of ours, which does so from inside the agent.
    Plugin(&'static str),
}

fn setup(vendor: Vendor) -> Setup {
    match vendor {
        Vendor::ClaudeCode => Setup {
            programs: &["claude"],
            traces: &[".claude", "CLAUDE.md"],
            mcp_file: Some(".mcp.json"),
            hooks_file: ".claude/settings.json",
            hooks: Hooks::Events(CLAUDE_EVENTS),
        },
        Vendor::Codex => Setup {
            programs: &["codex"],
            traces: &[".codex"],
            mcp_file: Some(".codex/config.toml"),
            hooks_file: ".codex/hooks.json",
            hooks: Hooks::Events(&[
                "SessionStart",
                "UserPromptSubmit",
                "PreToolUse",
                "PostToolUse",
                "SubagentStop",
                "SessionEnd",
            ]),
        },
        Vendor::GeminiCli => Setup {
            programs: &["gemini"],
            traces: &[".gemini", "GEMINI.md"],
            mcp_file: Some(".gemini/settings.json"),
            hooks_file: ".gemini/settings.json",
            hooks: Hooks::Events(&[
                "SessionStart",
                "BeforeAgent",
                "BeforeTool",
                "AfterTool",
                "SessionEnd",
            ]),
        },
        Vendor::Cursor => Setup {
            programs: &["cursor", "cursor-agent"],
            traces: &[".cursor"],
            mcp_file: Some(".cursor/mcp.json"),
            hooks_file: ".cursor/hooks.json",
            hooks: Hooks::Events(CURSOR_EVENTS),
        },
        Vendor::CopilotCli => Setup {
            programs: &["copilot"],
            traces: &[".github/hooks", ".github/copilot-instructions.md"],
            mcp_file: Some(".mcp.json"),
            hooks_file: ".github/hooks/leasefs.json",
            hooks: Hooks::Events(CURSOR_EVENTS),
        },
        Vendor::QwenCode => Setup {
            programs: &["qwen"],
            traces: &[".qwen", "QWEN.md"],
            mcp_file: Some(".qwen/settings.json"),
            hooks_file: ".qwen/settings.json",
            hooks: Hooks::Events(CLAUDE_EVENTS),
        },
        Vendor::Opencode => Setup {
            programs: &["opencode", "opencode2"],
            traces: &[".opencode", "opencode.json", "opencode.jsonc"],
            mcp_file: Some("opencode.json"),
            hooks_file: ".opencode/plugins/leasefs.js",
            hooks: Hooks::Plugin(include_str!("plugins/opencode.js")),
        },
        Vendor::Pi => Setup {
            programs: &["pi"],
            traces: &[".pi"],
            mcp_file: None,
            hooks_file: ".pi/extensions/leasefs.js",
            hooks: Hooks::Plugin(include_str!("plugins/pi.js")),
        },
    }
}

/// What an agent that says nothing about it needs before it runs a project's hooks.
pub fn condition(vendor: Vendor) -> Option<&'static str> {
    match vendor {
        Vendor::Codex => Some(
            "Codex skips hooks silently until you approve them: start `codex` here, and review them under /hooks.",
        ),
        Vendor::CopilotCli => Some(
            "Copilot CLI skips hooks silently until you trust this folder: say yes when it asks, or pass --trust-folder.",
        ),
        _ => None,
    }
}

pub fn has_hooks(vendor: Vendor, root: &Path) -> bool {
    let Setup {
        hooks_file, hooks, ..
    } = setup(vendor);
    fs::read_to_string(root.join(hooks_file))
        .is_ok_and(|text| matches!(hooks, Hooks::Plugin(_)) || text.contains(OUR_HOOK))
}

pub fn is_in_use(vendor: Vendor, root: &Path) -> bool {
    let Setup {
        programs, traces, ..
    } = setup(vendor);
    let installed = |folder: &Path| {
        programs
            .iter()
            .any(|program| folder.join(program).is_file())
    };
    traces.iter().any(|trace| root.join(trace).exists())
        || env::split_paths(&env::var_os("PATH").unwrap_or_default())
            .any(|folder| installed(&folder))
}

pub(super) fn plan(plan: &mut Plan, vendor: Vendor, goal: Goal) -> Result<(), Failure> {
    let Setup {
        mcp_file,
        hooks_file,
        hooks,
        ..
    } = setup(vendor);
    // A file that never mentions leasefs has nothing to remove, whatever state it is in.
    let untouched = |text: &str| {
        (goal == Goal::Remove && !text.contains("leasefs")).then(|| Ok(text.to_owned()))
    };
    if let Some(mcp_file) = mcp_file {
        plan.edit(mcp_file, |text| {
            untouched(text).unwrap_or_else(|| match vendor {
                Vendor::Codex => toml_server(text, goal),
                _ => edit_settings(text, vendor, |config| json_server(config, vendor, goal)),
            })
        })?;
    }
    plan.edit(hooks_file, |text| {
        untouched(text).unwrap_or_else(|| match (hooks, goal) {
            (Hooks::Events(events), _) => edit_settings(text, vendor, |config| {
                json_hooks(config, vendor, events, goal)
            }),
            (Hooks::Plugin(source), Goal::Install) => Ok(source.to_owned()),
            (Hooks::Plugin(_), Goal::Remove) => Ok(String::new()),
        })
    })?;
    Ok(())
}

/// An entry that is there keeps its values, and gets the variables that it lacks.
fn json_server(config: &mut Object, vendor: Vendor, goal: Goal) -> Result<(), String> {
    let (key, server) = match vendor {
        // Cursor starts its servers outside the project.
        Vendor::Cursor => (
            "mcpServers",
            json!({"command": "leasefs", "args": ["mcp", "${workspaceFolder}"]}),
        ),
        Vendor::Opencode => (
            "mcp",
            json!({"type": "local", "command": ["leasefs", "mcp"]}),
        ),
        // Gemini CLI withholds every variable with AUTH in its name, unless it is named here.
        Vendor::GeminiCli => (
            "mcpServers",
            json!({"command": "leasefs", "args": ["mcp"], "env": {"SSH_AUTH_SOCK": "$SSH_AUTH_SOCK"}}),
        ),
        _ => ("mcpServers", json!({"command": "leasefs", "args": ["mcp"]})),
    };
    in_object(config, key, |servers| {
        match goal {
            Goal::Install => {
                let variables = server["env"].as_object().cloned().unwrap_or_default();
                if let Some(entry) = servers.entry("leasefs").or_insert(server).as_object_mut() {
                    for (name, value) in variables {
                        in_object(entry, "env", |given| {
                            given.entry(name).or_insert(value);
                            Ok(())
                        })?;
                    }
                }
            }
            // One that starts the server in another way is the user's own.
            Goal::Remove => {
                let starts_alike =
                    |it: &Value| ["command", "args"].iter().all(|key| it[key] == server[key]);
                servers.retain(|name, entry| name != "leasefs" || !starts_alike(entry));
            }
        }
        Ok(())
    })
}

/// Some agents add a key to their settings when it is missing, which would count as a session's work.
fn edit_settings(
    text: &str,
    vendor: Vendor,
    edit: impl FnOnce(&mut Object) -> Result<(), String>,
) -> Result<String, String> {
    let expected = match vendor {
        Vendor::Opencode => Some(("$schema", json!("https://opencode.ai/config.json"))),
        Vendor::QwenCode => Some(("$version", json!(4))),
        _ => None,
    };
    let before = json::parse(text).map_err(|error| {
        format!("it is not plain JSON ({error}), so rewriting it could lose something; {LEAVE_OUT}")
    })?;
    let mut config = before.clone();
    if let Some((key, value)) = expected.clone().filter(|_| config.is_empty()) {
        config.insert(key.to_owned(), value);
    }
    edit(&mut config)?;
    if expected.is_some_and(|(key, _)| config.keys().eq([key])) {
        config.clear();
    }
    json::rewrite(text, &before, &config)
}

fn toml_server(text: &str, goal: Goal) -> Result<String, String> {
    let mut document: DocumentMut = text.parse().map_err(|error: toml_edit::TomlError| {
        format!("it is not valid TOML ({}); {LEAVE_OUT}", error.message())
    })?;
    let mut implicit = Table::new();
    implicit.set_implicit(true);
    let servers = document
        .entry("mcp_servers")
        .or_insert(Item::Table(implicit));
    let servers = servers
        .as_table_like_mut()
        .ok_or("`mcp_servers` is not a table")?;
    match goal {
        Goal::Install => {
            let mut server = Table::new();
            server["command"] = value("leasefs");
            server["args"] = value(Array::from_iter(["mcp"]));
            let server = servers.entry("leasefs").or_insert(Item::Table(server));
            let passed = (server.as_table_like_mut())
                .and_then(|it| {
                    it.entry("env_vars")
                        .or_insert(value(Array::new()))
                        .as_array_mut()
                })
                .ok_or("`mcp_servers.leasefs.env_vars` is not a list")?;
            for name in CODEX_VARIABLES {
                if !passed.iter().any(|given| given.as_str() == Some(name)) {
                    passed.push(name);
                }
            }
        }
        Goal::Remove => {
            let command = servers
                .get("leasefs")
                .and_then(|it| it.get("command")?.as_str());
            if command == Some("leasefs") {
                servers.remove("leasefs");
            }
        }
    }
    Ok(document.to_string())
}

fn json_hooks(
    config: &mut Object,
    vendor: Vendor,
    events: &[&str],
    goal: Goal,
) -> Result<(), String> {
    let is_flat = matches!(vendor, Vendor::Cursor | Vendor::CopilotCli);
    if is_flat && goal == Goal::Install {
        config.entry("version").or_insert(json!(1));
    }
    in_object(config, "hooks", |hooks| {
        if goal == Goal::Remove {
            hooks.retain(|_, entries| !emptied_of_ours(entries));
            return Ok(());
        }
        // A project's own hook for worktrees stays the only one, since each would make a worktree.
        let has_own = |it: &Value| it.as_array().is_some_and(|all| !all.is_empty());
        let makes_workspaces =
            vendor == Vendor::ClaudeCode && !hooks.get(WORKTREE_EVENTS[0]).is_some_and(has_own);
        for event in events
            .iter()
            .chain(WORKTREE_EVENTS.iter().filter(|_| makes_workspaces))
        {
            let entries = hooks
                .entry(*event)
                .or_insert(json!([]))
                .as_array_mut()
                .ok_or(format!("`hooks.{event}` is not a list"))?;
            // As an earlier release wrote it, and nobody has adjusted since.
            let outdated = handler(vendor, &guarded_command(vendor), HOOK_SECONDS);
            for entry in entries.iter_mut().filter(|entry| **entry == outdated) {
                *entry = hook_entry(vendor, event);
            }
            if !entries
                .iter()
                .any(|entry| entry.to_string().contains(OUR_HOOK))
            {
                entries.push(hook_entry(vendor, event));
            }
        }
        Ok(())
    })?;
    if is_flat && config.keys().eq(["version"]) {
        config.clear();
    }
    Ok(())
}

const OUR_HOOK: &str = "leasefs hook ";
const IF_INSTALLED: &str = "if command -v leasefs >/dev/null; then ";
/// On Windows, Copilot gives Claude Code's hooks to PowerShell. There this start makes the line a
/// comment, and for `sh` it is an empty command.
const ONLY_FOR_SH: &str = "` #`; ";
const LEAVE_OUT: &str = "fix it, or name the other agents with --agent";

/// These files are committed, and a missing program would stop a teammate's Copilot altogether.
fn guarded_command(vendor: Vendor) -> String {
    format!("{IF_INSTALLED}{OUR_HOOK}{vendor}; fi")
}

fn hook_entry(vendor: Vendor, event: &str) -> Value {
    let command = guarded_command(vendor);
    match (vendor, event) {
        (_, "WorktreeCreate") => handler(vendor, CREATE_WORKTREE, WORKTREE_SECONDS),
        (_, "WorktreeRemove") => handler(vendor, REMOVE_WORKTREE, WORKTREE_SECONDS),
        (Vendor::ClaudeCode, _) => {
            handler(vendor, &format!("{ONLY_FOR_SH}{command}"), HOOK_SECONDS)
        }
        (Vendor::Codex, "SessionEnd") => handler(vendor, &command, CODEX_END_SECONDS),
        _ => handler(vendor, &command, HOOK_SECONDS),
    }
}

fn handler(vendor: Vendor, command: &str, seconds: u32) -> Value {
    let nested = |timeout: u32| json!({"hooks": [{"type": "command", "command": command, "timeout": timeout}]});
    match vendor {
        // Qwen Code took only milliseconds at first, and still does from 1,000 up.
        Vendor::GeminiCli | Vendor::QwenCode => nested(seconds * 1000),
        Vendor::Cursor => json!({"command": command, "timeout": seconds}),
        Vendor::CopilotCli => json!({"type": "command", "bash": command, "timeoutSec": seconds}),
        _ => nested(seconds),
    }
}

/// A user's own command that calls `leasefs hook` among other things is not.
fn is_ours(handler: &Value) -> bool {
    let fields = handler.as_object().into_iter().flat_map(Map::values);
    fields.filter_map(Value::as_str).any(|command| {
        let start = command.split_once(OUR_HOOK).map(|(start, _)| start);
        start.is_some_and(|start| {
            let start = start.trim_start_matches(ONLY_FOR_SH);
            start.is_empty() || start == IF_INSTALLED
        })
    })
}

/// Takes our handlers out of a list of handlers or groups. True if they were all that it held.
fn emptied_of_ours(list: &mut Value) -> bool {
    let Some(entries) = list.as_array_mut().filter(|entries| !entries.is_empty()) else {
        return false;
    };
    entries.retain_mut(|entry| match entry.get_mut("hooks") {
        Some(group) => !emptied_of_ours(group),
        None => !is_ours(entry),
    });
    entries.is_empty()
}

/// Edits the object under `key`, which is there afterwards only if it holds something.
fn in_object(
    config: &mut Object,
    key: &str,
    edit: impl FnOnce(&mut Object) -> Result<(), String>,
) -> Result<(), String> {
    let object = config
        .entry(key)
        .or_insert(json!({}))
        .as_object_mut()
        .ok_or(format!("`{key}` is not an object"))?;
    edit(object)?;
    if object.is_empty() {
        config.shift_remove(key);
    }
    Ok(())
}
