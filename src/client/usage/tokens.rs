//! One call to a model, and the `usage` objects that count its tokens.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Also a line of the proxy's record, so its fields are kept for good.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModelCall {
    /// The provider's id for the answer.
    pub id: String,
    pub at: Timestamp,
    pub chat_id: String,
    pub session: Option<String>,
    pub model: String,
    #[serde(flatten)]
    pub counts: Counts,
}

/// What a call's `usage` objects have said so far.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// The top-level counts. `None` if the answer did not give any.
    pub tokens: Option<Tokens>,
    /// Anthropic bills by these, and leaves some of them out of the top-level counts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub iterations: Vec<Iteration>,
}

/// One run of a model within a call: an answer, a compaction, an advisor's turn or a fallback.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Iteration {
    pub kind: String,
    /// `None` for the call's own.
    pub model: Option<String>,
    pub tokens: Tokens,
}

const MESSAGE: &str = "message";
const FALLBACK: &str = "fallback_message";

impl Counts {
    pub fn from_usage(usage: &Value) -> Self {
        let iteration = |entry: &Value| {
            Some(Iteration {
                kind: entry["type"].as_str().unwrap_or(MESSAGE).to_owned(),
                model: entry["model"].as_str().map(str::to_owned),
                tokens: Tokens::from_usage(entry)?,
            })
        };
        let entries = usage["iterations"].as_array().into_iter().flatten();
        Self {
            tokens: Tokens::from_usage(usage),
            iterations: entries.filter_map(iteration).collect(),
        }
    }

    /// Takes in another report of the same call. Counts are running totals, so the larger is the later.
    pub fn update(&mut self, other: Self) {
        self.tokens = match (self.tokens, other.tokens) {
            (Some(known), Some(new)) => Some(known.combined(new, u64::max)),
            (known, new) => known.or(new),
        };
        let progress = |list: &[Iteration]| (list.len(), list.last().map(|it| it.tokens.output));
        if progress(&other.iterations) > progress(&self.iterations) {
            self.iterations = other.iterations;
        }
    }

    /// What is paid for, each part at its own model's price. Empty if nothing was reported.
    pub fn billed(&self) -> Vec<Iteration> {
        let mut parts = self.iterations.clone();
        if parts.iter().any(|part| part.kind == FALLBACK) {
            // An attempt that declined before any output is reported, but free.
            parts.retain(|part| part.kind != MESSAGE || part.tokens.output > 0);
            return parts;
        }
        let Some(total) = self.tokens else {
            return parts;
        };
        // The top-level counts sum the messages, and may be from a later report than the list.
        let messages = parts.iter().filter(|part| part.kind == MESSAGE);
        let unlisted = messages.fold(total, |rest, part| {
            rest.combined(part.tokens, u64::saturating_sub)
        });
        match parts.iter_mut().rfind(|part| part.kind == MESSAGE) {
            Some(last) => last.tokens = last.tokens.combined(unlisted, u64::saturating_add),
            None => parts.push(Iteration {
                kind: MESSAGE.to_owned(),
                model: None,
                tokens: unlisted,
            }),
        }
        parts
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tokens {
    /// Neither read from a cache nor written to one.
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    /// The part of `cache_write` that is kept for an hour, at a higher price.
    pub cache_write_1h: u64,
}

impl Tokens {
    /// Reads the `usage` of Anthropic's Messages, or of OpenAI's Chat Completions or Responses.
    fn from_usage(usage: &Value) -> Option<Self> {
        let first = |pointers: &[&str]| {
            pointers
                .iter()
                .find_map(|pointer| usage.pointer(pointer)?.as_u64())
        };
        let count = |pointers: &[&str]| first(pointers).unwrap_or(0);
        let input = first(&["/input_tokens", "/prompt_tokens"]);
        let output = first(&["/output_tokens", "/completion_tokens"]);
        input.or(output)?;
        // OpenAI counts the cache's tokens within the input, and Anthropic beside it.
        let read = count(&[
            "/input_tokens_details/cached_tokens",
            "/prompt_tokens_details/cached_tokens",
        ]);
        let written = count(&[
            "/input_tokens_details/cache_write_tokens",
            "/prompt_tokens_details/cache_write_tokens",
        ]);
        Some(Self {
            input: (input.unwrap_or(0).saturating_sub(read)).saturating_sub(written),
            output: output.unwrap_or(0),
            cache_read: read.max(count(&["/cache_read_input_tokens"])),
            cache_write: written.max(count(&["/cache_creation_input_tokens"])),
            cache_write_1h: count(&["/cache_creation/ephemeral_1h_input_tokens"]),
        })
    }

    fn combined(self, other: Self, by: fn(u64, u64) -> u64) -> Self {
        Self {
            input: by(self.input, other.input),
            output: by(self.output, other.output),
            cache_read: by(self.cache_read, other.cache_read),
            cache_write: by(self.cache_write, other.cache_write),
            cache_write_1h: by(self.cache_write_1h, other.cache_write_1h),
        }
    }

    pub fn prompt(&self) -> u64 {
        self.input
            .saturating_add(self.cache_read)
            .saturating_add(self.cache_write)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn openais_cache_writes_are_taken_out_of_the_input() {
        let details = json!({"cached_tokens": 30, "cache_write_tokens": 50});
        let usage =
            json!({"input_tokens": 100, "output_tokens": 1, "input_tokens_details": details});
        let tokens = Tokens::from_usage(&usage).unwrap();
        assert_eq!(
            [tokens.input, tokens.cache_read, tokens.cache_write],
            [20, 30, 50]
        );
    }

    #[test]
    fn a_record_from_before_iterations_reads_and_is_written_the_same() {
        let line = r#"{"id":"a","at":"2026-01-01T00:00:00Z","chat_id":"c","session":null,"model":"m","tokens":{"input":1,"output":2,"cache_read":3,"cache_write":4,"cache_write_1h":0}}"#;
        let call: ModelCall = serde_json::from_str(line).unwrap();
        assert_eq!(call.counts.billed()[0].tokens.output, 2);
        assert_eq!(serde_json::to_string(&call).unwrap(), line);
    }
}
