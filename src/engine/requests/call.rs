//! One request, who made it from where, and the forms that its answer takes.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use leasefs_api::wording::answers::Success;
use leasefs_api::wording::errors::Denial;
use leasefs_api::{Failure, LogQuery, Reply, RepoPath, Review};
use leasefs_host::sessions::Identity;
use leasefs_mount::protocol::Effect;

use crate::checkout::Checkout;
use crate::state::grants::Grant;
use crate::world::{Access, User};

pub struct Call<'a> {
    pub checkout: &'a mut Checkout,
    pub who: Arc<Identity>,
    pub user: User,
    /// The mount point as the client sees it.
    pub root: RepoPath,
    /// The client's working directory, relative to `root`.
    pub directory: RepoPath,
    /// The files whose turns the front holds for this request.
    pub turns: Vec<PathBuf>,
    /// An earlier engine may have carried it out, and died before it answered.
    pub is_repeat: bool,
    pub review: Option<Review>,
    /// For the preview, if there is to be one.
    pub notes: Vec<String>,
}

/// A question for the log, which may be slow to answer and so is left to the server.
#[derive(Debug)]
pub enum Question {
    Entries(LogQuery),
    Report {
        window: Duration,
        to: Timestamp,
    },
    Trends {
        window: Duration,
        to: Timestamp,
        buckets: u32,
    },
}

pub enum Answer {
    Reply(Reply),
    /// The reply holds once the effects have been carried out.
    Edit(Grant, Vec<Effect>, Reply),
    /// Ask again after this long, holding these turns.
    Again(Duration, Vec<PathBuf>),
    FromLog(Question),
}

pub type Answered = Result<Answer, Failure>;

impl From<Reply> for Answer {
    fn from(reply: Reply) -> Self {
        Self::Reply(reply)
    }
}

pub fn done(success: Success, targets: Vec<String>) -> Answered {
    Ok(success.reply(targets).into())
}

impl Call<'_> {
    pub fn may(&self, path: &Path, access: Access) -> bool {
        self.checkout.world.allows(self.user, path, access)
    }

    /// Nobody gains a right through a command.
    pub fn require(&self, path: &Path, access: Access) -> Result<(), Failure> {
        let denied = || Denial::NoPermission(&path.into()).into();
        self.may(path, access).then_some(()).ok_or_else(denied)
    }
}
