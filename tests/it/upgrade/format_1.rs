//! State of format 1, as that release left it in the middle of three sessions' work.

use std::fs;
use std::path::{Path, PathBuf};

use leasefs_store::{Record, open_postgres, open_sqlite};

use super::{digest, restore};
use crate::database::Postgres;
use crate::harness::Repo;

const AT_HEAD: &str =
    "def f():\n    return 1\n\n\ndef g():\n    return 2\n\n\ndef h():\n    return 30\n";

/// Ann added an import and changed `f`. Ben changed `g` and a mode, made a symlink, and was refused
/// a change of `f`. Cyd committed a change of `h`, made a file and released it.
fn as_left() -> (Repo, PathBuf) {
    let policy = ("leasefs.toml", "[fleet]\nid = \"old\"\n");
    let [list, text] = [("l.py", "X = [a, b]\n"), ("l.txt", "a\nb\n")];
    let repo = Repo::new(&[
        ("m.py", AT_HEAD),
        ("run.sh", "echo hi\n"),
        policy,
        list,
        text,
    ]);
    repo.session("setup").ok(
        r"sed -i 's/1/10/; s/2/20/; 1i import os\n\n' m.py; chmod +x run.sh; ln -s m.py link.py; echo 'N = 1' > new.py",
    );
    let checkout = digest(repo.root.as_os_str().as_encoded_bytes());
    let checkout = repo.state.join("checkouts").join(checkout);
    let fleet = repo.state.join(format!("fleets/id-{}", digest(b"old")));
    restore(
        &checkout,
        "history.db",
        include_str!("../../fixtures/state/history-work-1.sql"),
    );
    restore(
        &fleet,
        "fleet.db",
        include_str!("../../fixtures/state/fleet-work-1.sql"),
    );
    fs::write(checkout.join("id"), "old:/repo").unwrap();
    (repo, fleet)
}

fn records(fleet: &Path) -> Vec<Record> {
    open_sqlite(fleet)
        .unwrap()
        .store
        .changes(0)
        .unwrap()
        .records
}

fn all_go_on(repo: &Repo) {
    let [ann, ben, cyd] = ["ann", "ben", "cyd"].map(|name| repo.session(name));
    assert_eq!([repo.held("ann"), repo.held("ben")], [["f"], ["g"]]);
    assert_eq!(repo.status()["zones"][0]["glob"], "docs/**");
    assert_eq!(ann.events("message")[0]["text"], "may I have f?");
    assert!(ben.ok("leasefs drafts --replaced").contains("m.py"));
    assert!(ann.ok("leasefs diff --session ann").contains("+import os"));

    ann.ok("leasefs commit -m f");
    let anns = format!("import os\n\n\n{}", AT_HEAD.replace('1', "10"));
    assert_eq!(ann.ok("git show HEAD:m.py"), anns);
    ben.ok("leasefs retry; leasefs undo --all");
    assert_eq!(ben.ok("git status --porcelain"), "?? new.py\n");
    assert_eq!(
        cyd.ok("leasefs commit -m new > /dev/null; git status -s"),
        ""
    );
}

#[test]
fn sessions_commit_and_undo_what_they_saved_before_the_upgrade() {
    let (repo, fleet) = as_left();
    repo.mount();
    assert!(
        repo.session("ann")
            .ok("leasefs log")
            .contains("may I have f?")
    );
    all_go_on(&repo);
    // Format 1 reads every `touch`, and stops at one that it cannot.
    let touches = records(&fleet).into_iter().filter(|it| it.kind == "touch");
    let values: Vec<_> = touches.filter_map(|it| it.value).collect();
    assert_eq!(values, ["\"format 2\""]);
}

#[test]
fn a_lease_on_what_was_one_node_holds_all_its_parts_until_they_are_committed() {
    let (repo, fleet) = as_left();
    let database = rusqlite::Connection::open(fleet.join("fleet.db")).unwrap();
    for (address, path) in [("py:l.py::X", "l.py"), ("file:l.txt", "l.txt")] {
        let like_anns = "INSERT INTO records
            SELECT kind, ?1, replace(replace(value, key, ?1), 'm.py', ?2), revision
            FROM records WHERE kind = 'lease' AND key = 'py:m.py::f'";
        assert_eq!(database.execute(like_anns, [address, path]), Ok(1));
    }
    repo.session("setup").ok("sed -i s/a/c/ l.py l.txt");
    repo.mount();
    let [ann, ben] = ["ann", "ben"].map(|name| repo.session(name));
    for path in ["l.py", "l.txt"] {
        ben.edit(path, "b", "d").refused().said("ann");
        ann.ok(&format!("git commit -qm c {path}"));
        ben.edit(path, "b", "d").succeeded();
    }
}

#[test]
fn sessions_go_on_with_the_ledger_in_postgresql() {
    let (mut repo, fleet) = as_left();
    let (postgres, name) = (Postgres::start(), format!("id-{}", digest(b"old")));
    let changed = crossbeam_channel::bounded(1).0;
    let mut store = open_postgres(&postgres.url(), &name, changed)
        .unwrap()
        .store;
    store.begin(0).unwrap();
    store.commit(&records(&fleet), &[]).unwrap();
    repo.database_url = Some(postgres.url());
    repo.mount();
    all_go_on(&repo);
}
