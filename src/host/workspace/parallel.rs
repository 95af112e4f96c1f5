//! Shares work on many files among the cores.

use std::{io, thread};

const MOST_THREADS: usize = 8;
const ITEMS_PER_THREAD: usize = 64;

pub fn in_parallel<T: Sync>(
    all: &[T],
    work: impl Fn(&[T]) -> io::Result<()> + Sync,
) -> io::Result<()> {
    // Counting the cores reads several files, and most calls are for one file or folder.
    if all.len() <= ITEMS_PER_THREAD {
        return work(all);
    }
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let share = all.len().div_ceil(threads.min(MOST_THREADS));
    let mut parts = all.chunks(share.max(ITEMS_PER_THREAD));
    let own = parts.next().unwrap_or_default();
    thread::scope(|scope| {
        let others = Vec::from_iter(parts.map(|part| scope.spawn(|| work(part))));
        work(own)?;
        let failed = |_| Err(io::Error::other("a thread panicked"));
        (others.into_iter()).try_for_each(|thread| thread.join().unwrap_or_else(failed))
    })
}
