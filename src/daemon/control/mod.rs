//! Answers the control channel and the virtual files.

mod commit;
mod hold;
mod look;
mod recover;
mod sync;
mod talk;
mod target;
mod undo;

use std::sync::Arc;

use leasefs_mount::Caller;

use super::Daemon;
use super::unsettled::Asker;
use crate::api::{Done, Envelope, Failure, Inbox, Reply, RepoPath, Request, Why};
use crate::sessions::Identity;

type Answer = Result<Reply, Failure>;

/// One request, and who made it from where.
struct Call<'a> {
    daemon: &'a Daemon,
    caller: Caller,
    who: Arc<Identity>,
    root: RepoPath,
    directory: RepoPath,
}

fn done(message: impl Into<String>, targets: Vec<String>) -> Answer {
    Ok(Reply::Done(Done {
        message: message.into(),
        targets,
    }))
}

/// Says that `verb` happened to a few of `targets`.
fn done_to(verb: &str, targets: Vec<String>) -> Answer {
    done(
        format!(
            "{verb} {}",
            crate::api::printable(&crate::api::wording::some_of(&targets))
        ),
        targets,
    )
}

impl Daemon {
    pub(super) fn control(&self, caller: Caller, request: &[u8]) -> Vec<u8> {
        let answer = serde_json::from_slice(request)
            .map_err(|error| Failure::Error(format!("the mount does not understand this request ({error}); if leasefs was upgraded, unmount and mount again")))
            .and_then(|envelope| self.answer(caller, envelope));
        serde_json::to_vec(&answer).unwrap_or_default()
    }

    pub(super) fn virtual_file(&self, caller: Caller, name: &str) -> Option<Vec<u8>> {
        let request = match name {
            "why" => Request::Why,
            "inbox" => Request::Inbox { peek: false },
            "status" => Request::Status,
            _ => return None,
        };
        let envelope = Envelope {
            root: RepoPath::default(),
            directory: RepoPath::default(),
            chat: None,
            request,
        };
        let text = self
            .answer(caller, envelope)
            .map_or_else(|failure| failure.to_string(), |reply| reply.to_string());
        Some(format!("{}\n", text.trim_end()).into_bytes())
    }

    fn answer(
        &self,
        caller: Caller,
        Envelope {
            root,
            directory,
            chat,
            request,
        }: Envelope,
    ) -> Answer {
        let policy = self.policy();
        let who = match &chat {
            Some(chat) => self.sessions.identify_chat(caller.thread, chat, &policy),
            None => self.sessions.identify(caller.thread, &policy),
        };
        if !matches!(
            request,
            Request::Why | Request::Tool { .. } | Request::Nodes { .. }
        ) {
            self.keeper
                .settle_for(Asker::Session(who.session.to_string()));
        }
        let call = Call {
            daemon: self,
            caller,
            who,
            root,
            directory,
        };
        let answer = call.dispatch(request);
        if let Err(Failure::Refused(refusal)) = &answer {
            self.remember_refusal(&call.who, refusal);
            // The answer itself explains it, so no hook need do so again.
            self.refusal_for_hook(&call.who.session);
        }
        answer
    }
}

impl Call<'_> {
    fn dispatch(&self, request: Request) -> Answer {
        match request {
            Request::Status => Ok(self.status()),
            Request::Nodes { path } => self.nodes(&path),
            Request::Why => Ok(Reply::Why(Why {
                refusal: self.daemon.last_refusal(&self.who.session),
            })),
            Request::Inbox { peek } => Ok(Reply::Inbox(Inbox {
                sentinel_events: self.inbox(peek),
            })),
            Request::Log(query) => Ok(Reply::Log(self.daemon.log.lock().entries(&query)?)),
            Request::Report { window } => self.report(window),
            Request::Trends { window, buckets } => self.trends(window, buckets),

            Request::Claim { target } => self.claim(&target),
            Request::Release { target, force } => self.release(target.as_ref(), force),
            Request::Wait { target } => self.wait(&target),
            Request::StopWaiting => self.stop_waiting(),
            Request::Snapshot { path } => self.snapshot(&path),
            Request::Intent { text } => self.intent(&text),

            Request::Drafts {
                replaced,
                path,
                limit,
            } => self.drafts(replaced, path.as_ref(), limit),
            Request::Draft { id } => self.draft(id),
            Request::Retry { id, exact } => self.retry(id, exact),
            Request::Diff { session } => self.diff(session.as_deref()),
            Request::Undo(scope) => self.undo(&scope),
            Request::CommitPlan => self.commit_plan(),
            Request::CheckCommit { files } => self.check_commit(&files),
            Request::Sync { path } => self.sync(path.as_ref()),

            Request::Send { session, text } => self.send(&session, &text),
            Request::Watch { target } => self.watch(&target),
            Request::Yield { target } => self.ask_to_yield(&target),
            Request::Handoffs => Ok(self.handoffs()),
            Request::Decide {
                negotiation,
                decision,
            } => self.decide(negotiation, decision),
            Request::SimulateCollision { node, peer_agent } => {
                self.simulate_collision(node, &peer_agent)
            }

            Request::StartRun {
                name,
                kind,
                intent,
                human,
            } => self.start_run(name, kind, intent, human),
            Request::EndRun { session } => self.end_run(&session),
            Request::Tool { id, running, paths } => self.tool(id, running, &paths),
            Request::Predict { path, text } => self.predict(&path, text),
            Request::NewRefusal => Ok(Reply::Why(Why {
                refusal: self.daemon.refusal_for_hook(&self.who.session),
            })),
            Request::EndChat => self.end_chat(),
            Request::Sweep => self.sweep(),
        }
    }
}
