//! `nodes` and `report`.

use std::time::Duration;

use leasefs_api::{Reply, RepoPath, Request, Status};
use leasefs_client::workspace;

use super::{Format, Outcome, parse_duration, repo_path};

#[derive(clap::Args)]
pub struct Nodes {
    #[arg(value_parser = repo_path(), value_hint = clap::ValueHint::FilePath)]
    file: RepoPath,
    #[command(flatten)]
    format: Format,
}

impl Nodes {
    pub fn run(self) -> Outcome {
        self.format.call(Request::Nodes { path: self.file })
    }
}

#[derive(clap::Args)]
pub struct Report {
    /// How far back to count, such as 90m or 7d
    #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = parse_duration)]
    window: Duration,
    #[command(flatten)]
    format: Format,
}

impl Report {
    pub fn run(self) -> Outcome {
        let Self { window, format } = self;
        format.call(Request::Report { window })
    }
}

pub fn status(format: Format) -> Outcome {
    let client = super::connect()?;
    let mut status: Status = client.ask(Request::Status)?;
    leasefs_client::sent::mark(&client, &mut status);
    status.warnings.extend(workspace::ungoverned(client.root()));
    format.show(&Reply::Status(status))
}
