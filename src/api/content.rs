//! A file's content, as the engine, git and every command pass it around.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::bytes::{escape, unescape};
use crate::ids::TextId;

pub type Text = Arc<[u8]>;

/// A regular file or a symlink.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileContent {
    /// A symlink's is its target. In the engine, a very large file's is a stand-in.
    #[serde(serialize_with = "write_text", deserialize_with = "read_text")]
    pub text: Text,
    pub mode: FileMode,
    /// Known only for a file that the engine has read from the disk.
    #[serde(skip)]
    pub permissions: Option<u32>,
}

/// What git keeps of a file's mode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileMode {
    #[default]
    Regular,
    Executable,
    Symlink,
}

impl FileMode {
    /// For a regular file.
    pub fn of_permissions(permissions: u32) -> Self {
        match permissions & 0o100 {
            0 => Self::Regular,
            _ => Self::Executable,
        }
    }
}

impl FileContent {
    pub fn new(text: Text, mode: FileMode) -> Self {
        Self {
            text,
            mode,
            permissions: None,
        }
    }

    pub fn is_symlink(&self) -> bool {
        self.mode == FileMode::Symlink
    }

    pub fn id(&self) -> FileId {
        FileId {
            text: TextId::of(&self.text),
            mode: self.mode,
        }
    }
}

/// Names a [`FileContent`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileId {
    pub text: TextId,
    pub mode: FileMode,
}

fn write_text<S: Serializer>(text: &Text, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&escape(text))
}

fn read_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Text, D::Error> {
    Ok(unescape(&String::deserialize(deserializer)?).into())
}
