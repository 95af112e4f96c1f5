"""Runs the parts of the benchmark and prints their tables as Markdown."""

import argparse
import os
import platform
from collections.abc import Callable
from pathlib import Path

import bulk
import files
import gate
import growth
import landing
import saves
import scale
import turns
import workspaces
import worktrees
from filesystems import FILESYSTEMS
from options import Options
from rig import Rig


def at_each_scale(part: Callable[[Rig, Options, int], None]) -> Callable[[Rig, Options], None]:
    def run(_: Rig, options: Options) -> None:
        for multiple in options.scales:
            with Rig(options.binary) as rig:
                part(rig, options.at(multiple), multiple)

    return run


PARTS: dict[str, Callable[[Rig, Options], None]] = {
    "files": at_each_scale(files.run),
    "build": files.run_build,
    "npm": at_each_scale(files.run_npm),
    "bulk": bulk.run,
    "node": at_each_scale(files.run_node),
    "many-workspaces": growth.run_workspaces,
    "many-sessions": growth.run_sessions,
    "shapes": growth.run_shapes,
    "gate": gate.run,
    "save": at_each_scale(saves.run_side_by_side),
    "saves": saves.run,
    "scale": scale.run,
    "turns": turns.run,
    "try": worktrees.run_start,
    "worktrees": worktrees.run,
    "workspaces": workspaces.run,
    "check": landing.run,
}
# The part that each row belongs to, where rows can be chosen.
ROWS = {
    workload.key: part
    for part, workloads in (("files", files.WORKLOADS), ("bulk", bulk.WORKLOADS))
    for workload in workloads
}


def words(text: str) -> list[str]:
    return text.split(",")


def numbers(text: str) -> list[int]:
    return [int(word) for word in words(text)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench")
    add = parser.add_argument
    add("binary", type=Path, help="given by scripts/bench")
    add("parts", nargs="*", metavar="PART", help=" or ".join(PARTS))
    add("--rounds", type=int, default=7, help="runs of each workload at its usual size")
    add("--rows", type=words, default=[], help=f"only some of {','.join(ROWS)}")
    add("--scales", type=numbers, default=[1, 10], help="multiples of the usual sizes")
    add("--on", type=words, default=FILESYSTEMS, help=f"only some of {','.join(FILESYSTEMS)}")
    add("--against", type=Path, metavar="BINARY", help="for save: another leasefs to compare with")
    given = parser.parse_intermixed_args()
    for kind, named, known in (
        ("part", given.parts, PARTS),
        ("row", given.rows, ROWS),
        ("filesystem", given.on, FILESYSTEMS),
    ):
        if unknown := set(named) - set(known):
            parser.error(f"no such {kind}: {', '.join(unknown)}; choose from {', '.join(known)}")
    if min(given.rounds, *given.scales) < 1:
        parser.error("rounds and scales start at 1")
    if given.against and not given.against.is_file():
        parser.error(f"there is no {given.against}; give its absolute path")

    scales = sorted(set(given.scales))
    print(f"Linux {platform.release()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    for part in dict.fromkeys(given.parts + [ROWS[row] for row in given.rows]) or PARTS:
        rows = [row for row in given.rows if ROWS[row] == part]
        options = Options(given.binary, given.against, given.rounds, scales, rows, given.on)
        with Rig(given.binary) as rig:
            PARTS[part](rig, options)


if __name__ == "__main__":
    main()
