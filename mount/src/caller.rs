//! Who is behind a request, and whether a signal has reached them since.

use std::any::Any;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::process::{Program, Status};

#[derive(Clone)]
pub struct Caller {
    /// Its id in the front's PID namespace, or 0 if it has none there.
    pub thread: u32,
    pub uid: u32,
    pub gid: u32,
    request: Arc<Request>,
}

#[derive(Default)]
struct Request {
    is_signalled: AtomicBool,
    lineage: OnceLock<Box<dyn Any + Send + Sync>>,
}

impl Caller {
    pub fn new(thread: u32, uid: u32, gid: u32) -> Caller {
        Caller {
            thread,
            uid,
            gid,
            request: Arc::default(),
        }
    }

    /// For what no program asked for.
    pub fn nobody() -> Caller {
        let (uid, gid) = (rustix::process::geteuid(), rustix::process::getegid());
        Caller::new(0, uid.as_raw(), gid.as_raw())
    }

    /// Where the gate keeps what it has found out, since a draft may outlive its opener.
    pub fn lineage(&self) -> &OnceLock<Box<dyn Any + Send + Sync>> {
        &self.request.lineage
    }

    /// Programs do not expect EINTR from a file for any signal but those that ask them to stop.
    /// The kernel reports only a request's first signal, and not which, so `/proc` says the rest.
    pub fn is_told_to_stop(&self) -> bool {
        self.is_signalled() && Status::of(self.thread).is_some_and(|status| status.is_told_to_stop)
    }

    pub(crate) fn is_signalled(&self) -> bool {
        self.request.is_signalled.load(Ordering::SeqCst)
    }

    pub(crate) fn program(&self) -> Option<Program> {
        Status::of(self.thread).map(|status| status.program)
    }
}

/// The callers whose requests may be waiting, by the kernel's id for the request.
#[derive(Default)]
pub struct Waiting(Mutex<FxHashMap<u64, Caller>>);

/// Lists a request until it is dropped.
pub struct Wait(Arc<Waiting>, u64);

impl Drop for Wait {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
    }
}

impl Waiting {
    pub fn add(self: &Arc<Self>, request: u64, caller: Caller) -> Wait {
        self.0.lock().insert(request, caller);
        Wait(Arc::clone(self), request)
    }

    /// False if there is no such request, or not yet.
    pub fn signal(&self, request: u64) -> bool {
        let signal = |caller: &Caller| caller.request.is_signalled.store(true, Ordering::SeqCst);
        self.0.lock().get(&request).map(signal).is_some()
    }
}
