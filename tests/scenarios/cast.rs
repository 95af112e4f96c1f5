//! The sessions, their processes, and what each remembers of the files.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use leasefs_host::git::{GitCommand, Invocation};
use leasefs_host::sessions::{Identity, Origin, Process};

use crate::front::Who;
use crate::model::Intent;
use crate::steps::Actor;
use crate::world::Machine;

/// A file as a session last read or wrote it.
#[derive(Clone)]
pub struct Memory {
    pub text: String,
    /// When it was last read.
    pub at: Timestamp,
    /// The session has opened the file since, or been told that it is gone.
    pub has_looked: bool,
}

pub struct Session {
    pub name: String,
    pub memories: BTreeMap<&'static str, Memory>,
    /// The draft that its last refusal named.
    pub refused: Option<(u64, Intent)>,
    anchor: Process,
}

pub struct Cast {
    machine: Machine,
    live: BTreeMap<Actor, Session>,
    /// Oldest first.
    pub ended: Vec<(Actor, String)>,
    running: Vec<Process>,
}

impl Cast {
    pub fn new(machine: Machine) -> Self {
        Self {
            machine,
            live: BTreeMap::new(),
            ended: Vec::new(),
            running: Vec::new(),
        }
    }

    pub fn session(&mut self, actor: Actor) -> &mut Session {
        let number = self.ended.iter().filter(|(it, _)| *it == actor).count();
        self.live.entry(actor).or_insert_with(|| Session {
            name: format!("{actor:?}{number}").to_lowercase(),
            memories: BTreeMap::new(),
            refused: None,
            anchor: self.machine.state().spawn(),
        })
    }

    /// Starts a process, which lasts until the step is over.
    pub fn run(&mut self, actor: Actor, command: &str) -> Who {
        let process = self.machine.state().spawn();
        self.running.push(process);
        let words: Vec<String> = command.split(' ').map(str::to_owned).collect();
        let session = self.session(actor);
        let (kind, origin, job) = match actor {
            Actor::Person => ("human", Origin::Person, Some(process)),
            _ => ("claude-code", Origin::Agent, None),
        };
        Arc::new(Identity {
            process,
            job,
            anchor: Some(session.anchor),
            program: words[0].clone(),
            git_process: (words[0] == "git").then_some(process),
            git: (words[0] == "git").then(|| git_command(&words[1..])),
            ..Identity::new(&*session.name, kind, origin)
        })
    }

    pub fn end_step(&mut self) {
        let mut state = self.machine.state();
        self.running.drain(..).for_each(|it| state.exit(it));
    }

    pub fn exit(&mut self, actor: Actor) {
        if let Some(session) = self.live.remove(&actor) {
            self.machine.state().exit(session.anchor);
            self.ended.push((actor, session.name));
        }
    }
}

/// Asks in a session's name, and leaves no trace of that session's being there.
pub fn onlooker(session: &str) -> Who {
    Arc::new(Identity::new(session, "human", Origin::Person))
}

fn git_command(arguments: &[String]) -> GitCommand {
    let step = Invocation::parse(arguments, "/repo".as_ref());
    let subcommand = step.subcommand.clone();
    GitCommand { subcommand, step }
}
