//! Takes the two sides of each merge as two workspaces, and counts the conflicts that their code shows.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leasefs_api::{Conflict, ConflictKind};
use leasefs_conflicts::{Change, ChangedNode, FileDiff, Repository, Stage, find};
use leasefs_host::git::{Git, RawChange};
use leasefs_syntax::nodes::{has_grammar, text};

use super::Result;

/// A side with more files is left out, as the daemon would read only part of it.
const MOST_FILES: usize = 500;

type Diffs = HashMap<(PathBuf, [String; 2]), Arc<FileDiff>>;

struct Merge<'a> {
    git: &'a Git,
    base: &'a str,
}

impl Merge<'_> {
    fn text(&self, name: &str) -> Option<Arc<[u8]>> {
        self.git
            .output(&["cat-file", "blob", name], b"")
            .ok()
            .map(Arc::from)
    }

    fn text_at(&self, commit: &str, path: &str) -> Option<Arc<[u8]>> {
        self.text(&format!("{commit}:{path}"))
    }

    fn listed(&self, [from, to]: [&str; 2]) -> Result<Vec<RawChange>> {
        let listed = self
            .git
            .output(&["diff-tree", "-r", "-z", "--no-renames", from, to], b"")?;
        Ok(RawChange::parse_all(&listed))
    }

    /// `None` for a side that is too large, or lacks objects.
    fn change(&self, name: &str, tip: &str, diffs: &mut Diffs) -> Result<Option<Change>> {
        let (after, before) = (
            self.listed([self.base, tip])?,
            self.listed([tip, self.base])?,
        );
        if after.len() > MOST_FILES {
            return Ok(None);
        }
        let before: HashMap<_, _> = before.iter().map(|it| (&it.path, it)).collect();
        let mut files = BTreeMap::new();
        for new in &after {
            let old = before[&new.path];
            // Only code has calls, and only a new file can take a number.
            let is_code = has_grammar(&new.path)
                && !new.path.extension().is_some_and(|it| {
                    ["md", "json", "yml", "yaml", "css", "scss"]
                        .map(AsRef::as_ref)
                        .contains(&it)
                });
            let key = (new.path.clone(), [old.id.clone(), new.id.clone()]);
            if !diffs.contains_key(&key) && (is_code || old.is_deletion()) {
                let texts = [old, new].map(|it| (!it.is_deletion()).then(|| self.text(&it.id)));
                if texts.contains(&Some(None)) {
                    return Ok(None);
                }
                let [old, new_text] = texts.map(Option::flatten);
                diffs.insert(key.clone(), FileDiff::new(&new.path, old, new_text).into());
            }
            files.extend(
                diffs
                    .get(&key)
                    .map(|diff| (new.path.clone(), Arc::clone(diff))),
            );
        }
        Ok(Some(Change {
            name: name.to_owned(),
            stage: Stage::Open,
            files,
        }))
    }

    /// Whether the merge commit changes the call's line or the function's file, or renames a step.
    fn mends(&self, [merge, first, second]: [&str; 3], conflict: &Conflict) -> bool {
        let path = conflict.path.to_string();
        if conflict.kind == ConflictKind::SameNumber {
            let names = self.names_at(merge, &conflict.path);
            let words = conflict.detail.split([' ', ',']).filter(|it| {
                it.starts_with(&conflict.subject) && it.len() > conflict.subject.len() + 1
            });
            return words
                .into_iter()
                .any(|name| !names.iter().any(|it| it == name));
        }
        let caller = conflict.subject.rsplit(" in ").next().unwrap_or_default();
        let call = conflict
            .detail
            .rsplit("fail: `")
            .next()
            .unwrap_or_default()
            .trim_end_matches('`');
        let keeps_call = self
            .text_at(merge, caller)
            .is_some_and(|it| text::contains(&it, call));
        let breaker = if conflict.detail.starts_with("first") {
            first
        } else {
            second
        };
        let name = conflict.detail.split(['`', '(']).nth(1).unwrap_or_default();
        let mentions = |commit| {
            self.text_at(commit, &path)
                .is_some_and(|it| text::words(&it).any(|it| it == name.as_bytes()))
        };
        !keeps_call || (mentions(merge) && !mentions(breaker))
    }

    fn names_at(&self, commit: &str, folder: &Path) -> Vec<String> {
        let names = self.git.paths(&[
            "ls-tree",
            "-z",
            "--name-only",
            &format!("{commit}:{}", folder.display()),
        ]);
        names
            .into_iter()
            .flatten()
            .map(|it| it.display().to_string())
            .collect()
    }
}

impl Repository for Merge<'_> {
    fn will_meet(&self, _: [usize; 2]) -> bool {
        true
    }

    fn shares_tree(&self, _: [usize; 2]) -> bool {
        false
    }

    /// The other replay counts those.
    fn is_contested(&self, _: [usize; 2], _: &ChangedNode) -> bool {
        false
    }

    fn common_text(&self, _: [usize; 2], path: &Path) -> Option<Arc<[u8]>> {
        self.text_at(self.base, &path.to_string_lossy())
    }

    fn common_names(&self, _: [usize; 2], folder: &Path) -> Vec<String> {
        self.names_at(self.base, folder)
    }
}

/// `merges` has a line for each: its id, and its two parents'.
pub fn run(repo: &Path, merges: &str) -> Result<()> {
    let (git, mut diffs) = (&Git::at(repo), Diffs::new());
    let (mut pairs, mut flagged, mut mended) = (0, 0, 0);
    for line in merges.lines() {
        let [id, first, second] = line.split(' ').collect::<Vec<_>>()[..] else {
            return Err(format!("git listed a merge as {line:?}").into());
        };
        let base = &git.word(&["merge-base", first, second]).unwrap_or_default();
        if ["", first, second].contains(&base.as_str()) {
            continue;
        }
        if diffs.len() > 4 * MOST_FILES {
            diffs.clear();
        }
        let merge = Merge { git, base };
        let (Some(one), Some(other)) = (
            merge.change("first", first, &mut diffs)?,
            merge.change("second", second, &mut diffs)?,
        ) else {
            continue;
        };
        let found = find(&[one, other], &merge);
        let mut is_mended = false;
        for (_, conflict) in &found {
            let mends = merge.mends([id, first, second], conflict);
            println!(
                "{} {}: {}",
                &id[..10],
                if mends { "mended" } else { "NOT MENDED" },
                conflict.detail
            );
            is_mended |= mends;
        }
        pairs += 1;
        flagged += usize::from(!found.is_empty());
        mended += usize::from(is_mended);
    }
    println!(
        "{pairs} pairs, {flagged} with a conflict, {mended} of those mended in the merge commit"
    );
    Ok(())
}
