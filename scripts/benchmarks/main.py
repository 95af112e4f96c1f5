"""Runs the parts of the benchmark and prints their tables as Markdown."""

import argparse
import os
import platform
import signal
from pathlib import Path

import files
import saves
import scale
from rig import Rig

PARTS = {"files": files.run, "build": files.run_build, "saves": saves.run, "scale": scale.run}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("binary", type=Path, help="given by scripts/bench")
    parser.add_argument("parts", nargs="*", metavar="PART", help=" or ".join(PARTS))
    parser.add_argument("--rounds", type=int, default=7, help="runs of each workload")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    # So that a time-out unmounts, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(f"Linux {platform.release()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    for part in arguments.parts or PARTS:
        with Rig(arguments.binary) as rig:
            PARTS[part](rig, arguments.rounds)


if __name__ == "__main__":
    main()
