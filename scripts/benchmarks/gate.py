"""What guarding git costs, beside the same mount with leasefs switched off."""

import statistics

from bulk import FILES, write_sources
from filesystems import Times, Workload, in_turn
from options import Options
from rig import Rig, milliseconds, print_table

FOLDERS = ["disk", "off", "on"]
# A peer has committed, and is at work again, so the commit gate has everything to look at.
STAGE_BESIDE_A_PEER = """
peer() { LEASEFS_SESSION=peer sh -ec "$1"; }
peer 'echo "A = $$" > peer.py; git add peer.py; git commit -qm peer; echo "B = 1" >> peer.py'
echo "A = $$" > own.py; git add own.py; sleep 0.5
"""
WORKLOADS = [
    Workload("commit", "`git commit` of one file", "git commit -qm own", STAGE_BESIDE_A_PEER),
    Workload("status", "`git status`", "git status --porcelain", "git status; sleep 0.5"),
]


def run(rig: Rig, options: Options) -> None:
    size = FILES * min(options.scales)
    write_sources(rig.scratch / "disk", size)
    rig.commit(rig.scratch / "disk")
    rig.run("git -C disk gc -q; cp -a disk off; cp -a disk on")
    (rig.scratch / "off/leasefs.toml").write_text("enabled = false\n")
    for name in FOLDERS[1:]:
        rig.mount(rig.scratch / name)

    times: Times = {}
    for number in range(options.rounds + 1):
        for workload in WORKLOADS:
            for name in in_turn(FOLDERS, number):
                elapsed = workload.time(rig, rig.scratch / name)
                # The first round warms the caches.
                if number > 0:
                    times.setdefault((workload.key, name), []).append(elapsed)

    def row(workload: Workload) -> list[str]:
        disk, off, on = (times[workload.key, name] for name in FOLDERS)
        added = statistics.median(a - b for a, b in zip(on, off, strict=True))
        medians = (milliseconds(statistics.median(each)) for each in (disk, off, on))
        return [workload.name, *medians, f"{added * 1000:+.1f} ms"]

    header = [f"{size:,} files", "disk", "mounted, leasefs off", "mounted", "The gate adds"]
    print_table(header, map(row, WORKLOADS))
