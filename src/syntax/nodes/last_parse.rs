//! Reads a text that comes with no past from the last one of its file. Each session's version of a
//! shared file is such a text, and they differ by a few lines.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::reading::{Earlier, Reading};

/// Its tree stays in memory.
const LARGEST_KEPT: usize = 128 << 10;

thread_local! {
    static LAST: Cell<Option<(PathBuf, Arc<[u8]>, Reading)>> = const { Cell::new(None) };
}

/// The same as `Reading::of` with no past.
pub fn read(path: &Path, text: &Arc<[u8]>) -> Reading {
    if let Some(last) = LAST.take().filter(|it| it.0 == path) {
        let earlier = Earlier {
            text: &last.1,
            reading: &last.2,
        };
        let reading = match last.1 == *text {
            true => last.2.clone(),
            false => Reading::of(path, text, Some([earlier; 2])),
        };
        if reading.is_clean_parse() {
            LAST.set(Some(last));
            return reading;
        }
    }
    let reading = Reading::of(path, text, None);
    if reading.is_clean_parse() && (1..=LARGEST_KEPT).contains(&text.len()) {
        LAST.set(Some((path.to_owned(), Arc::clone(text), reading.clone())));
    }
    reading
}
