//! Claims on path globs.

use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::holding::NodeRef;
use super::interest::Watched;
use super::ledger::Step;
use super::notices::Note;
use super::rows::Row;
use crate::api::{Figure, Kind, LogEntry, RepoPath, Resolution, shell_word};
use crate::policy::Mode;
use crate::sessions::acts_for;

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

pub fn is_glob(text: &str) -> bool {
    text.contains(WILDCARDS)
}

/// A pattern over paths from the root. `*` stays within a folder; `**` crosses folders.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Glob(GlobMatcher);

impl Glob {
    pub fn text(&self) -> &str {
        self.0.glob().glob()
    }

    pub fn matches(&self, path: &Path) -> bool {
        self.0.is_match(path)
    }

    /// Whether the patterns plainly share a path: one matches a sample of the other. Where a
    /// subtler overlap slips through, each zone still refuses the other's saves.
    pub fn overlaps(&self, other: &Self) -> bool {
        let sample = |glob: &Self| glob.text().replace("**", "x").replace(['*', '?'], "x");
        self == other
            || self.matches(sample(other).as_ref())
            || other.matches(sample(self).as_ref())
    }
}

impl PartialEq for Glob {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl TryFrom<String> for Glob {
    type Error = globset::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self(
            GlobBuilder::new(&text)
                .literal_separator(true)
                .build()?
                .compile_matcher(),
        ))
    }
}

impl From<Glob> for String {
    fn from(glob: Glob) -> Self {
        glob.text().to_owned()
    }
}

/// Lasts until it is released, or its session ends or is idle for the window.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Zone {
    pub glob: Glob,
    pub session: String,
    pub since: Timestamp,
}

impl Row for Zone {
    const KIND: &str = "zone";

    fn key(&self) -> String {
        self.glob.text().to_owned()
    }
}

impl Zone {
    /// Stands where a node id would, in collisions over the zone.
    fn subject(&self) -> String {
        format!("zone:{}", self.glob.text())
    }
}

impl Step<'_> {
    pub fn peer_zone_over(&self, session: &str, path: &Path) -> Option<&Zone> {
        self.ledger
            .zones
            .iter()
            .find(|zone| !acts_for(session, &zone.session) && zone.glob.matches(path))
    }

    /// Tells both sides, once for each intruder and zone.
    pub(super) fn violate_zone(
        &mut self,
        intruder: &str,
        zone: &Zone,
        path: &RepoPath,
        refused: bool,
    ) {
        if !self.open_collision(intruder, &zone.session, &zone.subject()) {
            return;
        }
        let (owner, glob) = (&zone.session, zone.glob.text());
        let verb = if refused { "was refused" } else { "changed" };
        let detail = format!("{intruder} {verb} {path}, in the zone {glob} of {owner}");
        if self.mode_of_holder(owner) != Mode::Silent {
            let ask = format!(
                "agree on it first: `leasefs send {} \"...\"`",
                shell_word(owner)
            );
            let give = format!(
                "if you are done there: `leasefs release {}`",
                shell_word(glob)
            );
            self.notify(
                intruder,
                Note::new(Kind::ZoneViolation, detail.clone(), ask).from(owner),
            );
            self.notify(
                owner,
                Note::new(Kind::ZoneViolation, detail.clone(), give).from(intruder),
            );
        }
        self.log(LogEntry {
            figure: refused.then_some(Figure::CollisionsPrevented),
            peer_agent: Some(self.party(owner)),
            path: Some(path.clone()),
            ..self.entry(Kind::ZoneViolation, intruder, detail)
        });
    }

    /// Asks the owner of a peer's zone over the target to give it up, and names the owner.
    /// A zone never moves by itself.
    pub fn ask_for_zone(&mut self, requester: &str, target: &Watched) -> Option<String> {
        let covers = |zone: &&Zone| match target {
            Watched::Node(NodeRef { path, .. }) | Watched::File(path) => zone.glob.matches(path),
            Watched::Glob(glob) => zone.glob.overlaps(glob),
        };
        let zone = self
            .ledger
            .zones
            .iter()
            .filter(|zone| zone.session != requester)
            .find(covers)?
            .clone();
        let detail = format!(
            "{requester} needs {}, in your zone {}",
            target.name(),
            zone.glob.text()
        );
        let action = format!(
            "if you can spare it: `leasefs release {}`",
            shell_word(zone.glob.text())
        );
        self.notify(
            &zone.session,
            Note::new(Kind::ReachOut, detail, action).from(requester),
        );
        Some(zone.session)
    }

    pub(super) fn end_zones(
        &mut self,
        ended: impl Fn(&Zone) -> bool,
        how: Resolution,
    ) -> Vec<String> {
        let zones = self.ledger.zones.remove_where(ended);
        for zone in &zones {
            self.resolve_collisions(&zone.subject(), how);
            self.log(LogEntry {
                resolution: Some(how),
                ..self.entry(Kind::Release, &zone.session, zone.subject())
            });
        }
        zones.iter().map(Row::key).collect()
    }
}
