//! Replaced versions and refused drafts.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use leasefs_api::ids::{EntryId, TextId};
use leasefs_store::{EntryState, Filter, Journal, NewEntry};

use super::sqlite::run_sql;
use super::{at, complaint};

const DAY: i64 = 86_400;

fn save<'a>(second: i64, before: &'a str, after: &'a str) -> NewEntry<'a> {
    NewEntry {
        at: at(second),
        path: Path::new("a.py"),
        session: "alice",
        state: EntryState::Saved,
        before: Some(before.as_bytes()),
        after: Some(after.as_bytes()),
        details: "{}",
    }
}

#[test]
fn entries_survive_a_restart_and_are_found_newest_first() {
    let folder = tempfile::tempdir().unwrap();
    let odd = Path::new(OsStr::from_bytes(b"caf\xe9\n.py"));
    let (mut journal, _) = Journal::open(folder.path()).unwrap();
    journal.add(&save(1, "one", "two")).unwrap();
    journal
        .add(&NewEntry {
            session: "bob",
            state: EntryState::Refused,
            ..save(2, "two", "")
        })
        .unwrap();
    journal
        .add(&NewEntry {
            path: odd,
            before: None,
            ..save(3, "", "two")
        })
        .unwrap();
    drop(journal);

    let (mut journal, _) = Journal::open(folder.path()).unwrap();
    let ids = |filter| -> Vec<u64> {
        journal
            .find(&filter)
            .unwrap()
            .iter()
            .map(|entry| entry.id.0)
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
            states: &[EntryState::Refused, EntryState::Partial],
            ..Filter::default()
        }),
        [2]
    );

    let created = journal.get(EntryId(3)).unwrap().unwrap();
    assert_eq!(
        (&*created.path, created.before, created.at),
        (odd, None, at(3))
    );
    assert_eq!(journal.text(created.after.unwrap()).unwrap(), b"two");
    journal.set_state(EntryId(2), EntryState::Retried).unwrap();
    let emptied = journal.get(EntryId(2)).unwrap().unwrap();
    assert_eq!(emptied.state, EntryState::Retried);
    assert_eq!(journal.text(emptied.after.unwrap()).unwrap(), b"");

    journal.remove(&[EntryId(3)]).unwrap();
    assert!(journal.get(EntryId(3)).unwrap().is_none());
    assert_eq!(
        journal.add(&save(4, "two", "three")).unwrap().id.0,
        4,
        "an id is never used twice"
    );
}

#[test]
fn old_entries_go_but_a_text_still_in_use_stays() {
    let folder = tempfile::tempdir().unwrap();
    let (mut journal, _) = Journal::open(folder.path()).unwrap();
    for _ in 0..100 {
        journal.add(&save(0, "old", "shared")).unwrap();
    }
    journal.add(&save(2 * DAY, "shared", "new")).unwrap();
    assert!(journal.prune(at(31 * DAY), [].into_iter()).unwrap());
    assert_eq!(journal.find(&Filter::default()).unwrap().len(), 1);
    assert_eq!(journal.text(TextId::of(b"shared")).unwrap(), b"shared");
    assert!(complaint(journal.text(TextId::of(b"old"))).contains("no longer kept"));
}

#[test]
fn a_damaged_text_is_never_handed_back() {
    let folder = tempfile::tempdir().unwrap();
    let (mut journal, _) = Journal::open(folder.path()).unwrap();
    journal.add(&save(0, "one", "two")).unwrap();
    run_sql(
        &folder.path().join("history.db"),
        "UPDATE texts SET content = 3 - content",
    );
    assert!(complaint(journal.text(TextId::of(b"one"))).contains("damaged"));
}

#[test]
fn format_1_stays_readable() {
    let folder = tempfile::tempdir().unwrap();
    run_sql(
        &folder.path().join("history.db"),
        include_str!("../../fixtures/state/history-1.sql"),
    );
    let (mut journal, warnings) = Journal::open(folder.path()).unwrap();
    assert!(warnings.is_empty());
    let draft = journal.get(EntryId(1)).unwrap().unwrap();
    assert_eq!(
        (draft.state, &*draft.path),
        (EntryState::Refused, Path::new("a.py"))
    );
    assert_eq!(journal.text(draft.after.unwrap()).unwrap(), b"draft");
    assert_eq!(journal.add(&save(11, "draft", "next")).unwrap().id.0, 2);
}
