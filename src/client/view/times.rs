//! The times of a view's files. Build tools go by times, so a file may look old only if everything
//! that has been built since then, in the view or in the checkout, was built from the same text.

use std::path::Path;

use crate::files::Modified;

/// The time for a file whose text may differ from what it had at the time `before`.
pub fn for_new_text(path: &Path, before: Option<Modified>, now: Modified) -> Modified {
    // Python takes a file of the same size and the same second for the one that it has compiled.
    let is_python = path.extension().is_some_and(|it| it == "py");
    match before {
        Some((second, _)) if is_python && second >= now.0 => (second + 1, 0),
        _ => now,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_python_files_are_moved_past_the_second_of_their_last_text() {
        let time = |name, before| for_new_text(Path::new(name), Some(before), (100, 7));
        assert_eq!(time("a.py", (99, 9)), (100, 7));
        assert_eq!(time("a.py", (100, 1)), (101, 0));
        assert_eq!(time("a.py", (101, 0)), (102, 0));
        assert_eq!(time("a.c", (100, 1)), (100, 7));
    }
}
