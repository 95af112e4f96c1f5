//! The one place that says what a git command is about to do. Its effects come one file at a time,
//! too late to stop it whole, so this reads its command line as git would.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::GitEffect;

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
                invocation.subcommand.clone_from(word);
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

    /// `is_revision` tells a word that names a commit from a path.
    pub fn plan(&self, is_revision: &dyn Fn(&str) -> bool) -> Plan {
        let letters_with_a_value = match self.subcommand.as_str() {
            "checkout" => "bB",
            "clean" => "e",
            "restore" => "s",
            "stash" => "m",
            "switch" => "cC",
            _ => "",
        };
        let given = Arguments::split(&self.arguments, letters_with_a_value);
        let (forced, merges) = (given.has('f', "--force"), given.has('m', "--merge"));
        let gives_up = given.has_long("--abort") || given.has_long("--skip");
        let everywhere = |reach| Plan::Discards(reach, Vec::new());
        match self.subcommand.as_str() {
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
                has_value_next =
                    word != "--force" && LONG_WITH_A_VALUE.iter().any(|it| abbreviates(word, it));
            } else if let Some(bundle) = word.strip_prefix('-').filter(|it| !it.is_empty()) {
                // A letter that takes a value ends the bundle: the `f` of `-bfix` is no option.
                let last = bundle.find(|it| letters_with_a_value.contains(it));
                split.letters += last.map_or(bundle, |last| &bundle[..=last]);
                has_value_next = last == Some(bundle.len() - 1);
            } else {
                split.words.push(word);
            }
            if has_value_next {
                rest.next();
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
mod tests {
    use super::*;

    fn parse(line: &str) -> Invocation {
        let words: Vec<_> = line.split(' ').map(str::to_owned).collect();
        Invocation::parse(&words, Path::new("/repo"))
    }

    #[track_caller]
    fn all_plan(lines: &str, expected: &Plan) {
        for line in lines.split("; ") {
            let plan = parse(line).plan(&|word| ["main", "HEAD"].contains(&word));
            assert_eq!(&plan, expected, "{line}");
        }
    }

    #[test]
    fn commands_that_discard_everywhere() {
        all_plan(
            "stash; stash -k; stash push -m pop; stash -qm wip; stash --mess pop; stash save a b; \
             stash create autostash; -C sub -c a=b reset --hard HEAD~; reset --har; switch -f main; \
             switch --discard x; checkout -qf main; checkout --force; checkout -f remote; \
             checkout -fb new main; checkout -m main; rebase --abort; read-tree -u --reset HEAD",
            &Plan::Discards(Reach::Tracked, vec![]),
        );
        let staged = Plan::Discards(Reach::Staged, vec![]);
        all_plan("merge --abort; reset --merge; stash --staged", &staged);
        all_plan("stash -um wip", &Plan::Discards(Reach::All, vec![]));
    }

    #[test]
    fn commands_that_discard_named_paths() {
        let in_a_py = |reach| Plan::Discards(reach, vec!["a.py".into()]);
        all_plan(
            "checkout a.py; checkout -f a.py; checkout --force -- a.py; restore a.py; restore -W a.py",
            &in_a_py(Reach::Unstaged),
        );
        all_plan(
            "checkout HEAD a.py; checkout any -- a.py; restore -SW a.py; restore -s main a.py; \
             restore --source=main a.py; stash push a.py; stash -m wip -- a.py; rm -rf a.py",
            &in_a_py(Reach::Tracked),
        );
        let in_new_folders = true;
        all_plan(
            "clean -f a.py",
            &in_a_py(Reach::Untracked { in_new_folders }),
        );
        all_plan(
            "checkout -p; stash -p; restore --pathspec-from-file list; clean -fe keep",
            &Plan::DiscardsUnnamed,
        );
    }

    #[test]
    fn commands_that_take_stash_entries() {
        all_plan(
            "stash pop; stash drop -q; stash branch b",
            &Plan::Unstashes(Some(0)),
        );
        all_plan(
            "stash pop --index 2; stash drop stash@{2}; stash branch b refs/stash@{2}",
            &Plan::Unstashes(Some(2)),
        );
        all_plan("stash clear", &Plan::Unstashes(None));
    }

    #[test]
    fn commands_that_do_neither() {
        all_plan(
            "stash list; stash apply; stash create; reset HEAD~; reset --keep main; switch main; \
             switch -cfix; switch --force-create x; checkout main; checkout -b fix start; \
             restore --staged .; rm --cached -f a.py; clean -fX; commit -m --hard; --version",
            &Plan::Harmless,
        );
    }

    #[test]
    fn global_options_are_skipped_and_followed() {
        let parsed = parse("--no-pager -C reset -c a=b --git-dir=x -C deep commit -a");
        assert_eq!(parsed.subcommand, "commit");
        assert_eq!(parsed.directory, Path::new("/repo/reset/deep"));
    }
}
