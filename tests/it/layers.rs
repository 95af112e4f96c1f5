//! What `docs/architecture.md` says that each part never knows.

use std::fs;
use std::path::{Path, PathBuf};

const IO: &str = "std::fs std::process std::net rustix:: Timestamp::now Instant::now";

/// A folder, and what its code must not mention.
const NEVER: [(&str, &[&str]); 14] = [
    ("mount/src", &["leasefs:: tree_sitter gix"]),
    (
        "src/front",
        &["crate::leases crate::verdict crate::store crate::engine::Engine"],
    ),
    ("src/link", &["crate::leases crate::engine crate::store"]),
    ("src/engine", &[IO, "fuser git::Repo"]),
    ("src/engine/shell", &["fuser crate::verdict leases::"]),
    (
        "src/authorship",
        &[IO, "crate::leases crate::engine crate::store"],
    ),
    ("src/leases", &[IO, "crate::authorship crate::engine"]),
    ("src/nodes", &["std::fs crate::sessions crate::leases"]),
    ("src/verdict", &[IO, "crate::sessions crate::leases"]),
    (
        "src/store",
        &["crate::leases crate::engine crate::authorship crate::verdict"],
    ),
    ("src/sessions", &["crate::leases crate::engine"]),
    ("src/git", &["crate::sessions crate::leases"]),
    ("src/api", &["crate::engine crate::leases"]),
    ("src/usage", &["crate::leases"]),
];

/// Folders with a row of their own are left to that row.
fn sources(folder: &Path, found: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() && !NEVER.iter().any(|(own, _)| path.ends_with(own)) {
            sources(&path, found);
        } else if path.extension().is_some_and(|it| it == "rs") && !path.ends_with("tests.rs") {
            found.push(path);
        }
    }
}

#[test]
fn no_part_knows_what_it_never_should() {
    let clients = [
        "src/cli",
        "src/mcp",
        "src/hooks",
        "src/dashboard",
        "src/policy",
    ];
    let clients = clients.map(|folder| (folder, &["crate::leases Journal"][..]));
    let mut breaches = Vec::new();
    for (folder, banned) in NEVER.into_iter().chain(clients) {
        let mut files = Vec::new();
        sources(
            &Path::new(env!("CARGO_MANIFEST_DIR")).join(folder),
            &mut files,
        );
        assert!(!files.is_empty(), "{folder}");
        for file in files {
            let text = fs::read_to_string(&file).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let words = banned.iter().flat_map(|words| words.split(' '));
            let found = words.filter(|word| code.contains(word));
            breaches.extend(found.map(|word| format!("{}: {word}", file.display())));
        }
    }
    assert_eq!(breaches, [""; 0]);
}
