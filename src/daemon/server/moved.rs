//! Finds the state of a checkout that was moved while it was not mounted. State is kept by path, but
//! a folder keeps its inode and its time of creation when it moves within a filesystem.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// In a checkout's state: what its top folder is known by.
const FOLDER: &str = "folder";

/// An inode's number is used again, and a device's may change at a reboot.
fn identity(top: &Metadata) -> String {
    let created = top
        .created()
        .ok()
        .and_then(|it| jiff::Timestamp::try_from(it).ok());
    match created {
        Some(created) => format!("inode {}, created {created}", top.ino()),
        None => format!("inode {}, device {}", top.ino(), top.dev()),
    }
}

/// Makes `state` hold the history of the checkout whose top folder is `top`, wherever that was last
/// mounted. The checkout's name in its fleet stays behind, since it is made from the path.
pub fn follow(state: &Path, top: &Metadata) -> io::Result<()> {
    let identity = identity(top);
    let is_its =
        |folder: &Path| fs::read_to_string(folder.join(FOLDER)).is_ok_and(|it| it == identity);
    if is_its(state) {
        return Ok(());
    }
    let others = fs::read_dir(state.parent().unwrap_or(state))?.flatten();
    let earlier = others.map(|it| it.path()).find(|it| is_its(it));
    // The same folder may be mounted under another path, through a bind mount.
    if let Some(earlier) = earlier.filter(|it| !is_in_use(it)) {
        // What is here is the history of another checkout that had this path.
        let aside = state.with_extension(jiff::Timestamp::now().as_millisecond().to_string());
        fs::rename(state, &aside)?;
        let _ = fs::remove_dir(aside);
        fs::rename(earlier, state)?;
        fs::remove_file(state.join("id"))?;
    }
    fs::write(state.join(FOLDER), identity)
}

/// Whether the path at which this state was last mounted still leads to a mount of leasefs.
fn is_in_use(state: &Path) -> bool {
    let id = fs::read_to_string(state.join("id")).unwrap_or_default();
    let path = id.split_once(':').map(|it| Path::new(it.1));
    path.is_some_and(|it| it.join(".leasefs/control").exists())
}
