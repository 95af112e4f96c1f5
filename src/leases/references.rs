//! What leases alone miss: one session's edit calls what another's has broken.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::edits::Edit;
use super::holding::NodeRef;
use super::ledger::Step;
use super::notices::Note;
use super::rows::{Row, key};
use crate::api::{Kind, LogEntry, RepoPath, shell_word};
use crate::policy::Mode;

/// A name that a node calls.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Callee {
    pub name: String,
    /// The caller's own file defines the name, so another file's function of that name is not meant.
    pub is_local: bool,
}

impl Callee {
    fn may_mean(&self, caller: &NodeRef, callee: &NodeRef) -> bool {
        caller.path == callee.path
            || (!self.is_local && family(&caller.address) == family(&callee.address))
    }
}

/// Languages whose files call each other.
fn family(address: &str) -> &str {
    match address.split(':').next().unwrap_or_default() {
        "ts" | "tsx" => "js",
        "cpp" => "c",
        "kt" => "java",
        other => other,
    }
}

/// `login` for `py:a.py::Service.login`, with any overload or repeat marker dropped.
pub fn bare_name(address: &str) -> &str {
    let name = address.split_once("::").map_or("", |(_, name)| name);
    let name = name.split(['(', '#', '~']).next().unwrap_or(name);
    name.rsplit(['.', ':']).next().unwrap_or(name)
}

impl Step<'_> {
    /// Whether any call could raise a notice.
    pub fn calls_matter(&self) -> bool {
        self.policy.include_callers
            || self
                .ledger
                .edits
                .iter()
                .any(|edit| edit.uncommitted && edit.breaks.is_some())
    }

    /// Stores what the changed nodes of a file call, by node id.
    pub fn record_calls(&mut self, path: &RepoPath, calls: &HashMap<String, Vec<Callee>>) {
        for edit in self
            .edits_here(path)
            .into_iter()
            .filter(|edit| edit.uncommitted)
        {
            let calls = calls.get(&edit.node.id).cloned().unwrap_or_default();
            self.ledger
                .edits
                .update(&edit.key(), |edit| edit.calls = calls);
        }
    }

    /// Tells both sides of each pair of caller and callee that involves one of these files.
    pub fn check_references(&mut self, paths: &BTreeSet<RepoPath>) {
        let uncommitted = || self.ledger.edits.iter().filter(|edit| edit.uncommitted);
        let mut callees: HashMap<&str, Vec<(Kind, &str, &NodeRef)>> = HashMap::new();
        for edit in uncommitted() {
            if let Some(name) = &edit.breaks {
                callees.entry(name).or_default().push((
                    Kind::BrokenReference,
                    &edit.session,
                    &edit.node,
                ));
            }
        }
        if self.policy.include_callers {
            for lease in self
                .ledger
                .leases
                .iter()
                .filter(|lease| self.is_live(lease))
            {
                callees
                    .entry(bare_name(&lease.node.address))
                    .or_default()
                    .push((Kind::Collision, &lease.session, &lease.node));
            }
        }
        let mut pairs = Vec::new();
        for caller in uncommitted().filter(|_| !callees.is_empty()) {
            for call in &caller.calls {
                for (kind, session, callee) in callees.get(call.name.as_str()).into_iter().flatten()
                {
                    let is_news = paths.contains(&caller.node.path) || paths.contains(&callee.path);
                    if is_news && caller.session != *session && call.may_mean(&caller.node, callee)
                    {
                        pairs.push((
                            *kind,
                            caller.clone(),
                            call.name.clone(),
                            (*session).to_owned(),
                            (*callee).clone(),
                        ));
                    }
                }
            }
        }
        for (kind, caller, name, owner, callee) in pairs {
            self.report_call(kind, &caller, &name, &owner, &callee);
        }
    }

    fn report_call(
        &mut self,
        kind: Kind,
        caller: &Edit,
        name: &str,
        owner: &str,
        callee: &NodeRef,
    ) {
        if kind == Kind::Collision && self.mode_of_holder(owner) == Mode::Silent {
            return;
        }
        let what = if kind == Kind::Collision {
            "is working on"
        } else {
            "renamed, deleted or gave a new signature"
        };
        let detail = format!(
            "an edit by {} in {} calls {name}, which {owner} {what} ({})",
            caller.session, caller.node.address, callee.address
        );
        let mut is_news = false;
        for (to, from) in [(caller.session.as_str(), owner), (owner, &caller.session)] {
            let action = format!(
                "check the call against {}, and agree by `leasefs send {} \"...\"`",
                callee.path,
                shell_word(from)
            );
            let note = Note::new(kind, detail.clone(), action)
                .from(from)
                .about(&callee.id);
            is_news |= self.notify(to, note.once(key(&[from, &callee.id, &caller.node.id])));
        }
        if is_news {
            self.log(LogEntry {
                peer_agent: Some(self.party(owner)),
                node_id: Some(callee.id.clone()),
                path: Some(callee.path.clone()),
                ..self.entry(kind, &caller.session, detail)
            });
        }
    }
}
