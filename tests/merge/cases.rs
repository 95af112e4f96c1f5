//! Cases that are files: `tests/merge_cases` for merges, and `tests/outlines` for what is a node.
//!
//! A merge case is a folder. Two sessions read `base`, one saves `first`, and then the other saves
//! `second`. The file must then equal `merged`, or the save be refused as `refused` says.
//! `UPDATE_EXPECTED=1` writes what came out instead of comparing it.

use std::fs;
use std::path::{Path, PathBuf};

use crate::world::{World, short, version};

pub fn entries(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let mut paths: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.sort();
    paths
}

/// Each language's sample, by name and text.
pub fn samples() -> Vec<(String, String)> {
    let mut paths = entries("tests/outlines");
    paths.retain(|path| {
        path.extension()
            .is_none_or(|extension| extension != "nodes")
    });
    let read = |path: PathBuf| {
        (
            path.file_name().unwrap().to_str().unwrap().to_owned(),
            fs::read_to_string(path).unwrap(),
        )
    };
    paths.into_iter().map(read).collect()
}

pub struct Case {
    pub folder: PathBuf,
    pub name: String,
    pub base: String,
    pub first: String,
    pub second: String,
}

pub fn cases() -> Vec<Case> {
    let read = |folder: PathBuf| {
        let base = entries(&folder)
            .into_iter()
            .find(|path| path.file_stem().unwrap() == "base")
            .unwrap();
        let name = base.file_name().unwrap().to_str().unwrap().to_owned();
        let [base, first, second] = ["base", "first", "second"]
            .map(|side| fs::read_to_string(folder.join(name.replace("base", side))).unwrap());
        Case {
            folder,
            name,
            base,
            first,
            second,
        }
    };
    entries("tests/merge_cases")
        .iter()
        .flat_map(entries)
        .map(read)
        .collect()
}

/// A description of the difference, if the file at `path` is not `actual`.
fn mismatch(path: &Path, actual: &str) -> Option<String> {
    if std::env::var_os("UPDATE_EXPECTED").is_some() {
        fs::write(path, actual).unwrap();
    }
    let expected = fs::read(path).unwrap_or_default();
    let diff = leasefs_syntax::verdict::unified_diff(&expected, actual.as_bytes());
    (!diff.is_empty()).then(|| format!("{}:\n{diff}", path.display()))
}

#[test]
fn every_merge_case_ends_as_its_folder_says() {
    let run = |case: Case| {
        let mut world = World::new(&case.name, &case.base);
        world.read("alice");
        world.read("bob");
        world.save("alice", &case.first).unwrap();
        match world.judge("bob", case.second.as_bytes()) {
            Ok(landing) => {
                let merged = String::from_utf8_lossy(landing.version.text());
                mismatch(
                    &case.folder.join(case.name.replace("base", "merged")),
                    &merged,
                )
            }
            Err(conflict) => {
                let subject = short(conflict.address.as_deref().unwrap_or("the file"));
                mismatch(
                    &case.folder.join("refused"),
                    &format!("{:?}: {subject}\n", conflict.reason),
                )
            }
        }
    };
    let failures: Vec<String> = cases().into_iter().filter_map(run).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn every_sample_has_the_nodes_and_calls_listed_beside_it() {
    let run = |(name, text): (String, String)| {
        let sample = version(&name, &text);
        let (calls, mut listing, mut end) = (sample.calls(), String::new(), 0);
        for node in sample.nodes() {
            assert!(
                end <= node.range.start,
                "{} overlaps the node before it",
                node.address
            );
            end = node.range.end;
            let [first, last] =
                [node.range.start, end].map(|at| text[..at].matches('\n').count() + 1);
            let callees = calls
                .iter()
                .filter(|call| call.from == node.id)
                .map(|call| format!(" {}()", call.callee));
            listing += &format!(
                "{first}-{last} {} {}{}\n",
                node.kind,
                short(&node.address),
                callees.collect::<String>()
            );
        }
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/outlines");
        mismatch(&folder.join(format!("{name}.nodes")), &listing)
    };
    let failures: Vec<String> = samples().into_iter().filter_map(run).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
