//! An overlay on top of the mount, in a mount namespace that only this process and its children have.

use std::ffi::{CStr, CString};
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use rustix::fs::{CWD, FileType, Mode, OFlags, mknodat};
use rustix::mount::{self, MountFlags, MountPropagationFlags, UnmountFlags};
use rustix::process::{getegid, geteuid};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use super::scratch::Scratch;

#[derive(Clone, Copy)]
enum Namespace {
    /// The process may mount as it is.
    Mount,
    /// It may only inside a user namespace, in which it is still the same user.
    User,
}

pub struct Overlay {
    point: PathBuf,
    upper: PathBuf,
}

/// Safe between fork and exec, since it makes only system calls.
fn enter_user_namespace([user, group]: &[String; 2]) -> io::Result<()> {
    let set = |file: &CStr, text: &str| {
        let file = rustix::fs::open(file, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
        rustix::io::write(file, text.as_bytes())
    };
    // SAFETY: the table of descriptors is not among what is unshared.
    unsafe { unshare_unsafe(UnshareFlags::NEWUSER | UnshareFlags::NEWNS) }?;
    set(c"/proc/self/setgroups", "deny")?;
    set(c"/proc/self/uid_map", user)?;
    set(c"/proc/self/gid_map", group)?;
    keep_mounts_private()
}

fn keep_mounts_private() -> io::Result<()> {
    let flags = MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC;
    Ok(mount::mount_change(c"/", flags)?)
}

fn enter_namespace() -> io::Result<Namespace> {
    // SAFETY: as above.
    if unsafe { unshare_unsafe(UnshareFlags::NEWNS) }.is_ok() {
        return keep_mounts_private().map(|()| Namespace::Mount);
    }
    let maps = [geteuid().as_raw(), getegid().as_raw()].map(|id| format!("{id} {id} 1"));
    // There is no way back out, and AppArmor refuses only half-way in, so a child goes first.
    let (mut scout, scouts_maps) = (Command::new("/bin/sh"), maps.clone());
    // SAFETY: the closure allocates nothing and takes no lock.
    unsafe { scout.pre_exec(move || enter_user_namespace(&scouts_maps)) };
    scout.args(["-c", ":"]).status()?;
    enter_user_namespace(&maps).map(|()| Namespace::User)
}

/// A name for an open folder that holds even once it is covered, and has no comma or colon.
pub fn by_descriptor(folder: &File) -> String {
    format!("/proc/self/fd/{}", folder.as_raw_fd())
}

fn mount_layers(
    namespace: Namespace,
    lowers: &[&File],
    own: &Path,
    point: &Path,
) -> io::Result<()> {
    let open = |name| fs::create_dir_all(own.join(name)).and_then(|()| File::open(own.join(name)));
    let (upper, work) = (open("upper")?, open("work")?);
    upper.set_permissions(fs::metadata(point)?.permissions())?;
    let lowers: Vec<_> = lowers.iter().map(|it| by_descriptor(it)).collect();
    let options = CString::new(format!(
        "lowerdir={},upperdir={},workdir={},volatile,{}",
        lowers.join(":"),
        by_descriptor(&upper),
        by_descriptor(&work),
        match namespace {
            Namespace::Mount => "redirect_dir=on",
            Namespace::User => "userxattr",
        }
    ))?;
    Ok(mount::mount(
        "overlay",
        point,
        "overlay",
        MountFlags::empty(),
        &*options,
    )?)
}

impl Overlay {
    pub fn mount(
        tree: &Path,
        snapshot: &Path,
        scratch: &Scratch,
        shares_git: bool,
    ) -> io::Result<Self> {
        static ENTERED: OnceLock<io::Result<Namespace>> = OnceLock::new();
        let entered = ENTERED.get_or_init(enter_namespace).as_ref();
        let namespace = *entered.map_err(|error| io::Error::other(error.to_string()))?;

        let (snapshot, real) = (File::open(snapshot)?, File::open(tree)?);
        let git_dir = tree.join(".git");
        let git = (shares_git && git_dir.is_dir()).then(|| File::open(&git_dir));
        let natives = leasefs_mount::native_folders(tree).into_iter();
        let natives: Vec<_> = natives.map(|it| (File::open(&it), it)).collect();
        let layers = scratch.path().join("layers");
        let mount_root = || {
            // A request would otherwise leave a copy of the control file in the view.
            fs::create_dir_all(layers.join("0/upper"))?;
            let whiteout = layers.join("0/upper/.leasefs");
            mknodat(CWD, whiteout, FileType::CharacterDevice, Mode::empty(), 0)?;
            mount_layers(namespace, &[&snapshot, &real], &layers.join("0"), tree)
        };
        fs::create_dir(&layers)?;
        // In a container the state may itself be on an overlay, which cannot hold another's writes.
        mount_root().or_else(|_| {
            mount::mount("tmpfs", &layers, "tmpfs", MountFlags::empty(), None)?;
            mount_root()
        })?;
        let overlay = Self {
            point: tree.to_owned(),
            upper: layers.join("0/upper"),
        };
        for ((lower, point), number) in natives.into_iter().zip(1..) {
            mount_layers(
                namespace,
                &[&lower?],
                &layers.join(number.to_string()),
                &point,
            )?;
        }
        if let Some(git) = git.transpose()? {
            mount::mount_bind_recursive(by_descriptor(&git), &git_dir)?;
        }
        Ok(overlay)
    }

    pub fn upper(&self) -> &Path {
        &self.upper
    }
}

impl Drop for Overlay {
    fn drop(&mut self) {
        let _ = mount::unmount(&self.point, UnmountFlags::DETACH);
    }
}
