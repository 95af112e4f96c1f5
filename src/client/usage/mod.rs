//! Calls, tokens and cost per chat, from Claude Code's transcripts and from `leasefs proxy`.

mod claude_code;
mod meter;
mod prices;
pub mod proxy;
mod tail;
mod tokens;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use jiff::Timestamp;
use serde::Serialize;

use claude_code::Transcripts;
use prices::Prices;
use tail::Tail;
use tokens::ModelCall;

#[derive(Clone, Debug, Default, Serialize)]
pub struct UsageReport {
    /// The most recently active first.
    pub chats: Vec<ChatUsage>,
    /// Lines that were cut off or of an unknown shape.
    pub skipped_lines: u64,
    pub prices_dated: String,
    /// A file that cannot be read, or a mistake in the user's prices.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ChatUsage {
    /// The agent's own id, which `SessionView::chat_id` also gives.
    pub chat_id: String,
    /// The session that the proxy's URL named.
    pub session: Option<String>,
    /// `claude-code` or `proxy`.
    pub source: &'static str,
    pub models: Vec<String>,
    /// Those of `models` that the price table lacks.
    pub unpriced_models: Vec<String>,
    pub calls: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    /// `None` if any call has no price, so that a part is never shown as the whole.
    pub cost_usd: Option<f64>,
    pub last_call: Timestamp,
}

/// Where to look, apart from the proxy's record.
pub struct Places {
    pub claude_code: Option<PathBuf>,
    pub prices: Option<PathBuf>,
}

/// The usage of the agents that work in one checkout.
pub struct Usage {
    transcripts: Option<Transcripts>,
    proxy_record: PathBuf,
    proxy_tail: Tail,
    built_in_prices: Prices,
    own_prices: Option<PathBuf>,
    /// By the provider's id, so that a call counts once however often it is reported.
    calls: HashMap<String, (&'static str, ModelCall)>,
}

impl Usage {
    /// Reads nothing yet.
    pub fn open(state_home: &Path, repo_root: &Path) -> Self {
        let chosen = env::var_os("CLAUDE_CONFIG_DIR").filter(|value| !value.is_empty());
        let places = Places {
            claude_code: chosen
                .map(PathBuf::from)
                .or_else(|| Some(leasefs_host::folders::home()?.join(".claude"))),
            prices: leasefs_host::policy::user_config_path()
                .map(|path| path.with_file_name("prices.toml")),
        };
        Self::open_in(state_home, repo_root, places)
    }

    pub fn open_in(state_home: &Path, repo_root: &Path, places: Places) -> Self {
        Self {
            transcripts: places
                .claude_code
                .map(|folder| Transcripts::new(&folder, repo_root)),
            proxy_record: proxy_record(state_home, repo_root),
            proxy_tail: Tail::default(),
            built_in_prices: Prices::built_in(),
            own_prices: places.prices,
            calls: HashMap::new(),
        }
    }

    /// Reads what was appended since the last refresh, and sums the calls made since `since`.
    pub fn refresh(&mut self, since: Timestamp) -> UsageReport {
        let mut warnings = Vec::new();
        let calls = &mut self.calls;
        let skipped_lines = self.transcripts.as_mut().map_or(0, |transcripts| {
            transcripts.read(since, &mut warnings, |call| {
                remember(calls, "claude-code", call)
            })
        });
        if let Ok(file) = fs::metadata(&self.proxy_record) {
            let outcome = self.proxy_tail.read(&self.proxy_record, &file, |line| {
                serde_json::from_slice(line)
                    .map(|call| remember(calls, "proxy", call))
                    .is_ok()
            });
            warnings.extend(
                outcome
                    .err()
                    .map(|error| unreadable(&self.proxy_record, &error)),
            );
        }
        let prices = self.prices().unwrap_or_else(|warning| {
            warnings.push(warning);
            self.built_in_prices.clone()
        });
        UsageReport {
            chats: by_chat(
                self.calls.values().filter(|(_, call)| call.at >= since),
                &prices,
            ),
            skipped_lines: skipped_lines + self.proxy_tail.skipped_lines(),
            prices_dated: prices.dated.unwrap_or_default(),
            warnings,
        }
    }

    fn prices(&self) -> Result<Prices, String> {
        let Some(path) = self.own_prices.as_ref().filter(|path| path.exists()) else {
            return Ok(self.built_in_prices.clone());
        };
        let text = fs::read_to_string(path).map_err(|error| unreadable(path, &error))?;
        self.built_in_prices
            .overridden_by(&text)
            .map_err(|complaint| {
                format!(
                    "the built-in prices apply until {} is corrected: {complaint}",
                    path.display()
                )
            })
    }
}

fn proxy_record(state_home: &Path, repo_root: &Path) -> PathBuf {
    let digest = blake3::hash(repo_root.as_os_str().as_bytes()).to_hex();
    state_home.join(format!("usage/{}.jsonl", &digest[..16]))
}

fn unreadable(path: &Path, error: &io::Error) -> String {
    format!(
        "{} is left out, since it cannot be read: {error}",
        path.display()
    )
}

fn remember(
    calls: &mut HashMap<String, (&'static str, ModelCall)>,
    source: &'static str,
    call: ModelCall,
) {
    match calls.entry(call.id.clone()) {
        Entry::Vacant(place) => {
            place.insert((source, call));
        }
        Entry::Occupied(place) => {
            let (_, known) = place.into_mut();
            known.counts.update(call.counts);
            known.session = known.session.take().or(call.session);
        }
    }
}

fn by_chat<'a>(
    calls: impl Iterator<Item = &'a (&'static str, ModelCall)>,
    prices: &Prices,
) -> Vec<ChatUsage> {
    let mut calls: Vec<_> = calls.collect();
    // In a fixed order, so that the sums of floats do not flicker between refreshes.
    calls.sort_unstable_by_key(|(_, call)| (call.at, &call.id));
    let mut chats = HashMap::new();
    for (source, call) in calls {
        let chat = chats
            .entry(&call.chat_id)
            .or_insert_with(|| ChatUsage::starting_with(source, call));
        chat.add(call, prices);
    }
    let mut chats: Vec<_> = chats.into_values().collect();
    chats.sort_by(|a, b| (b.last_call, &a.chat_id).cmp(&(a.last_call, &b.chat_id)));
    chats
}

impl ChatUsage {
    fn starting_with(source: &'static str, call: &ModelCall) -> Self {
        Self {
            chat_id: call.chat_id.clone(),
            session: None,
            source,
            models: Vec::new(),
            unpriced_models: Vec::new(),
            calls: 0,
            input_tokens: 0,
            output_tokens: 0,
            cache_read_tokens: 0,
            cache_write_tokens: 0,
            cost_usd: Some(0.0),
            last_call: call.at,
        }
    }

    fn add(&mut self, call: &ModelCall, prices: &Prices) {
        let mention = |models: &mut Vec<String>, model: &String| {
            if !models.contains(model) {
                models.push(model.clone());
            }
        };
        self.calls += 1;
        let parts = call.counts.billed();
        if parts.is_empty() {
            mention(&mut self.models, &call.model);
            self.cost_usd = None;
        }
        for part in parts {
            let (model, tokens) = (part.model.as_ref().unwrap_or(&call.model), part.tokens);
            for (total, more) in [
                (&mut self.input_tokens, tokens.input),
                (&mut self.output_tokens, tokens.output),
                (&mut self.cache_read_tokens, tokens.cache_read),
                (&mut self.cache_write_tokens, tokens.cache_write),
            ] {
                *total = total.saturating_add(more);
            }
            let cost = prices.cost(model, &tokens);
            self.cost_usd = self.cost_usd.zip(cost).map(|(sum, cost)| sum + cost);
            mention(&mut self.models, model);
            if cost.is_none() {
                mention(&mut self.unpriced_models, model);
            }
        }
        if self.session.is_none() {
            self.session.clone_from(&call.session);
        }
        self.last_call = call.at;
    }
}
