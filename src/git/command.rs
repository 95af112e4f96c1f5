//! What a git command line is about to do to the working tree.

/// Commands that run other git commands on their own behalf, or that matter by name. An outer
/// command that is none of these is an alias, and the one beneath it counts.
const BUILT_IN: [&str; 16] = [
    "am",
    "apply",
    "bisect",
    "checkout",
    "cherry-pick",
    "clone",
    "commit",
    "merge",
    "pull",
    "rebase",
    "reset",
    "restore",
    "revert",
    "stash",
    "switch",
    "worktree",
];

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

const WHOLE_TREE: [&str; 6] = [".", "./", ":/", ":/.", "*", ":(top)"];

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct GitCommand {
    pub subcommand: String,
    /// It throws away, or puts aside, uncommitted changes across the tree.
    pub discards_tree: bool,
}

impl GitCommand {
    /// Reads the arguments that follow `git`.
    pub fn parse(arguments: &[String]) -> Self {
        let mut words = arguments.iter().map(String::as_str);
        let mut subcommand = "";
        while let Some(word) = words.next() {
            if TAKE_A_VALUE.contains(&word) {
                words.next();
            } else if !word.starts_with('-') {
                subcommand = word;
                break;
            }
        }
        Self {
            subcommand: subcommand.to_owned(),
            discards_tree: discards_tree(subcommand, &Arguments::split(words)),
        }
    }

    pub fn is_built_in(&self) -> bool {
        BUILT_IN.contains(&self.subcommand.as_str())
    }
}

#[derive(Default)]
struct Arguments<'a> {
    options: Vec<&'a str>,
    /// Revisions, paths or a verb: git itself tells them apart only by looking.
    words: Vec<&'a str>,
    /// What follows `--`.
    paths: Vec<&'a str>,
}

impl<'a> Arguments<'a> {
    fn split(mut rest: impl Iterator<Item = &'a str>) -> Self {
        let mut split = Self::default();
        while let Some(word) = rest.next() {
            if word == "--" {
                split.paths.extend(&mut rest);
            } else if word.starts_with('-') {
                split.options.push(word);
                if word == "--message"
                    || (!word.starts_with("--") && word.find('m') == Some(word.len() - 1))
                {
                    rest.next();
                }
            } else {
                split.words.push(word);
            }
        }
        split
    }

    fn has_long(&self, name: &str) -> bool {
        self.options
            .iter()
            .any(|option| option.split('=').next() == Some(name))
    }

    fn has(&self, letter: char, name: &str) -> bool {
        // A letter that takes a value ends the bundle: the `f` of `-bfix` is no option.
        let bundles = self
            .options
            .iter()
            .filter(|option| !option.starts_with("--"));
        let mut letters =
            bundles.filter_map(|bundle| bundle.split(['b', 'B', 'c', 'C', 'm', 's']).next());
        self.has_long(name) || letters.any(|letters| letters.contains(letter))
    }

    fn names_whole_tree(&self) -> bool {
        self.words
            .iter()
            .chain(&self.paths)
            .any(|path| WHOLE_TREE.contains(path))
    }
}

fn discards_tree(subcommand: &str, arguments: &Arguments<'_>) -> bool {
    let Arguments { words, paths, .. } = arguments;
    let forced = arguments.has('f', "--force");
    let picks = arguments.has('p', "--patch") || arguments.has_long("--pathspec-from-file");
    let only_staged = arguments.has('S', "--staged") && !arguments.has('W', "--worktree");
    match subcommand {
        "stash" if picks || only_staged => false,
        "stash" => match words[..] {
            ["save", ..] => true,
            [] | ["push"] if paths.is_empty() => true,
            [] | ["push", ..] => arguments.names_whole_tree(),
            _ => false,
        },
        "reset" => arguments.has_long("--hard"),
        "switch" => forced || arguments.has_long("--discard-changes"),
        "checkout" => !picks && (arguments.names_whole_tree() || (forced && paths.is_empty())),
        "restore" => !picks && !only_staged && arguments.names_whole_tree(),
        "rebase" => ["--abort", "--skip", "--autostash"]
            .iter()
            .any(|name| arguments.has_long(name)),
        "pull" | "merge" => arguments.has_long("--autostash"),
        "read-tree" => arguments.has_long("--reset") && arguments.has('u', "-u"),
        "checkout-index" => forced && arguments.has('a', "--all"),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> GitCommand {
        GitCommand::parse(&line.split(' ').map(str::to_owned).collect::<Vec<_>>())
    }

    #[test]
    fn commands_that_discard_the_tree() {
        let lines = "stash; stash -u; stash push -m pop; stash -um wip; stash save a b; stash push -- .; \
            -C sub -c a=b reset --hard HEAD~; switch -f main; switch --discard-changes x; checkout -qf main; \
            checkout -- .; checkout HEAD :/; restore .; restore -SW .; rebase --abort; pull --autostash";
        for line in lines.split("; ") {
            assert!(parse(line).discards_tree, "{line}");
        }
    }

    #[test]
    fn commands_that_do_not() {
        let lines = "stash list; stash pop; stash push a.py; stash -- a.py; stash -p; stash --staged; reset HEAD~; \
            switch main; switch -cfix; checkout -b fix; checkout -- a.py; checkout -f -- a.py; \
            restore --staged .; add .; commit -m --hard; --version";
        for line in lines.split("; ") {
            assert!(!parse(line).discards_tree, "{line}");
        }
    }

    #[test]
    fn global_options_are_skipped() {
        assert_eq!(
            parse("--no-pager -C reset --git-dir=x commit -a").subcommand,
            "commit"
        );
    }
}
