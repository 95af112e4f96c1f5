//! Other kinds of disk, other users, and power loss. These mount filesystems, which takes root.

use std::process::Command;

use leasefs_mount::Warning;

use crate::support::{Scratch, eventually};

/// Takes down what a test has mounted on `d` in the real folder.
struct Inner(Scratch);

impl Inner {
    fn mounted_by(script: &str) -> Self {
        Self(Scratch::prepared(&format!("mkdir d; {script}")))
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        for folder in ["d", "../copy"] {
            let folder = self.0.disk.join(folder);
            let _ = Command::new("umount").arg("-l").arg(folder).output();
        }
    }
}

#[test]
fn deleting_while_listing_reaches_every_file_where_the_disk_renumbers_them() {
    let ramfs = Inner::mounted_by("mount -t ramfs none d; cd d; seq 900 | xargs touch");
    ramfs
        .0
        .python("for entry in os.scandir('d'): os.unlink(entry.path)");
    assert_eq!(ramfs.0.ok("ls d; ls $DISK/d"), "");
}

#[test]
fn changes_on_the_far_side_of_a_shared_folder_show() {
    let far = Scratch::new();
    let near = Scratch::serving(&far.root);
    let warnings = near.mounted.as_ref().unwrap().warnings();
    assert!(matches!(warnings, [Warning::Shared]));
    let look = || near.run("cat a new; ls").stdout;
    look();
    far.ok("cd $DISK; echo newer > a; echo new > new; rm held");
    eventually(|| look() == b"newer\nnew\na\nfree\nnew\n");
}

#[test]
fn access_lists_bind_other_users_and_outlast_saves() {
    let mount = Scratch::prepared("chmod 755 ..; chmod 666 a; mkdir d; cp a d/plain");
    mount.python(
        "import struct
def entries(guest):
    rows = [(1, 7, -1), (2, guest, 54321), (4, 4, -1), (16, 6, -1), (32, 4, -1)]
    return struct.pack('<I', 2) + b''.join(struct.pack('<HHi', *row) for row in rows)
os.setxattr('a', 'system.posix_acl_access', entries(0))
os.setxattr('d', 'system.posix_acl_default', entries(6))",
    );
    mount.ok("echo new > a; chmod 664 d/plain; echo new > d/plain; umask 77; echo x > d/new");
    let guest =
        |script| format!("setpriv --reuid 54321 --regid 54321 --clear-groups sh -c '{script}'");
    mount.refused(&guest("cat a"));
    mount.refused(&guest("echo guest > d/plain"));
    assert_eq!(
        mount.ok(&guest("echo guest >> d/new; cat d/new")),
        "x\nguest\n"
    );
}

#[test]
fn what_was_synced_survives_a_power_loss() {
    // Without `auto_da_alloc`, ext4 writes a rename before the data, as XFS does.
    let ext4 = Inner::mounted_by(
        "truncate -s 16M ../image; mkfs.ext4 -q ../image; mount -o loop,noauto_da_alloc ../image d",
    );
    ext4.0.python(
        "def save(path, text, flags=0, sync=os.fsync):
    f = os.open('d/' + path, os.O_WRONLY | os.O_CREAT | flags); os.write(f, text); sync(f); os.close(f)
save('synced', b'1\\n')
save('t~', b'MERGE\\n'); os.rename('d/t~', 'd/merged')
save('dsync', b'2\\n', os.O_DSYNC, int)
save('dsync~', b'3\\n', os.O_SYNC, int)
save('log', b'4\\n'); save('log', b'unsynced\\n', os.O_APPEND, int)
os.fsync(os.open('d', 0))",
    );
    let after = ext4.0.ok(
        "cd $DISK/..; cp image after; mkdir copy; mount -o loop after copy; cd copy
        cat synced merged dsync dsync~; head -n 1 log",
    );
    assert_eq!(after, "1\nMERGE\npeer\n2\n3\n4\n");
}
