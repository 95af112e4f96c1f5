//! What is known of the kernel's side of the mount, and the way to drop what it has cached.

use std::io;
use std::sync::OnceLock;

use fuser::{INodeNo, InitFlags, Notifier};

use crate::inodes::{InodeId, Name};

#[derive(Default)]
pub struct Kernel {
    capabilities: OnceLock<InitFlags>,
    /// With the mount's device number.
    notifier: OnceLock<(Notifier, u64)>,
}

impl Kernel {
    pub fn agree(&self, capabilities: InitFlags) {
        self.capabilities.get_or_init(|| capabilities);
    }

    pub fn connect(&self, notifier: Notifier, device: u64) {
        self.notifier.get_or_init(|| (notifier, device));
    }

    pub fn device(&self) -> u64 {
        self.notifier.get().map_or(0, |(_, device)| *device)
    }

    /// From Linux 6.6, a file that skips the page cache can still be mapped for writing.
    pub fn can_map_direct_files(&self) -> bool {
        let agreed = self.capabilities.get();
        agreed.is_some_and(|agreed| agreed.contains(InitFlags::FUSE_DIRECT_IO_ALLOW_MMAP))
    }

    /// Never waits.
    pub fn invalidate_attributes(&self, id: InodeId) {
        self.notify(|kernel| kernel.inval_inode(INodeNo(id), -1, 0));
    }

    /// Drops cached attributes, and a file's pages or a folder's listing. Waits for reads in flight.
    pub fn invalidate_content(&self, id: InodeId) {
        self.notify(|kernel| kernel.inval_inode(INodeNo(id), 0, 0));
    }

    /// Waits for the folder's kernel lock: never call it with a turn, or for a request that has it.
    pub fn invalidate_name(&self, name: &Name) {
        self.notify(|kernel| kernel.inval_entry(INodeNo(name.folder), &name.file));
        self.invalidate_content(name.folder);
    }

    fn notify(&self, send: impl FnOnce(&Notifier) -> io::Result<()>) {
        // It fails only when the kernel has nothing cached to drop.
        let _ = self.notifier.get().map(|(notifier, _)| send(notifier));
    }
}
