use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::process::git;
use super::*;

const USUAL: &str = "--object-format=sha1";

/// The options of `git init` for each kind of repository that this git can make.
fn formats() -> Vec<&'static str> {
    let usage = git().args(["init", "-h"]).output().unwrap().stdout;
    let has_reftable = String::from_utf8_lossy(&usage).contains("ref-format");
    let mut formats = vec![USUAL, "--object-format=sha256"];
    formats.extend(has_reftable.then_some("--ref-format=reftable"));
    formats
}

struct Scratch {
    top: TempDir,
    opened: Vec<File>,
}

impl Scratch {
    fn new(files: &[(&str, &str)]) -> Self {
        Self::in_format(USUAL, files)
    }

    fn in_format(format: &str, files: &[(&str, &str)]) -> Self {
        let scratch = Self {
            top: TempDir::new().unwrap(),
            opened: Vec::new(),
        };
        scratch.git(&format!("init -q -b main {format}"));
        for (path, text) in files {
            scratch.write(path, text);
        }
        scratch.git("add -A");
        scratch.git("commit -q --allow-empty -m start");
        scratch
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.top.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn git(&self, line: &str) {
        assert!(self.try_git(line), "git {line}");
    }

    fn try_git(&self, line: &str) -> bool {
        let mut git = git();
        git.current_dir(&self.top)
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        git.args(["-c", "user.name=t", "-c", "user.email=t@example.com"])
            .args(line.split(' '));
        git.output().unwrap().status.success()
    }

    fn open(&mut self, folder: &str) -> Option<Repo> {
        let root = self.top.path().join(folder).canonicalize().unwrap();
        self.opened.push(File::open(&root).unwrap());
        Repo::discover(&root, &self.backing())
    }

    /// Of the folder that was opened last.
    fn backing(&self) -> PathBuf {
        let opened = self.opened.last().unwrap().as_raw_fd();
        format!("/proc/{}/fd/{opened}", std::process::id()).into()
    }
}

fn text(repo: &Repo, path: &str) -> Option<String> {
    repo.blob("HEAD", Path::new(path))
        .unwrap()
        .map(|blob| String::from_utf8(blob).unwrap())
}

#[test]
fn blobs_come_as_they_would_be_checked_out() {
    let files = [
        (".gitattributes", "*.bat eol=crlf\n"),
        ("a b.py", "1\n"),
        ("d/x.bat", "2\n"),
        ("new\nline", "3\n"),
    ];
    let mut scratch = Scratch::new(&files);
    let repo = scratch.open("").unwrap();
    assert_eq!(text(&repo, "a b.py").unwrap(), "1\n");
    assert_eq!(text(&repo, "d/x.bat").unwrap(), "2\r\n");
    assert_eq!(text(&repo, "new\nline").unwrap(), "3\n");
    assert_eq!(
        [
            text(&repo, "d"),
            text(&repo, "no such"),
            text(&repo, "no\nsuch")
        ],
        [None, None, None]
    );
    assert_eq!(text(&scratch.open("d").unwrap(), "x.bat").unwrap(), "2\r\n");
}

#[test]
fn commits_and_stashes_are_followed_in_every_format() {
    formats().into_iter().for_each(follow_commits_and_stashes);
}

fn follow_commits_and_stashes(format: &str) {
    let mut scratch = Scratch::in_format(format, &[("sub/a.py", "1\n"), ("b.py", "1\n")]);
    let repo = scratch.open("sub").unwrap();
    let (stamp, first) = (repo.stamp(), repo.head().commit.unwrap());
    assert_eq!(repo.tracked().unwrap(), [Path::new("a.py")]);
    assert_eq!(text(&repo, "a.py").unwrap(), "1\n");
    assert_eq!(
        (repo.stamp(), repo.stashes().unwrap().len()),
        (stamp.clone(), 0)
    );

    scratch.write("sub/a.py", "2\n");
    scratch.write("b.py", "2\n");
    scratch.git("commit -qam second");
    let (committed, head) = (repo.stamp(), repo.head());
    let second = head.commit.unwrap();
    assert!(committed.refs != stamp.refs && committed.index != stamp.index);
    assert_eq!(head.branch.unwrap(), "main");
    assert_eq!(text(&repo, "a.py").unwrap(), "2\n");
    assert_eq!(
        repo.changed_paths(&first, &second).unwrap(),
        [Path::new("a.py")]
    );

    scratch.write("sub/a.py", "3\n");
    scratch.git("stash -q");
    assert_ne!(repo.stamp().refs, committed.refs);
    assert_eq!(
        repo.blob(&repo.stashes().unwrap()[0], Path::new("a.py"))
            .unwrap()
            .unwrap(),
        b"3\n"
    );

    scratch.write("sub/new.py", "4\n");
    scratch.git("stash -qu");
    scratch.git("gc -q");
    let untracked = |stash: usize| {
        let third_parent = format!("{}^3", repo.stashes().unwrap()[stash]);
        repo.blob(&third_parent, Path::new("new.py")).unwrap()
    };
    assert_eq!([untracked(0), untracked(1)], [Some(b"4\n".to_vec()), None]);
    assert_eq!(repo.head().commit.unwrap(), second);

    scratch.git("checkout -q --detach HEAD~");
    let detached = Head {
        commit: Some(first),
        branch: None,
    };
    assert_eq!(repo.head(), detached);
    assert_eq!(text(&scratch.open("").unwrap(), "b.py").unwrap(), "1\n");
    scratch.git("switch -q --orphan unborn");
    let unborn = Head {
        commit: None,
        branch: Some("unborn".to_owned()),
    };
    assert_eq!((repo.head(), text(&repo, "a.py")), (unborn, None));
}

#[test]
fn worktrees_share_a_common_dir_and_ignored_folders_have_none() {
    let mut scratch = Scratch::new(&[(".gitignore", "out/\n"), ("out/a", "")]);
    scratch.git("worktree add -q -b other linked");
    let (main, linked) = (scratch.open("").unwrap(), scratch.open("linked").unwrap());
    assert_eq!(main.common_dir(), linked.common_dir());
    assert_eq!(linked.head().branch.unwrap(), "other");
    assert!(scratch.open("out").is_none());
    scratch.write("out/deep/b", "");
    assert!(scratch.open("out/deep").is_none() && scratch.open(".git/refs").is_none());
    scratch.git("add -f out/a");
    assert!(scratch.open("out").is_some());
}

#[test]
fn ignores_follow_gits_precedence() {
    let rules = "\u{feff}*.log\r\nbuild/\r\n/top\r\n{a,b}\r\n";
    let mut scratch = Scratch::new(&[
        (".gitignore", rules),
        ("sub/.gitignore", "!keep.log\n"),
        ("build/kept/a.py", ""),
    ]);
    scratch.write(".git/info/exclude", "*.tmp\n");
    scratch.git("add -f build/kept/a.py");
    let repo = scratch.open("").unwrap();
    let ignores = Ignores::new(&scratch.backing(), Some(&repo));
    ignores.set_tracked(repo.tracked().unwrap());
    let ignored =
        |path: &str| ignores.is_ignored(Path::new(path.trim_end_matches('/')), path.ends_with('/'));
    for path in [
        "x.log",
        "sub/x.log",
        "build/x/y.py",
        "build/kept/b.py",
        "sub/build/",
        "top",
        "x.tmp",
        "{a,b}",
    ] {
        assert!(ignored(path), "{path}");
    }
    for path in [
        "",
        "a",
        "sub/keep.log",
        "sub/top",
        "sub/build",
        "build/",
        "build/kept/a.py",
    ] {
        assert!(!ignored(path), "{path}");
    }
    scratch.write(".gitignore", "");
    ignores.forget_rules();
    assert!(!ignored("x.log"));
}

#[test]
fn rules_above_a_mounted_subfolder_apply() {
    let attributes = "sub/gen/** linguist-generated\n";
    let inner = "gen/mine.py -linguist-generated\n";
    let mut scratch = Scratch::new(&[
        (".gitignore", "/sub/out\n"),
        (".gitattributes", attributes),
        ("sub/.gitattributes", inner),
    ]);
    let repo = scratch.open("sub").unwrap();
    let ignores = Ignores::new(&scratch.backing(), Some(&repo));
    assert!(ignores.is_ignored(Path::new("out/a"), false));
    assert_eq!(
        ["gen/a.py", "gen/mine.py", "a.py"].map(|path| ignores.is_generated(Path::new(path))),
        [true, false, false]
    );
}

#[test]
fn files_have_modes_and_a_submodule_is_no_file() {
    let mut scratch = Scratch::new(&[(".gitattributes", "* eol=crlf\n"), ("a", "1"), ("d/b", "2")]);
    let repo = scratch.open("").unwrap();
    let first = repo.head().commit.unwrap();
    let top = scratch.top.path();
    fs::set_permissions(top.join("a"), PermissionsExt::from_mode(0o755)).unwrap();
    fs::remove_dir_all(top.join("d")).unwrap();
    symlink("x\ny", top.join("d")).unwrap();
    scratch.git("add -A");
    scratch.git(&format!(
        "update-index --add --cacheinfo 160000,{first},lib"
    ));
    scratch.git("commit -qm second");
    let file = |commit, path| {
        repo.file(commit, Path::new(path))
            .unwrap()
            .map(|it| (it.text.to_vec(), it.mode))
    };
    assert_eq!(file("HEAD^1", "a"), Some((b"1".into(), FileMode::Regular)));
    assert_eq!(file("HEAD", "a"), Some((b"1".into(), FileMode::Executable)));
    assert_eq!(file("HEAD", "d"), Some((b"x\ny".into(), FileMode::Symlink)));
    for path in ["lib", "lib/a", "d/b", ""] {
        assert_eq!(file("HEAD", path), None, "{path}");
    }
    assert_eq!(
        repo.changed_paths(&first, "HEAD").unwrap(),
        ["a", "d", "d/b", "lib"].map(Path::new)
    );
    scratch.git("config core.fileMode false");
    assert!(!repo.trusts_modes());
}

#[test]
fn a_text_is_the_same_in_git_when_adding_it_would_change_nothing() {
    let files = ["plain", "a.txt", "a.up"].map(|name| (name, "A\nB\n"));
    let mut scratch = Scratch::new(&files);
    let repo = scratch.open("").unwrap();
    let is_same = |path, text: &str| {
        repo.is_same_in_git("HEAD", Path::new(path), text.as_bytes())
            .unwrap()
    };
    assert!(!is_same("plain", "A\r\nB\r\n"));
    scratch.write(".gitattributes", "*.txt text=auto\n*.up filter=up\n");
    scratch.write("upper", "tr a-z A-Z");
    scratch.git("config filter.up.clean sh\tupper");
    assert!(is_same("a.txt", "A\r\nB\n") && is_same("a.up", "a\nb\n"));
    assert!(!is_same("a.txt", "A\r\nC\r\n") && !is_same("a.txt", "A\n\rB\n"));
    assert!(!is_same("a.up", "a\nc\n") && !is_same("absent.txt", ""));
    scratch.git("config core.autocrlf true");
    assert_eq!(text(&repo, "plain").unwrap(), "A\r\nB\r\n");
    assert!(is_same("plain", "A\r\nB\r\n") && is_same("plain", "A\nB\n"));
}

#[test]
fn one_git_converts_many_files_and_follows_a_change_of_rules() {
    let names = ["a.up", "d/b c.up", " odd.up", "\"odd.up"];
    let mut scratch = Scratch::new(&names.map(|name| (name, "A\n")));
    scratch.write(".gitattributes", "*.up filter=up\n");
    for (side, case) in [("smudge", "A-Z a-z"), ("clean", "a-z A-Z")] {
        let script = format!("echo $1 >> {side}.log; tr {case}");
        scratch.write(side, &script);
        scratch.write(&format!("{side}.log"), "");
        scratch.git(&format!("config filter.up.{side} sh\t{side}\t$PPID"));
    }
    let repo = scratch.open("").unwrap();
    for name in names {
        assert_eq!(text(&repo, name).unwrap(), "a\n");
        scratch.write(name, "a\n");
        assert!(
            repo.is_same_in_git("HEAD", Path::new(name), b"a\n")
                .unwrap()
        );
    }
    for log in ["smudge.log", "clean.log"] {
        let callers = fs::read_to_string(scratch.top.path().join(log)).unwrap();
        let callers = Vec::from_iter(callers.lines());
        assert_eq!(callers[0], callers[1], "{log}");
    }
    scratch.write(".gitattributes", "*.up eol=crlf\n");
    assert_eq!(text(&repo, "a.up").unwrap(), "A\r\n");
}

#[test]
fn a_stopped_cherry_pick_is_a_merge_in_every_format() {
    for format in formats() {
        let mut scratch = Scratch::in_format(format, &[("a", "1\n")]);
        for text in ["2\n", "3\n"] {
            scratch.write("a", text);
            scratch.git("commit -qam next");
        }
        let repo = scratch.open("").unwrap();
        assert!(!repo.is_merging());
        assert!(!scratch.try_git("cherry-pick HEAD~"));
        assert!(repo.is_merging(), "{format}");
        scratch.git("cherry-pick --abort");
        assert!(!repo.is_merging());
    }
}

#[test]
fn borrowed_objects_and_a_split_index_are_read() {
    let mut scratch = Scratch::new(&[("a", "1\n")]);
    scratch.git("clone -q --shared . copy");
    scratch.git("-C copy update-index --split-index");
    let repo = scratch.open("copy").unwrap();
    assert_eq!(text(&repo, "a").unwrap(), "1\n");
    assert_eq!(repo.tracked().unwrap(), [Path::new("a")]);
}

#[test]
fn a_users_ignore_file_counts_from_when_it_is_named_and_made() {
    let mut scratch = Scratch::new(&[("sub/a", "")]);
    let repo = scratch.open("sub").unwrap();
    let ignores = Ignores::new(&scratch.backing(), Some(&repo));
    let is_ignored = || {
        ignores.forget_outer_rules_if_changed();
        ignores.is_ignored(Path::new("a.mine"), false)
    };
    assert!(!is_ignored());
    scratch.write(".git/more", "[core]\nexcludesFile = link\n");
    scratch.git("config includeIf.gitdir:**.path more");
    assert!(!is_ignored());
    scratch.write("sub/mine", "*.mine\n");
    symlink("sub/mine", scratch.top.path().join("link")).unwrap();
    assert!(is_ignored());
}
