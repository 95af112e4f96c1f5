//! Calls, tokens and cost per chat, joined to sessions.

use std::collections::BTreeSet;

use askama::Template;
use leasefs_api::printable;
use leasefs_client::usage::{ChatUsage, UsageReport};

use super::pager::Paged;
use super::viewer::{Viewer, Who};
use super::words::{When, grouped, window_name};

const CHATS_A_PAGE: usize = 30;

/// Fetched apart from the rest of the page, because the first reading of the logs can be slow.
#[derive(Template)]
#[template(path = "spend.html")]
pub struct Spend {
    window: String,
    is_searched: bool,
    chats: Paged<Chat>,
    total: Amounts,
    unpriced_models: String,
    skipped_lines: u64,
    prices_dated: String,
    warnings: Vec<String>,
}

/// The total alone.
#[derive(Template)]
#[template(ext = "html", source = "{{ text }}")]
pub struct Cost {
    text: String,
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
    pub fn new(report: &UsageReport, viewer: &Viewer) -> Self {
        let address = viewer.address;
        let is_in_scope = |usage: &&ChatUsage| {
            let texts = [usage.chat_id.as_str(), &usage.models.join(" ")];
            address
                .scope
                .includes(usage.session.as_deref().as_slice(), &texts)
        };
        let chats: Vec<&ChatUsage> = report.chats.iter().filter(is_in_scope).collect();
        let chat = |usage: &ChatUsage| Chat {
            id: printable(&usage.chat_id),
            who: usage.session.as_ref().map(|session| viewer.who(session)),
            source: usage.source,
            models: printable(&usage.models.join(", ")),
            last_call: viewer.when(usage.last_call),
            amounts: Amounts::of(&[usage]),
        };
        let unpriced = chats.iter().flat_map(|usage| &usage.unpriced_models);
        let unpriced: BTreeSet<&str> = unpriced.map(String::as_str).collect();
        Self {
            window: window_name(address.window),
            is_searched: !address.scope.search.is_empty(),
            total: Amounts::of(&chats),
            unpriced_models: printable(&Vec::from_iter(unpriced).join(", ")),
            chats: Paged::of(chats, address, "chats", CHATS_A_PAGE, chat),
            skipped_lines: report.skipped_lines,
            prices_dated: printable(&report.prices_dated),
            warnings: report.warnings.iter().map(|text| printable(text)).collect(),
        }
    }

    pub fn into_cost(self) -> Cost {
        let has_calls = !self.chats.rows.is_empty();
        Cost {
            text: if has_calls {
                self.total.cost
            } else {
                "no calls seen".to_owned()
            },
        }
    }
}

impl Amounts {
    fn of(chats: &[&ChatUsage]) -> Self {
        let sum = |count: fn(&ChatUsage) -> u64| {
            grouped(
                chats
                    .iter()
                    .copied()
                    .map(count)
                    .fold(0, u64::saturating_add),
            )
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
