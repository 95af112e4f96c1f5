//! When each agent last ran its hooks in a checkout. Several skip hooks without a word.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use leasefs_host::folders;

use super::vendor::Vendor;

fn mark(root: &Path, vendor: Vendor) -> io::Result<PathBuf> {
    let checkout = blake3::hash(root.as_os_str().as_bytes()).to_hex();
    let folder = folders::private_folder(folders::state_home()?.join("hooks"))?;
    Ok(folder.join(format!("{}-{vendor}", &checkout[..16])))
}

pub(super) fn note(root: &Path, vendor: Vendor) -> io::Result<()> {
    File::create(mark(root, vendor)?)?.set_modified(SystemTime::now())
}

pub fn last_fired(root: &Path, vendor: Vendor) -> Option<SystemTime> {
    fs::metadata(mark(root, vendor).ok()?).ok()?.modified().ok()
}
