//! The caller's end of `.leasefs/control`. It needs nothing but the mount, so it works in sandboxes.

use std::env;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use leasefs_api::{Chat, Envelope, Failure, Reply, RepoPath, Request, Review, Wait, shell_word};
use leasefs_host::workspace::Job;
use leasefs_host::workspace::copy::Copied;
use serde::Serialize;
use serde::de::DeserializeOwned;

const CONTROL: &str = ".leasefs/control";
/// Set for a command that runs in a view, to the mount point that it may not send requests to.
pub const IN_VIEW: &str = "LEASEFS_IN_VIEW";
const WAIT_STEP: Duration = Duration::from_millis(100);

/// Talks to the daemon of one mount. It holds nothing open, so it never keeps the mount busy, and
/// it outlives a remount.
#[derive(Clone, Debug)]
pub struct Client {
    mount_point: PathBuf,
    root: PathBuf,
    /// Relative to `mount_point`.
    directory: PathBuf,
    chat: Option<Chat>,
    review: Option<Review>,
}

impl Client {
    /// The mount that holds the working directory.
    pub fn find() -> Result<Self, Failure> {
        Self::find_from(&working_directory()?)
    }

    /// The nearest mount at or above `directory`.
    pub fn find_from(directory: &Path) -> Result<Self, Failure> {
        // A dead mount cannot be resolved, and the walk below says so better.
        let directory = fs::canonicalize(directory)
            .or_else(|_| std::path::absolute(directory))
            .map_err(|error| not_mounted(directory, Some(error)))?;
        let mut dead = None;
        let mut obstacle = None;
        for root in directory.ancestors() {
            match open_control(root) {
                Err(error) if is_dead(&error) => dead = Some(root),
                _ if dead.is_some() => break,
                _ if env::var_os(IN_VIEW).is_some_and(|it| it == root) => {
                    return Err(not_mounted(root, None));
                }
                Ok(_) => {
                    return Ok(Self {
                        mount_point: root.to_owned(),
                        root: root.to_owned(),
                        directory: directory.strip_prefix(root).unwrap_or(root).to_owned(),
                        chat: None,
                        review: None,
                    }
                    .in_its_checkout());
                }
                Err(error) if is_absent(&error) => {}
                Err(error) => obstacle = obstacle.or(Some(error)),
            }
        }
        Err(dead.map_or_else(|| not_mounted(&directory, obstacle), dead_mount))
    }

    /// Only the daemon knows whether a `.git` on the way up is a checkout's.
    fn in_its_checkout(mut self) -> Self {
        let has_git = |folder: &Path| {
            folder.parent().is_some() && self.mount_point.join(folder).join(".git").exists()
        };
        if self.directory.ancestors().any(has_git)
            && let Ok(RepoPath(top)) = self.ask(Request::Checkout)
        {
            self.root.extend(&top);
        }
        self
    }

    /// Speaks for one chat of an agent that runs several in a process.
    #[must_use]
    pub fn with_chat(mut self, chat: Chat) -> Self {
        self.chat = Some(chat);
        self
    }

    /// For an undo or a retry that a person looks at first.
    #[must_use]
    pub fn reviewing(&self, review: Review) -> Self {
        Self {
            review: Some(review),
            ..self.clone()
        }
    }

    pub fn mount_point(&self) -> &Path {
        &self.mount_point
    }

    /// The top of the checkout: the mount point, or a repository inside the mount.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The folder that this client was found from, by way of the mount.
    pub fn directory(&self) -> PathBuf {
        self.mount_point
            .components()
            .chain(self.directory.components())
            .collect()
    }

    /// Cause and cure, when this process entered its working directory before the mount covered it.
    /// Requests still arrive, but files opened by relative paths go round the mount.
    pub fn stale_directory_warning(&self) -> Option<String> {
        let device = |path: &Path| fs::metadata(path).map(|metadata| metadata.dev()).ok();
        let named = working_directory().ok()?;
        (named.starts_with(&self.mount_point) && device(Path::new(".")) != device(&named)).then(
            || {
                "this shell's working directory dates from before the mount, so its edits bypass \
             leasefs; run `cd \"$PWD\"`"
                    .to_owned()
            },
        )
    }

    pub fn call(&self, request: Request) -> Result<Reply, Failure> {
        let is_undo = matches!(request, Request::Undo(_));
        let changes_files = is_undo
            || matches!(
                request,
                Request::Batch { .. } | Request::Pull { .. } | Request::Retry { .. }
            );
        let envelope = Envelope {
            root: RepoPath(self.mount_point.clone()),
            directory: RepoPath(self.directory.clone()),
            chat: self.chat.clone(),
            review: self.review.clone(),
            request,
        };
        let mut answer = self.exchange(&envelope);
        if let (Ok(Reply::Done(done)), true) = (&mut answer, is_undo) {
            crate::unstage::undone_files(self.root(), done);
        }
        if changes_files && matches!(answer, Err(Failure::Error(_))) {
            // Any files that changed are being changed back, and the next request waits for that.
            let _ = self.call(Request::Inbox { peek: true });
        }
        answer
    }

    /// `None` if the front leaves the job to the caller.
    pub fn run(&self, job: &Job) -> Result<Option<Copied>, Failure> {
        self.exchange(job)
    }

    fn exchange<T: DeserializeOwned>(&self, request: &impl Serialize) -> Result<T, Failure> {
        let answer = self.converse(request).map_err(|error| {
            if is_dead(&error) {
                dead_mount(&self.mount_point)
            } else {
                not_mounted(
                    &self.mount_point,
                    Some(error).filter(|error| !is_absent(error)),
                )
            }
        })?;
        serde_json::from_slice(&answer).map_err(|_| other_release())?
    }

    /// As `call`, for the content of the reply that `request` is documented to give.
    pub fn ask<T: TryFrom<Reply>>(&self, request: Request) -> Result<T, Failure> {
        self.call(request)?.try_into().map_err(|_| other_release())
    }

    /// Queues for `target` until it is held. When time runs out first, or the caller has
    /// `cancelled`, the answer is not `held`.
    pub fn wait(
        &self,
        target: &RepoPath,
        timeout: Duration,
        cancelled: impl Fn() -> bool,
    ) -> Result<Wait, Failure> {
        let ask = || {
            self.ask::<Wait>(Request::Wait {
                target: target.clone(),
            })
        };
        let is_over = |answer: &Result<Wait, Failure>| !matches!(answer, Ok(wait) if !wait.held && !cancelled());
        let wait = leasefs_mount::poll(timeout, WAIT_STEP, || Some(ask()).filter(is_over))
            .unwrap_or_else(ask)?;
        if !wait.held {
            self.call(Request::StopWaiting)?;
        }
        Ok(wait)
    }

    fn converse(&self, request: &impl Serialize) -> io::Result<Vec<u8>> {
        let mut control = open_control(&self.mount_point)?;
        control.write_all(&serde_json::to_vec(request)?)?;
        let mut answer = Vec::with_capacity(64 * 1024);
        // Through `take`, because a file's own `read_to_end` first asks for its size and position.
        control.take(u64::MAX).read_to_end(&mut answer)?;
        Ok(answer)
    }
}

/// The working directory's path. Inside a mount that has since been replaced the kernel knows none,
/// but the shell does.
pub fn working_directory() -> Result<PathBuf, Failure> {
    env::current_dir().or_else(|error| {
        env::var_os("PWD")
            .map(PathBuf::from)
            .filter(|path| path.is_absolute() && path.is_dir())
            .ok_or_else(|| {
                Failure::Error(format!(
                    "the working directory is gone ({error}); `cd` into the repository again"
                ))
            })
    })
}

fn open_control(root: &Path) -> io::Result<File> {
    let control = File::options()
        .read(true)
        .write(true)
        .custom_flags(libc::O_NOFOLLOW)
        .open(root.join(CONTROL))?;
    // An ordinary file that happens to have this name must not be written to.
    if rustix::fs::fstatfs(&control)?.f_type != libc::FUSE_SUPER_MAGIC as rustix::fs::FsWord {
        return Err(io::ErrorKind::NotFound.into());
    }
    Ok(control)
}

fn is_dead(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::NotConnected | io::ErrorKind::ConnectionAborted
    )
}

fn is_absent(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
    )
}

fn not_mounted(directory: &Path, obstacle: Option<io::Error>) -> Failure {
    let directory = RepoPath::from(directory);
    Failure::Error(match obstacle {
        None if env::var_os(IN_VIEW).is_some() => {
            "leasefs commands do not work inside `try`, `batch`, `check`, `land` or a commit hook; run this outside them"
                .to_owned()
        }
        None => format!(
            "{directory} is not inside a leasefs mount; run `leasefs mount` at the root of the \
             repository, or `cd` into one that is mounted"
        ),
        Some(error) => format!(
            "cannot reach a leasefs mount from {directory}: {error}; run as the user who mounted \
             it, with write access to {CONTROL}, or see `leasefs doctor`"
        ),
    })
}

fn dead_mount(root: &Path) -> Failure {
    Failure::Error(format!(
        "the daemon behind {} has stopped; your files and leases are safe. Run `leasefs mount {}`, \
         then `cd \"$PWD\"`",
        RepoPath::from(root),
        shell_word(&root.to_string_lossy())
    ))
}

fn other_release() -> Failure {
    Failure::Error(
        "the daemon's answer cannot be read, so it is probably another release of leasefs; run \
         `leasefs unmount`, then `leasefs mount`"
            .to_owned(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ordinary_file_named_like_the_control_file_is_no_mount() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join(".leasefs")).unwrap();
        fs::write(folder.path().join(CONTROL), "mine").unwrap();
        let failure = Client::find_from(folder.path()).unwrap_err();
        assert!(failure.to_string().contains("run `leasefs mount`"));
        assert_eq!(fs::read(folder.path().join(CONTROL)).unwrap(), b"mine");
    }
}
