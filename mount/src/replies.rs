//! Turning the operations' answers into the kernel's.

use std::io;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use fuser::{
    Errno, FileAttr, FileHandle, FileType, Generation, INodeNo, ReplyAttr, ReplyCreate, ReplyData,
    ReplyEmpty, ReplyEntry, ReplyLock, ReplyOpen, ReplyStatfs, ReplyWrite, ReplyXattr,
};
use rustix::fs::{Stat, StatVfs};

use crate::locks::{Access, Lock};
use crate::ops::Opened;
use crate::tree::{Attributes, Entry};

/// The kernel has forgotten an id before it is used again, so one generation is enough.
pub const GENERATION: Generation = Generation(0);

pub trait Reply: Send + Sized + 'static {
    type Value: 'static;

    fn succeed(self, value: Self::Value);
    fn fail(self, errno: Errno);

    fn send(self, outcome: io::Result<Self::Value>) {
        match outcome {
            Ok(value) => self.succeed(value),
            Err(error) => self.fail(errno_of(&error)),
        }
    }
}

pub fn errno_of(error: &io::Error) -> Errno {
    error.raw_os_error().map_or(Errno::EIO, Errno::from_i32)
}

macro_rules! reply {
    ($reply:ty, |$this:ident, $value:tt: $type:ty| $send:expr) => {
        impl Reply for $reply {
            type Value = $type;

            fn succeed(self, $value: $type) {
                let $this = self;
                $send
            }

            fn fail(self, errno: Errno) {
                self.error(errno);
            }
        }
    };
}

reply!(ReplyEmpty, |reply, (): ()| reply.ok());
reply!(ReplyData, |reply, bytes: Vec<u8>| reply.data(&bytes));
reply!(ReplyWrite, |reply, size: usize| reply.written(size as u32));
reply!(ReplyOpen, |reply, opened: Opened| {
    reply.opened(FileHandle(opened.handle), opened.flags);
});
reply!(ReplyAttr, |reply, found: Attributes| {
    reply.attr(&found.lifetime, &file_attr(found.stat.st_ino, &found.stat));
});
reply!(ReplyEntry, |reply, entry: Entry| {
    let (attributes, name) = (&entry.attribute_lifetime, &entry.name_lifetime);
    reply.entry_with_ttls(attributes, name, &entry_attr(&entry), GENERATION);
});
reply!(ReplyCreate, |reply, (entry, opened): (Entry, Opened)| {
    let (attributes, name) = (&entry.attribute_lifetime, &entry.name_lifetime);
    let (attr, handle) = (entry_attr(&entry), FileHandle(opened.handle));
    reply.created_with_ttls(attributes, name, &attr, GENERATION, handle, opened.flags);
});
reply!(ReplyLock, |reply, blocker: Option<Lock>| match blocker {
    None => reply.locked(0, 0, libc::F_UNLCK, 0),
    Some(lock) => {
        let is_shared = lock.access == Access::Shared;
        let kind = if is_shared {
            libc::F_RDLCK
        } else {
            libc::F_WRLCK
        };
        reply.locked(lock.first, lock.last, kind, lock.process);
    }
});
reply!(ReplyStatfs, |reply, space: StatVfs| {
    let [block, name, fragment] =
        [space.f_bsize, space.f_namemax, space.f_frsize].map(|n| n as u32);
    let StatVfs {
        f_blocks,
        f_bfree,
        f_bavail,
        f_files,
        f_ffree,
        ..
    } = space;
    reply.statfs(
        f_blocks, f_bfree, f_bavail, f_files, f_ffree, block, name, fragment,
    );
});
// The value comes with the room that the caller has for it. With none, it asks for the size.
reply!(ReplyXattr, |reply, (bytes, room): (Vec<u8>, u32)| {
    match bytes.len() as u32 {
        size if room == 0 => reply.size(size),
        size if size > room => reply.error(Errno::ERANGE),
        _ => reply.data(&bytes),
    }
});

/// Id 0 tells the kernel to remember that the name is absent.
pub fn entry_attr(entry: &Entry) -> FileAttr {
    match &entry.inode {
        Some((id, stat)) => file_attr(*id, stat),
        None => NOTHING,
    }
}

const NOTHING: FileAttr = FileAttr {
    ino: INodeNo(0),
    size: 0,
    blocks: 0,
    atime: UNIX_EPOCH,
    mtime: UNIX_EPOCH,
    ctime: UNIX_EPOCH,
    crtime: UNIX_EPOCH,
    kind: FileType::RegularFile,
    perm: 0,
    nlink: 0,
    uid: 0,
    gid: 0,
    rdev: 0,
    blksize: 0,
    flags: 0,
};

fn file_attr(inode: u64, stat: &Stat) -> FileAttr {
    FileAttr {
        ino: INodeNo(inode),
        size: stat.st_size as _,
        blocks: stat.st_blocks as _,
        atime: system_time(stat.st_atime, stat.st_atime_nsec as _),
        mtime: system_time(stat.st_mtime, stat.st_mtime_nsec as _),
        ctime: system_time(stat.st_ctime, stat.st_ctime_nsec as _),
        kind: match stat.st_mode & libc::S_IFMT {
            libc::S_IFDIR => FileType::Directory,
            libc::S_IFLNK => FileType::Symlink,
            libc::S_IFIFO => FileType::NamedPipe,
            libc::S_IFSOCK => FileType::Socket,
            libc::S_IFCHR => FileType::CharDevice,
            libc::S_IFBLK => FileType::BlockDevice,
            _ => FileType::RegularFile,
        },
        perm: (stat.st_mode & 0o7777) as _,
        nlink: stat.st_nlink as _,
        uid: stat.st_uid,
        gid: stat.st_gid,
        rdev: stat.st_rdev as _,
        blksize: stat.st_blksize as _,
        ..NOTHING
    }
}

fn system_time(seconds: i64, nanoseconds: u32) -> SystemTime {
    let whole = Duration::from_secs(seconds.unsigned_abs());
    let time = if seconds < 0 {
        UNIX_EPOCH.checked_sub(whole)
    } else {
        UNIX_EPOCH.checked_add(whole)
    };
    let time = time.and_then(|time| time.checked_add(Duration::new(0, nanoseconds)));
    time.unwrap_or(UNIX_EPOCH)
}
