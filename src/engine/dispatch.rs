//! The engine's one function: from something that has happened, and the time, to what comes of it.

use std::cell::RefCell;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use jiff::Timestamp;
use leasefs_api::ids::SessionId;
use leasefs_api::wording::errors::Problem;
use leasefs_api::wording::hints::Hint;
use leasefs_api::{Envelope, Failure, Refusal, Reply};
use leasefs_host::sessions::{Identity, Origin};
use leasefs_host::treatment::{holds_rules, is_inside_git};
use leasefs_leases as leases;
use leasefs_mount::protocol::{Change, DraftId, Event, Outcome, Receipt, Request};
use leasefs_store::EntryState;

use crate::changes;
use crate::checkout::Checkout;
use crate::drafts::{self, Drafts};
use crate::error::{Result, SaveError, report};
use crate::habits::{Habit, has_habit};
use crate::history::EntryDetails;
use crate::mail::Mail;
use crate::mail::Posted;
use crate::nesting::{self, CrossCheckoutChange, PeersFile};
use crate::periodic_tasks::{self, PeriodicTasks};
use crate::reconcile::{self, Asker};
use crate::recovery::{self, Parts};
use crate::requests::{self, Answer, Call, Question};
use crate::state::reads::Read;
use crate::world::{FileContent, User};
use crate::{
    admission, apply, bypass, checkpoint, git_guard, git_state, lease_sync, moves, policy_reload,
};

/// So many files are recorded at an unmount, for the sake of checkouts that join the fleet later.
const RECORDED_AT_THE_END: usize = 400;

pub enum Input {
    /// Any but a client's request, which comes as `Request`.
    Change(Arc<Identity>, Change),
    Event {
        who: Arc<Identity>,
        event: Event,
        /// The time of a read that an earlier engine may not have stored.
        repeats: Option<Timestamp>,
    },
    Request(Box<ClientRequest>),
    CrossCheckoutChange(Arc<Identity>, CrossCheckoutChange),
    PolicyChanged,
    /// Time has passed.
    Tick,
    /// The engine is about to stop. Another may take over, with drafts still open.
    Stop,
    /// The checkout has been removed, and no engine takes over.
    Gone,
}

#[derive(Clone)]
pub struct ClientRequest {
    pub who: Arc<Identity>,
    pub user: User,
    pub envelope: Envelope,
    /// The files whose turns the front holds.
    pub turns: Vec<PathBuf>,
    pub is_repeat: bool,
    /// The reply is for a person to read, and not JSON.
    pub is_text: bool,
}

#[derive(Default)]
pub struct Output {
    /// For a change or a request, unless there is a `question`.
    pub outcome: Option<Outcome>,
    /// The log has the answer to this request.
    pub question: Option<Question>,
    /// Text for callers' standard error, to be written before the outcome is given.
    pub tells: Vec<(Arc<Identity>, String)>,
    /// For sessions' next shell commands.
    pub mail: Vec<Mail>,
    pub tasks: periodic_tasks::Report,
}

pub struct Engine {
    pub(crate) checkout: Checkout,
    drafts: Drafts,
    tasks: PeriodicTasks,
    posted: Posted,
}

pub fn encode(answer: std::result::Result<Reply, Failure>, is_text: bool) -> Vec<u8> {
    if !is_text {
        return serde_json::to_vec(&answer).unwrap_or_default();
    }
    let text = answer.map_or_else(|failure| failure.to_string(), |reply| reply.to_string());
    format!("{}\n", text.trim_end()).into_bytes()
}

impl Engine {
    /// Shared, since its siblings reach it between its own inputs.
    pub fn open(parts: Parts, now: Timestamp) -> Result<Rc<RefCell<Self>>> {
        let siblings = Rc::clone(&parts.siblings);
        let mut checkout = recovery::open(parts, now)?;
        changes::describe(&mut checkout);
        let engine = Rc::new(RefCell::new(Self {
            checkout,
            drafts: Drafts::default(),
            tasks: PeriodicTasks::default(),
            posted: Posted::default(),
        }));
        siblings.add(&engine);
        Ok(engine)
    }

    pub fn has_open(&self, draft: DraftId) -> bool {
        self.checkout.open_files.has(draft)
    }

    pub fn warnings(&self) -> Vec<String> {
        requests::warnings(&self.checkout)
    }

    pub fn warn(&mut self, subject: &'static str, warning: String) {
        self.checkout.outbox.warn(subject, warning);
    }

    pub fn last_refusal(&self, session: &SessionId) -> Option<Refusal> {
        requests::last_refusal(&self.checkout, session)
    }

    pub fn has_work_of(&self, session: &str) -> bool {
        !(self.checkout.authorship.paths_of(|it| **it == *session)).is_empty()
    }

    pub fn work_of_peers(&mut self, who: &Identity) -> Vec<PeersFile> {
        nesting::work_of_peers(&mut self.checkout, who)
    }

    /// Tells whether all reads so far are now stored.
    pub fn store_reads(&mut self) -> bool {
        !self.checkout.reads.has_unstored() || checkpoint::store(&mut self.checkout).is_ok()
    }

    /// Gives the journal back, as a kill would leave it.
    pub fn into_journal(self) -> leasefs_store::Journal {
        self.checkout.history.into_journal()
    }

    pub fn handle(&mut self, now: Timestamp, input: Input) -> Output {
        self.checkout.now = now;
        let mut output = Output::default();
        if !matches!(input, Input::Tick) {
            self.tasks.last_input = now;
        }
        match input {
            Input::Change(who, change) => {
                self.tasks.last_change = now;
                let has_let_go_of_index = git_guard::lets_go_of_index(&change);
                let is_of_a_draft = matches!(change, Change::Write(..) | Change::Save(..));
                let draft = (change.paths().pop())
                    .filter(|_| is_of_a_draft)
                    .map(Path::to_owned);
                let outcome = self.change(&who, change).unwrap_or_else(|error| {
                    let errno = admission::explain(&mut self.checkout, &who, &error);
                    draft.map_or(Outcome::Fail(errno), |it| {
                        drafts::refusal(&mut self.checkout, &it, errno)
                    })
                });
                git_guard::follow(&mut self.checkout, &who, has_let_go_of_index);
                output.tasks.has_edits = !self.checkout.interrupted.runs().is_empty();
                output.outcome = Some(outcome);
            }
            Input::Event {
                who,
                event,
                repeats,
            } => {
                report("taking in an event", self.event(&who, event, repeats));
            }
            Input::Request(request) => self.request(*request, &mut output),
            Input::CrossCheckoutChange(who, cross_change) => {
                let outcome = nesting::cross(&mut self.checkout, &who, cross_change);
                let fail =
                    |error| Outcome::Fail(admission::explain(&mut self.checkout, &who, &error));
                output.outcome = Some(outcome.unwrap_or_else(fail));
            }
            Input::Gone => {
                changes::leave(&mut self.checkout);
                nesting::close(&mut self.checkout);
                stop(&mut self.checkout);
            }
            Input::PolicyChanged => policy_reload::reload(&mut self.checkout, None),
            Input::Tick => output.tasks = self.tasks.run(&mut self.checkout),
            Input::Stop => stop(&mut self.checkout),
        }
        self.posted.follow(&mut self.checkout);
        output.mail = self.checkout.outbox.take_mail();
        output.tells = self.checkout.outbox.take_tells();
        output
    }

    fn change(&mut self, who: &Arc<Identity>, change: Change) -> Result<Outcome> {
        let Self {
            checkout, drafts, ..
        } = self;
        if !matches!(
            change,
            Change::Write(..) | Change::Failed { .. } | Change::Request { .. }
        ) {
            admission::begin(checkout, who, &change.paths());
            if let Some(outcome) = git_guard::admit(checkout, who, &change)? {
                return Ok(outcome);
            }
        }
        match change {
            Change::Open(draft) => drafts.open(checkout, who, &draft),
            Change::Write(draft, content) => drafts.write(checkout, who, &draft, content),
            Change::Save(draft, content, ending) => {
                drafts.save(checkout, who, &draft, (content, ending))
            }
            Change::OpenInPlace { path } => moves::open_in_place(checkout, who, path.as_ref()),
            Change::WriteInPlace { path, bytes } => {
                changes::before_ref_write(checkout, who, path.as_ref());
                git_guard::admit_ref_write(checkout, who, path.as_ref(), &bytes)
            }
            Change::Make { path, target } => moves::make(checkout, who, path.as_ref(), target),
            Change::Remove { path } => moves::remove(checkout, who, path.as_ref()),
            Change::Rename { from, to } => moves::rename(checkout, who, from.as_ref(), to.as_ref()),
            Change::Failed {
                receipt,
                applied,
                errno,
            } => Ok(fail(checkout, receipt, applied, errno)),
            Change::Request {
                request: Request::RestoreFiles,
                turns,
            } => periodic_tasks::put_back(
                checkout,
                &turns.into_iter().map(PathBuf::from).collect::<Vec<_>>(),
            ),
            Change::Request { .. } => Err(io::Error::from(io::ErrorKind::NotFound).into()),
        }
    }

    fn event(
        &mut self,
        who: &Arc<Identity>,
        event: Event,
        repeats: Option<Timestamp>,
    ) -> Result<()> {
        let checkout = &mut self.checkout;
        match event {
            Event::Read { path } => note_read(checkout, who, path.as_ref(), repeats)?,
            Event::Closed(draft) => self.drafts.close(checkout, who, &draft)?,
            Event::Touched { path } => apply::note_change(checkout, Some(who), path.as_ref()),
            Event::ModeChanged { path, old_mode } => {
                bypass::mode_changed(checkout, who, path.as_ref(), old_mode)?
            }
            Event::Bypassed { path }
                if is_inside_git(path.as_ref()) && !holds_rules(path.as_ref()) => {}
            Event::Bypassed { path } => bypass::noticed(checkout, path.as_ref())?,
            Event::Locked { path, handle } => {
                checkout.open_files.lock(handle, &who.session, path.into())
            }
            Event::Unlocked { handle, .. } => checkout.open_files.unlock(handle),
            Event::Applied(receipt) => {
                if let Some(grant) = checkout.grants.take(receipt) {
                    tracing::debug!(files = grant.steps.len(), "landed");
                    apply::apply_grant(checkout, grant, usize::MAX);
                }
            }
        }
        Ok(())
    }

    fn request(&mut self, request: ClientRequest, output: &mut Output) {
        let ClientRequest {
            who,
            user,
            envelope,
            mut turns,
            is_repeat,
            is_text,
        } = request;
        let Envelope {
            root,
            directory,
            review,
            request,
            ..
        } = envelope;
        turns.sort();
        let checkout = &mut self.checkout;
        let mut call = Call {
            checkout,
            who,
            user,
            root,
            directory,
            turns,
            is_repeat,
            review,
            notes: Vec::new(),
        };
        output.outcome = Some(match requests::answer(&mut call, request) {
            Ok(Answer::FromLog(question)) => return output.question = Some(question),
            Ok(Answer::Reply(reply)) => Outcome::Reply(encode(Ok(reply), is_text)),
            Err(failure) => Outcome::Reply(encode(Err(failure), is_text)),
            Ok(Answer::Again(after, turns)) => {
                output.tasks.has_edits = reconcile::has_files_to_put_back(&self.checkout);
                let turns = turns.into_iter().map(Into::into).collect();
                Outcome::Again { after, turns }
            }
            Ok(Answer::Edit(grant, effects, reply)) => {
                let (receipt, reply) =
                    (self.checkout.grants.add(grant), encode(Ok(reply), is_text));
                // So that the next engine knows which entries belong together, and of work that the
                // request has handed on. Before the grant was added, its entries would count as landed.
                report(
                    "storing a checkpoint",
                    checkpoint::store(&mut self.checkout),
                );
                Outcome::Edit {
                    receipt,
                    effects,
                    reply,
                }
            }
        });
    }
}

fn note_read(
    checkout: &mut Checkout,
    who: &Arc<Identity>,
    path: &Path,
    repeats: Option<Timestamp>,
) -> Result<()> {
    if is_inside_git(path) {
        // A git that is only starting has had no part in a move of HEAD before it.
        if checkout.git.is_new_mover(who) {
            admission::begin(checkout, who, &[path]);
        }
        return Ok(());
    }
    if let Some(at) = repeats {
        for version in recovery::versions_at(checkout, path, at)? {
            (checkout.reads).note(&who.session, path, Read { version, at });
        }
        return Ok(());
    }
    let (reads, at) = (&mut checkout.reads, checkout.now);
    let version = reads.latest(path);
    // An open while a version is being put in place may get either.
    let incoming = checkout
        .grants
        .landing_at(path)
        .filter(|it| it.entry.after.is_some());
    for version in [version].into_iter().chain(incoming.map(|it| it.entry.id)) {
        reads.note(&who.session, path, Read { version, at });
    }
    checkout.refusals.forget_unheard(&who.session, path);
    checkout.shown.note_read(&who.session, path);
    checkout.lease_sync.note_read(path);
    if has_habit(who, Habit::CopiesThenUnlinksSource) {
        checkout.open_files.note_moving_out(who.process);
    }
    if matches!(who.origin, Origin::Named | Origin::Agent) {
        let activity = match who.git.is_some() || who.program == "leasefs" {
            true => lease_sync::Activity::Inspecting,
            false => lease_sync::Activity::Reading,
        };
        lease_sync::mark_active(checkout, who, activity);
    }
    Ok(())
}

/// The disk failed what had been granted. A save's text is kept, and its saver told, since a shell
/// does not look at the error.
fn fail(checkout: &mut Checkout, receipt: Receipt, applied: usize, errno: i32) -> Outcome {
    let Some(grant) = checkout.grants.take(receipt) else {
        return Outcome::Fail(errno);
    };
    let (who, files) = (Arc::clone(&grant.who), grant.steps.len());
    let error = io::Error::from_raw_os_error(errno).to_string();
    let (is_request, last) = (
        grant.is_request,
        grant.steps.last().and_then(|it| it.landed.clone()),
    );
    if let Some(entries) = grant.request_entries().filter(|_| applied > 0) {
        checkout.interrupted.add(entries);
    }
    let abandoned = grant
        .steps
        .iter()
        .skip(applied)
        .filter(|step| step.is_put_back);
    let abandoned: Vec<PathBuf> = abandoned.map(|step| step.path.clone()).collect();
    apply::apply_grant(checkout, grant, applied);
    abandoned
        .iter()
        .for_each(|path| apply::settle(checkout, path));
    if is_request {
        return Outcome::Reply(encode(
            Err(Problem::NotWritten(applied, files, &error).into()),
            false,
        ));
    }
    let is_the_disks = [libc::ENOSPC, libc::EDQUOT, libc::EIO, libc::EROFS].contains(&errno);
    if let Some(landed) = last.filter(|it| is_the_disks && it.entry.after.is_some()) {
        let mut keep = || {
            let [before, after] = landed.states().map(|state| checkout.history.content(state));
            let sides: [Option<FileContent>; 2] = [before?, after?];
            let details = EntryDetails {
                reason: error.clone(),
                who: Some(Arc::clone(&who)),
                ..EntryDetails::default()
            };
            let (path, sides) = (&landed.entry.path, [sides[0].as_ref(), sides[1].as_ref()]);
            Ok::<_, SaveError>(
                checkout
                    .keep(path, &who.session, EntryState::Refused, sides, details)?
                    .entry
                    .id,
            )
        };
        let (draft, path, error) = (keep().ok(), &landed.entry.path, &error);
        checkout.tell(&who, Hint::NotWritten { path, error, draft });
        (checkout.refusals).note_unheard(&who.session, path, checkout.now);
        if who.git.is_none() {
            // So the file that it removed to make way comes back.
            checkout.refusals.note_stopped(who.process);
        }
    }
    Outcome::Fail(errno)
}

fn stop(checkout: &mut Checkout) {
    reconcile::settle_files(checkout, Asker::Stop);
    git_state::follow_head(checkout);
    lease_sync::catch_up_on(checkout, RECORDED_AT_THE_END);
    lease_sync::share_sources(checkout);
    let leave = |tx: &mut leases::Transaction| {
        leases::set_checkout(tx, leases::branch_of(tx, tx.here), false)
    };
    report("leaving the fleet", checkout.fleet.transact(leave));
    report("storing the last checkpoint", checkpoint::store(checkout));
}
