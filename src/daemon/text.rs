//! A file's bytes as the daemon holds them.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use leasefs_mount::{Content, Disk};

pub type Text = Arc<[u8]>;

/// A larger file is still governed, whole, but by its digest: its text is neither read into memory nor kept.
pub const LARGEST_KEPT: u64 = 64 << 20;
/// The zero byte makes the stand-in a binary file, which is one node.
const STAND_IN: &[u8] = b"\0leasefs: too large to keep: ";
const PIECE: usize = 1 << 20;

fn stand_in(hasher: &blake3::Hasher) -> Text {
    [STAND_IN, hasher.finalize().to_hex().as_bytes()]
        .concat()
        .into()
}

pub fn is_stand_in(text: &[u8]) -> bool {
    text.starts_with(STAND_IN)
}

pub fn empty() -> Text {
    Arc::from([])
}

pub fn of_bytes(bytes: Vec<u8>) -> Text {
    if bytes.len() as u64 > LARGEST_KEPT {
        stand_in(blake3::Hasher::new().update(&bytes))
    } else {
        bytes.into()
    }
}

pub fn of_draft(draft: &dyn Content) -> io::Result<Text> {
    let size = draft.size();
    if size <= LARGEST_KEPT {
        return Ok(draft.read(0, size as usize)?.into());
    }
    let mut hasher = blake3::Hasher::new();
    for offset in (0..size).step_by(PIECE) {
        hasher.update(&draft.read(offset, PIECE)?);
    }
    Ok(stand_in(&hasher))
}

/// `None` where there is no regular file.
pub fn on_disk(disk: &Disk, path: &Path) -> io::Result<Option<Text>> {
    let size = match disk.metadata(path) {
        Ok(metadata) if metadata.is_file() => metadata.len(),
        Ok(_) => return Ok(None),
        Err(error) if is_absence(&error) => return Ok(None),
        Err(error) => return Err(error),
    };
    let mut file = match disk.open_file(path) {
        Err(error) if is_absence(&error) => return Ok(None),
        opened => opened?,
    };
    if size > LARGEST_KEPT {
        return Ok(Some(stand_in(blake3::Hasher::new().update_reader(file)?)));
    }
    let mut bytes = Vec::with_capacity(size as usize + 1);
    file.read_to_end(&mut bytes)?;
    Ok(Some(bytes.into()))
}

fn is_absence(error: &io::Error) -> bool {
    matches!(
        error.raw_os_error(),
        Some(libc::ENOENT | libc::ENOTDIR | libc::ELOOP)
    )
}
