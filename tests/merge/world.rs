//! One file and its sessions, kept as the daemon keeps them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use leasefs_syntax::nodes::{NodeId, Version};
use leasefs_syntax::verdict::{
    Conflict, Context, Landing, NodeChange, OwnDraft, Past, Progress, Reason, judge,
};

pub const AUTH: &str = r#"import hmac
import os

TIMEOUT = 30


class UserService:
    """Looks users up."""

    retries = 3

    def authenticate(self, user, password):
        expected = self.lookup(user)
        self.audit("authenticate", user)
        allowed = expected == password
        self.count += 1
        return allowed

    def lookup(self, user):
        return os.environ.get("PW_" + user)


def login(service, user, password):
    return service.authenticate(user, password) and "welcome"


def logout(user):
    return "goodbye"
"#;

/// A text as other editors would have saved it.
pub const FORMS: [fn(&str) -> String; 5] = [
    str::to_owned,
    |text| text.replace('\n', "\r\n"),
    |text| format!("\u{feff}{text}"),
    |text| text.strip_suffix('\n').unwrap_or(text).to_owned(),
    |text| text.replace("    ", "\t"),
];

pub type Session = &'static str;

#[derive(Debug, PartialEq)]
pub enum Refusal {
    Held(String),
    Conflict(Reason),
}

struct Landed {
    version: Arc<Version>,
    author: Session,
    seen_by: BTreeSet<Session>,
}

pub struct World {
    landed: Vec<Landed>,
    drafts: BTreeMap<Session, OwnDraft>,
    leases: BTreeMap<NodeId, (Session, String)>,
}

pub fn by_address(address: &str, _fingerprint: u128) -> NodeId {
    address.into()
}

pub fn version(path: &str, text: impl AsRef<[u8]>) -> Version {
    Version::first(Path::new(path), text.as_ref().into(), &mut by_address)
}

pub fn next(before: &Version, text: impl AsRef<[u8]>) -> Version {
    before.next(text.as_ref().into(), &mut by_address)
}

/// An address or id without its file.
pub fn short(address: &str) -> String {
    address
        .split_once("::")
        .map_or(address, |(_, name)| name)
        .to_owned()
}

pub fn names(changes: &[NodeChange]) -> Vec<String> {
    changes
        .iter()
        .map(|change| short(&change.address))
        .collect()
}

/// `text` with the first `old` made `new`. There must be one.
#[track_caller]
pub fn replaced(text: &str, old: &str, new: &str) -> String {
    assert!(text.contains(old), "{old:?} is not in {text}");
    text.replacen(old, new, 1)
}

impl World {
    pub fn new(path: &str, text: impl AsRef<[u8]>) -> Self {
        let first = Landed {
            version: Arc::new(version(path, text)),
            author: "",
            seen_by: BTreeSet::new(),
        };
        Self {
            landed: vec![first],
            drafts: BTreeMap::new(),
            leases: BTreeMap::new(),
        }
    }

    pub fn current(&self) -> &Arc<Version> {
        &self.landed.last().unwrap().version
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.current().text()).into_owned()
    }

    pub fn read(&mut self, session: Session) -> String {
        self.landed.last_mut().unwrap().seen_by.insert(session);
        if let Some(draft) = self.drafts.get_mut(session) {
            draft.opened_since = true;
        }
        self.text()
    }

    #[track_caller]
    pub fn edit(&mut self, session: Session, old: &str, new: &str) -> Result<Landing, Refusal> {
        let text = replaced(&self.read(session), old, new);
        self.save(session, text)
    }

    pub fn save(&mut self, session: Session, text: impl AsRef<[u8]>) -> Result<Landing, Refusal> {
        let landing = self
            .judge(session, text.as_ref())
            .map_err(|conflict| Refusal::Conflict(conflict.reason))?;
        self.check_leases(session, &landing.changes)?;
        for change in &landing.changes {
            self.leases
                .insert(change.id.clone(), (session, short(&change.address)));
        }
        if !Arc::ptr_eq(&landing.version, self.current()) {
            self.current().shed_tree();
            self.landed.push(Landed {
                version: landing.version.clone(),
                author: session,
                seen_by: BTreeSet::new(),
            });
        }
        match landing.draft.clone() {
            Some(version) => drop(self.drafts.insert(
                session,
                OwnDraft {
                    version,
                    opened_since: false,
                },
            )),
            None => {
                self.drafts.remove(session);
                self.read(session);
            }
        }
        Ok(landing)
    }

    pub fn judge(&self, session: Session, text: &[u8]) -> Result<Landing, Conflict> {
        self.in_context(session, |context| {
            judge(context, text.into(), &mut by_address)
        })
    }

    /// Feeds `writes` one by one, and returns the nodes that they prove changed before any close.
    pub fn write<'a>(
        &self,
        session: Session,
        writes: impl IntoIterator<Item = &'a [u8]>,
    ) -> Result<BTreeSet<String>, Reason> {
        self.in_context(session, |context| {
            let (mut progress, mut prefix, mut proven) =
                (Progress::default(), Vec::new(), BTreeSet::new());
            for write in writes {
                prefix.extend(write);
                let news = progress
                    .advance(context, &prefix, &mut by_address)
                    .map_err(|conflict| conflict.reason)?;
                let existing = news
                    .into_iter()
                    .flat_map(|news| news.changes)
                    .filter_map(|change| change.old_address);
                proven.extend(existing.map(|address| short(&address)));
            }
            Ok(proven)
        })
    }

    pub fn release(&mut self, session: Session) {
        self.leases.retain(|_, (holder, _)| *holder != session);
    }

    pub fn held(&self, session: Session) -> Vec<&str> {
        let held = self
            .leases
            .values()
            .filter(|(holder, _)| *holder == session);
        held.map(|(_, name)| &name[..]).collect()
    }

    pub fn in_context<T>(&self, session: Session, act: impl FnOnce(&Context) -> T) -> T {
        let past = |landed: &Landed| Past {
            version: landed.version.clone(),
            seen: landed.seen_by.contains(session),
            by_saver: landed.author == session,
            in_window: true,
        };
        let history: Vec<Past> = self.landed.iter().map(past).collect();
        act(&Context {
            history: &history,
            own_draft: self.drafts.get(session),
            exact: false,
        })
    }

    fn check_leases(&self, session: Session, changes: &[NodeChange]) -> Result<(), Refusal> {
        let mut leases = changes
            .iter()
            .filter_map(|change| self.leases.get(&change.id));
        match leases.find(|(holder, _)| *holder != session) {
            Some((_, name)) => Err(Refusal::Held(name.clone())),
            None => Ok(()),
        }
    }
}
