"""What `leasefs check` costs beyond its command, when one pair of many workspaces fails together."""

import json
import statistics
import time
from pathlib import Path

from bulk import write_sources
from options import Options
from rig import Rig, milliseconds, print_table

WORKSPACES = (8, 32)
TREE_FILES = 10_000
# It takes no time to speak of, fails only with both files, and notes when it ran.
COMMAND = "sh -c 'date +%s.%N >> ~/runs; test ! -e one.py || test ! -e other.py'"


def run(rig: Rig, options: Options) -> None:
    tree = rig.scratch / "tree"
    write_sources(tree, TREE_FILES)
    rig.commit(tree)
    rig.mount(tree)
    rows, made = [], 0
    for count in WORKSPACES:
        for number in range(made, count):
            file = {2: "one.py", 5: "other.py"}.get(number, f"new{number}.py")
            add = f'cd "$(leasefs workspace add w{number:02} | tail -n 1)"'
            commit = f"echo 'N = {number}' > {file}; git add -A; git commit -qm work"
            rig.run(f"{add}; {commit}", tree, f"w{number:02}")
        made = count
        # The first check fills the scratch workspace.
        rounds = [check(rig, tree) for _ in range(options.rounds + 1)][1:]
        runs, first, between, whole = map(statistics.median, zip(*rounds))
        rows.append([str(count), f"{runs:.0f}", *map(milliseconds, (first, between, whole / runs))])
    header = ["Runs", "Until the first run", "Between two runs", "Whole check, per run"]
    print_table([f"Workspaces of {TREE_FILES:,} files", *header], rows)


def check(rig: Rig, tree: Path) -> tuple[float, float, float, float]:
    log = rig.scratch / "runs"
    log.unlink(missing_ok=True)
    start = time.time()
    report = json.loads(rig.run(f"leasefs check --json --fresh -- {COMMAND} || test $? = 3", tree))
    whole = time.time() - start
    if report["fail_together"] != [["w02", "w05"]]:
        raise SystemExit(f"check named the wrong changes: {report}")
    times = [float(line) for line in log.read_text().split()]
    return report["runs"], times[0] - start, (times[-1] - times[0]) / (len(times) - 1), whole
