//! `pull`: git fetches and makes the new HEAD away from the tree, and the engine then puts the
//! difference beneath everyone's work.

use std::fs;

use leasefs_api::{Done, Failure, Reply, RepoPath, Request};
use leasefs_client::Client;
use leasefs_client::git::{Git, IndexLock, Repository, not_run};
use leasefs_client::sent::Returned;
use leasefs_client::signals::Held;

use super::output::warn;
use super::{Format, Outcome, connect};

#[derive(clap::Args)]
pub struct Pull {
    /// The remote to pull from [default: the branch's upstream]
    remote: Option<String>,
    /// Its branch
    branch: Option<String>,
    /// Put local commits on top of upstream's [default: git's pull.rebase]
    #[arg(short, long, value_name = "HOW", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = ["true", "false", "merges"])]
    rebase: Option<String>,
    /// Merge local commits with upstream's
    #[arg(long, conflicts_with = "rebase")]
    no_rebase: bool,
    /// Stop if there are local commits [default: git's pull.ff]
    #[arg(long)]
    ff_only: bool,
    /// Make a merge commit even where none is needed
    #[arg(long, conflicts_with = "ff_only")]
    no_ff: bool,
    /// Forget the remote's branches that are gone
    #[arg(short, long)]
    prune: bool,
    /// Have git say less
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    format: Format,
}

/// How upstream's commits and ours come together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Way {
    FastForward,
    Merge,
    Rebase { keeps_merges: bool },
}

fn is_false(setting: &str) -> bool {
    matches!(&*setting.to_lowercase(), "false" | "no" | "off" | "0")
}

/// As `git pull` chooses from its `rebase` and `ff` settings.
fn choose(rebase: Option<&str>, ff: Option<&str>, has_diverged: bool) -> Result<Way, &'static str> {
    let rebase = rebase.map(|it| (!is_false(it)).then_some(matches!(it, "merges" | "m")));
    match (rebase, ff) {
        (_, Some("only")) if has_diverged => Err("only a fast-forward is allowed"),
        (Some(Some(keeps_merges)), _) if has_diverged => Ok(Way::Rebase { keeps_merges }),
        (None | Some(None), Some(ff)) if is_false(ff) => Ok(Way::Merge),
        _ if !has_diverged => Ok(Way::FastForward),
        (None, None) => Err("git's pull.rebase does not say what to do"),
        _ => Ok(Way::Merge),
    }
}

fn unchanged(cause: impl std::fmt::Display) -> String {
    format!("nothing was pulled: {cause}")
}

fn error(cause: impl std::fmt::Display) -> Failure {
    Failure::Error(unchanged(cause))
}

impl Pull {
    pub fn run(self) -> Outcome {
        let client = connect()?;
        let repository = Repository::of(client.root())?;
        let git = &repository.git;
        if let Some(what) = repository.unfinished() {
            return Err(error(format_args!(
                "a {what} is under way; finish or abort it with git"
            )));
        }
        if !repository.prefix.as_os_str().is_empty() {
            return Err(error(
                "only a part of the working tree is mounted; use `git pull`",
            ));
        }
        repository.head()?;
        repository.require_writable("pull")?;
        let (fetched, upstream) = self.fetch(&repository)?;

        // Whoever holds the index is the only one to commit, or to change branch.
        let (signals, lock) = IndexLock::take(&repository.git_dir.join("index"))?;
        let old = repository.head()?;
        if git.is_ancestor(&upstream, &old) {
            let message = "Already up to date.".to_owned();
            return self.format.show(&Reply::Done(Done {
                message,
                targets: Vec::new(),
                way_back: None,
            }));
        }
        let way = self.way(git, !git.is_ancestor(&old, &upstream))?;
        let new = match way {
            Way::FastForward => upstream,
            _ => self.reconcile(&repository, way, [&old, &upstream], &fetched, &signals)?,
        };
        let done = move_head(&client, &repository, [&old, &new])?;
        lock.catch_up(git, [&old, &new])?;
        git.run(&["update-ref", "ORIG_HEAD", &old])?;
        make_submodule_folders(&repository, [&old, &new])?;
        if !matches!(way, Way::Rebase { .. }) {
            let mut hook =
                git.command(&["hook", "run", "--ignore-missing", "post-merge", "--", "0"]);
            if !signals.supervise(&mut hook).is_ok_and(|it| it.success()) {
                warn("the pull is done, but git's post-merge hook failed");
            }
        }
        self.format.show(&done)
    }

    /// Gives the line of FETCH_HEAD that is for merging, and its commit.
    fn fetch(&self, repository: &Repository) -> Result<(String, String), Failure> {
        let no_upstream = || {
            error(
                "there is no upstream branch; name one (`leasefs pull origin main`), or set it with \
                 `git branch --set-upstream-to`",
            )
        };
        let git = &repository.git;
        let merges = |name| git.setting(&format!("branch.{name}.merge"));
        if self.remote.is_none() && current_branch(git).and_then(merges).is_none() {
            return Err(no_upstream());
        }
        let mut fetch = git.command(&["fetch"]);
        fetch
            .args(self.quiet.then_some("--quiet"))
            .args(self.prune.then_some("--prune"));
        let fetch = fetch.arg("--").args(&self.remote).args(&self.branch);
        if !fetch.status().map_err(not_run)?.success() {
            return Err(error("git could not fetch, for the reason above"));
        }
        let heads = fs::read(repository.git_dir.join("FETCH_HEAD")).unwrap_or_default();
        let heads = String::from_utf8_lossy(&heads);
        let for_merge = |line: &str| {
            let (id, _) = line.split_once("\t\t")?;
            Some((format!("{line}\n"), git.commit(id)?))
        };
        heads.lines().find_map(for_merge).ok_or_else(no_upstream)
    }

    fn way(&self, git: &Git, has_diverged: bool) -> Result<Way, Failure> {
        let asked = self
            .rebase
            .clone()
            .or(self.no_rebase.then(|| "false".to_owned()));
        let of_branch = || git.setting(&format!("branch.{}.rebase", current_branch(git)?));
        let rebase = (asked.clone().or_else(of_branch)).or_else(|| git.setting("pull.rebase"));
        let ff = match (self.ff_only, self.no_ff) {
            (true, _) => Some("only".to_owned()),
            (_, true) => Some("false".to_owned()),
            _ => git
                .setting("pull.ff")
                .filter(|it| it != "only" || asked.is_none()),
        };
        choose(rebase.as_deref(), ff.as_deref(), has_diverged).map_err(|why| {
            error(format_args!(
                "HEAD and upstream both have new commits, and {why}; run `leasefs pull --rebase` or \
                 `leasefs pull --no-rebase`"
            ))
        })
    }

    /// Merges or rebases in a scratch working tree, and gives the commit that comes of it.
    fn reconcile(
        &self,
        repository: &Repository,
        way: Way,
        [old, upstream]: [&str; 2],
        fetched: &str,
        signals: &Held,
    ) -> Result<String, Failure> {
        let side = repository.side_head(old)?;
        let top = tempfile::tempdir().map_err(Failure::from_error)?;
        let git = Git::in_tree(side.path(), top.path()).with_index(&side.path().join("index"));
        git.run(&["read-tree", "--reset", "-u", old])?;
        // Hooks would find none of the ignored files there, and git's advice is about that tree.
        let mut command = git.command(&[
            "-c",
            "core.hooksPath=/dev/null",
            "-c",
            "rebase.updateRefs=false",
        ]);
        if let Way::Rebase { keeps_merges } = way {
            let fork = || {
                repository
                    .git
                    .word(&["merge-base", "--fork-point", "@{upstream}", old])
                    .ok()
            };
            let fork = self.remote.is_none().then(fork).flatten();
            command
                .arg("rebase")
                .args(keeps_merges.then_some("--rebase-merges"));
            command.args(["--onto", upstream, fork.as_deref().unwrap_or(upstream)]);
        } else {
            fs::write(side.path().join("FETCH_HEAD"), fetched).map_err(Failure::from_error)?;
            let name = current_branch(&repository.git).unwrap_or_else(|| "HEAD".to_owned());
            command.args([
                "merge",
                "--no-ff",
                "--no-edit",
                "--into-name",
                &name,
                "FETCH_HEAD",
            ]);
        }
        let said = side.path().join("said");
        let log = fs::File::create(&said).map_err(Failure::from_error)?;
        command
            .stdout(log.try_clone().map_err(Failure::from_error)?)
            .stderr(log);
        if signals.supervise(&mut command).map_err(not_run)?.success() {
            return git.word(&["rev-parse", "HEAD"]);
        }
        let conflicts = git.paths(&["diff", "-z", "--name-only", "--diff-filter=U"])?;
        let conflicts: Vec<_> = conflicts
            .into_iter()
            .map(|it| RepoPath(it).to_string())
            .collect();
        if conflicts.is_empty() {
            let said = fs::read_to_string(said).unwrap_or_default();
            return Err(error(format_args!("git says: {}", said.trim())));
        }
        Err(Failure::Denied(unchanged(format_args!(
            "upstream conflicts with local commits in {}; once the work in those files is committed, \
             run `git pull` and resolve it",
            conflicts.join(", ")
        ))))
    }
}

fn current_branch(git: &Git) -> Option<String> {
    let reference = git.word(&["symbolic-ref", "-q", "HEAD"]).ok()?;
    reference.strip_prefix("refs/heads/").map(str::to_owned)
}

/// The files first, since only they can be refused.
fn move_head(
    client: &Client,
    repository: &Repository,
    [old, new]: [&str; 2],
) -> Result<Reply, Failure> {
    let pull = |from: &str, to: &str, returned| {
        let (from, to) = (from.to_owned(), to.to_owned());
        client.call(Request::Pull { from, to, returned })
    };
    let Returned { files, finished } = Returned::between(repository, [old, new])?;
    let done = pull(old, new, files)?;
    if let Err(failure) =
        repository
            .git
            .run(&["update-ref", "-m", "pull: leasefs", "HEAD", new, old])
    {
        pull(new, old, Vec::new())?;
        return Err(error(failure));
    }
    finished.iter().for_each(|it| it.forget(repository));
    Ok(done)
}

/// Without its empty folder, git takes a new submodule for a deleted one.
fn make_submodule_folders(repository: &Repository, [old, new]: [&str; 2]) -> Result<(), Failure> {
    let arguments = ["diff-tree", "-r", "-z", "--diff-filter=AT", old, new];
    for [change, path] in repository.git.paths(&arguments)?.as_chunks().0 {
        if change.to_string_lossy().split(' ').nth(1) == Some("160000") {
            fs::create_dir_all(repository.top.join(path)).map_err(Failure::from_error)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gits_settings_choose_the_way() {
        let rebase = |keeps_merges| Some(Way::Rebase { keeps_merges });
        for (settings, when_behind, when_diverged) in [
            ((None, None), Way::FastForward, None),
            ((Some("true"), None), Way::FastForward, rebase(false)),
            (
                (Some("merges"), Some("false")),
                Way::FastForward,
                rebase(true),
            ),
            ((Some("false"), None), Way::FastForward, Some(Way::Merge)),
            ((None, Some("true")), Way::FastForward, Some(Way::Merge)),
            ((None, Some("false")), Way::Merge, Some(Way::Merge)),
            ((Some("true"), Some("only")), Way::FastForward, None),
        ] {
            let ways = [false, true].map(|it| choose(settings.0, settings.1, it).ok());
            assert_eq!(ways, [Some(when_behind), when_diverged], "{settings:?}");
        }
    }
}
