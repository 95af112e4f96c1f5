//! Picks the files of a large change that could conflict with the small ones, without parsing any.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use leasefs_syntax::nodes::text;

use crate::diff::FileDiff;
use crate::numbers::number_of;
use crate::scope::module_name;

#[derive(Default, Hash)]
pub struct Interest {
    imported: BTreeSet<String>,
    numbered_folders: BTreeSet<PathBuf>,
    broken: BTreeSet<String>,
}

impl Interest {
    pub fn add(&mut self, diff: &FileDiff) {
        if !diff.calls.is_empty() {
            self.imported
                .extend(diff.scope.import_words().map(str::to_owned));
        }
        let is_numbered = |path: &&Path| {
            let name = path.file_name().and_then(|it| it.to_str());
            diff.is_new && name.and_then(number_of).is_some()
        };
        let folders = diff
            .path()
            .ancestors()
            .filter(is_numbered)
            .filter_map(Path::parent);
        self.numbered_folders.extend(folders.map(Path::to_owned));
        (self.broken).extend(diff.broken.iter().map(|it| it.definition.name.clone()));
    }

    pub fn wants_path(&self, path: &Path) -> bool {
        (!self.imported.is_empty() && self.imported.contains(&module_name(path)))
            || self.numbered_folders.iter().any(|it| path.starts_with(it))
    }

    /// Whether [`Self::wants_text`] can be true of any.
    pub fn looks_at_texts(&self) -> bool {
        !self.broken.is_empty()
    }

    pub fn wants_text(&self, source: &[u8]) -> bool {
        self.broken
            .iter()
            .any(|name| text::find_name(source, name).next().is_some())
    }
}
