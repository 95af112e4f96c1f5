//! One git that converts many files, so that a bulk change does not start a process for each.

use std::io::{self, Read, Write};
use std::process::{ChildStdin, Command, Stdio};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::process::Running;

/// Git reads its settings and attributes once, so a process serves only this long.
const LIFETIME: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Batch(Mutex<Option<Started>>);

struct Started {
    git: Running,
    input: ChildStdin,
    at: Instant,
    rules: u64,
}

impl Batch {
    /// Writes `question`, and gives all that git prints before `end`. `None` where git gave up.
    /// A process that started under other `rules` is not used again.
    pub fn ask(
        &self,
        (start, rules): (impl FnOnce() -> io::Result<(Command, std::fs::File)>, u64),
        question: &[u8],
        end: &[u8],
    ) -> io::Result<Option<Vec<u8>>> {
        let mut slot = self.0.lock();
        let mut started = match slot.take().filter(|it| it.rules == rules && it.at.elapsed() < LIFETIME) {
            Some(started) => started,
            None => {
                let (mut command, _folder) = start()?;
                let mut git = Running::start(command.stdin(Stdio::piped()))?;
                let input = git.input().ok_or(io::ErrorKind::BrokenPipe)?;
                Started { git, input, at: Instant::now(), rules }
            }
        };
        if started.input.write_all(question).is_err() {
            return Ok(None);
        }
        let (mut answer, mut buffer) = (Vec::new(), [0; 1 << 16]);
        while !answer.ends_with(end) {
            match started.git.read(&mut buffer)? {
                0 => return Ok(None),
                count => answer.extend(&buffer[..count]),
            }
        }
        answer.truncate(answer.len() - end.len());
        *slot = Some(started);
        Ok(Some(answer))
    }
}
