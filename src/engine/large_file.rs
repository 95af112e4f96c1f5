//! A file too large to keep is still governed, whole, by a short text that stands in for it.

use leasefs_authorship::Text;
use leasefs_mount::protocol::LARGEST_TEXT;

/// The zero byte makes the stand-in a binary file, which is one node.
const STAND_IN: &[u8] = b"\0leasefs: too large to keep: ";

pub fn stand_in(digest: blake3::Hash) -> Text {
    [STAND_IN, digest.to_hex().as_bytes()].concat().into()
}

pub fn is_stand_in(text: &[u8]) -> bool {
    text.starts_with(STAND_IN)
}

pub fn of_bytes(bytes: impl AsRef<[u8]> + Into<Text>) -> Text {
    if bytes.as_ref().len() as u64 > LARGEST_TEXT {
        stand_in(blake3::hash(bytes.as_ref()))
    } else {
        bytes.into()
    }
}
