//! Changes made to the real folder while it is mounted.

use crate::support::{Scratch, eventually};

#[test]
fn they_are_reported_and_show_through_the_caches() {
    let mount = Scratch::prepared("mkdir d; echo old > d/b");
    let look = || mount.run("cat a d/b new; ls").stdout;
    look();
    mount.ok("cd $DISK; echo OLD > a; sed -i s/old/newer/ d/b; echo new > new; rm held");
    eventually(|| look() == b"OLD\nnewer\nnew\na\nd\nfree\nnew\n");
    for path in ["a", "d/b", "new", "held"] {
        eventually(|| {
            mount
                .calls("bypassed")
                .contains(&format!("bypassed {path}"))
        });
    }
}

#[test]
fn files_in_a_new_or_moved_folder_are_reported() {
    let mount = Scratch::prepared("mkdir d; echo old > d/b");
    mount.ok("cat d/b; cd $DISK; mkdir -p x/y; echo new > x/y/z; mv d e");
    eventually(|| !mount.calls("bypassed x/y/z").is_empty());
    eventually(|| mount.run("test ! -e d && cat e/b").stdout == b"old\n");
    mount.ok("echo newer > $DISK/e/b");
    eventually(|| mount.run("cat e/b").stdout == b"newer\n");
}

#[test]
fn a_program_keeps_its_folder_when_that_is_moved_and_put_back() {
    let mount = Scratch::prepared("mkdir d");
    let inside = mount.start("cd d; pause; /bin/pwd -P");
    mount.python("os.chdir(os.environ['DISK']); os.rename('d', 'e'); os.rename('e', 'd')");
    eventually(|| !mount.calls("bypassed d").is_empty());
    assert!(inside.resume().unwrap().ends_with("/d\n"));
}

#[test]
fn so_is_a_write_to_a_free_file_that_has_become_governed() {
    let mount = Scratch::new();
    mount.ok("exec 3> free/t; mv free/t a; echo late >&3");
    eventually(|| mount.calls("bypassed") == ["bypassed a"]);
}

#[test]
fn the_mounts_own_changes_are_not_reported() {
    let mount = Scratch::new();
    mount.ok("echo new > a; sed -i s/new/newer/ a; mkdir d; echo x > free/f; touch $DISK/last");
    eventually(|| !mount.calls("bypassed").is_empty());
    assert!(
        mount
            .calls("bypassed")
            .iter()
            .all(|call| call == "bypassed last")
    );
}

#[test]
fn what_a_killed_daemon_left_is_swept() {
    let mount = Scratch::prepared("touch .leasefs-landing-999999999-0");
    assert_eq!(mount.ok("ls -A"), "a\nfree\nheld\n");
    eventually(|| !mount.disk.join(".leasefs-landing-999999999-0").exists());
}
