//! Where a workspace's branch stands against its base.

use std::io;
use std::path::Path;

use leasefs_api::ids::CommitId;

use super::Repo;
use crate::git::layout::version;
use crate::git::process;
use crate::workspace::Record;

/// The newest commit of a base.
#[derive(Clone, Debug)]
pub struct Tip {
    /// The base itself, or its upstream where that is ahead.
    pub name: String,
    pub commit: CommitId,
    /// The refs that decide it.
    pub refs: Vec<String>,
}

impl Repo {
    pub fn workspace(&self) -> Option<Record> {
        let layout = &self.layout;
        (layout.git_dir != layout.common_dir)
            .then(|| Record::read(&layout.reach(&layout.git_dir)))?
    }

    /// Quick, and differs whenever one of these refs has moved.
    pub fn stamp_of(&self, refs: &[String]) -> u64 {
        let files = refs.iter().map(String::as_str);
        let files = files.chain(["packed-refs", "reftable/tables.list"]);
        version(files.map(|name| self.layout.in_common_dir(name)))
    }

    pub fn tip(&self, base: &str) -> io::Result<Option<Tip>> {
        let own = format!("refs/heads/{base}");
        let fields = "%(refname)%20%(upstream)%20%(upstream:trackshort)";
        let line = self.answer(&format!("for-each-ref --count=1 --format={fields} {own}"))?;
        let (name, upstream) = match line
            .as_deref()
            .unwrap_or_default()
            .split(' ')
            .collect::<Vec<_>>()[..]
        {
            [found, upstream, "<"] if found == own => (upstream.to_owned(), upstream.to_owned()),
            [found, upstream, _] if found == own => (own.clone(), upstream.to_owned()),
            _ => (base.to_owned(), format!("refs/remotes/{base}")),
        };
        let commit = self.answer(&format!(
            "rev-parse -q --verify --end-of-options {name}^{{commit}}"
        ))?;
        let short = name
            .trim_start_matches("refs/heads/")
            .trim_start_matches("refs/remotes/");
        Ok(commit.map(|commit| Tip {
            name: short.to_owned(),
            commit: commit.into(),
            refs: [own, upstream]
                .into_iter()
                .filter(|it| !it.is_empty())
                .collect(),
        }))
    }

    /// `None` for commits with no history in common, or that the repository lacks.
    pub fn merge_base(&self, [one, other]: [&CommitId; 2]) -> io::Result<Option<CommitId>> {
        if self.commit(one)?.is_none() || self.commit(other)?.is_none() {
            return Ok(None);
        } else if one == other {
            return Ok(Some(one.clone()));
        }
        Ok(self
            .answer(&format!("merge-base {one} {other}"))?
            .map(CommitId::from))
    }

    pub fn names_in(&self, commit: &str, folder: &Path) -> io::Result<Vec<String>> {
        let Some(commit) = self.commit(commit)? else {
            return Ok(Vec::new());
        };
        let folder = self
            .trees
            .entry(&commit, &self.layout.prefix.join(folder))?;
        let names = self.trees.children(folder)?;
        Ok(names
            .keys()
            .map(|it| it.to_string_lossy().into_owned())
            .collect())
    }

    fn answer(&self, question: &str) -> io::Result<Option<String>> {
        let printed = process::read_refs(&self.layout, question)?.unwrap_or_default();
        Ok(String::from_utf8_lossy(&printed)
            .lines()
            .next()
            .map(str::to_owned))
    }
}
