//! Chooses which sets of changes to test, so that few runs find the smallest sets that fail.
//!
//! It tests sets that are as large as possible, until every two changes have passed together or are
//! known not to. A set that fails is cut down by bisection.

use std::collections::BTreeSet;

/// Changes, by their place in the caller's list. The empty set is the base.
pub type Set = BTreeSet<usize>;

/// The search asks about some sets more than once, so the answers should be remembered.
pub trait Tester {
    type Error;

    fn merges(&mut self, set: &Set) -> Result<bool, Self::Error>;

    /// Whether the set fails in each of `runs` runs. A set that has ever passed does not fail.
    fn fails(&mut self, set: &Set, runs: u32) -> Result<bool, Self::Error>;
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Found {
    pub base_fails: bool,
    /// Each of these sets fails, and passes without any one of its members.
    pub failing: Vec<Set>,
    pub unmergeable: Vec<Set>,
}

/// Searches among `count` changes. No set that contains one of `never_together` is tested.
pub fn search<T: Tester>(
    count: usize,
    never_together: Vec<Set>,
    tester: &mut T,
) -> Result<Found, T::Error> {
    let (mut found, mut excluded, mut passed) = (Found::default(), never_together, Vec::new());
    // Each failure that does not repeat makes the later ones less believable.
    let mut runs = 1;
    while let Some(set) = next_set(count, &excluded, &passed) {
        if !tester.merges(&set)? {
            let smallest = shrink(&set, |part| Ok(!tester.merges(part)?))?;
            excluded.push(smallest.clone());
            found.unmergeable.push(smallest);
        } else if !tester.fails(&set, runs)? {
            passed.push(set);
        } else if tester.fails(&Set::new(), runs + 1)? {
            found.base_fails = true;
            found.failing.clear();
            break;
        } else {
            let fails = |part: &Set| Ok(tester.merges(part)? && tester.fails(part, runs)?);
            let smallest = shrink(&set, fails)?;
            if tester.fails(&smallest, runs + 1)? {
                excluded.push(smallest.clone());
                found.failing.push(smallest);
            } else {
                runs += 1;
            }
        }
    }
    Ok(found)
}

/// A largest allowed set, with as many as will fit of the pairs that have yet to pass together.
fn next_set(count: usize, excluded: &[Set], passed: &[Set]) -> Option<Set> {
    let add = |set: Set, more: Set| {
        let wider = &set | &more;
        match excluded.iter().any(|it| it.is_subset(&wider)) {
            true => set,
            false => wider,
        }
    };
    let pairs = (0..count).flat_map(|one| (one..count).map(move |other| Set::from([one, other])));
    let untested = pairs.filter(|pair| !passed.iter().any(|it| pair.is_subset(it)));
    let set = Some(untested.fold(Set::new(), add)).filter(|set| !set.is_empty())?;
    Some((0..count).map(|one| Set::from([one])).fold(set, add))
}

/// A smallest part of a bad set that is bad too. Each round bisects for the last member that is needed.
fn shrink<E>(set: &Set, mut is_bad: impl FnMut(&Set) -> Result<bool, E>) -> Result<Set, E> {
    let (mut needed, mut rest) = (Set::new(), Vec::from_iter(set.iter().copied()));
    while !rest.is_empty() && (needed.is_empty() || !is_bad(&needed)?) {
        let (mut good, mut bad) = (0, rest.len());
        while bad - good > 1 {
            let middle = good.midpoint(bad);
            match is_bad(&needed.iter().chain(&rest[..middle]).copied().collect())? {
                true => bad = middle,
                false => good = middle,
            }
        }
        needed.insert(rest[bad - 1]);
        rest.truncate(bad - 1);
    }
    Ok(needed)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::convert::Infallible;

    use super::*;

    #[derive(Default)]
    struct Model {
        bad: Vec<Set>,
        clashing: Vec<Set>,
        /// The runs that fail whatever they test, counted from 0.
        unlucky: Vec<usize>,
        runs: Vec<Set>,
        /// How often each set has failed, or `None` once it has passed.
        failures: BTreeMap<Set, Option<u32>>,
    }

    impl Tester for Model {
        type Error = Infallible;

        fn merges(&mut self, set: &Set) -> Result<bool, Infallible> {
            Ok(!self.clashing.iter().any(|it| it.is_subset(set)))
        }

        fn fails(&mut self, set: &Set, runs: u32) -> Result<bool, Infallible> {
            let failures = self.failures.entry(set.clone()).or_insert(Some(0));
            while let Some(count) = failures.filter(|it| *it < runs) {
                let is_bad = self.bad.iter().any(|it| it.is_subset(set));
                *failures =
                    (is_bad || self.unlucky.contains(&self.runs.len())).then_some(count + 1);
                self.runs.push(set.clone());
            }
            Ok(failures.is_some())
        }
    }

    fn sets(lists: &[&[usize]]) -> Vec<Set> {
        Vec::from_iter(lists.iter().map(|it| it.iter().copied().collect()))
    }

    fn with_bad(lists: &[&[usize]]) -> Model {
        let bad = sets(lists);
        Model {
            bad,
            ..Model::default()
        }
    }

    fn run(count: usize, model: &mut Model) -> Found {
        let Ok(mut found) = search(count, Vec::new(), model);
        found.failing.sort();
        found
    }

    #[test]
    fn changes_that_agree_take_one_run() {
        let mut model = Model::default();
        assert_eq!(run(32, &mut model), Found::default());
        assert_eq!(model.runs.len(), 1);
    }

    #[test]
    fn any_bad_pair_is_found_in_few_runs() {
        for (count, most_runs) in [(2, 5), (8, 13), (32, 17)] {
            for (one, other) in (0..count).flat_map(|other| (0..other).map(move |it| (it, other))) {
                let mut model = with_bad(&[&[one, other]]);
                assert_eq!(run(count, &mut model).failing, model.bad);
                assert!(model.runs.len() <= most_runs, "{:?}", model.runs);
            }
        }
    }

    #[test]
    fn overlapping_and_larger_sets_are_all_found() {
        let mut model = with_bad(&[&[0, 3], &[1], &[2, 6, 7], &[3, 5]]);
        assert_eq!(run(8, &mut model).failing, model.bad);
    }

    #[test]
    fn a_failing_base_blames_nobody() {
        let found = run(4, &mut with_bad(&[&[]]));
        assert!(found.base_fails && found.failing.is_empty());
    }

    #[test]
    fn one_unlucky_run_at_any_point_blames_nobody_else() {
        for unlucky in 0..16 {
            for mut model in [with_bad(&[]), with_bad(&[&[2, 5]])] {
                model.unlucky = vec![unlucky];
                assert_eq!(run(8, &mut model).failing, model.bad, "run {unlucky}");
            }
        }
    }

    #[test]
    fn rivals_and_clashing_changes_are_each_tested_with_the_rest() {
        let mut model = with_bad(&[&[1, 4]]);
        model.clashing = sets(&[&[2, 3]]);
        let Ok(found) = search(5, sets(&[&[0, 1]]), &mut model);
        assert_eq!(found.failing, model.bad);
        assert_eq!(found.unmergeable, model.clashing);
        for apart in sets(&[&[0, 1], &[2, 3]]) {
            assert!(!model.runs.iter().any(|it| apart.is_subset(it)));
        }
    }
}
