//! What is shown, and what is held, after one session has changed a great many files.

use crate::harness::{Repo, Session};
use crate::shop::sessions;

const FILES: usize = 600;

fn copy_in_many(session: &Session) {
    session.ok(&format!(
        "mkdir ../made && for n in $(seq {FILES}); do echo \"def f$n(): return $n\" > ../made/m$n.py; done
         cp -r ../made ."
    ));
}

#[test]
fn one_files_saves_do_not_pile_up_for_whoever_asks_next() {
    let repo = Repo::mounted(&[]);
    let (ann, ben) = sessions(&repo);
    // Beside a bulk change, nothing is booked in a pause.
    copy_in_many(&ann);
    ann.ok("for n in $(seq 40); do echo \"def busy(): return $n\" > z.py; done");
    let shown = ben.ok("leasefs status");
    assert!(shown.contains("z.py::busy"), "{shown}");
}

#[test]
fn the_files_of_a_bulk_change_are_held_whole_until_a_peer_comes_to_one() {
    let repo = Repo::mounted(&[("own.py", "def mine():\n    return 1\n")]);
    let (ann, ben) = sessions(&repo);
    let printed = ben.ok("leasefs workspace add cy");
    let cy = repo
        .session("cy")
        .in_folder(printed.lines().last().unwrap());
    copy_in_many(&ann);
    ben.edit("own.py", "1", "2").succeeded();

    for status in ["leasefs status", "cat .leasefs/status"] {
        let shown = ben.ok(status);
        assert!(shown.contains("own.py::mine"), "{shown}");
        assert!(shown.contains("file:made/m1.py"), "{shown}");
    }
    ben.run("mv made moved").refused().said("ann");
    for n in [1, FILES / 2, FILES] {
        let refused = ben.edit(&format!("made/m{n}.py"), "return", "yield");
        refused.refused().said("ann");
    }
    cy.run("mkdir made && echo 'def f7(): pass' > made/m7.py")
        .refused()
        .said("held by ann");

    let held = repo.held("ann");
    assert_eq!(held.len(), FILES);
    assert!(held.contains(&"f7".to_owned()) && held.contains(&"file:made/m8.py".to_owned()));
    ann.ok("leasefs commit -m made");
    assert_eq!(repo.held("ann"), [""; 0]);
    assert!(
        ann.ok("leasefs log --json --limit 1000")
            .contains("made/m8.py")
    );
}
