//! Says things in each vendor's words. Nothing here ever allows a tool: that stays with its user.

use serde_json::json;

use super::payload::{Moment, Payload};
use super::vendor::Vendor;

/// The smallest of the vendors' limits, with room to spare.
const TEXT_LIMIT: usize = 8000;

/// What the hook prints, and its exit code.
#[derive(Debug, Default)]
pub struct HookAnswer {
    pub stdout: String,
    pub code: u8,
}

/// Whether text given now reaches the model. Notices are left in the inbox until it does.
pub(super) fn can_inform(payload: &Payload) -> bool {
    match payload.moment {
        Moment::ChatStarts | Moment::Prompt | Moment::AfterTool => true,
        Moment::ToolFailed => !matches!(payload.vendor, Vendor::Cursor | Vendor::Opencode),
        Moment::BeforeTool => matches!(payload.vendor, Vendor::ClaudeCode | Vendor::Codex),
        Moment::ChatEnds | Moment::Other => false,
    }
}

pub(super) fn deny(payload: &Payload, reason: &str) -> HookAnswer {
    let reason = capped(reason);
    let json = match payload.vendor {
        Vendor::ClaudeCode | Vendor::Codex | Vendor::QwenCode | Vendor::Opencode | Vendor::Pi => {
            json!({"hookSpecificOutput": {
                "hookEventName": payload.event_name,
                "permissionDecision": "deny",
                "permissionDecisionReason": reason,
            }})
        }
        Vendor::GeminiCli => json!({"decision": "deny", "reason": reason}),
        Vendor::Cursor => {
            json!({"permission": "deny", "agent_message": reason, "user_message": reason.lines().next()})
        }
        Vendor::CopilotCli => {
            json!({"permissionDecision": "deny", "permissionDecisionReason": reason})
        }
    };
    HookAnswer {
        stdout: json.to_string(),
        code: 0,
    }
}

pub(super) fn inform(payload: &Payload, text: &str) -> HookAnswer {
    if text.is_empty() {
        return HookAnswer::default();
    }
    let text = capped(text);
    let json = match (payload.vendor, &payload.error) {
        (Vendor::CopilotCli, _) if payload.moment == Moment::ToolFailed => {
            return HookAnswer {
                stdout: text,
                code: 2,
            };
        }
        (Vendor::CopilotCli, _) => json!({"additionalContext": text}),
        (Vendor::Cursor, _) => json!({"additional_context": text}),
        // Gemini drops added context after an error, but lets a denial take the error's place.
        (Vendor::GeminiCli, Some(error)) => {
            json!({"decision": "deny", "reason": format!("{error}\n\n{text}")})
        }
        _ => {
            json!({"hookSpecificOutput": {"hookEventName": payload.event_name, "additionalContext": text}})
        }
    };
    HookAnswer {
        stdout: json.to_string(),
        code: 0,
    }
}

fn capped(text: &str) -> String {
    if text.len() <= TEXT_LIMIT {
        return text.to_owned();
    }
    let kept = &text[..text.floor_char_boundary(TEXT_LIMIT)];
    format!("{kept}\n[cut short; `leasefs why` and `leasefs log` have the rest]")
}
