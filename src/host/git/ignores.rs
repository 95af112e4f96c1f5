//! Which files git ignores and which are generated, quickly enough for every FUSE operation.

use std::ffi::OsString;
use std::iter;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use rustc_hash::FxHashMap;

use super::config::{Config, OuterFile};
use super::layout::version;
use super::repo::Repo;
use super::rules::{self, Rules};

const FOLDER_LIMIT: usize = 20_000;

pub struct Ignores {
    backing: PathBuf,
    config: Option<Arc<Config>>,
    outer: RwLock<Outer>,
    /// Replaced whole, so that a slow reader cannot put an outdated rule back.
    cache: RwLock<Arc<Cache>>,
    /// Sorted hashes of the tracked files and their folders, and those of the folders again, inverted.
    /// A clash only governs one file too many.
    tracked: RwLock<Option<Vec<u64>>>,
}

/// The rule files outside the mount, as last looked at.
#[derive(Default, PartialEq)]
struct Outer {
    ignores: Vec<OuterFile>,
    attributes: Vec<OuterFile>,
    version: u64,
}

impl Outer {
    fn of(config: &Config) -> Self {
        let (ignores, attributes) = (config.outer_ignores(), config.outer_attributes());
        Self {
            version: version(ignores.iter().chain(&attributes).map(|(file, _)| file)),
            ignores,
            attributes,
        }
    }
}

#[derive(Default)]
struct Cache {
    /// By the path's bytes, which are much quicker to hash and compare than its parts.
    folders: RwLock<FxHashMap<OsString, Arc<Folder>>>,
    outer_ignored: OnceLock<Vec<(Rules, PathBuf)>>,
    outer_generated: OnceLock<Vec<(Rules, PathBuf)>>,
}

struct Folder {
    path: PathBuf,
    parent: Option<Arc<Folder>>,
    is_ignored: bool,
    ignored: Rules,
    generated: OnceLock<Rules>,
}

impl Folder {
    /// The nearest folder's rule decides.
    fn decide(&self, path: &Path, is_dir: bool, rules: impl Fn(&Self) -> &Rules) -> Option<bool> {
        iter::successors(Some(self), |folder| folder.parent.as_deref())
            .filter(|folder| !rules(folder).is_empty())
            .find_map(|folder| rules(folder).decide(path.strip_prefix(&folder.path).ok()?, is_dir))
    }
}

impl Ignores {
    pub fn new(backing: &Path, repo: Option<&Repo>) -> Self {
        Self {
            backing: backing.to_owned(),
            config: repo.map(|repo| Arc::clone(&repo.config)),
            outer: RwLock::new(repo.map(|repo| Outer::of(&repo.config)).unwrap_or_default()),
            cache: RwLock::default(),
            tracked: RwLock::default(),
        }
    }

    /// False for a tracked file, and for a folder that holds one.
    pub fn is_ignored(&self, path: &Path, is_dir: bool) -> bool {
        let cache = Arc::clone(&self.cache.read());
        path.parent()
            .is_some_and(|parent| self.matches(&cache, &self.folder(&cache, parent), path, is_dir))
            && !self.is_tracked(path)
    }

    pub fn is_tracked(&self, path: &Path) -> bool {
        self.tracked
            .read()
            .as_ref()
            .is_some_and(|tracked| tracked.binary_search(&hash(path)).is_ok())
    }

    /// False for a submodule, of which only the folder itself is tracked.
    pub fn holds_tracked(&self, folder: &Path) -> bool {
        (self.tracked.read().iter()).any(|tracked| tracked.binary_search(&!hash(folder)).is_ok())
    }

    pub fn knows_tracked(&self) -> bool {
        self.tracked.read().is_some()
    }

    /// Rule files outside the mount change unannounced, so they have to be looked at now and then.
    /// Tells whether they had.
    pub fn forget_outer_rules_if_changed(&self) -> bool {
        let now = self.config.as_deref().map(Outer::of);
        let Some(now) = now.filter(|now| *now != *self.outer.read()) else {
            return false;
        };
        *self.outer.write() = now;
        self.forget_rules();
        true
    }

    /// Whether `.gitattributes` marks the file as `linguist-generated`.
    pub fn is_generated(&self, path: &Path) -> bool {
        let cache = Arc::clone(&self.cache.read());
        let folder = self.folder(&cache, path.parent().unwrap_or(path));
        let read = |folder: &Folder| {
            rules::generated(&self.backing.join(&folder.path).join(rules::ATTRIBUTES))
        };
        let outer = cache
            .outer_generated
            .get_or_init(|| load(&self.outer.read().attributes, rules::generated));
        (folder.decide(path, false, |folder| {
            folder.generated.get_or_init(|| read(folder))
        }))
        .or_else(|| decide_from_outside(outer, path, false))
        .unwrap_or(false)
    }

    pub fn set_tracked(&self, paths: Vec<PathBuf>) {
        let mut hashes = Vec::with_capacity(paths.len());
        let mut previous = PathBuf::new();
        for path in paths {
            for part in path.ancestors().take_while(|it| !previous.starts_with(it)) {
                hashes.push(hash(part));
                hashes.extend((part != path).then(|| !hash(part)));
            }
            previous = path;
        }
        hashes.sort_unstable();
        *self.tracked.write() = Some(hashes);
    }

    /// To be called when a rules file has changed, or a folder that may hold one has moved.
    pub fn forget_rules(&self) {
        *self.cache.write() = Arc::default();
    }

    fn matches(&self, cache: &Cache, parent: &Folder, path: &Path, is_dir: bool) -> bool {
        let outer = || {
            cache
                .outer_ignored
                .get_or_init(|| load(&self.outer.read().ignores, rules::ignored))
        };
        parent.is_ignored
            || (parent.decide(path, is_dir, |folder| &folder.ignored))
                .or_else(|| decide_from_outside(outer(), path, is_dir))
                .unwrap_or(false)
    }

    /// A bare repository, whatever its name, holds git's own files and nobody's work.
    fn is_git_folder(&self, folder: &Path) -> bool {
        ["HEAD", "objects", "refs"].iter().all(|name| {
            self.backing
                .join(folder)
                .join(name)
                .symlink_metadata()
                .is_ok()
        })
    }

    pub fn is_file(&self, path: &Path) -> bool {
        self.backing
            .join(path)
            .symlink_metadata()
            .is_ok_and(|it| it.is_file())
    }

    fn folder(&self, cache: &Cache, path: &Path) -> Arc<Folder> {
        if let Some(known) = cache.folders.read().get(path.as_os_str()) {
            return Arc::clone(known);
        }
        let parent = path.parent().map(|parent| self.folder(cache, parent));
        let is_ignored = parent.as_ref().is_some_and(|parent| {
            self.matches(cache, parent, path, true) || self.is_git_folder(path)
        });
        let folder = Arc::new(Folder {
            path: path.to_owned(),
            parent,
            is_ignored,
            // Nothing inside an ignored folder can be included again.
            ignored: if is_ignored {
                Rules::NONE
            } else {
                rules::ignored(&self.backing.join(path).join(rules::IGNORE))
            },
            generated: OnceLock::new(),
        });
        let mut folders = cache.folders.write();
        if folders.len() >= FOLDER_LIMIT {
            folders.clear();
        }
        folders.insert(path.into(), Arc::clone(&folder));
        folder
    }
}

fn load(files: &[OuterFile], read: fn(&Path) -> Rules) -> Vec<(Rules, PathBuf)> {
    files
        .iter()
        .map(|(file, to_root)| (read(file), to_root.clone()))
        .collect()
}

fn decide_from_outside(outer: &[(Rules, PathBuf)], path: &Path, is_dir: bool) -> Option<bool> {
    outer
        .iter()
        .find_map(|(rules, to_root)| rules.decide(&to_root.join(path), is_dir))
}

fn hash(path: &Path) -> u64 {
    xxhash_rust::xxh3::xxh3_64(path.as_os_str().as_bytes())
}
