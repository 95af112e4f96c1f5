//! `demo`: ordinary programs on a real mount of a scratch repository. Each outcome is checked.

use std::fs;
use std::io::{self, IsTerminal};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Output, Stdio};

use leasefs_api::{Failure, printable_lines};
use leasefs_client::signals::Held;
use leasefs_mount::MountState;
use tempfile::TempDir;

use super::Outcome;
use super::output::say;

/// The project is in shell, so that the demo needs nothing but git.
const FILES: [(&str, &str); 3] = [
    (
        "shop.sh",
        "price() {\n    echo 5\n}\n\nlabel() {\n    echo Tea\n}\n",
    ),
    (
        "test.sh",
        r#"expect() { [ "$1" = "$2" ] || { echo "FAIL: got '$1', expected '$2'"; exit 1; }; }
. ./shop.sh
expect "$(label)" Tea
[ ! -e receipt_test.sh ] || . ./receipt_test.sh
echo ok
"#,
    ),
    ("leasefs.toml", "[check]\ncommand = \"sh test.sh\"\n"),
];

#[derive(Clone, Copy)]
struct Agent {
    name: &'static str,
    intent: &'static str,
    /// Where it works, from the main checkout.
    folder: &'static str,
}

const PERSON: Agent = Agent {
    name: "you",
    intent: "",
    folder: "",
};
const ALICE: Agent = Agent {
    name: "alice",
    intent: "Count prices in cents",
    folder: "_leasefs/alice",
};
const BOB: Agent = Agent {
    name: "bob",
    intent: "Print receipts",
    folder: "_leasefs/bob",
};
const CAROL: Agent = Agent {
    name: "carol",
    intent: "Raise the price",
    folder: "",
};
const DAN: Agent = Agent {
    name: "dan",
    intent: "Rename the product",
    folder: "",
};

pub fn run() -> Outcome {
    // Ctrl-C then ends the current step rather than us, and the mount is still cleared away.
    let held = Held::hold().map_err(set_up_failed)?;
    let stage = Stage::set_up(&held)?;
    play_workspaces(&stage)?;
    play_shared_checkout(&stage)?;
    drop(stage);
    say(
        "\nThe scratch repository is gone. In one of your own, run `leasefs run -w NAME -- AGENT`.",
    )?;
    Ok(ExitCode::SUCCESS)
}

fn play_workspaces(stage: &Stage<'_>) -> Result<(), Failure> {
    heading(
        "1. Alice and Bob each get a workspace, which is a git worktree on a branch of its own.",
    )?;
    stage.succeeds(PERSON, "cat shop.sh")?;
    stage.succeeds(
        PERSON,
        "leasefs workspace add alice && leasefs workspace add bob",
    )?;

    heading("2. Alice changes price() to cents. Bob is refused that function, and told why.")?;
    stage.succeeds(ALICE, "sed -i 's/echo 5/echo 500/' shop.sh && sh test.sh")?;
    stage.fails(BOB, "sed -i 's/echo 5/echo 6/' shop.sh")?;

    heading("3. Bob adds a function that calls price(). His tests pass too.")?;
    stage.succeeds(
        BOB,
        r#"printf '\nreceipt() {\n    echo "$(label): $(price) EUR"\n}\n' >> shop.sh"#,
    )?;
    stage.succeeds(
        BOB,
        r#"echo 'expect "$(receipt)" "Tea: 5 EUR"' > receipt_test.sh && sh test.sh"#,
    )?;

    heading(
        "4. The changes merge cleanly, but fail together. Both are told before either commits.",
    )?;
    stage.fails(PERSON, "leasefs check")?;
    stage.succeeds(ALICE, "leasefs inbox | grep -A2 together")?;

    heading("5. Alice lands first. Bob's change would break main, so it does not land.")?;
    stage.succeeds(
        ALICE,
        "git commit -qam 'Count in cents' && leasefs land alice",
    )?;
    stage.fails(
        BOB,
        "git add -A && git commit -qm 'Print receipts' && leasefs land bob",
    )?;

    heading("6. Bob rebases, mends his function, and lands.")?;
    stage.succeeds(
        BOB,
        "git rebase -q main && sed -i 's|$(price)|$(($(price) / 100))|' shop.sh",
    )?;
    stage.succeeds(BOB, "git commit -qa --amend --no-edit && leasefs land bob")?;
    stage.succeeds(PERSON, "git log --format=%s && sh test.sh")?;
    let ended = stage.backstage(
        "cd repo; for name in alice bob; do LEASEFS_SESSION=$name leasefs release; done",
    )?;
    expect(ended.status.success(), "the leases were not released")?;
    stage.shows(&["echo 500", "/ 100"])
}

fn play_shared_checkout(stage: &Stage<'_>) -> Result<(), Failure> {
    heading(
        "7. Agents can also share one checkout. Dan saves an old copy, and Carol's edit stays.",
    )?;
    stage.succeeds(
        DAN,
        "sed 's/echo Tea/echo Coffee/' shop.sh > ../dans-copy.sh",
    )?;
    stage.succeeds(CAROL, "sed -i 's/echo 500/echo 550/' shop.sh")?;
    stage.succeeds(DAN, "cp ../dans-copy.sh shop.sh && grep echo shop.sh")?;
    stage.shows(&["echo 550", "echo Coffee"])?;

    heading("8. Dan's edit breaks a test. Carol tests and commits her own change without it.")?;
    stage.fails(CAROL, "sh test.sh")?;
    stage.succeeds(
        CAROL,
        "leasefs try -- sh test.sh && leasefs commit -m 'Raise the price'",
    )
}

/// The mounted scratch repository. Dropping it unmounts and deletes it.
struct Stage<'a> {
    held: &'a Held,
    scratch: TempDir,
    repository: PathBuf,
}

impl<'a> Stage<'a> {
    fn set_up(held: &'a Held) -> Result<Self, Failure> {
        let scratch = TempDir::with_prefix("leasefs-demo-").map_err(set_up_failed)?;
        let repository = scratch.path().join("repo");
        let files = || {
            fs::create_dir(&repository)?;
            for (name, text) in FILES {
                fs::write(repository.join(name), text)?;
            }
            fs::create_dir(scratch.path().join("bin"))?;
            std::os::unix::fs::symlink(std::env::current_exe()?, scratch.path().join("bin/leasefs"))
        };
        files().map_err(set_up_failed)?;
        let stage = Self {
            held,
            scratch,
            repository,
        };
        let script = "git config --global user.name demo && git config --global user.email demo@example.com && \
                      git init -q -b main repo && git -C repo add . && \
                      git -C repo commit -qm 'Open the shop' && leasefs mount repo";
        let output = stage.backstage(script)?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            return Err(set_up_failed(said.trim().trim_start_matches("leasefs: ")));
        }
        Ok(stage)
    }

    /// Nothing of the user's reaches it but `PATH`: no configuration, state or session.
    fn shell(&self, directory: &Path, script: &str) -> Command {
        let scratch = self.scratch.path();
        let mut path = scratch.join("bin:").into_os_string();
        path.push(std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into()));
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", script])
            .current_dir(directory)
            .env_clear()
            .env("PATH", path)
            .env("HOME", scratch)
            .env("LEASEFS_HOME", scratch.join("state"))
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    fn output(&self, command: &mut Command) -> Result<Output, Failure> {
        let child = self.held.spawn(command);
        child
            .and_then(|child| child.wait_with_output())
            .map_err(set_up_failed)
    }

    /// Runs out of Ctrl-C's reach, since a mount that was half made could not be cleared away.
    fn backstage(&self, script: &str) -> Result<Output, Failure> {
        self.output(self.shell(self.scratch.path(), script).process_group(0))
    }

    /// Shows a command and its output, and tells whether it succeeded.
    fn act(&self, agent: Agent, script: &str) -> Result<bool, Failure> {
        say(format_args!(
            "  {} {script}",
            styled("36", &format!("{}$", agent.name))
        ))?;
        let mut command = self.shell(&self.repository.join(agent.folder), script);
        command
            .env("LEASEFS_SESSION", agent.name)
            .env("LEASEFS_INTENT", agent.intent);
        let output = self.output(&mut command)?;
        if output.status.code().is_none() {
            return Err(Failure::Error("the demo was interrupted".to_owned()));
        }
        for (stream, style) in [(&output.stderr, "33"), (&output.stdout, "2")] {
            for line in printable_lines(&String::from_utf8_lossy(stream)).lines() {
                say(styled(style, format!("    {line}").trim_end()))?;
            }
        }
        Ok(output.status.success())
    }

    fn succeeds(&self, agent: Agent, script: &str) -> Result<(), Failure> {
        expect(self.act(agent, script)?, "that command failed")
    }

    fn fails(&self, agent: Agent, script: &str) -> Result<(), Failure> {
        expect(!self.act(agent, script)?, "that command should have failed")
    }

    fn shows(&self, pieces: &[&str]) -> Result<(), Failure> {
        let text = fs::read_to_string(self.repository.join("shop.sh")).unwrap_or_default();
        expect(
            pieces.iter().all(|piece| text.contains(piece)),
            "shop.sh lacks an edit",
        )
    }
}

impl Drop for Stage<'_> {
    fn drop(&mut self) {
        let _ = self.backstage("leasefs unmount repo");
        if leasefs_mount::state(&self.repository) != MountState::NotMounted {
            let _ = leasefs_mount::unmount(&self.repository, true);
        }
    }
}

fn heading(text: &str) -> Result<(), Failure> {
    say(format_args!("\n{}", styled("1", text)))
}

fn styled(style: &str, text: &str) -> String {
    if io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none() {
        format!("\x1b[{style}m{text}\x1b[0m")
    } else {
        text.to_owned()
    }
}

fn expect(holds: bool, otherwise: &str) -> Result<(), Failure> {
    holds.then_some(()).ok_or_else(|| {
        Failure::Error(format!(
            "the demo stopped: {otherwise}; `leasefs doctor` may tell why"
        ))
    })
}

fn set_up_failed(cause: impl std::fmt::Display) -> Failure {
    Failure::Error(format!("cannot run the demo: {cause}"))
}
