//! Replaced versions and refused drafts.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use leasefs::store::{Fate, Filter, History, NewEntry, TextId};

use super::sqlite::run_sql;
use super::{at, complaint};

const DAY: i64 = 86_400;

fn save<'a>(second: i64, before: &'a str, after: &'a str) -> NewEntry<'a> {
    NewEntry {
        at: at(second),
        path: Path::new("a.py"),
        session: "alice",
        fate: Fate::Saved,
        before: Some(before.as_bytes()),
        after: Some(after.as_bytes()),
        note: "{}",
    }
}

#[test]
fn entries_survive_a_restart_and_are_found_newest_first() {
    let folder = tempfile::tempdir().unwrap();
    let odd = Path::new(OsStr::from_bytes(b"caf\xe9\n.py"));
    let (history, _) = History::open(folder.path()).unwrap();
    history.add(&save(1, "one", "two")).unwrap();
    history
        .add(&NewEntry {
            session: "bob",
            fate: Fate::Refused,
            ..save(2, "two", "")
        })
        .unwrap();
    history
        .add(&NewEntry {
            path: odd,
            before: None,
            ..save(3, "", "two")
        })
        .unwrap();
    drop(history);

    let (history, _) = History::open(folder.path()).unwrap();
    let ids = |filter| -> Vec<u64> {
        history
            .find(&filter)
            .unwrap()
            .iter()
            .map(|entry| entry.id)
            .collect()
    };
    assert_eq!(ids(Filter::default()), [3, 2, 1]);
    assert_eq!(
        ids(Filter {
            path: Some(odd),
            ..Filter::default()
        }),
        [3]
    );
    assert_eq!(
        ids(Filter {
            session: Some("alice"),
            limit: 1,
            ..Filter::default()
        }),
        [3]
    );
    assert_eq!(
        ids(Filter {
            since: Some(at(2)),
            ..Filter::default()
        }),
        [3, 2]
    );
    assert_eq!(
        ids(Filter {
            fates: &[Fate::Refused, Fate::Partial],
            ..Filter::default()
        }),
        [2]
    );

    let created = history.get(3).unwrap().unwrap();
    assert_eq!(
        (&*created.path, created.before, created.at),
        (odd, None, at(3))
    );
    assert_eq!(history.text(&created.after.unwrap()).unwrap(), b"two");
    history.set_fate(2, Fate::Retried).unwrap();
    let emptied = history.get(2).unwrap().unwrap();
    assert_eq!(emptied.fate, Fate::Retried);
    assert_eq!(history.text(&emptied.after.unwrap()).unwrap(), b"");

    history.remove(3).unwrap();
    assert!(history.get(3).unwrap().is_none());
    assert_eq!(
        history.add(&save(4, "two", "three")).unwrap(),
        4,
        "an id is never used twice"
    );
}

#[test]
fn old_entries_go_but_a_text_still_in_use_stays() {
    let folder = tempfile::tempdir().unwrap();
    let (history, _) = History::open(folder.path()).unwrap();
    for _ in 0..100 {
        history.add(&save(0, "old", "shared")).unwrap();
    }
    history.add(&save(2 * DAY, "shared", "new")).unwrap();
    history.maintain(at(31 * DAY)).unwrap();
    assert_eq!(history.find(&Filter::default()).unwrap().len(), 1);
    assert_eq!(history.text(&TextId::of(b"shared")).unwrap(), b"shared");
    assert!(complaint(history.text(&TextId::of(b"old"))).contains("no longer kept"));
}

#[test]
fn a_damaged_text_is_never_handed_back() {
    let folder = tempfile::tempdir().unwrap();
    let (history, _) = History::open(folder.path()).unwrap();
    history.add(&save(0, "one", "two")).unwrap();
    run_sql(
        &folder.path().join("history.db"),
        "UPDATE texts SET content = 3 - content",
    );
    assert!(complaint(history.text(&TextId::of(b"one"))).contains("damaged"));
}

#[test]
fn format_1_stays_readable() {
    let folder = tempfile::tempdir().unwrap();
    run_sql(
        &folder.path().join("history.db"),
        include_str!("../../fixtures/state/history-1.sql"),
    );
    let (history, warnings) = History::open(folder.path()).unwrap();
    assert!(warnings.is_empty());
    let draft = history.get(1).unwrap().unwrap();
    assert_eq!(
        (draft.fate, &*draft.path),
        (Fate::Refused, Path::new("a.py"))
    );
    assert_eq!(history.text(&draft.after.unwrap()).unwrap(), b"draft");
    assert_eq!(history.add(&save(11, "draft", "next")).unwrap(), 2);
}
