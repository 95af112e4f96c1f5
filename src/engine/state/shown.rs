//! The peers' changes that each session has been told of. To forget one costs another refusal.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use leasefs_api::ids::SessionId;
use leasefs_syntax::nodes::{NodeId, Version};

const MOST_FILES: usize = 4_096;

struct ShownNode {
    /// `None` for a removal.
    fingerprint: Option<u128>,
    /// Until then a save is only a tool's own retry, of which the model knows nothing.
    is_reread: bool,
}

fn fingerprint(version: &Version, id: &NodeId) -> Option<u128> {
    version.node(id).map(|node| node.fingerprint)
}

#[derive(Default)]
pub struct Shown(HashMap<(SessionId, PathBuf), HashMap<NodeId, ShownNode>>);

impl Shown {
    pub fn note(&mut self, session: &SessionId, path: &Path, current: &Version, id: &NodeId) {
        if self.0.len() >= MOST_FILES {
            self.0.clear();
        }
        if !self.has(session, path, current, id) {
            let change = ShownNode {
                fingerprint: fingerprint(current, id),
                is_reread: false,
            };
            let file = self.0.entry((session.clone(), path.to_owned()));
            file.or_default().insert(id.clone(), change);
        }
    }

    pub fn note_read(&mut self, session: &SessionId, path: &Path) {
        if !self.0.is_empty()
            && let Some(file) = self.0.get_mut(&(session.clone(), path.to_owned()))
        {
            file.values_mut().for_each(|change| change.is_reread = true);
        }
    }

    /// Whether the session was told of the node as it is now, and has read the file since.
    pub fn has(&self, session: &SessionId, path: &Path, current: &Version, id: &NodeId) -> bool {
        let file = self.0.get(&(session.clone(), path.to_owned()));
        let change = file.and_then(|file| file.get(id));
        change.is_some_and(|it| it.is_reread && it.fingerprint == fingerprint(current, id))
    }
}
