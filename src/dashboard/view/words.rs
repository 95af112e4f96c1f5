//! Names, times and numbers as a reader would say them.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use leasefs_api::{RepoPath, ago, printable};

const WINDOWS: [(&str, u64); 5] = [
    ("15m", 15 * 60),
    ("1h", 3600),
    ("24h", 24 * 3600),
    ("7d", 7 * 24 * 3600),
    ("30d", 30 * 24 * 3600),
];

/// A window that was typed into the address joins the usual ones.
pub fn window_choices(current: Duration) -> Vec<(String, bool)> {
    let choice = |(name, seconds): (&str, u64)| (name.to_owned(), seconds == current.as_secs());
    let mut choices = WINDOWS.map(choice).to_vec();
    if !choices.iter().any(|(_, chosen)| *chosen) {
        choices.push((window_name(current), true));
    }
    choices
}

pub fn window_name(window: Duration) -> String {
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
pub struct NodeName {
    pub name: String,
    /// Empty when the node is a whole file, which `name` then gives.
    pub file: String,
}

impl NodeName {
    pub fn new(address: &str) -> Self {
        if let Some(glob) = address.strip_prefix("zone:") {
            return Self {
                name: printable(glob),
                file: String::new(),
            };
        }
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

/// The engine's words with `py:src/auth.py::login` cut to `login`, for where the file is shown anyway.
pub fn without_file(text: &str, path: &RepoPath) -> String {
    let mut pieces: Vec<_> = text.split(&format!(":{}::", path.key())).collect();
    let last = pieces.pop().unwrap_or_default();
    let before_language = |piece: &str| piece.trim_end_matches(char::is_alphanumeric).to_owned();
    printable(&(pieces.into_iter().map(before_language).collect::<String>() + last))
}

/// Every second piece stood in backticks.
pub fn around_code(text: &str) -> Vec<String> {
    text.split('`').map(str::to_owned).collect()
}

/// A moment, in short and in full.
pub struct When {
    /// In its largest unit alone, so that the page does not tick.
    pub distance: String,
    pub exact: String,
}

impl When {
    pub fn new(at: Timestamp, now: Timestamp) -> Self {
        let distance = ago(at.min(now), at.max(now));
        Self {
            distance: distance.split(' ').next().unwrap_or_default().to_owned(),
            exact: local_time(at, "%a %-d %b, %H:%M:%S"),
        }
    }
}

pub fn local_time(at: Timestamp, format: &str) -> String {
    at.to_zoned_datetime(TimeZone::system())
        .strftime(format)
        .to_string()
}

/// `1234567` as `1,234,567`.
pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// `1 file`, `2 files`.
pub fn counted(number: usize, noun: &str) -> String {
    let ending = if number == 1 { "" } else { "s" };
    format!("{} {noun}{ending}", grouped(number as u64))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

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
