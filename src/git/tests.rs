use std::fs::File;
use std::os::fd::AsRawFd;

use tempfile::TempDir;

use super::*;

struct Scratch {
    top: TempDir,
    opened: Vec<File>,
}

impl Scratch {
    fn new(files: &[(&str, &str)]) -> Self {
        let scratch = Self {
            top: TempDir::new().unwrap(),
            opened: Vec::new(),
        };
        scratch.git("init -q -b main");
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
        let mut git = git();
        git.current_dir(&self.top)
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        git.args(["-c", "user.name=t", "-c", "user.email=t@example.com"])
            .args(line.split(' '));
        assert!(output(&mut git).unwrap().is_some(), "git {line}");
    }

    fn open(&mut self, folder: &str) -> Option<Repo> {
        let root = self.top.path().join(folder);
        let opened = File::open(&root).unwrap();
        let backing = format!("/proc/{}/fd/{}", std::process::id(), opened.as_raw_fd());
        self.opened.push(opened);
        Repo::discover(&root, Path::new(&backing))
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
fn commits_and_stashes_move_the_stamp() {
    let mut scratch = Scratch::new(&[("sub/a.py", "1\n"), ("b.py", "1\n")]);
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
}

#[test]
fn worktrees_share_a_common_dir_and_ignored_folders_have_none() {
    let mut scratch = Scratch::new(&[(".gitignore", "out/\n"), ("out/a", "")]);
    scratch.git("worktree add -q -b other linked");
    let (main, linked) = (scratch.open("").unwrap(), scratch.open("linked").unwrap());
    assert_eq!(main.common_dir(), linked.common_dir());
    assert_eq!(linked.head().branch.unwrap(), "other");
    assert!(scratch.open("out").is_none());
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
    let ignores = Ignores::new(&repo.backing, Some(&repo));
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
    let ignores = Ignores::new(&repo.backing, Some(&repo));
    assert!(ignores.is_ignored(Path::new("out/a"), false));
    assert_eq!(
        ["gen/a.py", "gen/mine.py", "a.py"].map(|path| ignores.is_generated(Path::new(path))),
        [true, false, false]
    );
}
