//! What a check found, as `--json` gives it and in words.

use std::fmt;

use leasefs_api::wording::some_of;
use leasefs_api::{RepoPath, printable, shell_word};
use serde::{Deserialize, Serialize};

use super::command::quote;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    FailsAlone,
    FailsTogether,
    Unmergeable,
    BaseFails,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// The workspaces and sessions that have changes.
    pub checked: Vec<String>,
    pub base_fails: bool,
    pub fail_alone: Vec<String>,
    pub fail_together: Vec<Vec<String>>,
    /// A list of one name is a change that conflicts with its base.
    pub unmergeable: Vec<Vec<String>>,
    pub runs: u32,
    /// The command failed and then passed on the same files.
    pub flaky: bool,
    pub problems: Vec<Problem>,
}

#[derive(Debug, Serialize)]
pub struct Problem {
    pub outcome: Outcome,
    /// If the base fails, all the changes that could not be judged.
    pub names: Vec<String>,
    pub base: String,
    /// The files that conflict.
    pub paths: Vec<RepoPath>,
    /// The end of what the command printed.
    pub output: String,
}

impl Report {
    pub fn has_passed(&self) -> bool {
        self.problems.is_empty()
    }

    pub(super) fn add(&mut self, problem: Problem) {
        let names = problem.names.clone();
        match problem.outcome {
            Outcome::Passed => return,
            Outcome::BaseFails => self.base_fails = true,
            Outcome::FailsAlone => self.fail_alone.extend(names),
            Outcome::FailsTogether => self.fail_together.push(names),
            Outcome::Unmergeable => self.unmergeable.push(names),
        }
        self.fail_alone.sort();
        self.fail_together.sort();
        self.unmergeable.sort();
        self.problems.push(problem);
    }
}

pub(super) fn listed(names: &[String]) -> String {
    some_of(&Vec::from_iter(names.iter().map(|it| printable(it))))
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (names, base, output) = (
            listed(&self.names),
            printable(&self.base),
            quote(&self.output),
        );
        let paths = some_of(&Vec::from_iter(self.paths.iter().map(RepoPath::to_string)));
        let words = Vec::from_iter(self.names.iter().map(|it| shell_word(it))).join(" ");
        match self.outcome {
            Outcome::Passed => Ok(()),
            Outcome::BaseFails => write!(
                f,
                "{base} fails by itself, without any of the changes. Fix {base} first.\n{output}"
            ),
            Outcome::FailsAlone => {
                write!(f, "{names} fails on {base} with no other change.\n{output}")
            }
            Outcome::FailsTogether => write!(
                f,
                "{names} pass alone and fail together. Adapt one to the other, and then run \
                 `leasefs check {words}`.\n{output}"
            ),
            Outcome::Unmergeable if self.names.len() == 1 => write!(
                f,
                "{names} conflicts with {base} in {paths}. Run `git rebase {}` in its workspace, and \
                 resolve the conflict.",
                shell_word(&self.base)
            ),
            Outcome::Unmergeable => write!(
                f,
                "{names} conflict in {paths}, so they were not tested together. Land one, and then run \
                 `git rebase {}` in the other's workspace.",
                shell_word(&self.base)
            ),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.checked.is_empty() {
            return f.write_str("There are no changes to check.");
        }
        for problem in &self.problems {
            writeln!(f, "{problem}")?;
        }
        let is_blamed = |name: &&String| self.problems.iter().any(|it| it.names.contains(name));
        let passed = Vec::from_iter(self.checked.iter().filter(|it| !is_blamed(it)).cloned());
        if !passed.is_empty() {
            write!(f, "Passed: {}. ", listed(&passed))?;
        }
        if self.flaky {
            f.write_str(
                "The command failed and then passed on the same files, so a test is flaky. ",
            )?;
        }
        match self.runs {
            0 if self
                .problems
                .iter()
                .any(|it| it.outcome == Outcome::Unmergeable) =>
            {
                f.write_str("The command did not run.")
            }
            0 => f.write_str(
                "Nothing has changed since the last check; `--fresh` runs the command anyway.",
            ),
            1 => f.write_str("The command ran once."),
            runs => write!(f, "The command ran {runs} times."),
        }
    }
}
