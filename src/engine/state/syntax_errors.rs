//! Remembers whose change broke a file's syntax, since finding that out takes several parses.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use leasefs_api::ids::TextId;
use leasefs_authorship::Owner;

/// The inner `None` stands for a text that parses.
#[derive(Default)]
pub struct SyntaxErrorOwners(HashMap<PathBuf, (Option<TextId>, Option<Owner>)>);

impl SyntaxErrorOwners {
    /// What is known of exactly this text.
    pub fn get(&self, path: &Path, text: Option<TextId>) -> Option<&Option<Owner>> {
        let (of, owner) = self.0.get(path)?;
        (*of == text).then_some(owner)
    }

    pub fn set(&mut self, path: PathBuf, text: Option<TextId>, owner: Option<Owner>) {
        self.0.insert(path, (text, owner));
    }

    pub fn forget(&mut self, path: &Path) {
        self.0.remove(path);
    }

    pub fn retain(&mut self, is_kept: impl Fn(&Path) -> bool) {
        self.0.retain(|path, _| is_kept(path));
    }
}
