//! Random edits of neighbouring and repeated lines, with git's commands and engine kills between
//! them. After each step, every session's version of each file is checked. `EXACT_SEED` sets the
//! first seed.

use std::collections::BTreeSet;

use rustix::process::{Pid, Signal, kill_process};

use crate::harness::{Repo, Session, rounds};

const SESSIONS: [&str; 2] = ["ann", "bob"];
/// Only ann edits the first. Both edit the second.
const FILES: [&str; 2] = ["own", "shared"];

/// `NAME` and `VALUE` are filled in. Every value that occurs once has the word `uN`.
struct Language {
    suffix: &'static str,
    opening: &'static str,
    statement: &'static str,
    closing: &'static str,
}

struct Run<'a> {
    repo: &'a Repo,
    language: &'a Language,
    random: fastrand::Rng,
    /// The writer of each line that was written once, by its number.
    writers: Vec<&'static str>,
    /// The branch that waits upstream.
    sent: Option<usize>,
    may_reset: bool,
    steps: Vec<String>,
}

impl Language {
    fn line(&self, value: &str) -> String {
        self.statement.replace("VALUE", value)
    }

    fn function(&self, name: &str, values: &[&str]) -> String {
        let body: String = values.iter().map(|it| self.line(it)).collect();
        self.opening.replace("NAME", name) + &body + self.closing
    }
}

fn count(text: &str, line: &str) -> usize {
    text.lines().filter(|it| *it == line).count()
}

impl Run<'_> {
    fn path(&self, file: &str) -> String {
        format!("{file}.{}", self.language.suffix)
    }

    /// Git and leasefs may refuse any step. What they do then has to be right too.
    fn attempt(&mut self, session: &Session, script: &str) -> Option<String> {
        let ran = session.run(script);
        self.steps.push(format!("{script} -> {}", ran.code));
        (ran.code == 0).then_some(ran.stdout)
    }

    fn edited(&mut self, text: &str, writer: &'static str) -> String {
        let mut lines: Vec<String> = text.split_inclusive('\n').map(str::to_owned).collect();
        let statements: Vec<usize> = (0..lines.len())
            .filter(|&it| lines[it].contains("step"))
            .collect();
        let at = statements[self.random.usize(..statements.len())];
        let unique = format!("u{}", self.writers.len());
        self.writers.push(writer);
        let line = self
            .language
            .line(self.random.choice([&*unique, &*unique, "a", "b"]).unwrap());
        match self.random.u8(..10) {
            0..3 => lines[at] = line,
            3..6 => lines.insert(at + self.random.usize(..2), line),
            6 => lines.insert(at, self.language.line("a")),
            7..9 if statements.contains(&(at + 1)) => _ = lines.remove(at),
            _ => lines.push(
                self.language
                    .function(&format!("f{unique}x"), &["a", &unique]),
            ),
        }
        lines.concat()
    }

    fn step(&mut self) {
        let (repo, file) = (self.repo, self.random.usize(..2));
        let (name, path) = (SESSIONS[self.random.usize(..=file)], self.path(FILES[file]));
        let (session, upstream) = (
            repo.session(name),
            repo.session("mate").in_folder("../upstream"),
        );
        self.steps.push(format!("{name}:"));
        match self.random.u8(..24) {
            0..13 => {
                let new = repo.outside_file(self.edited(&session.read(&path), name));
                // The first save over a peer's unread line is refused once.
                let save = format!(
                    "cp {0} {path} || cp {0} {path}; leasefs release",
                    new.display()
                );
                self.attempt(&session, &save);
                self.steps.push(repo.text(&path));
            }
            13 | 14 => _ = self.attempt(&session, &format!("git add {path}")),
            15 | 16 => self.may_reset |= self.attempt(&session, "git commit -qm staged").is_some(),
            17 => self.may_reset |= self.attempt(&session, "leasefs commit -m own").is_some(),
            18 if std::mem::take(&mut self.may_reset) => {
                _ = self.attempt(&session, "git reset -q --soft HEAD~")
            }
            19 if self.sent.is_none() => {
                let branch = self.steps.len();
                let send = format!(
                    "leasefs commit --branch b{branch} -m sent && git push -q origin b{branch}"
                );
                self.sent = self.attempt(&session, &send).map(|_| branch);
            }
            19..22 => {
                if let Some(branch) = self.sent.take() {
                    self.attempt(
                        &upstream,
                        &format!("git merge -q -m merged b{branch} || git merge --abort"),
                    );
                } else {
                    let text = self.edited(&upstream.read(&path), "mate");
                    upstream.save(&path, text).succeeded();
                    self.attempt(&upstream, "git commit -q --allow-empty -am theirs");
                }
                self.attempt(&session, "git reset -q; leasefs pull --no-rebase");
                self.may_reset = false;
            }
            22 => self.undo(name),
            _ => {
                let engine = repo.status()["mount"]["engine_pid"].as_i64().unwrap();
                kill_process(
                    Pid::from_raw(engine.try_into().unwrap()).unwrap(),
                    Signal::KILL,
                )
                .unwrap();
                self.steps.push("the engine is killed".to_owned());
            }
        }
    }

    /// The other session does it where it can, so that it must not become the owner.
    fn undo(&mut self, name: &str) {
        let (session, before) = (self.repo.session(name), self.owners());
        let Some(said) = self.attempt(&session, "leasefs undo --all") else {
            return;
        };
        let mut others = before.clone();
        others.retain(|it| it.0 != name);
        let after = self.owners();
        self.ensure(
            after.is_subset(&others),
            &format!("after an undo, {after:?} have work"),
        );
        let way_back = said.split('`').find(|it| it.starts_with("leasefs retry"));
        if let Some(command) = way_back.filter(|_| self.random.bool() && !said.contains("stay")) {
            let is_back = self.attempt(
                &self.repo.session("cyd"),
                &format!("{command} && leasefs release"),
            );
            let back = self.owners();
            self.ensure(
                is_back.is_none() || back == before,
                &format!("{before:?} came back as {back:?}"),
            );
        }
    }

    /// Each session with each file in which it has work.
    fn owners(&self) -> BTreeSet<(String, String)> {
        let status = self.repo.status();
        let word = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
        let work = status["work"].as_array().unwrap().iter();
        let files = |it: &serde_json::Value| it["files"].as_array().unwrap().clone();
        work.flat_map(|it| {
            files(it)
                .into_iter()
                .map(|file| (word(&it["session"]), word(&file["path"])))
        })
        .collect()
    }

    fn ensure(&self, holds: bool, fault: &str) {
        assert!(holds, "{}\n{fault}", self.steps.join("\n"));
    }

    fn check(&self) {
        let [own, shared] = FILES.map(|it| self.path(it));
        let both = |script: &str| {
            let ran = self.repo.session("observer").run(script).succeeded();
            let (own, shared) = ran.stdout.split_once("====\n").unwrap();
            ([own, shared].map(str::to_owned), ran.stderr)
        };
        let cat = format!("sh -c 'cat {own}; echo ====; cat {shared}'");
        let (now, head) = (
            both(&cat).0,
            both(&format!(
                "git show HEAD:{own}; echo ====; git show HEAD:{shared}"
            ))
            .0,
        );
        let owners = self.owners();
        self.ensure(
            owners
                .iter()
                .all(|it| it.0 == "ann" || (it.0 == "bob" && it.1 == shared)),
            &format!("{owners:?}"),
        );
        for name in SESSIONS {
            let (views, said) = match owners.iter().any(|it| it.0 == name) {
                true => both(&format!("leasefs try --session {name} -- {cat}")),
                false => (head.clone(), String::new()),
            };
            let shown = |file: usize| {
                format!(
                    "{name} gets\n{}\nof\n{}\non\n{}",
                    views[file], now[file], head[file]
                )
            };
            let expected = if name == "ann" { &now[0] } else { &head[0] };
            self.ensure(
                views[0] == *expected,
                &format!("one author's version is not the file\n{}", shown(0)),
            );
            let [view, now, head] = [&views, &now, &head].map(|it| &it[1]);
            for line in view.lines() {
                let is_there = count(view, line) <= count(now, line) + count(head, line);
                self.ensure(is_there, &format!("invented: {line}\n{}", shown(1)));
            }
            for (number, writer) in self.writers.iter().enumerate() {
                let line = self.language.line(&format!("u{number}"));
                let [in_view, in_file, in_head] =
                    [view, now, head].map(|it| count(it, line.trim_end_matches(['\r', '\n'])));
                let is_right = match (in_file, in_head) {
                    (1, 0) if *writer == name => in_view == 1,
                    (1, 0) => {
                        in_view == 0
                            || said.contains(writer)
                            || self.steps.iter().any(|it| it.contains("undo"))
                    }
                    (1, 1) => in_view == 1,
                    _ => in_view <= in_file.max(in_head),
                };
                // What stayed at an undo has gone to the other session.
                let was_handed_on =
                    *writer == name && self.steps.iter().any(|it| it.contains("undo"));
                self.ensure(
                    is_right || (was_handed_on && in_head == 0 && in_view == 0),
                    &format!("{writer}'s {line}{}", shown(1)),
                );
            }
        }
    }
}

fn play(language: &Language) {
    let first = std::env::var("EXACT_SEED").map_or(0, |it| it.parse().unwrap());
    for seed in first..first + rounds(4) as u64 {
        let text = ["f", "g", "h"]
            .map(|it| language.function(it, &["a", "a", "b", it]))
            .concat();
        let paths = FILES.map(|it| format!("{it}.{}", language.suffix));
        let repo = Repo::new(&[(&paths[0], &text), (&paths[1], &text)]);
        repo.session("setup").ok(
            "git clone -q . ../upstream && git remote add origin ../upstream && git fetch -q && git branch -qu origin/main",
        );
        repo.mount();
        let mut run = Run {
            repo: &repo,
            language,
            random: fastrand::Rng::with_seed(seed * 1_000 + language.opening.len() as u64),
            writers: Vec::new(),
            sent: None,
            may_reset: false,
            steps: vec![format!("seed {seed}")],
        };
        for _ in 0..20 + rounds(30) {
            run.step();
            run.check();
        }
        for name in SESSIONS {
            run.attempt(&repo.session(name), "git reset -q; leasefs commit -m last");
        }
        let left = repo.session("observer").ok("git diff HEAD");
        run.ensure(left.is_empty(), &format!("no commit took\n{left}"));
    }
}

#[test]
fn versions_stay_exact_in_python() {
    play(&Language {
        suffix: "py",
        opening: "def NAME():\n",
        statement: "    step(VALUE)\n",
        closing: "\n\n",
    });
}

#[test]
fn versions_stay_exact_in_rust() {
    play(&Language {
        suffix: "rs",
        opening: "#[test]\nfn NAME() {\n",
        statement: "    step(VALUE);\n",
        closing: "}\n\n",
    });
}

#[test]
fn versions_stay_exact_in_javascript_with_crlf() {
    play(&Language {
        suffix: "js",
        opening: "function NAME() {\r\n",
        statement: "  step(VALUE);\r\n",
        closing: "}\r\n",
    });
}

#[test]
fn versions_stay_exact_in_markdown() {
    play(&Language {
        suffix: "md",
        opening: "# NAME\n\n",
        statement: "Then step VALUE follows.\n",
        closing: "\n",
    });
}
