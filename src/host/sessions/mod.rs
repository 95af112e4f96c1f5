//! Who is writing: from the program behind a request to a session.

mod agents;
mod chats;
mod command;
mod process;
mod resolve;
mod stderr;
mod stderr_relay;

use std::fs;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use leasefs_api::ids::SessionId;
use leasefs_api::{Chat, printable};
use serde::{Deserialize, Serialize};

use crate::git::{GitCommand, GitEffect};
use crate::policy::Policy;
use chats::Chats;
pub use process::{Process, Program, Programs, Stat, Variables};
pub use resolve::{person_token, resolve};
pub use stderr::{start_stderr_relay, tell};

pub const HUMAN_KIND: &str = "human";
const UNMANAGED_KIND: &str = "unmanaged";
/// The kind of a named session that gave none and runs no known agent.
const NAMED_KIND: &str = "agent";

/// Follows the parent's name in a subagent's.
const SUBAGENT_MARK: &str = "/sub";

/// Begins the name of a graphical editor's session.
const EDITOR_PREFIX: &str = "editor";

const LABEL_LIMIT: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Named,
    Agent,
    Unmanaged,
    Person,
}

/// One caller. A person and the unmanaged commands of their terminal share a session, so that
/// `leasefs why` explains their `sed`; `origin` and `kind` are the caller's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub session: SessionId,
    pub kind: String,
    pub intent: Option<String>,
    pub origin: Origin,
    pub process: Process,
    /// The program's name, without its folder.
    pub program: String,
    /// The session ends when this exits. Without one it lasts until it goes idle.
    pub anchor: Option<Process>,
    /// An unmanaged program's or a person's leases end when this exits.
    pub job: Option<Process>,
    /// The agent's id for the chat, followed by `/` and the subagent's if it is one.
    pub chat_id: Option<String>,
    pub may_be_several_chats: bool,
    /// Set when the caller is git. Its own children act for the outermost command.
    pub git: Option<GitCommand>,
    /// The process of that command's `step`.
    #[serde(skip)]
    pub git_process: Option<Process>,
    /// The hook of a `git commit` that runs this git.
    #[serde(skip)]
    pub hook: Option<Process>,
    /// It is part of a command of an agent's shell tool, so the model reads its standard error.
    #[serde(skip)]
    pub is_shell_command: bool,
    #[serde(skip)]
    pub has_terminal: bool,
    /// The nearest `leasefs run` above it.
    #[serde(skip)]
    pub run: Option<Process>,
}

impl Identity {
    /// A session with no process behind it.
    pub fn new(session: impl Into<SessionId>, kind: &str, origin: Origin) -> Self {
        Self {
            session: session.into(),
            kind: kind.to_owned(),
            intent: None,
            origin,
            process: Process { pid: 0, started: 0 },
            program: String::new(),
            anchor: None,
            job: None,
            chat_id: None,
            may_be_several_chats: false,
            git: None,
            git_process: None,
            hook: None,
            is_shell_command: false,
            has_terminal: false,
            run: None,
        }
    }

    /// Whether the caller is git moving files between versions, and not git as an edit tool.
    pub fn checks_out(&self) -> bool {
        // A hook applies a patch to put back the work that it set aside.
        let puts_back = |it| it == GitEffect::Patches && self.hook.is_some();
        (self.git_effect()).is_some_and(|it| it.checks_out() || puts_back(it))
    }

    /// `None` unless the caller is git.
    pub fn git_effect(&self) -> Option<GitEffect> {
        self.git.as_ref().map(GitCommand::effect)
    }

    /// Whether `session` is neither this one, nor its parent chat, nor a subagent of it.
    pub fn is_peer_of(&self, session: &str) -> bool {
        !acts_for(session, &self.session) && !acts_for(&self.session, session)
    }

    /// Whether `session` is this one or a subagent of it, whose work it has asked for.
    pub fn commits_for(&self, session: &str) -> bool {
        acts_for(session, &self.session)
    }

    pub fn is_sandbox(&self) -> bool {
        agents::is_sandbox(&self.program)
    }

    /// Whether this is typed at a terminal, and `holder` a graphical editor: one person, most likely.
    pub fn may_edit_after(&self, holder: &str) -> bool {
        self.has_terminal
            && matches!(self.origin, Origin::Unmanaged | Origin::Person)
            && is_an_editors(holder)
    }

    pub fn is_graphical_editor(&self) -> bool {
        self.origin == Origin::Unmanaged && is_an_editors(&self.session)
    }

    /// A caller that is gone already, or outside the daemon's PID namespace.
    pub fn unknown() -> Arc<Self> {
        Arc::new(Self::new(
            session_name("unknown", ()),
            UNMANAGED_KIND,
            Origin::Unmanaged,
        ))
    }
}

#[derive(Default)]
pub struct Sessions {
    chats: Chats,
}

impl Sessions {
    /// Who a program is, and by the tools in flight, which of its chats is at `path`.
    pub fn identify(
        &self,
        program: Option<&Program>,
        path: Option<&Path>,
        policy: &Policy,
    ) -> Arc<Identity> {
        let Some(program) = program else {
            return Identity::unknown();
        };
        let who = self.in_its_chat(program, resolve(program, policy), policy);
        let is_a_child = program.chat.get().is_some();
        let path = path.filter(|_| who.chat_id.is_some());
        let chat = path.and_then(|path| self.chats.working_on(&who, path, !is_a_child));
        Arc::new(chat.unwrap_or(who))
    }

    /// The session of the chat that a hook or an MCP call speaks for. A named session stays whole.
    pub fn identify_chat(
        &mut self,
        program: Option<&Program>,
        chat: &Chat,
        policy: &Policy,
    ) -> Arc<Identity> {
        let Some(program) = program else {
            return Identity::unknown();
        };
        let who = Arc::new(resolve(program, policy));
        if who.origin == Origin::Named {
            // Only so that the chat's usage can be joined to the session.
            let chat_id = Some(label(&chat.id));
            return Arc::new(Identity {
                chat_id,
                ..Identity::clone(&who)
            });
        }
        let Some(host) = who.anchor.filter(|_| who.origin == Origin::Agent) else {
            return who;
        };
        let parts = [Some(&chat.id), chat.subagent.as_ref()]
            .into_iter()
            .flatten();
        let id = parts
            .map(|part| label(part).replace('/', "_"))
            .collect::<Vec<_>>()
            .join("/");
        let chats = &mut self.chats;
        if program.is_leasefs("mcp") {
            return chats.likeliest(&who, &[id]).map_or(who, Arc::new);
        }
        Arc::new(chats.bind(&who, host, &id))
    }

    /// Tells a new engine which session a chat had under the last one.
    pub fn remember_chat(&mut self, chat_id: &str, session: &str) {
        self.chats.remember(chat_id, session);
    }

    pub fn chat_ended(&mut self, who: &Identity) {
        self.chats.end(who);
    }

    /// `paths` are relative to the root.
    pub fn tool_started(&mut self, who: &Identity, tool_id: &str, paths: &[PathBuf]) {
        self.chats.tool_started(who, tool_id, paths);
    }

    pub fn tool_ended(&mut self, who: &Identity, tool_id: &str) {
        self.chats.tool_ended(who, tool_id);
    }

    /// The session that the calling `leasefs run` starts. Its descendants are recognised by their
    /// environment and ancestry alone, so a run outlasts a restart of the daemon.
    pub fn start_run(
        program: Option<&Program>,
        name: Option<String>,
        kind: Option<String>,
        human: bool,
        policy: &Policy,
    ) -> Result<Arc<Identity>, String> {
        let program = program.ok_or(
            "the mount cannot see this process; run it in the PID namespace of `leasefs mount`",
        )?;
        let identity = Arc::new(resolve(program, policy));
        if human {
            let Identity {
                session,
                kind,
                origin,
                ..
            } = &*identity;
            return match origin {
                Origin::Person => Ok(identity),
                _ => Err(format!(
                    "only a person at a terminal may use --human, and this is {session} ({kind}); run the command without it"
                )),
            };
        }
        let given = |text: Option<String>| {
            text.map(|text| label(&text))
                .filter(|text| !text.is_empty())
        };
        let kind = given(kind)
            .unwrap_or_else(|| program.kind_to_run(policy).unwrap_or(NAMED_KIND).to_owned());
        let process = program.stat.process;
        let session = given(name).unwrap_or_else(|| label(&session_name(&kind, process)));
        Ok(Arc::new(Identity {
            process,
            anchor: Some(process),
            ..Identity::new(session, &kind, Origin::Named)
        }))
    }

    fn in_its_chat(&self, program: &Program, who: Identity, policy: &Policy) -> Identity {
        if who.origin != Origin::Agent {
            return who;
        }
        let chats = &self.chats;
        if program.serves_every_chat(policy) {
            return chats.likeliest(&who, &[]).unwrap_or(who);
        }
        let pinned = program.chat.get().and_then(|id| chats.exactly(&who, id));
        let Some(chat) = pinned.or_else(|| chats.likeliest(&who, &program.variables.chat_ids))
        else {
            return who;
        };
        program
            .chat
            .get_or_init(|| chat.chat_id.clone().unwrap_or_default());
        chat
    }
}

/// Whether `session` is `other` or a subagent of it. A chat waits while its subagent works, so what
/// the chat holds must not stand in the subagent's way.
pub fn acts_for(session: &str, other: &str) -> bool {
    session.strip_prefix(other).is_some_and(|rest| {
        rest.is_empty()
            || rest
                .strip_prefix(SUBAGENT_MARK)
                .is_some_and(|id| id.starts_with('-'))
    })
}

fn is_an_editors(session: &str) -> bool {
    session.split_once('-').is_some_and(|(prefix, id)| {
        prefix == EDITOR_PREFIX && id.len() == 6 && u32::from_str_radix(id, 16).is_ok()
    })
}

/// Such as `codex-3fa91c`: the same for the same `seed` until the machine restarts.
fn session_name(prefix: &str, seed: impl Hash) -> String {
    static BOOT: LazyLock<Vec<u8>> =
        LazyLock::new(|| fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default());
    let mut hasher = xxhash_rust::xxh3::Xxh3::new();
    (&*BOOT, seed).hash(&mut hasher);
    format!("{prefix}-{:06x}", hasher.finish() >> 40)
}

/// A name from outside, made fit to show. Doing it twice changes nothing.
fn label(text: &str) -> String {
    let capped: String = printable(text.trim()).chars().take(LABEL_LIMIT).collect();
    capped.trim_end().to_owned()
}
