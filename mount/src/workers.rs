//! Threads for the requests that may wait.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Sender, bounded};
use parking_lot::Mutex;

const IDLE_LIFE: Duration = Duration::from_secs(30);

type Job = Box<dyn FnOnce() + Send>;

/// A pool that grows rather than queues, because one job may be waiting for the next.
#[derive(Default)]
pub struct Workers {
    /// A stack, so that the thread with the warmest caches gets the next job.
    idle: Mutex<Vec<Sender<Job>>>,
    unfinished: AtomicUsize,
}

impl Workers {
    pub fn run(self: &Arc<Self>, job: impl FnOnce() + Send + 'static) {
        self.unfinished.fetch_add(1, Ordering::SeqCst);
        let job: Job = Box::new(job);
        let idle = self.idle.lock().pop();
        let handed_over = match idle {
            Some(worker) => worker.send(job).is_ok(),
            None => {
                let pool = Arc::clone(self);
                let builder = thread::Builder::new().name("answer-later".into());
                builder.spawn(move || pool.work(job)).is_ok()
            }
        };
        if !handed_over {
            // Dropping the job has answered its request with EIO.
            self.unfinished.fetch_sub(1, Ordering::SeqCst);
        }
    }

    /// Waits for the jobs in progress, so that an unmount does not cut a landing short.
    pub fn drain(&self, limit: Duration) {
        let is_drained = || (self.unfinished.load(Ordering::SeqCst) == 0).then_some(());
        crate::poll(limit, Duration::from_millis(5), is_drained);
    }

    fn work(&self, mut job: Job) {
        let (sender, jobs) = bounded(1);
        loop {
            contain_panic(job);
            self.unfinished.fetch_sub(1, Ordering::SeqCst);
            self.idle.lock().push(sender.clone());
            job = loop {
                match jobs.recv_timeout(IDLE_LIFE) {
                    Ok(job) => break job,
                    Err(_) if self.retire(&sender) => return,
                    Err(_) => {}
                }
            };
        }
    }

    /// False when a job is already on its way to this worker.
    fn retire(&self, worker: &Sender<Job>) -> bool {
        let mut idle = self.idle.lock();
        let position = idle.iter().position(|other| other.same_channel(worker));
        position.map(|position| idle.remove(position)).is_some()
    }
}

/// Runs `job`. If it panics, the reply that it owns is dropped, which answers EIO.
pub fn contain_panic(job: impl FnOnce()) {
    // The panic hook has already reported it.
    let _ = catch_unwind(AssertUnwindSafe(job));
}
