//! Pulls upstream's commits, and keeps everyone's uncommitted changes. Git fetches, and makes the
//! new HEAD away from the tree.

mod advance;
mod error;
mod way;

use std::fs;

use leasefs_api::{Done, RepoPath};

use crate::Client;
use crate::git::{Console, Git, IndexLock, Repository};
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
    let (fetched, upstream) = fetch(repository, options, console)?;

    // Whoever holds the index is the only one to commit, or to change branch.
    let lock = IndexLock::take(repository, console)?;
    let old = repository.head()?;
    if git.is_ancestor(&upstream, &old) {
        let message = "Already up to date.".to_owned();
        return Ok(Done {
            message,
            ..Done::default()
        });
    }
    let has_diverged = !git.is_ancestor(&old, &upstream);
    let way = way::find(git, options, git.current_branch().as_deref(), has_diverged)?;
    let new = match way {
        Way::FastForward => upstream,
        _ => reconcile(repository, options, way, [&old, &upstream], &fetched)?,
    };
    let done = advance::move_head(client, repository, lock, [&old, &new], "pull: leasefs")?;
    if !matches!(way, Way::Rebase { .. }) {
        let mut hook = git.command(&["hook", "run", "--ignore-missing", "post-merge", "--", "0"]);
        if !console.run(&mut hook).is_ok_and(|it| it.success()) {
            console.say("leasefs: warning: the pull is done, but git's post-merge hook failed");
        }
    }
    Ok(done)
}

/// Gives the line of FETCH_HEAD that is for merging, and its commit.
fn fetch(
    repository: &Repository,
    options: &Options,
    console: &Console,
) -> Result<(String, String), PullError> {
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
        Some((format!("{line}\n"), git.commit(id)?))
    };
    heads
        .lines()
        .find_map(for_merge)
        .ok_or(PullError::NoUpstream)
}

/// Merges or rebases in a scratch working tree, and gives the commit that comes of it.
fn reconcile(
    repository: &Repository,
    options: &Options,
    way: Way,
    [old, upstream]: [&str; 2],
    fetched: &str,
) -> Result<String, PullError> {
    let side = repository.side_head(old)?;
    let top = tempfile::tempdir()?;
    let git = Git::in_tree(side.path(), top.path()).with_index(&side.path().join("index"));
    git.run(&["read-tree", "--reset", "-u", old])?;
    // Hooks would find none of the ignored files there.
    let git = git.with_settings(&["core.hooksPath=/dev/null", "rebase.updateRefs=false"]);
    let joined = if let Way::Rebase { keeps_merges } = way {
        let fork = || {
            repository
                .git
                .word(&["merge-base", "--fork-point", "@{upstream}", old])
                .ok()
        };
        let fork = options.remote.is_none().then(fork).flatten();
        let mut arguments = vec![
            "rebase",
            "--onto",
            upstream,
            fork.as_deref().unwrap_or(upstream),
        ];
        arguments.extend(keeps_merges.then_some("--rebase-merges"));
        git.run(&arguments)
    } else {
        fs::write(side.path().join("FETCH_HEAD"), fetched)?;
        let name = repository
            .git
            .current_branch()
            .unwrap_or_else(|| "HEAD".to_owned());
        git.run(&[
            "merge",
            "--no-ff",
            "--no-edit",
            "--into-name",
            &name,
            "FETCH_HEAD",
        ])
    };
    let conflicts = git.paths(&["diff", "-z", "--name-only", "--diff-filter=U"])?;
    if !conflicts.is_empty() {
        return Err(PullError::Conflicts(
            conflicts
                .into_iter()
                .map(|it| RepoPath(it).to_string())
                .collect(),
        ));
    }
    joined?;
    Ok(git.word(&["rev-parse", "HEAD"])?)
}
