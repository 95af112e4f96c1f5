//! Patterns over paths.

use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};
use serde::{Deserialize, Serialize};

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

pub fn is_glob(text: &str) -> bool {
    text.contains(WILDCARDS)
}

/// A pattern over paths from the root. `*` stays within a folder; `**` crosses folders.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Glob(GlobMatcher);

impl Glob {
    pub fn text(&self) -> &str {
        self.0.glob().glob()
    }

    pub fn matches(&self, path: &Path) -> bool {
        self.0.is_match(path)
    }

    /// Whether the patterns plainly share a path: one matches a sample of the other. Where a
    /// subtler overlap slips through, each zone still refuses the other's saves.
    pub fn overlaps(&self, other: &Self) -> bool {
        let sample = |glob: &Self| glob.text().replace("**", "x").replace(['*', '?'], "x");
        self == other
            || self.matches(sample(other).as_ref())
            || other.matches(sample(self).as_ref())
    }
}

impl PartialEq for Glob {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl TryFrom<String> for Glob {
    type Error = globset::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self(
            GlobBuilder::new(&text)
                .literal_separator(true)
                .build()?
                .compile_matcher(),
        ))
    }
}

impl From<Glob> for String {
    fn from(glob: Glob) -> Self {
        glob.text().to_owned()
    }
}
