//! Saves land whole or not at all.

use crate::support::{Scratch, eventually};

#[test]
fn a_save_lands_once_at_the_openers_last_close() {
    let mount = Scratch::new();
    mount.ok("{ echo one; /bin/echo two; echo aside >&2; echo three; } > a");
    assert_eq!(mount.on_disk("a"), "one\ntwo\nthree\n");
    assert_eq!(mount.calls("Finished"), ["Finished a"]);
    assert_eq!(
        mount.calls("wrote"),
        ["wrote 4 0", "wrote 8 4", "wrote 14 8"]
    );
    assert_eq!(mount.ok("cat a; ls -A"), "one\ntwo\nthree\na\nfree\nheld\n");
}

#[test]
fn only_its_writer_sees_a_draft() {
    let mount = Scratch::new();
    let writer = mount.start("exec 3> a; echo newer >&3; pause; cat a; stat -c %s a");
    assert_eq!(mount.ok("cat a; stat -c %s a"), "old\n4\n");
    assert_eq!(writer.resume().unwrap(), "newer\n6\n");
    assert_eq!(mount.ok("cat a"), "newer\n");
}

#[test]
fn another_writer_of_the_file_does_not_see_it_either() {
    let mount = Scratch::new();
    let writer = mount.start("exec 3> a; echo newer >&3; stat a > /dev/null; pause");
    assert_eq!(
        mount.ok("exec 3<> a; stat -L /dev/fd/3 > /dev/null; cat a"),
        "old\n"
    );
    writer.resume().unwrap();
}

#[test]
fn a_refused_write_poisons_the_draft() {
    let mount = Scratch::new();
    let errors = mount.python(
        "f = os.open('a', os.O_WRONLY)
for call in (lambda: os.write(f, b'REFUSE'), lambda: os.ftruncate(f, 0), lambda: os.close(f)):
    try: call()
    except PermissionError: print('denied', open('a').read(), end='')",
    );
    assert_eq!(errors, "denied old\n".repeat(3));
    assert_eq!(mount.on_disk("a"), "old\n");
}

#[test]
fn a_new_file_whose_first_save_is_refused_goes_away() {
    let mount = Scratch::new();
    mount.refused("ls; echo REFUSE > new");
    assert_eq!(
        mount.ok("touch empty; test ! -e new; ls"),
        "a\nempty\nfree\nheld\n"
    );
    assert!(mount.calls("Finished").is_empty());
}

#[test]
fn a_merged_save_is_what_everyone_reads() {
    let mount = Scratch::new();
    assert_eq!(
        mount.ok("echo MERGE > a; cat a; stat -c %s a"),
        "MERGE\npeer\n11\n"
    );
}

#[test]
fn the_saver_of_a_merge_finds_the_size_that_it_wrote_once() {
    let mount = Scratch::new();
    for target in ["a", "free/t"] {
        let seen = mount.python(&format!(
            "with open('{target}', 'w') as f: f.write('MERGE\\n')
os.rename('free/t', 'a') if '{target}' != 'a' else None
os.system('stat -c %s a; cat a')
print(os.stat('a').st_size, os.stat('a').st_size, len(open('a').read()))"
        ));
        assert_eq!(seen, "11\nMERGE\npeer\n6 11 11\n", "{target}");
    }
}

#[test]
fn a_gate_that_lacks_the_text_so_far_is_sent_all_of_it() {
    let mount = Scratch::new();
    mount.ok("{ echo FORGET; echo two; } > a; echo three >> a");
    assert_eq!(mount.on_disk("a"), "FORGET\ntwo\nthree\n");
    assert!(!mount.calls("resend").is_empty());
}

#[test]
fn an_unwatched_draft_is_judged_only_at_its_end() {
    let mount = Scratch::new();
    mount.ok("{ echo UNWATCH; echo two; echo three; } > a");
    assert_eq!(mount.calls("wrote"), ["wrote 8 0"]);
    assert_eq!(mount.on_disk("a"), "UNWATCH\ntwo\nthree\n");
}

#[test]
fn each_synchronous_write_lands_before_it_is_answered() {
    let mount = Scratch::new();
    for flag in ["O_SYNC", "O_DSYNC"] {
        let seen = mount.python(&format!(
            "f = os.open('a', os.O_WRONLY | os.O_TRUNC | os.{flag})
for part in (b'1', b'2'): os.write(f, part); print(open(os.environ['DISK'] + '/a').read())"
        ));
        assert_eq!(seen, "1\n12\n");
    }
}

#[test]
fn a_panic_fails_one_request() {
    let mount = Scratch::new();
    assert!(!mount.run("echo PANIC > a").status.success());
    assert_eq!(mount.ok("cat a; echo new > a; cat a"), "old\nnew\n");
}

#[test]
fn a_killed_writer_is_reported_as_such() {
    let mount = Scratch::new();
    mount.run("{ echo half; kill -9 $$; } > a");
    eventually(|| mount.calls("WriterDied") == ["WriterDied a"]);
    assert_eq!(mount.ok("cat a"), "old\n");
}

#[test]
fn fsync_lands_and_the_draft_goes_on() {
    let mount = Scratch::new();
    let seen = mount.python(
        "disk = lambda: print(open(os.environ['DISK'] + '/a').read())
f = os.open('a', os.O_WRONLY | os.O_TRUNC)
os.write(f, b'1'); os.fsync(f); os.write(f, b'2'); disk(); os.close(f); disk()",
    );
    assert_eq!(seen, "1\n12\n");
}

#[test]
fn a_draft_left_to_a_child_lands_when_the_child_is_done() {
    let mount = Scratch::new();
    let seen = mount.python(
        "import subprocess
with open('held', 'w') as f:
    child = subprocess.Popen(['cat'], stdin=subprocess.PIPE, stdout=f)
child.communicate(b'from the child')
print(open('held').read())",
    );
    assert_eq!(seen, "from the child\n");
    assert_eq!(mount.calls("Finished"), ["Finished held"]);
}

#[test]
fn a_stalled_writer_loses_its_turn_and_is_judged_afresh() {
    let mount = Scratch::new();
    let stalled = mount.start("{ echo one; pause; echo two; } > a");
    mount.ok("echo peer > a");
    stalled.resume().unwrap();
    assert_eq!(
        mount.calls("wrote"),
        ["wrote 4 0", "wrote 5 0", "wrote 8 0"]
    );
    assert_eq!(mount.ok("cat a"), "one\ntwo\n");
}

#[test]
fn an_interrupt_ends_the_wait_for_a_turn() {
    let mount = Scratch::new();
    let busy = mount.start("{ echo 1; echo >&9; until read -rt 0.1; do echo 1; done; } > a");
    let waiter = mount.run("exec timeout -s INT 0.5 tee a <<< 2");
    assert_eq!(waiter.status.code(), Some(124));
    assert!(mount.calls("Finished").is_empty() && mount.calls("WriterDied").is_empty());
    busy.resume().unwrap();
    assert!(!mount.on_disk("a").contains('2'));
}

#[test]
fn appends_go_after_what_is_landed() {
    let mount = Scratch::new();
    let appender = mount.start("{ echo mine; pause; echo more; } >> a");
    mount.ok("echo peer >> a");
    appender.resume().unwrap();
    assert_eq!(mount.ok("cat a"), "old\npeer\nmine\nmore\n");
    let count = "for w in 1 2 3 4; do for i in $(seq 25); do echo $w $i >> log; done & done; wait";
    assert_eq!(mount.ok(&format!("{count}; sort -u log | wc -l")), "100\n");
}

#[test]
fn a_draft_outlives_a_peers_rename_and_unlink() {
    let mount = Scratch::new();
    for peer in ["echo x > t; mv t a", "rm a", "mv a a~"] {
        let writer = mount.start("exec 3> a; pause; echo mine >&3");
        mount.ok(peer);
        writer.resume().unwrap();
        assert_eq!(mount.ok("cat a"), "mine\n", "{peer}");
    }
}

#[test]
fn a_writer_takes_its_own_draft_along() {
    let mount = Scratch::new();
    mount.ok("{ echo one; mv t a; echo two; } > t; { echo x; rm u; echo y; } > u");
    assert_eq!(mount.ok("cat a; ls"), "one\ntwo\na\nfree\nheld\n");
}

#[test]
fn truncation_by_path_is_a_save() {
    let mount = Scratch::new();
    mount.refused("python3 -c 'import os; os.truncate(\"held\", 0)'");
    mount.python("os.truncate('a', 2)");
    assert_eq!(mount.ok("cat held a"), "old\nol");
}

#[test]
fn opens_without_a_lookup_are_drafted_too() {
    let mount = Scratch::new();
    assert_eq!(mount.ok("{ echo new > /dev/stdout; } > a; cat a"), "new\n");
    mount.refused("exec 3< a; echo REFUSE > /proc/self/fd/3");
    assert!(
        !mount
            .ok("exec 3< a; echo REFUSE > /proc/self/fd/3 || cat <&3")
            .contains("REF")
    );
    assert_eq!(
        mount.ok("cat a; exec 3< a; echo newer > /proc/self/fd/3; cat a"),
        "new\nnewer\n"
    );
    assert_eq!(mount.on_disk("a"), "newer\n");
}

#[test]
fn a_landing_keeps_mode_xattrs_and_inode_number() {
    let mount = Scratch::new();
    mount.python(
        "os.chmod('a', 0o751); os.setxattr('a', 'user.k', b'v'); before = os.stat('a')
with open('a', 'w') as f:
    f.write('new'); f.flush(); os.utime(f.fileno(), (5, 7))
after = os.stat('a')
assert (after.st_mode, after.st_ino, after.st_mtime) == (before.st_mode, before.st_ino, 7), after
assert os.getxattr('a', 'user.k') == b'v'",
    );
}

#[test]
fn closed_files_keep_no_descriptors() {
    let mount = Scratch::prepared("seq 50 | xargs touch");
    mount.ok(
        "for n in $(seq 50); do touch $n new$n; echo REFUSE > $n || true; done
        for n in $(seq 10); do exec 3< a; echo $n > a; sleep 0.03; done; rm 1 2 3",
    );
    eventually(|| {
        let open = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
        let targets = open.flat_map(|descriptor| descriptor.path().read_link());
        targets
            .filter(|target| target.parent() == Some(&mount.disk))
            .count()
            == 0
    });
}

#[test]
fn readers_only_get_whole_versions() {
    let mount = Scratch::prepared("seq 3000 > free/short; seq 9000 > free/long; cp free/short a");
    mount.python(
        "import subprocess
versions = [open('free/' + name, 'rb').read() for name in ('short', 'long')]
save = 'dd if=free/long of=a bs=4k status=none; cp free/short t; mv t a; '
writer = subprocess.Popen(['bash', '-ec', save * 60])
while writer.poll() is None:
    with open('a', 'rb', buffering=0) as f:
        assert f.read(os.fstat(f.fileno()).st_size) in versions
assert writer.returncode == 0",
    );
}
