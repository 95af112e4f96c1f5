//! What a commit takes. leasefs says whose each change is, and git which changes count.

use leasefs_api::wording::some_of;
use leasefs_api::{CommitPlan, RepoPath, Request, Unowned};

use super::{CommitError, Job};
use crate::files::{self, Files};
use crate::git::RawChange;

pub struct Work {
    pub session: String,
    pub head: Option<String>,
    /// The session's version of each file that it changed.
    pub files: Files,
    /// What it staged by name and no save shows, such as a submodule's commit or `git rm --cached`.
    pub staged: Vec<RawChange>,
    /// What comes along, and what is left out.
    pub notes: Vec<String>,
}

impl Work {
    pub fn of(job: &Job) -> Result<Self, CommitError> {
        let session = job.options.session.clone();
        let plan: CommitPlan = job.client.ask(Request::CommitPlan { session })?;
        if job.options.accept.is_some_and(|accept| !accept(&plan)) {
            return Err(CommitError::Changed);
        }
        let CommitPlan {
            files,
            mut notes,
            session,
            head,
            ..
        } = plan;
        let mut status = job.repository.status()?;
        let (files, hidden): (Files, Files) =
            files::planned(files).into_iter().partition(|(path, file)| {
                // A file that is there, out of the index and not listed as untracked is ignored.
                status.get(path).is_some_and(|it| {
                    file.is_none()
                        || it.is_unstaged
                        || !it.staged.iter().any(RawChange::is_deletion)
                })
            });
        let mut half_pulled = crate::pull::interrupted::paths(job.repository)?;
        half_pulled.retain(|path| files.contains_key(path));
        if !half_pulled.is_empty() {
            let paths = half_pulled.into_iter().map(|it| RepoPath(it).to_string());
            return Err(CommitError::HalfPulled(paths.collect()));
        }
        status.retain(|path, _| !files.contains_key(path));

        let mut unowned = Unowned::default();
        if !status.is_empty() {
            let paths = status.keys().map(|it| it.as_path().into()).collect();
            unowned = job.client.ask(Request::Unowned {
                session: session.clone(),
                paths,
            })?;
        }
        let mut staged = Vec::new();
        for path in &unowned.staged {
            let Some(file) = status.get_mut(&path.0) else {
                continue;
            };
            if let Some(entry) = file
                .staged
                .take_if(|it| it.is_deletion() || !file.is_unstaged)
            {
                staged.push(entry);
                status.remove(&path.0);
            }
        }

        let hidden = Vec::from_iter(hidden.into_keys().map(|it| RepoPath(it).to_string()));
        if !hidden.is_empty() {
            notes.push(format!(
                "Your edits of {} are left out, because git ignores them.",
                some_of(&hidden)
            ));
        }
        let left_out = unowned.paths.iter().filter(|it| status.contains_key(&it.0));
        let left_out = Vec::from_iter(left_out.map(RepoPath::to_string));
        if !left_out.is_empty() {
            notes.push(format!(
                "No session owns the changes to {}, so they are left out. If they are yours, `git add` \
                 them by name and commit again.",
                some_of(&left_out)
            ));
        }
        Ok(Self {
            session,
            head,
            files,
            staged,
            notes,
        })
    }
}
