//! Requests that report.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;

use super::{Answer, Call};
use crate::api::{
    Event, Failure, Figure, LeaseView, MountView, NodeView, Party, Reply, RepoPath, Report,
    SessionView, Status, Trends, ZoneView,
};
use crate::leases::NodeRef;
use crate::nodes::Version;
use crate::sessions::Origin;

const HOTSPOT_SPAN: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const HOTSPOT_COLLISIONS: u64 = 5;
const MOST_BUCKETS: u32 = 1_000;

fn before(moment: Timestamp, span: Duration) -> Timestamp {
    moment
        .checked_sub(span)
        .unwrap_or_default()
        .max(Timestamp::UNIX_EPOCH)
}

impl Call<'_> {
    pub(super) fn status(&self) -> Reply {
        let (daemon, who, warnings) = (self.daemon, &self.who, self.daemon.warnings());
        daemon.fleet.peek(|step| {
            let ledger = &step.ledger;
            let unregistered = || Party {
                session: who.session.to_string(),
                agent_kind: who.kind.clone(),
                intent: who.intent.clone(),
            };
            let sessions = ledger.presence.iter().map(|session| SessionView {
                party: session.party.clone(),
                checkout: session.checkout.to_string(),
                branch: crate::leases::branch_of(step, &session.checkout),
                started: session.started,
                last_active: session.last_active,
                chat_id: session.chat_id.clone(),
                may_be_several_chats: session.may_be_several_chats,
            });
            let leases = ledger
                .holds
                .iter()
                .filter(|lease| lease.is_live(step.now))
                .map(|lease| LeaseView {
                    node_id: lease.node.id.to_string(),
                    address: lease.node.address.clone(),
                    session: lease.session.to_string(),
                    path: lease.node.path.clone(),
                    checkout: lease.checkout.to_string(),
                    claimed: lease.claimed,
                    since: lease.since,
                    expires: lease.expires,
                });
            let zones = ledger.zones.iter().map(|zone| ZoneView {
                glob: zone.glob.text().to_owned(),
                session: zone.session.to_string(),
                since: zone.since,
            });
            Reply::Status(Status {
                mount: MountView {
                    pid: std::process::id(),
                    root: daemon.mount_point.as_path().into(),
                    source: daemon.source.as_path().into(),
                    branch: crate::leases::branch_of(step, step.here),
                    store: if daemon.fleet.is_remote {
                        "postgresql"
                    } else {
                        "sqlite"
                    }
                    .to_owned(),
                    mode: step.policy.mode.to_string(),
                    autonomy_level: step.policy.autonomy_level.to_string(),
                },
                you: ledger
                    .presence
                    .get(&who.session)
                    .map_or_else(unregistered, |session| session.party.clone()),
                you_are_a_person: who.origin == Origin::Person,
                sessions: sessions.collect(),
                leases: leases.collect(),
                zones: zones.collect(),
                warnings,
            })
        })
    }

    pub(super) fn nodes(&self, typed: &RepoPath) -> Answer {
        let (path, version) = self.file(typed)?;
        Ok(Reply::Nodes(self.node_views(&path, &version)))
    }

    pub(super) fn node_views(&self, path: &Path, version: &Version) -> Vec<NodeView> {
        let line_ends: Vec<usize> = memchr::memchr_iter(b'\n', version.text()).collect();
        let line_of = |byte: usize| line_ends.partition_point(|end| *end < byte) + 1;
        self.daemon.fleet.peek(|step| {
            let views = version.nodes().iter().map(|node| NodeView {
                node_id: node.id.to_string(),
                address: node.address.to_string(),
                kind: node.kind.to_owned(),
                start_byte: node.range.start,
                end_byte: node.range.end,
                start_line: line_of(node.range.start),
                end_line: line_of(node.range.end.saturating_sub(1).max(node.range.start)),
                holder: crate::leases::lease_on(step, &NodeRef::new(&node.id, &node.address, path))
                    .map(|lease| lease.session.to_string()),
            });
            views.collect()
        })
    }

    /// While the store is down, notices are shown without being marked, and so come again.
    pub(super) fn inbox(&self, peek: bool) -> Vec<Event> {
        let (fleet, who) = (&self.daemon.fleet, &self.who);
        let deliver = || {
            fleet.transact_if_changing(|step| {
                if matches!(who.origin, Origin::Named | Origin::Agent) {
                    crate::leases::greet(step, who);
                }
                crate::leases::deliver(step, &who.session)
            })
        };
        (!peek)
            .then(deliver)
            .and_then(Result::ok)
            .unwrap_or_else(|| fleet.peek(|step| crate::leases::unread(step, &who.session)))
    }

    pub(super) fn report(&self, window: Duration) -> Answer {
        let trends = self.figures(window, 1)?;
        let total = |wanted| {
            trends
                .figures
                .iter()
                .filter(|(figure, _)| *figure == wanted)
                .flat_map(|(_, counts)| counts)
                .sum()
        };
        Ok(Reply::Report(Report {
            collisions_prevented: total(Figure::CollisionsPrevented),
            conflicts_caught: total(Figure::ConflictsCaught),
            edits_coordinated: total(Figure::EditsCoordinated),
            coordinated_autonomously: total(Figure::CoordinatedAutonomously),
        }))
    }

    pub(super) fn trends(&self, window: Duration, buckets: u32) -> Answer {
        let trends = self.figures(window, buckets.clamp(1, MOST_BUCKETS))?;
        let hotspots = self
            .daemon
            .log
            .lock()
            .hotspots(before(trends.to, HOTSPOT_SPAN), HOTSPOT_COLLISIONS)?;
        Ok(Reply::Trends(Trends { hotspots, ..trends }))
    }

    fn figures(&self, window: Duration, buckets: u32) -> Result<Trends, Failure> {
        let to = self.daemon.fleet.peek(|step| step.now);
        let step = to.duration_since(before(to, window)).unsigned_abs() / buckets;
        let mut edges: Vec<Timestamp> = (1..=buckets)
            .rev()
            .map(|back| before(to, step * back))
            .collect();
        let from = edges.first().copied().unwrap_or(to);
        // The database's clock may be a little ahead of this estimate of it.
        edges.push(to + Duration::from_secs(60));
        let mut log = self.daemon.log.lock();
        let figures = Figure::ALL
            .into_iter()
            .map(|figure| Ok((figure, log.counts(figure, &edges)?)));
        Ok(Trends {
            from,
            to,
            figures: figures.collect::<Result<_, Failure>>()?,
            hotspots: Vec::new(),
        })
    }
}
