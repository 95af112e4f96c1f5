//! Ends what time or an exit has ended.

use std::collections::HashSet;

use super::ledger::{DAY, Step, later};
use crate::api::Resolution;
use crate::sessions::Process;

impl Step<'_> {
    /// The processes that this checkout's sessions and leases end with.
    pub fn lifelines(&self) -> HashSet<Process> {
        let anchors = self
            .ledger
            .sessions
            .iter()
            .filter(|it| it.checkout == self.here)
            .filter_map(|it| it.anchor);
        let jobs = self
            .ledger
            .leases
            .iter()
            .filter(|it| it.job.is_some() && it.checkout == self.here)
            .filter_map(|it| it.job);

        anchors.chain(jobs).collect()
    }

    pub fn bury(&mut self, exited: &HashSet<Process>) {
        let here = self.here;
        let ended = |checkout: &str, process: Option<Process>| {
            checkout == here && process.is_some_and(|it| exited.contains(&it))
        };
        for session in self
            .ledger
            .sessions
            .select(|session| ended(&session.checkout, session.anchor))
        {
            self.end_session(&session.party.session, Resolution::Release);
        }
        let leases = self
            .ledger
            .leases
            .select(|lease| ended(&lease.checkout, lease.job));
        self.end_leases(&leases, Resolution::Release, "its job exited");
    }

    /// Ends what a waiting or refused session may be held up by.
    pub fn expire(&mut self) {
        self.sweep_waiters();
        let lapsed = self.ledger.leases.select(|lease| !self.is_live(lease));
        self.end_leases(&lapsed, Resolution::Expiry, "its window passed");
        for session in self
            .ledger
            .sessions
            .select(|session| !self.in_window(session.last_active))
        {
            let name = &session.party.session;
            if (self.is_writing)(name)
                || self
                    .ledger
                    .leases
                    .iter()
                    .any(|lease| lease.session == *name)
            {
                continue;
            }
            // A running agent stays listed while it idles, though its zones lapse.
            if session.anchor.is_some() && self.is_within(DAY, session.last_active) {
                self.end_zones(|zone| zone.session == *name, Resolution::Expiry);
            } else {
                self.end_session(name, Resolution::Expiry);
            }
        }
        self.sweep_talks();
    }

    /// Drops what only takes up room.
    pub fn tidy(&mut self) {
        self.sweep_collisions();
        self.sweep_interest();
        self.sweep_notices();
        self.sweep_edits();
        self.sweep_names();
        let (now, here, window) = (self.now, self.here, self.policy.window);
        self.ledger.checkouts.remove_where(|checkout| {
            checkout.id != here
                && later(
                    checkout.seen,
                    if checkout.mounted {
                        window.max(DAY)
                    } else {
                        window
                    },
                ) <= now
        });
    }
}
