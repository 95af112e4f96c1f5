//! Moves a session's uncommitted work out of a shared checkout, into a new workspace.

use std::collections::BTreeSet;

use leasefs_api::{CommitPlan, RepoPath, Request, UndoScope, shell_word};

use super::{Error, Project, Take};
use crate::Client;
use crate::files::{self, Files};
use crate::sent::{Sent, merge};

pub struct Taken {
    client: Client,
    session: Option<String>,
    /// As they are to be in the workspace.
    pub files: Files,
    pub notes: Vec<String>,
}

impl Taken {
    /// Carries the work over to `commit`, at which `branch` is or will be. Nothing is changed yet.
    pub fn plan(project: &Project, take: &Take, branch: &str, commit: &str) -> Result<Self, Error> {
        let session = match take {
            Take::Own => None,
            Take::Session(name) => Some(name.clone()),
        };
        let (client, here) = (Client::find_from(&project.here.top)?, &project.here);
        let request = Request::CommitPlan {
            session: session.clone(),
        };
        let plan: CommitPlan = client.ask(request)?;
        let (work, mut notes) = (files::planned(plan.files), plan.notes);
        let paths = BTreeSet::from_iter(work.keys().cloned());
        let at_head = here.files_at(&plan.head.map_or_else(|| here.head(), Ok)?, &paths)?;
        let at_start = here.files_at(commit, &paths)?;
        let sent = Sent::of(here, branch)?.map(|it| it.changes(here));
        let sent = sent.transpose()?.unwrap_or_default();
        let mut files = Files::new();
        for (path, wanted) in work {
            let [head, start] = [&at_head, &at_start].map(|it| it.get(&path).cloned().flatten());
            // What the session has committed to the branch is no conflict with its later changes.
            let base = sent.get(&path).map_or(&head, |[_, after]| after);
            let Some(file) = merge(&path, [base, &wanted, &start]) else {
                return Err(Error::TakeConflict(RepoPath(path)));
            };
            files.insert(path, file);
        }
        if files.is_empty() {
            notes.push(format!("{} has no uncommitted work to take", plan.session));
        }
        Ok(Self {
            client,
            session,
            files,
            notes,
        })
    }

    /// Takes the work out of the shared checkout, once the workspace has it. Gives the notes.
    pub fn withdraw(mut self) -> Vec<String> {
        let session = self.session.as_deref().map(shell_word);
        let scope = self.session.map_or(UndoScope::All, UndoScope::Session);
        if !self.files.is_empty()
            && let Err(failure) = self.client.call(Request::Undo(scope))
        {
            let option = session
                .map(|it| format!(" --session {it}"))
                .unwrap_or_default();
            self.notes.push(format!(
                "the workspace has the work, but so does the shared checkout; take it out there \
                 with `leasefs undo --all{option}`, which has just failed: {failure}"
            ));
        }
        self.notes
    }
}
