//! What leasefs needs to know of git. Paths are relative to the mount's root, which may be a
//! subfolder of the working tree.

mod command;
mod ignores;
mod process;
mod rules;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

pub use command::GitCommand;
pub use ignores::Ignores;
use process::{Objects, git, output};

/// A git repository. Its methods run the git program, so they are not for FUSE threads.
pub struct Repo {
    /// From the top of the working tree to the root.
    prefix: PathBuf,
    common_dir: PathBuf,
    // These lead beneath the mount where they would otherwise lead into it.
    backing: PathBuf,
    git_dir: PathBuf,
    shared_dir: PathBuf,
    user_excludes: Option<PathBuf>,
    user_attributes: Option<PathBuf>,
    /// The config asks for CRLF in the working tree.
    writes_crlf: bool,
    objects: Objects,
}

/// Compared with an earlier one, it says cheaply whether git has done anything since.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    /// Changes when HEAD, its branch or the stash moves.
    pub refs: u64,
    pub index: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Head {
    /// `None` before the first commit.
    pub commit: Option<String>,
    /// `None` when HEAD is detached.
    pub branch: Option<String>,
}

impl Repo {
    /// The repository that `root` belongs to. Call it before mounting.
    pub fn discover(root: &Path, backing: &Path) -> Option<Self> {
        let root = root.canonicalize().ok()?;
        let ask = |arguments: &[&str]| {
            let mut answer = output(git().arg("-C").arg(&root).args(arguments)).ok()??;
            answer.pop_if(|last| *last == b'\n');
            Some(PathBuf::from(OsString::from_vec(answer)))
        };
        let folder = |option| root.join(ask(&["rev-parse", option])?).canonicalize().ok();
        let prefix = root
            .strip_prefix(folder("--show-toplevel")?)
            .ok()?
            .to_owned();
        // A folder that an outer repository ignores, such as one of dotfiles, is no part of it.
        if prefix.file_name().is_some() && ask(&["check-ignore", "."]).is_some() {
            return None;
        }
        let beneath = |path: PathBuf| {
            path.strip_prefix(&root)
                .map_or_else(|_| path.clone(), |inside| backing.join(inside))
        };
        let user_file = |key, name| {
            let path = ask(&["config", "--path", key]).or_else(|| user_git_file(name))?;
            root.join(path).canonicalize().ok().map(beneath)
        };
        let is = |question: &[&str], answer| {
            ask(question).is_some_and(|value| value == Path::new(answer))
        };
        let common_dir = folder("--git-common-dir")?;
        Some(Self {
            prefix,
            backing: backing.to_owned(),
            git_dir: beneath(folder("--git-dir")?),
            shared_dir: beneath(common_dir.clone()),
            common_dir,
            user_excludes: user_file("core.excludesFile", "ignore"),
            user_attributes: user_file("core.attributesFile", "attributes"),
            writes_crlf: is(&["config", "--bool", "core.autocrlf"], "true")
                || is(&["config", "core.eol"], "crlf"),
            objects: Objects::default(),
        })
    }

    /// The same for every worktree of one repository.
    pub fn common_dir(&self) -> &Path {
        &self.common_dir
    }

    /// Runs no subprocess.
    pub fn stamp(&self) -> Stamp {
        let head = fs::read(self.git_dir.join("HEAD")).unwrap_or_default();
        let branch = head
            .strip_prefix(b"ref: ")
            .map(|name| self.shared_dir.join(OsStr::from_bytes(name.trim_ascii())));
        let mut refs = branch
            .and_then(|file| fs::read(file).ok())
            .unwrap_or_default();
        refs.extend(&head);
        for shared in [
            "packed-refs",
            "refs/stash",
            "logs/refs/stash",
            "reftable/tables.list",
        ] {
            refs.extend(version(&self.shared_dir.join(shared)));
        }
        refs.extend(version(&self.git_dir.join("reftable/tables.list")));
        let hash = xxhash_rust::xxh3::xxh3_64;
        Stamp {
            refs: hash(&refs),
            index: hash(&version(&self.git_dir.join("index"))),
        }
    }

    /// Whether a merge, rebase or the like has begun and not finished. Runs no subprocess.
    pub fn is_merging(&self) -> bool {
        [
            "MERGE_HEAD",
            "CHERRY_PICK_HEAD",
            "REVERT_HEAD",
            "rebase-merge",
            "rebase-apply",
        ]
        .into_iter()
        .any(|name| self.git_dir.join(name).exists())
    }

    pub fn head(&self) -> Head {
        let branch = self.line(&["symbolic-ref", "-q", "HEAD"]);
        Head {
            commit: self.line(&["rev-parse", "-q", "--verify", "HEAD"]),
            branch: branch.map(|name| name.strip_prefix("refs/heads/").unwrap_or(&name).to_owned()),
        }
    }

    /// The file as checking out `commit` would write it, or `None` when the commit lacks it.
    pub fn blob(&self, commit: &str, path: &Path) -> io::Result<Option<Vec<u8>>> {
        let name = [
            commit.as_bytes(),
            b":",
            self.prefix.join(path).as_os_str().as_bytes(),
        ]
        .concat();
        if !name.contains(&b'\n') && !name.contains(&b'\r') {
            return self.checked_out(&name, path);
        }
        match output(
            self.git()
                .args(["rev-parse", "-q", "--verify"])
                .arg(OsStr::from_bytes(&name)),
        )? {
            Some(id) => self.checked_out(id.trim_ascii(), path),
            None => Ok(None),
        }
    }

    /// The blob as checking it out at `path` would write it.
    pub fn blob_by_id(&self, id: &str, path: &Path) -> io::Result<Option<Vec<u8>>> {
        if !id.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "not an object id",
            ));
        }
        self.checked_out(id.as_bytes(), path)
    }

    /// `None` when HEAD lacks the file, or git is told to ignore modes.
    pub fn is_executable_at_head(&self, path: &Path) -> Option<bool> {
        self.line(&["config", "--bool", "--default=true", "core.fileMode"])
            .filter(|trusts_modes| trusts_modes == "true")?;
        let list = [
            "--literal-pathspecs",
            "ls-tree",
            "--full-tree",
            "HEAD",
            "--",
        ];
        let entry = output(self.git().args(list).arg(self.prefix.join(path))).ok()??;
        (!entry.is_empty()).then(|| entry.starts_with(b"100755"))
    }

    /// A rename counts as both its ends.
    pub fn changed_paths(&self, from: &str, to: &str) -> io::Result<Vec<PathBuf>> {
        self.paths(&[
            "diff-tree",
            "-r",
            "-z",
            "--name-only",
            "--no-renames",
            from,
            to,
            "--",
        ])
    }

    /// The stashes' commit ids, newest first.
    pub fn stashes(&self) -> io::Result<Vec<String>> {
        let ids = output(
            self.git()
                .args(["rev-list", "--walk-reflogs", "refs/stash", "--"]),
        )?
        .unwrap_or_default();
        Ok(String::from_utf8_lossy(&ids)
            .lines()
            .map(str::to_owned)
            .collect())
    }

    pub fn tracked(&self) -> io::Result<Vec<PathBuf>> {
        self.paths(&["ls-files", "-z", "--full-name"])
    }

    fn git(&self) -> Command {
        let mut git = git();
        git.env("GIT_DIR", &self.git_dir);
        git
    }

    fn line(&self, arguments: &[&str]) -> Option<String> {
        let printed = output(self.git().args(arguments)).ok()??;
        Some(String::from_utf8_lossy(printed.trim_ascii()).into_owned())
            .filter(|line| !line.is_empty())
    }

    fn paths(&self, arguments: &[&str]) -> io::Result<Vec<PathBuf>> {
        let listed = output(self.git().args(arguments))?
            .ok_or_else(|| io::Error::other(format!("`git {}` failed", arguments.join(" "))))?;
        let names = listed
            .split(|byte| *byte == 0)
            .filter(|name| !name.is_empty());
        Ok(names
            .filter_map(|name| {
                Path::new(OsStr::from_bytes(name))
                    .strip_prefix(&self.prefix)
                    .ok()
            })
            .map(Path::to_owned)
            .collect())
    }

    fn checked_out(&self, name: &[u8], path: &Path) -> io::Result<Option<Vec<u8>>> {
        let Some(blob) = self.objects.blob(|| self.git(), name)? else {
            return Ok(None);
        };
        if !self.writes_crlf && !self.attributes_may_convert(path) {
            return Ok(Some(blob.content));
        }
        // `cat-file --batch` announces the size before conversion, so each of these takes a process.
        let mut git = self.git();
        git.arg("-C").arg(self.above(self.prefix.iter().count()));
        git.args(["cat-file", "--filters", "--path"])
            .arg(self.prefix.join(path))
            .arg(&blob.id);
        Ok(Some(output(&mut git)?.unwrap_or(blob.content)))
    }

    fn attributes_may_convert(&self, path: &Path) -> bool {
        let converts =
            |file: &Path, path: &Path| rules::conversions(file).decide(path, false).is_some();
        let mut inside = path
            .ancestors()
            .skip(1)
            .filter_map(|folder| Some((folder, path.strip_prefix(folder).ok()?)));
        inside.any(|(folder, rest)| {
            converts(&self.backing.join(folder).join(rules::ATTRIBUTES), rest)
        }) || self
            .outer_attributes()
            .iter()
            .any(|(file, to_root)| converts(file, &to_root.join(path)))
    }

    fn above(&self, levels: usize) -> PathBuf {
        self.backing.join("../".repeat(levels))
    }

    fn outer_ignores(&self) -> Vec<(PathBuf, PathBuf)> {
        self.outer_files(rules::IGNORE, "info/exclude", self.user_excludes.as_deref())
    }

    fn outer_attributes(&self) -> Vec<(PathBuf, PathBuf)> {
        self.outer_files(
            rules::ATTRIBUTES,
            "info/attributes",
            self.user_attributes.as_deref(),
        )
    }

    /// The rule files that apply from outside the root, nearest first, each with the way from where
    /// its patterns start down to the root.
    fn outer_files(&self, name: &str, info: &str, users: Option<&Path>) -> Vec<(PathBuf, PathBuf)> {
        let depth = self.prefix.iter().count();
        let parents = (1..=depth).map(|up| {
            (
                self.above(up).join(name),
                self.prefix.iter().skip(depth - up).collect(),
            )
        });
        let repo_wide = [Some(self.shared_dir.join(info)), users.map(Path::to_owned)];
        parents
            .chain(
                repo_wide
                    .into_iter()
                    .flatten()
                    .map(|file| (file, self.prefix.clone())),
            )
            .collect()
    }
}

fn user_git_file(name: &str) -> Option<PathBuf> {
    Some(crate::folders::config_home()?.join("git").join(name))
}

/// Bytes that differ whenever the file has been replaced or written to.
fn version(file: &Path) -> Vec<u8> {
    let facts = fs::metadata(file).map(|file| {
        [
            file.ino(),
            file.size(),
            file.ctime() as u64,
            file.ctime_nsec() as u64,
        ]
    });
    facts
        .unwrap_or_default()
        .into_iter()
        .flat_map(u64::to_le_bytes)
        .collect()
}

#[cfg(test)]
mod tests;
