//! Our line in git's pre-commit hook, beside whatever is there already.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use leasefs_api::{Failure, RepoPath};

use super::change::Block;
use super::{Goal, Plan};
use crate::git::Git;

const SHEBANG: &str = "#!/bin/sh\n";
const BLOCK: Block = Block {
    start: "# >>> leasefs",
    body: "if command -v leasefs >/dev/null; then leasefs hook git || exit; fi\n",
    end: "# <<< leasefs",
};

/// Where a hook in another language goes, and the line that runs it from ours.
const SET_ASIDE: &str = "pre-commit.before-leasefs";
const RUN_SET_ASIDE: &str = "exec \"$0.before-leasefs\" \"$@\"\n";

struct Hook {
    path: PathBuf,
    /// Husky writes the folder that git runs, and has `sh` read the user's scripts one level up.
    is_huskys: bool,
}

fn find(root: &Path) -> Option<Hook> {
    let folder = root.join(
        Git::at(root)
            .line(&["rev-parse", "--git-path", "hooks"])
            .ok()?,
    );
    let is_huskys = folder.ends_with(".husky/_");
    let folder = if is_huskys { folder.parent()? } else { &folder };
    Some(Hook {
        path: folder.join("pre-commit"),
        is_huskys,
    })
}

/// Whether `root` is in a git repository whose commits leasefs does not check.
pub fn is_missing(root: &Path) -> bool {
    // Hook managers keep the command in their own config.
    let has_ours =
        |file: &Path| fs::read_to_string(file).is_ok_and(|text| text.contains("leasefs hook git"));
    // The pre-commit framework renames the hook that it finds, and goes on running it.
    let is_in = |hook: &Path| has_ours(hook) || has_ours(&hook.with_extension("legacy"));
    find(root).is_some_and(|hook| !is_in(&hook.path))
        && !["lefthook.yml", ".pre-commit-config.yaml"]
            .iter()
            .any(|name| has_ours(&root.join(name)))
}

/// Whether the hook is as `init` writes it where there was none.
pub fn is_only_ours(hook: &Path) -> bool {
    fs::read_to_string(hook).is_ok_and(|text| text == [SHEBANG, &BLOCK.text()].concat())
}

pub(super) fn plan(plan: &mut Plan, goal: Goal) -> Result<(), Failure> {
    match (find(plan.root()), goal) {
        (Some(hook), Goal::Install) => install(plan, &hook),
        (Some(hook), Goal::Remove) => remove(plan, &hook),
        (None, Goal::Install) => {
            plan.notes.push(
                "This is not a git repository, so there is no commit hook to set up.".to_owned(),
            );
            Ok(())
        }
        (None, Goal::Remove) => Ok(()),
    }
}

fn install(plan: &mut Plan, Hook { path, is_huskys }: &Hook) -> Result<(), Failure> {
    let by_hand = |plan: &mut Plan, why: &str| {
        plan.notes.push(format!(
            "{} {why}, so it was left alone. Have it run `leasefs hook git`.",
            RepoPath::from(path.as_path())
        ));
        Ok(())
    };
    if fs::metadata(path).is_ok_and(|file| file.permissions().mode() & 0o100 == 0) && !is_huskys {
        return by_hand(plan, "is not executable");
    }
    let existing = match fs::read_to_string(path) {
        Ok(text) => text,
        Err(_)
            if path.symlink_metadata().is_err()
                && path
                    .parent()
                    .is_some_and(|folder| folder.is_dir() || !folder.exists()) =>
        {
            String::new()
        }
        Err(_) => return by_hand(plan, "is no script"),
    };
    if is_shell(&existing) {
        plan.edit(path, with_block)?.make_executable();
    } else if path.is_symlink() || path.with_file_name(SET_ASIDE).exists() {
        return by_hand(plan, "is no shell script");
    } else {
        plan.edit(path.with_file_name(SET_ASIDE), |_| Ok(existing))?
            .make_executable();
        plan.edit(path, |_| {
            Ok([SHEBANG, &BLOCK.text(), RUN_SET_ASIDE].concat())
        })?;
    }
    Ok(())
}

fn remove(plan: &mut Plan, Hook { path, .. }: &Hook) -> Result<(), Failure> {
    if !fs::read_to_string(path).is_ok_and(|text| text.contains(BLOCK.start)) {
        return Ok(());
    }
    let set_aside = path.with_file_name(SET_ASIDE);
    let mut restored = false;
    plan.edit(path, |text| {
        let rest = BLOCK.around(text)?.map_or_else(
            || text.to_owned(),
            |(before, after)| [before, after].concat(),
        );
        restored = rest.strip_prefix(SHEBANG) == Some(RUN_SET_ASIDE);
        if restored {
            return fs::read_to_string(&set_aside)
                .map_err(|error| format!("cannot bring back {SET_ASIDE}: {error}"));
        }
        Ok(if rest == SHEBANG { String::new() } else { rest })
    })?;
    if restored {
        plan.edit(&set_aside, |_| Ok(String::new()))?;
    }
    Ok(())
}

/// Git gives a file with no `#!` line to `sh`.
fn is_shell(script: &str) -> bool {
    let shebang = script
        .strip_prefix("#!")
        .and_then(|rest| rest.lines().next());
    shebang.is_none_or(|line| {
        line.split([' ', '/'])
            .any(|word| ["sh", "bash", "dash", "ksh", "zsh"].contains(&word))
    })
}

/// Ours goes first, because the rest may `exec` or `exit`.
fn with_block(script: &str) -> Result<String, String> {
    let block = BLOCK.text();
    Ok(match BLOCK.around(script)? {
        Some((before, after)) => [before, &block, after].concat(),
        None if script.is_empty() => [SHEBANG, &block].concat(),
        None if script.starts_with("#!") => {
            let (shebang, rest) = script.split_once('\n').unwrap_or((script, ""));
            [shebang, "\n", &block, rest].concat()
        }
        None => block + script,
    })
}
