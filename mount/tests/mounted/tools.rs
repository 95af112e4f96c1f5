//! Locks, memory maps and watchers, across the inodes that one file has.

use crate::support::Scratch;

#[test]
fn a_lock_outlasts_saves_and_binds_writers() {
    let mount = Scratch::new();
    let holder = mount.start("exec 3< a; flock 3; pause");
    mount.ok("echo new > a");
    assert!(!mount.run("flock -n a true").status.success());
    assert!(!mount.run("exec 3>> a; flock -w 0.2 3").status.success());
    holder.resume().unwrap();
    mount.ok("flock -n a true");
}

#[test]
fn a_counter_under_a_lock_loses_no_update() {
    let mount = Scratch::prepared("printf 0 | tee a > free/a");
    for (lock, path) in [("flock", "a"), ("lockf", "a"), ("lockf", "free/a")] {
        let total = mount.python(&format!(
            "import fcntl
start = int(open('{path}').read())
for _ in range(4):
    if os.fork() == 0:
        for n in range(25):
            with open('{path}', 'r+') as f:
                fcntl.{lock}(f, fcntl.LOCK_EX)
                count = int(f.read()); f.seek(0); f.write(str(count + 1)); f.flush()
                if n % 2: fcntl.{lock}(f, fcntl.LOCK_UN)
        os._exit(0)
for _ in range(4): os.wait()
print(int(open('{path}').read()) - start)"
        ));
        assert_eq!(total, "100\n", "{lock} on {path}");
    }
}

#[test]
fn writes_through_a_map_are_judged() {
    let mount = Scratch::prepared("echo 'old text' > a");
    let write = |text| {
        format!(
            "python3 -c \"import mmap; f = open('a', 'r+b'); m = mmap.mmap(f.fileno(), 0)
f.close(); m[:6] = b'{text}'; m.flush(); m.close()\""
        )
    };
    mount.refused(&write("REFUSE"));
    assert_eq!(mount.ok("cat a"), "old text\n");
    assert_eq!(
        mount.ok(&format!("{}; cat a", write("new te"))),
        "new text\n"
    );
}

#[test]
fn a_reader_follows_appends_but_keeps_its_version_through_a_rewrite() {
    let mount = Scratch::new();
    let script = "exec 3< a; cat <&3; echo one >> a; cat <&3; echo two >> a; seq 99 > a; cat <&3";
    assert_eq!(mount.ok(script), "old\none\ntwo\n");
}

#[test]
fn watchers_are_woken_after_each_landing() {
    let mount = Scratch::new();
    for watched in ["a", "."] {
        mount.python(&format!(
            "import ctypes, select, subprocess
libc, IN_MODIFY = ctypes.CDLL(None), 2
events = libc.inotify_init()
libc.inotify_add_watch(events, b'{watched}', IN_MODIFY)
def woken(patience):
    return select.select([events], [], [], patience)[0] and os.read(events, 4096)
for text in ('one', 'two'):
    f = open('a', 'w'); f.write(text); f.flush()
    while woken(0.1): pass
    f.close()
    assert woken(20) and open('a').read() == text"
        ));
    }
}

#[test]
fn a_full_disk_tears_nothing() {
    // Mounting a small filesystem takes root. Elsewhere, the kernel's size limit stands in for it.
    let is_root = rustix::process::geteuid().is_root();
    let small = if is_root {
        "mount -t tmpfs -o size=64k tmpfs small"
    } else {
        "true"
    };
    let mount = Scratch::prepared(&format!("mkdir small; {small}; echo old > small/a"));
    let (save, error) = match is_root {
        true => ("head -c 1M /dev/zero > small/a", "No space left"),
        false => ("truncate -s 4E small/a", "too large"),
    };
    let output = mount.run(save);
    let after = mount.run("cat small/a; ls -A $DISK/small").stdout;
    mount.run("umount -l $DISK/small");
    assert!(
        String::from_utf8_lossy(&output.stderr).contains(error),
        "{output:?}"
    );
    assert_eq!(after, b"old\na\n");
}
