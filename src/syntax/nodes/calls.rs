//! Lists which names each node calls.

use std::collections::BTreeSet;

use super::select::{descendants, is_one_of, select};
use super::text::{self, is_word_byte};
use super::{NodeId, Version, parse};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallSite {
    pub from: NodeId,
    /// The bare name: `authenticate` for `self.users.authenticate(..)`.
    pub callee: String,
}

impl Version {
    /// Every pair of caller and callee, once. This parses the text again.
    pub fn calls(&self) -> Vec<CallSite> {
        let Some((language, tree)) = self.syntax() else {
            return Vec::new();
        };
        let source = &*parse::ended(self.text());
        let calls = descendants(tree.root_node()).filter_map(|call| {
            let mut forms = language
                .calls
                .iter()
                .filter(|(kinds, _)| is_one_of(kinds, call.kind()));
            let callee = forms.find_map(|(_, path)| select(call, path, source))?;
            let name = bare_name(&source[callee.byte_range()])?;
            let following = self
                .nodes()
                .partition_point(|node| node.range.start <= callee.start_byte());
            let caller = &self.nodes()[following.checked_sub(1)?];
            caller
                .range
                .contains(&callee.start_byte())
                .then(|| CallSite {
                    from: caller.id.clone(),
                    callee: name,
                })
        });
        calls.collect::<BTreeSet<_>>().into_iter().collect()
    }
}

/// The name that ends a callee expression, type arguments aside.
fn bare_name(callee: &[u8]) -> Option<String> {
    // A long chain of calls would otherwise be scanned once for each of its links.
    const TAIL: usize = 256;
    let tail = &callee[callee.len().saturating_sub(TAIL)..];
    let mut depth = 0usize;
    let mut marks = Vec::new();
    for token in text::tokens(tail).collect::<Vec<_>>().into_iter().rev() {
        match token {
            b">" => depth += 1,
            b"<" => depth = depth.checked_sub(1)?,
            _ if depth > 0 => {}
            b":" => {}
            b"?" | b"!" => marks = token.to_vec(),
            word if is_word_byte(word[0]) => {
                return String::from_utf8([word, &marks].concat()).ok();
            }
            _ => return None,
        }
    }
    None
}
