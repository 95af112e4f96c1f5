"""Scripted agents share a copy of a real tree, under each way of keeping them apart."""

import argparse
import json
import subprocess
import sys
import sysconfig
from pathlib import Path

from marks import busiest_files, make_repo, marks_in
from rig import PATIENCE, Rig, print_table

FILES = 10
# Time runs about sixty times as fast as for real agents, so the defaults are scaled to match.
POLICY = """[collision]
window = "30s"
[session]
autonomy_level = "{}"
protect_holder = "2s"
reach_out_cooldown = "5s"
"""
# The name, what an agent holds, and the autonomy level.
SETUPS = [
    ("plain folder", "none", None),
    ("whole-file leases", "file", "assist"),
    ("node leases, manual", "node", "manual"),
    ("node leases, assist", "node", "assist"),
    ("node leases, auto", "node", "auto"),
]


def play(
    rig: Rig, repo: Path, count: int, holding: str, seconds: float, files: list[str]
) -> list[str]:
    program = [sys.executable, "-B", str(Path(__file__).resolve().with_name("agent.py"))]
    agents = [
        subprocess.Popen(
            [*program, str(seed), holding, str(seconds), *files],
            cwd=repo,
            env=rig.session(f"agent{seed}"),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        for seed in range(count)
    ]
    tallies = [json.loads(agent.communicate(timeout=PATIENCE)[0]) for agent in agents]
    acknowledged = {mark for tally in tallies for mark in tally["landed"]}
    lost = acknowledged - marks_in(repo, files)
    blocked = sum(tally["blocked"] for tally in tallies) / (count * seconds)
    return [str(len(acknowledged - lost)), f"{blocked:.0%}", str(len(lost))]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench-agents", description=__doc__)
    parser.add_argument("binary", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--tree", type=Path, default=Path(sysconfig.get_path("stdlib")) / "asyncio")
    parser.add_argument("--seconds", type=float, default=30, help="the length of each run")
    options = parser.parse_args()
    rows: list[list[str]] = []
    with Rig(options.binary) as rig:
        for count in (8, 32):
            for name, holding, level in SETUPS:
                repo = make_repo(rig, options.tree, f"repo{len(rows)}")
                files = busiest_files(repo, FILES)
                if level:
                    (repo / "leasefs.toml").write_text(POLICY.format(level))
                    rig.mount(repo)
                rows.append(
                    [str(count), name, *play(rig, repo, count, holding, options.seconds, files)]
                )
                if level:
                    rig.unmount(repo)
    print_table(["Agents", "Setup", "Edits landed", "Time blocked", "Edits lost"], rows)


if __name__ == "__main__":
    main()
