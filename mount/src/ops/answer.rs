//! Some FUSE threads must always be free, so an operation sets apart the work that may wait.

use std::io;
use std::sync::Arc;

pub enum Answer<T> {
    Now(T),
    Later {
        work: Box<dyn FnOnce() -> io::Result<T> + Send>,
        /// It may outlast the mount, whose end waits for every FUSE thread.
        is_open_ended: bool,
    },
}

impl<T> Answer<T> {
    /// Completes the operation on this thread, which must be one that may wait.
    pub fn complete(self) -> io::Result<T> {
        match self {
            Answer::Now(value) => Ok(value),
            Answer::Later { work, .. } => work(),
        }
    }

    pub fn open_ended(mut self) -> Self {
        if let Answer::Later { is_open_ended, .. } = &mut self {
            *is_open_ended = true;
        }
        self
    }
}

pub fn later<P: Send + Sync + 'static, T>(
    part: &Arc<P>,
    work: impl FnOnce(&Arc<P>) -> io::Result<T> + Send + 'static,
) -> io::Result<Answer<T>> {
    let part = Arc::clone(part);
    Ok(Answer::Later {
        work: Box::new(move || work(&part)),
        is_open_ended: false,
    })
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
