//! Where the user's own folders are, by the XDG rules.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::{env, io};

use etcetera::{BaseStrategy, choose_base_strategy};

/// The folder of leasefs's state, made if need be.
pub fn state_home() -> io::Result<PathBuf> {
    let chosen = env::var_os("LEASEFS_HOME").filter(|value| !value.is_empty());
    let usual = || Some(choose_base_strategy().ok()?.state_dir()?.join("leasefs"));
    private_folder(chosen.map(PathBuf::from).or_else(usual).ok_or_else(|| {
        io::Error::other("there is no folder for leasefs's state; set LEASEFS_HOME or HOME")
    })?)
}

/// Makes a folder that only its owner can enter, unless it exists, and gives its canonical path.
pub fn private_folder(path: PathBuf) -> io::Result<PathBuf> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&path);
    made.and_then(|()| path.canonicalize()).map_err(|error| {
        let text = format!(
            "cannot use {}: {error}; check its permissions and the free space, or set LEASEFS_HOME",
            path.display()
        );
        io::Error::new(error.kind(), text)
    })
}

/// `$XDG_CONFIG_HOME`, or `~/.config`, whether or not it exists.
pub fn config_home() -> Option<PathBuf> {
    Some(choose_base_strategy().ok()?.config_dir())
}

pub fn home() -> Option<PathBuf> {
    etcetera::home_dir().ok()
}
