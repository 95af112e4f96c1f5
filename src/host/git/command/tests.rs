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
         restore --staged .; rm --cached -f a.py; clean -fX; commit -m --hard; --version; \
         rm -nf a.py; clean -fn; read-tree -nu --reset HEAD; checkout-index -fa --prefix=/out/",
        &Plan::Harmless,
    );
}

#[test]
fn commands_that_switch_branch() {
    let switch = |line| {
        let Switch { branch, start } =
            parse(line).switch(&|word| ["main", "HEAD", "origin/fix", "-"].contains(&word))?;
        Some(format!(
            "{} {}",
            branch.unwrap_or_default(),
            start.unwrap_or_default()
        ))
    };
    for (lines, expected) in [
        (
            "checkout -qb fix; checkout fix; checkout fix --; switch -cfix; switch --create=fix; \
          rebase main fix; symbolic-ref HEAD refs/heads/fix",
            Some("fix "),
        ),
        (
            "checkout -B fix main; switch --create fix main",
            Some("fix main"),
        ),
        ("switch --detach main", Some(" main")),
        ("checkout -", Some(" ")),
        (
            "checkout a.py; checkout main a.py; checkout -- main; checkout -p main; checkout HEAD; \
          checkout -f; rebase main; rebase --onto main fix; rebase -x make main; symbolic-ref HEAD",
            None,
        ),
    ] {
        for line in lines.split("; ") {
            assert_eq!(switch(line).as_deref(), expected, "{line}");
        }
    }
}

#[test]
fn global_options_are_skipped_and_followed() {
    let parsed = parse("--no-pager -C reset -c a=b --git-dir=x -C deep commit -a");
    assert_eq!(parsed.subcommand, "commit");
    assert_eq!(parsed.directory, Path::new("/repo/reset/deep"));
}
