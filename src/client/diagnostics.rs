//! Warnings and errors on standard error, with control characters made harmless.

use std::fmt::Display;
use std::io::{self, Write};

use leasefs_api::printable_lines;

pub fn warn(text: impl Display) {
    complain(format_args!("leasefs: warning: {text}"));
}

pub fn complain(text: impl Display) {
    let lines = printable_lines(&text.to_string()) + "\n";
    let _ = io::stderr().write_all(lines.as_bytes());
}
