//! What to make of an engine's death: whom to blame, and whether to start another. It does no I/O.

use std::time::Duration;

/// An engine that lasted this long was not part of a loop.
const STEADY: Duration = Duration::from_secs(10);
/// The wait before each further engine in a row of bad ones. After the last, the front gives up.
const DELAYS: [Duration; 5] = [
    Duration::ZERO,
    Duration::ZERO,
    Duration::from_millis(50),
    Duration::from_millis(250),
    Duration::from_secs(1),
];
/// A change with this much blame is not asked again: two crashes, or this many kills. A kill mostly
/// comes from outside, and a run of those can meet one slow change several times by chance.
pub const FATAL_BLAME: u8 = 20;

#[derive(Clone, Copy, Debug, Default)]
pub struct Death {
    pub lifetime: Duration,
    pub has_answered: bool,
    /// By SIGKILL or SIGTERM, which an engine does not bring on itself, short of using all memory.
    pub was_killed: bool,
}

impl Death {
    /// For the oldest unanswered change, since the engine takes them in order.
    pub fn blame(&self) -> u8 {
        if self.was_killed { 1 } else { FATAL_BLAME / 2 }
    }

    /// An engine that crashed before its first answer may have choked on what was repeated to it.
    pub fn may_be_from_reads(&self) -> bool {
        !self.was_killed && !self.has_answered
    }
}

#[derive(Default)]
pub struct Crashes {
    in_a_row: usize,
}

impl Crashes {
    /// With `has_culprit`, the cause has been found and will not come again.
    pub fn note(&mut self, death: &Death, has_culprit: bool) {
        let was_sound = death.lifetime >= STEADY || (death.was_killed && death.has_answered);
        self.in_a_row = if was_sound || has_culprit {
            0
        } else {
            self.in_a_row + 1
        };
    }

    /// `None` when no further engine should be started.
    pub fn delay(&self) -> Option<Duration> {
        DELAYS.get(self.in_a_row).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gives_up(death: Death, has_culprit: bool) -> bool {
        let mut crashes = Crashes::default();
        (0..100).for_each(|_| crashes.note(&death, has_culprit));
        crashes.delay().is_none()
    }

    #[test]
    fn only_a_row_of_unexplained_early_deaths_is_a_loop() {
        let crash = Death {
            has_answered: true,
            ..Death::default()
        };
        assert!(gives_up(crash, false) && gives_up(Death::default(), false));
        assert!(!gives_up(crash, true));
        let (lifetime, was_killed) = (STEADY, true);
        assert!(!gives_up(Death { lifetime, ..crash }, false));
        assert!(!gives_up(
            Death {
                was_killed,
                ..crash
            },
            false
        ));
    }
}
