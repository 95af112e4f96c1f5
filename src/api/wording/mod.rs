//! The sentences that users read, by subject: values in, text out.

pub mod answers;
pub mod conflicts;
pub mod errors;
pub mod git;
pub mod hints;
pub mod history;
pub mod log;
pub mod nesting;
pub mod notices;
pub mod orders;
pub mod outages;
pub mod refusals;
pub mod turns;
pub mod work;
pub mod workspaces;

/// The first few of a list, for a line of bounded length.
pub fn some_of<T: AsRef<str>>(names: &[T]) -> String {
    const SHOWN: usize = 4;
    let shown: Vec<&str> = names.iter().take(SHOWN).map(T::as_ref).collect();
    match names.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The command that writes to a session.
fn send(session: &str) -> String {
    format!("`leasefs send {} \"...\"`", super::shell_word(session))
}
