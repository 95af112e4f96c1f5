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
fn a_glance_warns_of_the_leases_that_it_leaves_out_and_they_hold_all_the_same() {
    let repo = Repo::mounted(&[("own.py", "def mine():\n    return 1\n")]);
    let (ann, ben) = sessions(&repo);
    copy_in_many(&ann);
    ben.edit("own.py", "1", "2").succeeded();

    ben.run("mv made moved").refused().said("ann");
    for glance in ["leasefs status 2>&1", "cat .leasefs/status"] {
        let shown = ben.ok(glance);
        assert!(shown.contains("own.py::mine"), "{shown}");
        assert!(shown.contains("of a bulk change are held too"), "{shown}");
    }
    for n in [1, FILES / 2, FILES] {
        let refused = ben.edit(&format!("made/m{n}.py"), "return", "yield");
        refused.refused().said("ann");
    }

    assert_eq!(repo.held("ann").len(), FILES);
    assert!(!ben.ok("leasefs status 2>&1").contains("bulk change"));
}
