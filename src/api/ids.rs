//! A type for each kind of id, so that one is never passed for another. Each is stored as its bare value.

use std::borrow::Borrow;
use std::fmt;
use std::ops::{Deref, RangeInclusive};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

macro_rules! name {
    ($(#[$doc:meta])* $id:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $id(Arc<str>);

        impl Deref for $id {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $id {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl AsRef<str> for $id {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $id {
            fn from(name: &str) -> Self {
                Self(name.into())
            }
        }

        impl From<String> for $id {
            fn from(name: String) -> Self {
                Self(name.into())
            }
        }

        impl fmt::Display for $id {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(&self.0)
            }
        }
    };
}

name!(
    /// A session's name, as users see and type it.
    SessionId
);
name!(
    /// A checkout's name in its fleet, `host:path`.
    CheckoutId
);
name!(
    /// A git commit's id, in hexadecimal.
    CommitId
);

/// An entry's place in a checkout's journal. Users type it as a draft's id.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct EntryId(pub u64);

impl EntryId {
    /// The run of entries that has only this one.
    pub fn run(self) -> RangeInclusive<u64> {
        self.0..=self.0
    }
}

impl fmt::Display for EntryId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// The BLAKE3 hash of a text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct TextId(pub [u8; 32]);

impl TryFrom<String> for TextId {
    type Error = blake3::HexError;

    fn try_from(hex: String) -> Result<Self, Self::Error> {
        blake3::Hash::from_hex(hex).map(|hash| Self(hash.into()))
    }
}

impl From<TextId> for String {
    fn from(id: TextId) -> Self {
        blake3::Hash::from(id.0).to_string()
    }
}

impl TextId {
    pub fn of(text: &[u8]) -> Self {
        Self(blake3::hash(text).into())
    }
}
