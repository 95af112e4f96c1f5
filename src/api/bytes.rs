//! Paths and file contents in JSON, which has no place for bytes that are not UTF-8.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::ops::Deref;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// A stray byte travels as this private-use code point plus its value.
const ESCAPE_BASE: u32 = 0x10_FF00;

pub(crate) fn escape(bytes: &[u8]) -> String {
    let escaped = |byte: &u8| char::from_u32(ESCAPE_BASE + u32::from(*byte));
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            if u32::from(c) < ESCAPE_BASE {
                text.push(c);
            } else {
                text.extend(
                    c.encode_utf8(&mut [0; 4])
                        .as_bytes()
                        .iter()
                        .filter_map(escaped),
                );
            }
        }
        text.extend(chunk.invalid().iter().filter_map(escaped));
    }
    text
}

pub(crate) fn unescape(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    for c in text.chars() {
        match u32::from(c).checked_sub(ESCAPE_BASE) {
            Some(byte) => bytes.push(byte as u8),
            None => bytes.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    bytes
}

/// Any bytes, as a JSON string that converts back without loss.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Bytes(pub Vec<u8>);

impl From<String> for Bytes {
    fn from(text: String) -> Self {
        Self(unescape(&text))
    }
}

impl From<Bytes> for String {
    fn from(bytes: Bytes) -> Self {
        escape(&bytes.0)
    }
}

/// A path, or something a user typed in place of one. It displays with control characters escaped.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct RepoPath(pub PathBuf);

impl RepoPath {
    /// The lossless text form, for keys.
    pub fn key(&self) -> String {
        escape(self.0.as_os_str().as_bytes())
    }
}

impl From<String> for RepoPath {
    fn from(text: String) -> Self {
        Self(OsString::from_vec(unescape(&text)).into())
    }
}

impl From<RepoPath> for String {
    fn from(path: RepoPath) -> Self {
        path.key()
    }
}

impl From<&Path> for RepoPath {
    fn from(path: &Path) -> Self {
        Self(path.to_owned())
    }
}

impl From<&OsStr> for RepoPath {
    fn from(path: &OsStr) -> Self {
        Self(path.into())
    }
}

impl Deref for RepoPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl fmt::Display for RepoPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&super::printable(&self.0.to_string_lossy()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_survive_json() {
        for bytes in [&b"plain.py"[..], b"caf\xe9\n\xff", "\u{10FF41}é".as_bytes()] {
            let json = serde_json::to_string(&Bytes(bytes.to_vec())).unwrap();
            assert_eq!(serde_json::from_str::<Bytes>(&json).unwrap().0, bytes);
        }
    }
}
