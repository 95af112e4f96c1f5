// Written by `leasefs init`, and rewritten by it. Without leasefs this does nothing.
import { execFile } from "node:child_process";

export const Leasefs = async ({ directory }) => {
  // Each subagent's session, and the chat that it works for.
  const chats = new Map();

  const hook = (event, session, fields) =>
    new Promise((resolve) => {
      const child = execFile("leasefs", ["hook", "opencode"], (error, stdout) =>
        resolve(error || !stdout ? {} : JSON.parse(stdout).hookSpecificOutput),
      );
      const chat = chats.get(session);
      const who = chat ? { session_id: chat, agent_id: session } : { session_id: session };
      child.stdin?.on("error", () => {});
      child.stdin?.end(JSON.stringify({ hook_event_name: event, cwd: directory, ...who, ...fields }));
    });

  return {
    "tool.execute.before": async ({ sessionID, callID, tool }, { args }) => {
      const answer = await hook("PreToolUse", sessionID, { tool_use_id: callID, tool_name: tool, tool_input: args });
      if (answer.permissionDecision === "deny") throw new Error(answer.permissionDecisionReason);
    },
    "tool.execute.after": async ({ sessionID, callID }, result) => {
      const fields = { tool_use_id: callID, tool_response: result?.output };
      const { additionalContext: text } = await hook("PostToolUse", sessionID, fields);
      // An MCP tool's result is a list.
      if (text && Array.isArray(result.content)) result.content.push({ type: "text", text });
      else if (text) result.output += `\n\n${text}`;
    },
    event: async ({ event: { type, properties } }) => {
      const { info, part, sessionID } = properties ?? {};
      if (type === "session.created" && info.parentID) {
        chats.set(info.id, chats.get(info.parentID) ?? info.parentID);
      } else if (type === "session.idle" && chats.has(sessionID)) {
        await hook("SubagentStop", sessionID);
      } else if (type === "session.deleted") {
        await hook("SessionEnd", info.id);
      } else if (part?.type === "tool" && part.state.status === "error") {
        await hook("PostToolUseFailure", part.sessionID, { tool_use_id: part.callID });
      }
    },
  };
};
