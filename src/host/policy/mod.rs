//! The policy: defaults, then the repository's `leasefs.toml`, then the user's own config.

mod keys;
mod read;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, fs, io};

use globset::GlobSet;
use serde::Serialize;

pub use keys::parse_duration;

pub const FILE_NAME: &str = "leasefs.toml";

/// Lock files whose names end in neither `.lock` nor `.lockfile`.
const LOCK_FILES: [&str; 12] = [
    ".terraform.lock.hcl",
    "Package.resolved",
    "bun.lockb",
    "cabal.project.freeze",
    "go.sum",
    "go.work.sum",
    "npm-shrinkwrap.json",
    "package-lock.json",
    "packages.lock.json",
    "pnpm-lock.yaml",
    "pylock.toml",
    "shrinkwrap.yaml",
];

/// A setting with a fixed set of words for values.
trait Choice: Copy + 'static {
    const ALL: &'static [(&'static str, Self)];
}

macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $word:literal),+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
        pub enum $name {
            $(#[serde(rename = $word)] $variant),+
        }

        impl Choice for $name {
            const ALL: &'static [(&'static str, Self)] = &[$(($word, Self::$variant)),+];
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    };
}

choice! {
    /// What a save over a peer's lease does.
    Mode { Block = "block", Warn = "warn", Silent = "silent" }
}
choice! {
    /// What becomes of writers that are neither agents nor people.
    Unmanaged { Govern = "govern", Deny = "deny" }
}
choice! {
    /// Whether a person's save goes over an agent's lease.
    Human { Override = "override", Block = "block" }
}
choice! {
    /// Whether an agent's git may discard a peer's work that no lease covers.
    FinishedWork { Protect = "protect", Warn = "warn" }
}
choice! {
    /// Whether a commit may take a live peer's work, or undo a peer's commit.
    Commits { Gate = "gate", Warn = "warn" }
}
choice! {
    /// How far leasefs goes to get a blocked agent moving.
    Autonomy { Manual = "manual", Assist = "assist", Auto = "auto" }
}
choice! {
    /// How a holder answers a request for its lease.
    OnRequest { GrantIfIdle = "grant_if_idle", AskHuman = "ask_human", Decline = "decline" }
}

#[derive(Clone, Debug)]
pub struct Policy {
    pub enabled: bool,
    pub window: Duration,
    pub mode: Mode,
    pub include_callers: bool,
    pub unmanaged: Unmanaged,
    pub human: Human,
    pub finished_work: FinishedWork,
    pub commits: Commits,
    pub autonomy_level: Autonomy,
    pub on_request: OnRequest,
    pub protect_holder: Duration,
    pub reach_out_cooldown: Duration,
    /// A shell command, for `check` and `land`.
    pub check_command: Option<String>,
    pub check_timeout: Duration,
    pub worktrees: bool,
    pub fleet_id: Option<String>,
    /// `None` keeps the log for ever.
    pub log_retention: Option<Duration>,
    /// Ignored folders to serve straight from the disk, relative to the root.
    pub native: Vec<PathBuf>,
    locked: bool,
    min_node_kinds: Option<Vec<String>>,
    unleased: GlobSet,
    whole: GlobSet,
    excluded: GlobSet,
    agents: BTreeMap<String, AgentPolicy>,
    /// The values that a file gave, by dotted key.
    given: BTreeMap<String, Setting>,
}

#[derive(Clone, Debug, Default)]
struct AgentPolicy {
    collision_mode: Option<Mode>,
    programs: Vec<String>,
}

/// One value in force, as `leasefs policy` shows it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Setting {
    pub key: String,
    pub value: serde_json::Value,
    pub source: Source,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Default,
    Repo,
    User,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{file}{}: {problem}", line.map(|line| format!(", line {line}")).unwrap_or_default())]
pub struct PolicyError {
    pub file: String,
    pub line: Option<usize>,
    /// The cause and the cure.
    pub problem: String,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            enabled: true,
            window: Duration::from_mins(30),
            mode: Mode::Block,
            include_callers: false,
            unmanaged: Unmanaged::Govern,
            human: Human::Override,
            finished_work: FinishedWork::Protect,
            commits: Commits::Gate,
            autonomy_level: Autonomy::Assist,
            on_request: OnRequest::GrantIfIdle,
            protect_holder: Duration::from_mins(2),
            reach_out_cooldown: Duration::from_mins(5),
            check_command: None,
            check_timeout: Duration::from_mins(30),
            worktrees: true,
            fleet_id: None,
            log_retention: None,
            native: Vec::new(),
            locked: false,
            min_node_kinds: None,
            unleased: GlobSet::empty(),
            whole: GlobSet::empty(),
            excluded: GlobSet::empty(),
            agents: BTreeMap::new(),
            given: BTreeMap::new(),
        }
    }
}

impl Policy {
    /// The defaults under one repository's file, without the user's config.
    pub fn parse(repo_toml: &str) -> Result<Self, PolicyError> {
        let mut policy = Self::default();
        read::apply(&mut policy, repo_toml, FILE_NAME, Source::Repo)?;
        Ok(policy)
    }

    /// The mode set for one kind of agent, if any.
    pub fn mode_of(&self, agent_kind: &str) -> Option<Mode> {
        self.agents.get(agent_kind)?.collision_mode
    }

    pub fn leases_kind(&self, node_kind: &str) -> bool {
        (self.min_node_kinds.as_ref()).is_none_or(|kinds| {
            kinds
                .iter()
                .any(|kind| leasefs_syntax::nodes::kind_includes(kind, node_kind))
        })
    }

    /// Whether the last writer of `path`, relative to the root, simply wins.
    pub fn is_unleased(&self, path: &Path) -> bool {
        path.extension()
            .is_some_and(|end| end == "lock" || end == "lockfile")
            || path
                .file_name()
                .is_some_and(|name| LOCK_FILES.iter().any(|lock| name == *lock))
            || covers(&self.unleased, path)
    }

    /// Whether `path`, relative to the root, is held as one node.
    pub fn is_whole(&self, path: &Path) -> bool {
        covers(&self.whole, path)
    }

    /// Whether a new workspace does without the ignored `path`, relative to the root.
    pub fn is_excluded(&self, path: &Path) -> bool {
        !self.excluded.is_empty() && covers(&self.excluded, path)
    }

    /// Whether the two list the same files as whole.
    pub fn holds_whole_as(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|it| it.given.get("files.whole").map(|it| &it.value));
        own == others
    }

    /// The kind of agent that the policy says `program` is.
    pub fn agent_kind_of(&self, program: &str) -> Option<&str> {
        let runs_it = |agent: &AgentPolicy| agent.programs.iter().any(|name| name == program);
        let (kind, _) = self.agents.iter().find(|(_, agent)| runs_it(agent))?;
        Some(kind)
    }

    /// Whether the user's own config is left unread.
    pub fn is_locked(&self) -> bool {
        self.locked
    }

    /// Every value in force, with where it came from.
    pub fn settings(&self) -> Vec<Setting> {
        let fixed = keys::KEYS.iter().map(|key| {
            self.given
                .get(key.name)
                .cloned()
                .unwrap_or_else(|| Setting {
                    key: key.name.to_owned(),
                    value: (key.show)(self),
                    source: Source::Default,
                })
        });
        let per_agent = self
            .given
            .values()
            .filter(|given| given.key.starts_with("agents."));
        fixed.chain(per_agent.cloned()).collect()
    }
}

/// Whether a glob matches `path` or a folder above it.
fn covers(globs: &GlobSet, path: &Path) -> bool {
    !globs.is_empty() && path.ancestors().any(|part| globs.is_match(part))
}

/// The policy in force for the checkout at `root`.
pub fn load(root: &Path) -> Result<Policy, PolicyError> {
    let mut policy = Policy::parse(&read_file(&root.join(FILE_NAME), FILE_NAME)?)?;
    if let Some(path) = user_config_path().filter(|_| !policy.locked) {
        let name = path.display().to_string();
        read::apply(&mut policy, &read_file(&path, &name)?, &name, Source::User)?;
    }
    Ok(policy)
}

/// `$XDG_CONFIG_HOME/leasefs/config.toml`, whether or not it exists.
pub fn user_config_path() -> Option<PathBuf> {
    Some(crate::folders::config_home()?.join("leasefs/config.toml"))
}

/// A file that is not there reads as empty.
fn read_file(path: &Path, name: &str) -> Result<String, PolicyError> {
    let error = |problem| PolicyError {
        file: name.to_owned(),
        line: None,
        problem,
    };
    match fs::read(path) {
        Ok(bytes) => String::from_utf8(bytes)
            .map_err(|_| error("this is not UTF-8 text; save it again as UTF-8".to_owned())),
        Err(cause)
            if matches!(
                cause.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
            ) =>
        {
            Ok(String::new())
        }
        Err(cause) => Err(error(format!("cannot be read: {cause}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lock_files_and_listed_globs_are_unleased() {
        let policy =
            Policy::parse("[files]\nunleased = ['gen/**', '*.pb.go', 'dist/', '/top.js']").unwrap();
        for path in [
            "Cargo.lock",
            "web/package-lock.json",
            "gen/a/b.py",
            "api/x.pb.go",
            "web/dist/a.js",
            "top.js",
        ] {
            assert!(policy.is_unleased(Path::new(path)), "{path}");
        }
        for path in ["src/lock.rs", "src/gen/a.py", "web/top.js"] {
            assert!(!policy.is_unleased(Path::new(path)), "{path}");
        }
    }

    #[test]
    fn listed_globs_are_whole() {
        let policy = Policy::parse("[files]\nwhole = ['migrations/**', '*.sql']").unwrap();
        let paths = ["migrations/a.py", "db/a.sql", "src/migrations/a.py"];
        assert_eq!(
            paths.map(|path| policy.is_whole(Path::new(path))),
            [true, true, false]
        );
    }

    #[test]
    fn agents_have_their_own_mode_and_programs() {
        let policy =
            Policy::parse("[agents.mine]\ncollision_mode = 'silent'\nprograms = ['my-agent']")
                .unwrap();
        assert_eq!(
            (policy.mode_of("mine"), policy.mode_of("codex")),
            (Some(Mode::Silent), None)
        );
        assert_eq!(
            (
                policy.agent_kind_of("my-agent"),
                policy.agent_kind_of("sed")
            ),
            (Some("mine"), None)
        );
    }

    #[test]
    fn only_listed_kinds_are_leased() {
        let policy = Policy::parse("collision.min_node_kinds = ['function']").unwrap();
        assert!(policy.leases_kind("function") && !policy.leases_kind("field"));
        assert!(Policy::default().leases_kind("field"));
        let policy = Policy::parse("collision.min_node_kinds = ['section']").unwrap();
        assert!(policy.leases_kind("paragraph") && !policy.leases_kind("entry"));
    }
}
