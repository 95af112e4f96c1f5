//! The page's address. It holds all that the viewer chose, so that a view can be reloaded and shared.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use leasefs_api::{Figure, Scope};
use leasefs_host::policy::parse_duration;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const PAGE: &str = "/protection";
const DEFAULT_WINDOW: &str = "24h";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// What every view keeps.
const LASTING: [&str; 2] = ["token", "window"];

pub type Parameters = BTreeMap<String, String>;

#[derive(Clone)]
pub struct Address {
    pub window: Duration,
    /// Narrows the activity to the events behind one figure.
    pub figure: Option<Figure>,
    pub scope: Scope,
    parameters: Parameters,
}

impl Address {
    /// The error says what is wrong.
    pub fn new(mut parameters: Parameters) -> Result<Self, String> {
        parameters.retain(|_, value| !value.is_empty());
        let get = |name: &str| parameters.get(name).cloned();
        let figure = get("figure").map(|name| serde_json::from_value(name.into()));
        Ok(Self {
            window: parse_duration(get("window").as_deref().unwrap_or(DEFAULT_WINDOW))?,
            figure: figure.transpose().map_err(|error| error.to_string())?,
            scope: Scope {
                session: get("session"),
                search: get("q").unwrap_or_default().trim().to_owned(),
            },
            parameters,
        })
    }

    pub fn start(&self) -> Timestamp {
        Timestamp::now()
            .checked_sub(self.window)
            .unwrap_or(Timestamp::UNIX_EPOCH)
    }

    /// The page that a list is at, from 1.
    pub fn page(&self, list: &str) -> usize {
        let number = self.parameters.get(list);
        number.and_then(|text| text.parse().ok()).unwrap_or(1)
    }

    /// The activity shown is older than this entry, so that new entries do not shift it.
    pub fn before(&self) -> Option<u64> {
        self.parameters.get("before")?.parse().ok()
    }

    /// This view with some parameters changed. An empty value removes one.
    pub fn with(&self, changes: &[(&str, &str)]) -> String {
        self.link(PAGE, |_| true, changes)
    }

    /// Another view, from its start.
    pub fn afresh(&self, choices: &[(&str, &str)]) -> String {
        self.link(PAGE, |name| LASTING.contains(&name), choices)
    }

    /// A part of this view that the script fetches on its own.
    pub fn part(&self, name: &str) -> String {
        self.link(&format!("{PAGE}/{name}"), |_| true, &[])
    }

    /// As `part`, for one that is the same in every view.
    pub fn detail(&self, name: &str, choices: &[(&str, &str)]) -> String {
        self.link(&format!("{PAGE}/{name}"), |name| name == "token", choices)
    }

    fn link(&self, path: &str, is_kept: fn(&str) -> bool, changes: &[(&str, &str)]) -> String {
        let own = self.parameters.iter().filter(|(name, _)| is_kept(name));
        let own = own.map(|(name, value)| (name.as_str(), value.as_str()));
        let all: BTreeMap<&str, &str> = own.chain(changes.iter().copied()).collect();
        let mut link = path.to_owned();
        for (index, pair) in all.into_iter().filter(|it| !it.1.is_empty()).enumerate() {
            let [name, value] = [pair.0, pair.1].map(|text| utf8_percent_encode(text, ESCAPED));
            link += &format!("{}{name}={value}", if index == 0 { '?' } else { '&' });
        }
        link
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_keep_the_token_and_escape_names() {
        let given = [("token", "t"), ("q", "a b"), ("leases", "3")];
        let given = given.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let address = Address::new(given.into()).unwrap();
        assert_eq!(
            address.with(&[("leases", "")]),
            "/protection?q=a%20b&token=t"
        );
        assert_eq!(
            address.afresh(&[("session", "a&b#\"")]),
            "/protection?session=a%26b%23%22&token=t"
        );
    }
}
