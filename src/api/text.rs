//! A reply as text for people and models, and as JSON for programs.
//!
//! Text has no final newline, and everything that came from a user passes through `printable`.

use std::fmt;
use std::io::Write;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};
use tabwriter::TabWriter;

use super::wording::some_of;
use super::{
    AuthoredChange, DraftText, DraftView, Failure, Figure, LogEntry, Negotiation, NodeView, Party,
    Reply, Report, Snapshot, Status, Trends, Wait, WorkView, ago, printable, quoted,
};

/// A bulk change may hold tens of thousands of nodes.
const MOST_ROWS: usize = 200;

impl Reply {
    /// The content alone, without the tag that names the kind of reply.
    pub fn json(&self) -> Value {
        serde_json::to_value(self).map_or(Value::Null, |mut tagged| tagged["content"].take())
    }

    /// Whether it says that a peer is in the way.
    pub fn is_refusal(&self) -> bool {
        matches!(
            self,
            Self::Wait(Wait { held: false, .. }) | Self::Snapshot(Snapshot { blocked: true, .. })
        )
    }

    fn text(&self, now: Timestamp) -> String {
        match self {
            Self::Done(done) => done.message.trim_end().to_owned(),
            Self::Unowned(unowned) => lines(unowned.paths.iter().map(ToString::to_string)),
            Self::Status(status) => status_text(status, now),
            Self::Overview(overview) => status_text(&overview.status, now),
            Self::Nodes(nodes) => or(
                nodes_table(nodes),
                "No nodes: the file has nothing to lease.",
            ),
            Self::Why(why) => why.refusal.as_ref().map_or_else(
                || "Nothing of yours has been refused.".to_owned(),
                |refusal| format!("{refusal}\n  when:   {} ago", ago(refusal.at, now)),
            ),
            Self::Inbox(inbox) => or(lines(&inbox.sentinel_events), "No new notices."),
            Self::Log(entries) => or(lines(entries), "Nothing has been logged yet."),
            Self::Report(report) => report_text(report),
            Self::Trends(trends) => trends_text(trends),
            Self::Wait(wait) => wait_text(wait),
            Self::Snapshot(snapshot) => snapshot_text(snapshot),
            Self::Drafts(drafts) => or(drafts_table(drafts, now), "Nothing is kept."),
            Self::Draft(draft) => draft_text(draft, now),
            Self::Diff(changes) => or(
                paragraphs(changes.iter().map(change_text)),
                "No uncommitted changes.",
            ),
            Self::CommitPlan(plan) => or(
                lines(plan.files.iter().map(|file| &file.path)),
                "You have no uncommitted changes.",
            ),
            Self::Handoffs(negotiations) => or(
                handoffs_table(negotiations, now),
                "Nobody has asked for a handoff.",
            ),
            Self::Checkout(top) => top.to_string(),
            Self::Preview(preview) => preview.notes.join("\n"),
            Self::Started(party) => format!("Started {party}."),
        }
    }
}

impl Failure {
    pub fn json(&self) -> Value {
        let (kind, refusal) = match self {
            Self::Error(_) => ("error", None),
            Self::Denied(_) => ("denied", None),
            Self::Refused(refusal) => ("refused", Some(refusal)),
        };
        json!({"error": {"kind": kind, "message": self.to_string(), "refusal": refusal}})
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text(Timestamp::now()))
    }
}

impl fmt::Display for LogEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let at = self.at.to_zoned_datetime(TimeZone::system());
        let kind = self.kind.to_string();
        write!(f, "{}  {kind:<18}", at.strftime("%Y-%m-%d %H:%M:%S"))?;
        let unnamed = |agent: &&Party| !self.detail.starts_with(&format!("{} ", agent.session));
        if let Some(agent) = self.agent.as_ref().filter(unnamed) {
            write!(f, " {}:", printable(&agent.session))?;
        }
        write!(f, " {}", printable(&self.detail))?;
        let subject = self.node_id.clone();
        let subject = subject.or_else(|| self.path.as_ref().map(ToString::to_string));
        if let Some(subject) = subject.filter(|subject| !self.detail.contains(subject)) {
            write!(f, " [{}]", printable(&subject))?;
        }
        if let Some(resolution) = self.resolution {
            write!(f, " ({resolution})")?;
        }
        if self.simulated {
            f.write_str(" (simulated)")?;
        }
        Ok(())
    }
}

impl Figure {
    pub fn title(self) -> &'static str {
        match self {
            Self::CollisionsPrevented => "Collisions prevented",
            Self::ConflictsCaught => "Conflicts caught",
            Self::EditsCoordinated => "Edits coordinated",
            Self::CoordinatedAutonomously => "Coordinated autonomously",
        }
    }
}

impl Report {
    pub fn count(&self, figure: Figure) -> u64 {
        match figure {
            Figure::CollisionsPrevented => self.collisions_prevented,
            Figure::ConflictsCaught => self.conflicts_caught,
            Figure::EditsCoordinated => self.edits_coordinated,
            Figure::CoordinatedAutonomously => self.coordinated_autonomously,
        }
    }
}

/// Aligned columns, or nothing when there are no rows. The header, if any, is tab-separated.
pub fn table<const N: usize>(header: &str, rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows = rows.into_iter();
    let body = lines(rows.map(|row| row.map(|cell| printable(&cell)).join("\t")));
    if body.is_empty() {
        return body;
    }
    let mut writer = TabWriter::new(Vec::new());
    // Writing to memory cannot fail.
    let _ = writer.write_all(
        format!("{header}\n{body}")
            .trim_start_matches('\n')
            .as_bytes(),
    );
    let aligned = writer.into_inner().unwrap_or_default();
    lines(String::from_utf8_lossy(&aligned).lines().map(str::trim_end))
}

/// Code or a diff, with its lines and tabs kept and every other control character escaped.
pub fn printable_lines(text: &str) -> String {
    let keep_tabs = |line: &str| line.split('\t').map(printable).collect::<Vec<_>>();
    lines(text.lines().map(|line| keep_tabs(line).join("\t")))
}

fn lines(items: impl IntoIterator<Item: ToString>) -> String {
    let lines: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    lines.join("\n")
}

fn paragraphs(parts: impl IntoIterator<Item = String>) -> String {
    let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
    parts.join("\n\n")
}

fn or(text: String, when_empty: &str) -> String {
    if text.is_empty() {
        when_empty.to_owned()
    } else {
        text
    }
}

fn status_text(status: &Status, now: Timestamp) -> String {
    let Status { mount, you, .. } = status;
    let branch = mount.branch.as_ref();
    let branch = branch.map_or_else(String::new, |name| format!(" on {}", printable(name)));
    let head = format!(
        "{}{branch}: mode {}, autonomy {}, {} store, daemon {}\nYou are {} ({}).",
        mount.root,
        mount.mode,
        mount.autonomy_level,
        mount.store,
        mount.pid,
        printable(&you.session),
        printable(&you.agent_kind),
    );
    let warnings = status.warnings.iter();
    let warnings = lines(warnings.map(|text| format!("warning: {}", printable_lines(text))));
    let sessions = status.sessions.iter().map(|view| {
        [
            view.party.session.clone(),
            view.party.agent_kind.clone(),
            ago(view.last_active, now),
            view.party.intent.as_deref().map(quoted).unwrap_or_default(),
        ]
    });
    let shared = status.sessions.iter();
    let shared = shared.filter(|view| view.may_be_several_chats).map(|view| {
        format!(
            "{} may be several chats, which cannot be told apart or kept from each other.",
            printable(&view.party.session)
        )
    });
    let more_leases = match status.leases.len().saturating_sub(MOST_ROWS) {
        0 => String::new(),
        more => format!("... and {more} more; `leasefs status --json` lists all."),
    };
    let leases = status.leases.iter().take(MOST_ROWS).map(|lease| {
        [
            lease.address.clone(),
            lease.session.clone(),
            if lease.claimed { "claim" } else { "edit" }.to_owned(),
            ago(lease.since, now),
            ago(now, lease.expires),
        ]
    });
    let zones = status.zones.iter();
    let zones = zones.map(|zone| {
        [
            zone.glob.clone(),
            zone.session.clone(),
            ago(zone.since, now),
        ]
    });
    paragraphs([
        head,
        warnings,
        table("SESSION\tKIND\tIDLE\tINTENT", sessions),
        lines(shared),
        or(
            table("NODE\tHOLDER\tBY\tHELD\tENDS IN", leases),
            "No node is held.",
        ),
        more_leases,
        table("ZONE\tHOLDER\tHELD", zones),
        work_text(&status.work),
        conflicts_text(&status.conflicts),
    ])
}

fn conflicts_text(conflicts: &[super::Conflict]) -> String {
    let shown = conflicts.iter().take(MOST_ROWS).map(|it| {
        format!(
            "conflict ({}): {}\n  next: {}",
            it.kind,
            printable(&it.detail),
            printable(&it.next)
        )
    });
    let more = conflicts.len().saturating_sub(MOST_ROWS);
    let more =
        (more > 0).then(|| format!("... and {more} more; `leasefs status --json` lists all."));
    lines(shown.chain(more))
}

fn work_text(work: &[WorkView]) -> String {
    let rows = work.iter().map(|work| {
        let files: Vec<String> = work.files.iter().map(|file| file.path.key()).collect();
        let state = if work.ended { "ended" } else { "live" };
        [work.session.clone(), state.to_owned(), some_of(&files)]
    });
    let broken = work.iter().flat_map(|work| {
        let files = work.files.iter().filter(|file| file.broke_it);
        let session = printable(&work.session);
        files.map(move |file| format!("{} does not parse since a save by {session}.", file.path))
    });
    let sent = work.iter().flat_map(sent_text);
    let hint = "`leasefs adopt SESSION` takes over an ended session's work, and `leasefs undo --all --session SESSION` discards it.";
    let hint = work.iter().any(|work| work.ended).then(|| hint.to_owned());
    let notes = lines(broken.chain(sent).take(MOST_ROWS).chain(hint));
    paragraphs([table("UNCOMMITTED WORK OF\tIS\tFILES", rows), notes])
}

fn sent_text(work: &WorkView) -> Vec<String> {
    let mut by_branch = std::collections::BTreeMap::<_, Vec<String>>::new();
    for file in &work.files {
        for sent in &file.sent {
            let files = by_branch.entry((&sent.branch, sent.has_changed_since));
            files.or_default().push(file.path.to_string());
        }
    }
    let line = |((branch, has_changed), files): ((&String, bool), Vec<String>)| {
        let (session, files) = (printable(&work.session), some_of(&files));
        let how = if has_changed { "partly" } else { "already" };
        format!(
            "{session}'s work in {files} is {how} on the branch {}.",
            printable(branch)
        )
    };
    by_branch.into_iter().map(line).collect()
}

fn nodes_table(nodes: &[NodeView]) -> String {
    let rows = nodes.iter().map(|node| {
        [
            node.address.clone(),
            node.kind.clone(),
            format!("{}-{}", node.start_line, node.end_line),
            (node.holder.clone())
                .or_else(|| Some(format!("{}'s zone", node.zone_holder.as_ref()?)))
                .unwrap_or_default(),
        ]
    });
    table("NODE\tKIND\tLINES\tHOLDER", rows)
}

fn report_text(report: &Report) -> String {
    let row = |figure: Figure| [figure.title().to_owned(), report.count(figure).to_string()];
    table("", Figure::ALL.map(row))
}

fn trends_text(trends: &Trends) -> String {
    let figures = trends.figures.iter().map(|(figure, steps)| {
        let steps: Vec<_> = steps.iter().map(u64::to_string).collect();
        [figure.title().to_owned(), steps.join(" ")]
    });
    let hotspots = trends.hotspots.iter();
    let hotspots = hotspots.map(|(node, count)| [node.clone(), count.to_string()]);
    paragraphs([table("", figures), table("HOTSPOT\tCOLLISIONS", hotspots)])
}

fn wait_text(wait: &Wait) -> String {
    let targets = printable(&wait.targets.join(", "));
    if !wait.held {
        let holder = wait.holder.as_ref();
        let holder = holder.map_or_else(|| "a peer".to_owned(), ToString::to_string);
        return format!(
            "Timed out: {holder} still comes first for {targets}.\nWait again, work on something \
             else, or ask with `leasefs yield`."
        );
    }
    if wait.diff.is_empty() {
        return format!("You now hold {targets}.");
    }
    format!(
        "You now hold {targets}. It changed while you waited, so read it again before you edit:\n{}",
        printable_lines(&wait.diff)
    )
}

fn snapshot_text(snapshot: &Snapshot) -> String {
    let section = |title: &str, nodes: &[NodeView]| match nodes {
        [] => String::new(),
        _ => format!("{title}\n{}", nodes_table(nodes)),
    };
    let held = if snapshot.blocked {
        "Other sessions hold these, so your edits to them will be refused:"
    } else {
        "Held by peers:"
    };
    let sections = [
        section(held, &snapshot.held),
        section("Free to edit:", &snapshot.free),
    ];
    or(paragraphs(sections), "The file has no nodes.")
}

fn drafts_table(drafts: &[DraftView], now: Timestamp) -> String {
    let rows = drafts.iter().map(|draft| {
        [
            draft.id.to_string(),
            ago(draft.at, now),
            draft.state.clone(),
            draft.session.clone(),
            draft.path.to_string(),
            draft.reason.clone(),
        ]
    });
    table("ID\tAGE\tSTATE\tSESSION\tFILE\tREASON", rows)
}

fn draft_text(DraftText { draft, diff, .. }: &DraftText, now: Timestamp) -> String {
    paragraphs([
        drafts_table(std::slice::from_ref(draft), now),
        printable_lines(diff),
        format!(
            "`leasefs retry {0}` saves it; `leasefs drafts {0} --text` prints the whole file.",
            draft.id
        ),
    ])
}

fn change_text(change: &AuthoredChange) -> String {
    format!(
        "{} changed {}\n{}",
        printable(&change.session),
        printable(&change.address),
        printable_lines(&change.diff)
    )
}

fn handoffs_table(negotiations: &[Negotiation], now: Timestamp) -> String {
    let rows = negotiations.iter().map(|negotiation| {
        let last_turn = negotiation.turns.last();
        [
            negotiation.id.to_string(),
            negotiation.state.to_string(),
            negotiation.address.clone(),
            negotiation.holder.clone(),
            negotiation.requester.clone(),
            ago(negotiation.opened, now),
            last_turn.map(|turn| turn.note.clone()).unwrap_or_default(),
        ]
    });
    table("ID\tSTATE\tNODE\tHOLDER\tREQUESTER\tAGE\tLATEST", rows)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(address: &str, holder: Option<&str>) -> NodeView {
        NodeView {
            node_id: address.to_owned(),
            zone_holder: None,
            address: address.to_owned(),
            kind: "function".to_owned(),
            start_byte: 0,
            end_byte: 9,
            start_line: 1,
            end_line: 2,
            holder: holder.map(str::to_owned),
        }
    }

    #[test]
    fn a_table_is_aligned_whatever_its_cells_hold() {
        let reply = Reply::Nodes(vec![node("a\tb", Some("x\x1b\n")), node("longer", None)]);
        assert_eq!(
            reply.to_string(),
            "NODE    KIND      LINES  HOLDER\n\
             a\\tb    function  1-2    x\\u{1b}\\n\n\
             longer  function  1-2"
        );
    }

    #[test]
    fn json_is_the_content_alone() {
        assert_eq!(
            Reply::Nodes(vec![node("f", None)]).json()[0]["address"],
            "f"
        );
        assert_eq!(
            Reply::Report(Report::default()).json()["conflicts_caught"],
            0
        );
    }

    #[test]
    fn code_keeps_its_tabs_and_loses_its_escapes() {
        assert_eq!(printable_lines("+\ta\r\n-\x1b[2J\n"), "+\ta\n-\\u{1b}[2J");
    }
}
