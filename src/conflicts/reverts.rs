//! A change that puts nodes back as they were before the base's newer work.

use std::path::Path;
use std::sync::Arc;

use leasefs_syntax::nodes::Version;

use crate::diff::{FileDiff, parse};

type Text = Option<Arc<[u8]>>;

pub(crate) fn fingerprint(version: &Version, address: &str) -> Option<u128> {
    let node = version.nodes().iter().find(|it| *it.address == *address);
    node.map(|it| it.fingerprint)
}

/// The addresses of the nodes that `diff` gives their text from one of the base's `older` versions.
/// An author who has `seen` the base's text of a node in the file means to take it back.
pub fn reverted(path: &Path, diff: &FileDiff, older: &[Text], seen: &[Text]) -> Vec<Arc<str>> {
    let read = |texts: &[Text]| Vec::from_iter(texts.iter().map(|it| parse(path, it.clone())));
    let (older, seen) = (read(older), read(seen));
    let has = |versions: &[Version], address: &str, wanted| {
        (versions.iter()).any(|it| fingerprint(it, address) == wanted)
    };
    let nodes = diff.nodes.iter();
    let reverted = nodes
        .filter(|it| has(&older, &it.address, it.after) && !has(&seen, &it.address, it.before));
    reverted.map(|it| it.address.clone()).collect()
}
