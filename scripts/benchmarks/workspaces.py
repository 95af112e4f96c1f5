"""What a workspace costs, against `git worktree add` and `cp -a` of the ignored files."""

import os
import shutil
import statistics
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import NamedTuple

from bulk import write_sources
from files import make_npm_project
from options import Options
from rig import PATIENCE, Rig, print_table

PROJECT_FILES = 500
IGNORED_FILES = 15_000
FLASK = "flask==3.1.2"
# Its tests fail with later releases of these.
FLASK_NEEDS = ["pytest<9", "click<8.3", "werkzeug==3.1.3"]
JEST_TEST = """const express = require("express");
test("an app is made", () => expect(express()).toHaveProperty("listen"));
"""
CARGO_MANIFEST = """[package]
name = "app"
edition = "2021"
[dependencies]
regex = "1"
serde_json = "1"
"""
CARGO_MAIN = """fn main() {
    println!("{}", serde_json::json!(regex::Regex::new("a+").is_ok()));
}
"""
# It is measured if it is on the PATH: `cargo install --locked worktrunk`.
WORKTRUNK = 'wt switch --create t --no-cd --yes; cd "$PWD.t"; wt step copy-ignored'
BUILD = "cargo build --offline 2>&1"


class Cost(NamedTuple):
    seconds: float
    mebibytes: float


def run(rig: Rig, options: Options) -> None:
    project = rig.scratch / "npm"
    make_npm_project(rig, project)
    fill(project / "node_modules")
    write_sources(project / "source", PROJECT_FILES)
    (project / "app.test.js").write_text(JEST_TEST)
    rig.commit(project)
    rows = creation(rig, project, options.rounds)
    rows += commands(rig, project, "node_modules", "`jest`", "npx jest --no-cache", options.rounds)
    rows += python(rig, options.rounds) + rust(rig, options.rounds)
    print_table(["", "`git worktree add`, `cp -a`", "Workspace", "Ratio", "Worktrunk"], rows)


def count_files(folder: Path) -> int:
    return sum(path.is_file() for path in folder.rglob("*"))


def fill(modules: Path) -> None:
    """Adds second copies of packages, until there are about IGNORED_FILES."""
    count = count_files(modules)
    for package in sorted(path for path in modules.glob("[!.]*") if path.is_dir()):
        if count < IGNORED_FILES:
            shutil.copytree(package, modules / "copies" / package.name, symlinks=True)
            count += count_files(package)


def row(name: str, plain: float, ours: float, unit: str = "s") -> list[str]:
    return [name, f"{plain:.2f} {unit}", f"{ours:.2f} {unit}", f"{ours / plain:.2f}"]


def cost(rig: Rig, script: str, folder: Path) -> Cost:
    """The disk is measured by its free space, since a mount hides what is shared."""

    def free() -> int:
        os.sync()
        space = os.statvfs(rig.scratch)
        return space.f_bfree * space.f_frsize

    before = free()
    seconds = rig.time(script, folder)
    return Cost(seconds, (before - free()) / 2**20)


def plain_worktree(project: Path, ignored: str) -> str:
    return f"git worktree add -q --detach {project}-plain; cp -a {ignored} {project}-plain/"


def creation(rig: Rig, project: Path, rounds: int) -> list[list[str]]:
    """Each round has a new mount, so its first workspace finds nothing prepared."""
    count = count_files(project / "node_modules")
    costs, worktrunk = [], []
    for _ in range(rounds):
        if shutil.which("wt"):
            worktrunk.append(cost(rig, WORKTRUNK, project))
            rig.run(f"git worktree remove --force {project}.t; git branch -D t", project)
        plain = cost(rig, plain_worktree(project, "node_modules"), project)
        rig.run(f"git worktree remove --force {project}-plain", project)
        rig.mount(project)
        ours = [cost(rig, f"leasefs workspace add {name}", project) for name in "ab"]
        rig.run("for w in a b; do leasefs workspace remove $w; git branch -D $w; done", project)
        rig.unmount(project)
        costs.append([plain, *ours])
    plain, first, later = (Cost(*map(statistics.median, zip(*side))) for side in zip(*costs))
    rows = [
        row(f"The first, with {count:,} ignored files", plain.seconds, first.seconds),
        row("Each later one", plain.seconds, later.seconds),
        row("Disk for each later one", plain.mebibytes, later.mebibytes, "MiB"),
    ]
    if worktrunk:
        theirs = Cost(*map(statistics.median, zip(*worktrunk)))
        for cells in rows[:2]:
            cells.append(f"{theirs.seconds:.2f} s")
        rows[2].append(f"{theirs.mebibytes:.2f} MiB")
    return rows


def commands(
    rig: Rig, project: Path, ignored: str, name: str, script: str, rounds: int
) -> list[list[str]]:
    """Leaves the project mounted, with a workspace `w`. The first run of each side is not timed."""
    rig.run(plain_worktree(project, ignored), project)
    rig.mount(project)
    sides = [Path(f"{project}-plain"), Path(rig.run("leasefs workspace add w", project).strip())]
    times = [[rig.time(script, side) for side in sides] for _ in range(rounds + 1)][1:]
    plain, ours = map(statistics.median, zip(*times))
    return [row(name, plain, ours)]


def fetch(command: list[str], folder: Path) -> None:
    """With the caller's own settings, which say where the registry is."""
    subprocess.run(command, cwd=folder, check=True, capture_output=True, timeout=PATIENCE)


def python(rig: Rig, rounds: int) -> list[list[str]]:
    folder = rig.scratch / "python"
    folder.mkdir()
    source = ["download", "--no-deps", "--no-binary", "flask", FLASK]
    fetch([sys.executable, "-m", "venv", ".venv"], folder)
    fetch([".venv/bin/pip", *source], folder)
    archive = next(folder.glob("*.tar.gz"))
    with tarfile.open(archive) as files:
        files.extractall(folder)
    project = folder / archive.name.removesuffix(".tar.gz")
    fetch([sys.executable, "-m", "venv", ".venv"], project)
    fetch([".venv/bin/pip", "install", "-e", ".[async,dotenv]", *FLASK_NEEDS], project)
    rig.run("git init -q; printf '.venv/\\n__pycache__/\\n' > .git/info/exclude", project)
    rig.commit(project)
    # A copied virtualenv would run the original checkout's code.
    script = "PYTHONPATH=$PWD/src .venv/bin/python -m pytest -q"
    return commands(rig, project, ".venv", "Flask's `pytest`", script, rounds)


def rust(rig: Rig, rounds: int) -> list[list[str]]:
    project = rig.scratch / "rust"
    (project / "src").mkdir(parents=True)
    (project / "Cargo.toml").write_text(CARGO_MANIFEST)
    (project / "src/main.rs").write_text(CARGO_MAIN)
    fetch(["cargo", "fetch"], project)
    rig.environment["CARGO_HOME"] = os.environ.get("CARGO_HOME", str(Path.home() / ".cargo"))
    rig.run(f"git init -q; echo /target/ > .git/info/exclude; {BUILD}", project)
    rig.commit(project)
    edit = f"echo // >> src/main.rs; {BUILD}"
    rows = commands(rig, project, "target", "Incremental `cargo build`", edit, rounds)
    compiled = rig.run(f"leasefs run -w fresh -- {BUILD}", project).count("Compiling")
    return [*rows, ["Crates that the first `cargo build` compiles", "", str(compiled), ""]]
