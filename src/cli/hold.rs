//! `release`, `wait`, `snapshot` and `intent`.

use std::time::Duration;

use leasefs_api::{Reply, RepoPath, Request};

use super::{Format, Outcome, Target, connect, parse_duration, repo_path};

#[derive(clap::Args)]
pub struct Release {
    /// A node, a file, a folder or a quoted glob [default: everything you hold]
    #[arg(value_parser = repo_path())]
    target: Option<RepoPath>,
    /// Break a peer's lease; only a person may
    #[arg(long, requires = "target")]
    force: bool,
    #[command(flatten)]
    format: Format,
}

impl Release {
    pub fn run(self) -> Outcome {
        self.format.call(Request::Release {
            target: self.target,
            force: self.force,
        })
    }
}

#[derive(clap::Args)]
pub struct Wait {
    /// Give up with exit code 3 after this long
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    wanted: Target,
}

impl Wait {
    pub fn run(self) -> Outcome {
        let Target { target, format } = self.wanted;
        format.show(&Reply::Wait(connect()?.wait(
            &target,
            self.timeout,
            || false,
        )?))
    }
}

#[derive(clap::Args)]
pub struct Snapshot {
    #[arg(value_parser = repo_path(), value_hint = clap::ValueHint::FilePath)]
    file: RepoPath,
    #[command(flatten)]
    format: Format,
}

impl Snapshot {
    pub fn run(self) -> Outcome {
        self.format.call(Request::Snapshot { path: self.file })
    }
}

#[derive(clap::Args)]
pub struct Intent {
    /// One line, which peers see when they meet your leases
    #[arg(required = true)]
    text: Vec<String>,
    #[command(flatten)]
    format: Format,
}

impl Intent {
    pub fn run(self) -> Outcome {
        let text = self.text.join(" ");
        self.format.call(Request::Intent { text })
    }
}
