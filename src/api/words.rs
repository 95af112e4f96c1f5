//! Keeps other people's text as text on its way to a terminal, a shell or a model.

use std::fmt::Write;

use jiff::Timestamp;

const QUOTE_LIMIT: usize = 200;

/// One line, with control and text-direction characters escaped.
pub fn printable(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
    }
    line
}

/// A peer's words: quoted, escaped and capped.
pub fn quoted(text: &str) -> String {
    let kept: String = text.chars().take(QUOTE_LIMIT).collect();
    let more = if kept.len() < text.len() { "…" } else { "" };
    format!("\"{}{more}\"", printable(&kept.replace('"', "\\\"")))
}

/// One argument of a command that the reader may paste into a shell.
pub fn shell_word(text: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-./:@+=,".contains(c);
    if !text.is_empty() && text.chars().all(plain) {
        return text.to_owned();
    }
    format!("'{}'", printable(text).replace('\'', "'\\''"))
}

/// The time between two moments in its largest two units, such as `4m 10s`.
pub fn ago(then: Timestamp, now: Timestamp) -> String {
    let mut seconds = now.duration_since(then).as_secs().max(0);
    let mut text = String::new();
    let units = [(86_400, 'd'), (3_600, 'h'), (60, 'm'), (1, 's')];
    let largest = units
        .iter()
        .position(|(size, _)| seconds >= *size)
        .unwrap_or(3);
    for (size, unit) in units.iter().skip(largest).take(2) {
        if text.is_empty() || seconds >= *size {
            let _ = write!(text, " {}{unit}", seconds / size);
        }
        seconds %= size;
    }
    text.trim_start().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peers_words_cannot_drive_the_terminal_or_close_their_quotes() {
        assert_eq!(quoted("a\x1b[2J\n\"b"), r#""a\u{1b}[2J\n\"b""#);
        assert!(quoted(&"x".repeat(5000)).len() < 210);
    }

    #[test]
    fn shell_words_are_quoted_only_when_needed() {
        assert_eq!(shell_word("a.py::B.c"), "a.py::B.c");
        assert_eq!(shell_word("it's $(x)"), r"'it'\''s $(x)'");
    }

    #[test]
    fn ages_use_two_units() {
        let at = |seconds| Timestamp::from_second(seconds).unwrap();
        let ages = [0, 60, 250, 90_061].map(|seconds| ago(at(0), at(seconds)));
        assert_eq!(ages, ["0s", "1m", "4m 10s", "1d 1h"]);
    }
}
