//! Lists, plain text, whole files and locks, as the engine holds them.

use std::thread;

use crate::harness::Repo;
use crate::shop::sessions;

const LISTS: &str = "PORTS = [\n    'web',\n    'mail',\n]\nNAME = 'till'\n";
const PINS: &str = "bowls==1\ncups==1\nmugs==1\n";
const NOTES: &str = "# Notes\n\nOne.\n\n## More\n\nTwo.\n";

/// A target, its file, a part of it, and an addition to it.
const WHOLES: [(&str, &str, &str, [&str; 2]); 4] = [
    (
        "py:a.py::PORTS",
        "a.py",
        "web",
        ["'mail',", "'mail', 'ftp',"],
    ),
    ("a.md::Notes", "a.md", "One", ["## More", "New.\n\n## More"]),
    ("file:a.txt", "a.txt", "cups", ["mugs", "jugs==1\nmugs"]),
    ("a.txt", "a.txt", "bowls", ["mugs", "jugs==1\nmugs"]),
];

fn repo() -> Repo {
    Repo::mounted(&[("a.py", LISTS), ("a.txt", PINS), ("a.md", NOTES)])
}

#[test]
fn a_claim_covers_parts_and_additions_until_its_work_is_committed() {
    let repo = repo();
    let (ann, ben) = sessions(&repo);
    for (target, path, part, [old, new]) in WHOLES {
        ann.ok(&format!("leasefs claim {target}"));
        ben.edit(path, part, "other").refused().said("ann");
        ben.edit(path, old, new).refused();
        ann.edit(path, part, "own").succeeded();
        ann.ok("leasefs status");
        ben.edit(path, old, new).refused();
        ann.ok("git commit -qam own");
        assert_eq!(repo.held("ann"), [""; 0], "{target}");
        ben.edit(path, old, new).succeeded();
        ben.ok("leasefs undo --all");
    }
    ann.ok("leasefs claim a.md::Notes");
    ben.edit("a.md", "Two", "Three").succeeded();
}

#[test]
fn a_whole_can_be_watched_waited_for_released_and_undone() {
    let repo = repo();
    let (ann, ben) = sessions(&repo);
    for (target, path, part, _) in WHOLES {
        let before = repo.text(path);
        ben.ok(&format!("leasefs watch {target}"));
        ann.edit(path, part, "other").succeeded();
        assert!(ben.ok("leasefs inbox").contains(path), "{target}");
        ben.run(&format!("leasefs claim {target}")).exited(3);
        ann.ok(&format!("leasefs release {target}"));
        let waited = ben.run(&format!("leasefs wait {target}")).succeeded();
        assert!(waited.stdout.contains("other"), "{target}");
        ann.edit(path, "other", "mine").refused();
        ben.ok("leasefs release");
        ann.ok(&format!("leasefs undo {target}"));
        assert_eq!(repo.text(path), before);
    }
}

#[test]
fn a_whole_file_is_one_node_and_stays_held_when_the_policy_changes() {
    let policy = ("leasefs.toml", "[files]\nwhole = ['db/**']\n");
    let repo = Repo::mounted(&[("db/a.py", LISTS), ("b.py", LISTS), policy]);
    let (ann, ben) = sessions(&repo);
    ann.edit("db/a.py", "web", "www").succeeded();
    ann.edit("b.py", "web", "www").succeeded();
    let refused = ben.edit("db/a.py", "till", "shop").refused();
    refused.said("file:db/a.py");
    repo.person("leasefs run --human -- sed -i 's,db/..,b.py,' leasefs.toml")
        .succeeded();
    for path in ["db/a.py", "b.py"] {
        ben.edit(path, "till", "shop").refused().said("ann");
    }
    ann.ok("git commit -qm www db b.py");
    ben.edit("db/a.py", "till", "shop").succeeded();
    ann.edit("db/a.py", "www", "web").succeeded();
}

#[test]
fn appends_to_a_journal_never_collide_however_long_it_is() {
    let long = "{\"step\": \"of the first run\"}\n".repeat(80_000);
    let repo = Repo::mounted(&[("short.jsonl", ""), ("long.JSONL", &long)]);
    let script = "for n in 1 2 2 3; do echo '{\"step\": '$n'}' | tee -a short.jsonl >> long.JSONL || exit; done";
    thread::scope(|scope| {
        for name in ["ann", "ben", "cyd"] {
            let repo = &repo;
            scope.spawn(move || repo.session(name).ok(script));
        }
    });
    for (path, old) in [("short.jsonl", 0), ("long.JSONL", long.len())] {
        let text = repo.text(path);
        let counts = [1, 2, 3].map(|n| text[old..].matches(&format!("{n}}}\n")).count());
        assert_eq!(counts, [3, 6, 3], "{path}");
    }
}

#[test]
fn appends_to_a_long_file_go_into_that_file_and_every_version_is_kept() {
    // It is three bytes short of a whole number of the journal's pieces.
    let long = "x".repeat((384 << 10) - 4) + "\n";
    let repo = Repo::mounted(&[("long.txt", &long)]);
    let (ann, ben) = (repo.session("ann"), repo.session("ben"));
    let lines =
        |range: std::ops::RangeInclusive<u32>| String::from_iter(range.map(|n| format!("{n}\n")));
    let has = |last| {
        assert!(
            repo.text("long.txt") == long.clone() + &lines(1..=last),
            "{last}"
        )
    };
    let read_on = ann.ok("exec 3< long.txt; cat <&3 > /dev/null; i=$(stat -c %i long.txt)
        for n in $(seq 50); do echo $n >> long.txt; done; cat <&3; test $i = $(stat -c %i long.txt)");
    assert_eq!(read_on, lines(1..=50));
    has(50);
    ann.ok("exec 3>> long.txt; echo 51 >&3; test $(wc -l < long.txt) = 52; echo 52 >&3; exec 3>&-
        ln long.txt other.txt; echo 53 >> long.txt; rm other.txt; echo 54 >> long.txt; leasefs restart");
    has(54);
    ann.ok("leasefs undo");
    has(53);
    ann.ok("leasefs undo --all");
    has(0);
    ann.ok("for n in $(seq 50); do echo $n >> long.txt; done");
    ben.ok("echo 51 >> long.txt");
    has(51);
    assert_eq!(
        ann.ok("leasefs commit -m lines > /dev/null; git show HEAD:long.txt | tail -n +2"),
        lines(1..=50)
    );
}

#[test]
fn sessions_that_take_turns_under_a_lock_hold_nothing_between_turns() {
    let repo = Repo::mounted(&[("state.ini", "count=0\nturn=ben\n")]);
    let next = "awk -F= -v me=$LEASEFS_SESSION 'NR==1 {print \"count=\" $2+1; print \"turn=\" me}' state.ini";
    let ways = [
        format!("exec 9< state.ini; flock 9; new=$({next}); echo \"$new\" > state.ini"),
        format!("exec 9> state.ini.lock; flock 9; {next} > new.tmp; mv new.tmp state.ini"),
        "python3 -c \"import fcntl, os
with open('state.ini', 'r+') as f:
    fcntl.flock(f, fcntl.LOCK_EX)
    n = int(f.readline()[6:]); f.seek(0); f.write(f'count={n + 1}\\nturn=$LEASEFS_SESSION\\n')\""
            .to_owned(),
    ];
    let (ann, ben) = sessions(&repo);
    for (round, way) in ways.iter().enumerate() {
        for session in [&ann, &ben, &ann, &ben] {
            session.ok(way);
        }
        let count = 4 * (round + 1);
        assert_eq!(repo.text("state.ini"), format!("count={count}\nturn=ben\n"));
    }
    assert!(ann.events("impact").is_empty());
    // A lock is no way past a peer that takes none.
    ann.ok("sed -i s/12/77/ state.ini");
    ben.run(&ways[0]).refused();
}
