//! Narrowing a list to one session, to a search, or to one page.

use serde::{Deserialize, Serialize};

/// The default includes everything.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Scope {
    pub session: Option<String>,
    /// Words that must all occur, in either case. Text in double quotes must occur as a whole
    /// name, so that `"agent-1"` does not find `agent-12`.
    pub search: String,
}

impl Scope {
    /// Whether to list something that concerns `sessions` and is described by `texts`.
    pub fn includes(&self, sessions: &[&str], texts: &[&str]) -> bool {
        if (self.session.as_deref()).is_some_and(|session| !sessions.contains(&session)) {
            return false;
        }
        if self.search.is_empty() {
            return true;
        }
        let all = sessions.iter().chain(texts).map(|text| folded(text));
        let all = Vec::from_iter(all).join("\n");
        let search = folded(&self.search);
        let mut parts = search
            .split(['"', '“', '”'])
            .zip([false, true].into_iter().cycle());
        parts.all(|(part, is_quoted)| match part.trim() {
            name if is_quoted && !name.is_empty() => has_whole(&all, name),
            words => words.split_whitespace().all(|word| all.contains(word)),
        })
    }
}

/// By way of capitals, so that `ß` equals `SS` and a final sigma any other.
fn folded(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    text.to_uppercase()
        .chars()
        .flat_map(char::to_lowercase)
        .collect()
}

fn has_whole(text: &str, name: &str) -> bool {
    let is_in_name = |c: char| c.is_alphanumeric() || "_-".contains(c);
    text.match_indices(name).any(|(at, _)| {
        !text[..at].ends_with(is_in_name) && !text[at + name.len()..].starts_with(is_in_name)
    })
}

/// A part of a long list.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Page<T> {
    pub rows: Vec<T>,
    /// From 1.
    pub number: usize,
    pub size: usize,
    pub total: usize,
}

impl<T> Page<T> {
    /// A number past the end gives the last page, since lists shrink while they are read.
    pub fn of(all: Vec<T>, number: usize, size: usize) -> Self {
        let total = all.len();
        let number = number.min(total.div_ceil(size)).max(1);
        Self {
            rows: (all.into_iter().skip((number - 1) * size).take(size)).collect(),
            number,
            size,
            total,
        }
    }

    pub fn map<U>(self, mut row: impl FnMut(T) -> U) -> Page<U> {
        self.filter_map(|it| Some(row(it)))
    }

    pub fn filter_map<U>(self, row: impl FnMut(T) -> Option<U>) -> Page<U> {
        Page {
            rows: self.rows.into_iter().filter_map(row).collect(),
            number: self.number,
            size: self.size,
            total: self.total,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_word_must_occur_somewhere_and_a_session_is_named_whole() {
        let includes = |session: Option<&str>, search: &str| {
            let (session, search) = (session.map(str::to_owned), search.to_owned());
            Scope { session, search }.includes(&["ann-2"], &["py:café.py::Cart"])
        };
        assert!(includes(None, " ") && includes(Some("ann-2"), "CART ann é"));
        assert!(!includes(Some("ann"), "") && !includes(None, "cart bob"));
        assert!(includes(None, "CAFÉ") && includes(None, r#""ann-2" "café.py" car"#));
        assert!(!includes(None, r#""ann""#) && !includes(None, r#""car""#));
    }

    #[test]
    fn a_page_number_out_of_range_gives_the_nearest_page() {
        let rows = |number| Page::of(vec![1, 2, 3], number, 2).rows;
        assert_eq!([0, 2, usize::MAX].map(rows), [&[1, 2][..], &[3], &[3]]);
        assert_eq!(Page::<u8>::of(Vec::new(), 5, 2).number, 1);
    }
}
