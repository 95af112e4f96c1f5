//! `pull`, which keeps everyone's uncommitted changes.

use leasefs_api::Reply;
use leasefs_client::git::Console;
use leasefs_client::pull::{self, Options};

use super::{Format, Outcome, connect};

#[derive(clap::Args)]
pub struct Pull {
    /// The remote to pull from [default: the branch's upstream]
    remote: Option<String>,
    /// Its branch; one that `commit --branch` made is updated in place of HEAD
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

impl Pull {
    pub fn run(self) -> Outcome {
        let fast_forward = self
            .ff_only
            .then_some("only")
            .or(self.no_ff.then_some("false"));
        let options = Options {
            remote: self.remote,
            branch: self.branch,
            rebase: self.rebase.or(self.no_rebase.then(|| "false".to_owned())),
            fast_forward: fast_forward.map(str::to_owned),
            prune: self.prune,
            quiet: self.quiet,
        };
        let done = pull::pull(&connect()?, &options, &Console::terminal())?;
        self.format.show(&Reply::Done(done))
    }
}
