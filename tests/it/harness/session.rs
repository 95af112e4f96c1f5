//! A named session, and the ways in which programs save a file.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::{Ran, Repo, Running, quote};

/// Each replaces a file without reading it first, by a different pattern of system calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Saver {
    Cp,
    /// The shell opens the file and a child writes it.
    Redirect,
    /// The shell writes, and ignores an error from `close`.
    Builtin,
    /// Two children write, with a FLUSH between them.
    TwoWriters,
    SevenBytesAtATime,
    /// Exits without closing, so only `write` can tell it anything.
    NeverCloses,
    /// As Bun does: writes over the old bytes, then truncates, to nothing after an error.
    OverwriteThenTruncate,
    /// As vim does in place.
    TruncateWriteFsync,
    TempAndRename,
}

impl Saver {
    pub const ALL: [Self; 9] = [
        Self::Cp,
        Self::Redirect,
        Self::Builtin,
        Self::TwoWriters,
        Self::SevenBytesAtATime,
        Self::NeverCloses,
        Self::OverwriteThenTruncate,
        Self::TruncateWriteFsync,
        Self::TempAndRename,
    ];

    /// A script that copies `$from` to `$to`.
    fn script(self) -> String {
        let python = |flags: &str, steps: &str| {
            let program = format!(
                "import os, sys\ntext = open(sys.argv[1], 'rb').read()\n\
                 fd = os.open(sys.argv[2], os.O_WRONLY | os.O_CREAT | {flags}, 0o644)\n{steps}"
            );
            format!(r#"python3 -IS -c {} "$from" "$to""#, quote(&program))
        };
        match self {
            Self::Cp => r#"cp "$from" "$to""#.into(),
            Self::Redirect => r#"cat "$from" > "$to""#.into(),
            Self::Builtin => r#"text=$(cat "$from"; echo .); printf %s "${text%.}" > "$to""#.into(),
            Self::TwoWriters => {
                r#"{ head -c 100 "$from" && tail -c +101 "$from"; } > "$to""#.into()
            }
            Self::SevenBytesAtATime => r#"dd bs=7 status=none if="$from" of="$to""#.into(),
            Self::NeverCloses => python("os.O_TRUNC", "os.write(fd, text)\nos._exit(0)"),
            Self::OverwriteThenTruncate => python(
                "0",
                "size = 0\ntry:\n size = os.write(fd, text)\nfinally:\n os.ftruncate(fd, size)\nos.close(fd)",
            ),
            Self::TruncateWriteFsync => python(
                "0",
                "os.ftruncate(fd, 0)\nos.write(fd, text)\nos.fsync(fd)\nos.close(fd)",
            ),
            Self::TempAndRename => {
                r#"trap 'rm -f "$to.$$"' EXIT; cp "$from" "$to.$$" && mv "$to.$$" "$to""#.into()
            }
        }
    }
}

/// Runs bash scripts in the mount under one `LEASEFS_SESSION`.
#[derive(Clone)]
pub struct Session<'a> {
    repo: &'a Repo,
    directory: PathBuf,
    variables: Vec<(String, String)>,
    saver: Saver,
}

impl<'a> Session<'a> {
    pub(super) fn new(repo: &'a Repo, name: &str) -> Self {
        Self {
            repo,
            directory: repo.root.clone(),
            variables: vec![("LEASEFS_SESSION".to_owned(), name.to_owned())],
            saver: Saver::Cp,
        }
    }

    pub fn intent(self, intent: &str) -> Self {
        self.env("LEASEFS_INTENT", intent)
    }

    pub fn kind(self, kind: &str) -> Self {
        self.env("LEASEFS_KIND", kind)
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Works in another folder, given from the repository's root or absolutely.
    pub fn in_folder(mut self, folder: impl AsRef<Path>) -> Self {
        self.directory = self.repo.root.join(folder);
        self
    }

    /// How `save` and `edit` write; `cp` unless this is called.
    pub fn saving_by(mut self, saver: Saver) -> Self {
        self.saver = saver;
        self
    }

    pub fn command(&self, script: &str) -> Command {
        // `env` enters the folder, because a spawn that hangs in the mount could not be timed out.
        let mut command = self.repo.command("env");
        command.arg("--chdir").arg(&self.directory);
        command.args(["bash", "-c", script]);
        command.envs(self.variables.iter().cloned());
        command
    }

    pub fn start(&self, script: &str) -> Running {
        Running::start(&mut self.command(script))
    }

    #[track_caller]
    pub fn run(&self, script: &str) -> Ran {
        self.start(script).finish()
    }

    /// The stdout of a script that must succeed.
    #[track_caller]
    pub fn ok(&self, script: &str) -> String {
        self.run(script).succeeded().stdout
    }

    #[track_caller]
    pub fn json(&self, script: &str) -> Value {
        self.run(script).succeeded().json()
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        String::from_utf8(self.read_bytes(path)).unwrap()
    }

    #[track_caller]
    pub fn read_bytes(&self, path: &str) -> Vec<u8> {
        let copy = self.repo.outside_file("");
        self.ok(&format!(
            "cat {} > {}",
            quote(path),
            quote(copy.to_str().unwrap())
        ));
        fs::read(copy).unwrap()
    }

    #[track_caller]
    pub fn save(&self, path: &str, content: impl AsRef<[u8]>) -> Ran {
        let from = self.repo.outside_file(content);
        let (from, to) = (quote(from.to_str().unwrap()), quote(path));
        self.run(&format!("from={from} to={to}; {}", self.saver.script()))
    }

    /// Reads, replaces the first `old` and saves, as an agent's edit tool does.
    #[track_caller]
    pub fn edit(&self, path: &str, old: &str, new: &str) -> Ran {
        let text = self.read(path);
        assert!(text.contains(old), "no {old:?} in {path}:\n{text}");
        self.save(path, text.replacen(old, new, 1))
    }

    /// Empties the inbox, and gives its notices of one kind.
    #[track_caller]
    pub fn events(&self, kind: &str) -> Vec<Value> {
        let inbox = self.json("leasefs inbox --json");
        let events = inbox["sentinel_events"].as_array().unwrap().iter();
        events
            .filter(|event| event["kind"] == kind)
            .cloned()
            .collect()
    }
}
