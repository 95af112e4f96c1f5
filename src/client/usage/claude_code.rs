//! Claude Code's transcripts. Only ids, times, models and token counts are taken from them.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::tail::Tail;
use super::tokens::{Counts, ModelCall};

/// Claude Code cuts a longer folder name here, and adds a hash.
const FOLDER_NAME_LIMIT: usize = 200;
/// Subagents' transcripts lie in folders below their chat's.
const DEEPEST: u32 = 4;
/// The model of messages that Claude Code makes up itself, such as errors.
const NO_MODEL: &str = "<synthetic>";

pub struct Transcripts {
    projects: PathBuf,
    repo_root: PathBuf,
    files: HashMap<PathBuf, Transcript>,
}

#[derive(Default)]
struct Transcript {
    tail: Tail,
    /// Folder names are ambiguous (`/a/b-c` and `/a/b/c` share one), so the lines decide.
    ran_in_repo: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    #[serde(rename = "type")]
    kind: String,
    cwd: Option<PathBuf>,
    session_id: Option<String>,
    timestamp: Option<Value>,
    message: Option<Box<serde_json::value::RawValue>>,
}

#[derive(Deserialize)]
struct Message {
    id: String,
    model: String,
    usage: Value,
}

impl Transcripts {
    pub fn new(config_folder: &Path, repo_root: &Path) -> Self {
        Self {
            projects: config_folder.join("projects"),
            repo_root: repo_root.to_owned(),
            files: HashMap::new(),
        }
    }

    /// Reports the calls that are new, and gives the number of lines skipped so far.
    pub fn read(
        &mut self,
        since: Timestamp,
        warnings: &mut Vec<String>,
        mut found: impl FnMut(ModelCall),
    ) -> u64 {
        let mut skipped = 0;
        for (path, file) in self.written_since(since) {
            let Transcript { tail, ran_in_repo } = self.files.entry(path.clone()).or_default();
            let outcome = tail.read(&path, &file, |text| {
                let Ok(line) = serde_json::from_slice::<Line>(text) else {
                    return false;
                };
                *ran_in_repo |= line
                    .cwd
                    .as_ref()
                    .is_some_and(|cwd| cwd.starts_with(&self.repo_root));
                if line.kind != "assistant" {
                    return true;
                }
                let Some(call) = line.into_call() else {
                    return false;
                };
                if *ran_in_repo && call.model != NO_MODEL {
                    found(call);
                }
                true
            });
            if let Err(error) = outcome {
                warnings.push(super::unreadable(&path, &error));
            }
            if *ran_in_repo {
                skipped += tail.skipped_lines();
            }
        }
        skipped
    }

    /// Oldest first, so that a message that a forked chat copied counts for the original.
    fn written_since(&self, since: Timestamp) -> Vec<(PathBuf, Metadata)> {
        let prefix = folder_name(&self.repo_root);
        let mut files = Vec::new();
        for project in fs::read_dir(&self.projects).into_iter().flatten().flatten() {
            if project.file_name().to_string_lossy().starts_with(&prefix) {
                collect(&project.path(), DEEPEST, &mut files);
            }
        }
        files.retain(|(_, file)| file.mtime() >= since.as_second());
        files.sort_by_key(|(_, file)| file.created().or_else(|_| file.modified()).ok());
        files
    }
}

impl Line {
    fn into_call(self) -> Option<ModelCall> {
        let message: Message = serde_json::from_str(self.message?.get()).ok()?;
        Some(ModelCall {
            id: message.id,
            at: self.timestamp?.as_str()?.parse().ok()?,
            chat_id: self.session_id?,
            session: None,
            model: message.model,
            counts: Some(Counts::from_usage(&message.usage)).filter(|it| it.tokens.is_some())?,
        })
    }
}

fn collect(folder: &Path, depth: u32, files: &mut Vec<(PathBuf, Metadata)>) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let (path, Ok(file)) = (entry.path(), entry.metadata()) else {
            continue;
        };
        if file.is_dir() && depth > 0 {
            collect(&path, depth - 1, files);
        } else if file.is_file() && path.extension().is_some_and(|end| end == "jsonl") {
            files.push((path, file));
        }
    }
}

/// A dash for each UTF-16 unit that is no ASCII letter or digit.
fn folder_name(directory: &Path) -> String {
    let dashed = |unit| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii_alphanumeric() => char::from(byte),
        _ => '-',
    };
    let text = directory.to_string_lossy();
    text.encode_utf16()
        .take(FOLDER_NAME_LIMIT)
        .map(dashed)
        .collect()
}
