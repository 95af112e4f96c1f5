//! Waiting for something that sends no signal of its own.

use std::thread;
use std::time::{Duration, Instant};

/// Calls `attempt` every `step` until it gives a value, and once more when `limit` has passed.
pub fn poll<T>(
    limit: Duration,
    step: Duration,
    mut attempt: impl FnMut() -> Option<T>,
) -> Option<T> {
    let start = Instant::now();
    loop {
        let (value, left) = (attempt(), limit.saturating_sub(start.elapsed()));
        if value.is_some() || left.is_zero() {
            return value;
        }
        thread::sleep(left.min(step));
    }
}
