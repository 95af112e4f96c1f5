//! Turns what a user typed into a path, nodes or a glob, and suggests the nearest when it fits none.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::Call;
use crate::api::{Failure, RepoPath, printable};
use crate::leases::{Glob, NodeRef, Watched, is_glob};
use crate::nodes::{Version, path_label};

const MOST_SUGGESTED: usize = 3;

/// What a target names, and the nodes that it has now.
pub struct Target {
    pub what: Watched,
    pub nodes: Vec<NodeRef>,
}

/// `; did you mean …?` with the candidates that are most like `typed`.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let likeness = |candidate: &str| {
        strsim::jaro_winkler(&typed.to_lowercase(), &candidate.to_lowercase())
            + f64::from(candidate.contains(typed))
    };
    let mut ranked: Vec<(f64, &str)> = candidates
        .into_iter()
        .map(|candidate| (likeness(candidate), candidate))
        .collect();
    ranked.sort_by(|one, other| other.0.total_cmp(&one.0));
    let best: Vec<&str> = ranked
        .iter()
        .take(MOST_SUGGESTED)
        .map(|(_, candidate)| *candidate)
        .collect();
    if best.is_empty() {
        String::new()
    } else {
        format!("; the nearest: {}", printable(&best.join(", ")))
    }
}

/// Resolves `.` and `..` by name. `None` for a path that leaves the root.
fn normalized(path: &Path) -> Option<PathBuf> {
    let mut clean = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => clean.push(name),
            Component::CurDir => {}
            Component::ParentDir if clean.pop() => {}
            _ => return None,
        }
    }
    Some(clean)
}

fn name_in(address: &str) -> &str {
    address.split_once("::").map_or("", |(_, name)| name)
}

pub fn refs(path: &Path, version: &Version) -> Vec<NodeRef> {
    version
        .nodes()
        .iter()
        .map(|node| NodeRef::new(&node.id, &node.address, path))
        .collect()
}

impl Call<'_> {
    pub(super) fn path(&self, typed: &Path) -> Result<PathBuf, Failure> {
        let from_root = match typed
            .strip_prefix(&*self.root)
            .or_else(|_| typed.strip_prefix(&self.daemon.mount_point))
        {
            Ok(rest) if typed.is_absolute() => rest.to_owned(),
            _ => self.directory.join(typed),
        };
        normalized(&from_root).ok_or_else(|| {
            Failure::Error(format!(
                "{} is outside the mount, {}",
                RepoPath::from(typed),
                self.root
            ))
        })
    }

    /// The file that a path leads to, through any symlinks inside the mount.
    pub(super) fn file(&self, typed: &Path) -> Result<(PathBuf, Arc<Version>), Failure> {
        let (daemon, path) = (self.daemon, self.path(typed)?);
        let path = self.through_links(path);
        let shown = RepoPath::from(path.as_path());
        match daemon.disk.metadata(&path) {
            Ok(found) if found.is_file() => {}
            Ok(_) => {
                let shown = RepoPath::from(typed);
                return Err(Failure::Error(format!(
                    "{shown} is not a file; name a file inside it"
                )));
            }
            Err(_) => {
                return Err(Failure::Error(format!(
                    "there is no file {shown}{}",
                    self.nearest_files(&path)
                )));
            }
        }
        if !daemon.is_leased(&path) {
            return Err(Failure::Error(format!(
                "{shown} is never leased: it is ignored by git, a lock file or generated; just write to it"
            )));
        }
        let version = daemon.with_fresh_file(&path, |file| Ok(Arc::clone(file.version())))?;
        Ok((path, version))
    }

    pub(super) fn through_links(&self, mut path: PathBuf) -> PathBuf {
        for _ in 0..8 {
            let Ok(link) = fs::read_link(self.daemon.disk.proc_path().join(&path)) else {
                break;
            };
            let inside = link
                .strip_prefix(&self.daemon.mount_point)
                .map_or_else(|_| path.with_file_name(&link), Path::to_owned);
            let Some(next) = normalized(&inside) else {
                break;
            };
            path = next;
        }
        path
    }

    fn nearest_files(&self, path: &Path) -> String {
        let folder = path.parent().unwrap_or(path);
        let listed = self
            .daemon
            .disk
            .metadata(folder)
            .ok()
            .filter(fs::Metadata::is_dir)
            .and_then(|_| fs::read_dir(self.daemon.disk.proc_path().join(folder)).ok());
        let names: Vec<String> = listed
            .into_iter()
            .flatten()
            .flatten()
            .take(1_000)
            .map(|entry| {
                folder
                    .join(entry.file_name())
                    .to_string_lossy()
                    .into_owned()
            })
            .collect();
        nearest(
            &path.to_string_lossy(),
            names
                .iter()
                .map(String::as_str)
                .filter(|name| *name != ".git"),
        )
    }

    pub(super) fn target(&self, typed: &RepoPath) -> Result<Target, Failure> {
        let text = typed.key();
        if text.trim().is_empty() {
            return Err(Failure::Error(
                "the target is empty; name a node (FILE::NAME), a file, a folder or a glob"
                    .to_owned(),
            ));
        }
        let on_disk = self
            .path(typed)
            .ok()
            .and_then(|path| self.daemon.disk.metadata(&path).ok());
        if on_disk.is_none() {
            if let Some(node) = self.known_node(&text) {
                return Ok(Target {
                    what: Watched::Node(node.clone()),
                    nodes: vec![node],
                });
            }
            let bytes = typed.as_os_str().as_bytes();
            if let Some(split) = memchr::memmem::find(bytes, b"::") {
                return self.node(
                    &bytes[..split],
                    &String::from_utf8_lossy(&bytes[split + 2..]),
                    &text,
                );
            }
            if let Some(path) = bytes.strip_prefix(b"file:") {
                return self.whole_file(&self.root.join(OsStr::from_bytes(path)));
            }
        }
        let path = || self.path(typed).map(RepoPath);
        let escaped = |path: RepoPath| globset::escape(&path.key());
        let pattern = match on_disk {
            Some(found) if found.is_dir() => Path::new(&escaped(path()?))
                .join("**")
                .to_string_lossy()
                .into_owned(),
            None if is_glob(&text) => path()?.key(),
            None if text.ends_with('/') => format!("{}/**", escaped(path()?)),
            _ => return self.whole_file(typed),
        };
        let glob = Glob::try_from(pattern).map_err(|error| {
            Failure::Error(format!(
                "{}; a zone looks like 'src/api/**'",
                printable(&error.to_string())
            ))
        })?;
        Ok(Target {
            what: Watched::Glob(glob),
            nodes: Vec::new(),
        })
    }

    fn whole_file(&self, typed: &Path) -> Result<Target, Failure> {
        let (path, version) = self.file(typed).or_else(|missing| {
            // A file that someone deleted or moved can still be released, waited for or undone.
            let path = self.path(typed)?;
            if !self
                .daemon
                .fleet
                .peek(|step| crate::leases::has_stake_in(step, &path.as_path().into()))
            {
                return Err(missing);
            }
            let version = self
                .daemon
                .with_fresh_file(&path, |file| Ok(Arc::clone(file.version())))?;
            Ok((path, version))
        })?;
        let mut nodes = refs(&path, &version);
        let path = RepoPath(path);
        let deleted = self.daemon.fleet.peek(|step| {
            crate::leases::leases_in(step, &path)
                .map(|lease| lease.node.clone())
                .filter(|node| version.node(&node.id).is_none())
                .collect::<Vec<_>>()
        });
        nodes.extend(deleted);
        Ok(Target {
            what: Watched::File(path),
            nodes,
        })
    }

    /// A held or changed node by its exact address or id. It may be deleted, or in another checkout.
    fn known_node(&self, text: &str) -> Option<NodeRef> {
        self.daemon.fleet.peek(|step| {
            let known = || {
                step.ledger
                    .holds
                    .iter()
                    .map(|lease| &lease.node)
                    .chain(step.ledger.edits.iter().map(|edit| &edit.node))
            };
            known()
                .find(|node| node.address == text)
                .or_else(|| known().find(|node| *node.id.0 == *text))
                .cloned()
        })
    }

    /// A path with a language's prefix is from the root, as in an address; any other is tried from
    /// the working directory first.
    fn node(&self, file: &[u8], name: &str, typed: &str) -> Result<Target, Failure> {
        let as_path = |bytes| Path::new(OsStr::from_bytes(bytes));
        let unprefixed = file
            .iter()
            .position(|byte| *byte == b':')
            .map(|colon| &file[colon + 1..]);
        let from_root = self.root.join(as_path(unprefixed.unwrap_or(file)));
        let (path, version) = self.file(as_path(file)).or_else(|error| {
            self.file(&from_root)
                .map_err(|other| if unprefixed.is_some() { other } else { error })
        })?;
        let mut all = refs(&path, &version);
        let key = RepoPath::from(path.as_path());
        self.daemon.fleet.peek(|step| {
            let known = crate::leases::leases_in(step, &key)
                .map(|lease| lease.node.clone())
                .chain(
                    crate::leases::edits_here(step, &key)
                        .into_iter()
                        .map(|edit| edit.node),
                );
            all.extend(known.filter(|node| version.node(&node.id).is_none()));
        });
        let is_member = |node: &NodeRef| {
            name_in(&node.address)
                .strip_suffix(name)
                .is_some_and(|owner| owner.ends_with('.'))
        };
        let tests: [&dyn Fn(&NodeRef) -> bool; 3] = [
            &|node| name_in(&node.address) == name,
            &|node| name_in(&node.id.0) == name,
            &is_member,
        ];
        for test in tests {
            let matches: Vec<&NodeRef> = all.iter().filter(|node| test(node)).collect();
            if let Some(node) = matches
                .first()
                .filter(|first| matches.iter().all(|other| other.id == first.id))
            {
                return Ok(Target {
                    what: Watched::Node((*node).clone()),
                    nodes: vec![(*node).clone()],
                });
            }
        }
        let names: BTreeSet<&str> = all.iter().map(|node| name_in(&node.address)).collect();
        let list = crate::api::shell_word(&path_label(&path));
        Err(Failure::Error(format!(
            "there is no one node {}{}; `leasefs nodes {list}` lists them",
            printable(typed),
            nearest(name, names)
        )))
    }

    /// Fails, with the nearest names, unless the ledger knows the session.
    pub(super) fn known_session(&self, name: &str) -> Result<(), Failure> {
        let names: BTreeSet<String> = self.daemon.fleet.peek(|step| {
            let live = step
                .ledger
                .presence
                .iter()
                .map(|session| session.party.session.clone());
            live.chain(
                step.ledger
                    .touches
                    .iter()
                    .map(|touch| touch.session.to_string()),
            )
            .collect()
        });
        if names.contains(name) {
            return Ok(());
        }
        Err(Failure::Error(format!(
            "there is no session {}{}; `leasefs status` lists them",
            printable(name),
            nearest(name, names.iter().map(String::as_str))
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_cannot_leave_the_root() {
        assert_eq!(normalized(Path::new("a/./b/../c")), Some("a/c".into()));
        assert_eq!(normalized(Path::new("a/../../c")), None);
        assert_eq!(normalized(Path::new("/etc")), None);
    }

    #[test]
    fn the_likest_name_comes_first() {
        assert_eq!(
            nearest("alcie", ["bob", "alice"]),
            "; the nearest: alice, bob"
        );
    }
}
