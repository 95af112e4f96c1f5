//! The patterns of one `.gitignore` or `.gitattributes` file.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rustix::fs::{Mode, OFlags};

pub(super) const IGNORE: &str = ".gitignore";
pub(super) const ATTRIBUTES: &str = ".gitattributes";

const SIZE_LIMIT: u64 = 8 << 20;

pub(super) struct Rules(Option<Gitignore>);

impl Rules {
    pub const NONE: Self = Self(None);

    fn new(patterns: impl Iterator<Item = String>) -> Self {
        let mut patterns = patterns.peekable();
        if patterns.peek().is_none() {
            return Self::NONE;
        }
        let mut builder = GitignoreBuilder::new(".");
        for pattern in patterns {
            // Git has no `{a,b}`, and skips a pattern that it cannot read.
            let _ = builder.add_line(None, &pattern.replace('{', "[{]").replace('}', "[}]"));
        }
        Self(builder.build().ok())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// What the last matching line says of `path`, which is relative to the file's folder.
    pub fn decide(&self, path: &Path, is_dir: bool) -> Option<bool> {
        match self.0.as_ref()?.matched(path, is_dir) {
            Match::None => None,
            Match::Ignore(_) => Some(true),
            Match::Whitelist(_) => Some(false),
        }
    }
}

pub(super) fn ignored(file: &Path) -> Rules {
    Rules::new(read(file).lines().map(str::to_owned))
}

pub(super) fn generated(file: &Path) -> Rules {
    attribute(file, false, |word| match word {
        "linguist-generated" | "linguist-generated=true" => Some(true),
        "-linguist-generated" | "!linguist-generated" | "linguist-generated=false" => Some(false),
        _ => None,
    })
}

/// Matches the files that are given an attribute with one of these beginnings.
pub(super) fn setting(file: &Path, starts: &[&str]) -> Rules {
    attribute(file, true, |word| {
        starts
            .iter()
            .any(|start| word.starts_with(start))
            .then_some(true)
    })
}

fn attribute(file: &Path, widens_macros: bool, meaning: impl Fn(&str) -> Option<bool>) -> Rules {
    Rules::new(read(file).lines().filter_map(|line| {
        let line = line.trim_start();
        let (pattern, attributes) = match line.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => line.split_once(char::is_whitespace)?,
        };
        let set = attributes.split_whitespace().rev().find_map(&meaning)?;
        // Git knows which files a macro is given to. Here it may be any.
        let pattern = if pattern.starts_with("[attr]") && widens_macros {
            "*"
        } else {
            pattern
        };
        Some(format!("{}{pattern}", if set { "" } else { "!" }))
    }))
}

/// Like git, this follows no symlink, which here could also lead back into the mount.
fn read(file: &Path) -> String {
    let mut bytes = Vec::new();
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    if let Ok(opened) = rustix::fs::open(file, flags, Mode::empty()) {
        let _ = File::from(opened).take(SIZE_LIMIT).read_to_end(&mut bytes);
    }
    String::from_utf8_lossy(&bytes)
        .trim_start_matches('\u{feff}')
        .to_owned()
}
