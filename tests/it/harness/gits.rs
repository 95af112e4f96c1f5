//! The versions of git that tests run with.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::tool;

pub fn is_soak() -> bool {
    env::var_os("LEASEFS_SOAK").is_some()
}

/// The folder of the usual git. Under `scripts/test --all`, also that of each other version on the
/// `PATH`, and of the newest.
pub fn gits() -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap();
    let mut folders = env::split_paths(&path).filter(|it| it.join("git").is_file());
    if !is_soak() {
        return vec![folders.next().unwrap()];
    }
    let version = |folder: PathBuf| {
        let said = Command::new(folder.join("git")).arg("--version").output();
        (said.unwrap().stdout, folder)
    };
    let found: BTreeMap<_, _> = folders.chain([tool("git/bin")]).map(version).collect();
    found.into_values().collect()
}

/// Whether the usual git can make a reftable, which it says if it cannot.
pub fn has_reftable() -> bool {
    can_make_reftable(Path::new("git"))
}

pub fn can_make_reftable(git: &Path) -> bool {
    let usage = Command::new(git).args(["init", "-h"]).output().unwrap();
    let has_reftable = String::from_utf8_lossy(&usage.stdout).contains("ref-format");
    if !has_reftable {
        // Past the test harness, which shows a passing test's output to nobody.
        let note = "note: this git cannot make a reftable, so those cases are left out\n";
        std::io::Write::write_all(&mut std::io::stderr(), note.as_bytes()).unwrap();
    }
    has_reftable
}
