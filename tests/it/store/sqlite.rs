//! What only files can do: be damaged, be locked, or come from another release.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use leasefs_api::{Figure, Kind, LogEntry, LogQuery};
use leasefs_store::{Connection, StoreError, open_sqlite};

use super::{at, complaint, record, write};

pub fn run_sql(file: &Path, script: &str) {
    rusqlite::Connection::open(file)
        .unwrap()
        .execute_batch(script)
        .unwrap();
}

pub fn holds_the_format_1_fleet(mut daemon: Connection) {
    assert!(daemon.warnings.is_empty());
    let update = daemon.store.changes(0).unwrap();
    assert_eq!(
        (update.revision, update.records),
        (2, vec![record("f", Some("{}"))])
    );
    let log = daemon
        .log
        .entries(&LogQuery {
            limit: 9,
            ..LogQuery::default()
        })
        .unwrap();
    assert_eq!((log[0].kind, log[0].at), (Kind::Collision, at(10)));
    let counts = daemon
        .log
        .counts(Figure::CollisionsPrevented, &[at(0), at(60)]);
    assert_eq!(counts.unwrap(), [1]);
    assert_eq!(write(&mut daemon, &[record("f", None)], &log), 3);
    assert_eq!(daemon.store.changes(0).unwrap().records, []);
}

#[test]
fn format_1_stays_readable() {
    let folder = tempfile::tempdir().unwrap();
    run_sql(
        &folder.path().join("fleet.db"),
        include_str!("../../fixtures/state/fleet-1.sql"),
    );
    holds_the_format_1_fleet(open_sqlite(folder.path()).unwrap());
}

#[test]
fn a_newer_format_is_refused_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("fleet.db");
    run_sql(&file, "PRAGMA user_version = 99");
    let before = fs::read(&file).unwrap();
    assert!(complaint(open_sqlite(folder.path())).contains("upgrade leasefs"));
    assert_eq!(fs::read(&file).unwrap(), before);
}

#[test]
fn a_file_that_is_no_database_is_set_aside() {
    let folder = tempfile::tempdir().unwrap();
    let rubbish = "rubbish ".repeat(1000);
    fs::write(folder.path().join("fleet.db"), &rubbish).unwrap();
    let mut daemon = open_sqlite(folder.path()).unwrap();
    let kept = daemon.warnings[0]
        .split(' ')
        .find(|word| word.contains(".damaged-"));
    assert_eq!(fs::read_to_string(kept.unwrap()).unwrap(), rubbish);
    assert_eq!(write(&mut daemon, &[record("f", Some("1"))], &[]), 1);
}

#[test]
fn damage_found_later_is_set_aside_by_the_next_mount_and_running_peers_follow() {
    let folder = tempfile::tempdir().unwrap();
    let open = || open_sqlite(folder.path()).unwrap();
    write(
        &mut open(),
        &[record("old", Some("1"))],
        &vec![LogEntry::default(); 1000],
    );
    let file = fs::File::options()
        .write(true)
        .open(folder.path().join("fleet.db"))
        .unwrap();
    file.write_all_at(&[0xff; 4096], file.metadata().unwrap().len() - 4096)
        .unwrap();
    drop(file);

    let mut running = open();
    let everything = LogQuery {
        limit: 1000,
        ..LogQuery::default()
    };
    assert!(complaint(running.log.entries(&everything)).contains("leasefs mount"));
    let mut remounted = open();
    assert_eq!(remounted.warnings.len(), 1);
    write(&mut remounted, &[record("new", Some("1"))], &[]);
    let update = running.store.changes(1).unwrap();
    assert_eq!(
        (update.complete, update.records),
        (true, vec![record("new", Some("1"))])
    );
    assert_eq!(running.log.entries(&everything).unwrap(), []);
}

#[test]
fn a_stopped_daemon_delays_peers_for_a_bounded_time() {
    let folder = tempfile::tempdir().unwrap();
    let [mut stopped, mut peer] = [(); 2].map(|()| open_sqlite(folder.path()).unwrap());
    stopped.store.begin(0).unwrap();
    assert!(peer.store.changes(0).is_ok());
    assert!(matches!(
        peer.store.begin(0),
        Err(StoreError::Unreachable(_))
    ));
    drop(stopped);
    assert!(peer.store.begin(0).is_ok());
}
