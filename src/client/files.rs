//! Files as git sees them, read from and written to an ordinary folder.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use leasefs_api::{FileContent, FileMode, PlannedFile};
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, utimensat};

/// By path from the mount's root. `None` is a file that is not there.
pub type Files = BTreeMap<PathBuf, Option<FileContent>>;

/// When a file was last modified, in seconds and nanoseconds.
pub type Modified = (i64, i64);

pub fn planned(files: Vec<PlannedFile>) -> Files {
    let entry = |PlannedFile { path, content }| (path.0, content);
    files.into_iter().map(entry).collect()
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// `None` for anything but a regular file or a symlink.
pub fn read(path: &Path) -> io::Result<Option<FileContent>> {
    let read = || {
        let facts = fs::symlink_metadata(path)?;
        let (text, mode) = match facts.file_type() {
            kind if kind.is_symlink() => {
                let target = fs::read_link(path)?.into_os_string();
                (target.into_vec(), FileMode::Symlink)
            }
            kind if !kind.is_file() => return Ok(None),
            _ if facts.mode() & 0o100 == 0 => (fs::read(path)?, FileMode::Regular),
            _ => (fs::read(path)?, FileMode::Executable),
        };
        Ok(Some(FileContent::new(text.into(), mode)))
    };
    read().or_else(|error| is_absent(&error).then_some(None).ok_or(error))
}

pub fn read_all<'a>(
    root: &Path,
    paths: impl IntoIterator<Item = &'a PathBuf>,
) -> io::Result<Files> {
    let entry = |path: &PathBuf| Ok((path.clone(), read(&root.join(path))?));
    paths.into_iter().map(entry).collect()
}

/// A folder that loses its last file goes too.
pub fn write_all(root: &Path, files: &Files) -> io::Result<()> {
    for (path, content) in files {
        // Through a symlink, this would reach a file that is not the one meant, perhaps outside.
        let mut folders = path.ancestors().skip(1).filter(|it| it.parent().is_some());
        if folders.any(|folder| root.join(folder).is_symlink()) {
            continue;
        }
        match fs::remove_file(root.join(path)) {
            Err(error) if is_absent(&error) || error.kind() == ErrorKind::IsADirectory => continue,
            removed => removed?,
        }
        for folder in path.ancestors().skip(1).filter(|it| it.parent().is_some()) {
            if content.is_some() || fs::remove_dir(root.join(folder)).is_err() {
                break;
            }
        }
    }
    for (path, content) in files {
        content.iter().try_for_each(|it| create(root, path, it))?;
    }
    Ok(())
}

fn create(
    root: &Path,
    path: &Path,
    FileContent { text, mode, .. }: &FileContent,
) -> io::Result<()> {
    let mut file = root.to_owned();
    for name in path {
        if !fs::symlink_metadata(&file).is_ok_and(|it| it.is_dir()) {
            let _ = fs::remove_file(&file);
            fs::create_dir(&file)?;
        }
        file.push(name);
    }
    if file.is_dir() {
        fs::remove_dir_all(&file)?;
    }
    let bits = match mode {
        FileMode::Symlink => return symlink(OsStr::from_bytes(text), file),
        FileMode::Regular => 0o666,
        FileMode::Executable => 0o777,
    };
    let mut options = File::options();
    let options = options.write(true).create_new(true).mode(bits);
    options.open(file)?.write_all(text)
}

pub fn modified(path: &Path) -> Option<Modified> {
    let facts = fs::symlink_metadata(path).ok()?;
    Some((facts.mtime(), facts.mtime_nsec()))
}

pub fn set_modified(path: &Path, (tv_sec, tv_nsec): Modified) -> io::Result<()> {
    let time = Timespec { tv_sec, tv_nsec };
    let times = Timestamps {
        last_access: time,
        last_modification: time,
    };
    Ok(utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}

/// Removes a file, or a folder with all that is in it, if there is one.
pub fn remove_all(path: &Path) -> io::Result<()> {
    let removed = match fs::symlink_metadata(path) {
        Ok(facts) if facts.is_dir() => fs::remove_dir_all(path),
        _ => fs::remove_file(path),
    };
    removed.or_else(|error| is_absent(&error).then_some(()).ok_or(error))
}

/// Copies a file or a folder with its times, over what is there. What goes meanwhile is left out.
pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let run = || {
        let facts = fs::symlink_metadata(from)?;
        if facts.is_dir() {
            fs::create_dir_all(to)?;
            for entry in fs::read_dir(from)? {
                let name = entry?.file_name();
                copy(&from.join(&name), &to.join(name))?;
            }
        } else if facts.is_symlink() {
            symlink(fs::read_link(from)?, to)?;
        } else if facts.is_file() {
            fs::copy(from, to)?;
        }
        set_modified(to, (facts.mtime(), facts.mtime_nsec()))
    };
    run().or_else(|error| is_absent(&error).then_some(()).ok_or(error))
}
