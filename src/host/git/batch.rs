//! One git that converts many files, so that a bulk change does not start a process for each.

use std::io::{self, Read};
use std::process::Stdio;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::config::Config;
use super::layout::Layout;
use super::process::{self, Running};

const MOST_IDLE: Duration = Duration::from_secs(2);

pub(super) struct Batch {
    command: &'static [&'static str],
    started: Mutex<Option<Started>>,
}

struct Started {
    git: Running,
    last_used: Instant,
    rules: u64,
}

impl Batch {
    pub fn new(command: &'static [&'static str]) -> Self {
        Self {
            command,
            started: Mutex::default(),
        }
    }

    /// Writes `question`, and gives all that git prints before `end`. `None` where git gave up.
    /// Git reads its settings and attributes once, so another version of these `rules` takes a new process.
    pub fn ask(
        &self,
        layout: &Layout,
        config: &Config,
        rules: u64,
        question: &[u8],
        end: &[u8],
    ) -> io::Result<Option<Vec<u8>>> {
        let mut slot = self.started.lock();
        let mut git = match slot.take().filter(|it| it.rules == rules) {
            Some(started) => started.git,
            None => {
                let mut git = process::git();
                git.args(self.command).stdin(Stdio::piped());
                process::start_converting(&mut git, layout, config)?
            }
        };
        if git.send(question).is_err() {
            return Ok(None);
        }
        let (mut answer, mut buffer) = (Vec::new(), [0; 1 << 13]);
        while !answer.ends_with(end) {
            match git.read(&mut buffer)? {
                0 => return Ok(None),
                count => answer.extend(&buffer[..count]),
            }
        }
        answer.truncate(answer.len() - end.len());
        *slot = Some(Started {
            git,
            last_used: Instant::now(),
            rules,
        });
        Ok(Some(answer))
    }

    pub fn end_if_idle(&self) {
        self.started
            .lock()
            .take_if(|it| it.last_used.elapsed() > MOST_IDLE);
    }
}
