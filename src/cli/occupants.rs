//! The processes that are inside a folder: through its mount, or underneath it.

use std::fs;
use std::path::Path;

use leasefs_api::table;
use rustix::fs::{AtFlags, CWD, StatxFlags, statx};
use serde::Serialize;

const LISTED: usize = 20;

#[derive(Serialize)]
pub struct Occupant {
    pub pid: u32,
    /// The program's name only; its arguments may hold secrets.
    name: String,
}

/// Those whose working directory is in `root` but not on the mount, so that leasefs misses their saves.
pub fn bypassing(root: &Path, mount_point: &Path) -> Vec<Occupant> {
    let mount = device(mount_point);
    others(|process| {
        let link = process.join("cwd");
        fs::read_link(&link).is_ok_and(|named| {
            // Some other filesystem may be mounted further in, and that is none of our business.
            named.starts_with(root) && device(&named).is_some() && {
                let actual = device(&link);
                actual != mount && (root != mount_point || actual != device(&named))
            }
        })
    })
}

/// Those that keep the mount busy, with a working directory, a program or an open file.
pub fn using(mount_point: &Path) -> Vec<Occupant> {
    let mount = device(mount_point);
    others(|process| {
        let descriptors = fs::read_dir(process.join("fd")).into_iter().flatten();
        let descriptors = descriptors.flatten().map(|entry| entry.path());
        let mut links = ["cwd", "exe"]
            .map(|name| process.join(name))
            .into_iter()
            .chain(descriptors);
        links.any(|link| {
            fs::read_link(&link).is_ok_and(|named| named.starts_with(mount_point))
                && device(&link) == mount
        })
    })
}

/// An indented table, with the caller's shell marked.
pub fn list(occupants: &[Occupant]) -> String {
    let parent = std::os::unix::process::parent_id();
    let rows = occupants.iter().take(LISTED).map(|Occupant { pid, name }| {
        let note = if *pid == parent {
            "(ran this command)"
        } else {
            ""
        };
        [format!("  {pid}"), name.clone(), note.to_owned()]
    });
    match occupants.len().saturating_sub(LISTED) {
        0 => table("", rows),
        more => format!("{}\n  and {more} more", table("", rows)),
    }
}

/// What `bypassing` found, with the cure.
pub fn bypass_warning(occupants: &[Occupant], root: &Path, mount_point: &Path) -> String {
    let cure = if root == mount_point {
        "Run `cd \"$PWD\"` in each shell, and restart the rest."
    } else {
        "Have them work in the mount point."
    };
    format!(
        "these processes are in the folder underneath the mount, where their edits bypass \
         leasefs:\n{}\n{cure}",
        list(occupants)
    )
}

fn others(is_inside: impl Fn(&Path) -> bool) -> Vec<Occupant> {
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let occupants = processes.filter_map(|entry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        if pid == std::process::id() || !is_inside(&entry.path()) {
            return None;
        }
        let name = fs::read(entry.path().join("comm")).ok()?;
        let name = String::from_utf8_lossy(&name).trim_end().to_owned();
        Some(Occupant { pid, name })
    });
    occupants.collect()
}

/// Asks only the kernel, since the filesystem may be dead or hung.
fn device(path: &Path) -> Option<(u32, u32)> {
    let stat = statx(CWD, path, AtFlags::STATX_DONT_SYNC, StatxFlags::empty()).ok()?;
    Some((stat.stx_dev_major, stat.stx_dev_minor))
}
