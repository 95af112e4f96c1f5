//! Sessions acting at random on a simulated clock, and the promises that must hold throughout.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use leasefs_api::ids::{EntryId, SessionId};
use leasefs_api::{Decision, Failure, NegotiationState, Order};
use leasefs_host::policy::Policy;
use leasefs_host::sessions::{Identity, Origin};
use leasefs_store::{Record, Update};
use leasefs_syntax::verdict::NodeChange;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const SESSIONS: usize = 4;
const NODES: usize = 3;
const PROTECT: u64 = 10;
const WINDOW: u64 = 60;

struct World {
    ledger: Ledger,
    /// Another daemon, which knows only what the transactions stored.
    replica: Ledger,
    policy: Policy,
    second: u64,
    saves: u64,
}

fn name(session: usize) -> SessionId {
    format!("s{session}").into()
}

fn who(session: usize) -> Arc<Identity> {
    Arc::new(Identity::new(name(session), "test", Origin::Named))
}

fn node(index: usize) -> NodeRef {
    let address = format!("py:a.py::f{index}");
    NodeRef::new(&address.as_str().into(), &address, Path::new("a.py"))
}

impl World {
    fn new(level: &str) -> Self {
        let policy = format!(
            "[collision]\nwindow = '{WINDOW}s'\n[session]\nautonomy_level = '{level}'\nprotect_holder = '{PROTECT}s'"
        );
        Self {
            ledger: Ledger::default(),
            replica: Ledger::default(),
            policy: Policy::parse(&policy).unwrap(),
            second: 0,
            saves: 0,
        }
    }

    fn transact<R>(&mut self, run: impl FnOnce(&mut Transaction) -> R) -> R {
        let now = Timestamp::UNIX_EPOCH + Duration::from_secs(self.second);
        let outcome = run(&mut Transaction {
            ledger: &mut self.ledger,
            now,
            policy: &self.policy,
            here: &"here".into(),
            is_writing: &|_| false,
            is_local: &|_| true,
        });
        let records = self.ledger.changed().unwrap();
        self.replica
            .load(&Update {
                revision: 0,
                now,
                complete: false,
                records,
            })
            .unwrap();
        self.ledger.keep();
        outcome
    }

    fn save(&mut self, session: usize, index: usize) -> bool {
        self.saves += 1;
        let (node, entry) = (node(index), self.saves);
        let change = NodeChange {
            id: node.id.clone(),
            address: node.address.as_str().into(),
            old_address: None,
            kind: "function",
            before: Some(0),
            after: Some(entry.into()),
            broken_name: None,
            within: Vec::new(),
        };
        let saved = Saved {
            who: who(session),
            path: node.path,
            changes: vec![change],
            kept: Vec::new(),
            entry: EntryId(entry),
            is_locked: false,
        };
        self.transact(|tx| {
            let granted =
                super::admit(tx, &saved.who, &saved.path, &saved.changes, Stage::Ordinary).is_ok();
            if granted {
                super::record_save(tx, &saved);
            }
            granted
        })
    }

    /// Whether the session now holds the node.
    fn wait(&mut self, session: usize, index: usize) -> Result<bool, Failure> {
        self.transact(|tx| super::wait(tx, &who(session), &[node(index)]))
            .map(|blocker| blocker.is_none())
    }

    fn release(&mut self, session: usize) {
        self.transact(|tx| super::release(tx, &name(session), false, &|_| true, &|_| true));
    }

    fn pass(&mut self, seconds: u64) {
        self.second += seconds;
        self.transact(super::expire);
    }

    fn holder(&mut self, index: usize) -> Option<usize> {
        let holder = self
            .transact(|tx| super::lease_on(tx, &node(index)).map(|lease| lease.session.clone()))?;
        (0..SESSIONS).find(|session| name(*session) == holder)
    }

    fn states(&self) -> Vec<NegotiationState> {
        self.ledger
            .negotiations
            .iter()
            .flat_map(|negotiation| &negotiation.view.turns)
            .map(|turn| turn.state)
            .collect()
    }
}

#[derive(Clone, Copy, Debug)]
enum Act {
    Save(usize),
    Claim(usize),
    Wait(usize),
    Yield(usize),
    Release,
    Tool(bool),
    Pass(u64),
}

fn acts() -> impl Strategy<Value = Vec<(usize, Act)>> {
    let act = prop_oneof![
        6 => (0..NODES).prop_map(Act::Save),
        1 => (0..NODES).prop_map(Act::Claim),
        2 => (0..NODES).prop_map(Act::Wait),
        1 => (0..NODES).prop_map(Act::Yield),
        1 => Just(Act::Release),
        1 => any::<bool>().prop_map(Act::Tool),
        4 => (1..2 * PROTECT).prop_map(Act::Pass),
    ];
    prop::collection::vec((0..SESSIONS, act), 1..60)
}

/// What a session has been told that it holds, and how recently it did anything.
#[derive(Clone, Default)]
struct Belief {
    /// By node: when it last saved or claimed it, and whether it claimed it.
    holds: BTreeMap<usize, (u64, bool)>,
    last_save: Option<u64>,
    has_tool: bool,
}

impl Belief {
    fn is_protected(&self, index: usize, level: &str, now: u64) -> bool {
        self.holds.get(&index).is_some_and(|(since, claimed)| {
            let is_active = self.has_tool
                || now < since + PROTECT
                || self.last_save.is_some_and(|at| now < at + PROTECT);
            now < since + WINDOW && (level != "auto" || *claimed || is_active)
        })
    }
}

fn config() -> ProptestConfig {
    ProptestConfig {
        cases: 150,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn levels() -> impl Strategy<Value = &'static str> {
    prop::sample::select(vec!["manual", "assist", "auto"])
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn no_node_has_two_holders_and_no_active_holder_is_robbed(level in levels(), acts in acts()) {
        let mut world = World::new(level);
        let mut beliefs = vec![Belief::default(); SESSIONS];
        for (session, act) in acts {
            let (now, belief) = (world.second, &mut beliefs[session]);
            match act {
                Act::Save(index) if world.save(session, index) => {
                    let claimed = belief.holds.get(&index).is_some_and(|(since, claimed)| *claimed && now < since + WINDOW);
                    belief.holds.insert(index, (now, claimed));
                    belief.last_save = Some(now);
                }
                Act::Claim(index) if world.transact(|tx| super::claim(tx, &who(session), &[node(index)])).is_ok() => {
                    belief.holds.insert(index, (now, true));
                }
                Act::Save(_) | Act::Claim(_) => {}
                Act::Wait(index) => drop(world.wait(session, index)),
                Act::Yield(index) => world.transact(|tx| {
                    if let Some(lease) = super::peer_lease_on(tx, &name(session), &node(index)).cloned() {
                        super::request(tx, &who(session), &lease);
                    }
                }),
                Act::Release => {
                    world.release(session);
                    belief.holds.clear();
                }
                Act::Tool(running) => {
                    world.transact(|tx| super::set_tool(tx, &who(session), "tool", running));
                    belief.has_tool = running;
                }
                Act::Pass(seconds) => world.pass(seconds),
            }
            for index in 0..NODES {
                let holder = world.holder(index);
                for (other, belief) in beliefs.iter_mut().enumerate() {
                    if belief.is_protected(index, level, world.second) {
                        prop_assert_eq!(holder, Some(other), "f{} after {:?} by s{}", index, act, session);
                    } else if holder != Some(other) {
                        belief.holds.remove(&index);
                    }
                    belief.has_tool &= world.ledger.presence.get(&name(other)).is_some();
                }
            }
            prop_assert!(world.ledger.holds.iter().eq(world.replica.holds.iter()));
            prop_assert!(world.ledger.negotiations.iter().eq(world.replica.negotiations.iter()));
        }
    }

    /// Holders keep a node for a few seconds, while those who are not queueing keep grabbing at it.
    #[test]
    fn waiters_are_served_in_order_and_none_starves(level in levels(), script in prop::collection::vec((0..SESSIONS, any::<bool>(), 1..4u64), 1..60)) {
        let mut world = World::new(level);
        let mut queue: Vec<(usize, u64)> = Vec::new();
        let mut release_at = None;
        let quiet = std::iter::repeat_n(None, 4 * SESSIONS);
        for turn in script.into_iter().map(Some).chain(quiet) {
            let is_queued = |queue: &[(usize, u64)], session| queue.iter().any(|(waiter, _)| *waiter == session);
            match turn.filter(|(session, ..)| !is_queued(&queue, *session) && world.holder(0) != Some(*session)) {
                Some((session, true, _)) if !world.wait(session, 0).unwrap() => queue.push((session, world.second)),
                Some((session, false, _)) => prop_assert!(!world.save(session, 0) || queue.is_empty(), "s{} jumped the queue", session),
                _ => {}
            }
            if let Some(holder) = world.holder(0)
                && *release_at.get_or_insert(world.second + turn.map_or(1, |(.., keep)| keep)) <= world.second
            {
                world.release(holder);
                release_at = None;
            }
            let served: BTreeSet<usize> = queue.iter().map(|(waiter, _)| *waiter).filter(|waiter| world.wait(*waiter, 0).unwrap()).collect();
            if !served.is_empty() {
                prop_assert_eq!(served, BTreeSet::from([queue.remove(0).0]));
            }
            prop_assert!(queue.iter().all(|(_, since)| world.second - since <= 4 * SESSIONS as u64));
            world.pass(1);
        }
        prop_assert!(queue.is_empty());
    }
}

#[test]
fn the_last_to_join_a_cycle_of_waits_is_told_to_yield() {
    let mut world = World::new("manual");
    assert!((0..3).all(|session| world.save(session, session)));
    assert!(!world.wait(0, 1).unwrap() && !world.wait(1, 2).unwrap());
    assert!(
        world
            .wait(2, 0)
            .unwrap_err()
            .to_string()
            .contains("deadlock")
    );
    assert!(!world.wait(0, 1).unwrap() && !world.wait(1, 2).unwrap());
    world.release(2);
    assert!(world.wait(1, 2).unwrap());
}

#[test]
fn when_an_agreed_wait_ends_the_levels_rule_applies_again() {
    use NegotiationState::{Accepted, Countered, Open, Resolved};
    for (level, holder, last) in [("auto", 1, Resolved), ("assist", 0, Open)] {
        let mut world = World::new(level);
        assert!(world.save(0, 0) && !world.save(1, 0));
        world
            .transact(|tx| super::decide(tx, &who(1), 1, Decision::Accept))
            .unwrap();
        world.pass(PROTECT - 1);
        assert_eq!(world.holder(0), Some(0));
        world.pass(1);
        assert_eq!(
            (world.holder(0), world.states()),
            (Some(holder), vec![Open, Countered, Accepted, last])
        );
    }
}

#[test]
fn a_supervisors_request_is_heard_each_time_and_frees_the_node_for_whoever_waits() {
    let mut world = World::new("manual");
    let person = Identity::new("person", "human", Origin::Person);
    let ask = |world: &mut World, index: usize, holder: usize| {
        let (target, holder) = (node(index).address, Some(name(holder).to_string()));
        let answer =
            world.transact(|tx| super::obey(tx, &person, &Order::Yield { target, holder }));
        (
            answer.is_ok(),
            world.transact(|tx| super::deliver(tx, &name(0))).len(),
        )
    };
    let answer = |world: &mut World, id, decision| {
        world
            .transact(|tx| super::decide(tx, &who(0), id, decision))
            .unwrap();
    };
    assert!(world.save(0, 0) && world.save(0, 1) && !world.wait(1, 1).unwrap());
    assert_eq!(ask(&mut world, 0, 1), (false, 0));
    assert_eq!(
        [ask(&mut world, 0, 0), ask(&mut world, 1, 0)],
        [(true, 1); 2]
    );
    answer(&mut world, 1, Decision::Decline);
    assert_eq!(ask(&mut world, 0, 0), (true, 1));
    answer(&mut world, 2, Decision::Accept);
    answer(&mut world, 3, Decision::Accept);
    assert_eq!((world.holder(0), world.holder(1)), (None, Some(1)));
    assert_eq!(world.ledger.negotiations.live().count(), 0);
}

#[test]
fn a_request_that_nobody_repeats_expires() {
    let mut world = World::new("assist");
    assert!(world.save(0, 0) && !world.save(1, 0));
    for _ in 0..WINDOW {
        assert!(world.save(0, 0) && world.save(1, 1));
        world.pass(1);
    }
    assert_eq!(world.states().last(), Some(&NegotiationState::Expired));
}

#[test]
fn a_transaction_that_is_taken_back_leaves_nothing() {
    let mut world = World::new("auto");
    assert!(world.save(0, 0));
    world.transact(|tx| {
        super::claim(tx, &who(1), &[node(1)]).unwrap();
        super::release(tx, &name(0), false, &|_| true, &|_| true);
        tx.ledger.take_back();
        assert!(!tx.ledger.is_changed());
        assert_eq!(super::leases_in(tx, &node(0).path).count(), 1);
    });
    assert_eq!((world.holder(0), world.holder(1)), (Some(0), None));
}

#[test]
fn a_stored_lease_is_found_by_folder_and_session_and_written_back_as_it_was() {
    let stored = |path: &str| Record {
        kind: "lease".to_owned(),
        key: format!("py:{path}::f"),
        value: Some(format!(
            r#"{{"node":{{"id":"py:{path}::f","address":"py:{path}::f","path":"{path}"}},"session":"s0","checkout":"here","since":"1970-01-01T00:00:00Z","renewed":"1970-01-01T00:00:00Z","expires":"1970-01-01T00:01:00Z","claimed":false,"work":"uncommitted","job":null}}"#
        )),
    };
    let records = ["a.py", "a/b.py", "a/c/d.py", "ab/e.py"].map(stored);
    let update = Update {
        revision: 0,
        now: Timestamp::UNIX_EPOCH,
        complete: true,
        records: records.to_vec(),
    };
    let mut world = World::new("auto");
    world.ledger.load(&update).unwrap();
    let holds = &world.ledger.holds;
    let written: Vec<_> = holds
        .in_folder(Path::new("a"))
        .into_iter()
        .map(|lease| serde_json::to_string(lease).ok())
        .collect();
    assert_eq!(
        written,
        [records[1].value.clone(), records[2].value.clone()]
    );
    assert_eq!(holds.in_folder(Path::new("")).len(), 4);
    world.pass(WINDOW - 1);
    assert_eq!(world.ledger.holds.of_session(&name(0)).count(), 4);
    world.pass(1);
    assert_eq!(world.ledger.holds.of_session(&name(0)).count(), 0);
}

#[test]
fn a_text_shared_just_before_a_save_does_not_count_as_having_it() {
    let mut world = World::new("auto");
    let has_it = |tx: &mut Transaction| {
        let edit = tx.ledger.edits.iter().next().unwrap();
        super::source_of(tx, edit).is_some()
    };
    for _ in 0..2 {
        assert!(world.save(0, 0));
        assert!(!world.transact(has_it));
        world.transact(|tx| super::share_source(tx, &node(0).path, Some(b"text")));
        assert!(world.transact(has_it));
    }
}
