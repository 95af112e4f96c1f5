//! `leasefs purge` leaves nothing of a secret, and takes nothing else.

use crate::database::Postgres;
use crate::harness::{Repo, SHOP, Saver};
use crate::shop::*;

/// It does not compress, so it shows in a database's bytes if it is there.
const SECRET: &str = "zQ8xK3vJ9wB2nM7pT4gY6hD1";

fn files_with_the_secret(repo: &Repo) -> String {
    repo.run_outside(&format!("grep -rlF {SECRET} state"))
        .stdout
}

#[test]
fn a_secret_leaves_the_history_the_drafts_and_the_disk() {
    let repo = Repo::mounted(&[(FILE, SHOP), ("other.py", "A = 1\n")]);
    let (ann, ben) = sessions(&repo);
    ann.ok("git worktree add -q _second");
    ann.clone()
        .in_folder("_second")
        .save("n.py", "N = 1\n")
        .succeeded();
    ben.edit("other.py", "1", "2").succeeded();
    let old_copy = ben.read(FILE);
    ann.clone()
        .saving_by(Saver::TempAndRename)
        .edit(FILE, "hello", SECRET)
        .succeeded();
    repo.session("cat")
        .edit(FILE, SECRET, &SECRET.repeat(2))
        .refused();
    ann.ok("leasefs undo --all");
    edit(&ann, FSUM).succeeded();
    ann.ok("leasefs release");
    assert_ne!(files_with_the_secret(&repo), "");

    ann.run("leasefs purge shop.py").exited(3).said("person");
    repo.person("leasefs purge .").exited(1).said("folder");
    repo.person("leasefs purge shop.py")
        .succeeded()
        .said("Deleted");
    assert_eq!(files_with_the_secret(&repo), "");
    let shown = "leasefs why; for id in $(seq 20); do leasefs drafts $id --text; leasefs drafts $id; done; true";
    assert!(!repo.session("cat").ok(shown).contains(SECRET));
    repo.person("leasefs purge shop.py")
        .succeeded()
        .said("keeps no versions");

    ben.save(FILE, old_copy.replace("hello", "hi"));
    assert!(
        repo.text(FILE).contains(FSUM.1),
        "an old copy undoes nothing"
    );
    // Nothing shows any more which changes they have seen, so each may be told of them once.
    for (session, change) in [(&ben, ("paid", "sold")), (&ann, TWICE)] {
        if edit(session, change).code != 0 {
            edit(session, change).succeeded();
        }
    }
    repo.unmount();
    repo.mount();
    ann.ok("leasefs commit -m Mine");
    assert_eq!(ann.ok("git show HEAD:shop.py"), with(&[FSUM, TWICE]));
    ben.ok("leasefs undo other.py");
    assert_eq!(repo.text("other.py"), "A = 1\n");
}

#[test]
fn the_way_back_from_a_discard_deletes_nothing_after_a_purge() {
    let repo = Repo::shop("");
    let ann = repo.session("ann");
    ann.edit(FILE, "hello", SECRET).succeeded();
    let undone = ann.ok("leasefs undo --all");
    let way_back = undone.split('`').nth(1).unwrap();
    repo.person("leasefs purge shop.py").succeeded();
    ann.run(way_back).exited(1).said("there is no draft");
    assert_eq!(repo.text(FILE), SHOP);
}

#[test]
fn the_other_files_of_a_discard_come_back_after_a_purge() {
    for (secret, other) in [("a.py", "b.py"), ("b.py", "a.py")] {
        let repo = Repo::shop("");
        let ann = repo.session("ann");
        ann.ok(&format!(
            "echo 'A = 1' > {other}; echo 'KEY = \"{SECRET}\"' > {secret}"
        ));
        let undone = ann.ok("leasefs undo --all");
        repo.person(&format!("leasefs purge {secret}")).succeeded();
        ann.ok(undone.split('`').nth(1).unwrap());
        assert_eq!(ann.ok("cat ?.py"), "A = 1\n");
    }
}

#[test]
fn a_paragraph_that_was_named_after_the_secret_leaves_postgres() {
    let postgres = Postgres::start();
    let mut repo = Repo::new(&[
        ("leasefs.toml", "fleet.id = 'team'"),
        ("notes.txt", "Notes\n"),
    ]);
    repo.database_url = Some(postgres.url());
    repo.mount();
    let ann = repo.session("ann");
    ann.ok(&format!(
        "printf '\\n{SECRET}\\n' >> notes.txt && leasefs status"
    ));
    let rows = || {
        postgres.sql(&format!(
        "SELECT count(*) FROM (SELECT entry FROM leasefs.log UNION ALL SELECT key || coalesce(value, '') FROM leasefs.records) t
         WHERE position('{SECRET}' IN entry) > 0"
    ))
    };
    assert_ne!(rows().trim(), "0");
    ann.ok("leasefs undo --all");
    repo.person("leasefs purge notes.txt").succeeded();
    assert_eq!(rows().trim(), "0");
    ann.edit("notes.txt", "Notes", "More notes").succeeded();
}

#[test]
fn a_file_that_was_moved_and_then_deleted_is_purged_under_both_names() {
    let repo = Repo::shop("");
    let ann = repo.session("ann");
    ann.ok(&format!("echo {SECRET} > key.txt && leasefs status"));
    repo.unmount();
    repo.mount();
    ann.ok("mv key.txt secret.txt && leasefs status && rm secret.txt");
    assert_ne!(files_with_the_secret(&repo), "");
    repo.person("leasefs purge secret.txt").succeeded();
    assert_eq!(files_with_the_secret(&repo), "");
}
