"""What a new agent costs before its first test: a worktree and an install, or `leasefs try`."""

import shutil
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from bulk import write_sources
from files import make_npm_project
from options import Options
from rig import Rig, milliseconds, print_table

AGENTS = (1, 8)
PROJECT_FILES = 500
TREE_FILES = 10_000
IGNORED_FILES = 50_000
TEST = """const express = require("express");
test("an app is made", () => expect(express()).toHaveProperty("listen"));
"""
# It prints when it starts.
RUN_TESTS = "sh -c 'date +%s.%N; node_modules/.bin/jest --no-cache >&2'"


class Cost(NamedTuple):
    """Seconds until the last agent's tests start and end, and what the agents add to the disk."""

    started: float
    passed: float
    mebibytes: float


def run(rig: Rig, options: Options) -> None:
    project = rig.scratch / "project"
    install = make_npm_project(rig, project)
    write_sources(project / "source", PROJECT_FILES)
    (project / "app.test.js").write_text(TEST)
    rig.commit(project)
    rows = []
    for count in AGENTS:
        rounds = [
            (in_worktrees(rig, project, count, install), in_one_tree(rig, project, count))
            for _ in range(options.rounds)
        ]
        apart, shared = (Cost(*map(statistics.median, zip(*side))) for side in zip(*rounds))
        for name, cost in (("`git worktree add`, `npm ci`", apart), ("`leasefs try`", shared)):
            times = [f"{cost.started:.2f} s", f"{cost.passed:.2f} s"]
            rows.append([str(count), name, *times, f"{cost.mebibytes:.1f} MiB"])
        rows.append([str(count), "ratio", *(f"{a / b:.1f}" for a, b in zip(apart, shared))])
    print_table(["Agents", "Setup", "Tests start", "Tests pass", "Disk added"], rows)


def all_at_once(rig: Rig, project: Path, scripts: list[str], start: float, store: Path) -> Cost:
    def act(number: int) -> float:
        return float(rig.run(scripts[number], project, f"agent{number}"))

    with ThreadPoolExecutor(len(scripts)) as pool:
        started = max(pool.map(act, range(len(scripts))))
    passed = time.time()
    kibibytes = int(rig.run("du -sk .", store).split()[0])
    return Cost(started - start, passed - start, kibibytes / 1024)


def in_worktrees(rig: Rig, project: Path, count: int, install: str) -> Cost:
    trees = rig.scratch / "trees"
    start = time.time()
    # Git's own bookkeeping fails when two of these overlap.
    for number in range(count):
        rig.run(f"git worktree add -q --detach ../trees/{number}", project)
    scripts = [
        f"cd ../trees/{number}; {install} >&2; echo // >own{number}.js; {RUN_TESTS}"
        for number in range(count)
    ]
    cost = all_at_once(rig, project, scripts, start, trees)
    shutil.rmtree(trees)
    rig.run("git worktree prune", project)
    return cost


def in_one_tree(rig: Rig, project: Path, count: int) -> Cost:
    """From before the mount, with no state, so that nothing is prepared."""
    state = Path(rig.environment["LEASEFS_HOME"])
    start = time.time()
    rig.mount(project)
    scripts = [f"echo // >own{number}.js; leasefs try -- {RUN_TESTS}" for number in range(count)]
    cost = all_at_once(rig, project, scripts, start, project / "_leasefs")
    rig.unmount(project)
    shutil.rmtree(state)
    rig.run("git clean -fq", project)
    return cost


def run_start(rig: Rig, options: Options) -> None:
    """Two sessions have work in the tree."""
    tree = rig.scratch / "tree"
    write_sources(tree, TREE_FILES)
    rig.commit(tree)
    rows = []
    for ignored in (0, IGNORED_FILES):
        rig.run(f"mkdir -p ignored; cd ignored; seq {ignored} | xargs -r touch; sync", tree)
        rig.mount(tree)
        for session, end in (("peer", "head"), ("bench", "tail")):
            rig.run(f"git ls-files '*.py' | {end} -n 5 | xargs sed -i s/0/1/", tree, session)
        first, *later = (time_to_start(rig, tree) for _ in range(options.rounds + 1))
        rows.append([f"{ignored:,}", milliseconds(first), milliseconds(statistics.median(later))])
        rig.unmount(tree)
    print_table([f"Ignored files beside {TREE_FILES:,} tracked", "First `try`", "Later ones"], rows)


def time_to_start(rig: Rig, tree: Path) -> float:
    asked, started = rig.run("date +%s.%N; leasefs try -- date +%s.%N", tree).split()
    return float(started) - float(asked)
