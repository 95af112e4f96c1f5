use std::collections::VecDeque;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use leasefs_host::sessions::Programs;
use leasefs_mount::protocol::{Change, Event, Outcome, Request, VERSION};

use super::*;

const LONG: Duration = Duration::from_secs(60);

fn linked() -> (FrontEnd, Notices, EngineEnd) {
    let (front, mut notices, [input, output]) = FrontEnd::open().unwrap();
    let startup = Startup {
        root: OsStr::from_bytes(b"/not \xff UTF-8").into(),
        mount_point: "/at".into(),
        backing: "/backing".into(),
        state_home: "/state".into(),
        front_pid: 7,
        is_restart: true,
    };
    front.greet(&startup).unwrap();
    let (engine, heard) = EngineEnd::over(input, output).unwrap();
    assert_eq!(heard.root, startup.root);
    assert_eq!(notices.version(LONG).unwrap(), Some(VERSION));
    (front, notices, engine)
}

fn read(caller: &Caller, path: &str) -> Message {
    Message::Event {
        caller: caller.clone(),
        event: Event::Read { path: path.into() },
        is_repeat: false,
    }
}

fn request(id: u64, bytes: Vec<u8>) -> Message {
    Message::Change {
        id: Some(ChangeId(id)),
        caller: Caller::default(),
        change: Change::Request {
            request: Request::Control(bytes),
            turns: Vec::new(),
        },
        is_repeat: false,
    }
}

#[test]
fn a_program_arrives_once_with_its_ancestors() {
    let (front, _, mut engine) = linked();
    let caller = Caller {
        program: Programs::default().of_thread(std::process::id()),
        ..Caller::default()
    };
    let reads = || [read(&caller, "a"), read(&caller, "b")].into();
    assert!(front.send(reads, None).unwrap());
    let [first, second] = [(); 2].map(|()| match engine.receive(LONG).unwrap() {
        Some(Message::Event { caller, .. }) => caller.program.unwrap(),
        other => panic!("{other:?}"),
    });
    assert!(Arc::ptr_eq(&first, &second));
    let sent = caller.program.unwrap();
    let [sent, heard] = [&sent, &first].map(|program| program.lineage().map(|elder| &elder.stat));
    assert!(sent.eq(heard));
    assert!(engine.receive(Duration::ZERO).unwrap().is_none());
}

#[test]
fn only_unstored_reads_are_repeated() {
    let (front, mut notices, mut engine) = linked();
    let reads = ["a", "b"].map(|path| read(&Caller::default(), path));
    front.send(|| reads.into(), None).unwrap();
    engine.receive(LONG).unwrap();
    engine.reads_stored();
    assert_eq!(notices.next(LONG).unwrap(), Some(Notice::ReadsStored(1)));
    front.forget_reads(1);
    assert!(matches!(
        &front.take_unstored_reads()[..],
        [Message::Event { event: Event::Read { path, .. }, is_repeat: true, .. }] if path == "b"
    ));
}

#[test]
fn an_engine_that_does_not_read_blocks_no_sender_and_later_gets_everything() {
    let (front, _, mut engine) = linked();
    let large = vec![7; 5 << 20];
    let send = |message| front.send(VecDeque::new, Some(&message)).unwrap();
    assert!(send(request(1, large.clone())));
    assert!(!send(request(2, Vec::new())));
    let serving = thread::spawn(move || {
        let Some(Message::Change {
            id: Some(id),
            change: Change::Request { request, .. },
            ..
        }) = engine.receive(LONG).unwrap()
        else {
            panic!("it is no request");
        };
        let Request::Control(bytes) = request else {
            panic!("it is another request");
        };
        engine.answerer().answer(ChangeId(9), Outcome::Proceed);
        engine.answerer().answer(id, Outcome::Reply(bytes));
        engine.receive(LONG).unwrap_err().kind()
    });
    assert!(front.flush(LONG).unwrap());
    let outcome = |id| front.outcome(ChangeId(id), LONG).unwrap();
    assert!(outcome(1) == Some(Outcome::Reply(large)));
    assert_eq!(outcome(9), Some(Outcome::Proceed));
    front.close();
    assert_eq!(serving.join().unwrap(), ErrorKind::UnexpectedEof);
}

#[test]
fn an_engine_at_long_work_is_heard_and_an_idle_one_sends_nothing() {
    let (front, _notices, mut engine) = linked();
    let listen = || {
        assert_eq!(front.outcome(ChangeId(1), Duration::ZERO).unwrap(), None);
        front.heard()
    };
    let (period, start) = (engine_end::HEARTBEAT_PERIOD, front.heard());
    assert!(engine.receive(period).unwrap().is_none());
    engine.answerer().note_progress();
    assert_eq!(listen(), start);

    thread::sleep(period);
    engine.answerer().note_progress();
    assert!(listen() > start);
}
