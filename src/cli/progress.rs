//! Shows on a terminal which step a slow command is at.

use std::io::{self, IsTerminal, Write};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{RecvTimeoutError, bounded};
use leasefs_client::workspace::Progress;

const QUIET_TIME: Duration = Duration::from_secs(1);
const REDRAW: Duration = Duration::from_millis(200);

/// Runs `work`, which names each step as it begins. An empty name leaves the terminal to the work.
pub fn showing<T>(work: impl FnOnce(Progress) -> T) -> T {
    if !io::stderr().is_terminal() {
        return work(&|_| {});
    }
    let (sender, steps) = bounded::<String>(0);
    thread::scope(|scope| {
        scope.spawn(move || {
            let (start, mut step, mut is_drawn) = (Instant::now(), String::new(), false);
            loop {
                let next = steps.recv_timeout(REDRAW);
                let is_over = next == Err(RecvTimeoutError::Disconnected);
                step = next.unwrap_or(step);
                let mut line = if is_drawn { "\r\x1b[K" } else { "" }.to_owned();
                is_drawn = !is_over && !step.is_empty() && start.elapsed() >= QUIET_TIME;
                if is_drawn {
                    line += &format!("{step}… {} s", start.elapsed().as_secs());
                }
                let _ = io::stderr().write_all(line.as_bytes());
                if is_over {
                    break;
                }
            }
        });
        work(&move |step| drop(sender.send(step.to_owned())))
    })
}
