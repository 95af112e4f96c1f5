//! The kernel's requests, as calls on the operations. Nothing is decided here.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use fuser::{
    BsdFileFlags, Errno, FileHandle, Filesystem, INodeNo, InitFlags, KernelConfig, LockOwner,
    OpenFlags, Owner, RenameFlags, ReplyAttr, ReplyCreate, ReplyData, ReplyDirectoryPlus,
    ReplyEmpty, ReplyEntry, ReplyLock, ReplyOpen, ReplyStatfs, ReplyWrite, ReplyXattr, Request,
    RequestId, TimeOrNow, WriteFlags,
};
use rustix::fs::{FallocateFlags, OFlags, Timespec, Timestamps, UTIME_NOW, UTIME_OMIT, XattrFlags};

use crate::busy_poll::BusyPoll;
use crate::caller::{Caller, Waiting};
use crate::inodes::Name;
use crate::locks::{Access, Lock, Style};
use crate::ops::{Answer, Changes, NewInode, Operations, Write, can_write, later};
use crate::owners::Maker;
use crate::replies::{GENERATION, Reply, entry_attr, errno_of};
use crate::shared::Content;
use crate::tree::{Rename, Tree};
use crate::workers::{Workers, contain_panic};

const CAPABILITIES: InitFlags = InitFlags::FUSE_ATOMIC_O_TRUNC
    .union(InitFlags::FUSE_POSIX_LOCKS)
    .union(InitFlags::FUSE_FLOCK_LOCKS)
    .union(InitFlags::FUSE_DO_READDIRPLUS)
    .union(InitFlags::FUSE_PARALLEL_DIROPS)
    .union(InitFlags::FUSE_CACHE_SYMLINKS)
    .union(InitFlags::FUSE_NO_OPENDIR_SUPPORT)
    .union(InitFlags::FUSE_HANDLE_KILLPRIV_V2)
    .union(InitFlags::FUSE_DIRECT_IO_ALLOW_MMAP);
/// Where other users are admitted, the kernel must know their rights in full.
const FOR_OTHER_USERS: InitFlags = InitFlags::FUSE_POSIX_ACL.union(InitFlags::FUSE_DONT_MASK);
const LARGEST_WRITE: u32 = 1 << 20;
/// RELEASE and read-ahead are background requests, and a RELEASE may wait for a landing.
const BACKGROUND_REQUESTS: u16 = 256;

pub struct Adapter {
    pub ops: Arc<Operations>,
    pub tree: Arc<Tree>,
    pub workers: Arc<Workers>,
    pub busy_poll: Arc<BusyPoll>,
    pub waiting: Arc<Waiting>,
}

impl Adapter {
    /// Every request goes through here.
    fn serve(&self, request: &Request, work: impl FnOnce()) {
        contain_panic(work);
        self.busy_poll.await_request(request.pid());
    }

    /// Runs the quick part of an operation here, and any part that may wait wherever that holds up
    /// no other request.
    fn answer<R: Reply>(
        &self,
        request: &Request,
        reply: R,
        start: impl FnOnce(&Operations, Caller) -> io::Result<Answer<R::Value>>,
    ) {
        let (id, caller) = (request.request_id().0, caller(request));
        self.serve(request, || match start(&self.ops, caller.clone()) {
            Ok(Answer::Now(value)) => reply.succeed(value),
            Ok(Answer::Later {
                work,
                is_open_ended,
            }) => {
                let wait = self.waiting.add(id, caller);
                let job = move || {
                    reply.send(work());
                    drop(wait);
                };
                match !is_open_ended && self.busy_poll.lend() {
                    true => job(),
                    false => self.workers.run(job),
                }
            }
            Err(error) => reply.send(Err(error)),
        });
    }

    /// As `answer`, for an operation that may change the inode. A shared one is copied first.
    fn answer_change<R: Reply>(
        &self,
        request: &Request,
        reply: R,
        (INodeNo(id), content): (INodeNo, Content),
        start: impl FnOnce(&Operations, Caller) -> io::Result<Answer<R::Value>> + Send + 'static,
    ) {
        self.answer(request, reply, |ops, caller| {
            self.permit(&caller, true, || self.tree.inodes().path(id))?;
            if !self.tree.inodes().is_shared(id) {
                return start(ops, caller);
            }
            later(&self.ops, move |ops| {
                ops.metadata.tree.unshare(id, content)?;
                start(ops, caller)?.complete()
            })
        });
    }

    /// As `answer`, for an operation that makes, removes or renames `name`.
    fn answer_naming<R: Reply>(
        &self,
        request: &Request,
        reply: R,
        name: Name,
        start: impl FnOnce(&Operations, Caller, Name) -> io::Result<Answer<R::Value>>,
    ) {
        self.answer(request, reply, |ops, caller| {
            self.permit(&caller, true, || self.tree.path_of(&name))?;
            start(ops, caller, name)
        });
    }

    fn permit(
        &self,
        caller: &Caller,
        is_change: bool,
        path: impl FnOnce() -> io::Result<PathBuf>,
    ) -> io::Result<()> {
        let gate = &self.ops.metadata.keeper.gate;
        match gate.restricts_callers()
            && path().is_ok_and(|it| !gate.allows(caller, &it, is_change))
        {
            true => Err(rustix::io::Errno::ACCESS.into()),
            false => Ok(()),
        }
    }

    fn answer_now<R: Reply>(
        &self,
        request: &Request,
        reply: R,
        work: impl FnOnce(&Operations) -> io::Result<R::Value>,
    ) {
        self.serve(request, || reply.send(work(&self.ops)));
    }
}

impl Filesystem for Adapter {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        let mut wanted = CAPABILITIES;
        wanted.set(FOR_OTHER_USERS, self.ops.metadata.owners.is_root);
        let offered = wanted & config.capabilities();
        self.tree.kernel.agree(offered);
        let refused = |what| io::Error::other(format!("the kernel refused {what}"));
        config
            .add_capabilities(offered)
            .map_err(|_| refused("its own capabilities"))?;
        config
            .set_max_write(LARGEST_WRITE)
            .map_err(|_| refused("the write size"))?;
        config
            .set_max_background(BACKGROUND_REQUESTS)
            .map_err(|_| refused("the queue length"))?;
        Ok(())
    }

    fn interrupt(&self, _: &Request, request: RequestId) -> Result<(), Errno> {
        if !self.waiting.signal(request.0) {
            return Err(Errno::EAGAIN);
        }
        self.ops.locking.locks.wake_waiters();
        Ok(())
    }

    fn lookup(&self, req: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        self.answer(req, reply, |ops, caller| {
            ops.lookups.lookup(caller, Name::new(parent.0, name))
        });
    }

    fn forget(&self, req: &Request, ino: INodeNo, lookups: u64) {
        self.serve(req, || self.tree.forget(ino.0, lookups));
    }

    fn getattr(&self, req: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        self.answer_now(req, reply, |ops| {
            ops.metadata.attributes_for(&caller(req), ino.0)
        });
    }

    fn setattr(
        &self,
        req: &Request,
        ino: INodeNo,
        mode: Option<u32>,
        uid: Option<u32>,
        gid: Option<u32>,
        size: Option<u64>,
        atime: Option<TimeOrNow>,
        mtime: Option<TimeOrNow>,
        _: Option<SystemTime>,
        fh: Option<FileHandle>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<BsdFileFlags>,
        drops_privileges: bool,
        reply: ReplyAttr,
    ) {
        let times = atime.or(mtime).map(|_| Timestamps {
            last_access: timespec(atime),
            last_modification: timespec(mtime),
        });
        let changes = Changes {
            mode,
            uid,
            gid,
            size,
            times,
        };
        self.answer_change(req, reply, (ino, Content::Copied), move |ops, caller| {
            if drops_privileges && size.is_some() {
                ops.metadata.drop_privileges(ino.0)?;
            }
            ops.setattr.set(caller, ino.0, fh.map(|fh| fh.0), changes)
        });
    }

    fn readlink(&self, req: &Request, ino: INodeNo, reply: ReplyData) {
        self.answer_now(req, reply, |ops| ops.metadata.read_link(ino.0));
    }

    fn mknod(
        &self,
        req: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        umask: u32,
        device: u32,
        owner: Owner,
        reply: ReplyEntry,
    ) {
        let (new, maker) = (NewInode::Special { device }, maker(owner, mode, umask));
        self.answer_naming(
            req,
            reply,
            Name::new(parent.0, name),
            |ops, caller, name| ops.creating.make(caller, maker, name, new),
        );
    }

    fn mkdir(
        &self,
        req: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        umask: u32,
        owner: Owner,
        reply: ReplyEntry,
    ) {
        let (new, maker) = (NewInode::Folder, maker(owner, mode, umask));
        self.answer_naming(
            req,
            reply,
            Name::new(parent.0, name),
            |ops, caller, name| ops.creating.make(caller, maker, name, new),
        );
    }

    fn symlink(
        &self,
        req: &Request,
        parent: INodeNo,
        name: &OsStr,
        target: &Path,
        owner: Owner,
        reply: ReplyEntry,
    ) {
        let target = target.to_owned();
        let (new, maker) = (NewInode::Symlink { target }, maker(owner, 0, 0));
        self.answer_naming(
            req,
            reply,
            Name::new(parent.0, name),
            |ops, caller, name| ops.creating.make(caller, maker, name, new),
        );
    }

    fn link(&self, req: &Request, ino: INodeNo, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let name = Name::new(parent.0, name);
        if let Err(error) = self.permit(&caller(req), true, || self.tree.path_of(&name)) {
            return self.serve(req, || reply.send(Err(error)));
        }
        self.answer_change(req, reply, (ino, Content::Copied), move |ops, caller| {
            ops.creating.link(caller, ino.0, name)
        });
    }

    fn unlink(&self, req: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.answer_naming(
            req,
            reply,
            Name::new(parent.0, name),
            |ops, caller, name| ops.removing.unlink(caller, name),
        );
    }

    fn rmdir(&self, req: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let name = Name::new(parent.0, name);
        self.answer_naming(req, reply, name, |ops, _, name| {
            ops.removing.remove_folder(name)
        });
    }

    fn rename(
        &self,
        req: &Request,
        parent: INodeNo,
        name: &OsStr,
        new_parent: INodeNo,
        new_name: &OsStr,
        flags: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        if flags.contains(RenameFlags::RENAME_WHITEOUT) {
            return reply.error(Errno::EINVAL);
        }
        let (from, to) = (Name::new(parent.0, name), Name::new(new_parent.0, new_name));
        let flags = rustix::fs::RenameFlags::from_bits_retain(flags.bits());
        self.answer_naming(req, reply, from, |ops, caller, from| {
            self.permit(&caller, true, || self.tree.path_of(&to))?;
            ops.removing.rename(caller, Rename { from, to, flags })
        });
    }

    fn create(
        &self,
        req: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        umask: u32,
        flags: i32,
        _: bool,
        owner: Owner,
        reply: ReplyCreate,
    ) {
        let name = Name::new(parent.0, name);
        self.answer_naming(req, reply, name, |ops, caller, name| {
            ops.creating
                .create(caller, maker(owner, mode, umask), name, open_flags(flags))
        });
    }

    fn open(
        &self,
        req: &Request,
        ino: INodeNo,
        flags: OpenFlags,
        drops_privileges: bool,
        reply: ReplyOpen,
    ) {
        let flags = open_flags(flags.0);
        let open = move |ops: &Operations, caller| {
            if drops_privileges {
                ops.metadata.drop_privileges(ino.0)?;
            }
            ops.opening.open(caller, ino.0, flags)
        };
        // Without write access, a truncation may yet be refused.
        let content = match flags.contains(OFlags::WRONLY | OFlags::TRUNC) {
            true => Content::Dropped,
            false => Content::Copied,
        };
        match can_write(flags) || drops_privileges {
            true => self.answer_change(req, reply, (ino, content), open),
            false => self.answer(req, reply, |ops, caller| {
                self.permit(&caller, false, || self.tree.inodes().path(ino.0))?;
                open(ops, caller)
            }),
        }
    }

    fn read(
        &self,
        req: &Request,
        ino: INodeNo,
        fh: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        self.answer(req, reply, |ops, caller| {
            ops.files.read(caller, ino.0, fh.0, offset, size as usize)
        });
    }

    fn write(
        &self,
        req: &Request,
        ino: INodeNo,
        fh: FileHandle,
        offset: u64,
        data: &[u8],
        how: WriteFlags,
        flags: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let is_mapped = how.contains(WriteFlags::FUSE_WRITE_CACHE);
        let has = |flag| !is_mapped && flags.0 & flag != 0;
        let write = Write {
            offset: (!has(libc::O_APPEND)).then_some(offset),
            is_synchronous: has(libc::O_DSYNC),
        };
        self.answer(req, reply, |ops, caller| {
            if how.contains(WriteFlags::FUSE_WRITE_KILL_SUIDGID) {
                ops.metadata.drop_privileges(ino.0)?;
            }
            ops.files.write(caller, fh.0, write, data)
        });
    }

    fn fallocate(
        &self,
        req: &Request,
        _: INodeNo,
        fh: FileHandle,
        offset: u64,
        length: u64,
        mode: i32,
        reply: ReplyEmpty,
    ) {
        let mode = FallocateFlags::from_bits_retain(mode.cast_unsigned());
        self.answer(req, reply, |ops, _| {
            ops.files.allocate(fh.0, mode, offset, length)
        });
    }

    fn flush(
        &self,
        req: &Request,
        ino: INodeNo,
        fh: FileHandle,
        owner: LockOwner,
        reply: ReplyEmpty,
    ) {
        self.answer(req, reply, |ops, caller| {
            ops.closing.flush(caller, ino.0, fh.0, owner.0)
        });
    }

    fn release(
        &self,
        req: &Request,
        ino: INodeNo,
        fh: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        self.answer(req, reply, |ops, _| ops.closing.release(ino.0, fh.0));
    }

    fn fsync(&self, req: &Request, ino: INodeNo, fh: FileHandle, _: bool, reply: ReplyEmpty) {
        self.answer(req, reply, |ops, _| ops.files.sync(ino.0, Some(fh.0)));
    }

    fn fsyncdir(&self, req: &Request, ino: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        self.answer(req, reply, |ops, _| ops.files.sync(ino.0, None));
    }

    /// Tells the kernel never to ask again, and to cache listings.
    fn opendir(&self, _: &Request, _: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        reply.error(Errno::ENOSYS);
    }

    fn readdirplus(
        &self,
        req: &Request,
        ino: INodeNo,
        _: FileHandle,
        offset: u64,
        mut reply: ReplyDirectoryPlus,
    ) {
        self.serve(req, || {
            let mut is_empty = true;
            let listed = self
                .ops
                .listings
                .list(ino.0, offset, &mut |name, next, entry| {
                    let (attr, attr_ttl, name_ttl) = (
                        entry_attr(entry),
                        &entry.attribute_lifetime,
                        &entry.name_lifetime,
                    );
                    is_empty = false;
                    !reply
                        .add_with_ttls(attr.ino, next, name, attr_ttl, name_ttl, &attr, GENERATION)
                });
            // Entries already added have been counted as looked up. The error will come again.
            match listed {
                Err(error) if is_empty => reply.error(errno_of(&error)),
                _ => reply.ok(),
            }
        });
    }

    fn statfs(&self, req: &Request, _: INodeNo, reply: ReplyStatfs) {
        self.answer_now(req, reply, |ops| ops.metadata.space());
    }

    fn getxattr(&self, req: &Request, ino: INodeNo, name: &OsStr, room: u32, reply: ReplyXattr) {
        self.answer_now(req, reply, |ops| {
            Ok((ops.metadata.read_xattr(ino.0, Some(name))?, room))
        });
    }

    fn listxattr(&self, req: &Request, ino: INodeNo, room: u32, reply: ReplyXattr) {
        self.answer_now(req, reply, |ops| {
            Ok((ops.metadata.read_xattr(ino.0, None)?, room))
        });
    }

    fn setxattr(
        &self,
        req: &Request,
        ino: INodeNo,
        name: &OsStr,
        value: &[u8],
        flags: i32,
        _: u32,
        reply: ReplyEmpty,
    ) {
        let flags = XattrFlags::from_bits_retain(flags.cast_unsigned());
        let (name, value) = (name.to_owned(), value.to_vec());
        self.answer_change(req, reply, (ino, Content::Copied), move |ops, _| {
            (ops.metadata
                .write_xattr(ino.0, &name, Some((&value, flags))))
            .map(Answer::Now)
        });
    }

    fn removexattr(&self, req: &Request, ino: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let name = name.to_owned();
        self.answer_change(req, reply, (ino, Content::Copied), move |ops, _| {
            ops.metadata
                .write_xattr(ino.0, &name, None)
                .map(Answer::Now)
        });
    }

    fn getlk(
        &self,
        req: &Request,
        ino: INodeNo,
        fh: FileHandle,
        owner: LockOwner,
        first: u64,
        last: u64,
        kind: i32,
        process: u32,
        reply: ReplyLock,
    ) {
        let lock = Lock {
            first,
            last,
            ..whole_file(Style::Fcntl, fh, owner, kind, process)
        };
        self.answer_now(req, reply, |ops| Ok(ops.locking.blocker(ino.0, &lock)));
    }

    fn setlk(
        &self,
        req: &Request,
        ino: INodeNo,
        fh: FileHandle,
        owner: LockOwner,
        first: u64,
        last: u64,
        kind: i32,
        process: u32,
        may_wait: bool,
        reply: ReplyEmpty,
    ) {
        let lock = Lock {
            first,
            last,
            ..whole_file(Style::Fcntl, fh, owner, kind, process)
        };
        self.answer(req, reply, |ops, caller| {
            ops.locking.lock(caller, ino.0, lock, may_wait)
        });
    }

    fn flock(
        &self,
        req: &Request,
        ino: INodeNo,
        fh: FileHandle,
        owner: LockOwner,
        kind: i32,
        process: u32,
        may_wait: bool,
        reply: ReplyEmpty,
    ) {
        let lock = whole_file(Style::Flock, fh, owner, kind, process);
        self.answer(req, reply, |ops, caller| {
            ops.locking.lock(caller, ino.0, lock, may_wait)
        });
    }
}

fn caller(request: &Request) -> Caller {
    // Only an idmapped mount sends no ids, and this is never one.
    let [uid, gid] = [request.uid(), request.gid()].map(|id| id.unwrap_or(u32::MAX));
    Caller::new(request.pid(), uid, gid)
}

fn maker(Owner { uid, gid }: Owner, mode: u32, umask: u32) -> Maker {
    Maker {
        uid,
        gid,
        mode,
        umask,
    }
}

fn open_flags(flags: i32) -> OFlags {
    OFlags::from_bits_retain(flags.cast_unsigned())
}

fn whole_file(style: Style, fh: FileHandle, owner: LockOwner, kind: i32, process: u32) -> Lock {
    Lock {
        style,
        access: match kind {
            libc::F_RDLCK => Access::Shared,
            libc::F_WRLCK => Access::Exclusive,
            _ => Access::Unlock,
        },
        owner: owner.0,
        handle: fh.0,
        process,
        first: 0,
        last: u64::MAX,
    }
}

fn timespec(time: Option<TimeOrNow>) -> Timespec {
    let special = |tv_nsec| Timespec { tv_sec: 0, tv_nsec };
    let span = |duration| Timespec::try_from(duration).unwrap_or(special(UTIME_OMIT));
    match time {
        None => special(UTIME_OMIT),
        Some(TimeOrNow::Now) => special(UTIME_NOW),
        Some(TimeOrNow::SpecificTime(time)) => match time.duration_since(UNIX_EPOCH) {
            Ok(after) => span(after),
            Err(before) => -span(before.duration()),
        },
    }
}
