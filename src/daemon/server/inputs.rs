//! Turns the front's messages into the engine's inputs, by working out who is behind each.

use std::path::{Path, PathBuf};

use leasefs_api::wording::errors::Problem;
use leasefs_api::{Envelope, Failure, RepoPath, Request};
use leasefs_engine::{ClientRequest, Input, User, from_root};
use leasefs_host::policy::Policy;
use leasefs_host::sessions::{Identity, Sessions};
use leasefs_mount::protocol::{Change, Event, Request as Asked};

use super::paths;
use crate::link::Caller;

pub fn of_event(
    sessions: &Sessions,
    policy: &Policy,
    caller: &Caller,
    event: Event,
    is_repeat: bool,
) -> Input {
    let path = match &event {
        Event::Read { path, .. }
        | Event::Touched { path }
        | Event::ModeChanged { path, .. }
        | Event::Locked { path, .. } => Some(path),
        Event::Closed(draft) => Some(&draft.path),
        Event::Bypassed { .. } | Event::Applied(_) | Event::Unlocked { .. } => None,
    };
    let identify =
        |path| sessions.identify(caller.program.as_deref(), Some(Path::new(path)), policy);
    let who = path.map_or_else(Identity::unknown, identify);
    Input::Event {
        who,
        event,
        repeats: is_repeat.then_some(caller.seen_at),
    }
}

/// Fails for a request that cannot be read, or that cannot start the session it asks for.
pub fn of_change(
    sessions: &mut Sessions,
    (policy, mount_point): (&Policy, &Path),
    caller: &Caller,
    (change, is_repeat): (Change, bool),
) -> Result<Input, Failure> {
    let program = caller.program.as_deref();
    let plainly = |request| Envelope {
        root: RepoPath::default(),
        directory: RepoPath::default(),
        chat: None,
        review: None,
        request,
    };
    let (envelope, turns, is_text) = match change {
        Change::Request {
            request: Asked::Control(bytes),
            turns,
        } => {
            let unreadable =
                |error: serde_json::Error| Failure::from(Problem::Unreadable(&error.to_string()));
            (
                serde_json::from_slice(&bytes).map_err(unreadable)?,
                turns,
                false,
            )
        }
        Change::Request {
            request: Asked::File(name),
            turns,
        } => {
            let request = match name.as_str() {
                "why" => Request::Why,
                "inbox" => Request::Inbox { peek: false },
                _ => Request::Status,
            };
            (plainly(request), turns, true)
        }
        mut change => {
            let path = paths::of_change(&mut change).map(|path| Path::new(path));
            let who = sessions.identify(program, path, policy);
            return Ok(Input::Change(who, change));
        }
    };
    let mut who = match &envelope.chat {
        Some(chat) => sessions.identify_chat(program, chat, policy),
        None => sessions.identify(program, None, policy),
    };
    match &envelope.request {
        Request::StartRun {
            name, kind, human, ..
        } => {
            who = Sessions::start_run(program, name.clone(), kind.clone(), *human, policy)
                .map_err(Failure::Denied)?;
        }
        Request::Tool {
            id,
            running: true,
            paths,
        } => {
            let resolve = |path: &RepoPath| {
                from_root(path, [&envelope.root, mount_point], &envelope.directory)
            };
            sessions.tool_started(
                &who,
                id,
                &paths.iter().filter_map(resolve).collect::<Vec<_>>(),
            );
        }
        Request::Tool {
            id, running: false, ..
        } => sessions.tool_ended(&who, id),
        Request::EndChat => sessions.chat_ended(&who),
        _ => {}
    }
    let user = User {
        uid: caller.uid,
        gid: caller.gid,
    };
    let turns = turns.into_iter().map(PathBuf::from).collect();
    Ok(Input::Request(
        ClientRequest {
            who,
            user,
            envelope,
            turns,
            is_repeat,
            is_text,
        }
        .into(),
    ))
}
