//! A person's save from an editor that had the file open while an agent changed the same function.
//! An editor shows a refusal only as a failed write, so the two are merged by line if they can be.

use leasefs_authorship::Text;
use leasefs_host::sessions::{Identity, Origin};
use leasefs_syntax::nodes::text;
use leasefs_syntax::verdict::{self, Conflict, Context, Kept, Landing, SamePlace, merge_lines};

use crate::lease_sync::SaverView;

/// `conflict` is why `draft` cannot be merged by node.
pub fn merge(
    who: &Identity,
    view: &SaverView,
    draft: &[u8],
    conflict: &Conflict,
) -> Option<Landing> {
    if who.origin != Origin::Person && !who.is_graphical_editor() {
        return None;
    }
    // An editor may open the file again just before it saves, so its copy is the one most like the draft.
    let distance = |copy: &&Text| -> usize {
        let hunks = text::line_hunks(copy, draft).into_iter();
        hunks.map(|it| it.old.len() + it.new.len()).sum()
    };
    let seen = view
        .history
        .iter()
        .filter(|it| it.seen)
        .map(|it| &it.version);
    let copies = seen.chain(view.own_draft.iter().map(|it| &it.version));
    let current = view.current.text();
    let copy = copies
        .map(|it| it.text())
        .filter(|it| *it != current)
        .min_by_key(distance)?;
    let merged = merge_lines(copy, draft, current, SamePlace::Conflict)?;
    let context = Context {
        exact: true,
        ..view.context()
    };
    let mut landing = verdict::judge(&context, merged.into(), &mut view.allocator()).ok()?;
    let written = view.current.next(draft.into(), &mut view.allocator());
    if landing.version.syntax_errors() > written.syntax_errors() + view.current.syntax_errors() {
        return None;
    }
    landing.draft = Some(written.into());
    let node = conflict.id.clone().zip(conflict.address.clone());
    landing.kept.extend(node.map(|(id, address)| Kept {
        id,
        address,
        was_reread: view.base().text() == current,
    }));
    Some(landing)
}
