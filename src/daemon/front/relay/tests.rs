//! The relay against the real link, with the test playing the engine.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use leasefs_mount::protocol::Landing;

use super::*;
use crate::link::{EngineEnd, Startup};

const GRANTED: Outcome = Outcome::Land(Receipt(1), Landing::AsAsked);

fn connect(relay: &Relay) -> EngineEnd {
    let (front, _notices, [input, output]) = FrontEnd::open().unwrap();
    let startup = Startup {
        root: "/".into(),
        mount_point: "/".into(),
        backing: "/".into(),
        state_home: "/".into(),
        front_pid: 1,
        is_restart: false,
    };
    front.greet(&startup).unwrap();
    relay.connect(Arc::new(front));
    EngineEnd::over(input, output).unwrap().0
}

fn removal(path: &str) -> Change {
    Change::Remove { path: path.into() }
}

fn ask(relay: &Arc<Relay>, path: &'static str) -> JoinHandle<Result<Outcome, Outage>> {
    let relay = Arc::clone(relay);
    thread::spawn(move || relay.ask(Caller::default(), removal(path), &|| false))
}

fn next(engine: &mut EngineEnd) -> Message {
    engine.receive(LONGEST_WAIT).unwrap().unwrap()
}

/// With whether it is a repeat.
fn next_change(engine: &mut EngineEnd) -> (ChangeId, Change, bool) {
    match next(engine) {
        Message::Change {
            id: Some(id),
            change,
            is_repeat,
            ..
        } => (id, change, is_repeat),
        other => panic!("{other:?}"),
    }
}

fn crash(relay: &Relay, engine: EngineEnd) -> bool {
    drop(engine);
    relay.disconnect(Some(&Death {
        has_answered: true,
        ..Death::default()
    }))
}

#[test]
fn the_next_engine_hears_the_unstored_reads_and_then_the_unanswered_change() {
    let relay = Relay::start().unwrap();
    let mut engine = connect(&relay);
    let read = Event::Read { path: "a".into() };
    relay.tell(Caller::default(), read.clone());
    let asking = ask(&relay, "a");
    assert!(
        matches!(next(&mut engine), Message::Event { event, is_repeat: false, .. } if event == read)
    );
    let (id, ..) = next_change(&mut engine);
    crash(&relay, engine);

    let mut engine = connect(&relay);
    assert!(
        matches!(next(&mut engine), Message::Event { event, is_repeat: true, .. } if event == read)
    );
    assert_eq!(next_change(&mut engine), (id, removal("a"), true));
    engine.answerer().answer(id, GRANTED);
    assert_eq!(asking.join().unwrap(), Ok(GRANTED));
}

#[test]
fn a_dead_engines_receipt_holds_up_the_next_and_does_not_reach_it() {
    let relay = Relay::start().unwrap();
    let mut engine = connect(&relay);
    let asking = ask(&relay, "a");
    engine
        .answerer()
        .answer(next_change(&mut engine).0, GRANTED);
    asking.join().unwrap().unwrap();
    crash(&relay, engine);
    assert!(!relay.state.lock().granted.is_empty());
    relay.tell(Caller::default(), Event::Read { path: "a".into() });
    relay.tell(Caller::default(), Event::Applied(Receipt(1)));
    relay.await_receipts();

    let mut engine = connect(&relay);
    let read_before_it_landed = next(&mut engine);
    assert!(matches!(
        read_before_it_landed,
        Message::Event {
            is_repeat: true,
            ..
        }
    ));
    let asking = ask(&relay, "b");
    engine
        .answerer()
        .answer(next_change(&mut engine).0, Outcome::Proceed);
    assert_eq!(asking.join().unwrap(), Ok(Outcome::Proceed));
}

#[test]
fn a_change_that_crashes_two_engines_fails_alone() {
    let relay = Relay::start().unwrap();
    let mut engine = connect(&relay);
    let guilty = ask(&relay, "poison");
    next_change(&mut engine);
    assert!(!crash(&relay, engine));
    let mut engine = connect(&relay);
    next_change(&mut engine);
    let innocent = ask(&relay, "a");
    next_change(&mut engine);
    assert!(crash(&relay, engine));
    assert_eq!(guilty.join().unwrap(), Err(Outage::CrashedByChange));

    let mut engine = connect(&relay);
    engine
        .answerer()
        .answer(next_change(&mut engine).0, Outcome::Proceed);
    assert_eq!(innocent.join().unwrap(), Ok(Outcome::Proceed));
}

#[test]
fn a_grant_that_comes_too_late_is_failed_before_its_path_is_asked_about_again() {
    let relay = Relay::start().unwrap();
    let (mut engine, is_withdrawn) = (connect(&relay), AtomicBool::new(false));
    let id = thread::scope(|scope| {
        let has_left = || is_withdrawn.load(Ordering::SeqCst);
        let relay = &relay;
        let asking = scope.spawn(move || relay.ask(Caller::default(), removal("a"), &has_left));
        let (id, ..) = next_change(&mut engine);
        is_withdrawn.store(true, Ordering::SeqCst);
        assert_eq!(asking.join().unwrap(), Err(Outage::Interrupted));
        id
    });
    let again = ask(&relay, "a");
    engine.answerer().answer(id, GRANTED);
    let (id, change, _) = next_change(&mut engine);
    assert!(matches!(
        change,
        Change::Failed {
            receipt: Receipt(1),
            ..
        }
    ));
    engine.answerer().answer(id, Outcome::Fail(libc::EIO));
    engine
        .answerer()
        .answer(next_change(&mut engine).0, Outcome::Proceed);
    assert_eq!(again.join().unwrap(), Ok(Outcome::Proceed));
}
