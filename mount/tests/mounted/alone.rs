//! The processes of one session share files as they would on a plain disk.

use crate::support::{Scratch, eventually};

/// Runs `script` in a new process that has the variable, such as `SESSION=a`.
fn within(variable: &str, script: &str) -> String {
    format!("export -f pause 2> /dev/null || true; {variable} exec bash -ec '{script}'")
}

fn mine(script: &str) -> String {
    within("SESSION=me", script)
}

#[test]
fn workers_fill_parts_of_one_mapped_file() {
    let mount = Scratch::new();
    let seen = mount.ok(
        "truncate -s 4000 out; mkfifo free/ready free/go; exec 5<> free/ready 6<> free/go
        for n in 0 1 2 3; do SESSION=me python3 -c \"import mmap, os
f = open('out', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[0]
os.write(5, b'.'); os.read(6, 1)
m[$n * 1000 : $n * 1000 + 1000] = b'x' * 1000; m.flush()\" & done
        head -c 4 <&5 > /dev/null; printf .... >&6; wait; tr -cd x < out | wc -c",
    );
    assert_eq!(seen, "4000\n");
}

#[test]
fn a_running_servers_output_can_be_read_and_followed_but_not_by_strangers() {
    let mount = Scratch::new();
    let server = mount.start(&mine("exec > out; echo one; pause; echo two"));
    let follower = mount.start(&mine(
        "exec 3< out; cat <&3 > free/seen; pause; cat free/seen - <&3",
    ));
    assert_eq!(mount.ok("cat out"), "");
    server.resume().unwrap();
    eventually(|| mount.calls("Finished") == ["Finished out"]);
    assert_eq!(follower.resume().unwrap(), "one\ntwo\n");
}

#[test]
fn appends_from_two_descriptors_keep_their_order_and_land_at_each_close() {
    let mount = Scratch::new();
    let server = mount.start(&mine("exec 3>> a; echo 1 >&3; pause; echo 3 >&3"));
    mount.ok(&mine("echo 2 >> a"));
    assert_eq!(mount.on_disk("a"), "old\n1\n2\n");
    server.resume().unwrap();
    assert_eq!(mount.on_disk("a"), "old\n1\n2\n3\n");
    mount.ok("exec 3> b; exec 4>> b; echo 1 >&3; echo 2 >&4; exec 3>&-; echo 3 >&4");
    assert_eq!(mount.on_disk("b"), "1\n2\n3\n");
}

#[test]
fn a_renamed_log_takes_its_writer_along_and_a_removed_one_stays_away() {
    let mount = Scratch::new();
    for (variable, rotated) in [("SESSION=me", "b"), ("SESSION=me", "b~"), ("AGENT=me", "c")] {
        let server = mount.start(&within(
            variable,
            "exec 3>> log; echo 1 >&3; pause; echo 2 >&3",
        ));
        mount.ok(&within(variable, &format!("mv log {rotated}")));
        server.resume().unwrap();
        assert_eq!(mount.ok(&format!("test ! -e log; cat {rotated}")), "1\n2\n");
    }
    let server = mount.start(&mine("exec 3>> a; echo 1 >&3; pause; echo 2 >&3"));
    mount.ok(&mine("rm a"));
    server.resume().unwrap();
    mount.ok("test ! -e a");
}

#[test]
fn a_chat_cannot_wipe_out_the_save_of_another_chat_of_its_agent() {
    let mount = Scratch::new();
    for other in [
        "echo other > a",
        "rm a",
        "mv a a~",
        "echo other > t; mv t a",
    ] {
        let saver = mount.start(&within("AGENT=me", "exec 3> a; pause; echo mine >&3"));
        mount.ok(&within("AGENT=me", other));
        saver.resume().unwrap();
        assert_eq!(mount.on_disk("a"), "mine\n", "{other}");
    }
}

#[test]
fn sqlite_keeps_its_commits_under_any_name_and_between_strangers() {
    let mount = Scratch::new();
    for journal in ["delete", "wal"] {
        let seen = mount.python(&format!(
            "import sqlite3, subprocess, sys
connect = \"import sqlite3; db = sqlite3.connect('{journal}.bin', 30, isolation_level=None); db.execute('pragma synchronous=off')\\n\"
exec(connect); db.execute('pragma journal_mode={journal}'); db.execute('create table t(n)')
reader = sqlite3.connect('file:{journal}.bin?mode=ro', uri=True)
count = lambda db: db.execute('select count(*) from t').fetchall()[0][0]
count(reader)
fill = connect + \"for n in range(30): db.execute('insert into t values(zeroblob(900))'); db.execute('pragma wal_checkpoint').fetchall()\"
writers = [subprocess.Popen([sys.executable, '-c', fill]) for _ in range(3)]
assert [writer.wait() for writer in writers] == [0, 0, 0]
print(count(db), count(reader)); reader.close(); db.close()
disk = sqlite3.connect('file:' + os.environ['DISK'] + '/{journal}.bin?immutable=1', uri=True)
print(count(disk), disk.execute('pragma integrity_check').fetchone()[0])"
        ));
        assert_eq!(seen, "90 90\n90 ok\n", "{journal}");
    }
    assert!(mount.calls("wrote").is_empty());
}

#[test]
fn a_database_that_a_peer_holds_can_be_read_and_not_written() {
    let create = "import sqlite3; sqlite3.connect('held.bin').execute('create table t(n)')";
    let mount = Scratch::prepared(&format!("python3 -c \"{create}\""));
    let seen = mount.python(
        "import sqlite3
db = sqlite3.connect('held.bin', 0)
try: db.execute('insert into t values(1)')
except sqlite3.OperationalError: print('refused')
print(db.execute('select count(*) from t').fetchone()[0])",
    );
    assert_eq!(seen, "refused\n0\n");
}
