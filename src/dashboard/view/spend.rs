//! Calls, tokens and cost per chat, joined to sessions.

use askama::Template;
use jiff::Timestamp;

use super::{Palette, When, Who, grouped, window_name};
use crate::api::{Status, printable};
use crate::dashboard::observe::Selection;
use crate::usage::{ChatUsage, UsageReport};

const MOST_CHATS: usize = 30;

/// Fetched apart from the rest of the page, because the first reading of the logs can be slow.
#[derive(Template)]
#[template(path = "spend.html", config = "src/dashboard/askama.toml")]
pub struct Spend {
    window: String,
    chats: Vec<Chat>,
    chat_count: usize,
    total: Amounts,
    skipped_lines: u64,
    prices_dated: String,
    warnings: Vec<String>,
}

struct Chat {
    id: String,
    who: Option<Who>,
    source: &'static str,
    models: String,
    last_call: When,
    amounts: Amounts,
}

struct Amounts {
    /// Calls, then input, output, cache-read and cache-write tokens.
    counts: [String; 5],
    cost: String,
}

impl Spend {
    pub fn new(
        report: &UsageReport,
        status: &Status,
        selection: Selection,
        now: Timestamp,
    ) -> Self {
        let palette = Palette::new(status);
        let chat = |usage: &ChatUsage| {
            let mut sessions = status.sessions.iter();
            let bound = sessions.find(|view| view.chat_id.as_ref() == Some(&usage.chat_id));
            let session = usage
                .session
                .as_ref()
                .or(bound.map(|view| &view.party.session));
            Chat {
                id: printable(&usage.chat_id),
                who: session.map(|session| palette.who(session)),
                source: usage.source,
                models: printable(&usage.models.join(", ")),
                last_call: When::new(usage.last_call, now),
                amounts: Amounts::of(std::slice::from_ref(usage)),
            }
        };
        Self {
            window: window_name(selection.window),
            chats: report.chats.iter().take(MOST_CHATS).map(chat).collect(),
            chat_count: report.chats.len(),
            total: Amounts::of(&report.chats),
            skipped_lines: report.skipped_lines,
            prices_dated: printable(&report.prices_dated),
            warnings: report.warnings.iter().map(|text| printable(text)).collect(),
        }
    }
}

impl Amounts {
    fn of(chats: &[ChatUsage]) -> Self {
        let sum = |count: fn(&ChatUsage) -> u64| {
            grouped(chats.iter().map(count).fold(0, u64::saturating_add))
        };
        let costs: Vec<_> = chats.iter().map(|chat| chat.cost_usd).collect();
        Self {
            counts: [
                sum(|chat| chat.calls),
                sum(|chat| chat.input_tokens),
                sum(|chat| chat.output_tokens),
                sum(|chat| chat.cache_read_tokens),
                sum(|chat| chat.cache_write_tokens),
            ],
            cost: cost(&costs),
        }
    }
}

/// A sum that leaves something out says so.
fn cost(costs: &[Option<f64>]) -> String {
    let known: f64 = costs.iter().flatten().sum();
    match costs.iter().flatten().count() {
        0 => "no price".to_owned(),
        priced if priced < costs.len() => format!("at least ${known:.2}"),
        _ if known > 0.0 && known < 0.01 => "under $0.01".to_owned(),
        _ => format!("${known:.2}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_price_is_never_shown_as_free() {
        assert_eq!(cost(&[None]), "no price");
        assert_eq!(cost(&[Some(1.5), None]), "at least $1.50");
        assert_eq!(cost(&[Some(0.002)]), "under $0.01");
        assert_eq!(cost(&[Some(1.0), Some(0.25)]), "$1.25");
    }
}
