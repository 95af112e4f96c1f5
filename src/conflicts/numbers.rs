//! Numbered files, such as migrations, of which two changes each add the next.

use std::collections::HashMap;

/// The number that leads a name: `0004` for `0004_tags.sql`, and `V2.1` for `V2.1__tags.sql`.
pub fn number_of(name: &str) -> Option<&str> {
    let digits = name
        .find(|it: char| it.is_ascii_digit())
        .filter(|at| *at <= 4)?;
    let bytes = name.as_bytes();
    let goes_on = |at: usize| {
        let is_digit = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_digit);
        is_digit(at) || (matches!(bytes.get(at), Some(b'.' | b'_' | b'-')) && is_digit(at + 1))
    };
    let end = (digits..=name.len()).find(|at| !goes_on(*at))?;
    let (number, rest) = name.split_at(end);
    // Several posts may well be of one day.
    let is_day = matches!(
        number.as_bytes(),
        [b'1' | b'2', _, _, _, b'-', _, _, b'-', _, _]
    );
    (rest.starts_with(['_', '-']) && !is_day).then_some(number)
}

/// `0004_tags` for `0004_tags.up.sql`.
pub fn title(name: &str) -> &str {
    let start = number_of(name).map_or(0, str::len);
    &name[..name[start..].find('.').map_or(name.len(), |at| start + at)]
}

/// Whether a folder with these names is a sequence, in which each number has one title.
pub fn is_sequence(names: &[String]) -> bool {
    let mut titles = HashMap::new();
    let mut numbered = names
        .iter()
        .filter_map(|name| Some((number_of(name)?, title(name))));
    numbered.all(|(number, title)| *titles.entry(number).or_insert(title) == title)
        && !titles.is_empty()
}
