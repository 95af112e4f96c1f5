//! State of format 2. `fixtures/state/format-2/make` shows what each of its six sessions did.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use super::{digest, restore};
use crate::database::Postgres;
use crate::harness::Repo;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/state/format-2");

fn fixture(name: &str) -> String {
    fs::read_to_string(format!("{FIXTURES}/{name}")).unwrap()
}

fn fleet_folder(repo: &Repo) -> PathBuf {
    repo.state.join(format!("fleets/id-{}", digest(b"old")))
}

fn as_left(history: &str) -> Repo {
    let repo = Repo::new(&[]);
    repo.session("setup").env("FIXTURES", FIXTURES).ok(
        r#"set -e; rm -rf .git .gitignore; git init -qb main
        git fast-import --quiet < "$FIXTURES/repository.fast-export"; git reset -q --hard
        stash=$(git rev-parse refs/stash); git update-ref -d refs/stash; git stash store $stash
        git apply "$FIXTURES/tree.patch"; cp -r "$FIXTURES/leasefs-sent" .git/"#,
    );
    let checkout = digest(repo.root.as_os_str().as_encoded_bytes());
    let checkout = repo.state.join("checkouts").join(checkout);
    restore(&checkout, "history.db", &fixture(history));
    fs::write(checkout.join("id"), "old:/repo").unwrap();
    repo
}

fn owners(repo: &Repo) -> Vec<String> {
    let status = repo.status();
    let line = |work: &Value| {
        let files = work["files"].as_array().unwrap().iter();
        let files: Vec<_> = files.map(|it| it["path"].as_str().unwrap()).collect();
        format!("{}: {}", work["session"].as_str().unwrap(), files.join(" "))
    };
    status["work"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect()
}

fn all_go_on(repo: &Repo) {
    let [ann, ben, cyd, dee, eve, fay] =
        ["ann", "ben", "cyd", "dee", "eve", "fay"].map(|name| repo.session(name));
    let expected = [
        "ann: m.py",
        "ben: gone.py link.py m.py run.sh",
        "cyd: login.py",
        "eve: made.py new.py old.py",
    ];
    assert_eq!(owners(repo), expected);
    assert_eq!(repo.held("ann"), ["f", "h"]);
    assert_eq!(repo.status()["zones"][0]["glob"], "docs/**");
    assert_eq!(ann.events("message")[0]["text"], "may I have f?");
    assert!(ann.ok("leasefs log").contains("may I have f?"));
    assert!(ben.ok("leasefs drafts 7").contains("return 11"));

    // Without the record of what was sent, this would conflict with the branch.
    cyd.ok("leasefs commit --branch login -m again");
    let login = "def login():\n    a = 1\n    b = 3\n    return a\n";
    assert_eq!(cyd.ok("git show login:login.py"), login);

    ann.ok("leasefs commit -m ann");
    let anns = "import os\n\n\ndef f():\n    return 10\n\n\ndef g():\n    return 2\n\n\ndef h():\n    return 30\n";
    assert_eq!(ann.ok("git show HEAD:m.py"), anns);
    ben.ok("leasefs undo --all");
    eve.ok("leasefs commit -m eve");
    assert_eq!(eve.ok("git status --porcelain"), " M login.py\n");

    dee.ok("git stash pop");
    fay.ok("leasefs retry 17");
    assert_eq!(
        owners(repo),
        ["cyd: login.py", "dee: stashed.py", "fay: undone.py"]
    );
}

#[test]
fn sessions_go_on_with_their_work_a_sent_branch_and_a_stash() {
    let repo = as_left("history.sql");
    restore(&fleet_folder(&repo), "fleet.db", &fixture("fleet.sql"));
    repo.mount();
    all_go_on(&repo);
    // Format 2 reads every `counter`, and stops at one that it cannot.
    let mut store = leasefs_store::open_sqlite(&fleet_folder(&repo))
        .unwrap()
        .store;
    let records = store.changes(0).unwrap().records;
    let fence = records
        .iter()
        .find(|it| it.kind == "counter" && it.key == "format");
    assert_eq!(fence.unwrap().value.as_deref(), Some("\"format 3\""));
}

#[test]
fn sessions_go_on_with_the_ledger_in_postgresql() {
    let (mut repo, postgres) = (as_left("postgres-history.sql"), Postgres::start());
    // `"2026-` becomes `"2126-`, so that no lease has run out.
    postgres.sql(&fixture("postgres.sql").replace("22323032362d", "22323132362d"));
    repo.database_url = Some(postgres.url());
    repo.mount();
    all_go_on(&repo);
}
