//! The one place that says what a git command is about to do. Its effects come one file at a time,
//! too late to stop it whole, so this reads its command line as git would.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::GitEffect;

/// The setting that marks the `git read-tree` of a pull, which does a merge's work.
pub const AS_MERGE: &str = "leasefs.asMerge=true";

/// Options before the subcommand whose value is the next argument.
const TAKE_A_VALUE: [&str; 7] = [
    "-C",
    "-c",
    "--git-dir",
    "--work-tree",
    "--namespace",
    "--config-env",
    "--attr-source",
];

/// The same, after any of the subcommands that have a [`Plan`].
const LONG_WITH_A_VALUE: [&str; 9] = [
    "--conflict",
    "--create",
    "--exclude",
    "--force-create",
    "--message",
    "--orphan",
    "--pathspec-from-file",
    "--prefix",
    "--source",
];

/// What the user ran.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct GitCommand {
    pub subcommand: String,
    /// The git process that does the work in hand, which this one may have started.
    #[serde(skip)]
    pub step: Invocation,
}

impl GitCommand {
    pub fn effect(&self) -> GitEffect {
        GitEffect::of(&self.subcommand)
    }
}

/// One git process's command line.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Invocation {
    pub subcommand: String,
    arguments: Arc<[String]>,
    /// What `--work-tree` names.
    work_tree: Option<PathBuf>,
    /// What `-c` makes of `submodule.recurse`.
    recurses: Option<bool>,
    /// Where its pathspecs start from, by `PWD` and `-C`. It is relative when that is not known.
    pub directory: PathBuf,
    /// The same for certain, if the mount saw it look for its repository.
    pub seen_in: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Plan {
    /// Git's own checks keep uncommitted changes safe.
    Harmless,
    /// It throws changes away or puts them aside. Without pathspecs it does so everywhere.
    Discards(Reach, Vec<String>),
    /// The same, in files that its command line does not name.
    DiscardsUnnamed,
    /// It takes this entry off the stash, or with `None` all of them.
    Unstashes(Option<usize>),
}

/// Where a command takes HEAD.
#[derive(Debug, PartialEq, Eq)]
pub struct Switch {
    /// `None` for a detached HEAD, or a branch that is not named.
    pub branch: Option<String>,
    /// The revision at which a new branch starts, or HEAD is detached.
    pub start: Option<String>,
}

/// Which uncommitted changes a command takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Tracked,
    Unstaged,
    Staged,
    /// With `in_new_folders`, also where git tracks nothing else.
    Untracked {
        in_new_folders: bool,
    },
    All,
}

impl Invocation {
    /// Reads the arguments that follow `git`, typed in `directory`.
    pub fn parse(arguments: &[String], directory: &Path) -> Self {
        let mut invocation = Self {
            directory: directory.to_owned(),
            ..Self::default()
        };
        let mut words = arguments.iter();
        while let Some(word) = words.next() {
            if TAKE_A_VALUE.contains(&word.as_str()) {
                let value = words.next();
                (invocation.directory).extend(value.filter(|_| word == "-C"));
                let setting = value.and_then(|it| flag(it, "submodule.recurse"));
                invocation.recurses = setting.or(invocation.recurses);
                if word == "--work-tree" {
                    invocation.work_tree = value.map(Into::into);
                }
            } else if let Some(folder) = word.strip_prefix("--work-tree=") {
                invocation.work_tree = Some(folder.into());
            } else if !word.starts_with('-') {
                let is_merge = arguments
                    .first_chunk()
                    .is_some_and(|[_, it]| it == AS_MERGE);
                invocation.subcommand = if is_merge {
                    "merge".into()
                } else {
                    word.clone()
                };
                break;
            }
        }
        invocation.arguments = words.cloned().collect();
        invocation
    }

    pub fn effect(&self) -> GitEffect {
        GitEffect::of(&self.subcommand)
    }

    /// The working tree that it was told to use, in place of the one around it.
    pub fn work_tree(&self) -> Option<PathBuf> {
        let start = self.seen_in.as_ref().unwrap_or(&self.directory);
        Some(super::without_dots(&start.join(self.work_tree.as_ref()?)))
    }

    /// Whether its plan also holds for submodules.
    pub fn recurses(&self, by_config: bool) -> bool {
        let given = Arguments::split(&self.arguments, "");
        let is_asked = given.has_long("--recurse-submodules") || self.recurses.unwrap_or(by_config);
        ["checkout", "read-tree", "reset", "restore", "switch"].contains(&&*self.subcommand)
            && is_asked
            && !given.has_long("--no-recurse-submodules")
    }

    /// It moves the branch, and leaves the index and the files alone.
    pub fn is_soft_reset(&self) -> bool {
        self.subcommand == "reset" && Arguments::split(&self.arguments, "").has_long("--soft")
    }

    /// `git branch --move` deletes the old name before it writes the new one.
    pub fn renames_branch(&self) -> bool {
        let given = self.given();
        self.subcommand == "branch" && (given.has('m', "--move") || given.letters.contains('M'))
    }

    /// The paths that it is given, if it stages files or takes them out of the index.
    pub fn staged_paths(&self) -> Option<Vec<String>> {
        let stages = matches!(self.effect(), GitEffect::Stages | GitEffect::Removes);
        stages.then(|| self.given().words_from(0))
    }

    /// `None` unless it points HEAD at a branch, or detaches it.
    pub fn switch(&self, is_revision: &dyn Fn(&str) -> bool) -> Option<Switch> {
        let given = self.given();
        let switch = |branch: Option<&str>, start: Option<&str>| {
            let branch = branch.filter(|it| *it != "-" && !it.starts_with("@{"));
            let [branch, start] = [branch, start].map(|it| it.map(str::to_owned));
            Some(Switch { branch, start })
        };
        let first = given.words.first().copied();
        let creates = given.letters.contains(['b', 'B', 'c', 'C'])
            || ["--create", "--force-create", "--orphan"]
                .iter()
                .any(|it| given.longs.contains(it));
        let names_paths = || {
            let is_branch = |it| is_revision(it) || is_revision(&format!("origin/{it}"));
            given.picks()
                || given.words.len() != 1
                || given.before_dashes == Some(0)
                || !first.is_some_and(is_branch)
        };
        match (self.subcommand.as_str(), &given.words[..]) {
            ("checkout" | "switch", _) if creates => switch(given.value, first),
            ("checkout" | "switch", _) if given.has('d', "--detach") => switch(None, first),
            ("checkout", _) if names_paths() || matches!(first, Some("HEAD" | "@")) => None,
            ("checkout" | "switch", [branch]) | ("rebase", [_, branch])
                if !given.has_long("--onto") =>
            {
                switch(Some(branch), None)
            }
            ("symbolic-ref", ["HEAD", reference]) => {
                switch(reference.strip_prefix("refs/heads/"), None)
            }
            _ => None,
        }
    }

    fn given(&self) -> Arguments<'_> {
        let letters_with_a_value = match self.subcommand.as_str() {
            "checkout" => "bB",
            "clean" => "e",
            "restore" => "s",
            "stash" => "m",
            "switch" => "cC",
            "rebase" => "sxCX",
            _ => "",
        };
        Arguments::split(&self.arguments, letters_with_a_value)
    }

    /// `is_revision` tells a word that names a commit from a path.
    pub fn plan(&self, is_revision: &dyn Fn(&str) -> bool) -> Plan {
        let given = self.given();
        let (forced, merges) = (given.has('f', "--force"), given.has('m', "--merge"));
        let gives_up = given.has_long("--abort") || given.has_long("--skip");
        let everywhere = |reach| Plan::Discards(reach, Vec::new());
        let writes_elsewhere = given.has_long("--prefix") || given.has_long("--temp");
        match self.subcommand.as_str() {
            "clean" | "read-tree" | "rm" if given.has('n', "--dry-run") => Plan::Harmless,
            "checkout-index" if writes_elsewhere => Plan::Harmless,
            "checkout" => checkout(&given, is_revision),
            "clean" => clean(&given),
            "restore" => restore(&given),
            "stash" => stash(&given),
            "reset" if given.has_long("--hard") => everywhere(Reach::Tracked),
            "reset" if given.has_long("--merge") => everywhere(Reach::Staged),
            "switch" if forced || merges || given.has_long("--discard-changes") => {
                everywhere(Reach::Tracked)
            }
            "rebase" if gives_up => everywhere(Reach::Tracked),
            "am" | "merge" if gives_up => everywhere(Reach::Staged),
            "read-tree" if given.has_long("--reset") && given.letters.contains('u') => {
                everywhere(Reach::Tracked)
            }
            "checkout-index" if forced && given.has('a', "--all") => {
                Plan::Discards(Reach::Unstaged, vec![".".into()])
            }
            "checkout-index" if forced => given.discards(Reach::Unstaged, 0),
            "rm" if forced && !given.has_long("--cached") => given.discards(Reach::Tracked, 0),
            _ => Plan::Harmless,
        }
    }
}

/// The boolean that a `-c` setting gives `key`.
fn flag(setting: &str, key: &str) -> Option<bool> {
    let setting = setting.to_ascii_lowercase();
    let (name, value) = setting.split_once('=').unwrap_or((&setting, "true"));
    (name == key).then(|| !["", "0", "false", "no", "off"].contains(&value))
}

fn checkout(given: &Arguments, is_revision: &dyn Fn(&str) -> bool) -> Plan {
    let revisions = given
        .before_dashes
        .unwrap_or_else(|| usize::from(given.words.first().is_some_and(|it| is_revision(it))));
    let makes_branch = given.letters.contains(['b', 'B']) || given.has_long("--orphan");
    if (given.words.len() > revisions && !makes_branch) || given.picks() {
        let reach = match revisions {
            0 => Reach::Unstaged,
            _ => Reach::Tracked,
        };
        // A lone word that is neither may be a remote's branch, which `--force` switches to.
        let may_switch = given.before_dashes.is_none() && given.words.len() == 1;
        if !(may_switch && given.has('f', "--force") && !given.words[0].contains(['.', '/'])) {
            return given.discards(reach, revisions);
        }
    }
    match given.has('f', "--force") || given.has('m', "--merge") {
        true => Plan::Discards(Reach::Tracked, Vec::new()),
        false => Plan::Harmless,
    }
}

fn restore(given: &Arguments) -> Plan {
    match (given.has('S', "--staged"), given.has('W', "--worktree")) {
        (true, false) => Plan::Harmless,
        (false, _) if !given.has('s', "--source") => given.discards(Reach::Unstaged, 0),
        _ => given.discards(Reach::Tracked, 0),
    }
}

fn clean(given: &Arguments) -> Plan {
    if given.letters.contains('X') {
        return Plan::Harmless;
    }
    if given.has('i', "--interactive") || given.has('e', "--exclude") {
        return Plan::DiscardsUnnamed;
    }
    let in_new_folders = given.letters.contains('d') || !given.words.is_empty();
    let reach = Reach::Untracked { in_new_folders };
    match given.words.is_empty() {
        true => Plan::Discards(reach, vec![".".into()]),
        false => given.discards(reach, 0),
    }
}

fn stash(given: &Arguments) -> Plan {
    let reach = if given.has('S', "--staged") {
        Reach::Staged
    } else if given.has('u', "--include-untracked") || given.has('a', "--all") {
        Reach::All
    } else {
        Reach::Tracked
    };
    let entry = |name: Option<&&str>| {
        let number = name.map_or("0", |name| {
            let name = name.strip_prefix("refs/").unwrap_or(name);
            (name.strip_prefix("stash@{")).map_or(name, |rest| rest.trim_end_matches('}'))
        });
        (number.parse()).map_or(Plan::Harmless, |number| Plan::Unstashes(Some(number)))
    };
    let verbs = given.before_dashes.unwrap_or(1).min(given.words.len());
    match given.words.first().filter(|_| verbs > 0).copied() {
        // A rebase, merge or pull is about to autostash, whichever option or setting told it to.
        Some("create") if given.words[1..] == ["autostash"] => Plan::Discards(reach, Vec::new()),
        Some("pop" | "drop") => entry(given.words.get(1)),
        Some("branch") => entry(given.words.get(2)),
        Some("clear") => Plan::Unstashes(None),
        _ if given.picks() => Plan::DiscardsUnnamed,
        Some("save") => Plan::Discards(reach, Vec::new()),
        Some("push") => Plan::Discards(reach, given.words_from(1)),
        None => Plan::Discards(reach, given.words_from(0)),
        Some(_) => Plan::Harmless,
    }
}

#[derive(Default)]
struct Arguments<'a> {
    letters: String,
    /// As typed, without their values.
    longs: Vec<&'a str>,
    /// That of the last option which has one.
    value: Option<&'a str>,
    /// A verb, revisions and paths.
    words: Vec<&'a str>,
    /// How many of those came before `--`, if that was given.
    before_dashes: Option<usize>,
}

/// Git takes any start of a long option. It rejects one that could be two before it does anything.
fn abbreviates(typed: &str, option: &str) -> bool {
    option.starts_with(typed)
}

impl<'a> Arguments<'a> {
    fn split(arguments: &'a [String], letters_with_a_value: &str) -> Self {
        let (mut split, mut rest) = (Self::default(), arguments.iter().map(String::as_str));
        while let Some(word) = rest.next() {
            let mut has_value_next = false;
            if word == "--" {
                split.before_dashes = Some(split.words.len());
                split.words.extend(&mut rest);
            } else if word.starts_with("--") {
                split.longs.extend(word.split('=').next());
                split.value = word.split_once('=').map(|it| it.1).or(split.value);
                has_value_next =
                    word != "--force" && LONG_WITH_A_VALUE.iter().any(|it| abbreviates(word, it));
            } else if let Some(bundle) = word.strip_prefix('-').filter(|it| !it.is_empty()) {
                // A letter that takes a value ends the bundle: the `f` of `-bfix` is no option.
                let last = bundle.find(|it| letters_with_a_value.contains(it));
                split.letters += last.map_or(bundle, |last| &bundle[..=last]);
                has_value_next = last == Some(bundle.len() - 1);
                split.value = last.map(|last| &bundle[last + 1..]).or(split.value);
            } else {
                split.words.push(word);
            }
            if has_value_next {
                split.value = rest.next();
            }
        }
        split
    }

    fn has_long(&self, option: &str) -> bool {
        self.longs.iter().any(|typed| abbreviates(typed, option))
    }

    fn has(&self, letter: char, option: &str) -> bool {
        self.letters.contains(letter) || self.has_long(option)
    }

    fn picks(&self) -> bool {
        self.has('p', "--patch") || self.has_long("--pathspec-from-file")
    }

    fn words_from(&self, first: usize) -> Vec<String> {
        let words = self.words.iter().skip(first);
        words.map(|word| (*word).to_owned()).collect()
    }

    /// For a command that has to be given paths, which start at the word `first`.
    fn discards(&self, reach: Reach, first: usize) -> Plan {
        match self.words_from(first) {
            paths if paths.is_empty() || self.picks() => Plan::DiscardsUnnamed,
            paths => Plan::Discards(reach, paths),
        }
    }
}

#[cfg(test)]
mod tests;
