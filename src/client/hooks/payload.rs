//! Reads the vendors' hook payloads into one shape.

use std::path::PathBuf;

use leasefs_api::Chat;
use serde_json::Value;

use super::vendor::Vendor;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Moment {
    ChatStarts,
    Prompt,
    BeforeTool,
    AfterTool,
    ToolFailed,
    ChatEnds,
    /// An event that leasefs has no use for.
    Other,
}

#[derive(Debug)]
pub(super) struct Payload {
    /// Who sent it. Cursor and Copilot CLI also run the hooks that were set up for Claude Code.
    pub vendor: Vendor,
    pub moment: Moment,
    pub event_name: String,
    pub chat: Option<Chat>,
    pub directory: Option<PathBuf>,
    pub tool_id: String,
    pub tool_name: String,
    pub tool_input: Value,
    /// The tool's own error, where the answer has to repeat it.
    pub error: Option<String>,
    /// The tool's output already holds a refusal.
    pub shows_refusal: bool,
}

/// The first of `names` that holds a string.
pub(super) fn text<'a>(object: &'a Value, names: &[&str]) -> Option<&'a str> {
    names.iter().find_map(|name| object[name].as_str())
}

impl Payload {
    pub fn read(configured_for: Vendor, input: &[u8]) -> Result<Self, String> {
        let json: Value = serde_json::from_slice(input)
            .map_err(|error| format!("the input is not JSON ({error})"))?;
        let vendor = sender(configured_for, &json);
        let event_name = text(&json, &["hook_event_name"])
            .or_else(|| unnamed_event(&json))
            .ok_or("the input has no `hook_event_name`")?;
        let failure = &json["tool_response"]["error"];
        let error = failure
            .as_str()
            .or(failure["message"].as_str())
            .filter(|_| vendor == Vendor::GeminiCli);
        let chat = chat(vendor, &json);
        let moment = match event_name.to_ascii_lowercase().as_str() {
            "sessionstart" => Moment::ChatStarts,
            "userpromptsubmit" | "beforeagent" if vendor.takes_context_with_prompts() => {
                Moment::Prompt
            }
            "pretooluse" | "beforetool" => Moment::BeforeTool,
            "aftertool" if error.is_some() => Moment::ToolFailed,
            "posttooluse" | "aftertool" => Moment::AfterTool,
            "posttoolusefailure" => Moment::ToolFailed,
            "sessionend" => Moment::ChatEnds,
            // Without the subagent's id this would end its parent.
            "subagentstop" if text(&json, &["agent_id", "agentId", "subagent_id"]).is_some() => {
                Moment::ChatEnds
            }
            _ => Moment::Other,
        };
        let tool_input = tool_input(&json);
        let hash_of_input = || {
            format!(
                "{:x}",
                xxhash_rust::xxh3::xxh3_64(tool_input.to_string().as_bytes())
            )
        };
        Ok(Self {
            vendor,
            moment,
            event_name: event_name.to_owned(),
            chat,
            directory: text(&json, &["cwd"])
                .filter(|cwd| !cwd.is_empty())
                .or(json["workspace_roots"][0].as_str())
                .map(PathBuf::from),
            tool_id: text(&json, &["tool_use_id"]).map_or_else(hash_of_input, str::to_owned),
            tool_name: text(&json, &["tool_name", "toolName"])
                .unwrap_or_default()
                .to_owned(),
            tool_input,
            error: error.map(str::to_owned),
            shows_refusal: memchr::memmem::find(input, b"leasefs: refused a change").is_some(),
        })
    }
}

fn sender(configured_for: Vendor, json: &Value) -> Vendor {
    if json.get("cursor_version").is_some() {
        Vendor::Cursor
    } else if configured_for == Vendor::ClaudeCode
        && json.get("timestamp").is_some()
        && json.get("transcript_path").is_none()
    {
        Vendor::CopilotCli
    } else {
        configured_for
    }
}

/// Copilot CLI's own format does not name the event.
fn unnamed_event(json: &Value) -> Option<&'static str> {
    json.get("sessionId")?;
    let marks = [
        ("toolResult", "postToolUse"),
        ("errorContext", "errorOccurred"),
        ("error", "postToolUseFailure"),
        ("toolName", "preToolUse"),
        ("response", "subagentStop"),
        ("source", "sessionStart"),
        ("reason", "sessionEnd"),
    ];
    Some(
        marks
            .iter()
            .find(|(field, _)| !json[field].is_null())
            .map_or("other", |(_, event)| event),
    )
}

fn chat(vendor: Vendor, json: &Value) -> Option<Chat> {
    // Cursor gives a subagent a conversation of its own. So does Copilot CLI, but it names the parent.
    let id = text(
        json,
        &[
            "parentAgentId",
            "parent_agent_id",
            "subagent_id",
            "conversation_id",
            "session_id",
            "sessionId",
        ],
    )
    .filter(|id| !id.is_empty())?;
    Some(Chat {
        agent_kind: vendor.to_string(),
        id: id.to_owned(),
        subagent: text(json, &["agent_id", "agentId"])
            .filter(|own| !own.is_empty() && *own != id)
            .map(str::to_owned),
    })
}

/// Some vendors send the arguments as JSON inside a string.
fn tool_input(json: &Value) -> Value {
    let input = json.get("tool_input").unwrap_or(&json["toolArgs"]);
    input
        .as_str()
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_else(|| input.clone())
}
