//! What the engine remembers, in parts that each own their data and know nothing of the others.

pub mod backlog;
pub mod file;
pub mod files;
pub mod fleet;
pub mod git_runs;
pub mod grants;
pub mod head;
pub mod landed;
pub mod library;
pub mod life;
pub mod locks;
pub mod reads;
pub mod refusals;
pub mod shown;
pub mod trails;
