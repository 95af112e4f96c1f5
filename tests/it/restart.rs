//! The engine dies, stalls or is replaced, and programs inside the mount go on.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::harness::{BINARY, Repo, Running, SHOP, eventually, quote};

fn engine(repo: &Repo) -> Pid {
    let pid = repo.status()["mount"]["engine_pid"].as_i64().unwrap();
    Pid::from_raw(pid.try_into().unwrap()).unwrap()
}

/// The front's children, found without asking it.
fn engines_of(front: u64) -> Vec<Pid> {
    let tasks = fs::read_dir(format!("/proc/{front}/task")).unwrap();
    let lists = tasks.flat_map(|task| fs::read_to_string(task.unwrap().path().join("children")));
    let lists: String = lists.collect();
    let pids = lists.split_whitespace().flat_map(str::parse);
    pids.filter_map(Pid::from_raw).collect()
}

fn is_running(process: Pid) -> bool {
    let stat = fs::read_to_string(format!("/proc/{}/stat", process.as_raw_pid()));
    stat.is_ok_and(|stat| !stat.contains(") Z "))
}

/// Bob's save is half written, over a copy that alice has changed since, when `event` happens.
fn goes_on_through(event: impl FnOnce(&Repo, Pid)) {
    let repo = Repo::shop("");
    let (alice, bob, before) = (repo.session("alice"), repo.session("bob"), engine(&repo));
    let new = repo.outside_file(bob.read("shop.py").replace("hello", "hi"));
    alice.edit("shop.py", "paid", "PAID").succeeded();
    let new = quote(new.to_str().unwrap());
    let mut saving = bob.start(&format!(
        "set -e; {{ head -c 60 {new}; echo >&3; read; tail -c +61 {new}; }} 3>&1 > shop.py; ls"
    ));
    saving.read_line();
    event(&repo, before);
    saving.send("\n");
    saving.finish().succeeded();
    let both = SHOP.replace("hello", "hi").replace("paid", "PAID");
    assert_eq!(repo.text("shop.py"), both);
    bob.edit("shop.py", "PAID", "mine").refused();
    assert_ne!(engine(&repo), before);
}

#[test]
fn a_half_written_save_goes_on_through_a_restart() {
    goes_on_through(|repo, _| {
        let done = repo.session("alice").json("leasefs restart --json");
        assert!(done["message"].as_str().unwrap().contains("Restarted"));
    });
}

#[test]
fn a_half_written_save_goes_on_through_a_kill() {
    goes_on_through(|_, engine| kill_process(engine, Signal::KILL).unwrap());
}

#[test]
fn a_stopped_engine_holds_up_only_governed_saves_which_fail_aloud_and_never_land() {
    let repo = Repo::shop("");
    let (bob, stopped) = (repo.session("bob"), engine(&repo));
    kill_process(stopped, Signal::STOP).unwrap();
    bob.ok("cat shop.py; mkdir build; echo x > build/out; touch shop.log; git status");
    let doctor = bob.start("leasefs doctor");
    let failed = bob.run("sed -i s/hello/lost/ shop.py");
    failed.exited(4).said("run `leasefs restart`");
    let doctor = doctor.finish().exited(1);
    assert!(doctor.stdout.contains("run `leasefs restart`"));

    kill_process(stopped, Signal::CONT).unwrap();
    bob.edit("shop.py", "paid", "PAID").succeeded();
    assert_eq!(repo.text("shop.py"), SHOP.replace("paid", "PAID"));
    assert!(!bob.ok("leasefs diff").contains("lost"));

    kill_process(stopped, Signal::STOP).unwrap();
    bob.ok("leasefs restart; sed -i s/hello/hi/ shop.py");
    assert!(!is_running(stopped));
}

#[test]
fn an_engine_that_keeps_crashing_is_reported_until_a_restart() {
    let repo = Repo::shop("");
    let bob = repo.session("bob");
    let front = repo.status()["mount"]["pid"].as_u64().unwrap();
    // No new engine can open the state with a file in the way.
    let (fleets, aside) = (repo.state.join("fleets"), repo.state.join("aside"));
    let first = engine(&repo);
    fs::rename(&fleets, &aside).unwrap();
    fs::write(&fleets, "").unwrap();
    kill_process(first, Signal::KILL).unwrap();

    let failed = bob.run("sed -i s/hello/hi/ shop.py");
    failed.exited(4).said("keeps stopping");
    assert!(
        bob.run("leasefs doctor")
            .exited(1)
            .stdout
            .contains("keeps stopping")
    );
    assert!(bob.ok("cat .leasefs/status").contains("leasefs restart"));
    assert!(engines_of(front).is_empty());

    fs::remove_file(&fleets).unwrap();
    fs::rename(&aside, &fleets).unwrap();
    bob.ok("leasefs restart; sed -i s/hello/hi/ shop.py; leasefs doctor");
}

#[test]
fn a_confined_caller_gets_the_installed_binary_and_a_bad_one_changes_nothing() {
    let repo = Repo::new(&[("shop.py", SHOP)]);
    let installed = repo.scratch.join("installed");
    let install = |from: &str| {
        let script = format!("cp {} new && mv new installed", quote(from));
        repo.run_outside(&script).succeeded();
    };
    install(BINARY);
    let mut mount = repo.command(&installed);
    let mut front = Running::start(mount.args(["mount", "--foreground", "repo"]));
    front.read_line();
    let (bob, first) = (repo.session("bob"), engine(&repo));
    let restart = || bob.run("setpriv --no-new-privs leasefs restart");

    install("/bin/false");
    restart().exited(1).said("keeps the binary that it had");
    let from_the_future = repo.outside_file("#!/bin/sh\nprintf '\\1\\0\\0\\0\\177'; read x\n");
    install(from_the_future.to_str().unwrap());
    repo.run_outside("chmod +x installed").succeeded();
    restart().exited(1).said("protocol 127");
    assert_eq!(engine(&repo), first);

    // The binary that the front kept open is not the one at the path any more.
    kill_process(first, Signal::KILL).unwrap();
    bob.edit("shop.py", "hello", "hi").succeeded();

    install(BINARY);
    let said = restart().succeeded().stdout;
    assert!(said.contains(installed.to_str().unwrap()), "{said}");
    repo.unmount();
    front.finish().succeeded();
}

#[test]
fn the_engine_dies_with_the_front_and_mount_does_not_wait_for_a_stopped_one() {
    let repo = Repo::shop("");
    let orphan = engine(&repo);
    repo.signal_daemon(Signal::STOP);
    for again in ["leasefs mount repo", "leasefs mount repo/unseen"] {
        repo.run_outside(again).exited(1).said("does not answer");
    }
    kill_process(orphan, Signal::STOP).unwrap();
    repo.kill_daemon();
    eventually("the engine's end", || !is_running(orphan));
}

#[test]
fn the_debug_log_follows_a_save_and_holds_none_of_its_text() {
    let repo = Repo::new(&[("shop.py", SHOP)]);
    let log = repo.run_outside(
        "LEASEFS_LOG=debug leasefs mount repo > /dev/null && sed -i s/hello/SECRET/ repo/shop.py
        leasefs unmount repo > /dev/null; cat state/logs/*",
    );
    let log = log.succeeded().stdout;
    let asked = log.lines().find(|line| line.contains("Rename")).unwrap();
    let id = asked.split_once("id=").unwrap().1.split([' ', '}']).next();
    let span = format!("change{{id={}}}", id.unwrap());
    let is_verdict = |line: &str| line.contains(&span) && line.contains("Land(");
    assert!(log.lines().any(is_verdict), "{log}");
    assert!(!log.contains("SECRET"), "{log}");
}

#[test]
fn many_kills_of_the_engine_under_eight_sessions_fail_no_save() {
    const SESSIONS: usize = 8;
    let counters = |counts: &[u32]| -> String {
        let function = |(n, count)| format!("def f{n}():\n    return ({n}, {count})\n\n\n");
        counts.iter().enumerate().map(function).collect()
    };
    let repo = Repo::mounted(&[("busy.py", &counters(&[0; SESSIONS]))]);
    let start = |n: usize| {
        let raise = format!(r#"sed "s/({n}, $count)/({n}, $((count + 1)))/""#);
        let save = [
            format!("{raise} -i busy.py"),
            format!("{raise} busy.py > ~/new{n} && cp ~/new{n} busy.py"),
            format!("{raise} busy.py > ~/new{n} && dd if=~/new{n} of=busy.py bs=100 conv=fsync"),
            format!("{raise} busy.py > {n}.tmp && mv {n}.tmp busy.py"),
        ];
        repo.session(&format!("w{n}")).start(&format!(
            "count=0; until [ -e ~/stop ]; do {} || exit; ((++count)); sleep 0.2; done; echo $count",
            save[n % save.len()]
        ))
    };
    let writers: Vec<_> = (0..SESSIONS).map(start).collect();
    for kill in 0..crate::harness::rounds(200) {
        let doomed = engine(&repo);
        sleep(Duration::from_millis(kill as u64 * 7 % 20));
        kill_process(doomed, Signal::KILL).unwrap();
        eventually("the engine's end", || !is_running(doomed));
    }
    fs::write(repo.scratch.join("stop"), "").unwrap();
    let count = |writer: Running| writer.finish().succeeded().stdout.trim().parse().unwrap();
    let counts: Vec<u32> = writers.into_iter().map(count).collect();
    assert_eq!(repo.text("busy.py"), counters(&counts));
}
