//! Crashes, full disks and stuck programs lose nothing and block nobody for long.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::Signal;

use crate::harness::{Repo, SHOP, Saver, eventually, quote};
use crate::shop::*;

const WRITERS: usize = 8;

fn counters(counts: &[u32]) -> String {
    let function = |(n, count)| {
        format!(
            "def f{n}():\n    # {}\n    return ({n}, {count})\n\n\n",
            "x".repeat(3_000)
        )
    };
    counts.iter().enumerate().map(function).collect()
}

/// Raises its own counter until a save fails, and prints each count that was acknowledged.
fn writer(n: usize, from: u32) -> String {
    let raise = format!(r#""s/({n}, $count)/({n}, $((count + 1)))/""#);
    let save = [
        format!("sed -i {raise} busy.py"),
        format!("sed {raise} busy.py > ~/new{n} && cp ~/new{n} busy.py"),
        format!("sed {raise} busy.py > ~/new{n} && dd if=~/new{n} of=busy.py bs=1000 status=none"),
    ];
    format!(
        "count={from}; echo $count; while {}; do echo $((++count)); done",
        save[n % save.len()]
    )
}

#[test]
fn many_kills_under_load_tear_nothing_and_lose_nothing() {
    let mut counts = [0; WRITERS];
    let repo = Repo::mounted(&[("busy.py", &counters(&counts))]);
    let mut seed = 1_u64;
    for kill in 0..crate::harness::rounds(200) {
        let mut running: Vec<_> = (0..WRITERS)
            .map(|n| repo.session(&format!("w{n}")).start(&writer(n, counts[n])))
            .collect();
        running
            .iter_mut()
            .for_each(|writer| drop(writer.read_line()));
        // Most kills come too soon for all eight to have saved.
        for (writer, count) in (running.iter_mut().zip(&mut counts)).filter(|_| kill % 10 == 0) {
            *count = writer.read_line().trim().parse().unwrap();
        }
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        sleep(Duration::from_micros((seed >> 33) % 80_000));
        repo.kill_daemon();
        let finished: Vec<_> = running.into_iter().map(|writer| writer.finish()).collect();
        repo.mount();

        let text = repo.text("busy.py");
        for (n, ran) in finished.iter().enumerate() {
            assert!(!ran.stderr.contains("refused"), "{}", ran.stderr);
            let acknowledged = ran
                .stdout
                .lines()
                .last()
                .map_or(counts[n], |count| count.parse().unwrap());
            // The save that was under way may have landed unacknowledged.
            counts[n] = acknowledged + u32::from(!text.contains(&format!("({n}, {acknowledged})")));
        }
        assert_eq!(text, counters(&counts));
        let leases = repo.status()["leases"].as_array().unwrap().clone();
        for n in (0..WRITERS).filter(|n| counts[*n] > 0) {
            assert!(
                leases
                    .iter()
                    .any(|lease| lease["session"] == format!("w{n}")),
                "w{n} lost its lease"
            );
        }
    }
    assert!(counts.iter().all(|count| *count > 0), "{counts:?}");
}

/// `folder` is a small disk of its own, in a mount namespace that ends with the script.
fn on_a_full_disk(folder: &str) {
    let repo = Repo::new(&[(FILE, SHOP)]);
    let new = repo.outside_file(format!("{}# {}\n", with(&[HI]), "x".repeat(20_000)));
    let script = format!(
        r#"set -e
        mkdir -p state; cp -a {folder} kept; mount -t tmpfs -o size=2m tmpfs {folder}; cp -a kept/. {folder}
        trap 'cd; leasefs unmount repo' EXIT
        leasefs mount repo >/dev/null 2>&1
        cat /dev/zero > {folder}/filler.log 2>/dev/null || :
        cd repo; export LEASEFS_SESSION=ann
        if cp {new} shop.py; then exit 9; fi
        cmp shop.py <(git show HEAD:shop.py)
        rm ../{folder}/filler.log
        cp {new} shop.py; cmp {new} shop.py"#,
        new = new.display()
    );
    repo.run_outside(&format!(
        "unshare --map-root-user --mount bash -c {}",
        quote(&script)
    ))
    .succeeded()
    .said("No space left on device");
}

#[test]
fn a_full_disk_under_the_repo_gives_enospc_and_tears_nothing() {
    on_a_full_disk("repo");
}

#[test]
fn a_full_disk_under_the_state_gives_enospc_and_tears_nothing() {
    on_a_full_disk("state");
}

#[test]
fn corrupt_state_is_set_aside_and_the_mount_goes_on() {
    let repo = held("");
    repo.unmount();
    let folders = ["fleets", "checkouts"]
        .into_iter()
        .flat_map(|kind| fs::read_dir(repo.state.join(kind)).unwrap());
    for file in folders.flat_map(|folder| fs::read_dir(folder.unwrap().path()).unwrap()) {
        let path = file.unwrap().path();
        if path.to_str().unwrap().contains(".db") {
            fs::write(path, "not a database".repeat(1_000)).unwrap();
        }
    }
    repo.mount();
    assert!(
        repo.status()["warnings"][0]
            .as_str()
            .unwrap()
            .contains("damaged")
    );
    edit(&sessions(&repo).1, HI).succeeded();
    assert_eq!(repo.text(FILE), with(&[FSUM, HI]));
}

#[test]
fn a_stopped_writer_blocks_nobody_and_merges_when_it_goes_on() {
    let repo = Repo::shop("");
    let (ann, ben) = sessions(&repo);
    ben.read(FILE);
    let new = repo.outside_file(with(&[HI]));
    let mut stalled = ben.start(&format!(
        "{{ head -c 30 {0}; echo half >&3; read; tail -c +31 {0}; }} 3>&1 > shop.py",
        new.display()
    ));
    stalled.read_line();
    stalled.signal(Signal::STOP);
    edit(&ann.saving_by(Saver::NeverCloses), FSUM).succeeded();
    stalled.signal(Signal::CONT);
    stalled.send("\n");
    stalled.finish().succeeded();
    assert_eq!(repo.text(FILE), with(&[FSUM, HI]));
}

#[test]
fn a_client_that_sends_nonsense_or_nothing_harms_nobody() {
    let repo = Repo::shop("");
    let ben = sessions(&repo).1;
    let mut stuck =
        ben.start("exec 3<> .leasefs/control; printf '{\"root' >&3; echo sent; read; cat <&3");
    stuck.read_line();
    edit(&ben, HI).succeeded();
    assert_eq!(repo.held("ben"), ["greet"]);
    stuck.send("\n");
    stuck.finish().said("does not understand");
}

#[test]
fn an_interrupted_wait_gives_up_its_place() {
    let repo = held("");
    let (ann, ben) = sessions(&repo);
    let waiting = ben.start("exec leasefs wait shop.py::total");
    eventually("the wait has begun", || !ann.events("reach_out").is_empty());
    waiting.signal(Signal::INT);
    assert_ne!(waiting.finish().code, 0);
    ann.ok("leasefs release");
    eventually("the node is free", || repo.held("ben").is_empty());
}

#[test]
fn huge_and_pathological_files_are_held_whole() {
    let repo = Repo::shop("");
    let (ann, ben) = sessions(&repo);
    let big = format!("[{}0]", "12345678, ".repeat(5_000_000));
    let deep = format!("x = {}{}\n", "[".repeat(10_000), "]".repeat(10_000));
    for (name, text) in [
        ("big.json", big),
        ("deep.py", deep),
        ("huge.bin", "\0".repeat(65 << 20)),
    ] {
        ann.save(name, &text).succeeded();
        ben.run(&format!("rm {name}"))
            .refused()
            .said(&format!("file:{name}"));
        assert_eq!(
            ann.ok(&format!("wc -c < {name}")).trim(),
            text.len().to_string()
        );
    }
}
