"""Four sessions edit a copy of a real tree at once; every acknowledged edit must be there afterwards."""

import argparse
import random
import shlex
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from marks import busiest_files, count_functions, make_repo, marks_in, with_mark
from rig import PATIENCE, Rig, print_table

EDITS = 200
FILES = 8
# Each replaces "$2" with "$1".
WRITERS = {
    "cp": 'cp "$1" "$2"',
    "temp file and rename": 'cp "$1" "$2.$$" && mv "$2.$$" "$2" || { rm -f "$2.$$"; exit 1; }',
    "512-byte writes": 'dd if="$1" of="$2" bs=512 status=none',
    "shell redirect": 'cat "$1" > "$2"',
}


def edit_many(rig: Rig, repo: Path, files: list[str], seed: int) -> tuple[set[str], set[str]]:
    """Returns the marks that were acknowledged, and those that were refused."""
    chance, name, writer = random.Random(seed), f"s{seed}", list(WRITERS.values())[seed]
    landed: set[str] = set()
    refused: set[str] = set()

    def run(script: str, *arguments: Path) -> subprocess.CompletedProcess[bytes]:
        command = ["sh", "-c", script, "sh", *map(str, arguments)]
        return subprocess.run(
            command, env=rig.session(name), capture_output=True, timeout=PATIENCE, check=False
        )

    while len(landed) < EDITS and len(refused) < 10 * EDITS:
        path, mark = repo / chance.choice(files), f"mark_{seed}_{len(landed) + len(refused)}"
        text = run('cat "$1"', path).stdout
        # Peers save meanwhile, so that many of these copies are stale.
        time.sleep(chance.random() * 0.02)
        new = rig.scratch / name
        new.write_bytes(with_mark(path, text, chance.randrange(count_functions(path, text)), mark))
        done = run(writer, new, path)
        if done.returncode != 0 and b"leasefs: refused" not in done.stderr:
            raise SystemExit(f"a save failed without a reason: {done.stderr!r}")
        (refused if done.returncode else landed).add(mark)
    return landed, refused


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("binary", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("tree", type=Path, help="a folder of Python or Rust source")
    parser.add_argument("check", nargs="?", default=":", help="a command to run in the mount")
    options = parser.parse_args()
    with Rig(options.binary) as rig:
        repo = make_repo(rig, options.tree, "repo")
        files = busiest_files(repo, FILES)
        rig.mount(repo)
        with ThreadPoolExecutor(len(WRITERS)) as pool:
            results = list(pool.map(lambda seed: edit_many(rig, repo, files, seed), range(4)))
        merged = rig.run("leasefs log --json --limit 10000", repo).count("merged with")
        changed = len(rig.run("git status --porcelain", repo).splitlines())
        rig.run(options.check, repo)
        rig.run("git commit -qam soak && git diff --quiet HEAD", repo)
        rig.unmount(repo)
        found = marks_in(repo, files)
    rows = [
        [writer, *(str(len(marks)) for marks in (landed, refused, landed - found, refused & found))]
        for writer, (landed, refused) in zip(WRITERS, results, strict=True)
    ]
    print_table(["Saving by", "Landed", "Refused", "Missing", "Refused but present"], rows)
    print(f"\n{merged} saves were merged, in {changed} files; {shlex.quote(options.check)} passed")
    if any(row[3:] != ["0", "0"] for row in rows):
        raise SystemExit("an edit was lost, or a refused one landed")


if __name__ == "__main__":
    main()
