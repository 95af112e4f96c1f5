//! What may become of the tree, in terms of lines alone. It knows nothing of nodes, leases or
//! layers, so it never says that a save must land: only what must hold if it does, and if it does not.

use std::collections::{BTreeMap, BTreeSet};

use crate::programs::is_passing;
use crate::texts::{Slots, block_of, has_a_slot_twice, lines, slots};
use crate::world::{Tree, differing, text_at};

/// The first line names the kind of fault.
pub type Checked = Result<(), String>;

macro_rules! ensure {
    ($holds:expr, $($fault:tt)+) => {
        if !$holds {
            return Err(format!($($fault)+));
        }
    };
}
pub(crate) use ensure;

/// The session of a change that went round the mount.
pub const NOBODY: &str = "";

/// What a saver meant: the change from `copy` to `text`.
#[derive(Clone, Debug)]
pub struct Intent {
    pub session: String,
    pub path: &'static str,
    pub copy: String,
    pub text: String,
    /// The session has opened the file since it took the copy, so it may have seen newer lines.
    pub has_looked: bool,
    /// The copy is from before the window, in which old lines are known for echoes.
    pub is_ancient: bool,
    /// The file is replaced and not merged: it is a lock file, or was unlinked first.
    pub replaces: bool,
}

/// Who heard that a save did something other than what it seemed to.
pub struct Told<'a> {
    pub saver_of_own_loss: bool,
    pub saver_of_peers_loss: bool,
    pub session: &'a mut dyn FnMut(&str) -> bool,
}

/// The sessions that have done something to each line.
#[derive(Default)]
pub struct Credits(BTreeMap<String, BTreeSet<String>>);

impl Credits {
    pub fn of(&self, line: &str) -> impl Iterator<Item = &str> {
        self.0.get(line).into_iter().flatten().map(String::as_str)
    }

    pub fn has(&self, line: &str, session: &str) -> bool {
        self.of(line).any(|it| it == session)
    }

    pub fn is_only_of(&self, line: &str, session: &str) -> bool {
        self.of(line).eq([session])
    }

    pub fn add(&mut self, line: &str, session: &str) {
        let sessions = self.0.entry(line.to_owned()).or_default();
        sessions.insert(session.to_owned());
    }

    fn hand_on(&mut self, from: &str, to: &str) {
        for sessions in self.0.values_mut().filter(|it| it.contains(from)) {
            sessions.insert(to.to_owned());
        }
    }
}

#[derive(Default)]
pub struct Model {
    /// The tree as it was last found to be right.
    pub tree: Tree,
    pub writers: Credits,
    pub removers: Credits,
    /// Files that may differ from HEAD by nobody's change.
    pub unowned: BTreeSet<String>,
}

pub fn without<'t>(text: &'t str, other: &'t str) -> impl Iterator<Item = &'t str> {
    lines(text).filter(|line| !lines(other).any(|it| it == *line))
}

fn all_text(tree: &Tree) -> String {
    let texts: Vec<&str> = tree.values().map(|file| &*file.text).collect();
    texts.join("\n")
}

impl Model {
    /// Takes the tree for right, and what has changed in it for the session's doing.
    pub fn accept(&mut self, session: &str, mut tree: Tree) {
        tree.retain(|path, _| !is_passing(path));
        for path in differing(&self.tree, &tree) {
            let [before, after] = [&self.tree, &tree].map(|tree| text_at(tree, &path));
            without(after, before).for_each(|line| self.writers.add(line, session));
            without(before, after).for_each(|line| self.removers.add(line, session));
        }
        self.tree = tree;
    }

    pub fn hand_on(&mut self, from: &str, to: &str) {
        self.writers.hand_on(from, to);
        self.removers.hand_on(from, to);
    }

    /// Nothing has changed but at the `excepted` paths.
    pub fn check_unchanged(&self, disk: &Tree, excepted: &[&str]) -> Checked {
        for path in differing(&self.tree, disk) {
            ensure!(
                is_passing(&path) || excepted.contains(&&*path),
                "a file changed with no acknowledged change\n{path}: {:?} became {:?}",
                self.tree.get(&path),
                disk.get(&path)
            );
        }
        Ok(())
    }

    /// The save was acknowledged. `committed` is its file's text at HEAD.
    pub fn check_save(&self, it: &Intent, disk: &Tree, committed: &str, told: Told) -> Checked {
        let (before, after) = (text_at(&self.tree, it.path), text_at(disk, it.path));
        let shown = || format!("{it:?}\nbefore {before:?}\nafter  {after:?}");
        let modes = [&self.tree, disk].map(|tree| tree.get(it.path).map(|file| file.mode));
        ensure!(
            modes[1].is_some() && (modes[0].is_none() || modes[0] == modes[1]),
            "a save lost the file or its mode\n{modes:?}"
        );
        ensure!(
            !has_a_slot_twice(after),
            "a save doubled lines\n{}",
            shown()
        );
        ensure!(
            before != it.copy || after == it.text || told.saver_of_own_loss,
            "a save of a fresh copy did not land as written\n{}",
            shown()
        );
        let [copy, written, old, new] = [&*it.copy, &*it.text, before, after].map(slots);
        let all = [&copy, &written, &old, &new].into_iter().flatten();
        let all: BTreeSet<&str> = all.map(|(slot, _)| *slot).collect();
        let differs = |slot: &str, one: &Slots, other: &Slots| one.get(slot) != other.get(slot);
        let is_own = |slot: &str| differs(slot, &copy, &written);
        let is_only_a_revert = !all
            .iter()
            .any(|it| is_own(it) && differs(it, &old, &written));
        for &slot in &all {
            if !differs(slot, &new, &old) {
                ensure!(
                    !is_own(slot) || !differs(slot, &new, &written) || told.saver_of_own_loss,
                    "part of an acknowledged save is missing\n{slot} in {}",
                    shown()
                );
                continue;
            }
            ensure!(
                !differs(slot, &new, &written),
                "a save landed a line that nobody wrote\n{slot} in {}",
                shown()
            );
            if !differs(slot, &copy, &old) {
                continue;
            }
            // The save has overwritten a change that its copy lacked.
            let is_gone = |slots: &Slots| !slots.keys().any(|it| block_of(it) == block_of(slot));
            let revives_block = is_gone(&old)
                && (all.iter()).any(|it| block_of(it) == block_of(slot) && is_own(it));
            let is_deliberate = it.has_looked
                && (is_own(slot)
                    || written.is_empty()
                    || old.is_empty()
                    || revives_block
                    || is_only_a_revert
                    || it.is_ancient);
            let lost = old.get(slot).copied();
            let lost = lost.filter(|line| !lines(committed).any(|it| it == *line));
            let is_peers = |line: &&str| {
                self.writers
                    .of(line)
                    .any(|by| by != NOBODY && by != it.session)
            };
            if is_deliberate
                || told.saver_of_peers_loss
                || (it.replaces && lost.filter(is_peers).is_none())
            {
                continue;
            }
            let writers = old.get(slot).into_iter().flat_map(|it| self.writers.of(it));
            let removers = copy
                .get(slot)
                .into_iter()
                .flat_map(|it| self.removers.of(it));
            let mut owners = writers.chain(removers).filter(|owner| *owner != it.session);
            ensure!(
                owners.any(&mut *told.session),
                "a save took back a later change, and told nobody\n{slot} in {}",
                shown()
            );
        }
        Ok(())
    }

    /// An undo takes back only what its session did, wherever in the tree that has moved since.
    pub fn check_undo(&self, session: &str, disk: &Tree) -> Checked {
        let (before, after) = (all_text(&self.tree), all_text(disk));
        let shown = || format!("before {:?}\nafter  {disk:?}", self.tree);
        for line in without(&before, &after) {
            let is_own = self.writers.has(line, session);
            ensure!(is_own, "an undo took another's line\n{line}\n{}", shown());
        }
        for line in without(&after, &before) {
            let is_own = self.removers.has(line, session);
            ensure!(
                is_own,
                "an undo brought back what another removed\n{line}\n{}",
                shown()
            );
        }
        let is_doubled = disk.values().any(|file| has_a_slot_twice(&file.text));
        ensure!(!is_doubled, "an undo doubled lines\n{}", shown());
        Ok(())
    }

    pub fn check_nothing_left(&self, session: &str, disk: &Tree, head: &Tree) -> Checked {
        for path in disk.keys().filter(|path| !self.unowned.contains(*path)) {
            let mut new = without(text_at(disk, path), text_at(head, path));
            let left = new.find(|line| self.writers.is_only_of(line, session));
            ensure!(
                left.is_none(),
                "`undo --all` left a line\n{left:?} in {path}"
            );
        }
        Ok(())
    }
}
