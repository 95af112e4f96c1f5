//! The git commands that build and make a partial commit.

use std::ffi::{OsStr, OsString};
use std::io::{self, Seek, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::api::{Failure, FileMode, PlannedFile};
use crate::cli::signals::Held;

/// Git as the caller would run it, with the caller's environment and no time-out.
#[derive(Clone, Copy)]
pub struct Git<'a> {
    pub root: &'a Path,
    pub index: Option<&'a Path>,
}

impl Git<'_> {
    fn command(&self) -> Command {
        let mut git = Command::new("git");
        git.current_dir(self.root)
            .envs(self.index.map(|index| ("GIT_INDEX_FILE", index)));
        git
    }

    pub fn output(
        &self,
        arguments: &[impl AsRef<OsStr>],
        input: &[u8],
    ) -> Result<Vec<u8>, Failure> {
        let run = || {
            let mut stdin = tempfile::tempfile()?;
            stdin.write_all(input)?;
            stdin.rewind()?;
            self.command().args(arguments).stdin(stdin).output()
        };
        let ran = run().map_err(|error| Failure::Error(format!("cannot run git: {error}")))?;
        if !ran.status.success() {
            return Err(Failure::Error(format!(
                "git says: {}",
                String::from_utf8_lossy(&ran.stderr).trim()
            )));
        }
        Ok(ran.stdout)
    }

    pub fn line(&self, arguments: &[&str]) -> Result<OsString, Failure> {
        let mut line = self.output(arguments, b"")?;
        line.pop();
        Ok(OsString::from_vec(line))
    }

    pub fn path(&self, name: &str) -> Result<PathBuf, Failure> {
        Ok(self
            .root
            .join(self.line(&["rev-parse", "--git-path", name])?))
    }

    pub fn head(&self) -> Option<String> {
        self.line(&["rev-parse", "-q", "--verify", "HEAD"])
            .ok()?
            .into_string()
            .ok()
    }

    pub fn stage(&self, files: &[PlannedFile]) -> Result<(), Failure> {
        let prefix = self.line(&["rev-parse", "--show-prefix"])?;
        let mut entries = Vec::new();
        for PlannedFile { path, text, mode } in files {
            let content = text.as_ref().map_or(&[][..], |text| &text.0);
            let hash = ["hash-object", "-w", "--stdin", "--path"].map(OsStr::new);
            let id = self.output(&[&hash[..], &[path.as_os_str()]].concat(), content)?;
            let mode = match mode {
                _ if text.is_none() => "0",
                FileMode::Regular => "100644",
                FileMode::Executable => "100755",
                FileMode::Symlink => "120000",
            };
            entries.extend(
                [
                    mode.as_bytes(),
                    b" ",
                    id.trim_ascii(),
                    b"\t",
                    prefix.as_bytes(),
                    path.as_os_str().as_bytes(),
                    b"\0",
                ]
                .concat(),
            );
        }
        self.output(&["update-index", "-z", "--index-info"], &entries)
            .map(drop)
    }

    /// Whether git made the commit. It fails unless the parent is `base`, because on any other
    /// parent this tree would undo a peer's commit.
    pub fn commit(
        &self,
        messages: &[OsString],
        base: Option<&str>,
        signals: &Held,
    ) -> Result<bool, Failure> {
        // Git picks the parent, then runs the editor, and in the end moves HEAD only from that parent.
        let still_at_base = format!(
            "test \"$(git rev-parse -q --verify HEAD)\" = '{}' #",
            base.unwrap_or_default()
        );
        let mut git = self.command();
        git.args([
            "-c",
            "advice.waitingForEditor=false",
            "commit",
            "--quiet",
            "--edit",
            "--no-status",
            "--cleanup=whitespace",
        ])
        .args(
            messages
                .iter()
                .flat_map(|message| [OsStr::new("-m"), message]),
        )
        .env("GIT_EDITOR", still_at_base)
        .stdout(Stdio::from(io::stderr()));
        let ended = signals
            .supervise(&mut git)
            .map_err(|error| Failure::Error(format!("cannot run git: {error}")))?;
        Ok(ended.success())
    }
}
