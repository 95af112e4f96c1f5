//! The tutorial's commands work, and print what it and the README show.

use std::fmt::Write;

use crate::harness::Repo;

const TUTORIAL: &str = include_str!("../../docs/tutorial.md");
const README: &str = include_str!("../../README.md");
/// Ends each command's output, and is followed by its exit code.
const EXIT: &str = "@@exit ";

struct Step {
    command: &'static str,
    shown: Vec<&'static str>,
}

impl Step {
    fn is_meant_to_fail(&self) -> bool {
        let is_failure = |line: &&str| line.contains("refused") || line.contains("fail together");
        self.shown.iter().any(is_failure)
    }
}

/// The page's code blocks of one language.
fn blocks(page: &'static str, language: &str) -> Vec<&'static str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

fn steps() -> Vec<Step> {
    let mut steps = Vec::new();
    for line in blocks(TUTORIAL, "console").into_iter().flat_map(str::lines) {
        match line.strip_prefix("$ ") {
            Some(command) => steps.push(Step {
                command,
                shown: Vec::new(),
            }),
            None => steps.last_mut().unwrap().shown.push(line),
        }
    }
    steps
}

/// In `pattern`, `...` stands for any text.
fn matches(pattern: &str, line: &str) -> bool {
    let Some((start, rest)) = pattern.split_once("...") else {
        return pattern == line;
    };
    line.strip_prefix(start).is_some_and(|line| {
        (0..=line.len()).any(|skip| line.get(skip..).is_some_and(|end| matches(rest, end)))
    })
}

/// The shown lines must come in order, but others may stand between them.
#[track_caller]
fn assert_shows<'a>(output: &str, shown: impl IntoIterator<Item = &'a str>) {
    let mut lines = output.lines();
    for pattern in shown {
        let is_found = lines.any(|line| matches(pattern, line));
        assert!(is_found, "no line {pattern:?} in:\n{output}");
    }
}

#[test]
fn the_tutorial_and_the_readme_show_real_output() {
    let steps = steps();
    let mut script = "cd; exec 2>&1\n".to_owned();
    for step in &steps {
        writeln!(script, "{}\necho \"{EXIT}$?\"", step.command).unwrap();
    }
    // The tutorial makes its own repository in the scratch home, which `Repo` clears away.
    let repo = Repo::new(&[]);
    let transcript = repo.stranger(&script).succeeded().stdout;

    let mut rest = transcript.as_str();
    for step in &steps {
        let (output, after) = rest.split_once(EXIT).unwrap();
        let (code, after) = after.split_once('\n').unwrap();
        assert_eq!(
            code != "0",
            step.is_meant_to_fail(),
            "`{}` exited with {code}:\n{output}",
            step.command
        );
        assert_shows(output, step.shown.iter().copied());
        rest = after;
    }

    let examples = blocks(README, "text");
    assert!(!examples.is_empty());
    for example in examples {
        assert_shows(&transcript, example.lines());
    }
    let landed = repo.run_outside("cd shop && git show main:shop.py main:receipt.py");
    assert_shows(
        &landed.succeeded().stdout,
        ["    return 500", "...price() // 100..."],
    );
}
