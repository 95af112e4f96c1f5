//! A view's `.git`. It is written anew for each command, so nothing that git did there lasts.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::ViewError;
use crate::files;
use crate::git::Repository;

/// The repository's own settings are included, except those that git reads only from this file.
const CONFIG: &str = "[include]\npath = config.checkout\n\
    [core]\nbare = false\nfsmonitor = false\n[gc]\nauto = 0\n[maintenance]\nauto = false\n";
const SHA256: &str = "[core]\nrepositoryFormatVersion = 1\n[extensions]\nobjectFormat = sha256\n";
const SHA256_DIGITS: usize = 64;
const COPIED: [(&str, &str); 4] = [
    ("config", "config.checkout"),
    ("shallow", "shallow"),
    ("info/exclude", "info/exclude"),
    ("info/attributes", "info/attributes"),
];

/// What a supervisor mounts. A view at the checkout's path hides the real git folder, so the parts
/// of that which it needs are mounted inside it.
pub struct Mounts {
    are_allowed: bool,
    read_only: Vec<[PathBuf; 2]>,
    writable: Vec<[PathBuf; 2]>,
}

impl Mounts {
    pub fn new(are_allowed: bool) -> Self {
        Self {
            are_allowed,
            read_only: Vec::new(),
            writable: Vec::new(),
        }
    }

    pub fn add(&mut self, source: PathBuf, target: PathBuf) {
        self.writable.push([source, target]);
    }

    pub fn arguments(&self) -> impl Iterator<Item = &OsStr> {
        let read_only = self.read_only.iter().map(|it| ("--mount-read-only", it));
        let all = read_only.chain(self.writable.iter().map(|it| ("--mount", it)));
        all.flat_map(|(option, [source, target])| {
            [option.as_ref(), source.as_os_str(), target.as_os_str()]
        })
    }
}

/// Makes an empty object store that reads from `others`.
pub fn borrow_objects(store: &Path, others: &[PathBuf]) -> io::Result<()> {
    let lines = others
        .iter()
        .flat_map(|it| [it.as_os_str().as_bytes(), b"\n"]);
    fs::create_dir_all(store.join("info"))?;
    fs::write(
        store.join("info/alternates"),
        Vec::from_iter(lines).concat(),
    )
}

/// Leads git from the view at `top` to the real git folder.
pub fn link_to_real(repository: &Repository, top: &Path, mounts: &mut Mounts) -> io::Result<()> {
    let (dot_git, real) = (top.join(".git"), &repository.git_dir);
    files::remove_all(&dot_git)?;
    if mounts.are_allowed && *real == repository.top.join(".git") {
        mounts.add(real.clone(), dot_git.clone());
        return fs::create_dir(dot_git);
    }
    fs::write(
        dot_git,
        [b"gitdir: ", real.as_os_str().as_bytes(), b"\n"].concat(),
    )
}

/// Gives the view at `top` a repository at `commit`, with the real one's refs, settings and objects.
pub fn write_own(
    repository: &Repository,
    top: &Path,
    commit: Option<&str>,
    more_objects: Option<PathBuf>,
    mounts: &mut Mounts,
) -> Result<(), ViewError> {
    let dot_git = top.join(".git");
    files::remove_all(&dot_git)?;
    for folder in ["refs", "info"] {
        fs::create_dir_all(dot_git.join(folder))?;
    }
    for (from, to) in COPIED {
        if let Ok(text) = fs::read(repository.common_dir.join(from)) {
            fs::write(dot_git.join(to), text)?;
        }
    }
    let is_sha256 = commit.is_some_and(|it| it.len() == SHA256_DIGITS);
    fs::write(
        dot_git.join("config"),
        [CONFIG, if is_sha256 { SHA256 } else { "" }].concat(),
    )?;

    let kinds = ["refs/heads", "refs/remotes", "refs/tags"];
    let list = [
        &["for-each-ref", "--format=%(objectname) %(refname)"][..],
        &kinds,
    ]
    .concat();
    let refs = repository.git.output(&list, b"")?;
    let branch = repository
        .git
        .current_branch()
        .map(|it| format!("refs/heads/{it}"));
    let is_at = |commit: &str, branch: &str| {
        memchr::memmem::find(&refs, format!("{commit} {branch}\n").as_bytes()).is_some()
    };
    let head = match (commit, branch) {
        (Some(commit), branch) if !branch.as_ref().is_some_and(|it| is_at(commit, it)) => {
            commit.to_owned()
        }
        (_, branch) => format!("ref: {}", branch.unwrap_or_default()),
    };
    fs::write(dot_git.join("HEAD"), head + "\n")?;
    fs::write(dot_git.join("packed-refs"), refs)?;

    let mut stores = vec![repository.common_dir.join("objects")];
    stores.extend(more_objects);
    for (number, store) in stores.iter_mut().enumerate().filter(|_| mounts.are_allowed) {
        let name = format!("objects-{number}");
        fs::create_dir(dot_git.join(&name))?;
        let real = std::mem::replace(store, Path::new("..").join(&name));
        mounts.read_only.push([real, dot_git.join(name)]);
    }
    Ok(borrow_objects(&dot_git.join("objects"), &stores)?)
}
