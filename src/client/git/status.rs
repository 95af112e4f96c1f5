//! What `git status` says, which decides what counts as changed, ignored or hidden.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{GitError, RawChange, Repository};

/// By path from the mount's root. Ignored files are not in it, nor those that an index flag or a
/// sparse checkout hides.
pub type Status = BTreeMap<PathBuf, FileStatus>;

#[derive(Default)]
pub struct FileStatus {
    /// The index's entry, if it differs from HEAD's. Its path starts at the top of the working tree.
    pub staged: Option<RawChange>,
    /// The file differs from the index, or is untracked.
    pub is_unstaged: bool,
}

impl Repository {
    pub fn status(&self) -> Result<Status, GitError> {
        let arguments = "--no-optional-locks status --porcelain=2 -z --untracked-files=all \
                         --no-renames --ignore-submodules=dirty -- .";
        let listed = (self.git).output(&Vec::from_iter(arguments.split(' ')), b"")?;
        Ok(parse(&listed, &self.prefix))
    }
}

fn parse(listed: &[u8], prefix: &Path) -> Status {
    let mut status = Status::new();
    for record in listed.split(|byte| *byte == 0) {
        // A changed file, one in conflict, or an untracked one. The path is the last field.
        let count = match record.first() {
            Some(b'1') => 9,
            Some(b'u') => 11,
            Some(b'?') => 2,
            _ => continue,
        };
        let fields: Vec<_> = record.splitn(count, |byte| *byte == b' ').collect();
        let path = Path::new(OsStr::from_bytes(fields[fields.len() - 1]));
        let Ok(inside) = path.strip_prefix(prefix) else {
            continue;
        };
        let file = status.entry(inside.components().collect()).or_default();
        if let [b"1", [index, tree], _, _, mode, _, _, id, _] = fields[..] {
            let [mode, id] = [mode, id].map(|it| String::from_utf8_lossy(it).into_owned());
            let path = path.to_owned();
            file.staged = (*index != b'.').then_some(RawChange { path, mode, id });
            file.is_unstaged |= *tree != b'.';
        } else {
            file.is_unstaged = true;
        }
    }
    status
}
