//! Picks the id, model and token counts out of an answer as it streams by.

use serde::Deserialize;
use serde_json::Value;

use super::tokens::Counts;

/// A larger event or body passes through unread.
const LARGEST_PIECE: usize = 32 << 20;

#[derive(Debug, Default, PartialEq)]
pub struct Reading {
    pub id: Option<String>,
    pub model: Option<String>,
    pub counts: Counts,
}

/// A whole answer or one event. Streams nest the answer under `message` or `response`.
#[derive(Deserialize)]
struct Piece {
    id: Option<String>,
    model: Option<String>,
    usage: Option<Value>,
    #[serde(alias = "response")]
    message: Option<Box<Piece>>,
}

pub struct Meter {
    /// Server-sent events, with one piece a line. Otherwise the body is one piece.
    streamed: bool,
    pending: Vec<u8>,
    reading: Reading,
}

impl Meter {
    pub fn new(streamed: bool) -> Self {
        Self {
            streamed,
            pending: Vec::new(),
            reading: Reading::default(),
        }
    }

    pub fn feed(&mut self, chunk: &[u8]) {
        for part in chunk.split_inclusive(|byte| *byte == b'\n') {
            if self.pending.len() < LARGEST_PIECE {
                self.pending.extend_from_slice(part);
            }
            if self.streamed && part.ends_with(b"\n") {
                self.read_pending();
            }
        }
    }

    pub fn finish(&mut self) -> Reading {
        self.read_pending();
        std::mem::take(&mut self.reading)
    }

    fn read_pending(&mut self) {
        let json = self.pending.strip_prefix(b"data:").unwrap_or(&self.pending);
        let mut next = serde_json::from_slice::<Piece>(json).ok();
        while let Some(piece) = next {
            let reading = &mut self.reading;
            if let Some(model) = piece.model.filter(|model| !model.is_empty()) {
                reading.model = Some(model);
                reading.id = piece.id.filter(|id| !id.is_empty());
            }
            if let Some(usage) = &piece.usage {
                reading.counts.update(Counts::from_usage(usage));
            }
            next = piece.message.map(|inner| *inner);
        }
        self.pending.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::usage::tokens::Tokens;

    #[test]
    fn each_api_is_read_wherever_the_chunks_are_cut() {
        let messages = "event: message_start\r\n\
            data: {\"message\":{\"id\":\"a\",\"model\":\"m\",\"usage\":{\"input_tokens\":7,\"cache_read_input_tokens\":3,\"output_tokens\":1}}}\r\n\r\n\
            data: {\"delta\":{\"text\":\"\\\"usage\\\": 99\"}}\r\n\r\n\
            data: {\"usage\":{\"output_tokens\":5}}\r\n\r\n";
        let chat = "data: {\"id\":\"a\",\"model\":\"m\",\"usage\":null}\n\n\
            data: {\"id\":\"a\",\"model\":\"m\",\"usage\":{\"prompt_tokens\":10,\"completion_tokens\":5,\"prompt_tokens_details\":{\"cached_tokens\":3}}}\n\n\
            data: [DONE]\n\n";
        let whole = "{\"id\":\"a\",\n\"model\":\"m\",\"usage\":{\"input_tokens\":10,\"output_tokens\":5,\"input_tokens_details\":{\"cached_tokens\":3}}}";
        let responses = format!("data: {{\"response\":{}}}", whole.replace('\n', ""));
        let expected = Reading {
            id: Some("a".into()),
            model: Some("m".into()),
            counts: Counts {
                tokens: Some(Tokens {
                    input: 7,
                    output: 5,
                    cache_read: 3,
                    ..Tokens::default()
                }),
                iterations: Vec::new(),
            },
        };
        for (body, streamed) in [
            (messages, true),
            (chat, true),
            (&responses, true),
            (whole, false),
        ] {
            for size in [1, 7, 4096] {
                let mut meter = Meter::new(streamed);
                body.as_bytes()
                    .chunks(size)
                    .for_each(|chunk| meter.feed(chunk));
                assert_eq!(meter.finish(), expected, "{body}");
            }
        }
    }
}
