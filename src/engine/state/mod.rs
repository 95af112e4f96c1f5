//! Small parts of the engine's state. Each owns its data and knows nothing of the others.

pub mod file_states;
pub mod fleet;
pub mod grants;
pub mod open_files;
pub mod outbox;
pub mod reads;
pub mod refusals;
pub mod shown;
pub mod syntax_errors;
