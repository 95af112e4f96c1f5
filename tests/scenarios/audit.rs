//! Rule 1, as `status`, `diff` and `commit` show it: HEAD plus every session's work is the tree.

use leasefs_api::{AuthoredChange, CommitPlan, Status};

use crate::model::{Checked, Model, ensure, without};
use crate::texts::{has_a_slot_twice, lines};
use crate::world::{File, Tree, differing, name, set, text_at};

/// Every file that differs from HEAD is somebody's work, and no other is.
pub fn check_status(model: &Model, head: &Tree, status: &Status) -> Checked {
    let changed = differing(head, &model.tree);
    let files = || status.work.iter().flat_map(|work| &work.files);
    for path in changed.difference(&model.unowned) {
        let is_listed = files().any(|file| name(&*file.path) == path);
        ensure!(is_listed, "a changed file is nobody's work\n{path}");
    }
    for path in files().map(|file| name(&*file.path)) {
        ensure!(
            changed.contains(path),
            "an unchanged file is somebody's work\n{path}"
        );
    }
    Ok(())
}

fn marked(change: &AuthoredChange, mark: char) -> String {
    let marked = change.diff.lines().filter_map(|it| it.strip_prefix(mark));
    let marked: Vec<&str> = marked.filter(|line| !line.starts_with('\\')).collect();
    marked.join("\n")
}

/// Each session is shown only its own lines, unless the diff says that they are shared, and each new line is shown.
pub fn check_diff(model: &Model, head: &Tree, changes: &[AuthoredChange]) -> Checked {
    let all_marked = |path: &str, session: Option<&str>, mark| {
        let is_wanted = |it: &&AuthoredChange| {
            name(&*it.path) == path && session.is_none_or(|session| it.session == session)
        };
        let marked = changes.iter().filter(is_wanted).map(|it| marked(it, mark));
        marked.collect::<Vec<_>>().join("\n")
    };
    for AuthoredChange { session, path, .. } in changes {
        let is_shared = |it: &AuthoredChange| {
            (&it.session, &it.path) == (session, path) && it.diff.starts_with("shared with")
        };
        if changes.iter().any(is_shared) {
            continue;
        }
        let [added, removed] = ['+', '-'].map(|it| all_marked(name(&**path), Some(session), it));
        for line in without(&added, &removed) {
            ensure!(
                model.writers.has(line, session),
                "a diff adds a line that its session did not write\n{session}: {line}\n{changes:?}"
            );
        }
        // Whoever removes a file removes what others had changed in it too.
        let is_there = model.tree.contains_key(name(&**path));
        for line in without(&removed, &added).filter(|_| is_there) {
            ensure!(
                model.removers.has(line, session),
                "a diff removes a line that its session did not\n{session}: {line}\n{changes:?}"
            );
        }
    }
    for path in differing(head, &model.tree).difference(&model.unowned) {
        let [old, new] = [head, &model.tree].map(|tree| text_at(tree, path));
        for (mark, [one, other]) in [('+', [new, old]), ('-', [old, new])] {
            let shown = all_marked(path, None, mark);
            let unshown = without(one, other).find(|line| !lines(&shown).any(|it| it == *line));
            ensure!(
                unshown.is_none(),
                "a change is in no diff\n{mark}{unshown:?} in {path}\n{changes:?}"
            );
        }
    }
    Ok(())
}

pub fn planned(head: &Tree, plan: &CommitPlan) -> Tree {
    let mut tree = head.clone();
    for file in &plan.files {
        let new =
            (file.content.as_ref()).map(|it| File::new(str::from_utf8(&it.text).unwrap(), it.mode));
        set(&mut tree, name(&*file.path), new);
    }
    tree
}

/// A commit has all of its session's lines, and another's only where it says so.
pub fn check_plan(model: &Model, head: &Tree, session: &str, plan: &CommitPlan) -> Checked {
    let commit = planned(head, plan);
    let mut paths = differing(head, &commit);
    paths.extend(differing(head, &model.tree));
    for path in &paths {
        let [old, new, now] = [head, &commit, &model.tree].map(|tree| text_at(tree, path));
        let shown = || format!("{session}, {path}: {old:?}\nbecomes {new:?}\nbeside  {now:?}");
        ensure!(
            !has_a_slot_twice(new),
            "a commit doubles lines\n{}",
            shown()
        );
        let is_said = !plan.notes.is_empty();
        for line in without(new, old) {
            let is_moved = head.values().any(|it| lines(&it.text).any(|it| it == line));
            ensure!(
                is_moved || model.writers.of(line).next().is_some(),
                "a commit has a line that nobody wrote\n{line}\n{}",
                shown()
            );
            ensure!(
                is_moved || is_said || model.writers.has(line, session),
                "a commit takes another's line unsaid\n{line}\n{}",
                shown()
            );
        }
        for line in without(old, new) {
            ensure!(
                is_said || model.removers.has(line, session) || !commit.contains_key(path),
                "a commit removes a line that its session did not\n{line}\n{}",
                shown()
            );
        }
        let is_own = |line: &&str| model.writers.is_only_of(line, session);
        let mut own = without(now, old).filter(is_own);
        let left_out = own.find(|line| !lines(new).any(|it| it == *line));
        ensure!(
            left_out.is_none() || model.unowned.contains(path),
            "a commit leaves out its session's line\n{left_out:?}\n{}",
            shown()
        );
    }
    Ok(())
}

/// Every session has committed.
pub fn check_all_committed(model: &Model, head: &Tree) -> Checked {
    let changed = differing(head, &model.tree);
    let Some(path) = changed.difference(&model.unowned).next() else {
        return Ok(());
    };
    let [committed, on_disk] = [head, &model.tree].map(|tree| tree.get(path));
    Err(format!(
        "every session's commit together is not the tree\n{path}: {committed:?}\nbeside {on_disk:?}"
    ))
}
