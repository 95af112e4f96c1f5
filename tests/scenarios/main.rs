//! Whole scenarios in one process: the real engine, between a simulated front and a simulated
//! machine, checked against a model after each step.
//!
//! `SCENARIOS` sets how many seeds are played, and `SCENARIO_SEED` the first. `COMPARE_EVERY=1` plays
//! each with lazy judging off too. A failure is shrunk, and printed as steps that can be pasted into `kept.rs`.

mod audit;
mod cast;
mod front;
mod kept;
mod model;
mod play;
mod programs;
mod saves;
mod steps;
mod texts;
mod world;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::{env, thread};

use leasefs_engine::Judging;
use parking_lot::Mutex;

use model::Checked;
use play::Play;
use steps::Step;

/// `scripts/test --all` plays 2,000.
const SCENARIOS: u64 = 200;
/// One seed in so many is played again with lazy judging off.
const COMPARE_EVERY: u64 = 3;
/// So many failures of each kind are shrunk and shown.
const SHOWN: usize = 3;

/// Gives what callers saw. A fault comes with that, up to where it was found.
fn play(steps: &[Step], judging: Judging) -> Result<Vec<String>, String> {
    let mut play = Play::new(judging);
    let checked = catch_unwind(AssertUnwindSafe(|| play.run(steps)));
    let trace = play.stage.trace;
    match checked.unwrap_or_else(|_| Err("a panic".to_owned())) {
        Ok(()) => Ok(trace),
        Err(fault) => {
            let seen = trace.iter().filter(|line| !line.starts_with("log:"));
            let seen: Vec<&str> = seen.filter_map(|it| it.lines().next()).collect();
            Err(format!(
                "{fault}\nwith {judging:?} judging, after\n  {}",
                seen.join("\n  ")
            ))
        }
    }
}

/// A save's first half may or may not take an entry of its own.
fn without_entry_ids(trace: Vec<String>) -> Vec<String> {
    let is_id = |word: &str| word.trim_end_matches(['`', ')']).parse::<u64>().is_ok();
    let without = |line: String| {
        line.split([' ', '\n'])
            .filter(|it| !is_id(it))
            .collect::<Vec<_>>()
            .join(" ")
    };
    trace.into_iter().map(without).collect()
}

fn check(steps: &[Step]) -> Checked {
    let [lazy, eager] =
        [play(steps, Judging::Lazy)?, play(steps, Judging::Eager)?].map(without_entry_ids);
    let only_in = |one: &[String], other: &[String]| {
        let count = |lines: &[String], line| lines.iter().filter(|it| *it == line).count();
        let extra = one.iter().filter(|it| count(one, *it) > count(other, *it));
        extra.cloned().collect::<Vec<_>>().join("\n  ")
    };
    let Some(first) = (0..lazy.len().max(eager.len())).find(|&at| lazy.get(at) != eager.get(at))
    else {
        return Ok(());
    };
    let what = match lazy.get(first).and_then(|line| line.split(':').next()) {
        Some("leases") if eager[first].starts_with("leases") => "the leases",
        Some("log" | "leases") => "the log",
        _ => "an outcome",
    };
    Err(format!(
        "laziness changes {what}\nonly lazily:\n  {}\nonly eagerly:\n  {}",
        only_in(&lazy, &eager),
        only_in(&eager, &lazy)
    ))
}

fn kind(fault: &str) -> &str {
    fault.lines().next().unwrap_or_default()
}

/// Leaves out steps for as long as the same kind of fault remains.
fn shrink(mut steps: Vec<Step>, mut fault: String) -> (Vec<Step>, String) {
    let needs_one_play = fault.contains("with Lazy judging");
    let check = |steps: &[Step]| match needs_one_play {
        true => play(steps, Judging::Lazy).map(drop),
        false => check(steps),
    };
    loop {
        let length = steps.len();
        for place in (0..length).rev() {
            let shorter = [&steps[..place], &steps[place + 1..]].concat();
            if let Some(same) = check(&shorter).err().filter(|it| kind(it) == kind(&fault)) {
                (steps, fault) = (shorter, same);
            }
        }
        if steps.len() == length {
            return (steps, fault);
        }
    }
}

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[test]
fn seeded_scenarios_keep_the_promises() {
    let first = setting("SCENARIO_SEED", 0);
    let (next, end) = (
        AtomicU64::new(first),
        first + setting("SCENARIOS", SCENARIOS),
    );
    let compared_every = setting("COMPARE_EVERY", COMPARE_EVERY);
    let failures = Mutex::new(BTreeMap::<String, BTreeMap<u64, String>>::new());
    let work = || {
        let seeds = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for seed in seeds.take_while(|seed| *seed < end) {
            let steps = steps::of_seed(seed);
            let checked = match seed % compared_every {
                0 => check(&steps),
                _ => play(&steps, Judging::Lazy).map(drop),
            };
            if let Err(fault) = checked {
                let mut failures = failures.lock();
                let of_its_kind = failures.entry(kind(&fault).to_owned()).or_default();
                of_its_kind.insert(seed, fault);
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    let failures = failures.into_inner();
    for (kind, faults) in &failures {
        println!("==== {} seeds: {kind}", faults.len());
        for (&seed, fault) in faults.iter().take(SHOWN) {
            let (steps, fault) = shrink(steps::of_seed(seed), fault.clone());
            println!("---- seed {seed}: {steps:?}\n{fault}");
        }
    }
    assert!(failures.is_empty(), "the shrunk scenarios are above");
}
