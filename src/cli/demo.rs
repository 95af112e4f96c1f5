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

const AUTH: &str = r#"import hmac


def authenticate(user, password):
    expected = lookup(user)
    return expected == password


def login(user):
    return "welcome"


def logout(user):
    return "goodbye"
"#;

#[derive(Clone, Copy)]
struct Agent {
    name: &'static str,
    intent: &'static str,
}

const ALICE: Agent = Agent {
    name: "alice",
    intent: "Fix the timing attack",
};
const BOB: Agent = Agent {
    name: "bob",
    intent: "Add OAuth",
};
const CAROL: Agent = Agent {
    name: "carol",
    intent: "Friendlier wording",
};

pub fn run() -> Outcome {
    // Ctrl-C then ends the current step rather than us, and the mount is still cleared away.
    let held = Held::hold().map_err(set_up_failed)?;
    let stage = Stage::set_up(&held)?;
    play(&stage)?;
    drop(stage);
    say("\nThe scratch repository is gone. To govern one of your own, run `leasefs mount` in it.")?;
    Ok(ExitCode::SUCCESS)
}

fn play(stage: &Stage<'_>) -> Result<(), Failure> {
    heading("Three agents share one checkout. Carol reads auth.py, and goes off to think.")?;
    stage.succeeds(CAROL, "cat auth.py | tee ../carols-copy.py")?;

    heading("1. Edits to different functions of one file both land.")?;
    stage.succeeds(
        ALICE,
        "sed -i 's/expected == password/hmac.compare_digest(expected, password)/' auth.py",
    )?;
    stage.succeeds(BOB, "sed -i 's/\"goodbye\"/revoke_token(user)/' auth.py")?;
    stage.shows(&["compare_digest", "revoke_token"])?;

    heading("2. Carol saves her old copy over the file. It is merged, and undoes nobody's work.")?;
    stage.succeeds(
        CAROL,
        "sed -i 's/welcome/good to see you/' ../carols-copy.py",
    )?;
    stage.succeeds(CAROL, "cp ../carols-copy.py auth.py")?;
    stage.succeeds(CAROL, "grep return auth.py")?;
    stage.shows(&["compare_digest", "revoke_token", "good to see you"])?;

    heading(
        "3. Bob edits another line of the function that Alice is in. He is refused, and told why.",
    )?;
    let saved = stage.act(BOB, "sed -i 's/lookup(user)/oauth_secret(user)/' auth.py")?;
    expect(!saved, "the colliding edit was not refused")?;
    stage.shows(&["lookup(user)", "compare_digest"])?;

    heading("Anyone can see who holds what.")?;
    stage.succeeds(ALICE, "leasefs status")?;
    play_alone(stage)
}

/// What a worktree for each agent would give, in the one tree.
fn play_alone(stage: &Stage<'_>) -> Result<(), Failure> {
    heading(
        "4. Carol leaves an edit half done. Bob tests HEAD plus his own work, and never sees it.",
    )?;
    stage.succeeds(
        CAROL,
        "sed -i 's/\"good to see you\"/greeting(user/' auth.py",
    )?;
    stage.succeeds(BOB, "leasefs try -- grep return auth.py")?;
    stage.succeeds(BOB, "leasefs try -- grep -q welcome auth.py")?;

    heading("5. Bob commits to a branch of his own, for a pull request. Nobody's files move.")?;
    stage.succeeds(BOB, "leasefs commit --branch oauth -m 'Revoke the token'")?;
    stage.succeeds(BOB, "git push -q origin oauth")?;

    heading(
        "6. Upstream squashes it. Bob pulls beneath the others' work, and only theirs is left.",
    )?;
    let squash =
        "cd upstream && git merge -q --squash oauth && git commit -qm 'Revoke the token (#1)'";
    expect(
        stage.backstage(squash)?.status.success(),
        "upstream could not merge",
    )?;
    stage.succeeds(BOB, "leasefs pull")?;
    stage.succeeds(BOB, "git diff | grep '^[-+] '")?;
    stage.shows(&["compare_digest", "revoke_token", "greeting(user"])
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
            fs::write(scratch.path().join("auth.py"), AUTH)?;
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
                      git init -q -b main upstream && mv auth.py upstream && git -C upstream add . && \
                      git -C upstream commit -qm start && git clone -q upstream repo && leasefs mount repo";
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
        let mut command = self.shell(&self.repository, script);
        command
            .env("LEASEFS_SESSION", agent.name)
            .env("LEASEFS_INTENT", agent.intent);
        let output = self.output(&mut command)?;
        if output.status.code().is_none() {
            return Err(Failure::Error("the demo was interrupted".to_owned()));
        }
        for (stream, style) in [(&output.stdout, "2"), (&output.stderr, "33")] {
            for line in printable_lines(&String::from_utf8_lossy(stream)).lines() {
                say(styled(style, format!("    {line}").trim_end()))?;
            }
        }
        Ok(output.status.success())
    }

    fn succeeds(&self, agent: Agent, script: &str) -> Result<(), Failure> {
        expect(self.act(agent, script)?, "that command failed")
    }

    fn shows(&self, pieces: &[&str]) -> Result<(), Failure> {
        let text = fs::read_to_string(self.repository.join("auth.py")).unwrap_or_default();
        expect(
            pieces.iter().all(|piece| text.contains(piece)),
            "auth.py lacks an edit",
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
