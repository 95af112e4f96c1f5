//! Many files at once, out of a commit or into a tree, with git's conversions and filters applied.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use leasefs_api::{FileContent, FileMode};

use super::{GitError, RawChange, Repository, copy_index, join_paths, split_paths};
use crate::files::{self, Files};

/// For a private index that lists every file, and needs no other file to be read.
const WHOLE_INDEX: [&str; 3] = [
    "core.splitIndex=false",
    "core.sparseCheckout=false",
    "index.sparse=false",
];

impl Repository {
    /// Makes `index` list a tree. It starts as the real one, which spares git from reading every
    /// file again, and keeps the flags of those that stay the same.
    pub fn index_for(&self, tree: &str, index: &Path) -> Result<(), GitError> {
        let shared = self.git_dir.join("index");
        if shared.exists() {
            copy_index(&shared, index)?;
        }
        let git = self.git.with_index(index).with_settings(&WHOLE_INDEX[..1]);
        git.run(&[
            "read-tree",
            "--no-recurse-submodules",
            "--reset",
            "-i",
            tree,
        ])
    }

    /// Stores the tree that is `base` with these entries, and gives its id.
    pub fn write_entries(&self, base: &str, entries: &[RawChange]) -> Result<String, GitError> {
        if entries.is_empty() {
            return Ok(base.to_owned());
        }
        let scratch = tempfile::tempdir()?;
        let git = self
            .git
            .with_index(&scratch.path().join("index"))
            .with_settings(&WHOLE_INDEX);
        git.run(&["read-tree", base])?;
        git.output(
            &["update-index", "-z", "--index-info"],
            &RawChange::index_info(entries),
        )?;
        git.word(&["write-tree", "--missing-ok"])
    }

    /// Writes the commit's files beneath `folder`, all or those of `only` that it has, and makes
    /// `index` list the commit. Gives the folder that stands for the mount's root.
    pub fn check_out(
        &self,
        commit: &str,
        only: Option<&BTreeSet<PathBuf>>,
        [index, folder]: [&Path; 2],
    ) -> Result<PathBuf, GitError> {
        let git = self.git.with_index(index).with_settings(&WHOLE_INDEX);
        git.run(&["read-tree", commit])?;
        let mut paths = git.paths(&["ls-files", "-z"])?;
        paths.retain(|path| only.is_none_or(|only| only.contains(path)));
        let mut into = OsString::from("--prefix=");
        into.push(folder.join(""));
        let arguments = ["checkout-index".into(), "-z".into(), "--stdin".into(), into];
        git.output(&arguments, &join_paths(paths))?;
        let root = folder.join(&self.prefix);
        fs::create_dir_all(&root)?;
        Ok(root)
    }

    pub fn files_at(&self, commit: &str, paths: &BTreeSet<PathBuf>) -> Result<Files, GitError> {
        if paths.is_empty() {
            return Ok(Files::new());
        }
        let scratch = tempfile::tempdir()?;
        let [index, folder] = ["index", "files"].map(|name| scratch.path().join(name));
        let root = self.check_out(commit, Some(paths), [&index, &folder])?;
        Ok(files::read_all(&root, paths)?)
    }

    /// The id of a commit's tree. With no commit, that of the empty one.
    pub fn tree_of(&self, commit: Option<&str>) -> Result<String, GitError> {
        match commit {
            Some(commit) => self.git.word(&["rev-parse", &format!("{commit}^{{tree}}")]),
            None => self.git.word(&["mktree"]),
        }
    }

    /// Stores the tree that is `base` with these files, and gives its id.
    pub fn write_tree(&self, base: &str, files: &Files) -> Result<String, GitError> {
        let scratch = tempfile::tempdir()?;
        let [index, top] = ["index", "files"].map(|name| scratch.path().join(name));
        let root = top.join(&self.prefix);
        fs::create_dir_all(&root)?;
        files::write_all(&root, files)?;
        let git = self
            .git
            .moved_to(&self.git_dir, &top)
            .with_index(&index)
            .with_settings(&WHOLE_INDEX)
            .with_settings(&["core.fsmonitor=false"]);
        git.run(&["read-tree", base])?;
        let paths = join_paths(files.keys().map(|path| self.prefix.join(path)));
        // A filter is a program that may be named from the top of the real tree, so it has to run there.
        let is_regular = |it: &FileContent| it.mode != FileMode::Symlink;
        let regular = files
            .iter()
            .filter(|(_, it)| it.as_ref().is_some_and(is_regular));
        let filtered = self.filtered(regular.map(|(path, _)| path))?;
        let plain = split_paths(&paths).into_iter().zip(files.keys());
        let plain = plain.filter(|(_, path)| !filtered.contains(*path));
        let add = [
            "update-index",
            "--add",
            "--remove",
            "--replace",
            "-z",
            "--stdin",
        ];
        git.output(&add, &join_paths(plain.map(|(path, _)| path)))?;
        let mut entries = Vec::new();
        for (path, content) in files.iter().filter(|(path, _)| filtered.contains(*path)) {
            entries.extend(
                content
                    .as_ref()
                    .map(|it| self.entry(path, it))
                    .transpose()?,
            );
        }
        git.output(
            &["update-index", "-z", "--index-info"],
            &join_paths(entries),
        )?;
        // A partial clone lacks the files that a sparse checkout leaves out.
        git.word(&["write-tree", "--missing-ok"])
    }

    /// Those of the paths that their attributes give a filter.
    pub fn filtered<'a>(
        &self,
        paths: impl IntoIterator<Item = &'a PathBuf>,
    ) -> Result<BTreeSet<PathBuf>, GitError> {
        let listed = (self.git).output(
            &["check-attr", "-z", "--stdin", "filter"],
            &join_paths(paths),
        )?;
        let fields: Vec<_> = listed.split(|byte| *byte == 0).collect();
        let answers = fields.as_chunks().0.iter();
        let filtered = answers.filter(|[_, _, filter]| *filter != b"unspecified");
        Ok(filtered.flat_map(|[path, ..]| split_paths(path)).collect())
    }

    fn entry(&self, path: &Path, content: &FileContent) -> Result<OsString, GitError> {
        let hash = ["hash-object", "-w", "--stdin", "--path"].map(Path::new);
        let id = (self.git).output(&[&hash[..], &[path]].concat(), &content.text)?;
        let mode = match content.mode {
            FileMode::Executable => "100755",
            _ => "100644",
        };
        let mut entry = OsString::from(format!("{mode} {}\t", id.trim_ascii().escape_ascii()));
        entry.push(self.prefix.join(path));
        Ok(entry)
    }
}
