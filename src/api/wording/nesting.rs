//! What is said of repositories inside the mount. The first path is always the repository's folder.

use std::fmt::{self, Display, Formatter};

use super::some_of;
use crate::ids::SessionId;
use crate::{RepoPath, printable};

pub enum Nested<'a> {
    NotOpened(&'a RepoPath, &'a str),
    /// With the folder that holds the copies.
    WorkKept(&'a RepoPath, &'a [&'a SessionId], &'a RepoPath),
    WorkNotKept(&'a RepoPath, &'a [&'a SessionId], &'a str),
    LeftOut(&'a RepoPath, &'a [String]),
}

impl Display for Nested<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let names = |owners: &[&SessionId]| {
            let names = owners.iter().map(|it| printable(it).to_string());
            some_of(&names.collect::<Vec<_>>())
        };
        match self {
            Self::NotOpened(top, error) => write!(
                f,
                "cannot govern the checkout in {top}, so nothing there was changed: {error}; \
                 see `leasefs doctor`"
            ),
            Self::WorkKept(top, owners, copies) => write!(
                f,
                "the checkout in {top} had uncommitted work of {}; copies of those files are in {copies}",
                names(owners)
            ),
            Self::WorkNotKept(top, owners, error) => write!(
                f,
                "the checkout in {top} has uncommitted work of {}, and no copy could be kept: \
                 {error}; commit it there first",
                names(owners)
            ),
            Self::LeftOut(top, files) => write!(
                f,
                "Left out {}, as {top} is a repository of its own; run `leasefs commit` there.",
                some_of(files)
            ),
        }
    }
}
