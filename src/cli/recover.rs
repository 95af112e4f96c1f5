//! `drafts`, `retry`, `diff`, `undo`, `adopt` and `sync`.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use leasefs_api::{DraftText, RepoPath, Request, UndoScope, printable_lines};

use super::output::{say, write_out};
use super::{Format, Outcome, connect, repo_path};

#[derive(clap::Args)]
pub struct Drafts {
    /// Show this one, as a diff
    #[arg(conflicts_with_all = ["replaced", "path", "limit"])]
    id: Option<u64>,
    /// Print the whole file as it was kept, in place of the diff
    #[arg(long, requires = "id", conflicts_with = "json")]
    text: bool,
    /// List versions that later saves replaced, in place of refused saves
    #[arg(long)]
    replaced: bool,
    /// List only this file's
    #[arg(long, value_name = "FILE", value_parser = repo_path())]
    path: Option<RepoPath>,
    /// How many of the newest to list
    #[arg(short = 'n', long, value_name = "COUNT", default_value_t = 50)]
    limit: u32,
    #[command(flatten)]
    format: Format,
}

impl Drafts {
    pub fn run(self) -> Outcome {
        match self.id {
            Some(id) if self.text => print_text(id),
            Some(id) => self.format.call(Request::Draft { id }),
            None => self.format.call(Request::Drafts {
                replaced: self.replaced,
                path: self.path,
                limit: self.limit,
            }),
        }
    }
}

/// A file or a pipe gets the exact bytes; a terminal gets none that could drive it.
fn print_text(id: u64) -> Outcome {
    let DraftText { text, .. } = connect()?.ask(Request::Draft { id })?;
    if io::stdout().is_terminal() {
        say(printable_lines(&String::from_utf8_lossy(&text.0)))?;
    } else {
        write_out(&text.0)?;
    }
    Ok(ExitCode::SUCCESS)
}

#[derive(clap::Args)]
pub struct Purge {
    /// Take the secret out of it first, since the file as it is now stays
    #[arg(value_parser = repo_path())]
    file: RepoPath,
    #[command(flatten)]
    format: Format,
}

impl Purge {
    pub fn run(self) -> Outcome {
        self.format.call(Request::Purge { path: self.file })
    }
}

#[derive(clap::Args)]
pub struct Retry {
    /// From `leasefs drafts` [default: your last refused save]
    id: Option<u64>,
    /// Save it as written, even where that reverts a peer's change; leases still apply
    #[arg(long)]
    exact: bool,
    /// Bring back all that one session replaced, from ID up to this one
    #[arg(long, value_name = "LAST_ID", requires = "id")]
    through: Option<u64>,
    #[command(flatten)]
    format: Format,
}

impl Retry {
    pub fn run(self) -> Outcome {
        let Self {
            id,
            exact,
            through,
            format,
        } = self;
        format.call(Request::Retry { id, exact, through })
    }
}

#[derive(clap::Args)]
pub struct Diff {
    /// Show only this session's changes
    #[arg(long)]
    session: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl Diff {
    pub fn run(self) -> Outcome {
        let Self { session, format } = self;
        format.call(Request::Diff { session })
    }
}

#[derive(clap::Args)]
pub struct Undo {
    /// Take back your edits to this node, file, folder or glob [default: your last save]
    #[arg(value_parser = repo_path())]
    target: Option<RepoPath>,
    /// Take back all your uncommitted edits
    #[arg(long, conflicts_with = "target")]
    all: bool,
    /// Discard this session's work instead; only a person can, while it is live
    #[arg(long, requires = "all")]
    session: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl Undo {
    pub fn run(self) -> Outcome {
        self.format.call(Request::Undo(match self.target {
            Some(target) => UndoScope::Target(target),
            None if self.all => self.session.map_or(UndoScope::All, UndoScope::Session),
            None => UndoScope::LastSave,
        }))
    }
}

#[derive(clap::Args)]
pub struct Adopt {
    /// From `leasefs status`; only a person can take a live session's work
    session: String,
    #[command(flatten)]
    format: Format,
}

impl Adopt {
    pub fn run(self) -> Outcome {
        let Self { session, format } = self;
        format.call(Request::Adopt { session, to: None })
    }
}

#[derive(clap::Args)]
pub struct Sync {
    /// A file or a folder [default: the whole checkout]
    #[arg(value_parser = repo_path(), value_hint = clap::ValueHint::AnyPath)]
    path: Option<RepoPath>,
    #[command(flatten)]
    format: Format,
}

impl Sync {
    pub fn run(self) -> Outcome {
        self.format.call(Request::Sync { path: self.path })
    }
}
