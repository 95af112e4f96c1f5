//! The programs that leasefs knows by name. The policy can add agents.

use crate::policy::Policy;

pub(super) struct Agent {
    pub kind: &'static str,
    /// Names of its executable, or of the script that an interpreter runs.
    pub programs: &'static [&'static str],
    /// Parts of that file's path, for installations where its name says nothing.
    pub paths: &'static [&'static str],
    /// Holds the chat's id in the agent's shells.
    pub chat_variable: Option<&'static str>,
    /// Holds the agent's process id in its shells.
    pub pid_variable: Option<&'static str>,
    /// The argument of its daemon, which outlives the terminal that started it.
    pub daemon: Option<&'static str>,
    /// That daemon serves every terminal with the environment of the first.
    pub daemon_inherits: bool,
    /// One process may run several chats or subagents at once.
    pub shares_process: bool,
    /// An editor, whose terminals are a person's unless a variable says otherwise.
    pub hosts_people: bool,
}

const USUAL: Agent = Agent {
    kind: "",
    programs: &[],
    paths: &[],
    chat_variable: None,
    pid_variable: None,
    daemon: None,
    daemon_inherits: false,
    shares_process: true,
    hosts_people: false,
};

pub(super) static AGENTS: [Agent; 13] = [
    Agent {
        kind: "claude-code",
        programs: &["claude"],
        paths: &["/claude/versions/", "/claude-code/cli.js"],
        chat_variable: Some("CLAUDE_CODE_SESSION_ID"),
        pid_variable: Some("CLAUDE_PID"),
        ..USUAL
    },
    Agent {
        kind: "codex",
        programs: &["codex"],
        chat_variable: Some("CODEX_THREAD_ID"),
        daemon: Some("app-server"),
        ..USUAL
    },
    Agent {
        kind: "gemini-cli",
        programs: &["gemini"],
        paths: &["/@google/gemini-cli/"],
        ..USUAL
    },
    Agent {
        kind: "cursor",
        programs: &["cursor-agent"],
        paths: &["/cursor-agent/versions/"],
        chat_variable: Some("CURSOR_CONVERSATION_ID"),
        ..USUAL
    },
    Agent {
        kind: "cursor",
        programs: &["cursor"],
        hosts_people: true,
        ..USUAL
    },
    Agent {
        kind: "copilot-cli",
        programs: &["copilot"],
        paths: &["/@github/copilot/index.js"],
        chat_variable: Some("COPILOT_AGENT_SESSION_ID"),
        ..USUAL
    },
    Agent {
        kind: "aider",
        programs: &["aider"],
        shares_process: false,
        ..USUAL
    },
    Agent {
        kind: "opencode",
        programs: &["opencode", "opencode2"],
        chat_variable: Some("OPENCODE_SESSION_ID"),
        daemon: Some("--service"),
        daemon_inherits: true,
        pid_variable: Some("OPENCODE_PID"),
        ..USUAL
    },
    Agent {
        kind: "qwen-code",
        programs: &["qwen"],
        paths: &["/@qwen-code/qwen-code/"],
        ..USUAL
    },
    Agent {
        kind: "pi",
        programs: &["pi"],
        paths: &["/pi-coding-agent/dist/"],
        ..USUAL
    },
    Agent {
        kind: "cline",
        programs: &["cline"],
        ..USUAL
    },
    Agent {
        kind: "goose",
        programs: &["goose", "goosed"],
        ..USUAL
    },
    Agent {
        kind: "amp",
        programs: &["amp"],
        paths: &["/@sourcegraph/amp/"],
        ..USUAL
    },
];

/// Set in the terminals that an editor's built-in agent types in.
pub(super) const AGENT_TERMINAL_VARIABLES: [&str; 3] = ["AI_AGENT", "CLINE_ACTIVE", "CURSOR_AGENT"];

const EDITORS: [&str; 20] = [
    "ed",
    "editor",
    "emacs",
    "emacs-gtk",
    "emacs-nox",
    "ex",
    "helix",
    "hx",
    "joe",
    "kak",
    "mcedit",
    "mg",
    "micro",
    "nano",
    "nvim",
    "pico",
    "vi",
    "view",
    "vim",
    "vimdiff",
];

const GRAPHICAL_EDITORS: [&str; 21] = [
    "clion",
    "code",
    "code-insiders",
    "code-oss",
    "codium",
    "geany",
    "gedit",
    "gnome-text-editor",
    "goland",
    "gvim",
    "idea",
    "kate",
    "kwrite",
    "mousepad",
    "phpstorm",
    "pycharm",
    "rubymine",
    "rustrover",
    "sublime_text",
    "webstorm",
    "zed-editor",
];

const SHELLS: [&str; 8] = ["ash", "bash", "dash", "fish", "ksh", "mksh", "sh", "zsh"];

const INTERPRETERS: [&str; 7] = ["bash", "bun", "deno", "node", "nodejs", "python", "sh"];

/// What an agent puts between itself and a sandboxed copy of itself.
const SANDBOXES: [&str; 2] = ["bwrap", "codex-linux-sandbox"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Recognised<'a> {
    pub kind: &'a str,
    pub shares_process: bool,
    pub hosts_people: bool,
    pub is_daemon: bool,
    pub daemon_inherits: bool,
}

/// The agent that a command line starts. `short_name` is the kernel's name for the process.
pub(super) fn recognise<'a>(
    short_name: &str,
    arguments: &[String],
    policy: &'a Policy,
) -> Option<Recognised<'a>> {
    let first = arguments.first()?.as_str();
    // Electron rewrites its whole command line as one string.
    let executable = if arguments.len() == 1 && first.contains(" --") {
        short_name
    } else {
        first
    };
    let is_interpreter = [name(executable), short_name]
        .iter()
        .any(|name| INTERPRETERS.contains(name));
    let script = is_interpreter.then(|| script(&arguments[1..])).flatten();
    script.into_iter().chain([executable]).find_map(|path| {
        if let Some(kind) = policy
            .agent_kind_of(file_name(path))
            .or_else(|| policy.agent_kind_of(name(path)))
        {
            return Some(Recognised {
                kind,
                shares_process: false,
                hosts_people: false,
                is_daemon: false,
                daemon_inherits: false,
            });
        }
        let name = name(path);
        let agent = AGENTS.iter().find(|agent| {
            agent.programs.contains(&name) || agent.paths.iter().any(|part| path.contains(part))
        })?;
        Some(Recognised {
            kind: agent.kind,
            shares_process: agent.shares_process,
            hosts_people: agent.hosts_people,
            daemon_inherits: agent.daemon_inherits,
            is_daemon: arguments
                .iter()
                .any(|word| Some(word.as_str()) == agent.daemon),
        })
    })
}

/// The file or module that an interpreter was given, unless it was given code.
fn script(arguments: &[String]) -> Option<&str> {
    let gives_code = |option: &str| {
        option == "-e"
            || (option.starts_with('-') && !option.starts_with("--") && option.ends_with('c'))
    };
    arguments
        .iter()
        .map(String::as_str)
        .take_while(|word| !gives_code(word))
        .find(|word| !word.starts_with('-'))
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// `/usr/bin/python3.12` is `python`, and `.vim-wrapped` is `vim`.
pub(super) fn name(path: &str) -> &str {
    let file = file_name(path)
        .trim_start_matches('.')
        .trim_end_matches("-wrapped");
    match file.split_once('.') {
        _ if file.starts_with("python") => "python",
        Some((stem, "js" | "mjs" | "exe" | "basic" | "tiny" | "nox" | "gtk3")) => stem,
        _ => file,
    }
}

pub(super) fn is_editor(name: &str) -> bool {
    EDITORS.contains(&name)
}

pub(super) fn is_graphical_editor(name: &str) -> bool {
    GRAPHICAL_EDITORS.contains(&name)
}

pub(super) fn is_shell(name: &str) -> bool {
    SHELLS.contains(&name.trim_start_matches('-'))
}

pub(super) fn is_sandbox(name: &str) -> bool {
    SANDBOXES.contains(&name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kind(line: &str) -> Option<String> {
        let policy = Policy::parse("agents.mine.programs = ['bot.py']").unwrap();
        let arguments: Vec<_> = line.split(' ').map(str::to_owned).collect();
        recognise("", &arguments, &policy).map(|agent| agent.kind.to_owned())
    }

    #[test]
    fn agents_are_known_however_they_were_installed() {
        for (line, expected) in [
            ("claude --resume", "claude-code"),
            ("/home/u/.local/share/claude/versions/2.1.0", "claude-code"),
            (
                "node /usr/lib/node_modules/@anthropic-ai/claude-code/cli.js",
                "claude-code",
            ),
            (
                "node /usr/lib/node_modules/@openai/codex/bin/codex.js",
                "codex",
            ),
            (
                "node --max-old-space-size=8192 /usr/bin/gemini",
                "gemini-cli",
            ),
            ("/venv/bin/python3.12 -m aider", "aider"),
            (
                "node /usr/lib/node_modules/@qwen-code/qwen-code/cli.js",
                "qwen-code",
            ),
            ("pi", "pi"),
            ("python3 tools/bot.py", "mine"),
        ] {
            assert_eq!(kind(line).as_deref(), Some(expected), "{line}");
        }
    }

    #[test]
    fn mentioning_an_agent_does_not_make_one() {
        for line in [
            "vim claude",
            "bash -lc codex",
            "python3 cursor.py",
            "node build.js gemini",
            "",
        ] {
            assert_eq!(kind(line), None, "{line}");
        }
    }
}
