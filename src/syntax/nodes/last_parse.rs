//! Reads a text that comes with no past from the last one of its file. Each session's version of a
//! shared file is such a text, and they differ by a few lines.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::reading::{Earlier, Reading};

/// Its tree stays in memory.
const LARGEST_KEPT: usize = 128 << 10;

struct Parsed {
    path: PathBuf,
    text: Arc<[u8]>,
    reading: Reading,
}

thread_local! {
    static LAST: Cell<Option<Parsed>> = const { Cell::new(None) };
}

/// The same as `Reading::of` with no past.
pub fn read(path: &Path, text: &Arc<[u8]>) -> Reading {
    if let Some(last) = LAST.take().filter(|it| it.path == path) {
        let earlier = Earlier {
            text: &last.text,
            reading: &last.reading,
        };
        let reading = match last.text == *text {
            true => last.reading.clone(),
            false => Reading::of(path, text, Some([earlier; 2])),
        };
        if reading.is_clean_parse() {
            LAST.set(Some(last));
            return reading;
        }
    }
    let reading = Reading::of(path, text, None);
    if reading.is_clean_parse() && (1..=LARGEST_KEPT).contains(&text.len()) {
        LAST.set(Some(Parsed {
            path: path.to_owned(),
            text: Arc::clone(text),
            reading: reading.clone(),
        }));
    }
    reading
}
