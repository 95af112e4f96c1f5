//! Reading the repository of a folder that is mounted.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;

use crate::harness::{Repo, eventually};

#[test]
fn the_repository_is_read_without_the_mount() {
    for folder in ["", "sub"] {
        let repo = Repo::new(&[
            ("sub/a.py", "A = 1\n"),
            (".gitattributes", "*.bat eol=crlf\n"),
        ]);
        repo.session("setup")
            .ok("git gc -q && echo rem > sub/b.bat && git add -A && git commit -qm loose");
        let root = repo.root.join(folder).canonicalize().unwrap();
        let beneath = File::open(&root).unwrap();
        let backing = format!("/proc/{}/fd/{}", std::process::id(), beneath.as_raw_fd());
        repo.mount_folder(&root);
        repo.kill_daemon();

        let git = leasefs_host::git::Repo::discover(&root, Path::new(&backing)).unwrap();
        let sub = Path::new("sub").strip_prefix(folder).unwrap();
        let text = |name| git.blob("HEAD", &sub.join(name)).unwrap().unwrap();
        assert_eq!([text("a.py"), text("b.bat")], [&b"A = 1\n"[..], b"rem\r\n"]);
        assert!(git.tracked().unwrap().contains(&sub.join("a.py")));
        assert_eq!(git.common_dir(), repo.root.join(".git"));
    }
}

#[test]
fn a_global_ignore_file_may_be_made_after_the_mount() {
    let repo = Repo::shop("");
    let is_governed = |number| {
        let (writer, file) = (repo.session("writer"), format!("out{number}.py"));
        writer
            .ok(&format!("echo 'A = 1' > {file} && leasefs diff"))
            .contains(&file)
    };
    let mut tries = 0;
    assert!(is_governed(tries));
    repo.run_outside("mkdir -p .config/git && echo 'out*.py' > .config/git/ignore")
        .succeeded();
    eventually("a new file is ignored", || {
        tries += 1;
        !is_governed(tries)
    });
}

#[test]
fn filters_run_as_the_repositorys_owner() {
    let repo = Repo::new(&[("a.py", ""), (".gitattributes", "*.py filter=who\n")]);
    repo.session("setup")
        .ok("git config filter.who.smudge 'cat; id -u'");
    // Only root can give a repository away. Anyone else is its owner.
    let owner = match rustix::process::geteuid().as_raw() {
        0 => 54321,
        me => me,
    };
    repo.run_outside(&format!("chown -R {owner} repo"))
        .succeeded();
    let beneath = File::open(&repo.root).unwrap();
    let backing = format!("/proc/{}/fd/{}", std::process::id(), beneath.as_raw_fd());
    let git = leasefs_host::git::Repo::discover(&repo.root, Path::new(&backing)).unwrap();
    let text = git.blob("HEAD", Path::new("a.py")).unwrap().unwrap();
    assert_eq!(String::from_utf8(text).unwrap(), format!("{owner}\n"));
}
