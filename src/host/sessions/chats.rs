//! Tells apart the chats and subagents that share one agent process, from what its hooks report.
//!
//! Only hooks split a process. Its edit tool carries no chat id, so splitting by the ids in shells
//! and MCP calls alone would have a chat collide with its own edits.

use std::collections::VecDeque;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use leasefs_api::ids::SessionId;
use rustc_hash::FxHashMap;

use super::{Identity, Process, SUBAGENT_MARK, session_name};

const HOST_LIMIT: usize = 256;
const NAME_LIMIT: usize = 4096;
const CHATS_PER_HOST: usize = 128;
const TOOLS_PER_HOST: usize = 64;

#[derive(Default)]
pub(super) struct Chats {
    /// Chat id and session, oldest first. It outlives the process, for chats that are resumed.
    names: VecDeque<(String, String)>,
    hosts: FxHashMap<Process, Host>,
}

#[derive(Default)]
struct Host {
    /// The one heard from last is at the back, here and in `tools`.
    chats: VecDeque<Chat>,
    tools: VecDeque<Tool>,
}

#[derive(Clone)]
struct Chat {
    /// `ID`, or `ID/SUBAGENT`.
    id: String,
    session: SessionId,
}

struct Tool {
    id: String,
    chat: Chat,
    paths: Vec<PathBuf>,
}

impl Chat {
    fn speaks_as(&self, who: &Identity) -> Identity {
        Identity {
            session: self.session.clone(),
            chat_id: Some(self.id.clone()),
            may_be_several_chats: false,
            ..who.clone()
        }
    }

    /// A subagent's shells carry its own id with some agents, and its parent's with others.
    fn answers_to(&self, id: &str) -> bool {
        self.id == id || self.id.split('/').any(|part| part == id)
    }
}

impl Chats {
    pub fn remember(&mut self, chat_id: &str, session: &str) {
        self.names.retain(|(id, _)| id != chat_id);
        push_bounded(
            &mut self.names,
            (chat_id.to_owned(), session.to_owned()),
            NAME_LIMIT,
        );
    }

    /// A hook of the process `who` speaks for `chat_id`.
    pub fn bind(&mut self, who: &Identity, host: Process, chat_id: &str) -> Identity {
        let session = match chat_id.split_once('/') {
            Some((parent, subagent)) => {
                session_name(&(self.name(who, parent) + SUBAGENT_MARK), subagent)
            }
            None => self.name(who, chat_id),
        };
        if self.hosts.len() >= HOST_LIMIT && !self.hosts.contains_key(&host) {
            let oldest = self
                .hosts
                .keys()
                .min_by_key(|process| process.started)
                .copied();
            self.hosts.retain(|process, _| Some(*process) != oldest);
        }
        let chats = &mut self.hosts.entry(host).or_default().chats;
        let chat = Chat {
            id: chat_id.to_owned(),
            session: session.into(),
        };
        chats.retain(|known| known.id != chat_id);
        push_bounded(chats, chat.clone(), CHATS_PER_HOST);
        chat.speaks_as(who)
    }

    fn name(&mut self, who: &Identity, chat_id: &str) -> String {
        let session = match self.names.iter().rfind(|(id, _)| id == chat_id) {
            Some((_, session)) => session.clone(),
            // The first chat keeps what the process did before any hook fired.
            None if self
                .names
                .iter()
                .all(|(_, session)| **session != *who.session) =>
            {
                who.session.to_string()
            }
            None => session_name(&who.kind, chat_id),
        };
        self.remember(chat_id, &session);
        session
    }

    /// The chat is over, and none of its process's later work is its own.
    pub fn end(&mut self, who: &Identity) {
        if let Some(host) = self.host_mut(who) {
            host.chats.retain(|chat| chat.session != who.session);
            host.tools.retain(|tool| tool.chat.session != who.session);
        }
    }

    /// `who` as the chat with exactly this id.
    pub fn exactly(&self, who: &Identity, chat_id: &str) -> Option<Identity> {
        Some(
            self.host(who)?
                .chats
                .iter()
                .find(|chat| chat.id == chat_id)?
                .speaks_as(who),
        )
    }

    /// Of the chats that answer to one of `ids`, or else of all: the last to start a tool, or else
    /// the last heard from.
    pub fn likeliest(&self, who: &Identity, ids: &[String]) -> Option<Identity> {
        let host = self.host(who)?;
        let mut latest_first = host
            .tools
            .iter()
            .rev()
            .map(|tool| &tool.chat)
            .chain(host.chats.iter().rev());
        let named = latest_first
            .clone()
            .find(|chat| ids.iter().any(|id| chat.answers_to(id)));
        Some(named.or_else(|| latest_first.next())?.speaks_as(who))
    }

    /// The chat whose running tool names `path`. A shell can only be its own chat or a subagent of
    /// it, so it looks no further unless `any_chat`.
    pub fn working_on(&self, who: &Identity, path: &Path, any_chat: bool) -> Option<Identity> {
        let family = who.chat_id.as_deref().and_then(|id| id.split('/').next());
        let tools = self.host(who)?.tools.iter().rev();
        let mut naming = tools.filter(|tool| {
            tool.paths
                .iter()
                .any(|named| is_same_or_temp_of(path, named))
        });
        if any_chat {
            return Some(naming.next()?.chat.speaks_as(who));
        }
        if naming.clone().any(|tool| tool.chat.session == who.session) {
            return None;
        }
        Some(
            naming
                .find(|tool| family.is_some_and(|id| tool.chat.answers_to(id)))?
                .chat
                .speaks_as(who),
        )
    }

    pub fn tool_started(&mut self, who: &Identity, tool_id: &str, paths: &[PathBuf]) {
        self.tool_ended(who, tool_id);
        if let (Some(id), Some(host)) = (who.chat_id.clone(), self.host_mut(who)) {
            let chat = Chat {
                id,
                session: who.session.clone(),
            };
            push_bounded(
                &mut host.tools,
                Tool {
                    id: tool_id.to_owned(),
                    chat,
                    paths: paths.to_vec(),
                },
                TOOLS_PER_HOST,
            );
        }
    }

    pub fn tool_ended(&mut self, who: &Identity, tool_id: &str) {
        if let Some(host) = self.host_mut(who) {
            host.tools
                .retain(|tool| tool.id != tool_id || tool.chat.session != who.session);
        }
    }

    fn host(&self, who: &Identity) -> Option<&Host> {
        self.hosts.get(&who.anchor?)
    }

    fn host_mut(&mut self, who: &Identity) -> Option<&mut Host> {
        self.hosts.get_mut(&who.anchor?)
    }
}

fn push_bounded<T>(queue: &mut VecDeque<T>, item: T, limit: usize) {
    if queue.len() >= limit {
        queue.pop_front();
    }
    queue.push_back(item);
}

/// Edit tools write `a.py.tmp.123` or `.a.py.x1` beside `a.py`, and rename it.
fn is_same_or_temp_of(path: &Path, named: &Path) -> bool {
    let (Some(name), Some(wanted)) = (path.file_name(), named.file_name()) else {
        return false;
    };
    let names = [
        name.as_bytes(),
        name.as_bytes().strip_prefix(b".").unwrap_or_default(),
    ];
    let mut endings = names
        .into_iter()
        .filter_map(|name| name.strip_prefix(wanted.as_bytes()));
    path.parent() == named.parent()
        && endings.any(|ending| matches!(ending.first(), None | Some(b'.' | b'~')))
}

#[cfg(test)]
mod tests {
    use super::super::Origin;
    use super::*;

    fn agent(pid: u32) -> (Identity, Process) {
        let host = Process { pid, started: 1 };
        (
            Identity {
                anchor: Some(host),
                ..Identity::new(format!("codex-{pid}"), "codex", Origin::Agent)
            },
            host,
        )
    }

    #[test]
    fn the_first_chat_keeps_the_processs_session_and_takes_it_along_when_resumed() {
        let (mut chats, (process, host), (later, later_host)) =
            (Chats::default(), agent(1), agent(2));
        assert!(
            chats
                .bind(&process, host, "a/sub")
                .session
                .starts_with("codex-1/sub-")
        );
        assert_eq!(chats.bind(&process, host, "a").session, "codex-1".into());
        assert_ne!(chats.bind(&process, host, "b").session, "codex-1".into());
        assert_eq!(
            chats.bind(&later, later_host, "a").session,
            "codex-1".into()
        );
    }

    #[test]
    fn a_write_belongs_to_the_chat_whose_tool_names_the_file() {
        let (mut chats, (process, host)) = (Chats::default(), agent(1));
        let [a, b] = ["a", "b"].map(|id| chats.bind(&process, host, id));
        chats.tool_started(&a, "1", &["src/a.py".into()]);
        chats.tool_started(&b, "1", &["src/b.py".into()]);
        let writer = |chats: &Chats, path, any| {
            chats
                .working_on(&b, Path::new(path), any)
                .map(|who| who.session)
        };
        assert_eq!(
            writer(&chats, "src/a.py.tmp.7", true),
            Some(a.session.clone())
        );
        assert_eq!(writer(&chats, "src/a.pyi", true), None);
        assert_eq!(
            writer(&chats, "src/a.py", false),
            None,
            "b's shell stays b's"
        );
        chats.tool_ended(&a, "1");
        assert_eq!(writer(&chats, "src/a.py", true), None);
    }

    #[test]
    fn a_shell_belongs_to_the_chat_that_its_environment_names() {
        let (mut chats, (process, host)) = (Chats::default(), agent(1));
        let [a, sub, b] = ["a", "a/sub", "b"].map(|id| chats.bind(&process, host, id));
        let shell =
            |chats: &Chats, id: &str| chats.likeliest(&process, &[id.to_owned()]).unwrap().session;
        chats.tool_started(&sub, "1", &[]);
        assert_eq!(
            [shell(&chats, "a"), shell(&chats, "b")],
            [sub.session.clone(), b.session]
        );
        chats.end(&sub);
        assert_eq!(shell(&chats, "a"), a.session);
    }
}
