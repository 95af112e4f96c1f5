//! Each agent's project files for MCP servers and hooks.

use std::env;
use std::path::Path;

use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::{Map, Value, json};
use toml_edit::{Array, DocumentMut, Item, Table, value};

use super::{Goal, Plan};
use crate::api::Failure;
use crate::hooks::Vendor;

const HOOK_SECONDS: u32 = 10;

struct Setup {
    /// Any of these on `PATH`, or of `traces` in the repository, means that the agent is in use.
    programs: &'static [&'static str],
    traces: &'static [&'static str],
    mcp_file: &'static str,
    hooks_file: &'static str,
    events: &'static [&'static str],
}

fn setup(vendor: Vendor) -> Setup {
    match vendor {
        Vendor::ClaudeCode => Setup {
            programs: &["claude"],
            traces: &[".claude", "CLAUDE.md"],
            mcp_file: ".mcp.json",
            hooks_file: ".claude/settings.json",
            events: &[
                "SessionStart",
                "UserPromptSubmit",
                "PreToolUse",
                "PostToolUse",
                "PostToolUseFailure",
                "SubagentStop",
                "SessionEnd",
            ],
        },
        Vendor::Codex => Setup {
            programs: &["codex"],
            traces: &[".codex"],
            mcp_file: ".codex/config.toml",
            hooks_file: ".codex/hooks.json",
            events: &[
                "SessionStart",
                "UserPromptSubmit",
                "PreToolUse",
                "PostToolUse",
                "SubagentStop",
                "SessionEnd",
            ],
        },
        Vendor::GeminiCli => Setup {
            programs: &["gemini"],
            traces: &[".gemini", "GEMINI.md"],
            mcp_file: ".gemini/settings.json",
            hooks_file: ".gemini/settings.json",
            events: &[
                "SessionStart",
                "BeforeAgent",
                "BeforeTool",
                "AfterTool",
                "SessionEnd",
            ],
        },
        Vendor::Cursor => Setup {
            programs: &["cursor", "cursor-agent"],
            traces: &[".cursor"],
            mcp_file: ".cursor/mcp.json",
            hooks_file: ".cursor/hooks.json",
            events: &[
                "sessionStart",
                "preToolUse",
                "postToolUse",
                "postToolUseFailure",
                "subagentStop",
                "sessionEnd",
            ],
        },
        Vendor::CopilotCli => Setup {
            programs: &["copilot"],
            traces: &[".github/hooks", ".github/copilot-instructions.md"],
            mcp_file: ".mcp.json",
            hooks_file: ".github/hooks/leasefs.json",
            events: &[
                "sessionStart",
                "preToolUse",
                "postToolUse",
                "postToolUseFailure",
                "sessionEnd",
            ],
        },
    }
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
        events,
        ..
    } = setup(vendor);
    // A file that never mentions leasefs has nothing to remove, whatever state it is in.
    let untouched = |text: &str| {
        (goal == Goal::Remove && !text.contains("leasefs")).then(|| Ok(text.to_owned()))
    };
    plan.edit(mcp_file, |text| {
        untouched(text).unwrap_or_else(|| match vendor {
            Vendor::Codex => toml_server(text, goal),
            _ => edit_json(text, |config| json_server(config, vendor, goal)),
        })
    })?;
    plan.edit(hooks_file, |text| {
        untouched(text)
            .unwrap_or_else(|| edit_json(text, |config| hooks(config, vendor, events, goal)))
    })?;
    Ok(())
}

/// An entry that the user has adjusted stays as it is.
fn json_server(config: &mut Map<String, Value>, vendor: Vendor, goal: Goal) -> Result<(), String> {
    // Cursor starts its servers outside the project.
    let arguments = if vendor == Vendor::Cursor {
        json!(["mcp", "${workspaceFolder}"])
    } else {
        json!(["mcp"])
    };
    in_object(config, "mcpServers", |servers| {
        match goal {
            Goal::Install => drop(
                servers
                    .entry("leasefs")
                    .or_insert(json!({"command": "leasefs", "args": arguments})),
            ),
            Goal::Remove => drop(servers.shift_remove("leasefs")),
        }
        Ok(())
    })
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
        Goal::Install if servers.contains_key("leasefs") => return Ok(text.to_owned()),
        Goal::Install => {
            let mut server = Table::new();
            server["command"] = value("leasefs");
            server["args"] = value(Array::from_iter(["mcp"]));
            servers.insert("leasefs", Item::Table(server));
        }
        Goal::Remove => drop(servers.remove("leasefs")),
    }
    Ok(document.to_string())
}

fn hooks(
    config: &mut Map<String, Value>,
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
        for event in events {
            let entries = hooks
                .entry(*event)
                .or_insert(json!([]))
                .as_array_mut()
                .ok_or(format!("`hooks.{event}` is not a list"))?;
            if !entries
                .iter()
                .any(|entry| entry.to_string().contains(OUR_HOOK))
            {
                entries.push(hook_entry(vendor));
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
const LEAVE_OUT: &str = "mend it, or name the other agents with --agent";

fn hook_entry(vendor: Vendor) -> Value {
    // These files are committed, and a missing program would stop a teammate's Copilot altogether.
    let command = format!("if command -v leasefs >/dev/null; then {OUR_HOOK}{vendor}; fi");
    let nested = |timeout: u32| json!({"hooks": [{"type": "command", "command": command, "timeout": timeout}]});
    match vendor {
        Vendor::ClaudeCode | Vendor::Codex => nested(HOOK_SECONDS),
        Vendor::GeminiCli => nested(HOOK_SECONDS * 1000),
        Vendor::Cursor => json!({"command": command, "timeout": HOOK_SECONDS}),
        Vendor::CopilotCli => {
            json!({"type": "command", "bash": command, "timeoutSec": HOOK_SECONDS})
        }
    }
}

/// Takes our handlers out of a list of handlers or groups. True if they were all that it held.
fn emptied_of_ours(list: &mut Value) -> bool {
    let Some(entries) = list.as_array_mut().filter(|entries| !entries.is_empty()) else {
        return false;
    };
    entries.retain_mut(|entry| match entry.get_mut("hooks") {
        Some(group) => !emptied_of_ours(group),
        None => !entry.to_string().contains(OUR_HOOK),
    });
    entries.is_empty()
}

/// Edits the object under `key`, which is there afterwards only if it holds something.
fn in_object(
    config: &mut Map<String, Value>,
    key: &str,
    edit: impl FnOnce(&mut Map<String, Value>) -> Result<(), String>,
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

/// Keeps the order of keys and the indent.
fn edit_json(
    text: &str,
    edit: impl FnOnce(&mut Map<String, Value>) -> Result<(), String>,
) -> Result<String, String> {
    let before: Map<String, Value> = match text.trim() {
        "" => Map::new(),
        _ => serde_json::from_str(text).map_err(|error| {
            format!(
                "it is not plain JSON ({error}), so rewriting it could lose something; {LEAVE_OUT}"
            )
        })?,
    };
    let mut after = before.clone();
    edit(&mut after)?;
    if after == before {
        return Ok(text.to_owned());
    }
    if after.is_empty() {
        return Ok(String::new());
    }
    let indent = text
        .lines()
        .nth(1)
        .map(|line| &line[..line.len() - line.trim_start().len()])
        .filter(|indent| !indent.is_empty());
    let mut bytes = Vec::new();
    let formatter = PrettyFormatter::with_indent(indent.unwrap_or("  ").as_bytes());
    after
        .serialize(&mut Serializer::with_formatter(&mut bytes, formatter))
        .map_err(|error| error.to_string())?;
    Ok(String::from_utf8_lossy(&bytes).into_owned() + "\n")
}
