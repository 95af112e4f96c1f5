// Written by `leasefs init`, and rewritten by it. Without leasefs this does nothing.
import { execFile } from "node:child_process";

function connect(directory) {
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
    created: (session, parent) => parent && chats.set(session, chats.get(parent) ?? parent),
    idle: (session) => chats.has(session) && hook("SubagentStop", session),
    deleted: (session) => hook("SessionEnd", session),
    async before(session, id, tool, input) {
      const answer = await hook("PreToolUse", session, { tool_use_id: id, tool_name: tool, tool_input: input });
      if (answer.permissionDecision === "deny") throw new Error(answer.permissionDecisionReason);
    },
    // Gives what the model is to be told besides.
    after: async (session, id, output) =>
      (await hook("PostToolUse", session, { tool_use_id: id, tool_response: output })).additionalContext,
    failed: (session, id) => hook("PostToolUseFailure", session, { tool_use_id: id }),
  };
}

export default {
  id: "leasefs",

  // OpenCode 1 calls this.
  async server({ directory }) {
    const leasefs = connect(directory);
    return {
      "tool.execute.before": ({ sessionID, callID, tool }, { args }) => leasefs.before(sessionID, callID, tool, args),
      "tool.execute.after": async ({ sessionID, callID }, result) => {
        const text = await leasefs.after(sessionID, callID, result?.output);
        // An MCP tool's result is a list.
        if (text && Array.isArray(result.content)) result.content.push({ type: "text", text });
        else if (text) result.output += `\n\n${text}`;
      },
      event: async ({ event: { type, properties } }) => {
        const { info, part, sessionID } = properties ?? {};
        if (type === "session.created") leasefs.created(info.id, info.parentID);
        else if (type === "session.idle") await leasefs.idle(sessionID);
        else if (type === "session.deleted") await leasefs.deleted(info.id);
        else if (part?.type === "tool" && part.state.status === "error") await leasefs.failed(part.sessionID, part.callID);
      },
    };
  },

  // OpenCode 2 calls this, in the one server that all of its terminals share.
  async setup({ location, tool, event }) {
    if (!tool?.hook) return;
    const leasefs = connect(location.directory);
    await tool.hook("execute.before", (call) => leasefs.before(call.sessionID, call.id, call.tool, call.input));
    await tool.hook("execute.after", async (call) => {
      if (call.status === "error") return void (await leasefs.failed(call.sessionID, call.id));
      const { output, content = JSON.stringify(output) ?? "" } = call.result;
      const text = await leasefs.after(call.sessionID, call.id, content);
      const parts = typeof content === "string" ? [{ type: "text", text: content }] : content;
      if (text) call.result = { ...call.result, content: [...parts, { type: "text", text }] };
    });
    const unloading = new AbortController();
    (async () => {
      for await (const { type, data } of event.subscribe({ signal: unloading.signal })) {
        if (type === "session.created") leasefs.created(data.sessionID, data.parentID);
        else if (/^session\.execution\.(succeeded|failed|interrupted)$/.test(type)) leasefs.idle(data.sessionID);
        else if (type === "session.deleted") leasefs.deleted(data.sessionID);
      }
    })().catch(() => {});
    return () => unloading.abort();
  },
};
