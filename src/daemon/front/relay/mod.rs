//! Gets each change to an engine and its outcome back, across the deaths of engines.

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use leasefs_api::wording::outages::Outage;
use leasefs_mount::protocol::{Change, Event, Outcome, RawPath, Receipt};
use parking_lot::{Condvar, Mutex};
use rustc_hash::FxHashMap;

use super::backlog::Backlog;
use super::crashes::{Death, FATAL_BLAME};
use super::mailboxes::Mailboxes;
use crate::link::{Caller, ChangeId, FrontEnd, Message};

/// A change fails once the engine has given no sign of life for this long.
const LONGEST_SILENCE: Duration = Duration::from_secs(15);
/// Or once it has been busy for this long.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
/// How often a waiter looks at the clock and at its caller's signals.
const POLL: Duration = Duration::from_millis(50);
/// Events wait this long for a change to take them along.
const EVENT_DELAY: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Relay {
    state: Mutex<State>,
    changed: Condvar,
    queued: Condvar,
    pub mailboxes: Mailboxes,
}

#[derive(Default)]
struct State {
    engine: Option<Arc<FrontEnd>>,
    has_answered: bool,
    /// The engine is being let go, and gets no new change.
    is_retiring: bool,
    /// No engine is coming.
    outage: Option<Outage>,
    backlog: Backlog,
    issued: u64,
    /// In the order in which the engine got them.
    unanswered: Vec<ChangeId>,
    blame: FxHashMap<ChangeId, u8>,
    /// Changes that nobody waits for any more. Until the engine has heard that they failed, it may
    /// take them for landed, so later changes to their paths wait.
    abandoned: FxHashMap<ChangeId, Vec<RawPath>>,
    granted: FxHashMap<Receipt, Grant>,
}

impl State {
    fn serves(&self, engine: &Arc<FrontEnd>) -> bool {
        (self.engine.as_ref()).is_some_and(|current| Arc::ptr_eq(current, engine))
    }

    fn is_in_doubt(&self, paths: &[&Path]) -> bool {
        let mut abandoned = self.abandoned.values().flatten().map(Path::new);
        abandoned.any(|one| (paths.iter()).any(|it| it.starts_with(one) || one.starts_with(it)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grant {
    Land,
    Edit,
}

/// One change, for as long as its caller waits.
struct Question<'a> {
    id: ChangeId,
    message: Message,
    asked: Instant,
    is_withdrawn: &'a dyn Fn() -> bool,
    /// The engine that it was last given to has it.
    is_sent: bool,
}

impl Question<'_> {
    fn check_patience(&self, engine: Option<&FrontEnd>) -> Result<(), Outage> {
        let since = engine.map_or(self.asked, |engine| engine.heard().max(self.asked));
        if (self.is_withdrawn)() {
            Err(Outage::Interrupted)
        } else if since.elapsed() > LONGEST_SILENCE || self.asked.elapsed() > LONGEST_WAIT {
            Err(Outage::Silent)
        } else {
            Ok(())
        }
    }

    fn paths(&self) -> Vec<&Path> {
        match &self.message {
            Message::Change { change, .. } => change.paths(),
            Message::Event { .. } => Vec::new(),
        }
    }
}

impl Relay {
    pub fn start() -> io::Result<Arc<Self>> {
        let relay = Arc::<Self>::default();
        let sender = Arc::clone(&relay);
        let builder = thread::Builder::new().name("send-events".to_owned());
        builder.spawn(move || sender.send_events())?;
        Ok(relay)
    }

    /// Never waits.
    pub fn tell(&self, caller: Caller, event: Event) {
        let mut state = self.state.lock();
        if let Event::Applied(receipt) = &event {
            state.granted.remove(receipt);
            self.changed.notify_all();
            // No other engine is connected while a receipt is out.
            if state.engine.is_none() {
                return;
            }
        }
        let is_receipt = matches!(event, Event::Applied(_));
        let message = Message::Event {
            caller,
            event,
            is_repeat: false,
        };
        state.backlog.push(message, Instant::now());
        self.queued.notify_one();
        // The engine is still awake, and can take the landing in before it is asked the next thing.
        if let Some(engine) = (state.engine.clone()).filter(|_| is_receipt && !state.is_retiring) {
            drop(state);
            let _ = engine.send(|| self.take_backlog(&engine, None), None);
        }
    }

    /// Sends a change whose outcome nobody needs. Never waits.
    pub fn post(&self, caller: Caller, change: Change) {
        let message = unanswerable(caller, change);
        self.state.lock().backlog.push(message, Instant::now());
        self.queued.notify_one();
    }

    pub fn ask(
        self: &Arc<Self>,
        caller: Caller,
        change: Change,
        is_withdrawn: &dyn Fn() -> bool,
    ) -> Result<Outcome, Outage> {
        let mut question = self.question(caller, change, is_withdrawn);
        let _span = tracing::debug_span!("change", id = question.id.0).entered();
        let outcome = self.ask_until_answered(&mut question);
        self.state.lock().blame.remove(&question.id);
        match &outcome {
            Ok(outcome) => tracing::debug!(took = ?question.asked.elapsed(), "{outcome}"),
            Err(outage) => tracing::warn!(paths = ?question.paths(), "{outage}"),
        }
        outcome
    }

    /// Passes a `Change::Failed` to the engine that gave the receipt. If that one does not answer,
    /// this says what it had granted.
    pub fn report_failure(
        self: &Arc<Self>,
        caller: Caller,
        receipt: Receipt,
        failed: Change,
    ) -> Result<Outcome, Grant> {
        let mut state = self.state.lock();
        let grant = state.granted.remove(&receipt).unwrap_or(Grant::Land);
        let engine = state.engine.clone();
        drop(state);
        self.changed.notify_all();
        let engine = engine.ok_or(grant)?;
        let mut question = self.question(caller.clone(), failed.clone(), &|| false);
        let outcome = self.exchange(&engine, &mut question);
        let mut state = self.state.lock();
        if !question.is_sent && state.serves(&engine) {
            (state.backlog).push(unanswerable(caller, failed), Instant::now());
            self.queued.notify_one();
        }
        outcome.ok().flatten().ok_or(grant)
    }

    /// A new engine compares its journal with the disk, which must hold still by then.
    pub fn await_receipts(&self) {
        let mut state = self.state.lock();
        (self.changed).wait_while(&mut state, |state| !state.granted.is_empty());
        state.backlog.mark_reads_as_repeats();
    }

    pub fn connect(&self, engine: Arc<FrontEnd>) {
        let mut state = self.state.lock();
        (state.engine, state.outage) = (Some(engine), None);
        (state.has_answered, state.is_retiring) = (false, false);
        self.changed.notify_all();
        self.queued.notify_one();
    }

    pub fn has_answered(&self) -> bool {
        self.state.lock().has_answered
    }

    /// Lets the engine finish what it has begun, within `limit`, and ends its stream.
    pub fn retire(&self, limit: Duration) {
        let mut state = self.state.lock();
        let Some(engine) = state.engine.clone() else {
            return;
        };
        state.is_retiring = true;
        let is_busy = |state: &mut State| !state.unanswered.is_empty() || !state.granted.is_empty();
        self.changed.wait_while_for(&mut state, is_busy, limit);
        drop(state);
        // What it does not take stays for the next.
        let _ = engine.flush(POLL);
        let _ = engine.send(|| self.take_backlog(&engine, None), None);
        let _ = engine.flush(limit / 4);
        engine.close();
    }

    /// The engine is gone: by its own `death`, or else by the front's wish. Says whether a change
    /// has now been found guilty.
    pub fn disconnect(&self, death: Option<&Death>) -> bool {
        let mut state = self.state.lock();
        let Some(engine) = state.engine.take() else {
            return false;
        };
        let oldest = std::mem::take(&mut state.unanswered).first().copied();
        let blame = oldest.and_then(|id| state.blame.get_mut(&id)).zip(death);
        let has_culprit = blame.is_some_and(|(blame, death)| {
            *blame += death.blame();
            *blame >= FATAL_BLAME
        });
        drop(state);
        let mut reads = engine.take_unstored_reads();
        reads.retain(|_| !death.is_some_and(Death::may_be_from_reads));
        self.state.lock().backlog.hand_over(reads);
        self.changed.notify_all();
        has_culprit
    }

    /// Every change fails at once, until an engine is connected.
    pub fn give_up(&self, outage: Outage) {
        self.state.lock().outage = Some(outage);
        self.changed.notify_all();
    }

    fn question<'a>(
        &self,
        caller: Caller,
        change: Change,
        is_withdrawn: &'a dyn Fn() -> bool,
    ) -> Question<'a> {
        let mut state = self.state.lock();
        state.issued += 1;
        let id = ChangeId(state.issued);
        drop(state);
        let process = (caller.program.as_ref()).map(|program| program.stat.process.pid);
        tracing::debug!(id = id.0, process, "{change}");
        Question {
            id,
            message: Message::Change {
                id: Some(id),
                caller,
                change,
                is_repeat: false,
            },
            asked: Instant::now(),
            is_withdrawn,
            is_sent: false,
        }
    }

    fn ask_until_answered(self: &Arc<Self>, question: &mut Question) -> Result<Outcome, Outage> {
        let mut lost = None;
        loop {
            let engine = self.await_engine(question, lost.as_ref())?;
            if let Some(outcome) = self.exchange(&engine, question)? {
                return Ok(outcome);
            }
            if let Message::Change { is_repeat, .. } = &mut question.message {
                *is_repeat |= std::mem::take(&mut question.is_sent);
            }
            tracing::debug!("the engine is gone; asking the next");
            lost = Some(engine);
        }
    }

    fn await_engine(
        &self,
        question: &Question,
        lost: Option<&Arc<FrontEnd>>,
    ) -> Result<Arc<FrontEnd>, Outage> {
        loop {
            let mut state = self.state.lock();
            if *state.blame.entry(question.id).or_default() >= FATAL_BLAME {
                return Err(Outage::CrashedByChange);
            }
            let is_held_up = state.is_retiring
                || lost.is_some_and(|lost| state.serves(lost))
                || (!state.abandoned.is_empty() && state.is_in_doubt(&question.paths()));
            match (&state.outage, &state.engine) {
                (Some(outage), _) => return Err(outage.clone()),
                (None, Some(engine)) if !is_held_up => return Ok(Arc::clone(engine)),
                _ => _ = self.changed.wait_for(&mut state, POLL),
            }
            drop(state);
            question.check_patience(None)?;
        }
    }

    /// `None` when the engine went first.
    fn exchange(
        self: &Arc<Self>,
        engine: &Arc<FrontEnd>,
        question: &mut Question,
    ) -> Result<Option<Outcome>, Outage> {
        loop {
            match self.advance(engine, question) {
                Ok(Some(outcome)) => return Ok(self.settle(engine, question.id, outcome)),
                Ok(None) => {}
                Err(_) => {
                    // If it is alive and talks nonsense, this ends it.
                    engine.close();
                    return Ok(None);
                }
            }
            if let Err(outage) = question.check_patience(Some(engine)) {
                if question.is_sent {
                    self.abandon(engine, question);
                }
                return Err(outage);
            }
        }
    }

    /// Sends the question if need be, and waits a moment for its outcome.
    fn advance(
        &self,
        engine: &Arc<FrontEnd>,
        question: &mut Question,
    ) -> io::Result<Option<Outcome>> {
        if !question.is_sent {
            let queued = || self.take_backlog(engine, Some(question.id));
            question.is_sent = engine.send(queued, Some(&question.message))?;
        }
        // An engine that has stopped reading may still have answered.
        let is_written = engine.flush(POLL).unwrap_or(true);
        match (question.is_sent, is_written) {
            (true, true) => engine.outcome(question.id, POLL),
            (true, false) => engine.outcome(question.id, Duration::ZERO),
            (false, _) => Ok(None),
        }
    }

    /// What goes to `engine` now, before the change `asked` if there is one.
    fn take_backlog(&self, engine: &Arc<FrontEnd>, asked: Option<ChangeId>) -> VecDeque<Message> {
        let mut state = self.state.lock();
        if !state.serves(engine) {
            return VecDeque::new();
        }
        state.unanswered.extend(asked);
        state.backlog.take()
    }

    /// `None` for a grant from an engine that is gone by now, since the next may be starting.
    fn settle(&self, engine: &Arc<FrontEnd>, id: ChangeId, outcome: Outcome) -> Option<Outcome> {
        let grant = grant_in(&outcome);
        let mut state = self.state.lock();
        if !state.serves(engine) {
            return grant.is_none().then_some(outcome);
        }
        state.has_answered = true;
        state.unanswered.retain(|other| *other != id);
        state.granted.extend(grant);
        state.backlog.forget_recent_reads();
        self.changed.notify_all();
        Some(outcome)
    }

    /// Leaves a thread to wait for the outcome, and to report that a grant came too late.
    fn abandon(self: &Arc<Self>, engine: &Arc<FrontEnd>, question: &Question) {
        let paths = question.paths().into_iter().map(RawPath::from).collect();
        let (relay, engine, id) = (Arc::clone(self), Arc::clone(engine), question.id);
        self.state.lock().abandoned.insert(id, paths);
        let builder = thread::Builder::new().name("await-late".to_owned());
        if builder
            .spawn(move || relay.await_late(&engine, id))
            .is_err()
        {
            // The next engine will compare its journal with the disk.
            self.state.lock().abandoned.remove(&id);
            self.retire(Duration::ZERO);
        }
    }

    fn await_late(self: &Arc<Self>, engine: &Arc<FrontEnd>, id: ChangeId) {
        let outcome = loop {
            let _ = engine.flush(POLL);
            match engine.outcome(id, POLL) {
                Ok(None) => {}
                Ok(Some(outcome)) => break self.settle(engine, id, outcome),
                Err(_) => break None,
            }
        };
        if let Some((receipt, _)) = outcome.as_ref().and_then(grant_in) {
            let failed = Change::Failed {
                receipt,
                applied: 0,
                errno: libc::ETIMEDOUT,
            };
            let _ = self.report_failure(Caller::default(), receipt, failed);
        }
        self.state.lock().abandoned.remove(&id);
        self.changed.notify_all();
    }

    fn send_events(&self) {
        loop {
            let mut state = self.state.lock();
            let is_idle = |state: &mut State| state.backlog.is_empty() || state.engine.is_none();
            self.queued.wait_while(&mut state, is_idle);
            drop(state);
            thread::sleep(EVENT_DELAY);
            let state = self.state.lock();
            let engine = state.engine.clone().filter(|_| !state.is_retiring);
            drop(state);
            if let Some(engine) = engine {
                // An error means that the engine is gone, which the supervisor hears too.
                let _ = engine.send(|| self.take_backlog(&engine, None), None);
                while let Ok(false) = engine.flush(LONGEST_SILENCE) {}
            }
        }
    }
}

fn unanswerable(caller: Caller, change: Change) -> Message {
    Message::Change {
        id: None,
        caller,
        change,
        is_repeat: false,
    }
}

fn grant_in(outcome: &Outcome) -> Option<(Receipt, Grant)> {
    match outcome {
        Outcome::Land(receipt, _) => Some((*receipt, Grant::Land)),
        Outcome::Edit { receipt, .. } => Some((*receipt, Grant::Edit)),
        _ => None,
    }
}

#[cfg(test)]
mod tests;
