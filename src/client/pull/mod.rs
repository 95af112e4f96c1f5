//! Pulls upstream's commits, and keeps everyone's uncommitted changes. Git fetches, and makes the
//! new HEAD away from the tree.

mod advance;
mod error;
pub(crate) mod interrupted;
mod way;

use std::fs;

use leasefs_api::{Done, RepoPath, printable, shell_word};

use crate::Client;
use crate::git::{Console, Git, GitError, IndexLock, Joined, Repository, ScratchTree};
use crate::sent::Sent;
pub use advance::advance;
pub use error::PullError;
use way::Way;

#[derive(Default)]
pub struct Options {
    /// By default the branch's upstream.
    pub remote: Option<String>,
    pub branch: Option<String>,
    /// In place of git's `pull.rebase`, with the same values.
    pub rebase: Option<String>,
    /// In place of git's `pull.ff`, with the same values.
    pub fast_forward: Option<String>,
    pub prune: bool,
    pub quiet: bool,
}

pub fn pull(client: &Client, options: &Options, console: &Console) -> Result<Done, PullError> {
    let repository = &Repository::of(client.root())?;
    let git = &repository.git;
    advance::require_ready(repository)?;
    let fetched = fetch(repository, options, console)?;
    // The remote `.` is this repository, so that pulls the branch itself into HEAD.
    let named = options
        .branch
        .as_deref()
        .filter(|_| options.remote.as_deref() != Some("."));
    if let Some(branch) = named.map(|it| it.strip_prefix("refs/heads/").unwrap_or(it))
        && git.current_branch().as_deref() != Some(branch)
        && Sent::of(repository, branch)?.is_some()
        && let Some(tip) = git.commit(&format!("refs/heads/{branch}"))
    {
        return update_branch(repository, options, [branch, &tip], &fetched);
    }

    // Whoever holds the index is the only one to commit, or to change branch.
    let lock = IndexLock::take(repository, console)?;
    let (old, branch) = (repository.head()?, git.current_branch());
    if git.is_ancestor(&fetched.commit, &old) {
        return Ok(said("Already up to date.".to_owned()));
    }
    let has_diverged = !git.is_ancestor(&old, &fetched.commit);
    let way = way::find(git, options, branch.as_deref(), has_diverged)?;
    let name = branch.as_deref().unwrap_or("HEAD");
    let new =
        join(repository, options, way, [name, &old], &fetched)?.map_err(PullError::Conflicts)?;
    let done = advance::move_head(client, repository, lock, [&old, &new], "pull: leasefs")?;

    let finish = |what: &str, arguments: &[&str]| {
        if !console
            .run(&mut git.command(arguments))
            .is_ok_and(|it| it.success())
        {
            console.say(format_args!(
                "leasefs: warning: the pull is done, but {what} failed"
            ));
        }
    };
    if !matches!(way, Way::Rebase { .. }) {
        finish(
            "git's post-merge hook",
            &["hook", "run", "--ignore-missing", "post-merge", "--", "0"],
        );
    }
    if is_set(git, "submodule.recurse") {
        finish(
            "`git submodule update`",
            &["submodule", "update", "--recursive", "--checkout"],
        );
    }
    Ok(done)
}

fn said(message: String) -> Done {
    Done {
        message,
        ..Done::default()
    }
}

fn is_set(git: &Git, key: &str) -> bool {
    (git.word(&["config", "--type=bool", "--get", key])).is_ok_and(|it| it == "true")
}

/// A branch that `commit --branch` made is one session's, so HEAD, which is everyone's, stays.
fn update_branch(
    repository: &Repository,
    options: &Options,
    [branch, tip]: [&str; 2],
    fetched: &Fetched,
) -> Result<Done, PullError> {
    let (git, name) = (&repository.git, printable(branch));
    if let Some(place) = repository.checked_out_in(branch)? {
        return Err(PullError::CheckedOut {
            branch: branch.to_owned(),
            place: RepoPath(place),
        });
    } else if git.is_ancestor(&fetched.commit, tip) {
        return Ok(said(format!("{name} is already up to date.")));
    }
    let way = way::find(
        git,
        options,
        Some(branch),
        !git.is_ancestor(tip, &fetched.commit),
    )?;
    let joined = join(repository, options, way, [branch, tip], fetched)?;
    let new = joined
        .map_err(|paths| PullError::BranchConflicts(shell_word(branch).to_string(), paths))?;
    git.run(&[
        "update-ref",
        "-m",
        "pull: leasefs",
        &format!("refs/heads/{branch}"),
        &new,
        tip,
    ])?;
    Ok(said(format!(
        "Updated the branch {name}. HEAD and the files are as they were, and your next \
         `leasefs commit --branch` adds to it."
    )))
}

struct Fetched {
    /// Its line of FETCH_HEAD.
    line: String,
    commit: String,
}

fn fetch(
    repository: &Repository,
    options: &Options,
    console: &Console,
) -> Result<Fetched, PullError> {
    let git = &repository.git;
    let merges = |name| git.setting(&format!("branch.{name}.merge"));
    if options.remote.is_none() && git.current_branch().and_then(merges).is_none() {
        return Err(PullError::NoUpstream);
    }
    let mut fetch = git.command(&["fetch"]);
    fetch
        .args(options.quiet.then_some("--quiet"))
        .args(options.prune.then_some("--prune"));
    let fetch = fetch.arg("--").args(&options.remote).args(&options.branch);
    if !console.run(fetch)?.success() {
        return Err(PullError::NotFetched);
    }
    let heads = fs::read(repository.git_dir.join("FETCH_HEAD")).unwrap_or_default();
    let heads = String::from_utf8_lossy(&heads);
    let for_merge = |line: &str| {
        let (id, _) = line.split_once("\t\t")?;
        Some(Fetched {
            line: format!("{line}\n"),
            commit: git.commit(id)?,
        })
    };
    heads
        .lines()
        .find_map(for_merge)
        .ok_or(PullError::NoUpstream)
}

/// Has git make the commit that the branch moves to from `old`.
fn join(
    repository: &Repository,
    options: &Options,
    way: Way,
    [branch, old]: [&str; 2],
    fetched: &Fetched,
) -> Result<Joined, GitError> {
    let (git, upstream) = (&repository.git, &*fetched.commit);
    let fork = || {
        git.word(&["merge-base", "--fork-point", "@{upstream}", old])
            .ok()
    };
    let fork = (options.remote.is_none() && matches!(way, Way::Rebase { .. }))
        .then(fork)
        .flatten();
    let command = match way {
        // Only the check of its signature is left for `git merge` to do.
        Way::FastForward if !is_set(git, "merge.verifySignatures") => {
            return Ok(Ok(upstream.to_owned()));
        }
        Way::FastForward => vec!["merge", "--ff-only", "FETCH_HEAD"],
        Way::Merge => vec![
            "merge",
            "--no-ff",
            "--no-edit",
            "--into-name",
            branch,
            "FETCH_HEAD",
        ],
        Way::Rebase { keeps_merges } => {
            let mut command = vec![
                "rebase",
                "--onto",
                upstream,
                fork.as_deref().unwrap_or(upstream),
            ];
            command.extend(keeps_merges.then_some("--rebase-merges"));
            command
        }
    };
    let scratch = ScratchTree::at(repository, old)?;
    scratch.set_fetched(&fetched.line)?;
    scratch.join(&command, &|_| None)
}
