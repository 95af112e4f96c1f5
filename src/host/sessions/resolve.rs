//! From a process and its ancestors to a session, as a pure function.

use std::path::Path;

use super::agents::{self, Recognised};
use super::process::{Process, Program};
use super::{
    EDITOR_PREFIX, HUMAN_KIND, Identity, NAMED_KIND, Origin, UNMANAGED_KIND, label, session_name,
};
use crate::git::{GitCommand, GitEffect, Invocation};
use crate::policy::Policy;

const INTENT_LIMIT: usize = 500;

impl Program {
    pub(super) fn name(&self) -> &str {
        agents::name(self.arguments.first().map_or("", String::as_str))
    }

    pub fn as_git(&self) -> Option<Invocation> {
        let arguments = self.arguments.get(1..).filter(|_| self.name() == "git")?;
        // A command line may list thousands of files, and is asked about for each of them.
        let parse = || {
            let directory = self.variables.directory.as_deref().unwrap_or_default();
            let mut invocation = Invocation::parse(arguments, Path::new(directory));
            invocation.seen_in = self.first_directory.as_ref().map(Into::into);
            invocation
        };
        Some(self.git.get_or_init(parse).clone())
    }

    pub(super) fn is_shell(&self) -> bool {
        agents::is_shell(self.name())
    }

    /// Electron rewrites its command line as one string, which leaves the kernel's name for it.
    fn is_graphical_editor(&self) -> bool {
        agents::is_graphical_editor(self.name()) || agents::is_graphical_editor(&self.stat.name)
    }

    pub(super) fn agent<'a>(&self, policy: &'a Policy) -> Option<Recognised<'a>> {
        agents::recognise(&self.stat.name, &self.arguments, policy)
    }

    /// The arguments, if this is leasefs itself.
    fn leasefs_arguments(&self) -> Option<&[String]> {
        self.arguments.get(1..).filter(|_| self.name() == "leasefs")
    }

    /// Whether this is `leasefs <subcommand>`.
    pub fn is_leasefs(&self, subcommand: &str) -> bool {
        self.leasefs_arguments()
            .and_then(<[_]>::first)
            .is_some_and(|first| first == subcommand)
    }

    /// An agent's tools run in its own process, and its MCP server answers all its chats.
    pub fn serves_every_chat(&self, policy: &Policy) -> bool {
        self.is_leasefs("mcp") || self.agent(policy).is_some()
    }

    /// The kind of agent that this `leasefs run` is about to start.
    pub fn kind_to_run<'a>(&self, policy: &'a Policy) -> Option<&'a str> {
        let command = self.arguments.splitn(2, |word| word == "--").nth(1)?;
        Some(agents::recognise("", command, policy)?.kind)
    }

    /// `setsid` has a child only after it has forked, and then exits unless it was told to wait.
    fn is_about_to_leave(&self) -> bool {
        let mut options = self
            .arguments
            .iter()
            .skip(1)
            .take_while(|it| it.starts_with('-'));
        self.name() == "setsid" && !options.any(|it| it.contains('w'))
    }

    fn works_for_an_agent(&self) -> bool {
        self.lineage().any(|elder| elder.is_leasefs("mcp"))
            || (self.is_leasefs("hook") && self.arguments.get(2).is_none_or(|hook| hook != "git"))
    }

    fn is_a_persons_tool(&self) -> bool {
        let is_tool = agents::is_editor(self.name()) || matches!(self.name(), "git" | "leasefs");
        is_tool
            && !self.works_for_an_agent()
            && self.stat.has_terminal
            && !self.variables.agent_terminal
    }

    fn passes_on_personhood(&self) -> bool {
        let mut options = self.arguments.iter().take_while(|word| *word != "--");
        self.is_leasefs("run")
            && options.any(|option| option == "--human")
            && self.is_a_persons_tool()
    }
}

pub fn resolve(caller: &Program, policy: &Policy) -> Identity {
    let mut who = claimed(caller, policy)
        .or_else(|| {
            caller
                .launcher
                .as_deref()
                .and_then(|agent| claimed(agent, policy))
        })
        .unwrap_or_else(|| unclaimed(caller));
    who.process = caller.stat.process;
    who.program = caller.name().to_owned();
    if let Some((command, process)) = git_command(caller) {
        (who.git, who.git_process) = (Some(command), Some(process));
        who.hook = commit_hook(caller);
    }
    who.has_terminal = caller.stat.has_terminal && !caller.variables.agent_terminal;
    let run = caller.lineage().find(|elder| elder.is_leasefs("run"));
    who.run = run.map(|run| run.stat.process);
    who.is_shell_command = caller.shell_command(&who, policy).is_some();
    who
}

/// The nearest name or agent. An ancestor's name counts because agents start their MCP servers
/// with a scrubbed environment.
fn claimed(caller: &Program, policy: &Policy) -> Option<Identity> {
    let on_a_persons_terminal = caller.stat.has_terminal && !caller.variables.agent_terminal;
    // The name that such a daemon has inherited is one terminal's, and must not cover the others.
    let is_shared = || {
        let below_run = caller.lineage().take_while(|it| !it.is_leasefs("run"));
        (below_run.filter_map(|it| it.agent(policy))).any(|it| it.is_daemon && it.daemon_inherits)
    };
    caller.lineage().find_map(|program| {
        if let Some(name) = program.variables.session.as_ref().filter(|_| !is_shared()) {
            return Some(named(program, name, policy));
        }
        let agent = program.agent(policy)?;
        let own_terminal = program.stat.terminal_session != caller.stat.terminal_session;
        if agent.hosts_people && on_a_persons_terminal && own_terminal {
            return None;
        }
        let host = outermost(program, agent.kind, policy);
        // Codex applies a patch in a helper process, which has a scrubbed environment too.
        if let Some(name) = host.variables.session.as_ref().filter(|_| !is_shared()) {
            return Some(named(host, name, policy));
        }
        let host = host.stat.process;
        Some(Identity {
            anchor: Some(host),
            may_be_several_chats: agent.shares_process,
            ..Identity::new(session_name(agent.kind, host), agent.kind, Origin::Agent)
        })
    })
}

/// The first of an unbroken run of one agent's processes, or the daemon among them.
fn outermost<'a>(program: &'a Program, kind: &str, policy: &Policy) -> &'a Program {
    let mut host = program;
    for elder in (program.lineage()).filter(|elder| !agents::is_sandbox(elder.name())) {
        match elder.agent(policy).filter(|agent| agent.kind == kind) {
            Some(agent) if agent.is_daemon => return elder,
            Some(_) => host = elder,
            None => break,
        }
    }
    host
}

fn named(program: &Program, name: &str, policy: &Policy) -> Identity {
    let shares_name = |elder: &&Program| elder.variables.session.as_deref() == Some(name);
    let agent = program
        .lineage()
        .take_while(shares_name)
        .filter_map(|elder| elder.agent(policy))
        .last();
    let kind = (program.variables.kind.as_deref())
        .or(agent.map(|agent| agent.kind))
        .unwrap_or(NAMED_KIND);
    let namer = program.lineage().find(|elder| !shares_name(elder));
    Identity {
        intent: program
            .variables
            .intent
            .as_ref()
            .map(|intent| intent.chars().take(INTENT_LIMIT).collect()),
        anchor: namer
            .filter(|namer| namer.is_leasefs("run"))
            .map(|run| run.stat.process),
        ..Identity::new(label(name), &label(kind), Origin::Named)
    }
}

/// What `leasefs run --human` puts in the environment, for an editor that outlives it. It names the
/// terminal session, and is hard to hit on by chance.
pub fn person_token(terminal_session: u32) -> String {
    session_name(
        &terminal_session.to_string(),
        (HUMAN_KIND, terminal_session),
    )
}

fn vouching_terminal(caller: &Program) -> Option<u32> {
    let token = (caller.lineage()).find_map(|elder| elder.variables.person_token.as_deref())?;
    let terminal_session = token.split_once('-')?.0.parse().ok()?;
    (token == person_token(terminal_session)).then_some(terminal_session)
}

/// The program that started the caller, past any `setsid`. That is how an agent runs its shells and
/// a script its helpers. Services and terminal emulators do it too, but not from inside the mount,
/// or not without a terminal.
fn starter(caller: &Program) -> &Program {
    let session = caller.stat.terminal_session;
    let outside = caller
        .lineage()
        .find(|it| it.stat.terminal_session != session);
    // An editor outlives its launcher, which may yet be there when the editor is first seen.
    let mut inside = caller
        .lineage()
        .take_while(|it| it.stat.terminal_session == session);
    match outside.filter(|it| it.works_in_mount && it.parent.is_some() && !it.is_about_to_leave()) {
        Some(elder) if !caller.stat.has_terminal && !inside.any(Program::is_graphical_editor) => {
            starter(elder)
        }
        _ => caller,
    }
}

/// The first process of the command that was typed. Without job control the whole terminal session
/// is one group, and that is the child of the shell that leads it.
fn job(program: &Program) -> &Program {
    let (group, leader) = (program.stat.group, program.stat.terminal_session);
    let runs_jobs = |elder: &Program| elder.is_shell() || !elder.works_in_mount;
    let in_job = |elder: &&Program| {
        elder.stat.group == group && !(elder.stat.process.pid == leader && runs_jobs(elder))
    };
    let first = program.lineage().take_while(in_job).last();
    let first = first.unwrap_or(program);
    // Some agents give each of their shells a group, to stop it whole.
    let is_a_tool = first.is_shell() || first.is_from_a_shell();
    match first.parent.as_deref() {
        Some(agent) if is_a_tool && agent.stat.terminal_session == leader && !runs_jobs(agent) => {
            job(agent)
        }
        _ => first,
    }
}

fn unclaimed(caller: &Program) -> Identity {
    let vouching = caller.lineage().find(|elder| elder.passes_on_personhood());
    let terminal = vouching_terminal(caller);
    let is_vouched_for = (vouching.is_some() || terminal.is_some())
        && !caller.variables.agent_terminal
        && !caller.works_for_an_agent();
    let (kind, origin) = if is_vouched_for || caller.is_a_persons_tool() {
        (HUMAN_KIND, Origin::Person)
    } else {
        (UNMANAGED_KIND, Origin::Unmanaged)
    };
    let typed = vouching.unwrap_or_else(|| starter(caller));
    let leader = typed.stat.terminal_session;
    let in_session = (typed.lineage()).take_while(|elder| elder.stat.terminal_session == leader);
    let anchor = in_session.clone().find(|it| it.stat.process.pid == leader);
    let (prefix, pid) = match terminal.filter(|_| is_vouched_for) {
        Some(terminal) => ("shell", terminal),
        None if origin != Origin::Person
            && in_session.clone().any(Program::is_graphical_editor) =>
        {
            (EDITOR_PREFIX, leader)
        }
        None => ("shell", leader),
    };
    // The leader may exit first, and its start time with it.
    let session = session_name(prefix, Process { pid, started: 0 });
    Identity {
        anchor: anchor.filter(|_| pid == leader).map(|it| it.stat.process),
        job: Some(job(typed).stat.process),
        ..Identity::new(session, kind, origin)
    }
}

/// The outermost command, and the process whose command line says what is being done now.
fn git_command(caller: &Program) -> Option<(GitCommand, Process)> {
    let of = |git: &Program| Some((git.as_git()?, git.stat.process));
    let mut run: Vec<_> = caller.lineage().map_while(of).collect();
    // An outer command that is unknown is an alias, and the one beneath it counts.
    let outermost = (run.iter()).rfind(|(git, _)| git.effect() != GitEffect::Unknown);
    let subcommand = outermost.or(run.first())?.0.subcommand.clone();
    // What a stash runs only carries out what it was asked.
    let stash = run.iter().position(|(git, _)| git.subcommand == "stash");
    let (step, process) = run.swap_remove(stash.unwrap_or(0));
    Some((GitCommand { subcommand, step }, process))
}

fn commit_hook(caller: &Program) -> Option<Process> {
    let commits = |parent: &Program| {
        parent
            .as_git()
            .is_some_and(|git| git.effect() == GitEffect::Commits)
    };
    let is_hook = |it: &&Program| it.name() != "git" && it.parent.as_deref().is_some_and(commits);
    caller.lineage().find(is_hook).map(|hook| hook.stat.process)
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, OnceLock};

    use super::super::process::{Stat, Variables};
    use super::*;

    /// Reads `A=1 parent > child`. Process ids count from 1, which leads the terminal session.
    fn who(chain: &str, has_terminal: bool) -> Identity {
        let program = chain
            .split(" > ")
            .zip(1..)
            .fold(None, |parent, (line, pid)| {
                let (variables, arguments): (Vec<_>, Vec<_>) =
                    line.split(' ').partition(|word| word.contains('='));
                let stat = Stat {
                    process: Process { pid, started: 7 },
                    name: String::new(),
                    group: 1,
                    terminal_session: 1,
                    has_terminal,
                    parent: pid - 1,
                    has_exited: false,
                    is_thread: false,
                    image: [0; 3],
                };
                Some(Arc::new(Program {
                    stat,
                    arguments: arguments.into_iter().map(str::to_owned).collect(),
                    variables: Variables::parse(variables.join("\0").as_bytes()),
                    works_in_mount: false,
                    parent,
                    launcher: None,
                    first_directory: None,
                    git: OnceLock::new(),
                    chat: OnceLock::new(),
                }))
            });
        resolve(&program.unwrap(), &Policy::default())
    }

    fn anchor(chain: &str) -> Option<u32> {
        who(chain, false).anchor.map(|process| process.pid)
    }

    #[test]
    fn an_agents_tools_are_one_session() {
        let edit_tool = who("bash > node codex.js > codex", true);
        assert_eq!(
            (edit_tool.kind.as_str(), edit_tool.origin),
            ("codex", Origin::Agent)
        );
        for tool in [
            "bash > git commit",
            "leasefs mcp",
            "codex-linux-sandbox > bwrap > codex",
        ] {
            assert_eq!(
                who(&format!("bash > node codex.js > codex > {tool}"), true).session,
                edit_tool.session
            );
        }
    }

    #[test]
    fn a_named_agents_helper_process_has_its_name() {
        let chain = "leasefs run > LEASEFS_SESSION=task codex > bwrap > codex";
        assert_eq!(&*who(chain, false).session, "task");
    }

    #[test]
    fn an_agent_started_by_another_is_its_own_session() {
        assert_eq!(anchor("bash > claude > bash > claude > sed"), Some(4));
        assert_eq!(anchor("bash > claude > codex > sed"), Some(3));
    }

    #[test]
    fn a_daemon_outlives_the_terminal_that_started_it() {
        assert_eq!(
            anchor("bash > codex > codex app-server > bash > sed"),
            Some(3)
        );
    }

    #[test]
    fn a_server_for_all_terminals_does_not_take_the_first_ones_name() {
        let server = "bash > leasefs run > LEASEFS_SESSION=a opencode > LEASEFS_SESSION=a opencode serve --service";
        for below in ["", " > LEASEFS_SESSION=b bash"] {
            let who = who(&format!("{server}{below}"), false);
            assert_eq!((who.origin, who.anchor.unwrap().pid), (Origin::Agent, 4));
        }
        let run = who(
            &format!("{server} > leasefs run > LEASEFS_SESSION=c sed"),
            false,
        );
        assert_eq!(&*run.session, "c");
    }

    #[test]
    fn a_shell_command_is_told_from_an_agents_own_calls() {
        for (below, is_command) in [
            ("bash > git diff", true),
            ("_=/bin/cat cat a", true),
            ("codex-linux-sandbox > bwrap > _=/bin/cat cat a", true),
            ("codex", false),
            ("_=/bin/codex rg a", false),
            ("git status", false),
            ("sh > git status", false),
            ("sh > leasefs hook codex", false),
        ] {
            let who = who(&format!("bash > _=/bin/codex codex > {below}"), false);
            assert_eq!(who.is_shell_command, is_command, "{below}");
        }
    }

    #[test]
    fn only_the_right_token_makes_a_person() {
        let with = |token: &str| who(&format!("LEASEFS_HUMAN={token} code"), false);
        assert_eq!(with(&person_token(1)).origin, Origin::Person);
        assert_eq!(with(&person_token(1)).session, who("bash", true).session);
        assert_eq!(with("1-000000").origin, Origin::Unmanaged);
        assert_eq!(
            with(&(person_token(1) + " AI_AGENT=1")).origin,
            Origin::Unmanaged
        );
    }

    #[test]
    fn a_name_outlives_a_scrubbed_environment_and_ends_with_its_run() {
        let chain = "bash > leasefs run > LEASEFS_SESSION=a codex > leasefs mcp";
        let server = who(chain, true);
        assert_eq!(
            (&*server.session, server.kind.as_str(), anchor(chain)),
            ("a", "codex", Some(2))
        );
        assert_eq!(anchor("bash > LEASEFS_SESSION=a sed"), None);
    }

    #[test]
    fn a_person_uses_a_known_tool_on_a_terminal() {
        for chain in [
            "bash > vim a",
            "bash > git commit > sh > leasefs hook git",
            "bash > leasefs run --human -- x > sh > sed",
        ] {
            assert_eq!(
                (who(chain, true).origin, who(chain, false).origin),
                (Origin::Person, Origin::Unmanaged),
                "{chain}"
            );
        }
        for chain in [
            "bash > sed",
            "bash > leasefs mcp",
            "CLINE_ACTIVE=true git",
            "claude > leasefs run --human -- vim > vim",
        ] {
            assert_ne!(who(chain, true).origin, Origin::Person, "{chain}");
        }
        assert_eq!(
            who("bash > vim", true).session,
            who("bash > sed", true).session
        );
    }

    #[test]
    fn without_job_control_the_job_is_the_leaders_child() {
        assert_eq!(who("bash > make > sh > sed", false).job.unwrap().pid, 2);
        assert_eq!(who("bash", false).job.unwrap().pid, 1);
    }

    #[test]
    fn gits_children_act_for_the_outer_command_unless_it_is_an_alias() {
        let subcommand = |chain| who(chain, false).git.map(|git| git.subcommand);
        assert_eq!(subcommand("git stash > git reset --hard").unwrap(), "stash");
        assert_eq!(subcommand("git wipe > git reset --hard").unwrap(), "reset");
        assert_eq!(subcommand("git commit > sh > sed"), None);
    }
}
