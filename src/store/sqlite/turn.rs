//! A queue for the fleet's write lock.
//!
//! SQLite's own lock can only be polled, and dozens of daemons that poll starve the one that holds
//! it. The kernel queues waiters for a file lock, though with no time limit, so a thread does the
//! waiting. SQLite's lock still guards the data.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, bounded};

const LONGEST_WAIT: Duration = Duration::from_secs(2);
/// A turn that comes after its caller gave up is passed on after this long.
const HANDOVER: Duration = Duration::from_millis(20);

/// Ends when it is dropped.
pub struct Turn(File);

impl Drop for Turn {
    fn drop(&mut self) {
        // Closing is not enough while a child that was just forked shares the descriptor.
        let _ = self.0.unlock();
    }
}

pub struct Queue {
    path: PathBuf,
    /// Outlasts a wait that timed out, so that threads do not pile up behind a stopped daemon.
    place: Option<Receiver<Turn>>,
}

impl Queue {
    pub fn new(folder: &Path) -> Self {
        Self {
            path: folder.join("writing.lock"),
            place: None,
        }
    }

    /// `None` if the turn did not come in time.
    pub fn wait(&mut self) -> io::Result<Option<Turn>> {
        let deadline = Instant::now() + LONGEST_WAIT;
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            let place = match self.place.take() {
                Some(place) => place,
                None => {
                    let file = File::options().append(true).create(true).open(&self.path)?;
                    if file.try_lock().is_ok() {
                        return Ok(Some(Turn(file)));
                    }
                    line_up(file)?
                }
            };
            match place.recv_timeout(left) {
                Ok(turn) => return Ok(Some(turn)),
                Err(RecvTimeoutError::Timeout) => self.place = Some(place),
                Err(RecvTimeoutError::Disconnected) => {}
            }
        }
        Ok(None)
    }
}

fn line_up(file: File) -> io::Result<Receiver<Turn>> {
    let (sender, place) = bounded(0);
    thread::Builder::new().name("queue".into()).spawn(move || {
        if file.lock().is_ok() {
            let _ = sender.send_timeout(Turn(file), HANDOVER);
        }
    })?;
    Ok(place)
}
