//! Keeps the ledger in memory and in step with the store.

use std::collections::{HashMap, VecDeque};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crossbeam_channel::Sender;
use jiff::{SignedDuration, Timestamp};
use leasefs_api::ids::{CheckoutId, SessionId};
use leasefs_host::policy::Policy;
use leasefs_leases::timers::earlier;
use leasefs_leases::{Ledger, Transaction};
use leasefs_store::{Record, Store, StoreError, Update};
use parking_lot::{Mutex, MutexGuard, RwLock};
use rustc_hash::FxHashSet;

/// How long a caller queues for the connection before the store counts as unreachable.
const QUEUE_WAIT: Duration = Duration::from_secs(5);
/// Ledger work for this many saves is kept through an outage; the oldest is dropped past that.
const MOST_DEFERRED: usize = 100_000;
const DEFERRED_PER_COMMIT: usize = 256;

/// This machine's time.
pub type Clock = Box<dyn Fn() -> Timestamp + Send + Sync>;

type Deferred = Box<dyn Fn(&mut Transaction) + Send>;

#[derive(Default)]
struct Replica {
    ledger: Ledger,
    revision: u64,
    /// From this machine's clock to the database's.
    clock_offset: SignedDuration,
}

impl Replica {
    fn load(&mut self, update: &Update, now: Timestamp) -> Result<(), StoreError> {
        self.ledger.load(update).map_err(unreadable)?;
        self.revision = update.revision;
        self.clock_offset = update.now.duration_since(now);
        Ok(())
    }
}

fn unreadable(error: serde_json::Error) -> StoreError {
    StoreError::Other(format!(
        "the lease store holds a record that this release cannot read ({error}); upgrade leasefs"
    ))
}

/// One checkout's way to its fleet. The checkouts that one process serves share all but `Member`.
pub struct Fleet {
    pub here: CheckoutId,
    pub is_remote: bool,
    member: Arc<Member>,
    shared: Arc<Shared>,
}

struct Member {
    id: CheckoutId,
    policy: RwLock<Arc<Policy>>,
    /// How many files each session has open for writing.
    writers: Mutex<HashMap<SessionId, usize>>,
}

struct Shared {
    store: Mutex<Box<dyn Store>>,
    replica: Mutex<Replica>,
    deferred: Mutex<VecDeque<(Arc<Member>, Deferred)>>,
    wake: Sender<()>,
    is_batching: AtomicBool,
    clock: Clock,
    trouble: Mutex<Option<String>>,
    /// The checkouts that have joined in this process.
    local: RwLock<FxHashSet<CheckoutId>>,
}

impl Drop for Fleet {
    fn drop(&mut self) {
        self.shared.local.write().remove(&self.here);
    }
}

impl Fleet {
    /// A connection that speaks for no checkout. `wake` is sent to whenever `refresh` has work to do.
    pub fn connect(store: Box<dyn Store>, is_remote: bool, wake: Sender<()>, clock: Clock) -> Self {
        let shared = Shared {
            store: Mutex::new(store),
            replica: Mutex::default(),
            deferred: Mutex::default(),
            wake,
            is_batching: AtomicBool::new(false),
            clock,
            trouble: Mutex::default(),
            local: RwLock::default(),
        };
        Self::of(
            shared.into(),
            is_remote,
            CheckoutId::default(),
            Policy::default(),
        )
    }

    pub fn join(&self, here: CheckoutId, policy: Policy) -> Self {
        self.shared.local.write().insert(here.clone());
        Self::of(Arc::clone(&self.shared), self.is_remote, here, policy)
    }

    fn of(shared: Arc<Shared>, is_remote: bool, here: CheckoutId, policy: Policy) -> Self {
        let member = Member {
            id: here.clone(),
            policy: RwLock::new(Arc::new(policy)),
            writers: Mutex::default(),
        };
        Self {
            here,
            is_remote,
            member: member.into(),
            shared,
        }
    }

    pub fn policy(&self) -> Arc<Policy> {
        Arc::clone(&self.member.policy.read())
    }

    pub fn set_policy(&self, policy: Policy) {
        *self.member.policy.write() = Arc::new(policy);
    }

    /// Differs whenever the ledger has changed.
    pub fn revision(&self) -> u64 {
        self.shared.replica.lock().revision
    }

    /// Why the store last failed, until it works again.
    pub fn trouble(&self) -> Option<String> {
        self.shared.trouble.lock().clone()
    }

    pub fn set_writing(&self, session: &SessionId, writing: bool) {
        let mut writers = self.member.writers.lock();
        let count = writers.entry(session.clone()).or_default();
        *count = if writing {
            *count + 1
        } else {
            count.saturating_sub(1)
        };
        if *count == 0 {
            writers.remove(session);
        }
    }

    /// Runs on the copy in memory, and keeps nothing that `look` changes.
    pub fn peek<R>(&self, look: impl FnOnce(&mut Transaction) -> R) -> R {
        let mut replica = self.shared.replica.lock();
        let now = (self.shared.clock)();
        let now = now.checked_add(replica.clock_offset).unwrap_or(now);
        let outcome = self.step(&self.member, &mut replica.ledger, now, look);
        replica.ledger.take_back();
        outcome.unwrap_or_else(|panic| panic::resume_unwind(panic))
    }

    /// Decides under the fleet's write lock, after everything that was deferred.
    pub fn transact<R>(&self, decide: impl FnOnce(&mut Transaction) -> R) -> Result<R, StoreError> {
        let mut store = self.connection()?;
        // Only what is queued now, or a stream of saves could keep this caller waiting for ever.
        let backlog = self.shared.deferred.lock().len();
        for _ in 0..backlog / DEFERRED_PER_COMMIT {
            self.noting(self.commit(&mut **store, |_| ()))?;
        }
        self.noting(self.commit(&mut **store, decide))
    }

    /// As `transact`, but takes no lock when the copy in memory shows that nothing would change.
    pub fn transact_if_changing<R>(
        &self,
        decide: impl Fn(&mut Transaction) -> R,
    ) -> Result<R, StoreError> {
        let unchanged = self.peek(|step| {
            let outcome = decide(step);
            (!step.ledger.is_changed()).then_some(outcome)
        });
        unchanged.map_or_else(|| self.transact(decide), Ok)
    }

    /// Queues bookkeeping that no caller waits for. It may run more than once before it is stored.
    pub fn defer(&self, job: impl Fn(&mut Transaction) + Send + 'static) {
        let mut deferred = self.shared.deferred.lock();
        if deferred.len() >= MOST_DEFERRED {
            deferred.pop_front();
        }
        deferred.push_back((Arc::clone(&self.member), Box::new(job)));
        if !self.shared.is_batching.load(Ordering::Relaxed) {
            let _ = self.shared.wake.try_send(());
        }
    }

    /// Stores what `work` defers at its end, and not piece by piece while it runs.
    pub fn batch(&self, work: impl FnOnce()) -> Result<(), StoreError> {
        self.shared.is_batching.store(true, Ordering::Relaxed);
        work();
        self.shared.is_batching.store(false, Ordering::Relaxed);
        self.flush()
            .inspect_err(|_| _ = self.shared.wake.try_send(()))
    }

    /// Waits until all that was deferred is in the ledger.
    pub fn flush(&self) -> Result<(), StoreError> {
        if self.has_deferred() {
            self.transact(|_| ())
        } else {
            Ok(())
        }
    }

    pub fn has_deferred(&self) -> bool {
        // Jobs leave the queue under this lock, and are stored or back by the time that it is free.
        let _stored = self.shared.replica.lock();
        !self.shared.deferred.lock().is_empty()
    }

    /// Tells whether the log is within the policy's bound.
    pub fn prune_log(&self) -> Result<bool, StoreError> {
        let Some(retention) = self
            .policy()
            .log_retention
            .filter(|_| self.trouble().is_none())
        else {
            return Ok(true);
        };
        self.connection()?
            .prune_log(earlier((self.shared.clock)(), retention))
    }

    /// See [`Store::purge`].
    pub fn purge(&self, texts: &[String]) -> Result<(), StoreError> {
        self.connection()?.purge(texts)
    }

    /// Changes records that the ledger does not know, such as those of an older format.
    pub fn rewrite_records(
        &self,
        change: impl FnOnce(&[Record]) -> Vec<Record>,
    ) -> Result<(), StoreError> {
        let mut store = self.connection()?;
        let update = store.begin(0)?;
        let records = change(&update.records);
        store.commit(&records, &[]).map(drop)
    }

    /// Stores what was deferred, and takes in what other daemons have done.
    pub fn refresh(&self) -> Result<(), StoreError> {
        let mut store = self.connection()?;
        if !self.shared.deferred.lock().is_empty() {
            drop(store);
            return self.transact(|_| ());
        }
        let since = self.shared.replica.lock().revision;
        let update = store.changes(since);
        self.noting(update.and_then(|update| {
            self.shared
                .replica
                .lock()
                .load(&update, (self.shared.clock)())
        }))
    }

    fn connection(&self) -> Result<MutexGuard<'_, Box<dyn Store>>, StoreError> {
        self.shared
            .store
            .try_lock_for(QUEUE_WAIT)
            .ok_or_else(|| StoreError::Unreachable("it is too slow to answer".to_owned()))
    }

    fn noting<R>(&self, outcome: Result<R, StoreError>) -> Result<R, StoreError> {
        *self.shared.trouble.lock() = outcome.as_ref().err().map(StoreError::to_string);
        outcome
    }

    fn commit<R>(
        &self,
        store: &mut dyn Store,
        decide: impl FnOnce(&mut Transaction) -> R,
    ) -> Result<R, StoreError> {
        let since = self.shared.replica.lock().revision;
        let update = store.begin(since)?;
        let mut replica = self.shared.replica.lock();
        if let Err(error) = replica.load(&update, (self.shared.clock)()) {
            store.commit(&[], &[])?;
            return Err(error);
        }
        let jobs: Vec<_> = {
            let mut deferred = self.shared.deferred.lock();
            let count = deferred.len().min(DEFERRED_PER_COMMIT);
            deferred.drain(..count).collect()
        };
        let ledger = &mut replica.ledger;
        let outcome = (jobs.iter())
            .try_for_each(|(member, job)| self.step(member, ledger, update.now, job))
            .and_then(|()| self.step(&self.member, ledger, update.now, decide));
        if outcome.is_err() {
            ledger.take_back();
        }
        let stored = match ledger.changed() {
            Ok(records) => store.commit(&records, &ledger.log),
            Err(error) => store.commit(&[], &[]).and(Err(unreadable(error))),
        };
        match stored {
            Ok(revision) => {
                ledger.keep();
                replica.revision = revision;
                Ok(outcome.unwrap_or_else(|panic| panic::resume_unwind(panic)))
            }
            Err(error) => {
                ledger.take_back();
                let mut deferred = self.shared.deferred.lock();
                jobs.into_iter()
                    .rev()
                    .for_each(|job| deferred.push_front(job));
                Err(error)
            }
        }
    }

    /// Catches a panic, so that the caller can free the store's lock and undo the half-made step.
    fn step<R>(
        &self,
        member: &Member,
        ledger: &mut Ledger,
        now: Timestamp,
        run: impl FnOnce(&mut Transaction) -> R,
    ) -> std::thread::Result<R> {
        let policy = Arc::clone(&member.policy.read());
        let local = self.shared.local.read();
        let is_writing = |session: &SessionId| member.writers.lock().contains_key(session);
        let mut step = Transaction {
            ledger,
            now,
            policy: &policy,
            here: &member.id,
            is_writing: &is_writing,
            is_local: &|checkout| local.contains(checkout),
        };
        panic::catch_unwind(AssertUnwindSafe(|| run(&mut step)))
    }
}
