//! A filesystem's own name for an inode.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

const MAX_SIZE: usize = libc::MAX_HANDLE_SZ as usize;

#[repr(C)]
struct RawHandle {
    size: u32,
    kind: i32,
    bytes: [u8; MAX_SIZE],
}

/// The handle of what `name` leads to in `folder`, or with an empty name, of the folder.
pub fn handle_at(folder: &File, name: &CStr) -> io::Result<Box<[u8]>> {
    let mut raw = RawHandle {
        size: MAX_SIZE as u32,
        kind: 0,
        bytes: [0; MAX_SIZE],
    };
    let mut mount_id = 0i32;
    // SAFETY: `raw` has the layout of `struct file_handle`, with as much room as `size` says.
    let result = unsafe {
        libc::syscall(
            libc::SYS_name_to_handle_at,
            folder.as_raw_fd(),
            name.as_ptr(),
            &raw mut raw,
            &raw mut mount_id,
            libc::AT_EMPTY_PATH | libc::AT_SYMLINK_FOLLOW,
        )
    };
    if result < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(raw.bytes.into_iter().take(raw.size as usize).collect())
}

/// The handle of a FUSE inode starts with the two halves of its id.
pub fn inode_in(handle: &[u8]) -> Option<u64> {
    let (high, rest) = handle.split_first_chunk()?;
    let halves = [high, rest.first_chunk()?].map(|half| u64::from(u32::from_ne_bytes(*half)));
    Some(halves[0] << 32 | halves[1])
}
