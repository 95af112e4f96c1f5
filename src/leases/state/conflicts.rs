//! The conflicts that stand between changes, and who has been told of each.

use leasefs_api::Conflict;
use leasefs_api::ids::{CheckoutId, SessionId};
use serde::{Deserialize, Serialize};

use crate::rows::{Row, key, machine};

/// One of the changes in a conflict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Side {
    pub name: String,
    pub checkout: CheckoutId,
    /// All who work in the checkout share the change. Otherwise it is the named session's.
    pub is_workspace: bool,
    /// Of the change's content when a check failed on it.
    pub digest: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredConflict {
    pub view: Conflict,
    /// A base branch is no side, since nobody is there to tell.
    pub sides: Vec<Side>,
    /// The end of a failed check's output.
    pub output: Option<String>,
    pub told: Vec<SessionId>,
}

impl Row for StoredConflict {
    const KIND: &str = "conflict";
    type Index = ();

    fn key(&self) -> String {
        let Conflict {
            kind,
            between,
            path,
            subject,
            ..
        } = &self.view;
        key(&[&kind.to_string(), &between.join(" "), &path.key(), subject])
    }
}

machine!(Conflicts, StoredConflict);

impl Conflicts {
    /// Puts `found` in place of those that `is_replaced` picks. One that stays keeps who was told.
    /// Gives those that have gone.
    pub(crate) fn replace(
        &mut self,
        is_replaced: impl Fn(&StoredConflict) -> bool,
        found: &[StoredConflict],
    ) -> Vec<StoredConflict> {
        let keys: std::collections::HashSet<String> = found.iter().map(Row::key).collect();
        let gone = (self.rows).select(|it| is_replaced(it) && !keys.contains(&it.key()));
        let gone = self.rows.remove_all(gone);
        for conflict in found {
            let told = self.rows.get(&conflict.key()).map(|it| it.told.clone());
            self.rows.put(StoredConflict {
                told: told.unwrap_or_default(),
                ..conflict.clone()
            });
        }
        gone
    }

    pub(crate) fn note_told(&mut self, conflict: &StoredConflict, session: &SessionId) {
        (self.rows).update(&conflict.key(), |it| it.told.push(session.clone()));
    }
}
