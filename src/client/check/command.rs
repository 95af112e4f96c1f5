//! Runs the project's check in a view, with a time-out, and keeps the end of what it prints.

use std::ffi::OsString;
use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use jiff::SignedDuration;
use leasefs_api::{printable, shell_word};
use leasefs_host::policy::Policy;
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::process::{Pid, kill_process};
use serde::{Deserialize, Serialize};

use crate::git::Console;
use crate::view::{STOP, View};

const STEP: Duration = Duration::from_millis(5);
const BUFFER_BYTES: usize = 64 << 10;
const SHOWN_LINES: usize = 30;
const SHOWN_LINE_CHARACTERS: usize = 200;
const SHOWN_BYTES: usize = 3000;
/// A shell's exit codes for a program that cannot be run, and for one that is not found.
const NOT_RUN: [i32; 2] = [126, 127];

/// What the caller asks for in place of the policy's `[check]` table.
#[derive(Clone, Debug, Default)]
pub struct CommandOptions {
    pub words: Vec<OsString>,
    pub timeout: Option<Duration>,
}

#[derive(Debug)]
pub struct CheckCommand {
    words: Vec<OsString>,
    /// The folder of the main checkout that it would run in.
    directory: PathBuf,
    timeout: Duration,
}

/// A run that did not pass.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FailedRun {
    /// The last lines.
    pub output: String,
    pub could_not_start: bool,
}

impl CheckCommand {
    /// The policy's command runs at the checkout's root, and a given one in the current folder.
    pub fn choose(
        options: &CommandOptions,
        policy: &Policy,
        [root, current]: [PathBuf; 2],
    ) -> Option<Self> {
        let (words, directory) = match options.words.is_empty() {
            true => (
                ["sh", "-c", policy.check_command.as_ref()?]
                    .map(OsString::from)
                    .into(),
                root,
            ),
            false => (options.words.clone(), current),
        };
        let timeout = options.timeout.unwrap_or(policy.check_timeout);
        Some(Self {
            words,
            directory,
            timeout,
        })
    }

    /// Gives `None` if it passes, and the error `Interrupted` if the console cancels it.
    pub fn run(&self, view: &View, console: &Console) -> io::Result<Option<FailedRun>> {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).current_dir(&self.directory);
        let (mut reader, writer) = io::pipe()?;
        fcntl_setfl(&reader, OFlags::NONBLOCK)?;
        // In its own process group, the supervisor survives a kill of ours and cleans up.
        let mut supervisor = (view.wrap(&command)?.process_group(0).stdin(Stdio::null()))
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()?;
        let mut printed = Vec::new();
        let mut read_more = || {
            let _ = (&mut reader)
                .take(16 * BUFFER_BYTES as u64)
                .read_to_end(&mut printed);
            printed.drain(..printed.len().saturating_sub(BUFFER_BYTES));
        };
        let ended = leasefs_mount::poll(self.timeout, STEP, || {
            read_more();
            match console.is_cancelled() {
                true => Some(Err(io::ErrorKind::Interrupted.into())),
                false => supervisor.try_wait().transpose(),
            }
        });
        if !matches!(ended, Some(Ok(_))) {
            kill_process(Pid::from_child(&supervisor), STOP)?;
            supervisor.wait()?;
        }
        read_more();
        let ending = match ended.transpose()? {
            Some(status) if status.success() => return Ok(None),
            Some(status) => (format!("({status})"), status.code()),
            None => {
                let limit = SignedDuration::try_from(self.timeout).unwrap_or(SignedDuration::MAX);
                (
                    format!(
                        "(timed out after {limit:#}; `--timeout` or the policy's `check.timeout` allows more)"
                    ),
                    None,
                )
            }
        };
        Ok(Some(FailedRun {
            output: last_lines(&printed) + &ending.0,
            could_not_start: ending.1.is_some_and(|code| NOT_RUN.contains(&code)),
        }))
    }
}

impl std::fmt::Display for CheckCommand {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let words = Vec::from_iter(self.words.iter().map(|it| it.to_string_lossy()));
        match &words[..] {
            [shell, option, script] if shell == "sh" && option == "-c" => {
                write!(f, "`{}`", printable(script))
            }
            _ => write!(
                f,
                "`{}`",
                Vec::from_iter(words.iter().map(|it| shell_word(it))).join(" ")
            ),
        }
    }
}

/// Each ends with a newline. Colours are left out, and a line that was redrawn shows its last state.
fn last_lines(printed: &[u8]) -> String {
    let text = String::from_utf8_lossy(printed);
    let mut lines = Vec::new();
    let mut size = 0;
    for line in text.trim_end().lines().rev().take(SHOWN_LINES) {
        let line = line.trim_end().rsplit('\r').next().unwrap_or_default();
        let plain = anstream::adapter::strip_str(line)
            .to_string()
            .replace('\t', "    ");
        let line = printable(&String::from_iter(
            plain.chars().take(SHOWN_LINE_CHARACTERS),
        )) + "\n";
        size += line.len();
        if size > SHOWN_BYTES {
            break;
        }
        lines.push(line);
    }
    lines.into_iter().rev().collect()
}

/// Sets a command's output apart from leasefs's own words.
pub fn quote(output: &str) -> String {
    Vec::from_iter(output.lines().map(|line| format!("  > {line}"))).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_is_cut_to_its_last_lines_as_plain_text() {
        let printed = b"\x1b[31mred\x1b[0m\r\n10%\r100%\n\xff\n\n";
        assert_eq!(last_lines(printed), "red\n100%\n\u{fffd}\n");
        let long = last_lines(("x".repeat(5000) + "\n").repeat(100).as_bytes());
        assert!(!long.is_empty() && long.len() <= SHOWN_BYTES);
        assert_eq!(
            last_lines("a\n".repeat(100).as_bytes()).lines().count(),
            SHOWN_LINES
        );
    }
}
