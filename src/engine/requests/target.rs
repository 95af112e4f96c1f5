//! Turns what a user typed into a path, nodes, a glob or a session, and suggests the nearest when
//! it fits none.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use leasefs_api::ids::SessionId;
use leasefs_api::wording::errors::{Denial, Problem};
use leasefs_api::{Failure, RepoPath};
use leasefs_host::sessions::Origin;
use leasefs_leases::{self as leases, Glob, NodeRef, Watched, is_glob};
use leasefs_syntax::nodes::{Version, path_label};

use super::call::Call;
use crate::checkout::Checkout;
use crate::error::SaveError;
use crate::world::{Access, Kind};
use crate::{bypass, lease_sync};

const MOST_SUGGESTED: usize = 3;
const MOST_LINKS: usize = 8;

/// What a target names, and the nodes that whoever wants it must hold.
pub struct Target {
    pub what: Watched,
    pub nodes: Vec<NodeRef>,
}

impl Target {
    /// A node, with those of its parts that are held.
    fn of_node(checkout: &Checkout, node: NodeRef) -> Self {
        let mut nodes = vec![node.clone()];
        checkout.fleet.peek(|tx| {
            let held = leases::leases_in(tx, &node.path).map(|lease| &lease.node);
            let parts = held.filter(|it| it.address != node.address && node.includes(it));
            nodes.extend(parts.filter(|it| it.id != node.id).cloned());
        });
        let what = Watched::Node(node);
        Self { what, nodes }
    }
}

/// The candidates that are most like `typed`.
fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let likeness = |candidate: &str| {
        strsim::jaro_winkler(&typed.to_lowercase(), &candidate.to_lowercase())
            + f64::from(candidate.contains(typed))
    };
    let mut ranked: Vec<(f64, &str)> = candidates
        .into_iter()
        .map(|it| (likeness(it), it))
        .collect();
    ranked.sort_by(|one, other| other.0.total_cmp(&one.0));
    ranked
        .iter()
        .take(MOST_SUGGESTED)
        .map(|it| it.1.to_owned())
        .collect()
}

/// Resolves `.` and `..` by name. `None` for a path that leaves the root.
pub fn normalized(path: &Path) -> Option<PathBuf> {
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

/// A typed path from the root, which is at either of `roots`.
pub fn from_root(typed: &Path, roots: [&Path; 2], directory: &Path) -> Option<PathBuf> {
    let mut inside = roots
        .into_iter()
        .filter_map(|root| typed.strip_prefix(root).ok());
    let inside = inside.next().filter(|_| typed.is_absolute());
    normalized(&inside.map_or_else(|| directory.join(typed), Path::to_owned))
}

fn name_in(address: &str) -> &str {
    address.split_once("::").map_or("", |(_, name)| name)
}

pub fn refs(path: &Path, version: &Version) -> Vec<NodeRef> {
    let nodes = version.nodes().iter();
    nodes
        .map(|node| NodeRef::of_node(node, version, path))
        .collect()
}

/// The node, and the parts that it has in either version.
pub fn with_entries(versions: [&Version; 2], node: &NodeRef) -> Vec<NodeRef> {
    let mut seen = BTreeSet::from([&node.id]);
    let parts = versions
        .into_iter()
        .flat_map(|it| it.with_entries(&node.id));
    let parts = parts.filter(|part| seen.insert(&part.id));
    let parts = parts.map(|part| NodeRef::new(&part.id, &part.address, &node.path));
    [node.clone()].into_iter().chain(parts).collect()
}

pub fn path(call: &Call, typed: &Path) -> Result<PathBuf, Failure> {
    let roots = [&*call.root, &call.checkout.mount.point];
    from_root(typed, roots, &call.directory)
        .ok_or_else(|| Problem::OutsideMount(&typed.into(), &call.root).into())
}

/// The file as it is now, with the ids that the ledger knows its nodes by.
pub fn current_version(checkout: &mut Checkout, path: &Path) -> Result<Arc<Version>, SaveError> {
    bypass::read(checkout, path)?;
    Ok(Arc::clone(lease_sync::file(checkout, path)?.version()))
}

/// The file that a path leads to, through any symlinks inside the mount.
pub fn file(call: &mut Call, typed: &Path) -> Result<(PathBuf, Arc<Version>), Failure> {
    let path = through_links(call.checkout, self::path(call, typed)?);
    let shown = &RepoPath::from(path.as_path());
    call.require(&path, Access::Read)?;
    match call.checkout.world.kind(&path) {
        Some(Kind::File) if call.checkout.is_leased(&path) => {}
        Some(Kind::File) => return Err(Problem::NeverLeased(shown).into()),
        Some(_) => return Err(Problem::NotAFile(&typed.into()).into()),
        None => return Err(Problem::NoFile(shown, &nearest_files(call.checkout, &path)).into()),
    }
    let version = current_version(call.checkout, &path)?;
    Ok((path, version))
}

pub fn through_links(checkout: &Checkout, mut path: PathBuf) -> PathBuf {
    let follow = |path: &Path| {
        checkout
            .world
            .kind(path)
            .filter(|kind| *kind == Kind::Symlink)?;
        let target = checkout.world.read(path).ok()??.text;
        let target = Path::new(OsStr::from_bytes(&target));
        let inside = target.strip_prefix(&checkout.mount.point);
        normalized(&inside.map_or_else(|_| path.with_file_name(target), Path::to_owned))
    };
    for _ in 0..MOST_LINKS {
        let Some(next) = follow(&path) else { break };
        path = next;
    }
    path
}

fn nearest_files(checkout: &Checkout, path: &Path) -> Vec<String> {
    let folder = path.parent().unwrap_or(path);
    let listed = checkout
        .world
        .list(folder)
        .into_iter()
        .flatten()
        .take(1_000);
    let names: Vec<String> = listed
        .map(|(name, _)| RepoPath(folder.join(name)).key())
        .collect();
    let names = names
        .iter()
        .map(String::as_str)
        .filter(|name| *name != ".git");
    nearest(&path.to_string_lossy(), names)
}

pub fn target(call: &mut Call, typed: &RepoPath) -> Result<Target, Failure> {
    let (text, bytes) = (typed.key(), typed.as_os_str().as_bytes());
    if text.trim().is_empty() {
        return Err(Problem::EmptyTarget.into());
    }
    let on_disk = path(call, typed)
        .ok()
        .and_then(|it| call.checkout.world.kind(&it));
    if on_disk.is_none() {
        if let Some(node) = exact_node(call, &text)? {
            return Ok(Target::of_node(call.checkout, node));
        }
        if let Some(split) = memchr::memmem::find(bytes, b"::") {
            let name = String::from_utf8_lossy(&bytes[split + 2..]);
            return node(call, &bytes[..split], &name, &text);
        }
        if let Some(path) = bytes.strip_prefix(b"file:") {
            return whole_file(call, &call.root.join(OsStr::from_bytes(path)));
        }
    }
    let key = || path(call, typed).map(|path| RepoPath(path).key());
    let beneath = |key: String| RepoPath(Path::new(&globset::escape(&key)).join("**")).key();
    let pattern = match on_disk {
        Some(Kind::Folder) => beneath(key()?),
        None if is_glob(&text) => key()?,
        None if text.ends_with('/') => beneath(key()?),
        _ => return whole_file(call, typed),
    };
    let glob = Glob::try_from(pattern)
        .map_err(|error| Failure::from(Problem::BadGlob(&error.to_string())))?;
    Ok(Target {
        what: Watched::Glob(glob),
        nodes: Vec::new(),
    })
}

fn whole_file(call: &mut Call, typed: &Path) -> Result<Target, Failure> {
    let (path, version) = file(call, typed).or_else(|missing| {
        // A file that someone deleted or moved can still be released, waited for or undone.
        let (path, checkout) = (path(call, typed)?, &mut *call.checkout);
        let has_leases_or_edits = checkout
            .fleet
            .peek(|tx| leases::has_leases_or_edits_in(tx, &path.as_path().into()));
        let has_work = checkout.is_leased(&path) && checkout.authorship.get(&path).is_some();
        if !has_leases_or_edits && !has_work {
            return Err(missing);
        }
        let version = current_version(checkout, &path)?;
        Ok((path, version))
    })?;
    let mut nodes = match version.is_plain() && !version.is_whole() && !version.text().is_empty() {
        // Plain text has units by the thousand, and no names to claim them by.
        true => vec![NodeRef::of_file(&path)],
        false => refs(&path, &version),
    };
    let path = RepoPath(path);
    call.checkout.fleet.peek(|tx| {
        let named: BTreeSet<_> = nodes.iter().map(|node| node.id.clone()).collect();
        let held = leases::leases_in(tx, &path).map(|lease| &lease.node);
        nodes.extend(held.filter(|node| !named.contains(&node.id)).cloned());
    });
    Ok(Target {
        what: Watched::File(path),
        nodes,
    })
}

/// A node by its whole address or id, or by `id:` and its id. If it is held or changed, it may be
/// deleted or in another checkout. A renamed node keeps its old address as its id, so text that
/// has come to mean two nodes is an error.
fn exact_node(call: &mut Call, typed: &str) -> Result<Option<NodeRef>, Failure> {
    let id_alone = typed.strip_prefix("id:");
    let text = id_alone.unwrap_or(typed);
    let fits = |node: &NodeRef| node.address == text || *node.id.0 == *text;
    let mut nodes: Vec<NodeRef> = call.checkout.fleet.peek(|tx| {
        let held = tx.ledger.holds.iter().map(|lease| &lease.node);
        let known = held.chain(tx.ledger.edits.iter().map(|edit| &edit.node));
        known.filter(|node| fits(node)).cloned().collect()
    });
    let place = text.split("::").next().and_then(|it| it.split_once(':'));
    if let Some((_, path)) = place
        && let Ok((path, version)) = file(call, &call.root.join(path))
    {
        nodes.extend(refs(&path, &version).into_iter().filter(fits));
    }
    let by_id = nodes.iter().find(|node| *node.id.0 == *text);
    let by_address = nodes.iter().find(|node| node.address == text);
    match (by_id, by_address) {
        _ if id_alone.is_some() => Ok(Some(by_id.ok_or(Problem::NoNodeId(text))?.clone())),
        (Some(renamed), Some(other)) if renamed.address != text && renamed.id != other.id => {
            Err(Problem::IdAndAddress(text, &renamed.address, &other.id.0).into())
        }
        _ => Ok(by_address.or(by_id).cloned()),
    }
}

/// A path with a language's prefix is from the root, as in an address; any other is tried from
/// the working directory first.
fn node(call: &mut Call, place: &[u8], name: &str, typed: &str) -> Result<Target, Failure> {
    let as_path = |bytes| Path::new(OsStr::from_bytes(bytes));
    let unprefixed = memchr::memchr(b':', place).map(|colon| &place[colon + 1..]);
    let from_root = call.root.join(as_path(unprefixed.unwrap_or(place)));
    let (path, version) = file(call, as_path(place)).or_else(|error| {
        file(call, &from_root).map_err(|other| if unprefixed.is_some() { other } else { error })
    })?;
    let (mut all, key) = (refs(&path, &version), RepoPath::from(path.as_path()));
    call.checkout.fleet.peek(|tx| {
        let held = leases::leases_in(tx, &key).map(|lease| lease.node.clone());
        let known = held.chain(
            leases::edits_here(tx, &key)
                .into_iter()
                .map(|edit| edit.node),
        );
        all.extend(known.filter(|node| version.node(&node.id).is_none()));
    });
    let is_member = |node: &NodeRef| {
        (name_in(&node.address).strip_suffix(name)).is_some_and(|owner| owner.ends_with('.'))
    };
    let tests: [&dyn Fn(&NodeRef) -> bool; 3] = [
        &|node| name_in(&node.address) == name,
        &|node| name_in(&node.id.0) == name,
        &is_member,
    ];
    for test in tests {
        let mut matches = all.iter().filter(|node| test(node));
        if let Some(node) = matches
            .next()
            .filter(|first| matches.all(|it| it.id == first.id))
        {
            return Ok(Target::of_node(call.checkout, node.clone()));
        }
    }
    let names: BTreeSet<&str> = all.iter().map(|node| name_in(&node.address)).collect();
    Err(Problem::NoNode(typed, &nearest(name, names), &path_label(&path)).into())
}

/// Fails, with the nearest names, unless the session is there or has left work.
pub fn session(checkout: &Checkout, name: &str) -> Result<SessionId, Failure> {
    let mut names: BTreeSet<SessionId> =
        (checkout.fleet).peek(|tx| tx.ledger.presence.iter().map(|it| it.id()).collect());
    names.extend(
        checkout
            .authorship
            .all()
            .flat_map(|(_, work)| work.claimants())
            .cloned(),
    );
    let unknown = || Problem::NoSession(name, &nearest(name, names.iter().map(|it| &**it))).into();
    names.get(name).cloned().ok_or_else(unknown)
}

pub fn is_live(checkout: &Checkout, session: &SessionId) -> bool {
    checkout
        .fleet
        .peek(|tx| tx.ledger.presence.get(session).is_some())
}

/// A session whose work the caller may take, commit or discard: its own, an ended one's, or for a
/// person anyone's.
pub fn session_to_act_for(call: &Call, name: &str) -> Result<SessionId, Failure> {
    let session = self::session(call.checkout, name)?;
    let is_free = call.who.origin == Origin::Person || call.who.commits_for(&session);
    if !is_free && is_live(call.checkout, &session) {
        return Err(Denial::LiveSession(name).into());
    }
    Ok(session)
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
        assert_eq!(nearest("alcie", ["bob", "alice"]), ["alice", "bob"]);
    }
}
