//! Claims on path globs.

use jiff::Timestamp;
use leasefs_api::ZoneView;
use leasefs_api::ids::SessionId;
use serde::{Deserialize, Serialize};

use crate::glob::Glob;
use crate::rows::{Row, machine};

/// Lasts until it is released, or its session ends or is idle for the window.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Zone {
    pub glob: Glob,
    pub session: SessionId,
    pub since: Timestamp,
}

impl Zone {
    pub fn view(&self) -> ZoneView {
        ZoneView {
            glob: self.glob.text().to_owned(),
            session: self.session.to_string(),
            since: self.since,
        }
    }

    /// Stands where a node id would, in collisions over the zone.
    pub fn subject(&self) -> String {
        format!("zone:{}", self.glob.text())
    }
}

impl Row for Zone {
    const KIND: &str = "zone";
    type Index = ();

    fn key(&self) -> String {
        self.glob.text().to_owned()
    }
}

machine!(Zones, Zone);

impl Zones {
    pub(crate) fn claim(&mut self, glob: &Glob, session: &SessionId, now: Timestamp) {
        let since = self.rows.get(glob.text()).map_or(now, |zone| zone.since);
        self.rows.put(Zone {
            glob: glob.clone(),
            session: session.clone(),
            since,
        });
    }

    pub(crate) fn end(&mut self, ended: impl Fn(&Zone) -> bool) -> Vec<Zone> {
        self.rows.remove_all(self.rows.select(ended))
    }
}
