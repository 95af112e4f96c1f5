//! FUSE threads never wait, so an operation may hand the rest of its work to a worker.

use std::io;
use std::sync::Arc;

pub enum Answer<T> {
    Now(T),
    Later(Box<dyn FnOnce() -> io::Result<T> + Send>),
}

impl<T> Answer<T> {
    /// Completes the operation on this thread, which must be a worker.
    pub fn complete(self) -> io::Result<T> {
        match self {
            Answer::Now(value) => Ok(value),
            Answer::Later(work) => work(),
        }
    }
}

pub fn later<P: Send + Sync + 'static, T>(
    part: &Arc<P>,
    work: impl FnOnce(&Arc<P>) -> io::Result<T> + Send + 'static,
) -> io::Result<Answer<T>> {
    let part = Arc::clone(part);
    Ok(Answer::Later(Box::new(move || work(&part))))
}

pub fn later_if<P: Send + Sync + 'static, T>(
    may_wait: bool,
    part: &Arc<P>,
    work: impl FnOnce(&Arc<P>) -> io::Result<T> + Send + 'static,
) -> io::Result<Answer<T>> {
    if may_wait {
        later(part, work)
    } else {
        work(part).map(Answer::Now)
    }
}
