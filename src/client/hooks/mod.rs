//! `leasefs hook AGENT`: predicts a refusal before a tool runs, explains one afterwards, delivers
//! notices, and tells the daemon which chat is using which files.

mod answer;
mod change;
mod edits;
mod fired;
mod patch;
mod payload;
mod vendor;

use std::fs;
use std::path::{Path, PathBuf};

use leasefs_api::{Bytes, Failure, Inbox, RepoPath, Request, Why, printable};

use crate::{Client, working_directory};
pub use answer::HookAnswer;
use change::{Edit, ToolEdit};
pub use fired::last_fired;
use payload::{Moment, Payload};
pub use vendor::Vendor;

const LARGEST_PREDICTED_FILE: u64 = 4 << 20;

/// Answers one payload. Outside a mount there is nothing to say.
pub fn answer(vendor: Vendor, input: &[u8]) -> Result<HookAnswer, Failure> {
    let payload = Payload::read(vendor, input).map_err(|problem| {
        Failure::Error(format!(
            "{problem}; this command is for {vendor} to run, as set up by `leasefs init`"
        ))
    })?;
    let directory = payload
        .directory
        .clone()
        .map_or_else(working_directory, Ok)?;
    let edits: Vec<_> = (edits::of_tool(&payload.tool_name, &payload.tool_input).into_iter())
        .map(|Edit { path, change }| (directory.join(path), change))
        .collect();
    let edited_folder = edits
        .iter()
        .find(|(_, change)| *change != ToolEdit::Unknown)
        .and_then(|(path, _)| path.parent());
    let Some(client) = edited_folder
        .into_iter()
        .chain([&*directory])
        .find_map(|folder| Client::find_from(folder).ok())
    else {
        return Ok(HookAnswer::default());
    };
    // Only `doctor` would miss it.
    let _ = fired::note(client.root(), payload.vendor);
    let client = payload.chat.iter().cloned().fold(client, Client::with_chat);
    let tool = |running, paths| {
        client.call(Request::Tool {
            id: payload.tool_id.clone(),
            running,
            paths,
        })
    };
    match payload.moment {
        Moment::BeforeTool => {
            let inside = edits
                .iter()
                .filter_map(|(path, change)| Some((resolved_inside(client.root(), path)?, change)));
            let inside: Vec<_> = inside.collect();
            // First, so that reading the file below counts for this chat.
            tool(
                true,
                inside
                    .iter()
                    .map(|(path, _)| RepoPath(path.clone()))
                    .collect(),
            )?;
            if let Some(refusal) = inside
                .iter()
                .find_map(|(path, change)| predict(&client, path, change))
            {
                tool(false, Vec::new())?;
                return Ok(answer::deny(
                    &payload,
                    &paragraphs([Some(refusal), notices(&client)?]),
                ));
            }
        }
        Moment::AfterTool | Moment::ToolFailed => drop(tool(false, Vec::new())?),
        Moment::ChatEnds if payload.chat.is_some() => drop(client.call(Request::EndChat)?),
        _ => {}
    }
    if !answer::can_inform(&payload) {
        return Ok(HookAnswer::default());
    }
    let Why { refusal } = client.ask(Request::NewRefusal)?;
    let refusal = refusal
        .filter(|_| !payload.shows_refusal)
        .map(|refusal| refusal.to_string());
    Ok(answer::inform(
        &payload,
        &paragraphs([refusal, notices(&client)?]),
    ))
}

/// Where a write to `path` would go, if that is in the mount.
fn resolved_inside(root: &Path, path: &Path) -> Option<PathBuf> {
    let existing = |part: &Path| {
        Some(
            part.canonicalize()
                .ok()?
                .components()
                .chain(path.strip_prefix(part).ok()?.components())
                .collect::<PathBuf>(),
        )
    };
    path.ancestors()
        .find_map(existing)
        .filter(|path| path.starts_with(root))
}

/// Why the mount would refuse the change. Any other trouble lets the tool try.
fn predict(client: &Client, path: &Path, change: &ToolEdit) -> Option<String> {
    let is_small = || {
        fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() <= LARGEST_PREDICTED_FILE)
    };
    let text = change.outcome(|| is_small().then(|| fs::read_to_string(path).ok())?)?;
    match client.call(Request::Predict {
        path: path.into(),
        text: text.map(|text| Bytes(text.into_bytes())),
    }) {
        Err(Failure::Refused(refusal)) => Some(refusal.to_string()),
        Err(Failure::Denied(reason)) => Some(format!("leasefs: refused: {}", printable(&reason))),
        Ok(_) | Err(Failure::Error(_)) => None,
    }
}

/// Empties the inbox.
pub fn notices(client: &Client) -> Result<Option<String>, Failure> {
    let Inbox { sentinel_events } = client.ask(Request::Inbox { peek: false })?;
    let lines: Vec<_> = sentinel_events.iter().map(ToString::to_string).collect();
    Ok((!lines.is_empty()).then(|| format!("leasefs notices:\n{}", lines.join("\n"))))
}

fn paragraphs(parts: [Option<String>; 2]) -> String {
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}
