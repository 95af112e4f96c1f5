//! Renames, links, listings and the virtual folder.

use leasefs_mount::{MountState, mount_points, state};

use crate::support::{Scratch, eventually};

const ASK: &str = "ask() { exec 3<> .leasefs/control; printf %s $1 >&3; cat <&3; }";

#[test]
fn the_gate_decides_removals_and_renames() {
    let mount = Scratch::new();
    mount.refused("rm held");
    mount.refused("echo REFUSE > free/t; mv free/t a");
    mount.refused("echo x > held.db");
    assert_eq!(mount.ok("cat a held"), "old\nold\n");
    let merge = "echo MERGE > free/t; cat free/t; mv free/t a; cat a; ls free";
    assert_eq!(mount.ok(merge), "MERGE\nMERGE\npeer\n");
    assert_eq!(
        mount.ok("mv held copy; echo new >> copy; cat held copy"),
        "old\nold\nnew\n"
    );
}

#[test]
fn free_files_pass_straight_through() {
    let mount = Scratch::new();
    let writer = mount.start("exec 3> free/f; echo REFUSE >&3; pause");
    assert_eq!(mount.on_disk("free/f"), "REFUSE\n");
    writer.resume().unwrap();
    eventually(|| mount.calls("touched") == ["touched free/f"; 2]);
    assert!(mount.calls("wrote").is_empty());
}

#[test]
fn a_reader_keeps_up_with_a_free_file_that_is_being_written() {
    let mount = Scratch::new();
    let script = "exec 3> free/f; for n in 1 2; do echo $n >&3; cat free/f; done";
    assert_eq!(mount.ok(script), "1\n1\n2\n");
}

#[test]
fn noreplace_works_and_so_does_exchange_of_free_files() {
    let mount = Scratch::prepared("echo other > b; cp a b free");
    let seen = mount.python(
        "import ctypes
rename = lambda flags: ctypes.CDLL(None).renameat2(-100, b'a', -100, b'b', flags)
print(rename(1), rename(2), end=' '); os.chdir('free')
print(rename(2), open('a').read() + open('b').read(), end='')",
    );
    assert_eq!(seen, "-1 -1 0 other\nold\n");
}

#[test]
fn a_free_hard_link_is_no_way_round_the_gate() {
    let mount = Scratch::prepared("mkdir sub; echo old > sub/b; ln sub/b free/early");
    mount.refused("echo REFUSE > free/early");
    mount.refused("ln a free/late; echo REFUSE >> free/late");
    mount.refused("echo REFUSE > free/x; ln free/x new");
    assert_eq!(mount.on_disk("sub/b") + &mount.on_disk("a"), "old\nold\n");
    assert_eq!(
        mount.ok("echo new > free/late; cat a free/late; stat -c %h a"),
        "new\nnew\n2\n"
    );
}

#[test]
fn names_may_hold_any_bytes_and_folders_move_with_their_files() {
    let mount = Scratch::new();
    let script =
        r"n=$'\xff \n.py'; mkdir d; exec 3> d/$'\xff \n.py'; echo hi >&3; mv d e; exec 3>&-";
    assert_eq!(
        mount.ok(&format!("{script}; cat \"e/$n\" \"$DISK/e/$n\"")),
        "hi\nhi\n"
    );
}

#[test]
fn a_long_listing_is_complete() {
    let mount = Scratch::prepared("cd free; seq 3000 | xargs touch");
    assert_eq!(
        mount.ok("ls free | sort -u | wc -l; rm -r free; ls"),
        "3000\na\nheld\n"
    );
}

#[test]
fn an_unlinked_file_stays_readable() {
    let mount = Scratch::prepared("echo old > free/f");
    assert_eq!(
        mount.ok("exec 3< a 4< free/f; rm a free/f; cat <&3; cat <&4"),
        "old\nold\n"
    );
}

#[test]
fn the_virtual_folder_is_unlisted_and_asked_once_per_open() {
    let mount = Scratch::new();
    let seen = mount.ok("ls -A; ls -l .leasefs > /dev/null; cat .leasefs/why .leasefs/why");
    assert_eq!(seen, "a\nfree\nheld\nthis is why\nthis is why\n");
    assert_eq!(mount.calls("asked"), ["asked why"; 2]);
    assert!(!mount.run("touch .leasefs/x").status.success());
}

#[test]
fn the_gates_own_edits_are_seen_at_once() {
    let mount = Scratch::new();
    let seen = mount.ok(&format!(
        "{ASK}
        cat a; ls > /dev/null; test ! -e d
        ask a=longer; ask d/e/f=made; ask held; cat a d/e/f; ls",
    ));
    assert_eq!(seen, "old\ndone\ndone\ndone\nlongermadea\nd\nfree\n");
    let seen = mount.ok(&format!(
        "{ASK}; ask d/e/f; ask l@a; ask x=1,a/b=2; cat l x; ls"
    ));
    assert_eq!(seen, "done\ndone\nfailed after 1\nlonger1a\nfree\nl\nx\n");
}

#[test]
fn a_mount_is_listed_while_it_lasts() {
    let mount = Scratch::new();
    let root = mount.root.clone();
    assert_eq!(state(&root), MountState::Live);
    assert!(mount_points().unwrap().contains(&root));
    let user = mount.start("pause");
    let busy = leasefs_mount::unmount(&root, false);
    assert!(matches!(busy, Err(leasefs_mount::MountError::Busy(_))));
    user.resume().unwrap();
    drop(mount);
    assert_eq!(state(&root), MountState::NotMounted);
}
