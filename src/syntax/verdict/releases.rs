//! Reads which parts of a changelog are yet to be released.

use crate::nodes::text;

/// A longer line is no heading.
const MAX_HEADING_BYTES: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Unreleased,
    Released,
}

/// The lines of a text that start a release, by offset.
pub struct Releases(Vec<(usize, State)>);

impl Releases {
    pub fn of(source: &[u8]) -> Self {
        let (mut starts, mut at) = (Vec::new(), text::start(source));
        for line in text::lines(&source[at..]) {
            starts.extend(state(line).map(|state| (at, state)));
            at += line.len();
        }
        Self(starts)
    }

    pub fn at(&self, offset: usize) -> Option<State> {
        let passed = self.0.partition_point(|&(start, _)| start <= offset);
        Some(self.0[passed.checked_sub(1)?].1)
    }
}

fn state(line: &[u8]) -> Option<State> {
    let is_body = matches!(
        line,
        [b' ' | b'\t', ..] | [b'-' | b'*' | b'+', b' ' | b'\t', ..]
    );
    if is_body || line.len() > MAX_HEADING_BYTES || text::contains(line, "]: ") {
        return None;
    }
    let lowercase = String::from_utf8_lossy(line).to_lowercase();
    let words: Vec<&str> = lowercase
        .split(|letter: char| !letter.is_alphanumeric() && letter != '.')
        .filter(|word| !word.is_empty())
        .collect();
    let is_version = |word: &&str| {
        let digits = word.strip_prefix('v').unwrap_or(word).as_bytes();
        digits.first().is_some_and(u8::is_ascii_digit)
            && digits
                .windows(2)
                .any(|pair| pair[0] == b'.' && pair[1].is_ascii_digit())
    };
    let is_year =
        |word: &&str| word.len() == 4 && word.starts_with("20") && word.parse::<u16>().is_ok();
    let is_open = |word: &&str| {
        ["unreleased", "upcoming", "tbd", "tba", "snapshot"].contains(word)
            || (words.iter().any(is_version)
                && (["dev", "wip", "pending", "development"].contains(word)
                    || word.ends_with(".dev0")))
    };
    let is_open_title = matches!(
        words[..],
        ["next" | "main" | "master" | "head" | "dev" | "pending" | "wip" | "development"]
            | ["next", "release" | "version"]
            | ["in", "development" | "progress"]
            | ["not", "yet", "released"]
    );
    if is_open_title || (words.len() <= 8 && words.iter().any(is_open)) {
        return Some(State::Unreleased);
    }
    let is_titled = line.starts_with(b"#")
        || matches!(words.first(), Some(&("version" | "release" | "released")));
    let mut telling = words.iter().take(if is_titled { 4 } else { 1 });
    telling
        .any(|word| is_version(word) || is_year(word))
        .then_some(State::Released)
}
