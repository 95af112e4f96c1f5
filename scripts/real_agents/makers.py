"""Each maker's CLI as data: how to start it, and what its tools are called.

In commands, variables and settings, `URL` stands for the model server and `ROOT` for the checkout.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

from scripted_model import Json, Tool

KEY = "made-up"


@dataclass
class Cli:
    command: str  # The prompt follows it.
    variables: dict[str, str]
    shell: Callable[[str], Tool]
    read: Callable[[str], Tool]
    edit: Callable[[str, str, str], Tool]  # A file, one of its lines, and what replaces that.
    settings: dict[str, str] = field(default_factory=dict)  # Files in its home.
    mcp: Callable[[str, Json], Tool] | None = None  # Calls one of leasefs's tools.
    delegate: Tool | None = None  # Starts a subagent, and waits for it.
    instructions: str = "AGENTS.md"  # The project's own file, which `init` could hide from it.


def tool(name: str, *keys: str, **fixed: object) -> Callable[..., Tool]:
    return lambda *values: Tool(name, dict(zip(keys, values, strict=True)) | fixed)


def prefixed(prefix: str, **fixed: object) -> Callable[[str, Json], Tool]:
    return lambda name, arguments: Tool(prefix + name, arguments | fixed)


def patch(file: str, old: str, new: str) -> Tool:
    hunk = f"*** Update File: {file}\n@@\n-{old}\n+{new}"
    return Tool("apply_patch", f"*** Begin Patch\n{hunk}\n*** End Patch\n")


CODEX_SETTINGS = """
model = "gpt-5.5"
model_provider = "scripted"
projects."ROOT".trust_level = "trusted"
[model_providers.scripted]
name = "scripted"
base_url = "URL/v1"
wire_api = "responses"
"""
GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
}
# On a busy machine, the terminal that it gives commands loses the output of short ones.
QWEN_SETTINGS = {"tools": {"shell": {"enableInteractiveShell": False}}}
OPENCODE_PROVIDER = {
    "npm": "@ai-sdk/openai-compatible",
    "options": {"baseURL": "URL/v1", "apiKey": KEY},
    "models": {"scripted": {}},
}
OPENCODE_SETTINGS = {
    ".config/opencode/opencode.json": json.dumps({"provider": {"scripted": OPENCODE_PROVIDER}})
}
PI_PROVIDER = {
    "api": "openai-completions",
    "baseUrl": "URL/v1",
    "apiKey": KEY,
    "models": [{"id": "scripted"}],
}
HELP = {"description": "Help", "prompt": "Help with the shop."}
REPLACEMENT = ("file_path", "old_string", "new_string")

WITH_TOOLS = {
    "claude-code": Cli(
        "claude --permission-mode acceptEdits --allowedTools Bash,Agent,mcp__leasefs"
        " --model sonnet -p",
        {
            "ANTHROPIC_BASE_URL": "URL",
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        },
        shell=tool("Bash", "command"),
        read=tool("Read", "file_path"),
        edit=tool("Edit", *REPLACEMENT),
        # Its placeholders, such as .bashrc, must stay out of commits.
        settings={
            ".claude/settings.json": json.dumps(
                {"sandbox": {"enabled": True, "failIfUnavailable": True}}
            )
        },
        mcp=prefixed("mcp__leasefs__"),
        delegate=Tool("Agent", HELP | {"run_in_background": False}),
    ),
    "codex": Cli(
        "codex exec --dangerously-bypass-hook-trust --sandbox workspace-write",
        {},
        shell=tool("exec_command", "cmd", yield_time_ms=30_000),
        read=lambda file: Tool("exec_command", {"cmd": f"cat {file}", "yield_time_ms": 30_000}),
        edit=patch,
        settings={".codex/config.toml": CODEX_SETTINGS},
        mcp=lambda name, arguments: Tool(name, arguments, namespace="mcp__leasefs"),
    ),
    "gemini-cli": Cli(
        "gemini --model gemini-2.5-pro --approval-mode yolo -p",
        {"GOOGLE_GEMINI_BASE_URL": "URL", "GEMINI_API_KEY": KEY},
        shell=tool("run_shell_command", "command"),
        read=tool("read_file", "file_path"),
        edit=tool("replace", *REPLACEMENT, instruction="Edit"),
        settings={
            ".gemini/settings.json": json.dumps(GEMINI_SETTINGS),
            ".gemini/trustedFolders.json": json.dumps({"ROOT": "TRUST_FOLDER"}),
        },
        mcp=prefixed("mcp_leasefs_", wait_for_previous=True),
        instructions="GEMINI.md",
    ),
    "copilot-cli": Cli(
        "copilot --allow-all-tools --trust-folder --no-auto-update -p",
        {
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_BASE_URL": "URL/v1",
            "COPILOT_PROVIDER_API_KEY": KEY,
            "COPILOT_MODEL": "scripted",
        },
        shell=tool("bash", "command", description="Run"),
        read=tool("view", "path"),
        edit=tool("edit", "path", "old_str", "new_str"),
        mcp=prefixed("leasefs-"),
        delegate=Tool(
            "task", HELP | {"name": "helper", "agent_type": "general-purpose", "mode": "sync"}
        ),
    ),
    "opencode": Cli(
        "opencode run --model scripted/scripted",
        {
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
            # Before it loads a plug-in it tries to install its own types.
            "npm_config_offline": "true",
        },
        shell=tool("bash", "command", description="Run"),
        read=tool("read", "filePath"),
        edit=tool("edit", "filePath", "oldString", "newString"),
        settings=OPENCODE_SETTINGS,
        mcp=prefixed("leasefs_"),
        delegate=Tool("task", HELP | {"subagent_type": "general"}),
        instructions="CLAUDE.md",
    ),
    "opencode-2": Cli(
        "opencode2 run --standalone --auto --model scripted/scripted",
        {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1"},
        shell=tool("shell", "command"),
        read=tool("read", "path"),
        edit=tool("edit", "path", "oldString", "newString"),
        settings=OPENCODE_SETTINGS,
        delegate=Tool("subagent", HELP | {"agent": "general"}),
    ),
    "qwen-code": Cli(
        "qwen --auth-type openai --approval-mode yolo -p",
        {"OPENAI_BASE_URL": "URL/v1", "OPENAI_API_KEY": KEY, "OPENAI_MODEL": "scripted"},
        shell=tool("run_shell_command", "command"),
        read=tool("read_file", "file_path"),
        edit=tool("edit", *REPLACEMENT),
        settings={".qwen/settings.json": json.dumps(QWEN_SETTINGS)},
    ),
    "pi": Cli(
        "pi --provider scripted --model scripted -p",
        {"PI_OFFLINE": "1"},
        shell=tool("bash", "command"),
        read=tool("read", "path"),
        edit=lambda file, old, new: Tool(
            "edit", {"path": file, "edits": [{"oldText": old, "newText": new}]}
        ),
        settings={".pi/agent/models.json": json.dumps({"providers": {"scripted": PI_PROVIDER}})},
        instructions="CLAUDE.md",
    ),
}

AIDER_COMMAND = (
    "aider shop.py --model openai/gpt-4o --edit-format whole --yes-always --no-auto-commits"
    " --no-check-update --no-show-release-notes --analytics-disable --no-pretty --map-tokens 0"
    " --message"
)
AIDER_VARIABLES = {
    "OPENAI_API_BASE": "URL/v1",
    "OPENAI_API_KEY": KEY,
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}
