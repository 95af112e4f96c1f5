//! One engine, as a child process.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ExitStatus};
use std::sync::Arc;
use std::time::Duration;

use leasefs_api::wording::outages;
use leasefs_mount::protocol::VERSION;

use super::binary::Binary;
use crate::link::{FrontEnd, Notice, Notices, Startup};

const VERSION_PATIENCE: Duration = Duration::from_secs(10);
/// The first start after an upgrade may have to migrate the state.
const START_PATIENCE: Duration = Duration::from_secs(60);
/// An engine that has closed its link is on its way out.
pub const EXIT_LAG: Duration = Duration::from_millis(500);

/// Dropping it kills it. Errors are sentences about "it".
pub struct EngineProcess {
    child: Child,
    pub link: Arc<FrontEnd>,
}

impl EngineProcess {
    /// The engine touches nothing until it is greeted. It dies with the thread that calls this.
    pub fn spawn(binary: &Binary) -> Result<(Self, Notices), String> {
        let spawn = || {
            let (link, notices, [input, output]) = FrontEnd::open()?;
            let child = (binary.command().arg("engine").current_dir("/"))
                .stdin(OwnedFd::from(input))
                .stdout(OwnedFd::from(output))
                // Ctrl-C on a foreground mount is for the front, which goes on serving for a while.
                .process_group(0)
                .spawn()?;
            let link = Arc::new(link);
            io::Result::Ok((Self { child, link }, notices))
        };
        let (mut engine, mut notices) = spawn().map_err(|error| outages::cannot_run(&error))?;
        match notices.version(VERSION_PATIENCE) {
            Ok(Some(VERSION)) => Ok((engine, notices)),
            Ok(Some(other)) => Err(outages::other_protocol(other, VERSION)),
            Ok(None) => Err(outages::SLOW_START.to_owned()),
            Err(_) => Err(engine.end(EXIT_LAG).description),
        }
    }

    /// Gives what the engine says once it is ready or has given up. `other` gets earlier notices.
    pub fn greet(
        &mut self,
        startup: &Startup,
        notices: &mut Notices,
        other: impl Fn(Notice),
    ) -> Result<Result<Vec<String>, String>, String> {
        // If it has died, its notices end too.
        let _ = self.link.greet(startup);
        loop {
            match notices.next(START_PATIENCE) {
                Ok(Some(Notice::Ready(outcome))) => return Ok(outcome),
                Ok(Some(notice)) => other(notice),
                Ok(None) => return Err(outages::SLOW_START.to_owned()),
                Err(_) => return Err(self.end(EXIT_LAG).description),
            }
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Kills it unless it exits within `patience`.
    pub fn end(&mut self, patience: Duration) -> Exit {
        let ended = || self.child.try_wait().transpose();
        leasefs_mount::poll(patience, Duration::from_millis(1), ended);
        let has_exited = matches!(self.child.try_wait(), Ok(Some(_)));
        let _ = self.child.kill();
        let status = self.child.wait();
        let signal = status.as_ref().ok().and_then(ExitStatus::signal);
        Exit {
            was_killed: has_exited && matches!(signal, Some(libc::SIGKILL | libc::SIGTERM)),
            description: status.map_or_else(outages::ended, outages::ended),
        }
    }
}

impl Drop for EngineProcess {
    fn drop(&mut self) {
        self.end(Duration::ZERO);
    }
}

pub struct Exit {
    /// By someone other than the front.
    pub was_killed: bool,
    pub description: String,
}
