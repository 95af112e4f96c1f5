//! A mounted scratch folder, and a gate that goes by words in the text.

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Output, Stdio};
use std::sync::{Arc, OnceLock};
use std::thread::sleep;
use std::time::{Duration, Instant};

use leasefs_mount::{
    Caller, Content, Disk, Editor, Ending, Gate, Land, Landed, Mounted, Moved, Options, Save,
    Treatment, mount, unmount,
};
use parking_lot::Mutex;
use tempfile::TempDir;

/// Paths that start with `free` are free, and those that end in `.db` are written in place.
/// Text with `REFUSE` in it is refused, `PANIC` panics, and `MERGE` lands with a line added.
/// Files named `held` cannot be removed, and a rename of one copies it.
#[derive(Clone)]
pub struct WordGate {
    disk: Disk,
    calls: Arc<Mutex<Vec<String>>>,
    editor: Arc<OnceLock<Editor>>,
}

fn refusal() -> io::Error {
    io::Error::from_raw_os_error(libc::EACCES)
}

/// Returns the merged text, if there is one.
fn judge(text: &[u8]) -> io::Result<Option<Vec<u8>>> {
    let has = |word| String::from_utf8_lossy(text).contains(word);
    assert!(!has("PANIC"), "the gate was told to panic");
    if has("REFUSE") {
        return Err(refusal());
    }
    Ok(has("MERGE").then(|| [text, b"peer\n"].concat()))
}

impl WordGate {
    fn record(&self, call: &str, path: &Path) {
        self.calls.lock().push(format!("{call} {}", path.display()));
    }
}

impl Save for WordGate {
    fn wrote(&mut self, draft: &dyn Content, written: u64, unchanged: u64) -> io::Result<()> {
        self.calls
            .lock()
            .push(format!("wrote {written} {unchanged}"));
        judge(&draft.read(0, written as usize)?).map(drop)
    }

    fn finish(
        &mut self,
        path: &Path,
        draft: &dyn Content,
        ending: Ending,
        land: Land<'_>,
    ) -> io::Result<()> {
        self.record(&format!("{ending:?}"), path);
        if ending == Ending::WriterDied || (draft.size() == 0 && path.ends_with("held")) {
            return Err(refusal());
        }
        match judge(&draft.read(0, usize::MAX)?)? {
            Some(merged) => land(Landed::Merged(&merged)),
            None => land(Landed::AsWritten),
        }
    }
}

type Apply<'a> = &'a mut dyn FnMut() -> io::Result<()>;

impl Gate for WordGate {
    fn treatment(&self, path: &Path, _: bool) -> Treatment {
        match path.to_string_lossy() {
            name if name.starts_with("free") => Treatment::Free,
            name if name.ends_with(".db") || name.contains(".db-") => Treatment::InPlace,
            _ => Treatment::Drafted,
        }
    }

    fn opened(&self, _: Caller, path: &Path) {
        self.record("opened", path);
    }

    fn touched(&self, _: Caller, path: &Path) {
        self.record("touched", path);
    }

    fn admit(&self, _: Caller, path: &Path) -> io::Result<()> {
        if path.ends_with("held.db") {
            Err(refusal())
        } else {
            Ok(())
        }
    }

    fn begin(&self, _: Caller, _: &Path, _: bool) -> io::Result<Box<dyn Save>> {
        Ok(Box::new(self.clone()))
    }

    fn remove(&self, _: Caller, path: &Path, apply: Apply) -> io::Result<()> {
        if path.ends_with("held") {
            Err(refusal())
        } else {
            apply()
        }
    }

    fn rename(
        &self,
        _: Caller,
        from: &Path,
        _: &Path,
        apply: &mut dyn FnMut(Moved<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        let text = self.disk.open_file(from).and_then(io::read_to_string);
        match judge(text.unwrap_or_default().as_bytes())? {
            Some(merged) => apply(Moved::Merged(&merged)),
            None if from.ends_with("held") => apply(Moved::Copied),
            None => apply(Moved::AsAsked),
        }
    }

    fn exchange(&self, _: Caller, _: [&Path; 2], apply: Apply) -> io::Result<()> {
        apply()
    }

    fn bypassed(&self, path: &Path) {
        self.record("bypassed", path);
    }

    fn virtual_file(&self, _: Caller, name: &str) -> Option<Vec<u8>> {
        self.record("asked", Path::new(name));
        Some(format!("this is {name}\n").into_bytes())
    }

    /// `PATH=TEXT` writes a file and `PATH` removes it.
    fn control(&self, _: Caller, request: &[u8]) -> Vec<u8> {
        let request = String::from_utf8_lossy(request);
        let mut parts = request.split('=');
        let (path, text) = (Path::new(parts.next().unwrap()), parts.next());
        let editor = self.editor.get().unwrap();
        let outcome = editor.edit(path, &mut |apply| apply(text.map(str::as_bytes)));
        format!("{outcome:?}\n").into_bytes()
    }
}

pub struct Scratch {
    pub disk: PathBuf,
    pub root: PathBuf,
    gate: WordGate,
    mounted: Option<Mounted>,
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
        let (disk, root) = (folder.path().join("disk"), folder.path().join("the mount"));
        fs::create_dir_all(disk.join("free")).unwrap();
        fs::create_dir(&root).unwrap();
        let script = format!("echo old | tee a > held; {script}");
        assert!(shell(&disk, &script).status().unwrap().success());
        let gate = WordGate {
            disk: Disk::open(&disk).unwrap(),
            calls: Arc::default(),
            editor: Arc::default(),
        };
        let options = Options {
            mount_point: root.clone(),
            ..Options::default()
        };
        let mounted = mount(gate.disk.clone(), Arc::new(gate.clone()), options).unwrap();
        gate.editor.get_or_init(|| mounted.editor());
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
        let mut calls = self.gate.calls.lock().clone();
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
