//! What every store must do. Each test runs against SQLite and against PostgreSQL.

use std::thread;

use jiff::Timestamp;
use leasefs_api::{Figure, Kind, LogEntry, LogQuery, Party, Scope};
use leasefs_store::{Connection, Record, StoreError, open_postgres, open_sqlite};

use super::{at, patiently, record, write};
use crate::database::Postgres;

/// Connects one more daemon to the named fleet.
type Join<'a> = &'a (dyn Fn(&str) -> Connection + Sync);

macro_rules! on_both {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use super::*;

            #[test]
            fn sqlite() {
                let home = tempfile::tempdir().unwrap();
                $test(&|fleet| open_sqlite(&home.path().join(fleet)).unwrap());
            }

            #[test]
            fn postgres() {
                let postgres = Postgres::start();
                let (changed, _) = crossbeam_channel::bounded(1);
                $test(&|fleet| open_postgres(&postgres.url(), fleet, changed.clone()).unwrap());
            }
        }
    )*};
}

on_both!(
    peers_see_changes_and_other_fleets_do_not,
    a_reader_too_far_behind_or_ahead_starts_afresh,
    writers_take_turns,
    any_text_survives,
    the_log_is_selected_and_counted,
    pruning_takes_only_old_entries_of_one_fleet,
    counts_are_exact_wherever_the_edges_fall,
);

fn peers_see_changes_and_other_fleets_do_not(join: Join) {
    let (mut alice, mut bob, mut stranger) = (join("a"), join("a"), join("b"));
    assert_eq!(write(&mut alice, &[record("f", Some("1"))], &[]), 1);
    let first = bob.store.changes(0).unwrap();
    assert_eq!((first.revision, first.complete), (1, true));
    assert_eq!(first.records, [record("f", Some("1"))]);
    assert!(first.now.duration_until(Timestamp::now()).as_secs().abs() < 600);

    assert_eq!(write(&mut alice, &[], &[]), 1);
    let idle = bob.store.changes(1).unwrap();
    assert_eq!(
        (idle.revision, idle.complete, idle.records),
        (1, false, vec![])
    );

    write(
        &mut alice,
        &[record("f", Some("2")), record("f", None)],
        &[],
    );
    let next = bob.store.changes(1).unwrap();
    assert_eq!(
        (next.complete, next.records),
        (false, vec![record("f", None)])
    );
    assert_eq!(bob.store.changes(0).unwrap().records, []);
    assert_eq!(stranger.store.changes(0).unwrap().revision, 0);
    assert!(
        bob.store
            .commit(&[record("f", Some("no lock"))], &[])
            .is_err()
    );
}

fn a_reader_too_far_behind_or_ahead_starts_afresh(join: Join) {
    let mut daemon = join("a");
    write(
        &mut daemon,
        &[record("kept", Some("1")), record("gone", Some("1"))],
        &[],
    );
    while write(&mut daemon, &[record("other", None)], &[]) < 10 {}
    write(&mut daemon, &[record("gone", None)], &[]);
    while write(&mut daemon, &[record("other", None)], &[]) < 2048 {}

    for since in [1, 2049, u64::MAX] {
        let update = daemon.store.changes(since).unwrap();
        assert!(update.complete);
        assert_eq!(update.records, [record("kept", Some("1"))]);
    }
    let recent = daemon.store.changes(1024).unwrap();
    assert_eq!(
        (recent.complete, recent.records),
        (false, vec![record("other", None)])
    );
}

fn writers_take_turns(join: Join) {
    let count_once = |daemon: &mut Connection| -> Result<u64, StoreError> {
        let seen = daemon
            .store
            .begin(0)?
            .records
            .pop()
            .and_then(|record| record.value);
        let next = seen.map_or(0, |count| count.parse::<u32>().unwrap()) + 1;
        let counter = record("counter", Some(&next.to_string()));
        Ok(daemon
            .store
            .commit(&[counter], &[LogEntry::default()])
            .unwrap())
    };
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let mut daemon = join("a");
                for _ in 0..100 {
                    patiently(|| count_once(&mut daemon));
                }
            });
        }
    });
    let mut daemon = join("a");
    assert_eq!(
        daemon.store.changes(0).unwrap().records,
        [record("counter", Some("400"))]
    );
    let log = daemon
        .log
        .entries(&LogQuery {
            limit: 1000,
            ..LogQuery::default()
        })
        .unwrap();
    assert!(log.iter().map(|entry| entry.id).eq(1..=400));
}

fn any_text_survives(join: Join) {
    let mut daemon = join("it's; --");
    let long: String = (0..400u32)
        .map(|n| blake3::hash(&n.to_le_bytes()).to_string())
        .collect();
    let text = format!("'); DROP TABLE records; --\0\n\\é{long}");
    let records = [Record {
        kind: "\0".into(),
        key: text.clone(),
        value: Some(text.clone()),
    }];
    let entry = LogEntry {
        id: 1,
        kind: Kind::Collision,
        node_id: Some(text.clone()),
        detail: text,
        ..LogEntry::default()
    };
    write(&mut daemon, &records, std::slice::from_ref(&entry));
    assert_eq!(daemon.store.changes(0).unwrap().records, records);
    let query = LogQuery {
        limit: 1,
        ..LogQuery::default()
    };
    assert_eq!(daemon.log.entries(&query).unwrap(), [entry]);
}

fn the_log_is_selected_and_counted(join: Join) {
    let (mut daemon, mut stranger) = (join("a"), join("b"));
    let prevented = Figure::CollisionsPrevented;
    let collision = |second, node: &str| LogEntry {
        at: at(second),
        kind: Kind::Collision,
        figure: Some(prevented),
        node_id: Some(node.into()),
        ..LogEntry::default()
    };
    let log = [
        collision(10, "f"),
        LogEntry {
            kind: Kind::Edit,
            figure: Some(Figure::EditsCoordinated),
            ..collision(15, "f")
        },
        collision(20, "g"),
        collision(29, "g"),
        LogEntry {
            simulated: true,
            ..collision(29, "f")
        },
        collision(30, "h"),
    ];
    write(&mut stranger, &[], &log);
    write(&mut daemon, &[], &log);

    let mut ids = |after, since: Option<i64>, figure, limit| -> Vec<u64> {
        let query = LogQuery {
            after,
            since: since.map(at),
            figure,
            limit,
            ..LogQuery::default()
        };
        daemon
            .log
            .entries(&query)
            .unwrap()
            .iter()
            .map(|entry| entry.id)
            .collect()
    };
    assert_eq!(ids(None, None, None, 2), [5, 6]);
    assert_eq!(ids(Some(1), None, None, 2), [2, 3]);
    assert_eq!(ids(None, Some(29), None, 9), [4, 5, 6]);
    assert_eq!(ids(None, None, Some(prevented), 3), [3, 4, 6]);
    assert_eq!(ids(Some(1), None, Some(prevented), 2), [3, 4]);

    let said = |by: &str, to: &str, detail: &str| {
        let party = |session: &str| Party {
            session: session.into(),
            ..Party::default()
        };
        LogEntry {
            agent: Some(party(by)),
            peer_agent: Some(party(to)),
            detail: detail.into(),
            ..LogEntry::default()
        }
    };
    let talk = [
        said("ann", "o'b", "Éa \"100%\""),
        said("o'b", "ann", "Two"),
        said("ann-2", "cy", "two"),
        said("ann-2", "cy", "ann"),
    ];
    write(&mut daemon, &[], &talk);
    let mut found = |session: Option<&str>, search: &str, after, before, limit| -> Vec<u64> {
        let scope = Scope {
            session: session.map(str::to_owned),
            search: search.into(),
        };
        let query = LogQuery {
            after,
            before,
            scope,
            limit,
            ..LogQuery::default()
        };
        let entries = daemon.log.entries(&query).unwrap();
        entries.iter().map(|entry| entry.id).collect()
    };
    assert_eq!(found(Some("ann"), "", None, None, 1), [8]);
    assert_eq!(found(Some("ann"), "", None, Some(8), 9), [7]);
    assert_eq!(found(Some("cy"), "", Some(0), None, 1), [9]);
    assert_eq!(found(Some("o'b"), "ÉA \"100%", None, None, 9), [7]);
    assert_eq!(found(None, "TWO", None, None, 9), [8, 9]);
    assert!(found(None, "detail", None, None, 2).is_empty());

    let log = &mut daemon.log;
    assert_eq!(
        log.counts(prevented, &[0, 10, 20, 30].map(at)).unwrap(),
        [0, 1, 2]
    );
    assert_eq!(
        log.counts(prevented, &[Timestamp::MIN, Timestamp::MAX])
            .unwrap(),
        [4]
    );
    assert!(log.counts(prevented, &[]).unwrap().is_empty());
    assert_eq!(log.hotspots(at(0), 2).unwrap(), [("g".to_owned(), 2)]);
    assert_eq!(
        log.hotspots(at(11), 1).unwrap(),
        [("g".to_owned(), 2), ("h".to_owned(), 1)]
    );
}

fn counts_are_exact_wherever_the_edges_fall(join: Join) {
    let mut daemon = join("a");
    let figure = Figure::EditsCoordinated;
    for second in (0..600).rev() {
        let entry = LogEntry {
            at: at(second),
            figure: Some(figure),
            ..LogEntry::default()
        };
        write(&mut daemon, &[], &[entry]);
    }
    let edges = [0, 60, 61, 119, 121, 121, 300, 541, 9000].map(at);
    assert_eq!(
        daemon.log.counts(figure, &edges).unwrap(),
        [60, 1, 58, 2, 0, 179, 241, 59]
    );
}

fn pruning_takes_only_old_entries_of_one_fleet(join: Join) {
    let (mut daemon, mut stranger) = (join("a"), join("b"));
    let log = [10, 20, 30].map(|second| LogEntry {
        at: at(second),
        ..LogEntry::default()
    });
    write(&mut daemon, &[], &log);
    write(&mut stranger, &[], &log);
    assert!(daemon.store.prune_log(at(20)).unwrap());
    let kept = |connection: &mut Connection| -> Vec<Timestamp> {
        let query = LogQuery {
            limit: 10,
            ..LogQuery::default()
        };
        let entries = connection.log.entries(&query).unwrap();
        entries.iter().map(|entry| entry.at).collect()
    };
    assert_eq!(kept(&mut daemon), [at(20), at(30)]);
    assert_eq!(kept(&mut stranger).len(), 3);
}
