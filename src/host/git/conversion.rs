//! How a file differs between the repository and the working tree: line endings, filters and the like.
//! Git does the converting. This spares a process for each file that nothing would convert.

use std::fs;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gix_hash::ObjectId;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::batch::Batch;
use super::config::Config;
use super::layout::{Layout, version};
use super::process;
use super::rules::{self, Rules};

const MOST_FILES: usize = 1_000;

/// What may happen to a file. A later line that takes an attribute back is for git to weigh.
#[derive(Clone, Copy)]
struct Effects {
    /// Anything may differ.
    is_filtered: bool,
    writes_crlf: bool,
    strips_crlf: bool,
    /// Changes with any setting or attributes file that bears on it.
    rules: u64,
}

/// One `.gitattributes`, as the patterns for each of the [`Effects`].
struct Attributes {
    version: u64,
    filtered: Rules,
    crlf: Rules,
    text: Rules,
}

pub(super) struct Conversion {
    layout: Arc<Layout>,
    config: Arc<Config>,
    attributes: Mutex<FxHashMap<PathBuf, Arc<Attributes>>>,
    checking_out: Batch,
    adding: Batch,
}

impl Conversion {
    pub fn new(layout: &Arc<Layout>, config: &Arc<Config>) -> Self {
        Self {
            layout: Arc::clone(layout),
            config: Arc::clone(config),
            attributes: Mutex::default(),
            checking_out: Batch::new(&["cat-file", "--batch=", "--filters"]),
            adding: Batch::new(&["hash-object", "--stdin-paths"]),
        }
    }

    pub fn end_idle_processes(&self) {
        self.checking_out.end_if_idle();
        self.adding.end_if_idle();
    }

    /// The path as a line for git to read. `None` where git would read another path from it.
    fn as_line(&self, path: &Path) -> Option<Vec<u8>> {
        let mut line = self.layout.prefix.join(path).into_os_string().into_vec();
        let is_plain = !line.iter().any(u8::is_ascii_control) && !b" \"".contains(line.first()?);
        line.push(b'\n');
        is_plain.then_some(line)
    }

    /// What checking out a blob at `path` would write. Where a filter fails, the blob itself.
    pub fn check_out(&self, id: ObjectId, blob: Vec<u8>, path: &Path) -> io::Result<Vec<u8>> {
        let effects = self.effects(path);
        if !effects.is_filtered && !effects.writes_crlf {
            return Ok(blob);
        }
        let Some(line) = self.as_line(path) else {
            let command = ["cat-file", "--filters", &id.to_string()];
            return Ok(
                process::convert(&self.layout, &self.config, &command, path, b"")?.unwrap_or(blob),
            );
        };
        // Git gives the size from before the filters, so the answer for a missing object marks the end.
        let question = [
            format!("{id} ").into_bytes(),
            line,
            format!("{id}-end\n").into_bytes(),
        ];
        let end = format!("\n{id}-end missing\n");
        let answer = self.checking_out.ask(
            &self.layout,
            &self.config,
            effects.rules,
            &question.concat(),
            end.as_bytes(),
        )?;
        Ok(answer
            .and_then(|it| Some(it.strip_prefix(b"\n")?.to_vec()))
            .unwrap_or(blob))
    }

    /// Whether adding `text` at `path` would give a blob. False where nothing converts.
    pub fn would_add_as(
        &self,
        id: ObjectId,
        blob: impl FnOnce() -> io::Result<Vec<u8>>,
        path: &Path,
        text: &[u8],
    ) -> io::Result<bool> {
        let effects = self.effects(path);
        if !effects.is_filtered {
            if !effects.strips_crlf {
                return Ok(false);
            }
            let blob = blob()?;
            let is_no_cr = |byte: &&u8| **byte != b'\r';
            if blob == text
                || !text
                    .iter()
                    .filter(is_no_cr)
                    .eq(blob.iter().filter(is_no_cr))
            {
                return Ok(blob == text);
            }
        }
        // In a batch, git reads only from the disk.
        let file = self.layout.reach(&self.layout.root).join(path);
        let is_on_disk = || {
            let is_like = |it: fs::Metadata| it.is_file() && it.len() == text.len() as u64;
            file.symlink_metadata().is_ok_and(is_like) && fs::read(&file).is_ok_and(|it| it == text)
        };
        let before = version([&file]);
        let mut added = match self.as_line(path).filter(|_| is_on_disk()) {
            Some(line) => {
                self.adding
                    .ask(&self.layout, &self.config, effects.rules, &line, b"\n")?
            }
            None => None,
        };
        if added.is_none() || version([&file]) != before {
            added = process::convert(
                &self.layout,
                &self.config,
                &["hash-object", "--stdin"],
                path,
                text,
            )?;
        }
        Ok(added.is_some_and(|added| added.trim_ascii() == id.to_string().as_bytes()))
    }

    fn effects(&self, path: &Path) -> Effects {
        let settings = self.config.settings();
        let mut effects = Effects {
            is_filtered: false,
            writes_crlf: settings.writes_crlf,
            strips_crlf: settings.strips_crlf,
            rules: self.config.version(),
        };
        let root = self.layout.reach(&self.layout.root);
        let inner = path.ancestors().skip(1).filter_map(|folder| {
            let file = root.join(folder).join(rules::ATTRIBUTES);
            Some((file, path.strip_prefix(folder).ok()?.to_owned()))
        });
        let outer = (self.config.outer_attributes_under(&settings).into_iter())
            .map(|(file, to_root)| (file, to_root.join(path)));
        for (file, path) in inner.chain(outer).filter(|(file, _)| file.exists()) {
            let attributes = self.attributes_in(file);
            let matches = |rules: &Rules| rules.decide(&path, false).is_some();
            effects.rules ^= attributes.version;
            effects.is_filtered |= matches(&attributes.filtered);
            effects.writes_crlf |= matches(&attributes.crlf);
            effects.strips_crlf |= matches(&attributes.text);
        }
        effects
    }

    fn attributes_in(&self, file: PathBuf) -> Arc<Attributes> {
        let version = version([&file]);
        let mut known = self.attributes.lock();
        if let Some(known) = known.get(&file).filter(|known| known.version == version) {
            return Arc::clone(known);
        }
        let attributes = Arc::new(Attributes {
            version,
            filtered: rules::setting(&file, &["filter=", "ident", "working-tree-encoding="]),
            crlf: rules::setting(&file, &["eol=crlf"]),
            text: rules::setting(&file, &["text", "eol=", "crlf"]),
        });
        if known.len() >= MOST_FILES {
            known.clear();
        }
        known.insert(file, Arc::clone(&attributes));
        attributes
    }
}
