//! `leasefs init`.

use serde_json::{Value, json};

use crate::harness::{Repo, SHOP, quote};

const ALL: &str = "leasefs init --yes --agent claude-code --agent codex --agent gemini-cli --agent cursor --agent copilot-cli";
const CHANGES: &str = "git status --porcelain --untracked-files=all";

fn config(repo: &Repo, path: &str) -> Value {
    serde_json::from_str(repo.text(path).trim_start_matches('\u{feff}')).unwrap()
}

#[test]
fn every_agent_gets_a_server_and_hooks_that_run() {
    let repo = Repo::mounted(&[("shop.py", SHOP)]);
    let me = repo.session("me");
    me.ok(ALL);
    for file in [".mcp.json", ".gemini/settings.json", ".cursor/mcp.json"] {
        assert_eq!(
            config(&repo, file)["mcpServers"]["leasefs"]["args"][0],
            "mcp"
        );
    }
    assert!(repo.text(".codex/config.toml").starts_with(
        "[mcp_servers.leasefs]\ncommand = \"leasefs\"\nargs = [\"mcp\"]\nenv_vars = [\"SSH_AUTH_SOCK\", "
    ));
    for (file, command) in [
        (
            ".claude/settings.json",
            "/hooks/PostToolUse/0/hooks/0/command",
        ),
        (".codex/hooks.json", "/hooks/PostToolUse/0/hooks/0/command"),
        (
            ".gemini/settings.json",
            "/hooks/AfterTool/0/hooks/0/command",
        ),
        (".cursor/hooks.json", "/hooks/postToolUse/0/command"),
        (".github/hooks/leasefs.json", "/hooks/postToolUse/0/bash"),
    ] {
        let command = quote(
            config(&repo, file)
                .pointer(command)
                .unwrap()
                .as_str()
                .unwrap(),
        );
        let run = format!(
            "/bin/sh -c {command} <<< '{}'",
            json!({"hook_event_name": "SessionStart", "session_id": "c"})
        );
        repo.session("peer")
            .ok(&format!("leasefs send me 'About {file}'"));
        assert_eq!(
            me.ok(&format!("PATH=/nowhere {run}")),
            "",
            "a teammate without leasefs"
        );
        me.run(&run).succeeded().said(&format!("About {file}"));
    }
    assert_eq!(me.json(&format!("{ALL} --json"))["targets"], json!([]));
    me.ok("leasefs init --remove --yes");
    assert_eq!(
        me.ok("ls -A; ls .git/hooks | grep -v sample || true"),
        ".git\n.gitignore\nshop.py\n"
    );
}

#[test]
fn settings_come_with_the_keys_that_their_agents_would_add() {
    let repo = Repo::new(&[]);
    let me = repo.session("me");
    me.ok("leasefs init --yes --agent opencode --agent qwen-code --agent pi");
    assert!(config(&repo, "opencode.json")["$schema"].is_string());
    assert_eq!(config(&repo, ".qwen/settings.json")["$version"], 4);
    me.ok("leasefs init --remove --yes");
    assert_eq!(me.ok(CHANGES), "");
}

#[test]
fn what_was_there_stays_and_comes_back_byte_for_byte() {
    let settings = "\u{feff}{\r\n\t\"z\": 1,\r\n\t\"hooks\": {\r\n\t\t\"PreToolUse\": [\r\n\t\t\t{\r\n\t\t\t\t\"matcher\": \"Bash\"\r\n\t\t\t}\r\n\t\t]\r\n\t}\r\n}\r\n";
    let codex = "# Mine\nmodel = \"x\"\n\n[mcp_servers.other]\ncommand = \"other\" # yes\n";
    let repo = Repo::new(&[
        (".claude/settings.json", settings),
        (".codex/config.toml", codex),
        ("AGENTS.md", "# Rules\n"),
        ("GEMINI.md", "@AGENTS.md\n"),
    ]);
    let me = repo.session("me");
    me.ok("ln -s AGENTS.md CLAUDE.md && git add -A && git commit -qm link && leasefs init --yes");
    assert_eq!(
        config(&repo, ".claude/settings.json")["hooks"]["PreToolUse"][0],
        json!({"matcher": "Bash"})
    );
    assert!(config(&repo, ".claude/settings.json")["hooks"]["PreToolUse"][1].is_object());
    assert!(repo.text(".codex/config.toml").starts_with(codex));
    assert_eq!(
        repo.text("CLAUDE.md")
            .matches("Working beside other agents")
            .count(),
        1
    );
    assert_eq!(repo.text("GEMINI.md"), "@AGENTS.md\n");
    me.ok("leasefs init --remove --yes");
    assert_eq!(me.ok(CHANGES), "");
}

#[test]
fn a_projects_own_instructions_still_reach_every_agent() {
    const OWN: &str = "Never run migrations.\n";
    const EARLIER: &str = "<!-- leasefs:start -->\nOld.\n<!-- leasefs:end -->\n";
    // Each reads the first of its files that exists.
    let claude = ["CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md"];
    let opencode = ["AGENTS.md", "CLAUDE.md", "CONTEXT.md"];
    for (files, readers) in [
        (&[("AGENTS.md", OWN)][..], &[claude, opencode][..]),
        (&[("CLAUDE.md", OWN)], &[claude, opencode]),
        (&[(".claude/CLAUDE.md", OWN)], &[claude]),
        (&[("CONTEXT.md", OWN)], &[opencode]),
        (
            &[("AGENTS.md", OWN), ("CLAUDE.md", EARLIER)],
            &[claude, opencode],
        ),
        (
            &[("CLAUDE.md", OWN), ("AGENTS.md", EARLIER)],
            &[claude, opencode],
        ),
    ] {
        let repo = Repo::new(files);
        let me = repo.session("me");
        let init = "leasefs init --yes --agent claude-code --agent opencode --json";
        me.ok(init);
        for names in readers {
            let first = names.iter().find(|name| repo.root.join(name).exists());
            let text = repo.text(first.unwrap());
            assert!(text.starts_with(OWN), "{files:?}: {text}");
            assert_eq!(text.matches("leasefs:start").count(), 1, "{files:?}");
        }
        assert_eq!(me.json(init)["targets"], json!([]), "{files:?}");
        me.ok("leasefs init --remove --yes");
        let removed = files.get(1).map(|(name, _)| format!(" D {name}\n"));
        assert_eq!(me.ok(CHANGES), removed.unwrap_or_default(), "{files:?}");
    }
}

#[test]
fn the_file_that_codex_is_set_to_fall_back_on_still_reaches_it() {
    const OWN: &str = "Never run migrations.\n";
    let settings = "project_doc_fallback_filenames = ['NONE.md', 'TEAM.md']\n";
    let repo = Repo::new(&[("TEAM.md", OWN), (".codex/config.toml", settings)]);
    let me = repo.session("me");
    let init = "leasefs init --yes --agent codex --json";
    me.ok(init);
    assert!(repo.text("AGENTS.md").starts_with(OWN));
    assert_eq!(me.json(init)["targets"], json!([]));
    me.ok("leasefs init --remove --yes");
    assert_eq!(me.ok(CHANGES), "");
}

#[test]
fn servers_of_an_earlier_init_are_given_the_ssh_agent() {
    let gemini = json!({"mcpServers": {"leasefs": {"command": "mine", "env": {"A": "1"}}}});
    let repo = Repo::new(&[
        (".gemini/settings.json", &gemini.to_string()),
        (
            ".codex/config.toml",
            "[mcp_servers.leasefs]\ncommand = 'mine'\nenv_vars = ['A']\n",
        ),
    ]);
    repo.session("me")
        .ok("leasefs init --yes --agent codex --agent gemini-cli");
    assert_eq!(
        config(&repo, ".gemini/settings.json")["mcpServers"]["leasefs"],
        json!({"command": "mine", "env": {"A": "1", "SSH_AUTH_SOCK": "$SSH_AUTH_SOCK"}})
    );
    assert!(
        repo.text(".codex/config.toml")
            .contains("'mine'\nenv_vars = ['A', \"SSH_AUTH_SOCK\"")
    );
}

#[test]
fn nothing_changes_without_a_yes() {
    let repo = Repo::new(&[]);
    let me = repo.session("me");
    me.run("leasefs init --preset solo")
        .exited(1)
        .said("+++ AGENTS.md")
        .said("--yes");
    for (answer, code) in [("\n", 1), ("y\n", 0)] {
        assert_eq!(me.ok(CHANGES), "");
        let mut person = repo.start_person("leasefs init --preset solo");
        person.send(answer);
        person.finish().exited(code);
    }
    assert!(repo.text("leasefs.toml").contains("\"auto\""));
}

#[test]
fn a_file_that_cannot_be_rewritten_safely_stops_everything() {
    let repo = Repo::new(&[(".gemini/settings.json", "{\n  // mine\n}\n")]);
    let me = repo.session("me");
    me.run("leasefs init --yes")
        .exited(1)
        .said(".gemini/settings.json")
        .said("line 2")
        .said("--agent");
    assert_eq!(me.ok(CHANGES), "");
    me.ok("leasefs init --yes --agent codex && leasefs init --yes --remove");
}

#[test]
fn existing_git_hooks_keep_running_after_ours() {
    let python = "#!/usr/bin/env python3\nprint('theirs')\n";
    let shell = "#!/bin/bash\nexec echo theirs\n";
    let husky = "mkdir -p .husky/_; git config core.hooksPath .husky/_; \
                 echo 'sh -e .husky/pre-commit' > .husky/_/pre-commit; chmod +x .husky/_/pre-commit";
    for (setup, path, script) in [
        (":", ".git/hooks/pre-commit", shell),
        (":", ".git/hooks/pre-commit", python),
        (
            "mkdir ci; git config core.hooksPath ci",
            "ci/pre-commit",
            shell,
        ),
        (husky, ".husky/pre-commit", "echo theirs\n"),
    ] {
        let repo = Repo::new(&[("shop.py", SHOP)]);
        let bob = repo.session("bob");
        bob.ok(&format!(
            "{setup}; printf %s {} > {path}; chmod +x {path}",
            quote(script)
        ));
        bob.ok("leasefs init --yes && leasefs init --yes");
        repo.mount();
        repo.session("alice")
            .edit("shop.py", "hello", "hi")
            .succeeded();
        bob.run("git commit -qam all")
            .exited(1)
            .said("leasefs commit");
        bob.run("git commit -q --allow-empty -m none")
            .succeeded()
            .said("theirs");
        bob.ok(&format!(
            "leasefs init --remove --yes && test -x {path} && test ! -e {path}.before-leasefs"
        ));
        assert_eq!(repo.text(path), script);
    }
}

#[test]
fn a_disabled_git_hook_is_not_switched_on() {
    let repo = Repo::new(&[]);
    let ran = repo
        .session("me")
        .run("echo 'exit 1' > .git/hooks/pre-commit; leasefs init --yes");
    ran.succeeded().said("is not executable");
    assert_eq!(repo.text(".git/hooks/pre-commit"), "exit 1\n");
}

#[test]
fn mount_mentions_a_missing_git_hook() {
    let repo = Repo::new(&[]);
    let mount = || {
        repo.run_outside("leasefs mount repo && leasefs unmount repo")
            .succeeded()
    };
    mount().said("leasefs init");
    repo.session("me").ok("leasefs init --yes");
    assert!(!format!("{:?}", mount()).contains("leasefs init"));
}

#[test]
fn removing_keeps_a_users_own_hook_that_calls_ours() {
    let own = json!({"hooks": {"PreToolUse": [{"hooks": [
        {"type": "command", "command": "./guard.sh && leasefs hook claude-code"}
    ]}]}});
    let repo = Repo::new(&[(".claude/settings.json", &own.to_string())]);
    repo.session("me")
        .ok("leasefs init --yes --agent claude-code && leasefs init --yes --remove");
    assert_eq!(config(&repo, ".claude/settings.json"), own);
}

#[test]
fn a_users_own_server_stays_and_codex_gets_the_guidance_in_an_override() {
    let own = json!({"mcpServers": {"leasefs": {"command": "/opt/leasefs", "args": ["mcp"]}}});
    let repo = Repo::new(&[
        (".mcp.json", &own.to_string()),
        ("AGENTS.override.md", "Be brief.\n"),
    ]);
    let me = repo.session("me");
    me.ok("leasefs init --yes --agent claude-code --agent codex");
    assert!(repo.text("AGENTS.override.md").contains("leasefs why"));
    assert_eq!(
        me.ok("leasefs init --yes --remove > /dev/null; git status -s"),
        ""
    );
}
