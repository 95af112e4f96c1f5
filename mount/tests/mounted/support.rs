//! A mounted scratch folder, and the programs that work in it.

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Output, Stdio};
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use leasefs_mount::{Disk, Mounted, Options, mount, unmount};
use tempfile::TempDir;

use crate::word_gate::WordGate;

pub struct Scratch {
    pub disk: PathBuf,
    pub root: PathBuf,
    gate: Arc<WordGate>,
    pub mounted: Option<Mounted>,
    _folder: TempDir,
}

impl Scratch {
    /// Mounts a folder that holds `a` and `held`, both with the line `old`, and an empty `free/`.
    pub fn new() -> Scratch {
        Scratch::prepared("")
    }

    /// As `new`, after running `script` in the folder.
    pub fn prepared(script: &str) -> Scratch {
        let folder = TempDir::new().unwrap();
        let disk = folder.path().join("disk");
        fs::create_dir_all(disk.join("free")).unwrap();
        let script = format!("echo old | tee a > held; {script}");
        assert!(shell(&disk, &script).status().unwrap().success());
        Scratch::mounting(disk, folder)
    }

    pub fn serving(disk: &Path) -> Scratch {
        Scratch::mounting(disk.to_owned(), TempDir::new().unwrap())
    }

    fn mounting(disk: PathBuf, folder: TempDir) -> Scratch {
        let root = folder.path().join("the mount");
        fs::create_dir(&root).unwrap();
        let served = Disk::open(&disk).unwrap();
        let gate = Arc::new(WordGate::new(served.clone()));
        let options = Options {
            mount_point: root.clone(),
            ..Options::default()
        };
        let mounted = mount(served, gate.clone(), options).unwrap();
        Scratch {
            disk,
            root,
            gate,
            mounted: Some(mounted),
            _folder: folder,
        }
    }

    pub fn run(&self, script: &str) -> Output {
        self.command(script).output().unwrap()
    }

    /// The output of a script that must succeed.
    #[track_caller]
    pub fn ok(&self, script: &str) -> String {
        let Output {
            status,
            stdout,
            stderr,
        } = self.run(script);
        let [stdout, stderr] =
            [stdout, stderr].map(|text| String::from_utf8_lossy(&text).into_owned());
        assert!(status.success(), "{script}\n{status}\n{stdout}{stderr}");
        stdout
    }

    #[track_caller]
    pub fn python(&self, program: &str) -> String {
        self.ok(&format!("python3 - <<'END'\nimport os\n{program}\nEND"))
    }

    #[track_caller]
    pub fn refused(&self, script: &str) {
        let output = self.run(script);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && stderr.contains("denied"),
            "{script}\n{stderr}"
        );
    }

    /// Starts a script and waits until it calls `pause`.
    pub fn start(&self, script: &str) -> Paused {
        let script = format!("exec 9>&1; pause() {{ echo >&9; read -r; }}\n{script}");
        let mut command = self.command(&script);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        assert!(
            output.read_line(&mut String::new()).unwrap() > 0,
            "{script} ended early"
        );
        Paused { child, output }
    }

    pub fn on_disk(&self, path: &str) -> String {
        fs::read_to_string(self.disk.join(path)).unwrap()
    }

    pub fn calls(&self, prefix: &str) -> Vec<String> {
        let mut calls = self.gate.calls();
        calls.retain(|call| call.starts_with(prefix));
        calls
    }

    fn command(&self, script: &str) -> Command {
        let mut command = shell(&self.root, script);
        command.env("DISK", &self.disk);
        command
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let is_gone = unmount(&self.root, false).is_ok();
        if let Some(mounted) = self.mounted.take().filter(|_| is_gone) {
            mounted.wait().unwrap();
            self.gate.assert_settled();
        } else {
            // Forcing it frees programs that a failed test has left waiting.
            let _ = rustix::mount::unmount(&self.root, rustix::mount::UnmountFlags::FORCE);
            let _ = unmount(&self.root, true);
        }
    }
}

pub struct Paused {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Paused {
    /// Lets the script run to its end, and returns what it printed if it succeeded.
    pub fn resume(mut self) -> Option<String> {
        self.child.stdin.take().unwrap().write_all(b"\n").unwrap();
        let printed = io::read_to_string(self.output).unwrap();
        self.child.wait().unwrap().success().then_some(printed)
    }
}

fn shell(folder: &Path, script: &str) -> Command {
    let mut command = Command::new("timeout");
    let script = format!("set -e; cd \"$0\"\n{script}");
    command
        .args(["-s", "KILL", "60", "bash", "-c", &script])
        .arg(folder);
    command.env("LC_ALL", "C").stdin(Stdio::null());
    command
}

#[track_caller]
pub fn eventually(check: impl Fn() -> bool) {
    let start = Instant::now();
    while !check() {
        assert!(
            start.elapsed() < Duration::from_secs(20),
            "it never happened"
        );
        sleep(Duration::from_millis(20));
    }
}
