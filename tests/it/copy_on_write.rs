//! Workspaces share ignored files on the disk, and no checkout ever sees another's writes to them.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, SystemTime};

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::harness::{Repo, rounds};
use crate::workspaces::{path_of, project, workspace};

const FILES: u32 = 12;
/// Large enough to be shared, and old enough to be frozen.
const INSTALL: &str = "mkdir -p build/0 build/1; head -c 2M /dev/zero > build/big; \
                       for n in $(seq 0 11); do echo $n > build/$((n % 2))/$n; done; sleep 0.1";

/// Each file's text, mode, and whether it has the time that only `Backdate` gives.
type Listing = BTreeMap<PathBuf, (Vec<u8>, u32, bool)>;

#[derive(Clone, Copy, Debug)]
enum Change {
    Append,
    Rewrite,
    Truncate,
    Chmod,
    Backdate,
    Unlink,
    Rename,
    LinkAndAppend,
    MoveFolderOutAndAppend,
    ChmodAfterUnlink,
}

const CHANGES: [Change; 10] = {
    use Change::*;
    [
        Append,
        Rewrite,
        Truncate,
        Chmod,
        Backdate,
        Unlink,
        Rename,
        LinkAndAppend,
        MoveFolderOutAndAppend,
        ChmodAfterUnlink,
    ]
};

fn write(top: &Path, how: Change, [one, other]: [u32; 2], text: &str) -> io::Result<()> {
    let [file, other] = [one, other].map(|n| top.join(format!("build/{}/{n}", n % 2)));
    let append = |path: &Path| {
        File::options()
            .append(true)
            .open(path)?
            .write_all(text.as_bytes())
    };
    match how {
        Change::Append => append(&file),
        Change::Rewrite => fs::write(file, text),
        Change::Truncate => File::options().write(true).open(file)?.set_len(1),
        Change::Chmod => fs::set_permissions(file, Permissions::from_mode(0o700)),
        Change::Backdate => File::open(file)?.set_modified(SystemTime::UNIX_EPOCH),
        Change::Unlink => fs::remove_file(file),
        Change::Rename => fs::rename(file, other),
        Change::LinkAndAppend => {
            let link = top.join("link.log");
            fs::hard_link(file, &link)?;
            append(&link).and(fs::remove_file(link))
        }
        Change::MoveFolderOutAndAppend => {
            let (folder, outside) = (file.parent().unwrap(), top.join("moved.log"));
            fs::rename(folder, &outside)?;
            append(&outside.join(one.to_string())).and(fs::rename(outside, folder))
        }
        Change::ChmodAfterUnlink => {
            let open = File::open(&file)?;
            fs::remove_file(file)?;
            open.set_permissions(Permissions::from_mode(0o600))
        }
    }
}

fn listing(top: &Path) -> Listing {
    let folders = ["build/0", "build/1"].map(|it| fs::read_dir(top.join(it)).unwrap());
    let describe = |entry: io::Result<fs::DirEntry>| {
        let path = entry.unwrap().path();
        let (facts, text) = (path.metadata().unwrap(), fs::read(&path).unwrap());
        let name = path.strip_prefix(top).unwrap().to_owned();
        (name, (text, facts.mode(), facts.mtime() == 0))
    };
    folders.into_iter().flatten().map(describe).collect()
}

/// Each checkout has a twin on the plain disk, which gets the same writes.
struct Checkouts<'a> {
    repo: &'a Repo,
    all: Vec<[PathBuf; 2]>,
}

impl Checkouts<'_> {
    fn add(&mut self, top: PathBuf) {
        let twin = self.repo.scratch.join(format!("twin{}", self.all.len()));
        let copy = format!("mkdir {0} && cp -a repo/build {0}", twin.display());
        self.repo.run_outside(&copy).succeeded();
        self.all.push([top, twin]);
    }

    /// After a crash, a shared folder cannot be reached at all, and so takes no write.
    fn write(&self, random: &mut TestRng, step: &str) {
        let mut below = |end: usize| random.next_u32() as usize % end;
        let [top, twin] = &self.all[below(self.all.len())];
        let (how, files) = (
            CHANGES[below(CHANGES.len())],
            [(); 2].map(|()| below(FILES as usize) as u32),
        );
        let is_reachable = top.join("build").is_dir();
        let outcome = write(top, how, files, step).map_err(|it| it.kind());
        if is_reachable {
            assert_eq!(
                outcome,
                write(twin, how, files, step).map_err(|it| it.kind()),
                "{step}: {how:?}"
            );
        }
    }

    fn compare(&self, step: &str) {
        for [top, twin] in &self.all {
            assert_eq!(listing(top), listing(twin), "{step}: {}", top.display());
        }
    }
}

fn crash(repo: &Repo) {
    repo.kill_daemon();
    repo.run_outside("fusermount3 -uz repo").succeeded();
}

#[test]
fn random_writes_kills_and_unmounts_never_show_in_another_checkout() {
    for seed in 0..rounds(8) {
        let repo = project(&[], INSTALL);
        let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed as u8; 32]);
        let mut checkouts = Checkouts {
            repo: &repo,
            all: Vec::new(),
        };
        checkouts.add(repo.root.clone());
        for round in 0..5 {
            let step = format!("seed {seed}, round {round}\n");
            for name in [format!("a{round}"), format!("b{round}")] {
                workspace(&repo, &name, "");
                checkouts.add(path_of(&repo, &name));
            }
            (0..40).for_each(|_| checkouts.write(&mut random, &step));
            checkouts.compare(&step);
            match random.next_u32() % 4 {
                0 => continue,
                1 => repo.unmount(),
                2 => crash(&repo),
                // The front is killed while it gives each workspace its own copies.
                _ => {
                    repo.run_outside("fusermount3 -uz repo").succeeded();
                    thread::sleep(Duration::from_micros((random.next_u32() % 20_000).into()));
                    repo.kill_daemon();
                }
            }
            (0..20).for_each(|_| checkouts.write(&mut random, &step));
            repo.mount();
            checkouts.compare(&step);
        }
        repo.unmount();
        checkouts.compare(&format!("seed {seed}, unmounted"));
    }
}

#[test]
fn a_later_workspace_takes_almost_no_disk_and_a_removed_one_gives_its_own_back() {
    let repo = project(&[], INSTALL);
    for name in ["a", "b", "c", "d"] {
        workspace(&repo, name, "");
    }
    repo.session("d")
        .ok("echo >> _leasefs/d/build/big; leasefs workspace remove d");
    crash(&repo);
    let used = repo.run_outside("du -sk repo/_leasefs | cut -f1").stdout;
    assert!(used.trim().parse::<u32>().unwrap() < 3_000, "{used}");
}

#[test]
fn a_reader_of_a_shared_file_sees_its_own_workspaces_writes() {
    let repo = project(&[], INSTALL);
    let [_, other] = ["a", "b"].map(|name| workspace(&repo, name, ""));
    let path = path_of(&repo, "a").join("build/0/0");
    let (mut reader, before) = (File::open(&path).unwrap(), path.metadata().unwrap());
    assert_eq!((before.nlink(), before.mode() & 0o7000), (1, 0));
    let mut text = String::new();
    reader.read_to_string(&mut text).unwrap();
    write(&path_of(&repo, "a"), Change::Append, [0, 0], "more").unwrap();
    reader.read_to_string(&mut text).unwrap();
    assert_eq!(
        (&*text, path.metadata().unwrap().ino()),
        ("0\nmore", before.ino())
    );
    assert_eq!(other.ok("cat build/0/0"), "0\n");
}

#[test]
fn a_shared_folder_can_be_renamed_replaced_and_removed_like_any_other() {
    let repo = project(&[], &format!("{INSTALL}; cp build/big big.log; sleep 0.1"));
    let [a, b, c] = ["a", "b", "c"].map(|name| workspace(&repo, name, ""));
    a.ok("mv build old.log && echo x >> old.log/0/0 && echo y > new.log && mv new.log big.log");
    b.ok(
        "mv build/1/1 ../c/build/1/1 && test ! -e build/1/1 && rm -r build big.log && mkdir build",
    );
    assert_eq!(
        a.ok("ls; cat old.log/0/0 big.log"),
        "big.log\nold.log\nshop.py\n0\nx\ny\n"
    );
    assert_eq!(b.ok("ls . build"), ".:\nbuild\nshop.py\n\nbuild:\n");
    assert_eq!(
        c.ok("cat build/0/0 build/1/1; wc -c < big.log"),
        "0\n1\n2097152\n"
    );
}
