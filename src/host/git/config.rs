//! The few settings of git's that matter here, read again when a config file changes.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use gix_config::file::{Metadata, includes, init};
use gix_config::{File, Source};
use parking_lot::Mutex;

use super::layout::{Layout, version};
use super::rules;
use crate::folders;

pub(super) struct Settings {
    pub hash: gix_hash::Kind,
    pub has_reftable: bool,
    pub is_bare: bool,
    pub trusts_modes: bool,
    pub recurses: bool,
    /// Checking out may turn any file's LF into CRLF.
    pub writes_crlf: bool,
    /// Adding may turn any file's CRLF into LF.
    pub strips_crlf: bool,
    /// The keys for converting files that an included file sets, with their final values. Git
    /// converts in a folder of links, where a condition on the git folder's path does not hold.
    pub included: Vec<(String, String)>,
    user_ignores: Option<PathBuf>,
    user_attributes: Option<PathBuf>,
}

/// A rules file outside the root, and the way from where its patterns start down to the root.
pub(super) type OuterFile = (PathBuf, PathBuf);

pub(super) struct Config {
    layout: Arc<Layout>,
    files: Vec<ConfigFile>,
    last_read: Mutex<(u64, Arc<Settings>)>,
}

struct ConfigFile {
    source: Source,
    /// What its includes are relative to.
    name: PathBuf,
    resolved: PathBuf,
}

impl Config {
    /// `None` where git could not read it either.
    pub fn open(layout: &Arc<Layout>) -> Option<Self> {
        let users = [Source::System, Source::Git, Source::User]
            .into_iter()
            .filter_map(|source| {
                Some((
                    source,
                    source.storage_location(&mut |name| env::var_os(name))?,
                ))
            });
        let own = [
            (Source::Local, layout.common_dir.join("config")),
            (Source::Worktree, layout.git_dir.join("config.worktree")),
        ];
        let files: Vec<_> = (users.chain(own))
            .map(|(source, path)| ConfigFile {
                source,
                name: layout.reach(&path),
                resolved: layout.follow(&path),
            })
            .collect();
        let first = (version_of(&files), Arc::new(read(layout, &files)?));
        Some(Self {
            layout: Arc::clone(layout),
            files,
            last_read: Mutex::new(first),
        })
    }

    /// While a file is broken, the last good settings stay.
    pub fn settings(&self) -> Arc<Settings> {
        let now = version_of(&self.files);
        let (then, settings) = &mut *self.last_read.lock();
        if std::mem::replace(then, now) != now
            && let Some(newer) = read(&self.layout, &self.files)
        {
            *settings = Arc::new(newer);
        }
        Arc::clone(settings)
    }

    /// Of the files that [`Self::settings`] last read.
    pub fn version(&self) -> u64 {
        self.last_read.lock().0
    }

    pub fn outer_ignores(&self) -> Vec<OuterFile> {
        let users = &self.settings().user_ignores;
        self.outer_files(rules::IGNORE, "info/exclude", users.as_deref())
    }

    pub fn outer_attributes(&self) -> Vec<OuterFile> {
        self.outer_attributes_under(&self.settings())
    }

    pub fn outer_attributes_under(&self, settings: &Settings) -> Vec<OuterFile> {
        let users = &settings.user_attributes;
        self.outer_files(rules::ATTRIBUTES, "info/attributes", users.as_deref())
    }

    /// Nearest first, whether or not they exist.
    fn outer_files(&self, name: &str, info: &str, users: Option<&Path>) -> Vec<OuterFile> {
        let Layout {
            root, top, prefix, ..
        } = &*self.layout;
        let parents = (root.ancestors().skip(1))
            .take_while(|folder| folder.starts_with(top))
            .filter_map(|folder| Some((folder.join(name), root.strip_prefix(folder).ok()?.into())));
        let users = users.map(|file| self.layout.follow(file));
        let repo_wide = [self.layout.follow(&self.layout.common_dir.join(info))]
            .into_iter()
            .chain(users);
        parents
            .chain(repo_wide.map(|file| (file, prefix.clone())))
            .collect()
    }
}

fn version_of(files: &[ConfigFile]) -> u64 {
    version(files.iter().map(|file| &file.resolved))
}

fn read(layout: &Layout, files: &[ConfigFile]) -> Option<Settings> {
    let mut all = File::default();
    for file in files {
        if let Ok(mut text) = fs::read(&file.resolved) {
            let about = Metadata::from(file.source).at(&file.name);
            let parsed = File::from_bytes_owned(&mut text, about, init::Options::default());
            all.append(parsed.ok()?).ok()?;
        }
    }
    let home = folders::home();
    let places = gix_config::path::interpolate::Context {
        home_dir: home.as_deref(),
        ..Default::default()
    };
    let git_dir = layout.git_dir_for_includes();
    let conditions = includes::conditional::Context {
        git_dir: Some(&git_dir),
        branch_name: None,
    };
    all.resolve_includes(init::Options {
        includes: includes::Options::follow(places, conditions),
        ..Default::default()
    })
    .ok()?;

    let flag = |key: &str| all.boolean(key).ok().flatten();
    let is = |key: &str, word: &str| {
        all.string(key)
            .is_some_and(|value| value.eq_ignore_ascii_case(word.as_bytes()))
    };
    let user_file = |key: &str, name| match all.path(key) {
        Some(path) => Some(layout.top.join(path.interpolate(places).ok()?)),
        None => Some(folders::config_home()?.join("git").join(name)),
    };
    let autocrlf = flag("core.autocrlf") == Some(true);
    Some(Settings {
        hash: if is("extensions.objectFormat", "sha256") {
            gix_hash::Kind::Sha256
        } else {
            gix_hash::Kind::Sha1
        },
        has_reftable: is("extensions.refStorage", "reftable"),
        is_bare: flag("core.bare") == Some(true) && layout.git_dir == layout.common_dir,
        trusts_modes: flag("core.fileMode") != Some(false),
        recurses: flag("submodule.recurse") == Some(true),
        writes_crlf: autocrlf || is("core.eol", "crlf"),
        strips_crlf: autocrlf || is("core.autocrlf", "input"),
        included: included_conversion_settings(&all),
        user_ignores: user_file("core.excludesFile", "ignore"),
        user_attributes: user_file("core.attributesFile", "attributes"),
    })
}

fn included_conversion_settings(all: &File) -> Vec<(String, String)> {
    const STARTS: [&str; 5] = [
        "filter.",
        "lfs.",
        "core.autocrlf",
        "core.eol",
        "core.attributesfile",
    ];
    let sections = all.sections().filter(|it| it.meta().level > 0);
    let keys = sections.flat_map(|section| {
        let header = section.header();
        let start = match header.subsection_name() {
            Some(subsection) => format!("{}.{subsection}", header.name()),
            None => header.name().to_string(),
        };
        Vec::from_iter(section.value_names().map(|name| format!("{start}.{name}")))
    });
    keys.filter(|key| STARTS.iter().any(|it| key.to_lowercase().starts_with(it)))
        .filter_map(|key| Some((key.clone(), all.string(key.as_str())?.to_string())))
        .collect()
}
