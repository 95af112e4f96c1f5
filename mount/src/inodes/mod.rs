//! The table of the kernel's inodes, and the names that lead to them. It does no I/O.
//!
//! An inode holds no descriptor while it has a name and is not open, so the table scales to any tree.

mod shared;
mod versions;

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use rustix::fs::{FileType, Stat};
use rustix::io::Errno;

pub use shared::Area;

use crate::caller::Caller;
use crate::disk::{Identity, kind_of};
use crate::process::Program;

pub type InodeId = u64;

pub const ROOT: InodeId = 1;
/// Ids from here up are made up. Below, an inode's id is its inode number on the disk.
const FIRST_SYNTHETIC: InodeId = 1 << 52;
/// Ids below the made-up ones that are set aside for the virtual folder.
pub const FIRST_VIRTUAL: InodeId = FIRST_SYNTHETIC - 16;
/// No real path is deeper. Moves made round the mount can leave a cycle for a moment.
const MAX_DEPTH: usize = 2048;
/// A program that checks its save does so at once.
const SIZE_CHECK_WINDOW: Duration = Duration::from_secs(2);
/// The root's entry that the mount makes up.
pub const VIRTUAL_FOLDER: &str = ".leasefs";

pub fn is_virtual(id: InodeId) -> bool {
    (FIRST_VIRTUAL..FIRST_SYNTHETIC).contains(&id)
}

/// An entry of a folder. It stays valid when the folder moves.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name {
    pub folder: InodeId,
    pub file: Arc<OsStr>,
}

impl Name {
    pub fn new(folder: InodeId, file: &OsStr) -> Name {
        let file = file.into();
        Name { folder, file }
    }

    /// Whether it is the virtual folder or inside it.
    pub fn is_virtual(&self) -> bool {
        is_virtual(self.folder) || (self.folder == ROOT && *self.file == *VIRTUAL_FOLDER)
    }

    pub fn require_real(&self) -> io::Result<()> {
        if self.is_virtual() {
            return Err(Errno::PERM.into());
        }
        Ok(())
    }
}

/// Seconds and nanoseconds.
pub type ChangeTime = (i64, u32);

pub fn change_time(stat: &Stat) -> ChangeTime {
    (stat.st_ctime as _, stat.st_ctime_nsec as _)
}

#[derive(Clone, Copy)]
struct WrittenSize {
    saver: Program,
    size: u64,
    until: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// What everyone finds under its names.
    Current,
    /// One writer's stand-in for a name, with a size and a page cache of its own.
    Private,
    /// A version that a save has replaced, kept for whoever has it open or watches it.
    Superseded,
}

pub struct Inode {
    /// The most recently used comes last. None once unlinked.
    pub names: Vec<Name>,
    pub identity: Identity,
    pub kind: FileType,
    pub role: Role,
    /// What programs see as `st_ino`.
    pub serial: u64,
    /// Shared by all versions and drafts of one file. File locks belong to it.
    pub family: u64,
    /// Reaches the inode without a path. Present while the inode is open or has lost its name.
    pub descriptor: Option<Arc<File>>,
    /// Opened at the first read that the page cache could not answer.
    pub reader: Option<Arc<File>>,
    /// Whether changes made round the mount to this folder are reported.
    pub is_watched: bool,
    /// Whether any open has let the kernel cache the file's pages.
    pub may_be_cached: bool,
    /// Whose open a private inode was made for, until that open arrives.
    pub claimant: Option<Caller>,
    /// It was renamed from a drafted name, so an open on its way may mean that name.
    pub was_drafted: bool,
    /// A program was told that its content is durable.
    is_synced: bool,
    /// Its file is a hard link that other workspaces have too.
    is_shared: bool,
    written_size: Option<WrittenSize>,
    /// The change time that landing gave it, and the one that its writer saw.
    landing_times: Option<[ChangeTime; 2]>,
    lookups: u64,
    opens: u32,
    /// Stays while it has a name, even when the kernel forgets it.
    kept: bool,
}

impl Inode {
    fn new(id: InodeId, stat: &Stat, family: u64) -> Inode {
        Inode {
            names: Vec::with_capacity(1),
            identity: stat.into(),
            kind: kind_of(stat),
            role: Role::Current,
            serial: id,
            family,
            descriptor: None,
            reader: None,
            is_watched: false,
            may_be_cached: false,
            claimant: None,
            was_drafted: false,
            is_synced: false,
            is_shared: false,
            written_size: None,
            landing_times: None,
            lookups: 0,
            opens: 0,
            kept: kind_of(stat).is_dir(),
        }
    }

    pub fn is_open(&self) -> bool {
        self.opens > 0
    }

    /// Git notes a file's times before it closes it, and takes any later one for a local change.
    pub fn keep_change_time(&mut self, landed: &Stat, written: ChangeTime) {
        self.landing_times = Some([change_time(landed), written]);
    }

    /// Makes the disk's attributes into those that programs see.
    pub fn show(&self, stat: &mut Stat) {
        self.hide_sharing(stat);
        if let Some([_, written]) = self.landing_times.filter(|it| it[0] == change_time(stat)) {
            (stat.st_ctime, stat.st_ctime_nsec) = (written.0 as _, written.1 as _);
        }
    }

    pub fn is_synced(&self) -> bool {
        self.is_synced
    }

    pub fn mark_synced(&mut self) {
        (self.is_synced, self.kept) = (true, true);
    }

    /// Lets the process whose save was merged find the size that it wrote, once. Some agents take
    /// any other size for a failed write.
    pub fn expect_size_check(&mut self, saver: Program, size: u64) {
        let until = Instant::now() + SIZE_CHECK_WINDOW;
        self.written_size = Some(WrittenSize { saver, size, until });
    }

    /// While there is one, the size depends on who asks.
    pub fn size_checker(&self) -> Option<Program> {
        let expected = (self.written_size).filter(|written| Instant::now() < written.until);
        expected.map(|written| written.saver)
    }

    pub fn take_written_size(&mut self) -> Option<u64> {
        self.written_size.take().map(|written| written.size)
    }

    /// False once the file has been unlinked or replaced.
    pub fn is_reached_by_name(&self) -> bool {
        self.role != Role::Superseded && !self.names.is_empty()
    }
}

pub struct InodeTable {
    inodes: FxHashMap<InodeId, Inode>,
    by_name: FxHashMap<Name, InodeId>,
    by_identity: FxHashMap<Identity, InodeId>,
    private: FxHashMap<Name, Vec<InodeId>>,
    /// The superseded inodes of each family.
    elders: FxHashMap<u64, Vec<InodeId>>,
    /// How many inodes show each serial in place of their id.
    borrowed_serials: FxHashMap<u64, u32>,
    device: u64,
    last_synthetic: u64,
}

impl InodeTable {
    pub fn new(root: &Stat) -> InodeTable {
        let mut inode = Inode::new(ROOT, root, ROOT);
        inode.serial = root.st_ino;
        InodeTable {
            inodes: FxHashMap::from_iter([(ROOT, inode)]),
            by_name: FxHashMap::default(),
            by_identity: FxHashMap::default(),
            private: FxHashMap::default(),
            elders: FxHashMap::default(),
            borrowed_serials: FxHashMap::default(),
            device: root.st_dev,
            last_synthetic: FIRST_SYNTHETIC,
        }
    }

    pub fn get(&self, id: InodeId) -> io::Result<&Inode> {
        self.inodes.get(&id).ok_or(Errno::STALE.into())
    }

    pub fn get_mut(&mut self, id: InodeId) -> io::Result<&mut Inode> {
        self.inodes.get_mut(&id).ok_or(Errno::STALE.into())
    }

    pub fn at(&self, name: &Name) -> Option<InodeId> {
        self.by_name.get(name).copied()
    }

    pub fn with_identity(&self, identity: Identity) -> Option<InodeId> {
        self.by_identity.get(&identity).copied()
    }

    pub fn get_at(&mut self, name: &Name) -> Option<&mut Inode> {
        self.inodes.get_mut(self.by_name.get(name)?)
    }

    /// The other hard links of the file at `name`, as far as they have been looked up.
    pub fn other_links(&self, name: &Name) -> Vec<Name> {
        let inode = self.at(name).and_then(|id| self.inodes.get(&id));
        let names = inode.iter().flat_map(|inode| &inode.names);
        names.filter(|other| *other != name).cloned().collect()
    }

    pub fn name_of(&self, id: InodeId) -> Option<Name> {
        self.inodes.get(&id)?.names.last().cloned()
    }

    pub fn named(&self) -> Vec<(Name, InodeId)> {
        let entries = self.by_name.iter();
        entries.map(|(name, id)| (name.clone(), *id)).collect()
    }

    pub fn path(&self, mut id: InodeId) -> io::Result<PathBuf> {
        let mut parts = Vec::with_capacity(8);
        while id != ROOT {
            let name = self.get(id)?.names.last().ok_or(Errno::NOENT)?;
            if parts.len() == MAX_DEPTH {
                return Err(Errno::STALE.into());
            }
            parts.push(&*name.file);
            id = name.folder;
        }
        let mut path = PathBuf::with_capacity(parts.iter().map(|part| part.len() + 1).sum());
        path.extend(parts.iter().rev());
        Ok(path)
    }

    /// Records that `name` leads to this inode, and returns its inode.
    pub fn enter(&mut self, name: &Name, stat: &Stat) -> InodeId {
        let id = match self.find(name, stat) {
            Some(known) => known,
            None if self.is_shared_file(name, stat) => self.insert_shared(stat),
            None => self.insert(stat),
        };
        if self.at(name) != Some(id) {
            self.remove_name(name, None);
            self.add_name(id, name);
        }
        let has_one_name = stat.st_nlink == 1 || kind_of(stat).is_dir();
        if let Some(inode) = self.inodes.get_mut(&id).filter(|_| has_one_name) {
            for outdated in inode.names.extract_if(.., |other| other != name) {
                self.by_name.remove(&outdated);
            }
        }
        id
    }

    /// Takes `name` from its inode, which goes on to reach its inode by `descriptor`.
    pub fn remove_name(&mut self, name: &Name, descriptor: Option<Arc<File>>) {
        let Some(id) = self.by_name.remove(name) else {
            return;
        };
        if let Some(inode) = self.inodes.get_mut(&id) {
            inode.names.retain(|other| other != name);
            if inode.names.is_empty() {
                inode.descriptor = inode.descriptor.take().or(descriptor);
            }
        }
        self.drop_if_unused(id);
    }

    /// Swaps the inodes under two names, either of which may be vacant.
    pub fn swap_names(&mut self, a: &Name, b: &Name) {
        let moves = [(a, b), (b, a)].map(|(from, to)| (self.by_name.remove(from), from, to));
        for (id, from, to) in moves {
            if let Some((id, inode)) = id.and_then(|id| Some((id, self.inodes.get_mut(&id)?))) {
                inode.names.retain(|name| name != from);
                self.add_name(id, to);
            }
        }
    }

    /// Counts a reply that tells the kernel about the inode.
    pub fn remember(&mut self, id: InodeId) {
        if let Some(inode) = self.inodes.get_mut(&id) {
            inode.lookups += 1;
        }
    }

    /// Returns the inode if that was the end of it, so that it can be closed outside the lock.
    pub fn forget(&mut self, id: InodeId, lookups: u64) -> Option<Inode> {
        let inode = self.inodes.get_mut(&id)?;
        inode.lookups = inode.lookups.saturating_sub(lookups);
        self.drop_if_unused(id)
    }

    pub fn opened(&mut self, id: InodeId, descriptor: Option<&Arc<File>>) {
        if let Some(inode) = self.inodes.get_mut(&id) {
            inode.opens += 1;
            inode.descriptor = inode.descriptor.take().or_else(|| descriptor.cloned());
        }
    }

    pub fn closed(&mut self, id: InodeId) -> Option<Inode> {
        let inode = self.inodes.get_mut(&id)?;
        inode.opens = inode.opens.saturating_sub(1);
        if inode.opens == 0 {
            inode.reader = None;
            if inode.is_reached_by_name() {
                inode.descriptor = None;
            }
        }
        self.drop_if_unused(id)
    }

    fn add_name(&mut self, id: InodeId, name: &Name) {
        if let Some(inode) = self.inodes.get_mut(&id) {
            inode.names.push(name.clone());
            if inode.opens == 0 {
                inode.descriptor = None;
            }
            self.by_name.insert(name.clone(), id);
        }
    }

    /// Uses the disk's inode number where it can, so that git's index stays valid across mounts.
    fn insert(&mut self, stat: &Stat) -> InodeId {
        let family = self.next_synthetic();
        let is_usable = stat.st_dev == self.device
            && (ROOT + 1..FIRST_VIRTUAL).contains(&stat.st_ino)
            && !self.inodes.contains_key(&stat.st_ino)
            && !self.borrowed_serials.contains_key(&stat.st_ino);
        let id = if is_usable { stat.st_ino } else { family };
        self.inodes.insert(id, Inode::new(id, stat, family));
        self.by_identity.insert(stat.into(), id);
        id
    }

    fn next_synthetic(&mut self) -> u64 {
        self.last_synthetic += 1;
        self.last_synthetic
    }

    fn drop_if_unused(&mut self, id: InodeId) -> Option<Inode> {
        let inode = self.inodes.get(&id)?;
        let is_kept = inode.kept && inode.role == Role::Current && !inode.names.is_empty();
        if id == ROOT || inode.lookups > 0 || inode.opens > 0 || is_kept {
            return None;
        }
        self.unlist(id);
        let inode = self.inodes.remove(&id)?;
        if inode.serial != id {
            self.return_serial(inode.serial);
        }
        Some(inode)
    }

    /// Removes the inode from whichever indexes its role put it in.
    fn unlist(&mut self, id: InodeId) {
        let Some(inode) = self.inodes.get(&id) else {
            return;
        };
        match inode.role {
            Role::Current => {
                for name in &inode.names {
                    self.by_name.remove(name);
                }
                if self.by_identity.get(&inode.identity) == Some(&id) {
                    self.by_identity.remove(&inode.identity);
                }
            }
            Role::Private => {
                for name in &inode.names {
                    remove_member(&mut self.private, name, id);
                }
            }
            Role::Superseded => remove_member(&mut self.elders, &inode.family, id),
        }
    }
}

fn remove_member<K: Eq + std::hash::Hash>(
    groups: &mut FxHashMap<K, Vec<InodeId>>,
    key: &K,
    id: InodeId,
) {
    if let Some(members) = groups.get_mut(key) {
        members.retain(|member| *member != id);
        if members.is_empty() {
            groups.remove(key);
        }
    }
}
