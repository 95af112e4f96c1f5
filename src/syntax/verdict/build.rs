//! Carries a plan out, and checks the result by parsing it.

use super::assemble::{Assembly, assemble};
use super::plan::{Chosen, Pick, Plan};
use super::{Conflict, Reason};
use crate::nodes::{Allocate, Part, Role, Version};

impl Plan<'_> {
    /// Builds the merged version. If one side re-indented what the other added to, mixing their
    /// layouts cannot parse, so each side's layout is then tried throughout.
    pub fn merge(mut self, allocate: Allocate) -> Result<Version, Conflict> {
        self.check_containers()?;
        let mut outcome = self.build(allocate);
        for (pick, side) in [(Pick::Ours, self.ours), (Pick::Current, self.current)] {
            let breaks = outcome
                .as_ref()
                .is_err_and(|conflict| conflict.reason == Reason::WouldBreakSyntax);
            if breaks && self.prefer_layout(&pick, side) {
                outcome = self.build(allocate).or(outcome);
            }
        }
        outcome
    }

    /// Takes from `side` every piece that differs there in layout alone. False if there is none.
    fn prefer_layout(&mut self, pick: &Pick, side: &Version) -> bool {
        let restyled = |part: &Part| {
            let chosen = self
                .chosen(part.id())
                .filter(|chosen| chosen.blend.is_none())
                .map(|chosen| chosen.part);
            Part::same(chosen, Some(*part)) && !Part::identical(chosen, Some(*part))
        };
        let restyled: Vec<Part> = side.parts().filter(restyled).collect();
        for part in &restyled {
            self.set(part.id(), pick.clone());
        }
        !restyled.is_empty()
    }

    /// Every chosen piece must hang from the top of the file by chosen containers.
    fn check_containers(&self) -> Result<(), Conflict> {
        let ids = self.current.parts().chain(self.ours.parts()).map(Part::id);
        for Chosen { part, .. } in ids.filter_map(|id| self.chosen(id)) {
            let mut chain = vec![part.id()];
            let mut inner = part;
            while let Some(parent) = inner.parent() {
                let holder = self
                    .chosen(parent.id())
                    .filter(|holder| holder.part.shape().container);
                match holder.filter(|_| !chain.contains(&parent.id())) {
                    Some(holder) => inner = holder.part,
                    None => {
                        let subject = if inner.is_node() { inner } else { parent };
                        let [before, after] =
                            [self.base, self.current].map(|side| side.part(inner.id()));
                        return Err(Conflict::over(
                            Reason::ContainerRemoved,
                            subject,
                            before,
                            after,
                        ));
                    }
                }
                chain.push(parent.id());
            }
        }
        Ok(())
    }

    fn build(&self, allocate: Allocate) -> Result<Version, Conflict> {
        let is_uncut = |side: &Version| {
            side.is_plain() && (side.parts().next()).is_some_and(|it| it.shape().kind == "file")
        };
        let broken = |merged: &Version| {
            let reason = match [self.ours, self.current, merged].into_iter().any(is_uncut) {
                true => Reason::TooLarge,
                false => Reason::WouldBreakSyntax,
            };
            Conflict::in_file(reason, self.base.text(), self.current.text())
        };
        let Assembly { text, placed } = assemble(self).ok_or_else(|| broken(self.ours))?;
        // A free comment may have joined the node below it, so a piece is known by what it spans.
        let id_of = |head: &std::ops::Range<usize>, role: Role| {
            let first = placed.partition_point(|(start, _)| *start < head.start);
            let mut within = placed[first..]
                .iter()
                .take_while(|(start, _)| *start < head.end);
            within
                .find(|(_, part)| part.shape().role == role)
                .map(|(_, part)| part.id().clone())
        };
        let merged = self.current.spliced(text.into(), id_of, allocate);

        let [base, ours, current] =
            [self.base, self.ours, self.current].map(Version::syntax_errors);
        if merged.syntax_errors() > ours + current - base.min(ours).min(current) {
            return Err(broken(&merged));
        }
        let reliable = [self.ours, self.current, &merged]
            .iter()
            .all(|side| !side.is_carried());
        let planned = || placed.iter().filter(|(_, part)| part.is_node());
        let as_planned = |&(start, part): &(usize, Part)| {
            merged.part(part.id()).is_some_and(|found| {
                let took_in_more = found.piece().head.start != start
                    || found.shape().container != part.shape().container;
                Part::same(Some(found), Some(part))
                    || (took_in_more && found.parent_id() == part.parent_id())
            })
        };
        if reliable && !(planned().all(as_planned) && planned().count() == merged.nodes().len()) {
            return Err(broken(&merged));
        }

        Ok(merged)
    }
}
