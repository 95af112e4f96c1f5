//! Turns what was observed into what the templates print, without I/O.
//!
//! Templates escape HTML. Control and text-direction characters are escaped here, by `printable`.

mod activity;
mod drafts;
mod figures;
mod files;
mod handoffs;
mod sessions;
mod spend;

use std::path::Path;
use std::time::Duration;

use askama::Template;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::observe::Observed;
use crate::api::{RepoPath, ago, printable};
pub use drafts::Diff;
use sessions::{Palette, Who};
pub use spend::Spend;

const WINDOWS: [(&str, u64); 5] = [
    ("15m", 15 * 60),
    ("1h", 3600),
    ("24h", 24 * 3600),
    ("7d", 7 * 24 * 3600),
    ("30d", 30 * 24 * 3600),
];

#[derive(Template)]
#[template(path = "page.html", config = "src/dashboard/askama.toml")]
pub struct Page {
    repository: String,
    root: RepoPath,
    live: Option<Live>,
    trouble: String,
}

impl Page {
    pub fn new(root: &Path, live: Result<Live, String>) -> Self {
        Self {
            repository: RepoPath::from(root.file_name().unwrap_or_default()).to_string(),
            root: root.into(),
            trouble: live.as_ref().err().cloned().unwrap_or_default(),
            live: live.ok(),
        }
    }
}

/// The part of the page that the script keeps current.
#[derive(Template)]
#[template(path = "live.html", config = "src/dashboard/askama.toml")]
pub struct Live {
    /// The branch and the settings that decide what happens next.
    facts: Vec<(&'static str, String)>,
    /// Each choice, and whether it is the current one.
    windows: Vec<(String, bool)>,
    warnings: Vec<String>,
    tiles: Vec<figures::Tile>,
    sessions: Vec<sessions::Card>,
    zones: Vec<sessions::Zone>,
    hotspots: Vec<(NodeName, u64)>,
    handoffs: handoffs::Handoffs,
    map: files::Map,
    drafts: Vec<drafts::Row>,
    activity: activity::Activity,
}

impl Live {
    pub fn new(observed: &Observed) -> Self {
        let Observed { status, trends, .. } = observed;
        let palette = Palette::new(status);
        let mount = &status.mount;
        let facts = [
            ("Branch", mount.branch.as_ref()),
            ("Mode", Some(&mount.mode)),
            ("Autonomy", Some(&mount.autonomy_level)),
        ];
        let facts = facts
            .into_iter()
            .filter_map(|(name, value)| Some((name, printable(value?))));
        let hotspots = trends.hotspots.iter();
        Self {
            facts: facts.collect(),
            windows: window_choices(observed.selection.window),
            warnings: status.warnings.iter().map(|text| printable(text)).collect(),
            tiles: figures::tiles(observed),
            sessions: sessions::cards(observed, &palette),
            zones: sessions::zones(observed, &palette),
            hotspots: hotspots
                .map(|(node, count)| (NodeName::new(node), *count))
                .collect(),
            handoffs: handoffs::Handoffs::new(observed, &palette),
            map: files::Map::new(observed, &palette),
            drafts: drafts::rows(observed, &palette),
            activity: activity::Activity::new(observed, &palette),
        }
    }
}

/// A window that was typed into the address joins the usual ones.
fn window_choices(current: Duration) -> Vec<(String, bool)> {
    let choice = |(name, seconds): (&str, u64)| (name.to_owned(), seconds == current.as_secs());
    let mut choices = WINDOWS.map(choice).to_vec();
    if !choices.iter().any(|(_, chosen)| *chosen) {
        choices.push((window_name(current), true));
    }
    choices
}

fn window_name(window: Duration) -> String {
    match WINDOWS
        .iter()
        .find(|(_, seconds)| *seconds == window.as_secs())
    {
        Some((name, _)) => (*name).to_owned(),
        None => {
            let start = Timestamp::UNIX_EPOCH;
            ago(start, start.checked_add(window).unwrap_or(Timestamp::MAX))
        }
    }
}

/// An address such as `py:src/auth.py::User.login`, as a reader would say it.
struct NodeName {
    name: String,
    /// Empty when the node is a whole file, which `name` then gives.
    file: String,
}

impl NodeName {
    fn new(address: &str) -> Self {
        let (place, name) = address.split_once("::").unwrap_or((address, ""));
        let file = printable(place.split_once(':').map_or(place, |(_, file)| file));
        match name {
            "" => Self {
                name: file,
                file: String::new(),
            },
            _ => Self {
                name: printable(name),
                file,
            },
        }
    }
}

/// The daemon's words with `py:src/auth.py::login` cut to `login`, for where the file is shown anyway.
fn without_file(text: &str, path: &RepoPath) -> String {
    let mut pieces: Vec<_> = text.split(&format!(":{}::", path.key())).collect();
    let last = pieces.pop().unwrap_or_default();
    let before_language = |piece: &str| piece.trim_end_matches(char::is_alphanumeric).to_owned();
    printable(&(pieces.into_iter().map(before_language).collect::<String>() + last))
}

/// A moment, in short and in full.
struct When {
    /// In its largest unit alone, so that the page does not tick.
    distance: String,
    exact: String,
}

impl When {
    fn new(at: Timestamp, now: Timestamp) -> Self {
        let distance = ago(at.min(now), at.max(now));
        Self {
            distance: distance.split(' ').next().unwrap_or_default().to_owned(),
            exact: local_time(at, "%a %-d %b, %H:%M:%S"),
        }
    }
}

fn local_time(at: Timestamp, format: &str) -> String {
    at.to_zoned_datetime(TimeZone::system())
        .strftime(format)
        .to_string()
}

/// `1234567` as `1,234,567`.
fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_reads_as_a_name_and_a_file() {
        let parts = |address| {
            let node = NodeName::new(address);
            [node.name, node.file]
        };
        assert_eq!(parts("rs:src/a.rs::S::one"), ["S::one", "src/a.rs"]);
        assert_eq!(parts("file:logo.png"), ["logo.png", ""]);
    }

    #[test]
    fn only_the_named_file_is_cut_from_addresses() {
        let text = "changed py:a.py::f, py:a.py::G.h and py:b.py::f";
        let path = Path::new("a.py").into();
        assert_eq!(without_file(text, &path), "changed f, G.h and py:b.py::f");
    }

    #[test]
    fn large_numbers_are_grouped() {
        assert_eq!(
            [999, 1000, 12_003_040].map(grouped),
            ["999", "1,000", "12,003,040"]
        );
    }

    #[test]
    fn an_unusual_window_is_offered_beside_the_usual_ones() {
        let choices = window_choices(Duration::from_secs(5400));
        assert_eq!(choices[WINDOWS.len()], ("1h 30m".to_owned(), true));
        assert_eq!(
            window_choices(Duration::from_secs(3600)).len(),
            WINDOWS.len()
        );
    }
}
