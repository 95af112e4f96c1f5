//! The question that the pre-commit hook asks.

use std::path::Path;

use leasefs_api::{Failure, Request, StagedFile};

use crate::Client;
use crate::git::{Git, RawChange};

/// Refuses what is staged in the working tree at `top` if it has a peer's live work.
pub fn check_staged(client: &Client, top: &Path) -> Result<(), Failure> {
    let prefix = client.root().strip_prefix(top).unwrap_or(top);
    let arguments = "diff --cached --raw -z --no-renames --no-abbrev --no-relative";
    let listed = Git::at(top).output(&Vec::from_iter(arguments.split(' ')), b"")?;
    let files = RawChange::parse_all(&listed).into_iter().filter_map(|it| {
        Some(StagedFile {
            path: it.path.strip_prefix(prefix).ok()?.into(),
            blob: (!it.is_deletion()).then_some(it.id),
        })
    });
    let files = files.collect();
    client.call(Request::CheckCommit { files }).map(drop)
}
