//! The mount's side of the protocol: it takes turns, asks the gate, and returns every receipt.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use rustix::io::Errno;

use crate::caller::Caller;
use crate::gate::{Gate, Treatment};
use crate::protocol::{Change, Event, Landing, Outcome, Receipt};
use crate::turns::{Turn, Turns};

pub struct Gatekeeper {
    pub gate: Arc<dyn Gate>,
    turns: Arc<Turns>,
}

impl Gatekeeper {
    pub fn new(gate: Arc<dyn Gate>) -> Gatekeeper {
        let turns = Arc::default();
        Gatekeeper { gate, turns }
    }

    pub fn is_drafted(&self, file: &Path) -> bool {
        self.gate.treatment(file, false) == Treatment::Drafted
    }

    pub fn is_governed_folder(&self, folder: &Path) -> bool {
        self.gate.treatment(folder, true) != Treatment::Free
    }

    /// With a `waiter`, the wait ends when that one is told to stop.
    pub fn turn(&self, path: &Path, waiter: Option<&Caller>) -> io::Result<Turn> {
        (self.turns).take(path, &|| waiter.is_some_and(Caller::is_told_to_stop))
    }

    /// Everyone takes them in one order, so that no two wait for each other.
    pub fn turns(&self, mut paths: Vec<&Path>, waiter: &Caller) -> io::Result<Vec<Turn>> {
        paths.sort_unstable();
        paths.dedup();
        let take = |path| self.turn(path, Some(waiter));
        paths.into_iter().map(take).collect()
    }

    pub fn tell_read(&self, caller: &Caller, path: &Path) {
        let path = path.into();
        self.gate.tell(caller, Event::Read { path });
    }

    /// The gate knows of changes to drafted files already.
    pub fn tell_touched(&self, caller: &Caller, path: &Path, treatment: Treatment) {
        if treatment != Treatment::Drafted {
            self.gate.tell(caller, Event::Touched { path: path.into() });
        }
    }

    pub fn tell_bypassed(&self, path: &Path) {
        let path = path.into();
        self.gate.tell(&Caller::nobody(), Event::Bypassed { path });
    }

    pub fn admit_in_place(&self, caller: &Caller, path: &Path) -> io::Result<()> {
        self.admit(caller, Change::OpenInPlace { path: path.into() })
    }

    /// Asks for a change that leaves nothing to report.
    pub fn admit(&self, caller: &Caller, change: Change) -> io::Result<()> {
        match self.gate.ask(caller, change) {
            Outcome::Proceed => Ok(()),
            other => Err(self.error_for(caller, &other)),
        }
    }

    /// Asks for a change that the gate can only grant as it is, or refuse.
    pub fn apply_as_asked<T>(
        &self,
        caller: &Caller,
        change: Change,
        apply: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        let outcome = self.gate.ask(caller, change);
        self.carry_out(caller, outcome, |landing| match landing {
            Landing::AsAsked => apply(),
            _ => Err(Errno::PROTO.into()),
        })
    }

    /// Calls `apply` if the change was granted, and reports how that went.
    pub fn carry_out<T>(
        &self,
        caller: &Caller,
        outcome: Outcome,
        apply: impl FnOnce(Landing) -> io::Result<T>,
    ) -> io::Result<T> {
        let (receipt, landing) = match outcome {
            Outcome::Proceed => return apply(Landing::AsAsked),
            Outcome::Land(receipt, landing) => (receipt, landing),
            other => return Err(self.error_for(caller, &other)),
        };
        match without_panic(|| apply(landing)) {
            Ok(applied) => {
                self.gate.tell(caller, Event::Applied(receipt));
                Ok(applied)
            }
            Err(error) => Err(match self.report_failure(caller, receipt, 0, &error) {
                Outcome::Fail(errno) => io::Error::from_raw_os_error(errno),
                _ => error,
            }),
        }
    }

    pub fn report_failure(
        &self,
        caller: &Caller,
        receipt: Receipt,
        applied: usize,
        error: &io::Error,
    ) -> Outcome {
        let failed = Change::Failed {
            receipt,
            applied,
            errno: error.raw_os_error().unwrap_or(libc::EIO),
        };
        self.gate.ask(caller, failed)
    }

    /// For a refusal, or for an outcome that does not fit its change.
    pub fn error_for(&self, caller: &Caller, outcome: &Outcome) -> io::Error {
        let misfit = Errno::PROTO.into();
        match outcome {
            Outcome::Fail(errno) => return io::Error::from_raw_os_error(*errno),
            Outcome::Land(receipt, _) | Outcome::Edit { receipt, .. } => {
                self.report_failure(caller, *receipt, 0, &misfit);
            }
            _ => {}
        }
        tracing::error!("the gate gave an outcome that does not fit its change");
        misfit
    }
}

/// Turns a panic, which its hook has reported, into EIO.
pub fn without_panic<T>(work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Errno::IO.into()))
}
