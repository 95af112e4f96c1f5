//! `mount`, `unmount` and `doctor`, mostly on bad input.

use std::path::Path;

use rustix::process::Signal;

use crate::harness::{Repo, SHOP, eventually};

fn unmounted() -> Repo {
    Repo::new(&[("shop.py", SHOP), ("app/main.py", "X = 1\n")])
}

#[test]
fn mount_finds_the_repository_and_keeps_none_of_the_callers_pipes() {
    let repo = unmounted();
    // The command substitution ends only when every copy of its pipe is closed.
    let ran = repo.run_outside(r#"cd repo/app; echo "$(leasefs mount 2>&1 7>&1)""#);
    ran.said(&format!("Mounted {}.", repo.root.display()));
    assert_eq!(repo.mount_points(), [repo.root.as_path()]);
}

#[test]
fn mount_mentions_init_until_the_git_hook_is_there() {
    let repo = unmounted();
    repo.run_outside("leasefs mount repo").said("leasefs init");
    repo.person("leasefs init --yes").succeeded();
    repo.unmount();
    let mounted = repo.run_outside("leasefs mount repo").succeeded();
    assert!(!mounted.stdout.contains("leasefs init"));
}

#[test]
fn unmount_returns_after_the_daemon_has_exited() {
    let repo = Repo::shop("");
    let daemon = repo.status()["mount"]["pid"].to_string();
    repo.unmount();
    assert!(
        Path::new("/proc")
            .join(daemon)
            .join("cwd")
            .read_link()
            .is_err()
    );
    assert!(repo.mount_points().is_empty());
    repo.run_outside("leasefs unmount repo")
        .exited(1)
        .said("not a leasefs mount");
}

#[test]
fn a_shell_that_was_already_inside_is_named_and_can_still_run_commands() {
    let repo = unmounted();
    let mut shell = repo.session("early").start(
        "echo $$; read; leasefs status >/dev/null; \
         leasefs run --name late -- sh -c 'sed -i s/hello/hi/ shop.py; leasefs status'; :",
    );
    let pid = shell.read_line();
    repo.run_outside("leasefs mount repo")
        .succeeded()
        .said(&pid)
        .said(r#"cd "$PWD""#);
    repo.session("other")
        .run("leasefs doctor")
        .exited(1)
        .said(&pid);

    shell.send("\n");
    shell
        .finish()
        .said("dates from before the mount")
        .said("shop.py::greet");
    repo.session("other").ok("leasefs doctor");
}

#[test]
fn unfit_folders_get_the_cause_and_the_cure() {
    let repo = unmounted();
    for (command, told) in [
        ("leasefs mount nowhere", "give the folder"),
        ("leasefs mount repo/shop.py", "Not a directory"),
        ("leasefs mount repo --at repo/view", "inside the folder"),
        (
            "mkdir full; touch full/a; leasefs mount repo --at full",
            "would hide",
        ),
        ("leasefs mount .", "LEASEFS_HOME"),
    ] {
        repo.run_outside(command).exited(1).said(told);
    }
    assert!(repo.mount_points().is_empty());
    assert_eq!(repo.session("a").ok("git status --porcelain"), "");

    repo.mount();
    repo.run_outside("leasefs mount repo")
        .exited(1)
        .said("already mounted");
    repo.run_outside("leasefs mount repo/app")
        .exited(1)
        .said("already governed");
    repo.run_outside("leasefs unmount repo/app")
        .exited(1)
        .said("mount around it");
    assert_eq!(repo.mount_points().len(), 1);
}

#[test]
fn of_several_mounts_at_once_exactly_one_succeeds() {
    let repo = unmounted();
    let ran = repo.run_outside("for _ in 1 2 3 4; do leasefs mount repo & done; wait");
    assert_eq!(ran.stdout.matches("Mounted").count(), 1, "{ran:?}");
    assert_eq!(repo.mount_points().len(), 1);
}

#[test]
fn a_typo_in_the_policy_stops_the_mount() {
    let repo = Repo::new(&[("leasefs.toml", "[collision]\nwindwo = \"5m\"\n")]);
    for command in ["leasefs mount", "leasefs doctor"] {
        let ran = repo.session("a").run(command);
        ran.exited(1).said("leasefs.toml, line 2").said("window");
    }
    assert!(repo.mount_points().is_empty());
}

#[test]
fn a_folder_without_git_and_with_an_awkward_name_is_governed() {
    let repo = Repo::new(&[]);
    let script = r#"folder=$'a b\n\xff'; mkdir "$folder"; leasefs mount "$folder" && cd "$folder" &&
        echo 'X = 1' | LEASEFS_SESSION=a tee $'\xfe.py' && leasefs nodes $'\xfe.py' &&
        ! LEASEFS_SESSION=b sed -i s/1/2/ $'\xfe.py' && cd .. && leasefs unmount "$folder""#;
    repo.run_outside(script)
        .succeeded()
        .said("git")
        .said("leasefs: refused");
}

#[test]
fn at_serves_the_repository_elsewhere() {
    let repo = unmounted();
    repo.run_outside("leasefs mount repo --at view").succeeded();
    let alice = repo.session("alice").in_folder("../view");
    alice.edit("shop.py", "hello", "hi").succeeded();
    alice.run("leasefs status").said("shop.py::greet");
    alice.ok("leasefs doctor");
    let mut underneath = repo.session("bob").start("echo $$; read; :");
    let pid = underneath.read_line();
    alice.run("leasefs doctor").exited(1).said(&pid);
    assert_eq!(repo.text("shop.py"), SHOP.replace("hello", "hi"));
    repo.run_outside("leasefs unmount view").succeeded();
}

#[test]
fn an_ignored_clone_inside_a_mount_can_be_mounted_and_goes_first() {
    let repo = Repo::shop("");
    repo.session("alice").ok("git clone -q . build/tree");
    repo.mount_folder(&repo.root.join("build/tree"));
    let alice = repo.session("alice").in_folder("build/tree");
    alice.edit("shop.py", "hello", "hi").succeeded();
    repo.session("bob")
        .in_folder("build/tree")
        .edit("shop.py", "hi ", "hey ")
        .refused();
    repo.run_outside("leasefs unmount repo")
        .exited(1)
        .said("repo/build/tree` first");
    repo.run_outside("leasefs unmount repo/build/tree && leasefs unmount repo")
        .succeeded();
}

#[test]
fn a_dead_mount_is_explained_and_recovered_even_from_inside() {
    let repo = unmounted();
    repo.mount();
    let inside = repo.session("alice").in_folder("app");
    let mut shell = inside.start(
        "echo in; read; leasefs status; leasefs doctor; leasefs mount && leasefs status && \
         cd \"$PWD\" && cat main.py",
    );
    shell.read_line();
    repo.kill_daemon();
    shell.send("\n");
    let ran = shell.finish().succeeded();
    ran.said("has stopped")
        .said("PROBLEM")
        .said("It replaces")
        .said("X = 1");
}

#[test]
fn a_dead_mount_can_be_unmounted() {
    let repo = Repo::shop("");
    repo.kill_daemon();
    repo.unmount();
    assert_eq!(repo.text("shop.py"), SHOP);
}

#[test]
fn a_busy_unmount_names_who_is_inside() {
    let repo = Repo::shop("");
    let mut shell = repo.session("alice").start("echo $$; read; :");
    let pid = shell.read_line();
    repo.run_outside("leasefs unmount repo")
        .exited(1)
        .said(&pid)
        .said("--lazy");
    assert_eq!(repo.mount_points().len(), 1);
    repo.run_outside("leasefs unmount --lazy repo").succeeded();
    assert!(repo.mount_points().is_empty());
}

#[test]
fn a_foreground_mount_ends_cleanly_on_a_signal() {
    let repo = unmounted();
    let mut mount = repo
        .session("a")
        .in_folder("..")
        .start("exec leasefs mount --foreground repo");
    assert!(mount.read_line().starts_with("Mounted"));
    mount.signal(Signal::TERM);
    mount.finish().succeeded();
    eventually("the mount is gone", || repo.mount_points().is_empty());
}

#[test]
fn doctor_does_not_hang_on_a_stopped_daemon() {
    let repo = Repo::shop("");
    let mut shell = repo.session("alice").start("echo in; read; leasefs doctor");
    shell.read_line();
    repo.signal_daemon(Signal::STOP);
    shell.send("\n");
    shell.finish().exited(1).said("does not answer");
    repo.signal_daemon(Signal::CONT);
}

#[test]
fn unmounting_straight_after_a_bulk_change_works() {
    let repo = Repo::shop("");
    (repo.session("ann")).ok("for n in $(seq 1000); do seq -f \"k%g = $n\" 100 > new$n.py; done");
    repo.unmount();
    assert!(repo.text("new1000.py").ends_with("k100 = 1000\n"));
}
