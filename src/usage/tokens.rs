//! One call to a model, and the `usage` objects that count its tokens.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Also a line of the proxy's record, so its fields are kept for good.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    /// The provider's id for the answer.
    pub id: String,
    pub at: Timestamp,
    pub chat_id: String,
    pub session: Option<String>,
    pub model: String,
    /// `None` if the answer did not say.
    pub tokens: Option<Tokens>,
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
    pub fn from_usage(usage: &Value) -> Option<Self> {
        let first = |pointers: &[&str]| {
            pointers
                .iter()
                .find_map(|pointer| usage.pointer(pointer)?.as_u64())
        };
        let count = |pointers: &[&str]| first(pointers).unwrap_or(0);
        let input = first(&["/input_tokens", "/prompt_tokens"]);
        let output = first(&["/output_tokens", "/completion_tokens"]);
        input.or(output)?;
        // OpenAI counts cached tokens within the input, and Anthropic beside it.
        let within = count(&[
            "/input_tokens_details/cached_tokens",
            "/prompt_tokens_details/cached_tokens",
        ]);
        Some(Self {
            input: input.unwrap_or(0).saturating_sub(within),
            output: output.unwrap_or(0),
            cache_read: within.max(count(&["/cache_read_input_tokens"])),
            cache_write: count(&["/cache_creation_input_tokens"]),
            cache_write_1h: count(&["/cache_creation/ephemeral_1h_input_tokens"]),
        })
    }

    /// Combines two reports of one call. Counts are running totals, so the larger is the later.
    pub fn latest(one: Option<Self>, other: Option<Self>) -> Option<Self> {
        let (Some(a), Some(b)) = (one, other) else {
            return one.or(other);
        };
        Some(Self {
            input: a.input.max(b.input),
            output: a.output.max(b.output),
            cache_read: a.cache_read.max(b.cache_read),
            cache_write: a.cache_write.max(b.cache_write),
            cache_write_1h: a.cache_write_1h.max(b.cache_write_1h),
        })
    }

    pub fn prompt(&self) -> u64 {
        self.input
            .saturating_add(self.cache_read)
            .saturating_add(self.cache_write)
    }
}
