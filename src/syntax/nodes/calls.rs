//! Lists which names each node calls.

use std::collections::BTreeSet;

use super::select::{descendants, is_one_of, select};
use super::signature::Arguments;
use super::text::{self, is_word_byte};
use super::{NodeId, Version, parse};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallSite {
    pub from: NodeId,
    /// The bare name: `authenticate` for `self.users.authenticate(..)`.
    pub callee: String,
}

/// One place where a name is called, or used.
#[derive(Clone, Debug)]
pub struct Reference {
    pub name: String,
    /// Where the name starts in the text.
    pub at: usize,
    /// `None` where the text does not show how many there are.
    pub arguments: Option<Arguments>,
}

impl Version {
    /// Every call, in file order. This parses the text again.
    pub fn references(&self) -> Vec<Reference> {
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
            let written = &source[callee.byte_range()];
            let name = bare_name(written)?;
            Some(Reference {
                at: callee.start_byte() + memchr::memmem::rfind(written, name.as_bytes())?,
                arguments: Arguments::of(call, callee, language.prefix, source),
                name,
            })
        });
        calls.collect()
    }

    /// Every pair of caller and callee, once.
    pub fn calls(&self) -> Vec<CallSite> {
        let sites = self.references().into_iter().filter_map(|call| {
            let following = (self.nodes()).partition_point(|node| node.range.start <= call.at);
            let caller = &self.nodes()[following.checked_sub(1)?];
            caller.range.contains(&call.at).then(|| CallSite {
                from: caller.id.clone(),
                callee: call.name,
            })
        });
        sites.collect::<BTreeSet<_>>().into_iter().collect()
    }
}

/// Languages whose files call each other.
pub fn family(prefix: &str) -> &str {
    match prefix {
        "ts" | "tsx" | "vue" | "svelte" => "js",
        "cpp" => "c",
        "kt" | "scala" => "java",
        other => other,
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
