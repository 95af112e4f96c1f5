"""The same work on each filesystem, as a ratio to the disk."""

import os
import statistics
from dataclasses import dataclass
from pathlib import Path

from rig import Rig, milliseconds

NATIVE = "leasefs+native"
FILESYSTEMS = ["leasefs", "bindfs", "fuse-overlayfs", NATIVE]

# Each round's seconds, by a workload's key and a filesystem.
Times = dict[tuple[str, str], list[float]]


@dataclass
class Workload:
    key: str
    name: str
    script: str
    before: str = ":"
    after: str = ":"

    def time(self, rig: Rig, folder: Path) -> float:
        rig.run(self.before, folder)
        elapsed = rig.time(self.script, folder)
        rig.run(self.after, folder)
        return elapsed


def mount_copies(rig: Rig, filesystems: list[str]) -> dict[str, Path]:
    """Commits the rig's folder `disk`, and serves a copy of it by each filesystem."""
    folders = {"disk": rig.scratch / "disk"}
    rig.commit(folders["disk"])
    rig.run("git -C disk gc -q; mkdir disk/ignored")
    for name in filesystems:
        # Only root can serve a folder natively.
        if name == NATIVE and os.geteuid() != 0:
            continue
        folder = folders[name] = rig.scratch / name
        if name == "bindfs":
            rig.unmount_on_exit(folder)
            rig.run("cp -a disk bindfs.disk; mkdir bindfs")
            rig.run("bindfs --no-allow-other bindfs.disk bindfs")
        elif name == "fuse-overlayfs":
            rig.unmount_on_exit(folder)
            rig.run(f"cp -a disk upper; mkdir lower work {name}")
            rig.run(f"{name} -o lowerdir=lower,upperdir=upper,workdir=work {name} >/dev/null 2>&1")
        else:
            rig.run(f"cp -a disk {name}")
            if name == NATIVE:
                (folder / "leasefs.toml").write_text('[files]\nnative = ["ignored"]\n')
            rig.mount(folder)
    rig.run("sync")
    return folders


def in_turn(names: list[str], round_number: int) -> list[str]:
    """Another goes first in each round."""
    shift = round_number % len(names)
    return names[shift:] + names[:shift]


def ratios(workload: Workload, filesystems: list[str], times: Times) -> list[str]:
    """A row of a table. The first filesystem is the disk."""
    disk = times[workload.key, "disk"]
    row = [workload.name, milliseconds(statistics.median(disk))]
    for name in filesystems[1:]:
        rounds = [a / b for a, b in zip(times[workload.key, name], disk, strict=True)]
        row.append(f"{statistics.median(rounds):.2f}")
    return row
