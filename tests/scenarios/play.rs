//! Plays one scenario, checking the model after each step.

use std::fmt::Write;

use leasefs_api::{Failure, FileMode, Kind, Reply, Request, UndoScope};
use leasefs_engine::Judging;

use crate::audit;
use crate::cast::{Cast, onlooker};
use crate::front::{Front, Handle};
use crate::model::{Checked, Model, NOBODY, ensure};
use crate::programs::Program;
use crate::saves::{self, Saving, Stage};
use crate::steps::{Actor, Git, LINK, Step, Way};
use crate::texts::{Pen, lines};
use crate::world::{File, Machine, Stash, Tree, differing, set};

const AUDITOR: &str = "auditor";
const ROUNDS_OF_COMMITS: usize = 3;

pub struct Play {
    front: Front,
    pub stage: Stage,
}

/// The model cannot follow an append that finds no file, nor a killed writer that finds none.
fn can_race(first: Step, second: Step) -> bool {
    matches!(
        (first, second),
        (Step::Save(one, .., way), Step::Save(other, .., other_way))
            if one != other && ![way, other_way].contains(&Way::Truncate) && other_way != Way::Killed
    )
}

impl Play {
    pub fn new(judging: Judging) -> Self {
        let (mut pen, mut model) = (Pen::default(), Model::default());
        model.tree = pen.first_commit();
        let machine = Machine::new(model.tree.clone());
        let stage = Stage {
            cast: Cast::new(machine.clone()),
            model,
            pen,
            trace: Vec::new(),
        };
        let front = Front::new(machine, judging);
        Self { front, stage }
    }

    pub fn run(&mut self, mut steps: &[Step]) -> Checked {
        while let [step, rest @ ..] = steps {
            self.stage.trace.push(format!("{step:?}"));
            steps = rest;
            match (*step, rest) {
                (Step::Inject(fault, calls), _) => {
                    self.front.fault = Some((fault, calls));
                    continue;
                }
                (Step::Race(pauses), [first, second, rest @ ..]) if can_race(*first, *second) => {
                    steps = rest;
                    let [first, second] = [first, second].map(|step| self.prepare(*step));
                    saves::save(
                        &mut self.stage,
                        &mut self.front,
                        first,
                        Some((pauses, second)),
                    )?;
                }
                (step, _) => self.step(step)?,
            }
            self.end_step()?;
        }
        self.finish()
    }

    /// A program that was stopped may have left a file missing, which the engine then puts back.
    fn end_step(&mut self) -> Checked {
        let Self { front, stage } = self;
        stage.cast.end_step();
        front.fault = None;
        front.told.clear();
        front.machine.state().pass(20);
        if front.machine.disk() != stage.model.tree {
            front.wait(100);
        }
        stage.model.check_unchanged(&front.machine.disk(), &[])
    }

    fn prepare(&mut self, step: Step) -> Saving {
        let Step::Save(actor, path, from, edit, way) = step else {
            unreachable!("{step:?} is no save");
        };
        saves::prepare(
            &mut self.stage,
            &mut self.front,
            (actor, path),
            (from, edit, way),
        )
    }

    fn step(&mut self, step: Step) -> Checked {
        let Self { front, stage } = self;
        match step {
            Step::Read(actor, path) => saves::read(stage, front, actor, path),
            Step::Grep(actor, path) => saves::grep(stage, front, actor, path),
            Step::Save(..) => {
                let saving = self.prepare(step);
                saves::save(&mut self.stage, &mut self.front, saving, None)?;
            }
            Step::Append(actor, path) => saves::append(stage, front, actor, path)?,
            Step::Retry(actor) => saves::retry(stage, front, actor)?,
            Step::Remove(actor, path) => {
                let removed = front.remove(&stage.cast.run(actor, "rm"), path);
                if removed.is_ok() {
                    self.expect(actor, path, None);
                }
            }
            Step::Move(actor, from, to) => self.rename(actor, from, to),
            Step::Chmod(actor, path) => {
                front.chmod(&stage.cast.run(actor, "chmod"), path);
                set(&mut stage.model.tree, path, front.machine.file(path));
            }
            Step::Link(actor) => {
                let who = stage.cast.run(actor, "ln");
                let link = File::new(&format!("target{}", stage.pen.number()), FileMode::Symlink);
                if front.remove(&who, LINK).is_ok() {
                    self.expect(actor, LINK, None);
                }
                let is_free = self.front.machine.file(LINK).is_none();
                if is_free && self.front.symlink(&who, LINK, &link.text).is_ok() {
                    self.expect(actor, LINK, Some(link));
                }
            }
            Step::Bypass(path, edit) => {
                let mut file = front.machine.file(path).unwrap_or_default();
                file.text = stage.pen.edit(path, &file.text, edit);
                front.bypass(path, file);
                stage.model.unowned.insert(path.to_owned());
                stage.model.accept(NOBODY, front.machine.disk());
            }
            Step::Run(actor, command) => self.git(actor, command),
            Step::Commit(actor) => {
                let session = stage.cast.session(actor).name.clone();
                if let Some(tree) = self.plan(&session)? {
                    let who = self.stage.cast.run(actor, "git commit");
                    self.front.read(&who, ".git/HEAD");
                    self.commit(tree);
                }
            }
            Step::UndoLast(actor) => self.undo(actor, UndoScope::LastSave)?,
            Step::UndoAll(actor) => self.undo(actor, UndoScope::All)?,
            Step::Adopt(actor, other) => {
                let ended = stage.cast.ended.iter().rfind(|(it, _)| *it == other);
                let ended = ended.map(|(_, name)| name.clone());
                let from = ended.unwrap_or_else(|| stage.cast.session(other).name.clone());
                let (session, to) = (from.clone(), stage.cast.session(actor).name.clone());
                if from != to
                    && self
                        .ask(actor, &Request::Adopt { session, to: None })
                        .is_ok()
                {
                    self.stage.model.hand_on(&from, &to);
                }
            }
            Step::Release(actor) => {
                let (target, force) = (None, false);
                let _ = self.ask(actor, &Request::Release { target, force });
            }
            Step::Exit(actor) => stage.cast.exit(actor),
            Step::Wait(milliseconds) => front.wait(milliseconds),
            Step::Kill => front.kill(),
            Step::Restart => front.restart(),
            Step::Audit => drop(self.audit()?),
            Step::Inject(..) | Step::Race(_) => {}
        }
        Ok(())
    }

    fn ask(&mut self, actor: Actor, request: &Request) -> Result<Reply, Failure> {
        let who = self.stage.cast.run(actor, "leasefs");
        let answer = self.front.request(&who, request);
        self.stage.trace.push(format!("{answer:?}"));
        answer
    }

    /// The actor has deliberately made the path hold this, and will read it again before it saves.
    fn expect(&mut self, actor: Actor, path: &str, file: Option<File>) {
        let (session, model) = (self.stage.cast.session(actor), &mut self.stage.model);
        let mut tree = model.tree.clone();
        set(&mut tree, path, file);
        model.accept(&session.name, tree);
        session.memories.remove(path);
    }

    /// Only to a free name: a rename over a file is one of the ways of saving.
    fn rename(&mut self, actor: Actor, from: &str, to: &str) {
        let Self { front, stage } = self;
        let is_taken = stage.model.tree.keys().any(|path| path.starts_with(to));
        if is_taken
            || front
                .rename(&stage.cast.run(actor, "mv"), from, to)
                .is_err()
        {
            return;
        }
        let (session, model) = (stage.cast.session(actor), &mut stage.model);
        let head = front.machine.committed();
        for (old, file) in model.tree.clone() {
            let Some(rest) = old.strip_prefix(from) else {
                continue;
            };
            let new = format!("{to}{rest}");
            session
                .memories
                .retain(|path, _| *path != old && *path != new);
            // Uncommitted lines keep their writers.
            let commits = &front.machine.state().commits;
            let committed = commits
                .iter()
                .flat_map(Tree::values)
                .flat_map(|it| lines(&it.text));
            for line in committed {
                model.writers.add(line, &session.name);
                model.removers.add(line, &session.name);
            }
            if model.unowned.contains(&old) {
                // Nobody's file that git does not know becomes its mover's.
                for line in lines(&file.text).filter(|_| !head.contains_key(&old)) {
                    model.writers.add(line, &session.name);
                }
                model.unowned.insert(new.clone());
            }
            model.tree.remove(&old);
            model.tree.insert(new, file);
        }
    }

    fn commit(&mut self, tree: Tree) {
        let mut state = self.front.machine.state();
        state.head = state.add_commit(tree);
    }

    fn git(&mut self, actor: Actor, command: Git) {
        let words = match command {
            Git::CommitAll => "git commit -a".to_owned(),
            Git::Stash => "git stash -u".to_owned(),
            Git::Pop => "git stash pop".to_owned(),
            Git::Checkout(path) => format!("git checkout -- {path}"),
            Git::ResetHard => "git reset --hard".to_owned(),
            Git::ResetSoft => "git reset --soft HEAD^".to_owned(),
        };
        let who = &self.stage.cast.run(actor, &words);
        let locked = self.front.lock_index(who);
        self.stage.trace.push(format!("{locked:?}"));
        let machine = self.front.machine.clone();
        let (disk, head) = (machine.disk(), machine.committed());
        let mut target = disk.clone();
        match command {
            _ if locked.is_err() => return,
            Git::CommitAll => self.commit(disk),
            Git::Stash if disk != head => {
                let mut state = machine.state();
                let (parent, commit) = (state.head, state.add_commit(disk));
                state.stashes.push(Stash { commit, parent });
                target = head;
            }
            Git::Stash => {}
            Git::Pop => {
                let state = machine.state();
                let Some(stash) = state.stashes.last() else {
                    return;
                };
                let [parent, stashed] = [stash.parent, stash.commit].map(|it| &state.commits[it]);
                for path in differing(parent, stashed) {
                    // This git merges no file.
                    if [&disk, &head]
                        .iter()
                        .any(|it| it.get(&path) != parent.get(&path))
                    {
                        return;
                    }
                    set(&mut target, &path, stashed.get(&path).cloned());
                }
            }
            Git::Checkout(path) => target.extend(head.into_iter().filter(|(it, _)| it == path)),
            Git::ResetHard => target.extend(head),
            Git::ResetSoft => {
                let mut state = machine.state();
                let is_stash = |commit: &usize| state.stashes.iter().any(|it| it.commit == *commit);
                if let Some(earlier) = (0..state.head).rfind(|commit| !is_stash(commit)) {
                    state.head = earlier;
                    (self.stage.model.unowned).extend(differing(&head, state.committed()));
                }
            }
        }
        let (front, pause) = (
            &mut self.front,
            &mut |_: &mut Front, _: Option<&mut Handle>| (),
        );
        let written = Program { front, who, pause }.check_out(&target);
        let is_out_of_room = self.front.told.iter().any(|it| it.contains("No space"));
        for path in differing(&self.stage.model.tree, &target) {
            if written.contains(&path) && command == Git::Pop {
                // What comes back from a stash is not the work of whoever pops it.
                set(
                    &mut self.stage.model.tree,
                    &path,
                    target.get(&path).cloned(),
                );
                self.stage.cast.session(actor).memories.remove(&*path);
            } else if written.contains(&path) {
                self.expect(actor, &path, target.get(&path).cloned());
            } else if is_out_of_room && machine.file(&path).is_none() {
                self.expect(actor, &path, None);
            }
        }
        if command == Git::Pop && self.stage.model.tree == target {
            machine.state().stashes.pop();
        }
        self.stage.trace.push(format!("wrote {written:?}"));
    }

    fn undo(&mut self, actor: Actor, scope: UndoScope) -> Checked {
        let is_all = matches!(scope, UndoScope::All);
        // The answer to a repeated request lacks the remarks of the first.
        let is_repeated = matches!(
            self.front.fault,
            Some((crate::steps::Fault::KillBeforeOutcome, _))
        );
        let Ok(Reply::Done(done)) = self.ask(actor, &Request::Undo(scope)) else {
            return Ok(());
        };
        let (machine, Stage { cast, model, .. }) = (&self.front.machine, &mut self.stage);
        let (disk, session) = (machine.disk(), cast.session(actor));
        model.check_undo(&session.name, &disk)?;
        let is_remarked = done
            .message
            .lines()
            .skip(1)
            .any(|it| !it.contains("leasefs retry"));
        if is_all && !is_remarked && !is_repeated {
            model.check_nothing_left(&session.name, &disk, &machine.committed())?;
        }
        session.memories.clear();
        model.accept(&session.name, disk);
        let heirs = done.message.split("now belong to ").skip(1);
        for heir in heirs
            .filter_map(|it| it.split_once(", because"))
            .flat_map(|it| it.0.split([',', ' ']))
        {
            model.hand_on(&session.name, heir);
        }
        Ok(())
    }

    fn look(&mut self, request: &Request) -> Result<Reply, String> {
        let answer = self.front.request(&onlooker(AUDITOR), request);
        answer.map_err(|failure| format!("a request failed\n{request:?}: {failure}"))
    }

    /// The tree that the session's commit would have, unless that takes what a peer still holds.
    fn plan(&mut self, session: &str) -> Result<Option<Tree>, String> {
        let request = Request::CommitPlan { session: None };
        let plan = match self.front.request(&onlooker(session), &request) {
            Ok(Reply::CommitPlan(plan)) => plan,
            Err(failure) if failure.to_string().contains("still working on") => return Ok(None),
            other => return Err(format!("a commit cannot be planned\n{other:?}")),
        };
        let head = self.front.machine.committed();
        audit::check_plan(&self.stage.model, &head, session, &plan)?;
        Ok(Some(audit::planned(&head, &plan)).filter(|tree| *tree != head))
    }

    /// Gives the sessions that have work.
    fn survey(&mut self) -> Result<Vec<String>, String> {
        let Reply::Status(status) = self.look(&Request::Status)? else {
            return Err("`status` gave another reply".to_owned());
        };
        audit::check_status(&self.stage.model, &self.front.machine.committed(), &status)?;
        let mut leases = "leases:".to_owned();
        for it in &status.leases {
            write!(leases, " {} of {};", it.node_id, it.session).unwrap();
        }
        self.stage.trace.push(leases);
        Ok(status.work.into_iter().map(|work| work.session).collect())
    }

    fn audit(&mut self) -> Result<Vec<String>, String> {
        let sessions = self.survey()?;
        let Reply::Diff(changes) = self.look(&Request::Diff { session: None })? else {
            return Err("`diff` gave another reply".to_owned());
        };
        audit::check_diff(&self.stage.model, &self.front.machine.committed(), &changes)?;
        for session in &sessions {
            self.plan(session)?;
        }
        Ok(sessions)
    }

    /// Everyone leaves, and each session's work is committed in turn.
    fn finish(&mut self) -> Checked {
        let sessions = self.audit()?;
        self.front.wait(2_100);
        let mut log: Vec<String> = (self.front.machine.state().log.iter())
            // How these are grouped, and whether a peer is still there, goes by when a sweep runs.
            .filter(|it| !matches!(it.kind, Kind::Release | Kind::BranchContention))
            .map(|it| {
                let [agent, peer] =
                    [&it.agent, &it.peer_agent].map(|it| it.as_ref().map(|it| &it.session));
                format!(
                    "log: {} {agent:?} {peer:?} {:?} {}",
                    it.kind, it.node_id, it.detail
                )
            })
            .collect();
        // A file's lines are in order, but the files are booked in any.
        log.sort();
        self.stage.trace.extend(log);
        for actor in [Actor::Ann, Actor::Bob, Actor::Cat, Actor::Person] {
            self.stage.cast.exit(actor);
        }
        // Taking a peer's change back is something to commit only once the peer has committed it.
        for _ in 0..ROUNDS_OF_COMMITS {
            for session in &sessions {
                if let Some(tree) = self.plan(session)? {
                    self.commit(tree);
                }
            }
            if self.front.machine.committed() == self.stage.model.tree {
                break;
            }
        }
        let machine = &self.front.machine;
        self.stage.model.check_unchanged(&machine.disk(), &[])?;
        audit::check_all_committed(&self.stage.model, &machine.committed())?;
        let left = self.survey()?;
        ensure!(
            left.is_empty(),
            "work is left after it was committed\n{left:?}"
        );
        Ok(())
    }
}
