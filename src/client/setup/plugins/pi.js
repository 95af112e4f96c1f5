// Written by `leasefs init`, and rewritten by it. Without leasefs this does nothing.
import { execFile } from "node:child_process";

const hook = (event, { cwd, sessionManager }, fields) =>
  new Promise((resolve) => {
    const child = execFile("leasefs", ["hook", "pi"], (error, stdout) =>
      resolve(error || !stdout ? {} : JSON.parse(stdout).hookSpecificOutput),
    );
    const payload = { hook_event_name: event, cwd, session_id: sessionManager.getSessionId(), ...fields };
    child.stdin?.on("error", () => {});
    child.stdin?.end(JSON.stringify(payload));
  });

export default function (pi) {
  pi.on("tool_call", async ({ toolCallId, toolName, input }, context) => {
    const answer = await hook("PreToolUse", context, { tool_use_id: toolCallId, tool_name: toolName, tool_input: input });
    if (answer.permissionDecision === "deny") return { block: true, reason: answer.permissionDecisionReason };
  });
  pi.on("tool_result", async ({ toolCallId, content }, context) => {
    const fields = { tool_use_id: toolCallId, tool_response: content };
    const { additionalContext: text } = await hook("PostToolUse", context, fields);
    if (text) return { content: [...content, { type: "text", text }] };
  });
  pi.on("session_shutdown", async ({ reason }, context) => {
    if (reason !== "reload") await hook("SessionEnd", context);
  });
}
