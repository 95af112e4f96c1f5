//! `log`: one entry a line, as text or JSON.

use std::io;
use std::process::ExitCode;

use leasefs_api::{Failure, LogEntry, LogQuery, Reply, Request, Scope};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::output::say;
use super::{Format, Outcome, connect};

const FOLLOW_BATCH: u32 = 1000;
const FOLLOW_STEP: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 200_000_000,
};

#[derive(clap::Args)]
pub struct Log {
    /// Keep printing entries as they are logged
    #[arg(short, long)]
    follow: bool,
    /// How many of the latest entries to show
    #[arg(short = 'n', long, value_name = "COUNT", default_value_t = 100)]
    limit: u32,
    /// Show only what this session did, and what was done to it
    #[arg(long)]
    session: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl Log {
    pub fn run(self) -> Outcome {
        let client = connect()?;
        let entries = |after, limit| {
            client.ask::<Vec<LogEntry>>(Request::Log(LogQuery {
                after,
                limit,
                scope: Scope {
                    session: self.session.clone(),
                    ..Scope::default()
                },
                ..LogQuery::default()
            }))
        };
        // Even with nothing to show, following starts from the last entry.
        let latest = entries(None, self.limit.max(1))?;
        if let Some(name) = self
            .session
            .as_deref()
            .filter(|_| latest.is_empty() && !self.follow)
        {
            return Err(Failure::Error(format!(
                "the log has no entries for a session {}; `leasefs status` lists the sessions",
                leasefs_api::printable(name)
            )));
        }
        if latest.is_empty() && !self.follow && !self.format.json {
            return self.format.show(&Reply::Log(latest));
        }
        if self.limit > 0 {
            self.print(&latest)?;
        }
        let mut last = latest.last().map_or(0, |entry| entry.id);
        while self.follow && still_read_after_a_pause() {
            let new = entries(Some(last), FOLLOW_BATCH)?;
            self.print(&new)?;
            last = new.last().map_or(last, |entry| entry.id);
        }
        Ok(ExitCode::SUCCESS)
    }

    fn print(&self, entries: &[LogEntry]) -> Result<(), Failure> {
        entries.iter().try_for_each(|entry| {
            if self.format.json {
                say(serde_json::json!(entry))
            } else {
                say(entry)
            }
        })
    }
}

/// Sleeps one step, or wakes when stdout's reader leaves, so that `log --follow | head` ends.
fn still_read_after_a_pause() -> bool {
    let stdout = io::stdout();
    let mut hangups = [PollFd::new(&stdout, PollFlags::empty())];
    !matches!(poll(&mut hangups, Some(&FOLLOW_STEP)), Ok(1))
}
