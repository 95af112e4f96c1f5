//! Requests that take or end holds, and that start or end sessions.

use std::path::PathBuf;
use std::sync::Arc;

use super::target::{Target, refs};
use super::{Answer, Call, done, done_to};
use crate::api::{Bytes, Failure, Reply, RepoPath, Resolution, Snapshot, Wait, printable};
use crate::daemon::land::{Attempt, Base};
use crate::daemon::text;
use crate::leases::{Glob, NodeRef, Watched};
use crate::sessions::Origin;
use crate::verdict;

const LONGEST_INTENT: usize = 500;

impl Call<'_> {
    pub(super) fn claim(&self, typed: &RepoPath) -> Answer {
        let Target { what, nodes } = self.target(typed)?;
        let zone = match &what {
            Watched::Glob(glob) => Some(glob.clone()),
            // A file with no node yet can only be held as a path.
            Watched::File(path) if nodes.is_empty() => {
                Glob::try_from(globset::escape(&path.key())).ok()
            }
            _ => None,
        };
        self.daemon.ask(typed, |step| {
            match &zone {
                Some(glob) => crate::leases::claim_zone(step, &self.who, glob)?,
                None => crate::leases::claim(step, &self.who, &nodes)?,
            }
            Ok(((), true))
        })?;
        match zone {
            Some(glob) => done_to("claimed the zone", vec![glob.text().to_owned()]),
            None => done_to(
                "claimed",
                nodes.into_iter().map(|node| node.address).collect(),
            ),
        }
    }

    pub(super) fn release(&self, typed: Option<&RepoPath>, force: bool) -> Answer {
        if force && self.who.origin != Origin::Person {
            return Err(Failure::Denied("only a person at a terminal can break a lease; ask the holder with `leasefs yield TARGET`".to_owned()));
        }
        if force && typed.is_none() {
            return Err(Failure::Error(
                "--force needs a target; `leasefs status` lists what is held".to_owned(),
            ));
        }
        let what = typed
            .map(|typed| self.target(typed))
            .transpose()?
            .map(|target| target.what);
        let covers_node = |node: &NodeRef| what.as_ref().is_none_or(|what| what.covers(node));
        let covers_zone = |zone: &Glob| match &what {
            Some(Watched::Glob(glob)) => glob == zone || glob.matches(zone.text().as_ref()),
            Some(Watched::File(path)) => zone.text() == globset::escape(&path.key()),
            Some(Watched::Node(_)) => false,
            None => true,
        };
        let (ended, others) = self.daemon.fleet.transact(|step| {
            let ended =
                crate::leases::release(step, &self.who.session, force, &covers_node, &covers_zone);
            let zones = step
                .ledger
                .zones
                .iter()
                .filter(|zone| covers_zone(&zone.glob))
                .map(|zone| &zone.session);
            let other = step
                .ledger
                .holds
                .iter()
                .filter(|lease| covers_node(&lease.node))
                .map(|lease| &lease.session)
                .chain(zones)
                .next();
            (ended, other.filter(|_| what.is_some()).cloned())
        })?;
        match others {
            _ if !ended.is_empty() => done_to("released", ended),
            Some(holder) => Err(Failure::Denied(format!(
                "that is held by {}, not by you; ask with `leasefs yield`, or as a person use --force",
                printable(&holder)
            ))),
            None => done("nothing was held", ended),
        }
    }

    pub(super) fn wait(&self, typed: &RepoPath) -> Answer {
        let Target { what, nodes } = self.target(typed)?;
        if matches!(what, Watched::Glob(_)) {
            return Err(Failure::Error(
                "a wait is for a node or a file; name one inside that folder".to_owned(),
            ));
        }
        let holder = self
            .daemon
            .fleet
            .transact_if_changing(|step| crate::leases::wait(step, &self.who, &nodes))??;
        let diff = if holder.is_none() {
            self.changes_since_read(&nodes)?
        } else {
            String::new()
        };
        Ok(Reply::Wait(Wait {
            held: holder.is_none(),
            targets: nodes.into_iter().map(|node| node.address).collect(),
            holder,
            diff,
        }))
    }

    /// What has become of the nodes since the caller read their file, or else since HEAD.
    fn changes_since_read(&self, nodes: &[NodeRef]) -> Result<String, Failure> {
        let Some(path) = nodes.first().map(|node| &node.path) else {
            return Ok(String::new());
        };
        let view = self.daemon.view_for(
            &Attempt::new(Arc::clone(&self.who), Base::Opened, false),
            path,
        )?;
        let oldest = view
            .history
            .first()
            .map_or(&view.current, |past| &past.version);
        let shows_change = |base: &Arc<crate::nodes::Version>| {
            let diffs = nodes
                .iter()
                .map(|node| super::recover::node_diff(base, &view.current, node));
            Some(diffs.collect::<String>()).filter(|diff| !diff.is_empty())
        };
        // A refused saver has usually read the holder's text already, and is still shown the change.
        Ok(shows_change(view.base())
            .or_else(|| shows_change(oldest))
            .unwrap_or_default())
    }

    pub(super) fn stop_waiting(&self) -> Answer {
        self.daemon
            .fleet
            .transact(|step| crate::leases::stop_waiting(step, &self.who.session))?;
        done("stopped waiting", Vec::new())
    }

    pub(super) fn snapshot(&self, typed: &RepoPath) -> Answer {
        let (path, version) = self.file(typed)?;
        let (key, nodes) = (path.as_path().into(), refs(&path, &version));
        let blocked = self
            .daemon
            .fleet
            .transact(|step| crate::leases::snapshot(step, &self.who, &key, &nodes))?;
        let mut views = self.node_views(&path, &version);
        if let Some(owner) = self.daemon.fleet.peek(|step| {
            Some(
                crate::leases::peer_zone_over(step, &self.who.session, &path)?
                    .session
                    .clone(),
            )
        }) {
            views
                .iter_mut()
                .for_each(|view| view.holder = Some(owner.to_string()));
        }
        let (held, free) = views.into_iter().partition(|view| {
            view.holder
                .as_ref()
                .is_some_and(|holder| **holder != *self.who.session)
        });
        Ok(Reply::Snapshot(Snapshot {
            blocked,
            held,
            free,
        }))
    }

    pub(super) fn intent(&self, text: &str) -> Answer {
        let text = text.trim();
        if text.chars().count() > LONGEST_INTENT {
            return Err(Failure::Error(format!(
                "an intent has at most {LONGEST_INTENT} characters; say it in one line"
            )));
        }
        self.daemon.fleet.transact(|step| {
            crate::leases::set_intent(step, &self.who, (!text.is_empty()).then(|| text.to_owned()))
        })?;
        done(
            if text.is_empty() {
                "intent cleared"
            } else {
                "intent set"
            },
            Vec::new(),
        )
    }

    pub(super) fn start_run(
        &self,
        name: Option<String>,
        kind: Option<String>,
        intent: Option<String>,
        human: bool,
    ) -> Answer {
        let daemon = self.daemon;
        let who = daemon
            .sessions
            .start_run(self.caller.thread, name, kind, human, &daemon.policy())
            .map_err(Failure::Denied)?;
        let intent = intent
            .map(|intent| intent.chars().take(LONGEST_INTENT).collect())
            .or_else(|| who.intent.clone());
        let who = crate::sessions::Identity {
            intent,
            ..(*who).clone()
        };
        let party = crate::api::Party {
            session: who.session.to_string(),
            agent_kind: who.kind.clone(),
            intent: who.intent.clone(),
        };
        daemon.fleet.defer(move |step| {
            if human {
                crate::leases::greet(step, &who)
            } else {
                crate::leases::start_work(step, &who)
            }
        });
        let _ = daemon.fleet.refresh();
        Ok(Reply::Started(party))
    }

    /// Only the `leasefs run` that a session hangs on can end it.
    pub(super) fn end_run(&self, session: &str) -> Answer {
        let (name, process) = (session.to_owned(), self.who.process);
        self.daemon.reads.forget(session);
        self.daemon.fleet.defer(move |step| {
            if step
                .ledger
                .presence
                .get(&name)
                .is_some_and(|session| session.anchor == Some(process))
            {
                crate::leases::end_session(step, &name.as_str().into(), Resolution::Release);
            }
        });
        let _ = self.daemon.fleet.refresh();
        done("the session has ended", Vec::new())
    }

    pub(super) fn end_chat(&self) -> Answer {
        let who = Arc::clone(&self.who);
        self.daemon.sessions.chat_ended(&who);
        // A named session outlasts the chats that are held in it.
        if who.origin == Origin::Agent {
            self.daemon.fleet.defer(move |step| {
                crate::leases::end_session(step, &who.session, Resolution::Release)
            });
        }
        done("the chat has ended", Vec::new())
    }

    pub(super) fn tool(&self, id: String, running: bool, paths: &[RepoPath]) -> Answer {
        let (sessions, who) = (&self.daemon.sessions, Arc::clone(&self.who));
        if running {
            let paths: Vec<PathBuf> = paths
                .iter()
                .filter_map(|path| self.path(path).ok())
                .collect();
            sessions.tool_started(&who, &id, &paths);
        } else {
            sessions.tool_ended(&who, &id);
        }
        self.daemon
            .fleet
            .defer(move |step| crate::leases::set_tool(step, &who, &id, running));
        done("noted", Vec::new())
    }

    /// A foreseen refusal is a real one: both sides hear of it, and the text is kept. A foreseen
    /// grant takes nothing, since the tool may never run.
    pub(super) fn predict(&self, typed: &RepoPath, text: Option<Bytes>) -> Answer {
        let (daemon, who) = (self.daemon, &self.who);
        let Some(path) = self
            .path(typed)
            .ok()
            .map(|path| self.through_links(path))
            .filter(|path| daemon.is_leased(path))
        else {
            return done("it is not governed", Vec::new());
        };
        let view = daemon.view_for(&Attempt::new(Arc::clone(who), Base::Opened, false), &path)?;
        let Some(text) = text.map(|text| text::of_bytes(text.0)) else {
            daemon.ask(&path, |step| {
                Ok((
                    crate::leases::admit_removal(step, who, &path, false)?,
                    false,
                ))
            })?;
            return done("it may be removed", Vec::new());
        };
        // The tool may yet re-read the file, which would cure a stale copy; only holds are certain.
        let Ok(landing) = verdict::judge(&view.context(), Arc::clone(&text), &mut view.allocator())
            .or_else(|_| {
                verdict::judge(
                    &verdict::Context {
                        exact: true,
                        ..view.context()
                    },
                    Arc::clone(&text),
                    &mut view.allocator(),
                )
            })
        else {
            return done("nothing is known to stand in the way", Vec::new());
        };
        let stage = daemon.stage();
        let ruling = daemon
            .guard_policy(who, &path, view.current.text(), |allowed| allowed == &*text)
            .and_then(|()| {
                daemon.ask(&path, |step| {
                    let taken = crate::leases::admit(step, who, &path, &landing.changes, stage)?;
                    crate::leases::give_back(step, &who.session, &taken);
                    Ok(((), false))
                })
            });
        let draft = crate::daemon::refuse::Refused {
            view: Some(&view),
            text: &text,
            is_partial: false,
        };
        ruling.map_err(|stop| daemon.keep_draft(who, &path, stop, &draft))?;
        done("it would land", Vec::new())
    }

    pub(super) fn sweep(&self) -> Answer {
        let count = |step: &mut crate::leases::Transaction| step.ledger.presence.iter().count();
        let left = self.daemon.fleet.transact(|step| {
            crate::leases::expire(step);
            crate::leases::tidy(step);
            count(step)
        })?;
        done(
            format!("stale sessions and interest swept; {left} sessions are live"),
            Vec::new(),
        )
    }
}
