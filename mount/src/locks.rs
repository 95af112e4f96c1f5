//! `flock` and `fcntl` locks.
//!
//! The kernel would keep them per inode, and a governed file has one inode per draft and version.

use std::io;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rustc_hash::FxHashMap;
use rustix::io::Errno;

use crate::caller::Caller;

/// The kernel reports a last close without waiting, so a lock may outlive it by a moment.
const CLOSE_LAG: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Shared,
    Exclusive,
    Unlock,
}

/// The two kinds of lock never see each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Fcntl,
    Flock,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lock {
    pub style: Style,
    pub access: Access,
    pub owner: u64,
    pub handle: u64,
    pub process: u32,
    pub first: u64,
    pub last: u64,
}

impl Lock {
    fn overlaps(&self, other: &Lock) -> bool {
        self.style == other.style && self.first <= other.last && other.first <= self.last
    }

    fn blocks(&self, wanted: &Lock) -> bool {
        wanted.access != Access::Unlock
            && self.owner != wanted.owner
            && self.overlaps(wanted)
            && (self.access == Access::Exclusive || wanted.access == Access::Exclusive)
    }
}

/// Puts `new` in place of whatever its owner held in its range.
fn apply(held: &mut Vec<Lock>, new: Lock) {
    let is_replaced = |old: &mut Lock| old.owner == new.owner && old.overlaps(&new);
    for old in held.extract_if(.., is_replaced).collect::<Vec<_>>() {
        if old.first < new.first {
            let last = new.first - 1;
            held.push(Lock { last, ..old });
        }
        if new.last < old.last {
            let first = new.last + 1;
            held.push(Lock { first, ..old });
        }
    }
    if new.access != Access::Unlock {
        held.push(new);
    }
}

type ByFamily = FxHashMap<u64, Vec<Lock>>;

#[derive(Default)]
pub struct Locks {
    held: Mutex<ByFamily>,
    changed: Condvar,
}

impl Locks {
    pub fn blocker(&self, family: u64, wanted: &Lock) -> Option<Lock> {
        let held = self.held.lock();
        let mut locks = held.get(&family)?.iter();
        locks.find(|lock| lock.blocks(wanted)).copied()
    }

    pub fn is_exclusive(&self, family: u64, handle: u64) -> bool {
        let held = self.held.lock();
        let mut locks = held.get(&family).into_iter().flatten();
        locks.any(|lock| lock.handle == handle && lock.access == Access::Exclusive)
    }

    pub fn try_set(&self, family: u64, lock: Lock) -> bool {
        self.set_in(&mut self.held.lock(), family, lock)
    }

    /// Waits for the lock until `waiter` is signalled (EINTR), or without one, not at all (EAGAIN).
    pub fn set(&self, family: u64, lock: Lock, waiter: Option<&Caller>) -> io::Result<()> {
        let mut held = self.held.lock();
        let deadline = Instant::now() + CLOSE_LAG;
        while !self.set_in(&mut held, family, lock) {
            match waiter {
                Some(waiter) if waiter.is_signalled() => return Err(Errno::INTR.into()),
                Some(_) => self.changed.wait(&mut held),
                None if Instant::now() >= deadline => return Err(Errno::AGAIN.into()),
                None => _ = self.changed.wait_until(&mut held, deadline),
            }
        }
        Ok(())
    }

    /// Has the waiters look at their signals.
    pub fn wake_waiters(&self) {
        let _held = self.held.lock();
        self.changed.notify_all();
    }

    pub fn release(&self, family: u64, ends: impl Fn(&Lock) -> bool) {
        let mut held = self.held.lock();
        if let Some(locks) = held.get_mut(&family) {
            locks.retain(|lock| !ends(lock));
            if locks.is_empty() {
                held.remove(&family);
            }
            self.changed.notify_all();
        }
    }

    fn set_in(&self, held: &mut ByFamily, family: u64, lock: Lock) -> bool {
        let locks = held.entry(family).or_default();
        let is_free = !locks.iter().any(|other| other.blocks(&lock));
        if is_free {
            apply(locks, lock);
            self.changed.notify_all();
        }
        is_free
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lock(owner: u64, access: Access, first: u64, last: u64) -> Lock {
        Lock {
            style: Style::Fcntl,
            access,
            owner,
            handle: owner,
            process: 0,
            first,
            last,
        }
    }

    #[test]
    fn unlocking_the_middle_keeps_both_ends() {
        let locks = Locks::default();
        assert!(locks.try_set(1, lock(1, Access::Exclusive, 0, 9)));
        assert!(locks.try_set(1, lock(1, Access::Unlock, 4, 5)));
        assert!(locks.try_set(1, lock(2, Access::Exclusive, 4, 5)));
        assert!(!locks.try_set(1, lock(2, Access::Shared, 3, 3)));
        assert!(!locks.try_set(1, lock(2, Access::Shared, 6, 6)));
    }

    #[test]
    fn readers_share_and_styles_do_not_meet() {
        let locks = Locks::default();
        assert!(locks.try_set(1, lock(1, Access::Shared, 0, 9)));
        assert!(locks.try_set(1, lock(2, Access::Shared, 0, 9)));
        let exclusive = lock(3, Access::Exclusive, 0, 9);
        assert!(!locks.try_set(1, exclusive));
        assert!(locks.try_set(
            1,
            Lock {
                style: Style::Flock,
                ..exclusive
            }
        ));
    }
}
