//! The names in a view's folder that both its commands and the mount know.

/// The view's files.
pub const TREE: &str = "tree";
/// Holds the path of the view's checkout, from the mount's root.
pub const CHECKOUT: &str = "checkout";
/// A process that opens this to read has its descendants kept out of the real checkouts.
pub const FENCE: &str = "fence";
/// As [`FENCE`], for a commit, which has to write in the real git folder.
pub const FENCE_EXCEPT_GIT: &str = "fence-except-git";
